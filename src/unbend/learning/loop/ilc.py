"""Iterative learning control (ILC): the drive that makes a plant put out one given signal."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from unbend.learning.loop.bench import Bench
from unbend.learning.loop.measurement import Measurement
from unbend.learning.loop.wanted import Wanted
from unbend.learning.predistortion import Predistortion
from unbend.learning.targets import Target, backed_off
from unbend.measure.blocks import decibels, each_rms, energy, rms
from unbend.signals import Samples

FEWEST_ROUNDS, _MOST_ROUNDS = 2, 4
"""To learn the drive of each further signal, which starts from a model that knows the first."""
_SMALLEST_STEP = 0.1
_PROGRESS_DB, _SETBACK_DB = 0.4, 0.5
_GOOD_ENOUGH_DB = -70.0
_AVERAGED = 7


class _Trial(NamedTuple):
    """A measurement, and the NMSE of its whole output."""

    made: Measurement
    error_db: float


class Learner:
    """Finds ideal drives, and refits the amplifier's model to the first round of each signal.

    A bare round does not show the response outside the band, where a predistorter sends.
    """

    def __init__(self, bench: Bench, predistortion: Predistortion) -> None:
        """Its `gain` is the predistortion's, or as much of that as the average limit allows."""
        self.predistortion, self._bench = predistortion, bench
        amplifier, (signals, self.gain) = predistortion.estimate.amplifier, predistortion.aim
        for x in signals:
            stretch = backed_off(x, 1, amplifier.layout.step)
            for _ in range(4):  # The drive grows a little faster than the gain, or slower.
                drive = amplifier.drive_for(self.gain * stretch, bench.peak)
                excess = float(np.max(each_rms(drive) * (rms(x) / rms(stretch)) / bench.average))
                if excess <= 1:
                    break
                self.gain /= excess

    def targets(self, signals: Sequence[Wanted], more: Sequence[Wanted]) -> list[Target]:
        """The drives for the user's signals, and for as many `more` as the measurements allow."""
        bench = self._bench
        # The first signal's drive is the hardest to find, so it keeps half of what is spare.
        rounds = int(np.clip(bench.left // (2 * len(signals)), FEWEST_ROUNDS, _MOST_ROUNDS))
        drives = [self._ideal_drive(signals[0], keep=rounds * len(signals[1:]))]
        drives += [self._ideal_drive(one, max(bench.left - rounds, 0)) for one in signals[1:]]
        for one in more:
            if (due := max(_MOST_ROUNDS - len(bench.made(one.x)), 0)) > max(bench.left, 0):
                break
            drives.append(self._ideal_drive(one, bench.left - due))
        return [Target(w.x, d, w.parts) for w, d in zip([*signals, *more], drives, strict=False)]

    def _ideal_drive(self, wanted: Wanted, keep: int) -> Samples:
        """The drive for the output `gain * x`, with at least `keep` measurements left over.

        Each round asks the amplifier's model for the output less what it missed of the last one.
        A round that makes things worse is undone, and the step halved. Once rounds stop gaining,
        what is left is noise or out of reach, and the drives that they point to are averaged.
        """
        bench, x = self._bench, wanted.x
        made = [one for one in bench.made(x) if not one.is_bare]
        if not made:
            drive = self.predistortion.estimate.amplifier.drive_for(self.gain * x, bench.peak)
            if bench.left <= keep:
                return bench.permitted(drive)
            made = [bench.measure(drive, x, "learning the drive", keep)]
        best = min(map(self._tried, made), key=lambda trial: trial.error_db)
        if wanted.number:  # A variant shows nothing that the signal itself has not.
            self.predistortion = self.predistortion.refitted(best.made.pair(wanted))
            best = self._tried(best.made)
        step, settled = 1.0, list[Samples]()
        while True:
            drive = np.mean(settled, axis=0) if settled else self._corrected(best.made, step)
            is_done = len(settled) >= _AVERAGED or best.error_db < _GOOD_ENOUGH_DB
            if is_done or bench.left <= keep or step < _SMALLEST_STEP:
                return drive
            purpose = "averaging" if settled else "learning the drive"
            trial = self._tried(bench.measure(drive, x, purpose, keep))
            change_db = trial.error_db - best.error_db
            # A whole step sends the recordings' noise back, which adds to that of the next one.
            echo_db = decibels(1 + 1 / max(len(settled), 1)) * (step == 1)
            if change_db > _SETBACK_DB + echo_db:
                step, settled = step / 2, []
            elif settled or change_db > -_PROGRESS_DB:
                settled = [*(settled or [drive]), self._corrected(trial.made, step)]
            best = min(best, trial, key=lambda one: one.error_db)

    def _missed(self, made: Measurement) -> tuple[Samples, Samples]:
        """The modelled output, and what that misses of the measured one."""
        estimate = self.predistortion.estimate
        recorded = (modelled := estimate.amplifier(made.drive)).copy()
        recorded[..., made.known] = made.output[..., made.known]
        return modelled, estimate.missed(recorded, modelled)

    def _tried(self, made: Measurement) -> _Trial:
        wanted = self.gain * made.x
        error = (sum(self._missed(made)) - wanted)[..., made.known]
        return _Trial(made, decibels(energy(error) / energy(wanted[..., made.known])))

    def _corrected(self, made: Measurement, step: float) -> Samples:
        goal = self.gain * made.x - self._missed(made)[1]
        drive = self.predistortion.estimate.amplifier.drive_for(goal, self._bench.peak, made.drive)
        return self._bench.permitted(made.drive + step * (drive - made.drive))
