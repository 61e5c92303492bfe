"""Iterative learning control: finding the drive that makes a plant put out one given signal."""

from dataclasses import dataclass

import numpy as np

from unbend.learning.loop.bench import Bench
from unbend.learning.loop.measurement import Measurement
from unbend.learning.loop.modulator import Modulator
from unbend.learning.rough_inverse import RoughInverse, rough_inverse
from unbend.measure import nmse_db
from unbend.measure.blocks import rms
from unbend.signals import Samples

_STEP, _SMALLEST_STEP = 1.0, 0.1
_PROGRESS_DB, _SETBACK_DB = 0.4, 0.5
_ECHO_DB = 3.0
"""A whole step sends the last recording's noise back, which may double the error."""
_GOOD_ENOUGH_DB = -70.0
_AVERAGED = 7


@dataclass(frozen=True, eq=False)
class Guide:
    """Takes an output to about the drive that gives it. `inverse` counts outputs in `scale`."""

    inverse: RoughInverse
    scale: float
    modulator: Modulator

    @classmethod
    def of(cls, bare: Measurement, modulator: Modulator) -> "Guide":
        scale, known = bare.level / rms(bare.drive[bare.known]), bare.known
        return cls(rough_inverse(bare.drive[known], bare.output[known] / scale), scale, modulator)

    def __call__(self, output: Samples) -> Samples:
        return self.modulator.undo(self.inverse(output / self.scale))


def ideal_drive(bench: Bench, x: Samples, gain: float, guide: Guide, keep: int) -> Samples:
    """The drive for the output `gain * x`, with at least `keep` measurements left over.

    Each round corrects the drive by what the guide makes of the error. A round that makes things
    worse is undone, and the step halved. Once rounds stop gaining, what is left is noise or out of
    reach, and the drives that further rounds point to are averaged.
    """
    wanted = gain * x
    goal = guide(wanted)

    def error_db(measurement: Measurement) -> float:
        return nmse_db(measurement.output[measurement.known], wanted[measurement.known])

    def corrected(measurement: Measurement, step: float) -> Samples:
        output = wanted.copy()
        output[measurement.known] = measurement.output[measurement.known]
        return bench.permitted(measurement.drive + step * (goal - guide(output)))

    made = [m for m in bench.adopted if m.x is x and not m.is_bare]
    if not made and bench.left <= keep:
        return bench.permitted(goal)
    best = min(made or [bench.measure(goal, x, "learning the drive", keep)], key=error_db)
    settled: list[Samples] = []
    step = _STEP
    while bench.left > keep and error_db(best) > _GOOD_ENOUGH_DB and step > _SMALLEST_STEP:
        drive = np.mean(settled, axis=0) if settled else corrected(best, step)
        trial = bench.measure(drive, x, "averaging" if settled else "learning the drive", keep)
        change_db = error_db(trial) - error_db(best)
        if change_db > _SETBACK_DB + _ECHO_DB * (step == _STEP):
            step, settled = step / 2, []
            continue
        if change_db < -_PROGRESS_DB and not settled:
            best = trial
            continue
        settled = [*(settled or [drive]), corrected(trial, step)]
        best = min(best, trial, key=error_db)
        if len(settled) >= _AVERAGED:
            break
    return np.mean(settled, axis=0) if settled else corrected(best, step)
