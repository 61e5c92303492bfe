"""What a plant is, and the checks that all built-in plants make."""

import math
from collections.abc import Callable
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike

from unbend.errors import UnbendError
from unbend.signals import Samples, as_samples

Plant = Callable[[Samples], Samples]
"""Any function from a drive to an output of the same length."""


def plant_input(samples: ArrayLike) -> Samples:
    """The drive as finite samples, at least one."""
    x = as_samples(samples, "The drive")
    if x.size == 0:
        raise UnbendError("The drive holds no samples. Pass a waveform.")
    return x


def require_within(value: object, low: float, high: float, name: str, unit: str = "") -> None:
    """Refuse anything but a finite real number from `low` to `high`."""
    if not (isinstance(value, Real) and math.isfinite(value) and low <= float(value) <= high):
        span = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise UnbendError(f"{name} must be a number {span} {unit}".rstrip() + f", not {value}.")


def from_db(level_db: float, name: str) -> float:
    """The amplitude ratio of a level in dB."""
    require_within(level_db, -400, 100, name, "dB")
    return 10 ** (level_db / 20)


def generator(seed: int) -> np.random.Generator:
    """The source of a plant's noise."""
    if not (isinstance(seed, Integral) and seed >= 0):
        raise UnbendError(f"The seed must be a whole number from 0 up, not {seed!r}.")
    return np.random.default_rng(seed)
