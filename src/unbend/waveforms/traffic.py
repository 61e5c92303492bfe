"""A base station's traffic, whose power changes from slot to slot."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from unbend.errors import UnbendError
from unbend.signals import Samples, as_samples

_RAMP = 129
"""Samples in a change of power. That widens the spectrum by under 2 % of the sample rate."""


def slotted(x: ArrayLike, levels_db: Sequence[float]) -> Samples:
    """`x` in equally long slots, each scaled by its level. Looped, it stays seamless."""
    samples = as_samples(x)
    if not 0 < len(levels_db) <= len(samples) // _RAMP:
        raise UnbendError(f"Give at least one level, and at most one for {_RAMP} samples.")
    slots = np.arange(len(samples)) * len(levels_db) // len(samples)
    steps, ramp = 10 ** (np.asarray(levels_db, float)[slots] / 20), np.hanning(_RAMP)
    scale = np.convolve(np.pad(steps, _RAMP // 2, "wrap"), ramp / ramp.sum(), "valid")
    return (samples * scale).astype(samples.dtype)
