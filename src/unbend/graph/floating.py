"""The floating-point interpreter, which runs a program's layout on the compiled kernel."""

import copy
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from unbend.graph.kernel import LINE, TILE, compiled
from unbend.graph.layout import Layout
from unbend.graph.ports import excerpt, single_precision
from unbend.graph.program import Program
from unbend.signals import Samples

_ALIGNMENT = 4 * LINE  # bytes in a cache line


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


class Machine:
    """Runs one program, for any values of its coefficients."""

    def __init__(self, program: Program) -> None:
        self.latency, self.history = program.latency, max(program.memory - program.latency, 0)
        self.input_type, self.output_type = map(single_precision, (program.inputs, program.outputs))
        self._warm_up, self._layout = whole_tiles(program.memory), Layout.of(program)

    def only(self, rows: Sequence[int], kept: Collection[str]) -> "Machine":
        """The machine for some outputs, in rising order, with all other coefficients zero.

        A search tries many subsets of one wide model. This is far quicker than building each anew.
        """
        other = copy.copy(self)
        other._layout = self._layout.only(rows, kept)
        return other

    def load(self, coefficients: Mapping[str, float]) -> Loaded:
        """Look up the program's coefficients by name."""
        return Loaded([*self._layout.tables, *self._layout.weights(coefficients)])

    def run(
        self, loaded: Loaded, x: Samples, start: int, stop: int, out: Samples | None = None
    ) -> Samples:
        """A row for each output, for the samples of `x` from `start` up to `stop`.

        Beyond its ends `x` is zero. `out`, if given, has contiguous rows with room for whole tiles.
        """
        layout, length = self._layout, whole_tiles(max(stop - start, 1))
        first = start + self.latency
        window = excerpt(x, first - self._warm_up, first + length)
        window = np.ascontiguousarray(window, self.input_type)
        if out is None:
            out = np.empty((layout.output_rows, length), self.output_type)
        work = np.zeros(layout.size + LINE, np.float32)
        steps, _, lines = layout.tables
        compiled()(
            *loaded.addresses,
            -(work.ctypes.data // -_ALIGNMENT) * _ALIGNMENT,
            window.ctypes.data,
            out.ctypes.data,
            len(steps),
            len(lines),
            window.shape[-1] // TILE,
            self._warm_up // TILE,
            window.shape[-1] * window.itemsize // work.itemsize,
            out.strides[0] // work.itemsize,
        )
        return out[:, : stop - start]
