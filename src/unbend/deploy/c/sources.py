"""C99, in floating and in fixed point."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from unbend.deploy.c.loops import Dialect, Piece, Read, Sum, loops
from unbend.deploy.codegen import comment, golden_words, render, rows
from unbend.deploy.quantization.fixed_model import FixedModel
from unbend.graph.fixed.tables import Curve, LoadedCurve
from unbend.graph.ports import excerpt, to_lanes
from unbend.graph.program import Operand, Program
from unbend.graph.rewriting import in_order_of_addition
from unbend.graph.states import (
    FLOAT_BITS,
    SLOWEST,
    Arithmetic,
    advanced,
    averaging_shift,
    states_of,
)
from unbend.graph.stream import FAR
from unbend.models.scaling import SILENCERS
from unbend.signals import Samples

_FLOAT, _FIXED = Dialect("float", "float", ("a", "b")), Dialect("int32_t", "int64_t", ("",))
_C = Arithmetic(*(text.format for text in ("{} + {}", "({} - {})", "{} >> {}", "larger({}, {})")))
_PIECE = 8  # products of a sum in one loop


def c_files(fixed: FixedModel, x: Samples) -> dict[str, str]:
    """The sources, and the test of both on the input `x`."""
    name, model = fixed.design.name, fixed.model
    x = x.astype(np.complex64 if model.is_complex else np.float32)
    program, y = model.program, model.limited(excerpt(x, -fixed.latency, x.shape[-1]))
    floats = np.hstack((to_lanes(x, program.given), to_lanes(y, program.outputs)[: x.shape[-1]]))
    written = {
        "Makefile": render("c.make", fixed),
        "test.c": render("test.c", fixed, length=len(floats)),
        "golden_float.txt": rows(floats, "%.9g"),
        "golden_fixed.txt": rows(np.hstack(golden_words(fixed, x)), "%d"),
    }
    states = [
        (advanced(f"state->held[{n}]", "power", *state, _C), f"(state->held[{n}] >> {SLOWEST})")
        for n, state in enumerate(states_of(program.inputs))
    ]
    for kind, values in (("float", _floating(fixed)), ("fixed", _fixed(fixed))):
        values |= {"states": states, "slowest": SLOWEST}
        values["averaging_shift"] = averaging_shift(fixed.model.wiring.count)
        for end in "hc":
            written[f"{name}_{kind}.{end}"] = render(f"{kind}.{end}", fixed, kind=kind, **values)
    return written


def _floating(fixed: FixedModel) -> dict[str, object]:
    program, values = fixed.model.program, fixed.model.values()
    steps = program.steps

    def expression(piece: Piece, read: Read) -> Sum:
        op, products, _ = steps[piece.step]
        chosen = (products[n] for n in piece.products)
        terms = [(sign, " * ".join(map(read, operands)) or "1.0f") for sign, operands in chosen]
        start = "0.0f" if piece.is_first else read(Operand(piece.step, 0))
        return Sum(start, terms, f"{op}_of({{}})" if piece.is_last and op != "sum" else "{}")

    named = [(i, str(step.label)) for i, step in enumerate(steps) if step.op == "coefficient"]
    address = {index: number for number, (index, _) in enumerate(named)}
    quiet = [(address[coefficient], signal) for coefficient, signal in program.tags[SILENCERS]]
    return {
        **loops(
            program,
            [*_pieces(program)],
            _FLOAT,
            expression,
            lambda i: _float(steps[i].label),
            [s for _, s in quiet],
        ),
        "coefficients": [(_float(values[name]), comment(name)) for _, name in named],
        "sample": "float",
        "silencers": quiet,
        "far": _float(FAR * fixed.model.full_scale),
        "per_state_limit": _float(1 / fixed.model.state_limit),
        "state_unit": _float(fixed.model.full_scale**2 / 2**FLOAT_BITS),
        "state_bits": FLOAT_BITS,
        "functions": {step.op for step in steps},
    }


def _pieces(program: Program) -> Iterator[Piece]:
    """The sums in pieces, in the library's order of addition."""
    for index, step in enumerate(program.steps):
        if step.is_stored or step.op == "input":
            continue
        order = in_order_of_addition(program, index)
        biases = sum(all(program.steps[i].is_stored for i, _ in pair) for _, pair in step.products)
        cuts = [0, *range(biases + _PIECE, len(order), _PIECE), len(order)]
        for start, stop in pairwise(cuts):
            yield Piece(index, order[start:stop], start == 0, stop == len(order))


def _fixed(fixed: FixedModel) -> dict[str, object]:
    program, stages = fixed.integer.program, fixed.integer.stages
    pieces = [
        Piece(index, range(len(step.products)))
        for index, step in enumerate(program.steps)
        if not step.is_stored and step.op != "input"
    ]
    curves: list[Curve] = list(dict.fromkeys(stage.curve for stage in stages if stage.curve))

    def expression(piece: Piece, read: Read) -> Sum:
        stage, terms = stages[piece.step], []
        for sign, operands, shift in stage.addends:
            product = f"(int64_t){' * '.join(map(read, operands)) or 1}"
            if shift:
                product = f"({product} >> {shift})" if shift > 0 else f"{product} * {1 << -shift}"
            terms.append((sign, product))
        word = f"saturated(rounded({{}}, {stage.shift}), {stage.low}, {stage.high})"
        if not (curve := stage.curve):
            return Sum("0", terms, f"(int32_t){word}")
        number = curves.index(curve)
        nodes = f"c + {curve.address}" if isinstance(curve, LoadedCurve) else f"nodes{number}"
        return Sum("0", terms, f"curve{number}({nodes}, {word})")

    return {
        **loops(program, pieces, _FIXED, expression, lambda i: str(stages[i].low)),
        "coefficients": list(zip(fixed.words, map(comment, fixed.names), strict=True)),
        "sample": "int16_t" if fixed.bits <= 16 else "int32_t",
        "silencers": [],
        "curves": curves,
    }


def _float(value: object) -> str:
    return f"{np.float32(str(value)):.9e}f"
