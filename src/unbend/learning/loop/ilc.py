"""Iterative learning control (ILC): the drive that makes a plant put out one given signal."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft

from unbend.learning.amplifier.layout import Layout
from unbend.learning.loop.bench import Bench
from unbend.learning.loop.measurement import Measurement
from unbend.learning.loop.wanted import Wanted
from unbend.learning.pairs import Pair
from unbend.learning.predistortion import Predistortion
from unbend.learning.regression import ForwardModel
from unbend.learning.targets import Target, backed_off
from unbend.measure.blocks import around_peak, decibels, each_rms, energy, rms
from unbend.measure.loops import filtered, in_blocks, resized
from unbend.measure.welch import two_sided
from unbend.signals import Samples

_MOST_ROUNDS = 4
"""To learn the drive of each further signal, which starts from a model that knows the first."""
PROGRESS_DB = 0.3
"""Learning ends with the first round that gains less."""
_SETBACK_DB = 1.0
"""Rounds within this of the best differ by their noise, and are averaged."""
_EXCERPT = 1 << 15
_STEPS = 3
"""Of Newton's, from the best drive so far. One would leave a fifth of the change undone."""


class _Trial(NamedTuple):
    """A measurement, and the NMSE of its whole output."""

    made: Measurement
    error_db: float


class Learner:
    """Finds ideal drives, and refits the amplifier's model to all rounds so far."""

    def __init__(self, bench: Bench, predistortion: Predistortion, waiting: list[Pair]) -> None:
        """Its `gain` is the predistortion's, or as much of that as the average limit allows.

        `waiting` are rounds that the amplifier's model has not been fitted to.
        """
        self._waiting = waiting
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
        rounds = min(max(bench.left, 0) // (2 * len(signals) - 1), _MOST_ROUNDS)
        drives = [self._ideal_drive(signals[0], keep=rounds * len(signals[1:]))]
        drives += [self._ideal_drive(one, max(bench.left - rounds, 0)) for one in signals[1:]]
        for one in more:
            if (available := bench.left + len(bench.made(one.x))) <= 0:
                break
            drives.append(self._ideal_drive(one, max(available - _MOST_ROUNDS, 0)))
        return [Target(w.x, d, w.parts) for w, d in zip([*signals, *more], drives, strict=False)]

    def _ideal_drive(self, wanted: Wanted, keep: int) -> Samples:
        """The drive for the output `gain * x`, with at least `keep` measurements left over.

        Each round asks the amplifier's model for the output less what it missed of the best
        rounds, until one gains too little. A round that makes things worse is left out.
        """
        bench, gain_db = self._bench, np.inf
        trials = [*map(self._tried, bench.made(wanted.x))]
        self._waiting += [trial.made.pair(wanted) for trial in trials]
        while True:
            # A variant shows the amplifier's model nothing that the signal itself has not.
            if self._waiting and wanted.number:
                self.predistortion, self._waiting = self.predistortion.refitted(*self._waiting), []
            drive = self._corrected(wanted.x, trials)
            if gain_db < PROGRESS_DB or bench.left <= keep:
                return drive
            new = self._tried(bench.measure(drive, wanted.x, "learning the drive", keep))
            gain_db = min((trial.error_db for trial in trials), default=np.inf) - new.error_db
            trials.append(new)
            self._waiting += [new.made.pair(wanted)] * (gain_db > -_SETBACK_DB)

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

    def _corrected(self, x: Samples, trials: Sequence[_Trial]) -> Samples:
        amplifier, peak = self.predistortion.estimate.amplifier, self._bench.peak
        if not trials:
            return self._bench.permitted(amplifier.drive_for(self.gain * x, peak))
        best = min(trials, key=lambda trial: trial.error_db)
        near = (trial.made for trial in trials if trial.error_db < best.error_db + _SETBACK_DB)
        missed = np.mean([self._missed(made)[1] for made in near], axis=0)
        drive = best.made.drive
        goal = self.gain * x - _denoised(missed, drive, amplifier.layout)
        for _ in range(_STEPS):
            drive = amplifier.drive_for(goal, peak, drive)
        return self._bench.permitted(drive)


def _denoised(missed: Samples, drive: Samples, layout: Layout) -> Samples:
    """What a small model of the drive explains, even below the noise, and the rest that is above.

    That rest goes through a Wiener filter. The noise's level is its spectrum's lower quartile.
    """
    rows = layout.inward(missed)
    for row, sent in zip(rows, layout.inward(drive), strict=True):
        at = around_peak(sent, _EXCERPT)
        rest = row - in_blocks(ForwardModel.fitted(sent[at], row[at]).__call__, sent)
        density = fft.ifftshift(two_sided(rest[at], 1.0, 32).density) + 1e-30
        noise = np.minimum(np.quantile(density, 0.25) / density, 1)
        row -= filtered(rest, resized(noise, len(row)))
    return layout.outward(rows, missed)
