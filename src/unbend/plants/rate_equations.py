"""A directly modulated single-mode laser, by its rate equations."""

import math
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from unbend.errors import UnbendError, require_positive
from unbend.plants.plant import CHARGE, LIGHT_SPEED, PLANCK, require_between
from unbend.plants.transmitters import laser_current
from unbend.signals import Samples

if TYPE_CHECKING:
    from unbend.plants.runge_kutta import Equations, Values

_SETTLING_LIFETIMES = 20


def _equations(states: "Values", inputs: "Values", constants: "Values") -> "Equations":
    """Of the carriers, the photons and the phase, in their own units."""
    (n, s, phase), (current,) = states, inputs
    lifetimes, transparency, compression, spontaneous, alpha = constants
    stimulated = (n - transparency).positive() * s / (1 + compression * s)
    carriers = lifetimes * (current.positive() - n - stimulated)
    chirp = 0.5 * alpha * (n - transparency - 1)
    return [carriers, stimulated - s + spontaneous * n, chirp], [s, phase]


@dataclass(frozen=True)
class RateEquationLaser:
    """A DFB laser with relaxation oscillation and chirp. All values are in SI units.

        dN/dt   = I / (q V) - N / tau_n - G S / (1 + epsilon S),  G = v_g a_0 max(N - N_0, 0)
        dS/dt   = Gamma G S / (1 + epsilon S) - S / tau_p + Gamma beta N / tau_n
        dphi/dt = alpha / 2 * (Gamma v_g a_0 (N - N_0) - 1 / tau_p)
        P       = eta h nu V S / (2 Gamma tau_p)

    Args:
        bias: In A.
        depth: The current's swing under a drive of 1, as a part of the bias above threshold.
    """

    bias: float = 70e-3
    depth: float = 0.9
    wavelength: float = 1550e-9
    volume: float = 1.5e-16  # V
    carrier_lifetime: float = 1e-9  # tau_n
    photon_lifetime: float = 3e-12  # tau_p
    confinement: float = 0.4  # Gamma
    differential_gain: float = 2.5e-20  # a_0
    group_velocity: float = 8.5e7  # v_g
    transparency: float = 1e24  # N_0
    compression: float = 1e-23  # epsilon
    spontaneous: float = 3e-5  # beta
    linewidth_enhancement: float = 5.0  # alpha
    efficiency: float = 0.4  # eta

    def __post_init__(self) -> None:
        for name in (field.name for field in fields(self)):
            label = f"The laser's {name.replace('_', ' ')}"
            if name in ("compression", "linewidth_enhancement"):
                require_between(getattr(self, name), 0, math.inf, label)
            else:
                require_positive(getattr(self, name), label)
        if self.bias <= self.threshold:
            raise UnbendError(
                f"A bias of {self.bias * 1e3:.4g} mA leaves the laser dark. "
                f"Choose one above its threshold, {self.threshold * 1e3:.3g} mA."
            )

    @property
    def threshold(self) -> float:
        """The current at which gain meets loss, in A."""
        density = self.transparency + self._density_unit
        return CHARGE * self.volume * density / self.carrier_lifetime

    @property
    def least_rate(self) -> float:
        """Runge-Kutta follows the photons' decay in steps up to 2.8 tau_p, and chirp needs them."""
        return 1 / (2.4 * self.photon_lifetime)

    def power(self, drive: Samples) -> Samples:
        """The optical power in W under each constant drive, neglecting beta and epsilon."""
        current = laser_current(drive, self.bias, self.depth, self.threshold)
        return self._slope * np.maximum(current - self.threshold, 0)

    def emit(self, drive: Samples, sample_rate: float) -> Samples:
        """The optical field's envelope in sqrt(W), under a looped drive."""
        from unbend.plants.runge_kutta import RUNS, integrate

        if sample_rate < 0.999 * self.least_rate:
            raise UnbendError(
                f"These rate equations need {self.least_rate / 1e9:.4g} GS/s or more. "
                "Put the laser in a Link, which resamples the drive."
            )
        settling = math.ceil(_SETTLING_LIFETIMES * self.carrier_lifetime * sample_rate)
        # With t in tau_p, N in `_density_unit` and I in `unit`, a steady S is I - I_th.
        unit = CHARGE * self.volume * self._density_unit / self.carrier_lifetime
        lifetimes = self.photon_lifetime / self.carrier_lifetime
        transparency = self.transparency / self._density_unit
        compression = self.compression * self.confinement * lifetimes * self._density_unit
        # The laser forgets its past, so stretches of the drive run side by side, each with a
        # lead-in.
        length = math.ceil(drive.size / RUNS)
        current = laser_current(drive, self.bias, self.depth, self.threshold) / unit
        looped = np.pad(current, (settling + 1, RUNS * length - drive.size + 2), "wrap")
        stretches = sliding_window_view(looped, settling + length + 3)[::length]
        alpha = float(self.linewidth_enhancement)
        start = transparency + 1, (self.bias - self.threshold) / unit, 0
        light, phases = integrate(
            _equations,
            (lifetimes, transparency, compression, float(self.spontaneous), alpha),
            states := np.outer(start, np.ones(RUNS)),
            stretches.T[None],
            1 / (sample_rate * self.photon_lifetime),
            outputs=2,
        )
        solution = light, np.diff(phases, axis=0, append=states[2:])
        photons, chirp = (part[settling:].T.ravel()[: drive.size] for part in solution)
        if not np.isfinite(chirp).all():
            raise UnbendError("The laser's rate equations diverged. Lower the bias or the drive.")
        # The mean frequency is the optical carrier. Without it the phase joins up around the loop.
        chirp -= chirp.mean()
        phase, field = np.cumsum(chirp) - chirp, np.empty(drive.size, complex)
        np.cos(phase, out=field.real)
        np.sin(phase, out=field.imag)
        field *= np.sqrt(np.maximum(self._slope * unit * photons, 0))
        return field

    @property
    def _density_unit(self) -> float:
        """The carrier density between transparency and threshold."""
        gain = self.confinement * self.group_velocity * self.differential_gain
        return 1 / (gain * self.photon_lifetime)

    @property
    def _slope(self) -> float:
        """Power from one facet for each ampere above threshold."""
        return self.efficiency * PLANCK * LIGHT_SPEED / (2 * CHARGE * self.wavelength)
