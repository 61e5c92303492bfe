"""Iterative learning control: finding the drive that makes a plant put out one given signal."""

import numpy as np

from unbend.learning.loop.bench import Bench, Measurement
from unbend.learning.rough_inverse import RoughInverse
from unbend.measure import nmse_db
from unbend.signals import Samples

_STEP, _SMALLEST_STEP = 0.75, 0.1
_PROGRESS_DB, _SETBACK_DB = 0.4, 0.5
_GOOD_ENOUGH_DB = -70.0
_AVERAGED = 6


def ideal_drive(
    bench: Bench, x: Samples, gain: float, inverse: RoughInverse, scale: float, reserve: int
) -> Samples:
    """The drive for the output `gain * x`. `inverse` takes outputs that are divided by `scale`.

    Each round corrects the drive by a part of what the inverse makes of the error. A round that
    makes things worse is undone, and the step halved. Once rounds stop gaining, what is left is
    noise or out of reach, and the drives that further rounds point to are averaged.
    """
    wanted = gain * x
    goal = inverse(wanted / scale)

    def error_db(measurement: Measurement) -> float:
        return nmse_db(measurement.output[measurement.known], wanted[measurement.known])

    def corrected(measurement: Measurement, step: float) -> Samples:
        output = wanted.copy()
        output[measurement.known] = measurement.output[measurement.known]
        return bench.permitted(measurement.drive + step * (goal - inverse(output / scale)))

    best, step = bench.measure(goal, "learning the drive", x), _STEP
    settled: list[Samples] = []
    while bench.left > reserve and error_db(best) > _GOOD_ENOUGH_DB and step > _SMALLEST_STEP:
        drive = np.mean(settled, axis=0) if settled else corrected(best, step)
        trial = bench.measure(drive, "averaging" if settled else "learning the drive", x)
        change_db = error_db(trial) - error_db(best)
        if change_db > _SETBACK_DB:
            step, settled = step / 2, []
            continue
        if change_db < -_PROGRESS_DB and not settled:
            best = trial
            continue
        best = min(best, trial, key=error_db)
        settled.append(corrected(trial, step / _STEP))
        if len(settled) == _AVERAGED:
            break
    return np.mean(settled, axis=0) if settled else corrected(best, step)
