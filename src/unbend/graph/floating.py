"""The floating-point interpreter, which runs a program's layout on the compiled kernel."""

import copy
import math
from collections.abc import Collection, Mapping, Sequence
from ctypes import c_void_p
from functools import partial

import numpy as np

from unbend.graph.kernel import LINE, TILE, compiled
from unbend.graph.layout import Layout
from unbend.graph.ports import excerpt, single_precision, stacked
from unbend.graph.program import Program
from unbend.signals import Samples

_ALIGNMENT = 4 * LINE  # bytes in a cache line


class Loaded:
    """The kernel's tables with the coefficients' values, and where in memory they lie."""

    def __init__(self, arrays: list[Samples]) -> None:
        self._arrays, self._addresses = arrays, [array.ctypes.data for array in arrays]

    def call(
        self,
        work: Samples,
        x: Samples,
        out: Samples,
        warm_up: int = 0,
        factors: Samples | None = None,
    ) -> Samples:
        """The kernel's arguments. With `factors`, the results are folded into `out`."""
        steps, _, lines, *_ = self._arrays
        fold = -1 if factors is None else out.shape[-1] // TILE - 1
        addresses = [0 if a is None else a.ctypes.data for a in (work, x, out, factors)]
        rows = [a.strides[-2] // work.itemsize for a in (x, out)]
        counts = [len(steps), len(lines), warm_up // TILE, fold, *rows]
        return np.array([*self._addresses, *addresses, *counts], np.int64)

    def __reduce__(self) -> tuple[type, tuple[list[Samples]]]:
        # A copy, in this process or another, lies elsewhere.
        return Loaded, (self._arrays,)


def whole_tiles(length: int) -> int:
    """`length`, rounded up to what the kernel writes."""
    return -(length // -TILE) * TILE


def aligned_zeros(shape: tuple[int, ...], dtype: type = np.float32) -> Samples:
    """Zeros that start on a cache line."""
    size = math.prod(shape)
    room: Samples = np.zeros(size + LINE, dtype)
    return room[-room.ctypes.data % _ALIGNMENT // room.itemsize :][:size].reshape(shape)


class Machine:
    """Runs one program, for any values of its coefficients.

    Attributes:
        stride: `run` gives the outputs of every so many samples.
    """

    def __init__(self, program: Program) -> None:
        self.latency, self.history = program.latency, max(program.memory - program.latency, 0)
        self.input_type, self.output_type = map(single_precision, (program.inputs, program.outputs))
        self.memory, self.layout, self.stride = program.memory, Layout.of(program), 1

    def only(self, rows: Sequence[int], kept: Collection[str], stride: int = 1) -> "Machine":
        """The machine for some outputs, in rising order, with all other coefficients zero.

        A search tries many subsets of one wide model. This is far quicker than building each anew.
        """
        other = copy.copy(self)
        other.layout, other.stride = self.layout.only(rows, kept, stride), stride
        return other

    def load(self, coefficients: Mapping[str, float]) -> Loaded:
        """Look up the program's coefficients by name."""
        return Loaded([*self.layout.tables, *self.layout.weights(coefficients)])

    def run(
        self, loaded: Loaded, x: Samples, start: int, stop: int, out: Samples | None = None
    ) -> Samples:
        """A row for each output, for the samples of `x` from `start` up to `stop`.

        Beyond its ends `x` is zero. `out`, if given, has contiguous rows with room for whole tiles.
        """
        count = len(range(start, stop, self.stride))
        length = whole_tiles(max(count, 1))
        if out is None:
            out = np.empty((self.layout.output_rows, length), self.output_type)
        self._run(loaded, x, start, length, out)
        return out[:, :count]

    def fold(self, loaded: Loaded, x: Samples, start: int, factors: Samples, out: Samples) -> None:
        """Add each result from `start` on, times its factor, to column n modulo the width of `out`.

        `factors` has whole tiles, and a row of `out` a power of two of them.
        """
        floats = factors.astype(np.float32).repeat(out.itemsize // 4)
        self._run(loaded, x, start, len(factors), out, floats)

    def _run(
        self,
        loaded: Loaded,
        x: Samples,
        start: int,
        length: int,
        out: Samples,
        factors: Samples | None = None,
    ) -> None:
        stride, first = self.stride, start + self.latency
        warm_up = whole_tiles(-(self.memory // -stride))
        window = excerpt(x, first - warm_up * stride, first + length * stride)
        phases = window.reshape(-1, warm_up + length, stride).swapaxes(1, 2)
        window = np.ascontiguousarray(phases, self.input_type).reshape(-1, warm_up + length)
        work, tiles = aligned_zeros((self.layout.size,)), (warm_up + length) // TILE
        call = loaded.call(work, window, out, warm_up, factors)
        compiled()(call.ctypes.data, tiles, tiles)


class Running:
    """A machine part-way through a signal, with its delay lines kept from block to block."""

    def __init__(self, machine: Machine, loaded: Loaded, ports: int, room: int) -> None:
        self._arguments = machine, loaded, ports, room
        x: Samples = np.zeros((ports, room + TILE), machine.input_type)
        out: Samples = np.zeros((machine.layout.output_rows, room + TILE), machine.output_type)
        # Time comes first in these views, since a plain slice is the quickest to take.
        self._inputs, self._outputs = stacked(x).T, stacked(out).T
        self.held = 0  # samples of an unfinished tile, which runs again with those that follow
        self._work = aligned_zeros((machine.layout.size,))
        self._call = loaded.call(self._work, x, out)
        self._kernel = partial(compiled(), c_void_p(self._call.ctypes.data))

    def advance(self, x: Samples) -> Samples:
        """The results for the next samples, at most `room`. They lag by the latency."""
        start = self.held
        stop = start + x.shape[-1]
        self._inputs[start:stop] = x.T
        whole, self.held = stop // TILE, stop % TILE
        self._kernel(whole + (self.held > 0), whole)
        if whole and self.held:
            self._inputs[: self.held] = self._inputs[stop - self.held : stop]
        return self._outputs[start:stop].T.copy()

    def __reduce__(self) -> tuple[object, ...]:
        return Running, self._arguments, (self._inputs, self._work, self.held)

    def __setstate__(self, state: tuple[Samples, Samples, int]) -> None:
        self._inputs[...], self._work[...], self.held = state
