"""A program as C loops over a block of samples, shaped so that a compiler vectorizes them well.

Steps share a loop, and stay in registers, until one needs the past of another. A long sum is
spread over several loops: each addition waits for the one before, and only in a short loop does
the processor fill that time with the next samples. For the same reason a loop may work on two
vectors of samples by turns.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from unbend.graph.program import Operand, Program

_LANES = 16  # the floats in the widest vector register
_REGISTERS = 16  # for a loop's coefficients
# Ending a loop after a division keeps what follows from waiting for it.
_SLOW = ("input", "sqrt", "reciprocal", "tanh", "exp", "limit")


class Piece(NamedTuple):
    """Some of a step's products, by their numbers."""

    step: int
    products: Sequence[int]
    is_first: bool = True
    is_last: bool = True


class Sum(NamedTuple):
    """A piece in C: `start`, plus or minus each term, put in the place of `{}` in `finish`."""

    start: str
    terms: Sequence[tuple[int, str]]
    finish: str


class Dialect(NamedTuple):
    """The C types of a step and of a sum, and a name for each vector that a loop works on."""

    word: str
    accumulator: str
    vectors: Sequence[str]


Read = Callable[[Operand], str]


@dataclass(frozen=True)
class Line:
    """The array of a step that outlives its loop: `lead` places for its past, then a block."""

    step: int
    lead: int
    past: int
    saved_at: int


def loops(
    program: Program,
    pieces: Sequence[Piece],
    dialect: Dialect,
    expression: Callable[[Piece, Read], Sum],
    constant: Callable[[int], str],
    watched: Collection[int] = (),
) -> dict[str, object]:
    """Each loop's statements, and the arrays between the loops, for the template.

    Args:
        expression: A piece in C. Reading its own step gives what the pieces before it left.
        watched: Steps whose last value must be found in the state.
    """
    steps, results = program.steps, program.results
    address = {i: n for n, i in enumerate(i for i, s in enumerate(steps) if s.op == "coefficient")}
    inputs = [i for i, step in enumerate(steps) if step.op == "input"]
    kept, loop = {*watched, *results, *inputs}, dict.fromkeys(inputs, -1)
    bodies: list[tuple[set[int], list[Piece]]] = []
    for piece in pieces:
        operands = [tap for n in piece.products for tap in steps[piece.step].products[n].operands]
        stored = {i for i, _ in operands if steps[i].is_stored}
        reads = [(i, delay) for i, delay in operands if i not in stored]
        reads += [(piece.step, 1)] * (not piece.is_first)
        earliest = max((loop[i] + (d > 0 or steps[i].op in _SLOW) for i, d in reads), default=0)
        fitting = (n for n in range(earliest, len(bodies)) if _has_room(bodies[n][0], stored))
        number = next(fitting, len(bodies))
        if number == len(bodies):
            bodies.append((set(), []))
        bodies[number][0].update(stored)
        bodies[number][1].append(piece)
        kept.update(i for i, _ in reads if loop[i] < number)
        loop[piece.step] = number

    lines, saved = {}, 0
    for index in sorted(kept):
        past = max(program.delay_lines[index], int(index in watched))
        lines[index] = Line(index, -(past // -_LANES) * _LANES, past, saved)
        saved += past

    def statements(body: list[Piece], vector: str, offset: int) -> Iterator[str]:
        local = set()

        def place(i: int, delay: int) -> str:
            return f"s{i}[t + i + {lines[i].lead + offset - delay}]"

        def read(operand: Operand) -> str:
            i, delay = operand
            if steps[i].is_stored:
                return f"c[{address[i]}]" if i in address else constant(i)
            return f"v{i}{vector}" if i in local else place(i, delay)

        for piece in body:
            (start, terms, finish), name = expression(piece, read), f"{piece.step}{vector}"
            yield f"{dialect.accumulator} sum{name} = {start};"
            yield from (f"sum{name} {'+' if sign > 0 else '-'}= {term};" for sign, term in terms)
            yield f"const {dialect.word} v{name} = {finish.format(f'sum{name}')};"
            local.add(piece.step)
            if piece.step in lines:
                yield f"{place(piece.step, 0)} = v{name};"

    def by_turns(body: list[Piece]) -> list[str]:
        each = (statements(body, vector, n * _LANES) for n, vector in enumerate(dialect.vectors))
        return [" ".join(turn) for turn in zip(*each, strict=True)]

    return {
        "word": dialect.word,
        "stride": _LANES * len(dialect.vectors),
        "program": program,
        "loops": [by_turns(body) for _, body in bodies],
        "lines": lines,
        "saved": saved,
        "inputs": [(lines[i], steps[i].label) for i in inputs],
        "results": [lines[i] for i in results],
    }


def _has_room(held: set[int], wanted: set[int]) -> bool:
    return wanted <= held or len(held | wanted) <= _REGISTERS
