"""Running a program over a whole array, or block by block."""

import math
from collections.abc import Mapping
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from unbend.graph.cores import core_count, each_on_all_cores, on_all_cores
from unbend.graph.floating import Machine, Running, whole_tiles
from unbend.graph.ports import admitted, excerpt, stacked
from unbend.graph.program import Program
from unbend.graph.rewriting import fused
from unbend.graph.states import Follower, states_of
from unbend.measure.blocks import limited
from unbend.signals import Samples

_BLOCK = 1 << 16  # samples that a core converts and runs while they are in its cache
_SHARE = 1 << 17  # below this many samples, starting a thread costs more than it saves
_SHORT = 1 << 12  # samples that a stream runs at a time; BLAS starts no threads for so few
FAR = 1e9  # times full scale: squaring a larger sample could overflow float32
_MACHINES: WeakKeyDictionary[Program, Machine] = WeakKeyDictionary()


class Processor:
    """A program with its values. `full_scale` is where the program limits its input."""

    def __init__(self, program: Program, values: Mapping[str, float], full_scale: float) -> None:
        self._program, self.far = program, FAR * full_scale
        if program not in _MACHINES:
            _MACHINES[program] = Machine(fused(program))
        self._machine = _MACHINES[program]
        self.full_scale, self.states = full_scale, states_of(program.inputs)
        self.latency, self.history = self._machine.latency, self._machine.history
        self.nothing = stacked(np.empty((len(program.given), 0), self._machine.input_type))
        self._kinds = "fdFD" if self.nothing.dtype.kind == "c" else "fd"
        self._ports = self.nothing.shape[:-1]
        self._loaded = self._machine.load(values)

    def shaped(self, x: ArrayLike) -> Samples:
        """`x` as an array of the ports' samples, of any size."""
        ready = type(x) is np.ndarray and x.dtype.char in self._kinds and x.ndim > 0
        if ready and x.shape[:-1] == self._ports:  # type: ignore[union-attr]
            return x  # type: ignore[return-value]
        return admitted(x, self._program.given)

    def admit(self, x: ArrayLike) -> tuple[Samples, float]:
        """`x` as samples that are safe to run, and their RMS value."""
        # The energy shows whether an array is finite, which spares a pass over it.
        samples = self.shaped(x)

        def energy(part: slice) -> float:
            # Unlike a dot product, this starts no BLAS threads.
            reals = samples[..., part].ravel().view(samples.real.dtype)
            return float(np.einsum("i,i", reals, reals))

        root = math.sqrt(sum(on_all_cores(energy, _shares(0, samples.shape[-1]))))
        if not root < self.far:
            wide = admitted(samples, self._program.given).astype(np.result_type(samples, float))
            samples = limited(wide, self.far)
            root = float(np.linalg.norm(samples))
        return samples, root / math.sqrt(max(samples.size, 1))

    def running(self) -> Running:
        """The machine, for blocks of up to `_SHORT` samples."""
        return Running(self._machine, self._loaded, len(self._program.inputs), _SHORT)

    def run(self, x: Samples, periodic: bool = False) -> Samples:
        """The output for all of `x`, which is zero beyond its ends unless `periodic`."""
        length = x.shape[-1]
        if self.states:  # which go on beyond the end, where the model looks ahead
            x = x if periodic else excerpt(x, 0, length + self.latency)
            x = Follower(self.states).beside(x, self.full_scale, periodic)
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

        each_on_all_cores(fill, _shares(start, stop))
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
        self._processor, self._running = processor, processor.running()
        self._memory = processor.history + processor.latency
        self._safe_energy = min(processor.far**2, 1e38)  # which single precision can hold
        self._early = 0  # results still to come that belong before the first sample
        self._reset()

    def push(self, block: ArrayLike) -> Samples:
        """Take the next samples and return the results that they complete."""
        x = self._processor.shaped(block)
        if x.shape[-1] > _SHORT:
            out = self._long(self._with_states(self._processor.admit(x)[0]))
        else:
            is_safe = np.vdot(x, x).real < self._safe_energy
            x = x if is_safe else self._processor.admit(x)[0]
            out = self._running.advance(self._with_states(x))
        if self._early:
            out, self._early = out[..., self._early :], max(self._early - out.shape[-1], 0)
        return out

    def flush(self) -> Samples:
        """Return the results held back, as if silence followed, and start afresh."""
        out = self.push(self._silence(self.latency))
        self._reset()
        return out

    def _reset(self) -> None:
        # Starting on a whole tile, blocks of whole tiles never run one twice.
        held = self._running.held
        silence = self._silence(whole_tiles(self._memory + held) - held)
        follower = Follower(self._processor.states)
        self._with_states = partial(follower.beside, full_scale=self._processor.full_scale)
        self._in_turn(self._with_states(silence))
        self._early = self.latency

    def _silence(self, length: int) -> Samples:
        return excerpt(self._processor.nothing, 0, length)

    def _in_turn(self, x: Samples) -> Samples:
        starts = range(0, max(x.shape[-1], 1), _SHORT)
        return np.hstack([self._running.advance(x[..., i : i + _SHORT]) for i in starts])

    def _long(self, x: Samples) -> Samples:
        """Only its first results need the past, so the block can run on all cores."""
        out = self._processor.span(x, -self.latency, x.shape[-1] - self.latency)
        out[..., : self._memory] = self._in_turn(x[..., : self._memory])
        self._in_turn(x[..., max(x.shape[-1] - self._memory, self._memory) :])
        return out
