"""Optical transmitters that follow their drive at once: a laser's curve, and a Mach-Zehnder."""

import math
from dataclasses import dataclass, field
from typing import ClassVar, Protocol

import numpy as np

from unbend.errors import UnbendError, require_positive
from unbend.plants.light_current import LightCurrent, self_heating_curve
from unbend.plants.plant import require_between
from unbend.signals import Samples


class Transmitter(Protocol):
    """Turns a real drive of peak 1 into light."""

    @property
    def least_rate(self) -> float:
        """The sample rate in Hz that its dynamics need. 0 if it follows its drive at once."""

    @property
    def wavelength(self) -> float:
        """In m."""

    def power(self, drive: Samples) -> Samples:
        """The optical power in W under each constant drive."""

    def emit(self, drive: Samples, sample_rate: float) -> Samples:
        """The optical field's envelope in sqrt(W), under a looped drive."""


def laser_current(drive: Samples, bias: float, depth: float, threshold: float) -> Samples:
    """I = bias + depth (bias - threshold) x, so that at depth 1 a drive of -1 reaches threshold."""
    return bias + depth * (bias - threshold) * drive


@dataclass(frozen=True)
class Laser:
    """A directly modulated laser that follows its light-current curve, with no chirp.

    Args:
        curve: By default, `self_heating_curve()`.
        bias: In A. By default, midway between the threshold and the highest power.
        depth: The current's swing under a drive of 1, as a part of the bias above threshold.
        wavelength: In m.
    """

    curve: LightCurrent = field(default_factory=self_heating_curve)
    bias: float | None = None
    depth: float = 0.9
    wavelength: float = 1550e-9
    least_rate: ClassVar[float] = 0.0

    def __post_init__(self) -> None:
        require_positive(self.depth, "The modulation depth")
        require_positive(self.wavelength, "The wavelength")
        low, high = max(self.curve.threshold, self.curve.current[0]), self.curve.rollover
        if not low < self.operating_current < high:
            raise UnbendError(
                f"A bias of {self.operating_current * 1e3:.4g} mA is outside the rising part of "
                f"the curve. Choose one between {low * 1e3:.3g} and {high * 1e3:.3g} mA."
            )

    @property
    def operating_current(self) -> float:
        """The bias in use, in A."""
        low = max(self.curve.threshold, float(self.curve.current[0]))
        return (low + self.curve.rollover) / 2 if self.bias is None else self.bias

    def power(self, drive: Samples) -> Samples:
        bias = self.operating_current
        return self.curve(laser_current(drive, bias, self.depth, self.curve.threshold))

    def emit(self, drive: Samples, sample_rate: float) -> Samples:
        return np.sqrt(self.power(drive))


@dataclass(frozen=True)
class MachZehnder:
    """A push-pull modulator, free of chirp: E = sqrt(P) sin(pi / 2 * (bias + depth x / 2)).

    Args:
        bias: From the null, as a part of V_pi. 0.5 is quadrature.
        depth: The swing under a drive of 1, as a part of V_pi / 2. At 1 it spans null to peak.
        peak_power: P, at full transmission, in W.
        wavelength: In m.
    """

    bias: float = 0.5
    depth: float = 0.9
    peak_power: float = 10e-3
    wavelength: float = 1550e-9
    least_rate: ClassVar[float] = 0.0

    def __post_init__(self) -> None:
        require_between(self.bias, 0, 1, "The modulator's bias", "V_pi")
        require_positive(self.depth, "The modulation depth")
        require_positive(self.peak_power, "The optical power")
        require_positive(self.wavelength, "The wavelength")

    def power(self, drive: Samples) -> Samples:
        return self._field(drive) ** 2

    def emit(self, drive: Samples, sample_rate: float) -> Samples:
        return self._field(drive)

    def _field(self, drive: Samples) -> Samples:
        return math.sqrt(self.peak_power) * np.sin(np.pi / 2 * (self.bias + self.depth * drive / 2))
