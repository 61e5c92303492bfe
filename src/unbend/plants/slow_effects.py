"""Trapped charge and heat, which follow an amplifier's load over thousands of samples."""

import numpy as np

from unbend.signals import Samples

_CAPTURE_SAMPLES = 4
"""Traps fill within a peak of the envelope."""


def trapped(level: Samples, release: float, looped: bool) -> Samples:
    """q[n] = q[n-1] + (level[n] - q[n-1]) / (4 if level[n] > q[n-1] else release)"""
    passes = 1 + looped * int(np.ceil(8 * release / len(level)))
    charge, charges = 0.0, []
    for value in level.tolist() * passes:
        charge += (value - charge) / (_CAPTURE_SAMPLES if value > charge else release)
        charges.append(charge)
    return np.array(charges[-len(level) :])


def heated(power: Samples, samples: float, looped: bool) -> Samples:
    """h[n] = h[n-1] + (power[n] - h[n-1]) / samples"""
    from scipy.signal import lfilter

    kept = 1 - 1 / samples
    heat, left = lfilter([1 - kept], [1, -kept], power), kept ** np.arange(1, len(power) + 1)
    return heat + looped * left * heat[-1] / (1 - left[-1])
