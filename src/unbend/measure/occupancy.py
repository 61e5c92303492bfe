"""Which frequencies a signal occupies, and what a probe or a predistorter has put around them."""

from typing import NamedTuple, Self

import numpy as np
from numpy import fft

from unbend.measure.blocks import around_peak
from unbend.measure.welch import two_sided
from unbend.signals import Samples

FEWEST, _EXCERPT, _SEGMENT = 256, 1 << 16, 4096
_STRONG = 0.05
"""Carriers may differ by 10 dB. A probe or a drive's shoulders lie 17 dB or more below them."""
_BESIDE = (0.2, 0.35, 0.5, 0.65)
"""In widths from the signal's edge, the zones in which a probe is flat and skirts are not."""
_FLAT = 2.0
_PROBE = (10**-2.9, 10**-1.6)
"""The density that counts as a probe's, beside that of the signal spread evenly over its width."""


class Occupancy(NamedTuple):
    """A signal's spectrum in the FFT's order, without a carrier or a bias.

    Args:
        level: The density, beside the mean density that the signal's power lies at.
        density: The same, beside that of all the power spread evenly over `width`.
        width: From the lowest carrier's edge to the highest's, in cycles per sample.
        span: The same, with a real signal's negative frequencies.
    """

    level: Samples
    density: Samples
    width: float
    span: float

    @classmethod
    def of(cls, x: Samples) -> Self:
        loud = x[around_peak(x, _EXCERPT)]
        segment = min(max(1 << (len(loud) // 24).bit_length(), 64), _SEGMENT)
        density = fft.ifftshift(two_sided(loud - loud.mean(), 1.0, segment).density)
        density = density + np.roll(density, 1) + np.roll(density, -1)
        density = density / (density.max() or 1) + 1e-12
        level = density / np.average(density, weights=density)
        frequency = fft.fftfreq(len(level))
        strong = (frequency if np.iscomplexobj(x) else abs(frequency))[level > _STRONG]
        width = float(np.ptp(strong)) + 1 / len(level)
        span = width * (1 + np.isrealobj(x))
        return cls(level, density / density.mean() * span, width, span)

    def away(self, threshold: float) -> Samples:
        """How far each frequency lies from any whose level is above `threshold`, in widths."""
        size, lines = len(self.level), np.arange(len(self.level))
        above = np.flatnonzero(np.tile(self.level > threshold, 3)) - size
        after = np.searchsorted(above, lines)
        return np.minimum(above[after] - lines, lines - above[after - 1]) / (size * self.width)

    @property
    def has_probe(self) -> bool:
        """Whether weak, flat noise lies around the signal."""
        zone = np.digitize(self.away(_STRONG), _BESIDE)
        each = [self.density[zone == n].mean() for n in range(1, len(_BESIDE)) if n in zone]
        is_flat = len(each) > 1 and max(each) < _FLAT * min(each)
        return bool(is_flat and _PROBE[0] < np.mean(each) < _PROBE[1])

    def inside(self) -> Samples:
        """True up to the valley between the signal and what lies around it, or else to its edge."""
        beside = np.digitize(self.away(_STRONG), _BESIDE) == 1
        floor = self.level[beside].mean() if beside.any() else 0.0
        away = self.away(min(4 * floor, _STRONG))
        steps = np.unique(away[(away > 0) & (away < _BESIDE[0])])
        levels = np.array([floor / 2, *(self.level[away == step].mean() for step in steps)])
        return away <= np.append(0, steps)[levels.argmin()]


def in_band(x: Samples) -> Samples:
    """Each row of `x`, without what lies around its carriers."""
    from unbend.measure.loops import filtered, resized  # Measuring does not wait for SciPy.

    def row(samples: Samples) -> Samples:
        kept = resized(Occupancy.of(samples).inside(), len(samples)) > 0.5
        kept[0] = True  # a carrier or a bias
        return filtered(samples, kept).astype(samples.dtype)

    return np.apply_along_axis(row, -1, x)


def has_probe(x: Samples) -> bool:
    """Whether a probe's noise lies around any row of `x`."""
    return x.shape[-1] >= FEWEST and any(Occupancy.of(row).has_probe for row in np.atleast_2d(x))


def without_probe(x: Samples) -> Samples:
    """The signal that a probe was made of, or any other as it is."""
    return in_band(x) if has_probe(x) else x
