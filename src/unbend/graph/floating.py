"""The floating-point interpreter: a program laid out for the compiled kernel."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from unbend.graph.kernel import LINE, OPS, TILE, compiled
from unbend.graph.program import Program
from unbend.signals import Samples

Loaded = tuple[NDArray[np.float32], NDArray[np.float32]]
"""Coefficient values in the form that `Machine.run` takes."""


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
        self._rows = program.outputs // (1 + paired)
        stored = [i for i, step in enumerate(program.steps) if step.is_stored]
        self._labels = [program.steps[i].label for i in stored]
        slot = {index: number + 1 for number, index in enumerate(stored)}  # slot 0 holds 1.0

        self._size = TILE
        place: dict[int, int] = {}
        steps: list[tuple[int, int, int, int]] = []
        lines: list[int] = []
        terms, offsets = [], []
        for index, step in enumerate(program.steps):
            if step.is_stored:
                continue
            op: str = step.op
            result = index - (len(program.steps) - program.outputs)
            if result < 0:
                past = range(self._size, self._size + program.delay_lines[index], LINE)
                lines += past
                place[index] = self._size + LINE * len(past)
                self._size = place[index] + TILE
                if op == "input":
                    op = ("read I", "read Q")[int(step.label)] if is_complex else "read"
            elif not paired:
                op, place[index] = "write", result
            else:
                op, place[index] = ("write pair", result // 2) if result % 2 else ("sum", 0)
            weighted, products = [], []
            for sign, operands in step.products:
                reads = [place[i] - delay for i, delay in operands if i not in slot]
                values = [*(slot[i] for i, _ in operands if i in slot), 0, 0]
                if len(reads) == 2:
                    products.append((reads[0], reads[1], sign, 0))
                elif reads:
                    weighted.append((reads[0], 0, sign, values[0]))
                else:
                    offsets.append((len(steps), sign, values[0], values[1]))
            middle = len(terms) + len(weighted)
            terms += weighted + products
            steps.append((OPS.index(op), place[index], middle, len(terms)))
        self._terms = np.array(terms, np.int64).reshape(-1, 4)
        self._offsets = np.array(offsets, np.int64).reshape(-1, 4)
        self._tables = (
            np.array(steps, np.int64),
            self._terms[:, :2].copy(),
            np.array(lines, np.int64),
        )

    def load(self, coefficients: Mapping[str, float]) -> Loaded:
        """Look up the program's coefficients by name."""
        values = np.array(
            [1, *(coefficients[n] if isinstance(n, str) else n for n in self._labels)]
        )
        weights = self._terms[:, 2] * values[self._terms[:, 3]]
        step, sign, a, b = self._offsets.T
        biases = np.bincount(step, sign * values[a] * values[b], len(self._tables[0]))
        return weights.astype(np.float32), biases.astype(np.float32)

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
        work = work[-work.ctypes.data // work.itemsize % LINE :]
        steps, _, lines = self._tables
        compiled()(
            *(array.ctypes.data for array in (*self._tables, *loaded, work, window, out)),
            len(steps),
            len(lines),
            len(window) // TILE,
            self._warm_up // TILE,
            length * out.itemsize // work.itemsize,
        )
        return out[:, : stop - start]
