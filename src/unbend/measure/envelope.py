"""Statistics of the instantaneous power."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from unbend.measure.blocks import audible, blocks, decibels, energy, peak
from unbend.signals import Samples

_STEP_DB = 0.01


def power_db(samples: ArrayLike) -> float:
    """The mean power, in dB relative to a constant magnitude of 1."""
    x = audible(samples)
    return decibels(energy(x) / x.size)


def papr_db(samples: ArrayLike) -> float:
    """10 log10(max |x|^2 / mean |x|^2)."""
    x = audible(samples)
    return max(0.0, decibels(peak(x) ** 2 * x.size / energy(x)))


@dataclass(frozen=True, eq=False)
class Ccdf:
    """The fraction of `count` samples whose power is more than `level_db` above the mean."""

    level_db: Samples
    probability: Samples
    count: int

    def level_at(self, probability: float) -> float | None:
        """The level in dB exceeded so rarely. None if under five samples would exceed it."""
        if probability * self.count < 5:
            return None
        return float(self.level_db[np.argmax(self.probability <= probability)])


def ccdf(samples: ArrayLike) -> Ccdf:
    """The complementary cumulative distribution of the power, from the mean to the peak."""
    x = audible(samples)
    mean = energy(x) / x.size
    counts = np.zeros(int(papr_db(x) / _STEP_DB) + 3, int)
    for block in blocks(x):
        ratio = np.abs(block) ** 2 / mean
        steps = np.ceil(10 / _STEP_DB * np.log10(ratio[ratio > 1]) - 1e-3)
        counts += np.bincount(steps.astype(int), minlength=counts.size)
    above = counts.sum() - np.cumsum(counts)
    return Ccdf(np.arange(counts.size) * _STEP_DB, above / x.size, x.size)
