"""What one frame of a recording shows about its receiver, each figure with its standard error."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from unbend.measure.blocks import rms
from unbend.signals import Samples

SIGNIFICANT = 4.0
"""Standard errors by which a figure must have changed. Chance does that once in 16,000 frames."""
_DETECTED = 5.0
"""Standard errors by which a line must stand out, at the best of some hundred frequencies."""
_FINEST = 1e-3
"""In radians, and as a part of the level. Below this, a noise-free signal shows only its edges."""


@dataclass(frozen=True)
class Line:
    """A spectral line: its phase in the middle of `length` samples, and its radians per sample."""

    phase: float
    slope: float
    error: float
    length: int

    @property
    def moves(self) -> bool:
        """Whether the slope is more than chance. A straight line's has this standard error."""
        return abs(self.slope) > SIGNIFICANT * self.error * math.sqrt(12) / self.length


def line(sequence: Samples, block: int) -> Line | None:
    """The strongest line near 0 Hz, if there is one. Means over `block` samples are independent."""
    means = _means(sequence, block)
    at = np.arange(len(means)) - (len(sequence) / block - 1) / 2
    turns = np.fft.fftfreq(8 * len(means))
    slope = 2 * np.pi * turns[np.abs(np.fft.fft(means, len(turns))).argmax()]
    for _ in range(3):  # Gauss-Newton steps to the peak
        still = means * np.exp(-1j * slope * at)
        if not (mean := still.mean()):
            return None
        slope += (still / mean).imag @ at / (at @ at)
    if abs(mean) * math.sqrt(len(means)) < _DETECTED * still.std():
        return None
    error = max((still / mean).imag.std() / math.sqrt(len(means)), _FINEST)
    return Line(float(np.angle(mean)), float(slope / block), float(error), len(sequence))


def image_product(samples: Samples, lag: int) -> Samples:
    """y[n] y[n - lag]. Only an I/Q image gives it a mean, which turns twice as fast as y."""
    return samples * np.roll(samples, lag)


def corner_product(symbols: Samples) -> Samples:
    """y^4. A QAM constellation's corners give it a mean, which turns four times as fast as y."""
    return symbols.astype(complex) ** 4


def clock_product(samples: Samples, first: int, per_symbol: int) -> Samples:
    """The beat between a signal's two band edges, which turns once for each symbol of delay.

    The edges lie a symbol rate apart and carry the same data, so the data adds no noise to the
    phase (Godard, 1978). `first` is the index of the first sample.
    """
    lines, frequency = np.fft.fft(samples), np.fft.fftfreq(len(samples)) * per_symbol
    # Wide enough for a roll-off of 0.3. Beyond a narrower one, only one edge has power.
    upper, lower = (
        np.fft.ifft(lines * np.maximum(1 - np.abs(frequency - edge) / 0.15, 0))
        for edge in (0.5, -0.5)
    )
    index = (first + np.arange(len(samples))) % per_symbol
    return upper * lower.conj() * np.exp(-2j * np.pi * np.arange(per_symbol) / per_symbol)[index]


def offset(samples: Samples) -> tuple[complex, float]:
    """The mean, and the error that the signal's own power around 0 Hz puts on it."""
    window = taper(len(samples))
    mean = np.average(samples, weights=window)
    beside = np.fft.fft((samples - mean) * window)[np.r_[-24:0, 1:25]] / window.sum()
    return mean.item(), max(rms(beside), _FINEST * float(samples.std()))


def active_rms(samples: Samples, block: int) -> tuple[float, float]:
    """The RMS value without idle gaps, and its error as a part of it."""
    powers = _means(np.abs(samples) ** 2, block)
    powers = powers[powers >= 0.05 * powers.max()]
    if not (mean := float(powers.mean())):
        return 0.0, math.inf
    return math.sqrt(mean), max(float(powers.std()) / mean / 2 / math.sqrt(len(powers)), _FINEST)


@lru_cache(maxsize=2)
def taper(length: int) -> Samples:
    """A window that is flat but for a twentieth at each end, so that nearly all samples count."""
    index = np.arange(length) + 0.5
    return np.sin(np.pi / 2 * np.minimum(np.minimum(index, length - index) * 20 / length, 1)) ** 2


def _means(sequence: Samples, block: int) -> Samples:
    return sequence[: len(sequence) // block * block].reshape(-1, block).mean(axis=1)
