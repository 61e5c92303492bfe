"""Walking through samples in bounded memory, and what every measurement refuses."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from unbend.errors import UnbendError
from unbend.signals import Samples, as_samples

BLOCK = 1 << 16
FLOOR_DB = -300.0
"""What a power ratio of zero reads, so that figures stay finite."""


def blocks(samples: Samples) -> Iterator[Samples]:
    """Consecutive stretches in double precision, in which sums of squares are safe."""
    samples = samples.reshape(-1)
    for start in range(0, samples.size, BLOCK):
        yield samples[start : start + BLOCK].astype(np.result_type(samples, float), copy=False)


def energy(samples: Samples) -> float:
    """The sum of the squared magnitudes."""
    return sum(float(np.square(np.abs(block)).sum()) for block in blocks(samples))


def rms(samples: Samples) -> float:
    """The root of the mean squared magnitude."""
    return math.sqrt(energy(samples) / samples.size)


def each_rms(samples: Samples) -> Samples:
    """That of each row, as a column."""
    return np.reshape([*map(rms, np.atleast_2d(samples))], (*samples.shape[:-1], 1))


def peak(samples: Samples) -> float:
    """The largest magnitude."""
    return max(float(np.abs(block).max()) for block in blocks(samples))


def limited(samples: Samples, magnitude: float | Samples = 1.0) -> Samples:
    """The samples with no magnitude above `magnitude`, and their phases kept."""
    return samples / np.maximum(np.abs(samples) / magnitude, 1)


def around_peak(samples: Samples, length: int) -> slice:
    """A stretch of at most `length` samples, as nearly centred on the peak as the ends allow."""
    size = samples.shape[-1]
    first = max(min(int(np.abs(samples).argmax()) % size - length // 2, size - length), 0)
    return slice(first, first + length)


def decibels(ratio: float) -> float:
    """A power ratio in dB."""
    return 10 * math.log10(ratio) if ratio > 0 else FLOOR_DB


def audible(values: ArrayLike, name: str = "The signal") -> Samples:
    """The samples, unless there are none or all are zero."""
    samples = as_samples(values, name)
    if not any(block.any() for block in blocks(samples)):
        state = "silent: every sample is zero" if samples.size else "empty"
        raise UnbendError(f"{name} is {state}. Check the recording.")
    return samples


def paired(measured: ArrayLike, reference: ArrayLike) -> tuple[Samples, Samples]:
    """Two signals that can be compared sample by sample."""
    y, x = as_samples(measured, "The measured signal"), audible(reference, "The reference")
    if y.size != x.size:
        raise UnbendError(
            f"The signal has {y.size} samples and its reference {x.size}. "
            "Align them first, with unbend.captures.align."
        )
    return y, x
