"""An amplifier's figures in the terms of its data sheet."""

from dataclasses import dataclass

import numpy as np

from unbend.measure.blocks import decibels
from unbend.measure.transfer import TransferCurve
from unbend.options import Levels
from unbend.signals import Samples

_SMALL_SIGNAL = (0.04, 0.16)
"""Parts of the input's peak, 28 to 16 dB below it: past the noise, and short of compression."""
_SATURATED = 0.2
"""A device is saturated where 1 dB more of input gives less than this, in dB, of output."""


@dataclass(frozen=True, eq=False)
class Compression:
    """Gain and phase against the instantaneous output power, in dB re a magnitude of 1.

    Args:
        linear_gain_db: The gain for small signals.
        p1db_db: The output where the gain has fallen 1 dB below that. None if it never does.
        saturated_db: The highest output. None if the input does not drive the device that far.
    """

    output_db: Samples
    gain_db: Samples
    phase_degrees: Samples
    linear_gain_db: float
    p1db_db: float | None
    saturated_db: float | None


def compression(curve: TransferCurve) -> Compression:
    """The figures of a static AM/AM and AM/PM curve."""
    position = curve.input / curve.input[-1]
    shown = position >= _SMALL_SIGNAL[0]
    small = position[shown] <= _SMALL_SIGNAL[1]
    input_db, output_db = (
        2 * np.array([*map(decibels, v[shown])]) for v in (curve.input, curve.output)
    )
    gain_db, phase = output_db - input_db, np.degrees(curve.phase[shown])
    linear, p1db = float(gain_db[small].mean()), None
    # The last crossing counts, since a Doherty's gain may dip and recover on the way.
    if (last := int(np.flatnonzero(gain_db > linear - 1)[-1])) < gain_db.size - 1:
        around = [last + 1, last]
        p1db = float(np.interp(linear - 1, gain_db[around], output_db[around]))
    rise = output_db[-1] - np.interp(input_db[-1] - 1, input_db, output_db)
    saturated = float(output_db.max()) if rise < _SATURATED else None
    return Compression(output_db, gain_db, phase - phase[small].mean(), linear, p1db, saturated)


def power_figures(
    output_db: float, input_db: float | None, found: Compression | None, levels: Levels
) -> dict[str, float | None]:
    """What follows from a recording's mean powers, in dB re a magnitude of 1. None if unknown."""

    def total(*parts: float | None) -> float | None:
        return None if None in parts else sum(filter(None, parts))

    def percent(dbm: float | None) -> float | None:
        if dbm is None or levels.supply_watts is None:
            return None
        return 100 * 10 ** ((dbm - 30) / 10) / levels.supply_watts

    p1db, saturated = (found.p1db_db, found.saturated_db) if found else (None, None)
    output, sent = total(output_db, levels.dbm_offset), total(input_db, levels.input_dbm_offset)
    efficiency, supplied = percent(output), percent(sent)
    return {
        "output_dbm": output,
        "gain_db": total(output, sent and -sent),
        "linear_gain_db": total(found.linear_gain_db if found else None, levels.gain_offset_db),
        "p1db_dbm": total(p1db, levels.dbm_offset),
        "p1db_above_mean_db": total(p1db, -output_db),
        "saturated_dbm": total(saturated, levels.dbm_offset),
        "saturated_above_mean_db": total(saturated, -output_db),
        "efficiency_percent": efficiency,
        "pae_percent": total(efficiency, supplied and -supplied),
    }
