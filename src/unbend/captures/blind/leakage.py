"""The level at which an equalizer leaves the least power beside the band.

More fiber loss and less drive both lower the received power, but only less drive lowers the
distortion. An equalizer cancels that distortion, in the band and beside it, at one level only.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unbend.captures.blind.statistics import taper
from unbend.measure.blocks import energy
from unbend.signals import Samples

Equalizer = Callable[[Samples], Samples]

DRIVES_DB = np.arange(-18, 4.1, 0.75)
"""Received levels to try, beside the one that was learned. Lower, a link is as good as linear;
higher, the equalizer limits its input. A curve that turns over has a dip about 2 dB wide."""
BETTER = 1.02
"""Less leakage than this is no reason to move: the error in the band then gains about 0.1 dB."""
_GUARD, _PROBE = 0.05, 0.01
_CLEAR = 3.0
"""Times the density beside the band, which a signal has within it and noise has not."""


def sides(band: tuple[float, float], length: int, is_complex: bool) -> tuple[Samples, Samples]:
    """Which FFT lines lie in the band, and which within one more width of it."""
    frequency = np.fft.fftfreq(length) if is_complex else np.fft.rfftfreq(length)
    distance = np.abs(frequency - (band[0] + band[1]) / 2) / (band[1] - band[0]) - 0.5
    return distance <= 0, (distance > _GUARD) & (distance < 1)


def has_room(band: tuple[float, float], is_complex: bool) -> bool:
    """Whether the sample rate leaves enough beside the band to measure."""
    inside, beside = sides(band, 1 << 16, is_complex)
    return bool(beside.sum() > 2 * _GUARD * inside.sum())


@dataclass(frozen=True, eq=False)
class Leakage:
    """What `equalizer` leaves beside the `band` for `level * (samples - dc)`."""

    equalizer: Equalizer
    samples: Samples
    band: tuple[float, float]

    def __call__(self, level: float, dc: complex = 0.0) -> float:
        """Relative to the geometric mean of the equalizer's gains for the signal and for noise.

        An equalizer expands noise more than the signal. Against the signal's gain alone, a noisy
        recording favours too low a level, and against that for noise, one that limits the peaks.
        """
        return energy(self._lines(level, dc))

    @property
    def is_noise(self) -> bool:
        """Whether the samples themselves hardly stand out in the band."""
        power = np.abs(self._spectrum(self.samples)) ** 2
        inside, beside = (power[side].mean() for side in self._sides)
        return bool(inside <= _CLEAR * beside)

    def searched(self, usual: float) -> float:
        """The best of all levels around the `usual` one."""
        return self.refined(min(usual * 10 ** (DRIVES_DB / 20), key=self))[0]

    def refined(self, level: float, dc_error: float = 0.0) -> tuple[float, complex]:
        """The best level within a decibel, and the best DC if that is known only to `dc_error`."""
        from scipy.optimize import least_squares

        parts = np.array([1, 1j] if np.iscomplexobj(self.samples) else [1])[: 2 * bool(dc_error)]
        start = self._lines(level, 0.0).view(float)
        noise = math.sqrt(energy(start) / len(start)) or 1.0

        def meaning(p: Samples) -> tuple[float, complex]:
            return float(level * p[0]), (dc_error * (p[1:] - 1) @ parts).item()

        def residual(p: Samples) -> Samples:
            return np.append(self._lines(*meaning(p)).view(float) / noise, p[1:] - 1)

        # The differences are wide, since an equalizer computes in single precision.
        reach, step = (np.array([a, *[b] * len(parts)]) for a, b in ((0.12, 8), (1e-3, 0.05)))
        bounds, ones = (1 - reach, 1 + reach), np.ones(len(reach))
        found = least_squares(residual, ones, bounds=bounds, diff_step=step, ftol=1e-3, max_nfev=8)
        return meaning(found.x)

    @cached_property
    def _sides(self) -> tuple[Samples, Samples]:
        return sides(self.band, len(self.samples), np.iscomplexobj(self.samples))

    def _spectrum(self, samples: Samples) -> Samples:
        return (np.fft.fft if np.iscomplexobj(samples) else np.fft.rfft)(
            samples * taper(len(samples))
        )

    @cached_property
    def _probe(self) -> Samples:
        """White noise, weak enough for the equalizer to pass it linearly."""
        size, is_complex = len(self.samples), np.iscomplexobj(self.samples)
        noise = np.random.default_rng(0).normal(size=size * (1 + is_complex))
        return _PROBE * self.samples.std() * (noise.view(complex) if is_complex else noise)

    def _lines(self, level: float, dc: complex) -> Samples:
        lines, probed = (
            self._spectrum(self.equalizer(level * (self.samples - dc + noise)))
            for noise in (0, self._probe)
        )
        inside, beside = self._sides
        gains = energy(lines[inside]), energy((probed - lines)[beside]) / _PROBE**2
        return lines[beside] / (math.prod(gains) ** 0.25 or 1.0)
