"""The fiber and the photodiode."""

import math
from dataclasses import dataclass

import numpy as np

from unbend.errors import require_positive
from unbend.plants.plant import BOLTZMANN, CHARGE, LIGHT_SPEED, require_between
from unbend.signals import Samples


@dataclass(frozen=True)
class Fiber:
    """Linear single-mode fiber and an attenuator. By default, standard fiber at 1550 nm."""

    length_km: float = 0.0
    loss_db_per_km: float = 0.2
    dispersion_ps_per_nm_km: float = 17.0
    attenuator_db: float = 0.0

    def __post_init__(self) -> None:
        require_between(self.length_km, 0, 500, "The fiber's length", "km")
        require_between(self.loss_db_per_km, 0, math.inf, "The fiber's loss", "dB/km")
        require_between(self.dispersion_ps_per_nm_km, -1e3, 1e3, "The dispersion", "ps/(nm km)")
        require_between(self.attenuator_db, 0, 200, "The attenuation", "dB")

    @property
    def transmission(self) -> float:
        """The part of the optical power that arrives."""
        return 10 ** (-(self.loss_db_per_km * self.length_km + self.attenuator_db) / 10)

    def response(self, offset: Samples, wavelength: float) -> Samples:
        """H = sqrt(T) exp(j pi D L lambda^2 f^2 / c), at f = `offset` Hz from the centre."""
        spread = self.dispersion_ps_per_nm_km * self.length_km * 1e-3  # D L, in s/m
        phase = np.pi * spread * wavelength**2 / LIGHT_SPEED * offset**2
        return math.sqrt(self.transmission) * np.exp(1j * phase)


@dataclass(frozen=True)
class Photodiode:
    """A PIN photodiode and its load.

    Args:
        responsivity: In A/W.
        bandwidth: Of its one pole, in Hz. None for a flat response.
        load: In ohm.
        temperature: The noise temperature of the load and the amplifier behind it, in K.
    """

    responsivity: float = 0.8
    bandwidth: float | None = 20e9
    load: float = 50.0
    temperature: float = 290.0

    def __post_init__(self) -> None:
        require_positive(self.responsivity, "The responsivity")
        require_positive(self.load, "The load")
        require_between(self.temperature, 0, math.inf, "The noise temperature", "K")
        if self.bandwidth is not None:
            require_positive(self.bandwidth, "The photodiode's bandwidth")

    def noise_density(self, current: Samples) -> Samples:
        """Shot and thermal noise, 2 q I + 4 k T / R, one-sided, in A^2/Hz."""
        return 2 * CHARGE * current + 4 * BOLTZMANN * self.temperature / self.load

    def response(self, frequency: Samples) -> Samples:
        """H = 1 / (1 + j f / bandwidth)."""
        return 1 / (1 + 1j * frequency / (self.bandwidth or math.inf))
