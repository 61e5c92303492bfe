"""The intermodulation products of tones."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from unbend.errors import UnbendError
from unbend.measure.blocks import audible, decibels
from unbend.measure.welch import Spectrum, spectrum
from unbend.signals import Samples

_LOBE = 4
"""Bins to each side of a tone that the window spreads it over."""
_LONGEST = 1 << 16
_MOST_TONES = 256


@dataclass(frozen=True)
class Intermodulation:
    """Products in dBc, each against the nearest tone. None beyond the sample rate.

    With f1 the outermost tone and f2 the next, IM3 lies at 2 f1 - f2 and IM5 at 3 f1 - 2 f2.
    """

    tones: tuple[float, ...]
    im3_lower_db: float | None
    im3_upper_db: float | None
    im5_lower_db: float | None
    im5_upper_db: float | None


def is_few_tones(samples: Samples) -> bool:
    """Whether a signal shows a device at a few frequencies only. Up to 40 leave gaps in a band."""
    return 1 < len(find_tones(samples, 1.0)) <= 40


def find_tones(samples: ArrayLike, sample_rate: float) -> tuple[float, ...]:
    """The frequencies of a signal's tones, from the lowest up. Empty if it is not made of tones."""
    x = audible(samples)[:_LONGEST]
    if x.size < 32 * _LOBE or not (x != x[0]).any():
        return ()
    fine = _lines(x, sample_rate)
    left = fine.density.copy()
    tones: list[float] = []
    # Even a hard limiter leaves IM3 9.5 dB below two tones, so what lies within 8 dB is a tone.
    weakest = left.max() / 10**0.8
    while left[top := int(left.argmax())] > weakest:
        lobe = slice(max(top - _LOBE, 0), top + _LOBE + 1)
        beside = fine.density.take([top - _LOBE, top + _LOBE], mode="wrap")
        if beside.max() > 0.01 * left[top] or len(tones) == _MOST_TONES:
            return ()
        tones.append(float(np.average(fine.frequency[lobe], weights=left[lobe])))
        left[lobe] = 0
    # A carrier that leaks through a modulated signal is a line too, with little of the power.
    return tuple(sorted(tones)) if left.sum() < 0.25 * fine.density.sum() else ()


def intermodulation(
    samples: ArrayLike, sample_rate: float, tones: Sequence[float] | None = None
) -> Intermodulation:
    """IM3 and IM5 beside tones at these frequencies in Hz, by default the signal's own."""
    x = audible(samples)
    tones = find_tones(x, sample_rate) if tones is None else tuple(sorted(tones))
    if len(tones) < 2:
        raise UnbendError("Intermodulation takes two or more tones. Use ACLR for other signals.")
    fine = _lines(x, sample_rate)
    width = min(4 * _LOBE * fine.step, float(np.diff(tones).min()))

    def product(outer: float, inner: float, steps: int) -> float | None:
        frequency, tone = outer + steps * (outer - inner), fine.power(outer, width)
        covered = fine.frequency[0] <= frequency <= fine.frequency[-1]
        return decibels(fine.power(frequency, width) / tone) if covered and tone else None

    sides = ((tones[0], tones[1]), (tones[-1], tones[-2]))
    return Intermodulation(tones, *(product(*side, steps) for steps in (1, 2) for side in sides))


def _lines(x: Samples, sample_rate: float) -> Spectrum:
    # A real signal's mean is its bias, and no tone.
    return spectrum(x if np.iscomplexobj(x) else x - x.mean(), sample_rate, min(x.size, _LONGEST))
