"""Running a program over a whole array, or block by block."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from unbend.graph.cores import core_count, on_all_cores
from unbend.graph.floating import Machine, whole_tiles
from unbend.graph.ports import admitted, stacked
from unbend.graph.program import Program
from unbend.measure.blocks import limited
from unbend.signals import Samples

_BLOCK = 1 << 16  # samples that a core converts and runs while they are in its cache
_SHARE = 1 << 17  # below this many samples, starting a thread costs more than it saves
_FAR = 1e9  # times full scale: squaring a larger sample could overflow float32


class Processor:
    """A program with its values. `full_scale` is where the program limits its input."""

    def __init__(self, program: Program, values: Mapping[str, float], full_scale: float) -> None:
        self._program, self._far = program, _FAR * full_scale
        self._machine = Machine(program)
        self.latency, self.history = self._machine.latency, self._machine.history
        self.nothing = stacked(np.empty((len(program.inputs), 0), self._machine.input_type))
        self._loaded = self._machine.load(values)

    def admit(self, x: ArrayLike) -> tuple[Samples, float]:
        """`x` as samples that are safe to run, and their RMS value."""
        # The energy shows whether an array is finite, which spares a pass over it.
        kinds = "fdFD" if self.nothing.dtype.kind == "c" else "fd"
        ready = isinstance(x, np.ndarray) and x.dtype.char in kinds and x.ndim > 0
        ready = ready and np.shape(x)[:-1] == self.nothing.shape[:-1]
        samples = np.asarray(x) if ready else admitted(x, self._program.inputs)

        def energy(part: slice) -> float:
            # Unlike a dot product, this starts no BLAS threads.
            reals = samples[..., part].ravel().view(samples.real.dtype)
            return float(np.einsum("i,i", reals, reals))

        root = math.sqrt(sum(on_all_cores(energy, _shares(0, samples.shape[-1]))))
        if not root < self._far:
            wide = admitted(samples, self._program.inputs).astype(np.result_type(samples, float))
            samples = limited(wide, self._far)
            root = float(np.linalg.norm(samples))
        return samples, root / math.sqrt(max(samples.size, 1))

    def run(self, x: Samples, periodic: bool = False) -> Samples:
        """The output for all of `x`, which is zero beyond its ends unless `periodic`."""
        length = x.shape[-1]
        out = self.span(x, 0, length)
        if periodic and length:
            seam = np.arange(-self.latency, self.history)
            around = np.arange(-self.latency - self.history, self.history + self.latency)
            out[..., seam % length] = self.span(
                x[..., around % length], self.history, len(around) - self.latency
            )
        return out

    def span(self, x: Samples, start: int, stop: int) -> Samples:
        """The output for the samples from `start` up to `stop`."""
        shape = len(self._program.outputs), whole_tiles(stop - start)
        out: Samples = np.empty(shape, self._machine.output_type)

        def fill(part: slice) -> None:
            for first in range(part.start, part.stop, _BLOCK):
                last = min(first + _BLOCK, part.stop)
                self._machine.run(self._loaded, x, first, last, out[:, first - start :])

        for _ in on_all_cores(fill, _shares(start, stop)):
            pass
        return stacked(out[:, : stop - start])


def _shares(start: int, stop: int) -> list[slice]:
    """A stretch of samples, cut at whole tiles into a few parts for each core."""
    length = stop - start
    if length <= _SHARE:
        return [slice(start, stop)]
    size = max(whole_tiles(length // (4 * core_count()) + 1), _SHARE)
    return [slice(first, min(first + size, stop)) for first in range(start, stop, size)]


class Stream:
    """Block-by-block processing. All that `push` and `flush` return, joined, equals `model(x)`.

    Attributes:
        latency: The model's look-ahead. That many results are held back until more input comes.
    """

    def __init__(self, processor: Processor) -> None:
        self.latency = processor.latency
        self._processor = processor
        self._reset()

    def _reset(self) -> None:
        self._kept = self._processor.nothing
        self._done = 0  # samples at the start of `_kept` whose results have been returned

    def push(self, block: ArrayLike) -> Samples:
        """Take the next samples and return the results that they complete."""
        samples, _ = self._processor.admit(block)
        x = np.concatenate((self._kept, samples), axis=-1, dtype=self._kept.dtype)
        stop = max(x.shape[-1] - self.latency, self._done)
        out = self._processor.span(x, self._done, stop)
        first = max(stop - self._processor.history, 0)
        self._kept, self._done = x[..., first:].copy(), stop - first
        return out

    def flush(self) -> Samples:
        """Return the results held back, as if silence followed, and start afresh."""
        out = self._processor.span(self._kept, self._done, self._kept.shape[-1])
        self._reset()
        return out
