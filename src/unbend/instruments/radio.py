"""What software-defined radios share: the level lies in the samples, by the user's calibration."""

import numpy as np

from unbend.errors import UnbendError
from unbend.instruments.interfaces import Level, Overload, Setup
from unbend.measure.blocks import decibels, peak
from unbend.signals import Samples, Signal


def full_scale(setup: Setup, name: str) -> float:
    """The user's calibration of a radio's output, in dBm."""
    if setup.options.generator_full_scale is None:
        raise UnbendError(
            f"{name} is not calibrated. Measure the power of a full-scale tone at its connector, "
            "and give that as generator_full_scale (--generator-full-scale)."
        )
    return setup.options.generator_full_scale


def at_level(samples: Samples, rms_dbm: float, full_scale_dbm: float, name: str) -> Samples:
    """The samples for a radio whose level lies in them."""
    scaled = samples * 10 ** ((rms_dbm - Level.of(samples, full_scale_dbm).rms_dbm) / 20)
    if (over_db := 2 * decibels(peak(scaled))) > 1e-6:
        raise UnbendError(
            f"The drive peaks {over_db:.1f} dB above the full scale of {name}. Lower the level, "
            "or take attenuation out."
        )
    return scaled


def calibrated(samples: Samples, setup: Setup, name: str) -> Signal:
    """A radio's samples of full scale 1 in units of power. It has no overload flag but clipping."""
    if max(np.abs(samples.real).max(), np.abs(samples.imag).max()) > 0.999:
        raise Overload(name)
    return Signal(samples * 10 ** (setup.options.analyzer_full_scale / 20), setup.analyzer_rate)
