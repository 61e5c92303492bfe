"""The highest output magnitude that a predistorter can ask of a device."""

import numpy as np

from unbend.learning.amplifier.model import Amplifier
from unbend.learning.operating_point import OperatingPoint
from unbend.measure.blocks import around_peak, decibels, energy
from unbend.measure.loops import faded
from unbend.measure.radio import within
from unbend.signals import Samples

_FLAT = 0.08
"""Where 1 dB of drive adds less output than this, in dB, about 0.1 dB is all that is left. To reach
it would take a drive that no small model follows."""
_LOWER_DB = (0, 0.1, 0.2, 0.35, 0.5, 0.7, 1, 1.3, 1.7, 2.2, 3)
_SAMPLES = 16384
_SPARE_DB = 3.0


def ceiling(
    amplifier: Amplifier, point: OperatingPoint, peaks: Samples, shape: Samples, allowed_db: float
) -> float:
    """The highest factor on `shape`, whose peak is 1, that the device follows to `allowed_db`.

    With filters around it, an amplifier reaches the top of its AM/AM curve only now and then.
    """
    curve, layout = point.curve, amplifier.layout
    allowed = (curve.input > 0) & (curve.input <= point.peak * (1 + 1e-6))
    drive, output = curve.input[allowed], np.maximum.accumulate(curve.output)[allowed]
    steep = np.diff(output) / output[1:] > _FLAT * np.diff(drive) / drive[1:]
    levels = float(output[1:][steep].max(initial=output.min(initial=0))) / 10 ** (
        np.array(_LOWER_DB) / 20
    )
    shape = within(layout.radio, faded(shape[..., around_peak(shape, layout.step * _SAMPLES)]))

    def error_db(level: float) -> float:
        output = amplifier(amplifier.drive_for(level * shape, peaks))
        return decibels(energy(output / level - shape) / energy(shape))

    # What is left even at the lowest level has another cause than the peaks.
    enough_db = max(allowed_db - _SPARE_DB, error_db(levels[-1]) + _SPARE_DB)
    return float(next(level for level in levels if error_db(level) <= enough_db))
