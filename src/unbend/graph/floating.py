"""The floating-point interpreter: a program laid out for the compiled kernel."""

import copy
from collections.abc import Collection, Mapping, Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from unbend.graph.expression import KEEP_ZERO
from unbend.graph.kernel import LINE, OPS, TILE, compiled
from unbend.graph.program import Operand, Program, Step
from unbend.signals import Samples


class Loaded:
    """The kernel's tables with the coefficients' values, and where in memory they lie."""

    def __init__(self, arrays: list[Samples]) -> None:
        self._arrays, self.addresses = arrays, [array.ctypes.data for array in arrays]

    def __reduce__(self) -> tuple[type, tuple[list[Samples]]]:
        # A copy, in this process or another, lies elsewhere.
        return Loaded, (self._arrays,)


def whole_tiles(length: int) -> int:
    """`length`, rounded up to what the kernel writes."""
    return -(length // -TILE) * TILE


def excerpt(x: Samples, start: int, stop: int) -> Samples:
    """`x[start:stop]`, with zeros beyond both ends of `x`."""
    inside = x[max(start, 0) : max(stop, 0)]
    if len(inside) == stop - start:
        return inside
    padded = np.zeros(stop - start, x.dtype)
    padded[max(-start, 0) :][: len(inside)] = inside
    return padded


_ALIGNMENT = 4 * LINE
_STEP = np.dtype([("op", int), ("row", int), ("keeps_zero", bool)])
_TERM = np.dtype(
    [("step", int), ("sign", int), ("slots", int, 2), ("sources", int, 2), ("delays", int, 2)]
)
"""A term's two slots are stored values (0 holds 1.0), and its sources steps (-1 for none)."""


class Machine:
    """Runs one program, for any values of its coefficients.

    Args:
        is_complex: Whether the input has a Q channel.
        paired: Whether the program's results are real and imaginary parts in turn.
    """

    def __init__(self, program: Program, is_complex: bool, paired: bool) -> None:
        self.latency, self.history = program.latency, max(program.memory - program.latency, 0)
        self._warm_up = whole_tiles(program.memory)
        self._input_type = np.complex64 if is_complex else np.float32
        self._output_type = np.complex64 if paired else np.float32
        stored = [i for i, step in enumerate(program.steps) if step.is_stored]
        self._labels = [1.0, *(program.steps[i].label for i in stored)]
        first_result = len(program.steps) - program.outputs

        def row(index: int, step: Step) -> tuple[int, int, bool]:
            result, op = index - first_result, str(step.op)
            if step.op == "input":
                op = ("read I", "read Q")[int(step.label)] if is_complex else "read"
            elif result >= 0:
                op = "write" if not paired else ("sum", "write pair")[result % 2]
            number = OPS.index(op) if op in OPS else -1
            return number, max(result // (1 + paired), -1), step.op in KEEP_ZERO

        absent = (Operand(-1, 0),) * 2
        flat = [
            (index, sign, *a, *b)
            for index, step in enumerate(program.steps)
            for sign, operands in step.products
            for a, b in [(operands + absent)[:2]]
        ]
        owner, sign, *operands = np.array(flat, int).reshape(-1, 6).T
        slot_of = np.zeros(len(program.steps) + 1, int)
        slot_of[stored] = np.arange(1, len(stored) + 1)
        read, delays = np.stack(operands[::2], 1), np.stack(operands[1::2], 1)
        terms = np.empty(len(flat), _TERM)
        terms["step"], terms["sign"], terms["slots"] = owner, sign, slot_of[read]
        terms["sources"], terms["delays"] = np.where(slot_of[read] > 0, -1, read), delays
        self._lay_out(np.array([row(*step) for step in enumerate(program.steps)], _STEP), terms)

    def only(self, rows: Sequence[int], kept: Collection[str]) -> "Machine":
        """The machine for some result rows, in rising order, with all other coefficients zero.

        A search tries many subsets of one wide model. This is far quicker than building each anew.
        """
        other = copy.copy(self)
        other._labels = [n if n in kept or not isinstance(n, str) else 0.0 for n in self._labels]
        steps, terms = self._steps.copy(), self._terms
        terms = terms[np.array([n != 0 for n in other._labels])[terms["slots"]].all(axis=1)]
        while True:
            alive = np.append(~steps["keeps_zero"], True)
            alive[terms["step"]] = True
            if (nonzero := alive[terms["sources"]].all(axis=1)).all():
                break
            terms = terms[nonzero]
        needed = np.append(np.isin(steps["row"], rows), True)
        while not needed[read := terms["sources"][needed[terms["step"]]]].all():
            needed[read] = True
        steps["row"] = np.where(steps["row"] < 0, -1, np.searchsorted(rows, steps["row"]))
        steps["op"][~needed[:-1]] = -1
        other._lay_out(steps, terms[needed[terms["step"]]])
        return other

    def _lay_out(self, steps: NDArray[np.void], terms: NDArray[np.void]) -> None:
        """Place every step's tile and delay line, and fill the kernel's tables."""
        self._steps, self._terms = steps, terms
        runs = steps["op"] >= 0
        is_result = steps["row"] >= 0
        self._rows = steps["row"][runs].max() + 1
        lines = np.zeros(len(steps) + 1, int)
        np.maximum.at(lines, terms["sources"], -(terms["delays"] // -LINE))
        lines = lines[:-1]
        sizes = np.where(runs & ~is_result, lines * LINE + TILE, 0)
        self._size = TILE + sizes.sum()
        # The real part of a result waits in the first tile.
        place = np.where(
            is_result, steps["row"] * (steps["op"] != OPS.index("sum")), sizes.cumsum()
        )
        signals = (terms["sources"] >= 0).sum(axis=1)
        self._offsets = terms[signals == 0]
        order = np.lexsort((signals, terms["step"]))
        self._weighted = terms = terms[order[signals[order] > 0]]
        reads = np.where(terms["sources"] >= 0, place[terms["sources"]] - terms["delays"], -1)
        stop = np.bincount(terms["step"], minlength=len(steps)).cumsum()
        products = np.bincount(terms["step"][reads.min(axis=1) >= 0], minlength=len(steps))
        table = np.column_stack([steps["op"], place, stop - products, stop])[runs]
        starts = [
            range(p - n * LINE, p, LINE)
            for p, n in zip(place[lines > 0], lines[lines > 0], strict=True)
        ]
        moved = np.fromiter(chain.from_iterable(starts), int)
        self._runs = runs
        self._tables = [np.ascontiguousarray(t, np.int64) for t in (table, -np.sort(-reads), moved)]

    def load(self, coefficients: Mapping[str, float]) -> Loaded:
        """Look up the program's coefficients by name."""
        values = np.array([coefficients[n] if isinstance(n, str) else n for n in self._labels])
        weights, offsets = (
            terms["sign"] * values[terms["slots"][:, 0]] * values[terms["slots"][:, 1]]
            for terms in (self._weighted, self._offsets)
        )
        biases = np.bincount(self._offsets["step"], offsets, len(self._runs))[self._runs]
        return Loaded([*self._tables, weights.astype(np.float32), biases.astype(np.float32)])

    def run(
        self, loaded: Loaded, x: Samples, start: int, stop: int, out: Samples | None = None
    ) -> Samples:
        """The results for `x[start:stop]`, one row each, with zeros beyond both ends of `x`.

        `out`, if given, is contiguous and has room for whole tiles.
        """
        length = whole_tiles(max(stop - start, 1))
        first = start + self.latency
        window = excerpt(x, first - self._warm_up, first + length)
        window = np.ascontiguousarray(window, self._input_type)
        if out is None:
            out = np.empty(self._rows * length, self._output_type)
        out = out[: self._rows * length].reshape(self._rows, length)
        work = np.zeros(self._size + LINE, np.float32)
        steps, _, lines = self._tables
        compiled()(
            *loaded.addresses,
            -(work.ctypes.data // -_ALIGNMENT) * _ALIGNMENT,
            window.ctypes.data,
            out.ctypes.data,
            len(steps),
            len(lines),
            len(window) // TILE,
            self._warm_up // TILE,
            length * out.itemsize // work.itemsize,
        )
        return out[:, : stop - start]
