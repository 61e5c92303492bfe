"""The threshold, the gain and the model that give the most output power within a spec.

A predistorter takes a wanted output to its drive, whatever signal that belongs to. So a model is
trained once, and the search only moves the threshold and the gain ahead of it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from unbend.learning.spec.goal import Goal
from unbend.measure.blocks import decibels, each_rms, rms
from unbend.measure.spec import Figures
from unbend.models.cfr import Cfr
from unbend.models.model import Model
from unbend.signals import Samples

WORTH_DB = 0.05
"""A larger model, or crest-factor reduction, must buy more output power than this."""
_RIVALS = 3
_FIRST_STEP_DB, _PRECISION_DB = 0.15, 0.02
_MOST_UP_DB, _MOST_DOWN_DB = 6.0, 20.0


class Setting(NamedTuple):
    """A choice of crest-factor reduction and a gain, with what they give.

    Args:
        cfr_index: Its place among the search's `cfrs`.
        excess_db: Over the nearest limit, the margin counted. Not above zero within the spec.
        overdrive_db: The drive's RMS value over its limit.
    """

    cfr_index: int
    gain: float
    power_db: float = -math.inf
    excess_db: float = math.inf
    overdrive_db: float = -math.inf
    figures: Figures = {}  # noqa: RUF012, since it is never changed

    @property
    def merit(self) -> tuple[float, float]:
        """Those within the spec rank by their power, and the others by how near they come."""
        return -max(self.excess_db, 0), self.power_db


Response = Callable[[Samples], Samples]
"""The output that is expected of a drive."""


@dataclass(frozen=True, eq=False)
class Search:
    """Settings judged on the signal `x`.

    Args:
        cfrs: Crest-factor reduction from the hardest to none.
        average: The drive's highest RMS value.
        known: The samples on which the figures are taken.
        periodic: Whether states start as in a loop, and not at rest.
    """

    goal: Goal
    cfrs: Sequence[Cfr | None]
    x: Samples
    device: Response
    average: float | Samples = math.inf
    known: slice = field(default_factory=lambda: slice(None))
    periodic: bool = True
    _reduced: dict[int, Samples] = field(default_factory=dict, init=False)

    def choose(
        self, models: Sequence[Model], model: Model, start: Setting
    ) -> tuple[Model, Setting]:
        """The smallest model that comes within `WORTH_DB` of the most power, and its setting.

        `models` are in the order of their promise. The threshold is tuned with `model`.
        """
        tuned = self.tune(model, start)
        found = {one: self.highest(one, tuned) for one in models[:_RIVALS] if one is not model}
        found[model] = tuned
        best = max(found, key=lambda one: found[one].merit)
        if found[best].excess_db <= 0:
            # One trial at a little less power shows whether a smaller model will do.
            lower = found[best]._replace(gain=found[best].gain * 10 ** (-WORTH_DB / 20))
            for one in sorted(models, key=lambda one: len(one.coefficients)):
                if one is best:
                    break
                if self.trial(one, lower).excess_db <= 0:
                    return one, self.highest(one, lower)
        return best, found[best]

    def tune(self, model: Model | None, start: Setting) -> Setting:
        """The best setting: up the CFR's thresholds or down them, for as long as that gains."""
        best = self.highest(model, start)
        for way in (1, -1):
            while 0 <= (index := best.cfr_index + way) < len(self.cfrs):
                trial = self.highest(model, best._replace(cfr_index=index))
                if trial.merit <= best.merit:
                    break
                best = trial
            if best.cfr_index != start.cfr_index:
                break
        if best.cfr_index != (last := len(self.cfrs) - 1):
            plain = self.highest(model, best._replace(cfr_index=last))
            if plain.excess_db <= 0 and plain.power_db > best.power_db - WORTH_DB:
                return plain
        return best

    def highest(self, model: Model | None, start: Setting) -> Setting:
        """The highest gain within the spec with this CFR, or else the nearest to the spec."""

        def at(db: float) -> Setting:
            return self.trial(model, start._replace(gain=start.gain * 10 ** (db / 20)))

        seen, db, step = {0.0: at(0.0)}, 0.0, _FIRST_STEP_DB
        way = 1 if seen[0].excess_db <= 0 else -1
        while (seen[db].excess_db <= 0) == (way > 0):
            last, db, step = db, db + way * step, 2 * step
            if not -_MOST_DOWN_DB < db < _MOST_UP_DB:
                return max(seen.values(), key=lambda setting: setting.merit)
            seen[db] = at(db)
        low, high = sorted((last, db))
        while high - low > _PRECISION_DB and seen[low].excess_db < -_PRECISION_DB:
            share = seen[low].excess_db / (seen[low].excess_db - seen[high].excess_db)
            db = low + (high - low) * min(max(share, 0.2), 0.8)
            seen[db] = at(db)
            low, high = (db, high) if seen[db].excess_db <= 0 else (low, db)
        return seen[low]

    def trial(self, model: Model | None, setting: Setting) -> Setting:
        """What a setting gives. Without a model, the drive is the wanted output itself."""
        if setting.cfr_index not in self._reduced:
            cfr = self.cfrs[setting.cfr_index]
            self._reduced[setting.cfr_index] = cfr(self.x) if cfr else self.x
        wanted = setting.gain * self._reduced[setting.cfr_index]
        drive = (
            wanted if model is None else model.limited(wanted / model.gain, periodic=self.periodic)
        )
        output = self.device(drive)[..., self.known]
        figures = self.goal.figures(output, self.x[..., self.known])
        power_db = 2 * decibels(rms(output))
        overdrive_db = 2 * decibels((each_rms(drive) / self.average).max())
        # An easier signal loses less to its peaks, and so has a little more drive.
        excess_db = max(self.goal.excess_db(figures), overdrive_db + _FIRST_STEP_DB)
        return Setting(setting.cfr_index, setting.gain, power_db, excess_db, overdrive_db, figures)
