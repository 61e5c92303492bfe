"""C99, in floating and in fixed point.

Steps share one loop over a block of samples until one of them needs the past of another. A
compiler can then vectorize each loop, and keep most steps in registers.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from unbend.deploy.fixed import FixedModel, channels
from unbend.deploy.promises import silencers
from unbend.deploy.quantizing import streamed
from unbend.deploy.sources import comment, golden_words, render, rows
from unbend.graph.integer_tables import Curve
from unbend.graph.program import Operand, Program
from unbend.signals import Samples

_LANES = 16  # the floats in the widest vector register

Read = Callable[[Operand], str]


@dataclass(frozen=True)
class _Line:
    """The array of a step that outlives its loop: `lead` places for its past, then a block."""

    step: int
    lead: int
    past: int
    saved_at: int


def files(fixed: FixedModel, x: Samples) -> dict[str, str]:
    """The sources, and the test of both on the input `x`."""
    name, model = fixed.design.name, fixed.model
    early = np.pad(x, (fixed.latency, 0))
    floats = np.hstack((channels(x), channels(streamed(model, early)[: len(x)])))
    written = {
        "Makefile": render("c.make", fixed),
        "test.c": render("test.c", fixed, length=len(x)),
        "golden_float.txt": rows(floats, "%.9g"),
        "golden_fixed.txt": rows(np.hstack(golden_words(fixed, x)), "%d"),
    }
    for kind, values in (("float", _floating(fixed)), ("fixed", _fixed(fixed))):
        for end in "hc":
            written[f"{name}_{kind}.{end}"] = render(f"{kind}.{end}", fixed, kind=kind, **values)
    return written


def _floating(fixed: FixedModel) -> dict[str, object]:
    program, values = fixed.model.program, fixed.model.values
    steps = program.steps

    def statement(index: int, read: Read) -> str:
        # The library's order of addition, so that large cancelling terms round alike.
        products = sorted(
            steps[index].products, key=lambda p: sum(not steps[i].is_stored for i, _ in p.operands)
        )
        terms = [(sign, " * ".join(map(read, operands)) or "1.0f") for sign, operands in products]
        total = _sum(terms, "0.0f")
        return total if steps[index].op == "sum" else f"{steps[index].op}_of({total})"

    named = [(i, str(step.label)) for i, step in enumerate(steps) if step.op == "coefficient"]
    address = {index: number for number, (index, _) in enumerate(named)}
    quiet = [(address[coefficient], signal) for coefficient, signal in silencers(program)]
    return {
        **_loops(
            program, "float", statement, lambda i: _float(steps[i].label), [s for _, s in quiet]
        ),
        "coefficients": [(_float(values[name]), comment(name)) for _, name in named],
        "sample": "float",
        "silencers": quiet,
        "far": _float(1e9 * fixed.model.full_scale),
        "functions": {step.op for step in steps},
    }


def _fixed(fixed: FixedModel) -> dict[str, object]:
    stages = fixed.integer.stages
    curves: list[Curve] = list(dict.fromkeys(stage.curve for stage in stages if stage.curve))

    def statement(index: int, read: Read) -> str:
        stage, terms = stages[index], []
        for sign, operands, shift in stage.addends:
            product = f"(int64_t){' * '.join(map(read, operands)) or 1}"
            if shift:
                product = f"({product} >> {shift})" if shift > 0 else f"{product} * {1 << -shift}"
            terms.append((sign, product))
        word = f"saturated(rounded({_sum(terms, '0')}, {stage.shift}), {stage.low}, {stage.high})"
        return f"curve{curves.index(stage.curve)}({word})" if stage.curve else f"(int32_t){word}"

    return {
        **_loops(fixed.integer.program, "int32_t", statement, lambda i: str(stages[i].low)),
        "coefficients": list(zip(fixed.words, map(comment, fixed.names), strict=True)),
        "sample": "int16_t" if fixed.bits <= 16 else "int32_t",
        "silencers": [],
        "curves": curves,
    }


def _float(value: object) -> str:
    return f"{np.float32(str(value)):.9e}f"


def _sum(terms: Sequence[tuple[int, str]], zero: str) -> str:
    gap = "\n            " if len(terms) > 3 else " "
    return zero + "".join(f"{gap}{'+' if sign > 0 else '-'} {text}" for sign, text in terms)


def _loops(
    program: Program,
    word: str,
    statement: Callable[[int, Read], str],
    constant: Callable[[int], str],
    watched: Sequence[int] = (),
) -> dict[str, object]:
    """Each loop's statements, and the arrays between them. The `watched` steps keep a past."""
    steps = program.steps
    results = range(len(steps))[-program.outputs :]
    address = {i: n for n, i in enumerate(i for i, s in enumerate(steps) if s.op == "coefficient")}
    loop: list[int] = []
    kept = {*watched, *results, *(i for i, step in enumerate(steps) if step.op == "input")}
    for step in steps:
        reads = [(i, d) for _, pair in step.products for i, d in pair if not steps[i].is_stored]
        after = (loop[i] + (d > 0 or steps[i].op in _SLOW) for i, d in reads)
        loop.append(max(after, default=0))
        kept.update(i for i, _ in reads if loop[i] < loop[-1])

    lines, saved = {}, 0
    for index in sorted(kept):
        past = max(program.delay_lines[index], index in watched)
        lines[index] = _Line(index, -(past // -_LANES) * _LANES, past, saved)
        saved += past

    def statements(number: int) -> Iterator[str]:
        def read(operand: Operand) -> str:
            i, delay = operand
            if steps[i].is_stored:
                return f"c[{address[i]}]" if i in address else constant(i)
            return f"v{i}" if loop[i] == number else f"s{i}[i + {lines[i].lead - delay}]"

        for index, step in enumerate(steps):
            if loop[index] == number and not step.is_stored and step.op != "input":
                yield f"const {word} v{index} = {statement(index, read)};"
                if index in lines:
                    yield f"s{index}[i + {lines[index].lead}] = v{index};"

    bodies = ([*statements(number)] for number in range(max(loop) + 1))
    return {
        "word": word,
        "program": program,
        "loops": [body for body in bodies if body],
        "lines": lines,
        "saved": saved,
        "inputs": [(lines[i], step.label) for i, step in enumerate(steps) if step.op == "input"],
        "results": [lines[i] for i in results],
    }


# Ending a loop after a division keeps what follows from waiting for it.
_SLOW = ("input", "sqrt", "reciprocal", "tanh", "exp", "limit")
