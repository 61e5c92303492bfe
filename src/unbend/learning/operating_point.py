"""A predistorter's gain and peak, with the defaults that the device's AM/AM curves allow."""

from typing import NamedTuple

import numpy as np

from unbend.errors import UnbendError
from unbend.learning.task import Template
from unbend.measure import TransferCurve, papr_db, transfer_curve
from unbend.measure.blocks import each_rms
from unbend.options import Options
from unbend.signals import Samples


class OperatingPoint(NamedTuple):
    """Magnitudes are those of a port with a level of 1.

    Args:
        peak: The drive's highest magnitude.
        ceiling: The highest output magnitude that this allows.
        curve: The loudest port's.
    """

    gain: float
    peak: float
    ceiling: float
    curve: TransferCurve


def operating_point(
    x: Samples, y: Samples, wanted: Samples, highest: float, template: Template, options: Options
) -> OperatingPoint:
    """For a device that put out the rows `y` for the rows `x`.

    Args:
        wanted: The signal to linearize, or its envelope.
        highest: The default peak, unless a curve turns over below it.
    """
    levels = template.levels
    x, y = x / levels, y / levels
    curves = [*map(transfer_curve, x, y)]
    turnovers = [curve.input_at_peak for curve in curves if curve.turns_over]
    peak = options.peak or min([highest, *turnovers])
    curve, wanted_peak = curves[int(levels.argmax())], template.peak_of(wanted)
    ceiling = float(np.interp(peak, curve.input, np.maximum.accumulate(curve.output)))
    if len(curves) > 1:
        ceiling = min(_coinciding(*port, peak) for port in zip(abs(x), abs(y), strict=True))
    gain, mean = options.gain or ceiling / wanted_peak, float(np.max(each_rms(wanted) / levels))
    if options.back_off_db is not None:
        gain = ceiling / mean / 10 ** (options.back_off_db / 20)
    if gain * wanted_peak > 1.25 * ceiling and gain * mean > 0.7 * ceiling:
        raise UnbendError(
            f"A gain of {gain:.4g} would hold the device in saturation: its output peaks at "
            f"{ceiling:.4g}, which allows a gain of {ceiling / wanted_peak:.4g}. Give the gain in "
            "output units for each input unit, not in dB, or leave it to the default, which is a "
            f"back-off of {papr_db(wanted.ravel()):.1f} dB."
        )
    return OperatingPoint(gain, peak, ceiling, curve)


def _coinciding(sent: Samples, heard: Samples, peak: float) -> float:
    """A port's highest output, if the other ports' peaks fall on its own as they did here.

    For the output g |x|, a loud sample needs a drive of about g |x| times its |x / y|.
    """
    loud, top = sent > 0.7 * sent.max(), sent.max()
    return float(min(min(peak, top) * top * (heard[loud] / sent[loud] ** 2).min(), heard.max()))
