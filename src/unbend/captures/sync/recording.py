"""A raw recording, read on the input's time axis."""

import math
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft
from scipy.special import erf

from unbend.captures.receiver import Receiver
from unbend.measure.blocks import BLOCK
from unbend.signals import Samples

# The interpolator is a sinc under a Gaussian window. Its band edges are EDGE cycles per sample
# soft, which is flat to -80 dB up to 0.47 of the sample rate and takes REACH samples on each side.
EDGE = 0.011
REACH = 64


@dataclass(frozen=True, eq=False)
class Curve:
    """A straight line, plus a slow wander that is known at some `knots`."""

    offset: float = 0.0
    slope: float = 0.0
    knots: Samples = field(default_factory=lambda: np.empty(0))
    wander: Samples = field(default_factory=lambda: np.empty(0))

    def __call__(self, at: ArrayLike) -> Samples:
        line = self.offset + self.slope * np.asarray(at)
        return (
            line + np.interp(np.asarray(at), self.knots, self.wander) if self.knots.size else line
        )

    @property
    def constant(self) -> bool:
        return not (self.slope or self.knots.size)

    @property
    def steepest(self) -> float:
        """The greatest slope of the wander."""
        return float(abs(np.diff(self.wander) / np.diff(self.knots)).max(initial=0))


@dataclass(frozen=True)
class Spur:
    """A tone: `amplitude` exp(2 pi j `frequency` n) at the raw index n, or its real part."""

    frequency: float
    amplitude: complex


@dataclass(frozen=True, eq=False)
class Recording:
    """Raw output samples, and what is known of the way from the input to them.

    Args:
        raw: The samples as recorded.
        is_complex: Whether the input is complex. If it is and `raw` is real, `raw` is at an IF.
        ratio: Raw samples for each input sample, by the nominal rates.
        delay: In input samples, against the input's index.
        phase: In cycles, against the raw index.
        receiver: What to undo before the phase and the delay.
        loop: Raw samples after which the recording repeats itself, or 0.
        spurs: Tones to subtract once `receiver` is undone, in the raw samples' units.
    """

    raw: Samples
    is_complex: bool
    ratio: float = 1.0
    delay: Curve = field(default_factory=Curve)
    phase: Curve = field(default_factory=Curve)
    receiver: Receiver = field(default_factory=Receiver)
    loop: int = 0
    spurs: tuple[Spur, ...] = ()

    @property
    def step(self) -> float:
        """Raw samples for each input sample, by the true clocks."""
        return self.ratio * (1 + self.delay.slope)

    @property
    def frequency(self) -> float:
        """The frequency offset, from -0.5 to 0.5 cycles for each raw sample."""
        return math.remainder(self.phase.slope, 1)

    @property
    def one_sided(self) -> bool:
        """Whether half of the raw spectrum merely mirrors the other."""
        return self.is_complex and not np.iscomplexobj(self.raw)

    @property
    def interpolated(self) -> bool:
        whole = self.delay.constant and self.delay.offset % 1 == 0
        return self.one_sided or self.ratio != 1 or not whole

    @property
    def dtype(self) -> np.dtype:
        return np.result_type(self.raw, np.complex64 if self.is_complex else np.float32)

    def time(self, index: ArrayLike) -> Samples:
        """Where in the raw samples the response to an input sample lies."""
        return self.ratio * (np.asarray(index) + self.delay(index))

    def span(self, margin: float = 0.0) -> tuple[int, int]:
        """The input indices whose response was recorded, `margin` samples clear of the ends."""
        margin *= max(1.0, self.ratio)
        times = np.array([margin, len(self.raw) - 1 - margin])
        ends = times / self.step - self.delay.offset
        for _ in range(3):
            ends += (times - self.time(ends)) / self.step
        return math.ceil(ends[0] - 1e-6), math.floor(ends[1] + 1e-6) + 1

    def read(self, start: int, stop: int) -> Samples:
        """The response to the input from index `start` up to `stop`."""
        length = min(max(stop - start, 1), 4096 - 2 * REACH - 2, self._steady)
        return self.excerpts(np.arange(start, stop, length), length).reshape(-1)[: stop - start]

    def excerpts(self, starts: Samples, length: int) -> Samples:
        """The responses to equally long stretches of the input, one in each row."""
        if length > (piece := self._steady):
            pieces = np.add.outer(starts, np.arange(0, length, piece)).reshape(-1)
            return self.excerpts(pieces, piece).reshape(len(starts), -1)[:, :length]
        rows = np.empty((len(starts), length), self.dtype)
        times = self.time(starts + length // 2) - self.step * (length // 2)
        batch = max(1, int(BLOCK / (length * max(1.0, self.ratio))))
        for first in range(0, len(rows), batch):
            part = slice(first, first + batch)
            if self.interpolated:
                values = self._interpolate(times[part], length)
                rows[part] = values if self.is_complex else values.real
            else:
                rows[part] = self._gather(times[part], length)
        return rows

    @property
    def _steady(self) -> int:
        """For how many samples a wandering clock can be taken as steady, to 0.001 of one."""
        return max(16, int(2e-3 / (self.delay.steepest + 1e-12)))

    def _gather(self, firsts: Samples, length: int) -> Samples:
        index = np.rint(firsts).astype(int)[:, None] + np.arange(length)
        size = len(self.raw)
        if firsts.min() < 0 or firsts.max() + length > size:
            if self.loop:
                index = np.where(index < 0, index % self.loop, index)
                index = np.where(index >= size, size - 1 - (size - 1 - index) % self.loop, index)
            index = index.clip(0, size - 1)
        values = self.receiver.undo(self.raw[index])
        for spur in self.spurs:
            tone = _phasor(spur.frequency * index, np.result_type(self.dtype, np.complex64))
            tone *= spur.amplitude / self.receiver.gain
            values = values - (tone if np.iscomplexobj(self.raw) else tone.real)
        if self.phase.constant:
            return values
        return values * _phasor(-self.phase(index), self.dtype)

    def _interpolate(self, times: Samples, length: int) -> Samples:
        """Band-limited values from each of `times` on, by a chirp-z transform of their block."""
        stretch = max(1.0, self.ratio)
        reach = math.ceil(REACH * stretch)
        size = fft.next_fast_len(math.ceil(length * self.step) + 2 * reach + 1, real=True)
        high = min(0.5, 0.53 / stretch)
        low = -high
        if self.one_sided:
            floor = (0 if self.frequency > 0 else -0.5) - self.frequency
            low, high = max(low, floor), min(high, floor + 0.5)
        whole = np.floor(times)
        spectra = fft.fft(self._gather(whole - reach, size), overwrite_x=True)
        bins, response = _response(size, low, high, EDGE / stretch, reach)
        fractions = times - whole
        if np.ptp(fractions) < 1e-7:
            fractions = fractions[:1]
        shifts = _phasor(np.outer(fractions, bins / size), spectra.dtype)
        shifts *= (response * (2 if self.one_sided else 1)).astype(spectra.dtype)
        if self.step == 1:
            folded = np.zeros((len(shifts), 2 * size), spectra.dtype)
            folded[:, bins + size] = shifts
            spectra *= folded[:, :size] + folded[:, size:]
            return fft.ifft(spectra, overwrite_x=True)[:, :length]
        before, chirp, after = _chirps(bins[0], len(bins), length, self.step / size, spectra.dtype)
        lines = fft.fft(spectra.take(bins % size, axis=1) * (shifts * before), len(chirp))
        lines *= chirp
        return fft.ifft(lines, overwrite_x=True)[:, :length] * (after / size)


def edge_margin(fraction: float, tolerance: float) -> int:
    """How many samples at a recording's end err by more than `tolerance` of its amplitude."""
    distance = np.arange(1, REACH)
    tail = np.exp(-((np.pi * EDGE * distance) ** 2)) / (2 * np.pi * distance)
    return int(np.count_nonzero(abs(math.sin(np.pi * fraction)) * tail > tolerance))


def _phasor(cycles: Samples, dtype: np.dtype) -> Samples:
    """exp(2 pi j cycles). In single precision, several times as quick as `np.exp`."""
    phasor = np.empty(cycles.shape, dtype)
    angle = (cycles - np.rint(cycles)).astype(phasor.real.dtype) * (2 * np.pi)
    phasor.real, phasor.imag = np.cos(angle), np.sin(angle)
    return phasor


@lru_cache(maxsize=4)
def _response(
    size: int, low: float, high: float, edge: float, lead: int
) -> tuple[Samples, Samples]:
    """The bins of a band with soft edges, and its response with an advance of `lead` samples."""
    bins = np.arange(math.floor((low - 3.5 * edge) * size), math.ceil((high + 3.5 * edge) * size))
    f = bins / size
    level = (erf((f - low) / edge) - erf((f - high) / edge)) / 2
    return bins, level * np.exp(2j * np.pi * f * lead)


@lru_cache(maxsize=4)
def _chirps(
    first: int, count: int, length: int, pitch: float, dtype: np.dtype
) -> tuple[Samples, Samples, Samples]:
    """Bluestein's three factors for the sum over k of X[k] exp(2 pi j pitch (first + k) m)."""
    size = fft.next_fast_len(count + length - 1, real=True)
    k, m, lag = np.arange(count), np.arange(length), np.arange(size)
    lag[length:] -= size
    return (
        _phasor(pitch * k**2 / 2, dtype),
        fft.fft(_phasor(-pitch * lag**2 / 2, dtype)),
        _phasor(pitch * m * (first + m / 2), dtype),
    )
