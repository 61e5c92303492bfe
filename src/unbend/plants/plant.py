"""What a plant is, and the checks that all built-in plants make."""

import math
from collections.abc import Callable
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from unbend.errors import UnbendError
from unbend.signals import Samples, as_samples
from unbend.waveforms.waveform import generator

Plant = Callable[[Samples], Samples]
"""Any function from a drive to an output of the same length."""

# Exact in the SI. Importing scipy.constants would slow every command that names a plant.
BOLTZMANN = 1.380649e-23
CHARGE = 1.602176634e-19
LIGHT_SPEED = 299_792_458.0
PLANCK = 6.62607015e-34


def simulated(plant: Plant) -> Plant:
    """The plant, with the attribute by which a loop's verdict says that it is no hardware."""
    vars(plant)["simulated"] = True
    return plant


def plant_input(samples: ArrayLike) -> Samples:
    """The drive as finite samples, at least one."""
    x = as_samples(samples, "The drive")
    if x.size == 0:
        raise UnbendError("The drive holds no samples. Pass a waveform.")
    return x


def require_between(value: object, low: float, high: float, name: str, unit: str = "") -> None:
    """Refuse anything but a finite real number from `low` to `high`."""
    if not (isinstance(value, Real) and math.isfinite(value) and low <= float(value) <= high):
        span = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise UnbendError(f"{name} must be a number {span} {unit}".rstrip() + f", not {value}.")


def from_db(level_db: float, name: str) -> float:
    """The amplitude ratio of a level in dB."""
    require_between(level_db, -400, 100, name, "dB")
    return 10 ** (level_db / 20)


def white_noise(like: Samples, noise_db: float, rng: np.random.Generator) -> Samples:
    """Real or complex noise, `noise_db` from a signal with a peak of 1 and a PAPR of 10 dB."""
    rms = from_db(noise_db, "The noise level") / math.sqrt(10)
    if np.iscomplexobj(like):
        return rms / math.sqrt(2) * rng.standard_normal(2 * like.size).view(complex)
    return rms * rng.standard_normal(like.size)


def envelope_plant(
    device: Callable[[Samples], Samples],
    admit: Callable[[ArrayLike], Samples],
    drive_db: float,
    noise_db: float | None,
    seed: int,
) -> Plant:
    """y = device(d x) / d + noise, with the arguments of `amplifier`."""
    drive, rng = from_db(drive_db, "The drive level"), generator(seed)

    def plant(samples: ArrayLike) -> Samples:
        x = admit(samples)
        if not np.iscomplexobj(x):
            raise UnbendError("This plant takes complex envelopes. Pass I + 1j * Q.")
        y = device(drive * x.astype(complex)) / drive
        noise = 0 if noise_db is None else white_noise(y, noise_db, rng).reshape(y.shape)
        return (y + noise).astype(x.dtype)

    return simulated(plant)
