"""Iterative learning control: finding the drive that makes a plant put out one given signal."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unbend.learning.device.response import Response, through
from unbend.learning.loop.bench import Bench
from unbend.learning.loop.measurement import Measurement
from unbend.learning.loop.modulator import Modulator
from unbend.learning.rough_inverse import RoughInverse, rough_inverse
from unbend.measure import nmse_db
from unbend.measure.blocks import around_peak, decibels, rms
from unbend.measure.radio import within
from unbend.signals import Samples

_STEP, _SMALLEST_STEP = 1.0, 0.1
_PROGRESS_DB, _SETBACK_DB = 0.4, 0.5
_LINES = 256
"""Enough for an echo that comes some 30 samples late."""
_MOST_LIFTED = 2.0
"""Where the device answers less than this allows for, more drive would mostly clip."""
_GOOD_ENOUGH_DB = -70.0
_AVERAGED = 7


@dataclass(frozen=True, eq=False)
class Guide:
    """Takes an output to about the drive that gives it. `inverse` counts outputs in `scale`."""

    bare: Measurement
    inverse: RoughInverse
    scale: float
    modulator: Modulator

    @classmethod
    def of(cls, bare: Measurement, modulator: Modulator) -> "Guide":
        scale, known = bare.level / rms(bare.drive[bare.known]), bare.known
        return cls(
            bare, rough_inverse(bare.drive[known], bare.output[known] / scale), scale, modulator
        )

    def __call__(self, output: Samples) -> Samples:
        return self.modulator.undo(self.inverse(output / self.scale))


def ideal_drive(bench: Bench, x: Samples, gain: float, guide: Guide, keep: int) -> Samples:
    """The drive for the output `gain * x`, with at least `keep` measurements left over.

    Each round corrects the drive by what the guide makes of the error, filtered as the last change
    showed to be right. A round that makes things worse is undone, and the step halved. Once rounds
    stop gaining, what is left is noise or out of reach, and the drives that further rounds point to
    are averaged.
    """
    wanted = gain * x
    band = bench.recorder.band
    goal = within(band, guide(wanted))

    def tried(measurement: Measurement) -> _Trial:
        output, known = wanted.copy(), measurement.known
        output[known] = measurement.output[known]
        error_db = nmse_db(output[known], wanted[known])
        return _Trial(measurement.drive, goal - within(band, guide(output)), error_db)

    def corrected(trial: _Trial) -> Samples:
        return bench.permitted(trial.drive + step * through(trial.shortfall, undoing))

    made = [m for m in bench.adopted if m.x is x and not m.is_bare]
    if not made and bench.left <= keep:
        return bench.permitted(goal)
    made = made or [bench.measure(goal, x, "learning the drive", keep)]
    best = min(map(tried, made), key=lambda trial: trial.error_db)
    settled: list[Samples] = []
    step, undoing = _STEP, np.ones(1)
    if x is guide.bare.x:
        undoing = _undoing(tried(guide.bare), best)
    while bench.left > keep and best.error_db > _GOOD_ENOUGH_DB and step > _SMALLEST_STEP:
        drive = np.mean(settled, axis=0) if settled else corrected(best)
        trial = tried(
            bench.measure(drive, x, "averaging" if settled else "learning the drive", keep)
        )
        change_db = trial.error_db - best.error_db
        if not settled:
            undoing = _undoing(best, trial)
        # A whole step sends the recordings' noise back, which adds to that of the next one.
        echo_db = decibels(1 + 1 / max(len(settled), 1)) * (step == _STEP)
        if change_db > _SETBACK_DB + echo_db:
            step, settled = step / 2, []
            continue
        if change_db < -_PROGRESS_DB and not settled:
            best = trial
            continue
        settled = [*(settled or [drive]), corrected(trial)]
        best = min(best, trial, key=lambda one: one.error_db)
        if len(settled) >= _AVERAGED:
            break
    return np.mean(settled, axis=0) if settled else corrected(best)


class _Trial(NamedTuple):
    """A drive, what the guide would add to it, and the output's NMSE."""

    drive: Samples
    shortfall: Samples
    error_db: float


def _undoing(one: _Trial, other: _Trial) -> Samples:
    """The response that makes up for what the guide has wrong, as two trials show it.

    The guide knows the device only within the signal's band, and corrections lie outside it too.
    """
    at = around_peak(one.drive, 1 << 15)
    seen = Response.between(
        (other.drive - one.drive)[at], (one.shortfall - other.shortfall)[at], _LINES
    )
    gain = seen.toward(1)
    return gain.conj() / np.maximum(abs(gain), 1 / _MOST_LIFTED) ** 2
