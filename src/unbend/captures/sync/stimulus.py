"""The input as a generator loops it, and the excerpts of it on which estimates are made."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from unbend.errors import UnbendError
from unbend.measure import spectrum
from unbend.measure.blocks import BLOCK
from unbend.signals import Samples

IDLE = 0.05
"""A stretch is idle below this part of the power that the signal has while it is on."""
_PEAK = 6  # 8 dB above the mean power, which about one sample in a hundred exceeds
TOO_PLAIN = (
    "The signals hardly change where they overlap, so they show nothing of the device. "
    "Send a longer modulated signal that reaches every amplitude, and record all of it."
)
_SHORTEST_PERIOD = 1024
_CELL = 32  # samples that count as one for a peak that is held


@dataclass(frozen=True, eq=False)
class Stimulus:
    """A waveform in a loop: any index is taken modulo its length.

    Args:
        samples: One pass of the loop.
        mean: Its mean, which for a laser is the bias.
        power: Its variance while it is on.
        oversampling: Samples for each independent value.
        idle: The part of the time in which it is off.
        powers: The variance of each of its blocks, which are `block` samples long.
    """

    samples: Samples
    mean: complex
    power: float
    oversampling: float
    idle: float
    powers: Samples
    block: int

    @classmethod
    def of(cls, samples: Samples) -> "Stimulus":
        looped = np.tile(samples, math.ceil(2048 / len(samples))) if len(samples) < 256 else samples
        loud = loud_stretch(looped)
        oversampling = oversampling_of(loud)
        size = min(len(looped), max(256, int(48 * oversampling)))
        powers = block_powers(looped, size)
        power = on_power(powers)
        if not power or np.count_nonzero(np.diff(loud)) < 32:
            raise UnbendError(TOO_PLAIN)
        idle = float(np.mean(powers < IDLE * power))
        return cls(samples, looped.mean().item(), power, oversampling, idle, powers, size)

    def __len__(self) -> int:
        return len(self.samples)

    @property
    def telling_length(self) -> float:
        """Samples that hold more independent values than a long filter could match by chance."""
        return 100 * self.oversampling

    @cached_property
    def tonal(self) -> bool:
        """Whether most of its power lies in a few lines."""
        loud = loud_stretch(self.samples)
        lines = np.sort(abs(np.fft.fft(loud - loud.mean())) ** 2)
        return bool(lines[-16:].sum() > 0.8 * lines.sum())

    def excerpts(self, starts: Samples, length: int, stride: int = 1) -> Samples:
        """Equally long stretches in double precision, one in each row."""
        rows = self.samples[(starts[:, None] + np.arange(0, length, stride)) % len(self)]
        return rows.astype(np.result_type(rows, float))

    def read(self, start: int, stop: int) -> Samples:
        stretch = self.samples[start % len(self) :][: stop - start]
        if len(stretch) == stop - start:
            return stretch.astype(np.result_type(stretch, float))
        return self.excerpts(np.array([start]), stop - start)[0]

    def calm(self, starts: Samples, length: int) -> Samples:
        """Which samples of these excerpts lie clear of the rare peaks.

        There a device may do what it does nowhere else, so an error is no sign of a fault.
        """
        reach = math.ceil(4 + 2 * min(self.oversampling, length / 16))
        swing = abs(self.excerpts(starts - reach, length + 2 * reach) - self.mean) ** 2
        return maximum_filter1d(swing, 2 * reach + 1)[:, reach:-reach] < _PEAK * self.power

    def levels(self, at: Samples, powers: Samples) -> Samples:
        """Columns for what a device does as its level changes, at once and as it heats or cools.

        `powers` are those of excerpts around the indices `at`. Even a steady signal has
        its peaks, whose charge traps hold.
        """
        trapped = [*self._trapped(at)] if len(at) >= 24 and np.iscomplexobj(self.samples) else []
        if len(at) < 8 or self.is_steady:
            return np.reshape(trapped, (-1, len(at))).T
        columns = [np.sqrt(powers / powers.mean()), powers / powers.mean(), *trapped]
        turns = np.exp(-2j * np.pi * np.fft.fftfreq(len(self.powers)))
        # Two time constants, of which any that the excerpts can show is nearly a mix.
        for time in np.ptp(at) / np.array([40, 10]) if len(at) >= 24 else ():
            kept = math.exp(-self.block / time)
            heat = np.fft.ifft(np.fft.fft(self.powers) * (1 - kept) / (1 - kept * turns)).real
            columns += [heat[self._blocks(at)] / self.power, np.exp((at[0] - at) / time)]
        return np.column_stack(columns)

    def _trapped(self, at: Samples) -> Iterator[Samples]:
        """The envelope's peaks, slowly let go, averaged over the blocks around `at`."""
        reach = self.block // (2 * _CELL)
        cells = (at[:, None] % len(self) // _CELL + np.arange(-reach, reach + 1)).astype(int)
        for held in self._held_peaks:
            # A peak in every excerpt, as of a few tones, leaves a column of rounding errors.
            if (column := held.take(cells, mode="wrap").mean(axis=1)).std() > 0.01 * column.mean():
                yield column / column.mean()

    @cached_property
    def _held_peaks(self) -> list[Samples]:
        envelope, held = abs(self.samples), []
        # A trap that fills slowly lets a brief peak pass.
        slow = uniform_filter1d(envelope, 2 * math.ceil(self.oversampling), mode="wrap")
        for filling, blocks in ((envelope, 4), (envelope, 24), (slow, 4), (slow, 24)):
            peaks = np.maximum.reduceat(filling, np.arange(0, len(self), _CELL))
            logs = np.log(np.tile(peaks, 2) + 1e-3 * peaks.max(), dtype=float)
            fall = np.arange(len(logs)) * (_CELL / self.block / blocks)
            held.append(np.exp(np.maximum.accumulate(logs + fall) - fall)[len(peaks) :])
        return held

    def heating(self, at: Samples) -> Samples:
        """The slow heat of a device that was cold when this signal began, if its level changes."""
        if self.is_steady or len(at) < 24 or at.max() > len(self):
            return np.empty((len(at), 0))
        blocks, time = np.arange(len(self.powers)), len(self.powers) / np.array([[4], [1]])
        heat = np.cumsum(self.powers * np.exp(blocks / time), axis=1) * np.exp(-blocks / time)
        return (heat / heat.max(axis=1, keepdims=True))[:, self._blocks(at)].T

    @property
    def is_steady(self) -> bool:
        # By chance alone, the powers of blocks spread by about 15 %.
        return bool(self.powers.std() < 0.25 * self.powers.mean())

    def _blocks(self, at: Samples) -> Samples:
        return np.minimum(at % len(self) // self.block, len(self.powers) - 1).astype(int)

    def spread(self, start: int, stop: int, samples: int = BLOCK) -> tuple[Samples, int]:
        """The starts and the length of excerpts that are not idle, spread over a range."""
        length = int(min(max(256, 48 * self.oversampling), 4096, max(16, (stop - start) // 8)))
        starts = np.linspace(start, stop - length, max(1, (stop - start) // length)).astype(int)
        most = max(32 if samples == BLOCK else 16, samples // length)
        starts = thinned(starts, math.ceil(most / max(0.001, 1 - self.idle)))
        on = self.excerpts(starts, length, max(1, length // 64)).var(axis=1) >= IDLE * self.power
        return thinned(starts[on] if on.any() else starts, most), length


def oversampling_of(samples: Samples) -> float:
    """Samples for each independent value, from the width of the spectrum wherever it lies."""
    density = np.sort(spectrum(samples - samples.mean()).density)[::-1]
    return max(1, 0.9 * len(density) / _bins_holding(density, 0.9))


def block_powers(samples: Samples, size: int) -> Samples:
    """The variance of each whole block, judged on a few of its samples."""
    rows = samples[: len(samples) // size * size].reshape(-1, size)
    stride = max(1, size // 16) | 1 if len(samples) > BLOCK else 1
    batches = np.array_split(rows[:, ::stride], 1 + rows.size // (stride * BLOCK))
    return np.concatenate([b.astype(np.result_type(b, float)).var(axis=1) for b in batches])


def on_power(powers: Samples) -> float:
    """The power of the blocks in which the energy lies, however rare they are."""
    ranked = np.sort(powers)
    return float(ranked[np.searchsorted(np.cumsum(ranked), ranked.sum() / 2)])


def loud_stretch(samples: Samples, length: int = BLOCK // 2) -> Samples:
    """The stretch of this length that has the most power, in double precision."""
    start = length * int(block_powers(samples, length).argmax()) if len(samples) > 2 * length else 0
    stretch = samples[start : start + 2 * length]
    return stretch.astype(np.result_type(stretch, float))


def shortest_period(x: Samples) -> int:
    """The length of the waveform of which `x` holds repeats, or else the length of `x`."""
    loud = loud_stretch(x)
    tolerance = 3e-4 * float(loud.std())
    first = next(
        (
            start + int(on.argmax())
            for start in range(0, len(x), BLOCK)
            if (on := abs(x[start : start + BLOCK] - x[0]) > 1000 * tolerance).any()
        ),
        0,
    )
    longest = min(len(x) - max(64, len(x) // 10), len(x) - first - 64)
    checks = first + np.unique(np.geomspace(1, max(1, len(x) - first - 2), 64).astype(int))
    for start in range(2, longest + 1, 4 * BLOCK):
        stretch = x[first + start : first + min(start + 4 * BLOCK, longest + 1)]
        periods = start + np.flatnonzero(abs(stretch.real - x[first].real) <= tolerance)
        for check in [first - 1, *checks] if first and periods.size else ():
            later = check + periods
            differs = abs(x.take(later, mode="clip") - x[check]) > tolerance
            periods = periods[~differs | (later >= len(x))]
        for period in periods[:8]:
            early, late = x[:-period], x[period:]
            # Tones nearly repeat, and what they miss by adds up from pass to pass.
            last = x[(len(x) - 64) // period * period :][:64]
            if abs(last - x[:64]).max() <= tolerance and all(
                abs(early[at : at + BLOCK] - late[at : at + BLOCK]).max() <= tolerance
                for at in range(0, len(late), BLOCK)
            ):
                return int(period)
    return len(x)


def folded_length(x: Samples) -> int:
    """The length to which repeats are averaged. A few tones repeat too soon to leave enough."""
    period = shortest_period(x)
    return period if period >= _SHORTEST_PERIOD else len(x)


def _bins_holding(ranked: Samples, part: float) -> int:
    return int(np.searchsorted(np.cumsum(ranked), part * ranked.sum())) + 1


def thinned(values: Samples, most: int) -> Samples:
    return values[np.linspace(0, len(values) - 1, min(most, len(values))).round().astype(int)]
