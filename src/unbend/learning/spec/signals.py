"""Signals of the same kind as the user's, with the peaks that chance may bring.

How much a signal suffers at a given power depends on its few highest peaks.
"""

import heapq

import numpy as np
from scipy import fft

from unbend.learning.targets import backwards
from unbend.measure.blocks import energy, limited, peak
from unbend.measure.loops import faded
from unbend.signals import Channel, Samples

_KNOTS = 32
"""Random phases across the channel. They spread a pulse over so many symbols' worth of time, which
makes new peaks and leaves bursts and power steps where they are."""
_RARE, _LOWER_DB = 0.999, 0.8
"""Noise-like signals of a few thousand samples agree to within this in their rare peaks."""
_MOST, _FEWEST, _SAMPLES = 64, 8, 1 << 23
"""Long signals differ little from each other, so fewer of them are drawn."""
_SIGMAS = 3.5
"""Two signals differ by the root of 2 standard errors, and 2.5 times that is passed once in 160."""
_BLOCKS = 32


def hardest(
    x: Samples, channel: Channel, rate: float, clipped_db: float, count: int, seed: int
) -> list[Samples]:
    """Signals like `x` that lose the most to a limiter, the hardest first.

    Args:
        clipped_db: The limiter lies where it takes so much of the energy of `x`.
    """
    level = _level(x, energy(x) * 10 ** (clipped_db / 10))
    drawn = int(np.clip(_SAMPLES // x.size, _FEWEST, _MOST))
    if _is_noise_like(x, [_dispersed(x, channel, rate, (seed, n)) for n in range(_FEWEST)]):
        others = (_dispersed(x, channel, rate, (seed, n)) for n in range(drawn))
        return heapq.nlargest(count, others, key=lambda v: _clipped(v, level))
    # Its peaks cannot be drawn anew. A louder copy loses as much as an unlucky signal would.
    parts = [_clipped(part, level) for part in np.array_split(x, _BLOCKS, axis=-1)]
    louder = x * (level / _level(x, sum(parts) + _SIGMAS * float(np.std(parts)) * _BLOCKS**0.5))
    # Where its ends do not join, they would leak from the middle of the turned copy.
    return [louder, backwards(louder), np.roll(faded(louder), x.shape[-1] // 2, -1)][:count]


def _clipped(x: Samples, level: float) -> float:
    return energy(x - limited(x, level)) if x.size else 0.0


def _level(x: Samples, loss: float) -> float:
    """The magnitude at which a limiter takes `loss` of energy from `x`."""
    levels = np.linspace(1, 0.01, 400) * peak(x)
    magnitudes = np.sort(np.abs(x).astype(float), axis=None)[::-1]
    above = np.searchsorted(-magnitudes, -levels)
    first, second = (np.append(0, np.cumsum(magnitudes**n))[above] for n in (1, 2))
    return float(np.interp(loss, second - 2 * levels * first + above * levels**2, levels))


def _dispersed(x: Samples, channel: Channel, rate: float, seed: tuple[int, int]) -> Samples:
    """The loop `x` through a random all-pass filter."""
    is_complex, length = np.iscomplexobj(x), x.shape[-1]
    frequency = fft.fftfreq(length, 1 / rate) if is_complex else fft.rfftfreq(length, 1 / rate)
    width = sum(carrier.width for carrier in channel.each)
    place = (frequency + rate / 2) / width * _KNOTS
    steps = np.random.default_rng(seed).uniform(-np.pi, np.pi, int(place.max()) + 2)
    turn = np.exp(1j * np.interp(place, np.arange(steps.size), steps.cumsum()))
    y = fft.ifft(fft.fft(x) * turn) if is_complex else fft.irfft(fft.rfft(x) * turn, length)
    return y.astype(x.dtype)


def _is_noise_like(x: Samples, others: list[Samples]) -> bool:
    """Whether the peaks of `x` are those of its dispersed copies, as OFDM's are.

    A single carrier and a waveform that was clipped have lower ones by design.
    """
    own, *theirs = (20 * np.log10(np.quantile(np.abs(v), _RARE)) for v in (x, *others))
    return bool(abs(own - np.mean(theirs)) < max(_LOWER_DB, 3 * float(np.std(theirs))))
