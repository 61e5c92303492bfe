"""What a search for a spec achieved, beside what less would have."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from unbend.graph.ports import stacked
from unbend.learning.spec.goal import Goal
from unbend.learning.spec.search import Response, Search, Setting
from unbend.measure.blocks import decibels, limited, rms
from unbend.measure.spec import ACLR, EVM, MASK, Figures
from unbend.models.model import Model

Basis = Literal["measured", "predicted"]
BARE, DPD, DPD_AND_CFR = "Device alone", "DPD", "DPD with CFR"
_AROUND_DB = (-6, -4.5, -3, -2, -1.5, -1, -0.5, -0.25, 0, 0.25, 0.5, 1)


class Sweep(NamedTuple):
    """Figures against output power, and the most power within the spec, if there is any."""

    points: list[Setting]
    highest_db: float | None


def sweeps(checked: Search, device: Response, model: Model, best: Model) -> dict[str, Sweep]:
    """What the signal that was `checked` gives: through the bare `device`, with DPD, and with CFR.

    DPD alone gets the `best` predistorter, which may be larger than that in `model`.
    """

    def swept(search: Search, model: Model | None, gain: float, *more_db: float) -> Sweep:
        top = search.highest(model, Setting(0, gain))
        gains = (gain * 10 ** (db / 20) for db in (*more_db, *_AROUND_DB))
        points = [search.trial(model, Setting(0, one)) for one in gains]
        return Sweep(points, top.power_db if top.excess_db <= 0 else None)

    plain, x = replace(model, cfr=None), checked.x
    peaks = model.peak * stacked(np.array(model.wiring.levels)[:, None])
    unreduced = replace(checked, cfrs=[None], average=math.inf)
    bare = replace(unreduced, device=lambda drive: device(limited(drive, peaks)))
    level = rms(model.limited(x)) / rms(x)
    found = {
        BARE: swept(bare, None, level, -15, -12, -9),
        DPD: swept(unreduced, best, model.gain),
    }
    if cfr := model.cfr:
        # The threshold falls as the gain rises, so that the peaks stay where the device ends.
        factors = [10 ** (db / 20) for db in _AROUND_DB]
        cfrs = [replace(cfr, threshold=min(cfr.threshold / f, cfr.full_scale)) for f in factors]
        search = replace(checked, cfrs=cfrs)
        points = [search.trial(plain, Setting(n, model.gain * f)) for n, f in enumerate(factors)]
        found[DPD_AND_CFR] = Sweep(points, points[_AROUND_DB.index(0)].power_db)
    return found


@dataclass(frozen=True, eq=False)
class Compliance:
    """A spec that was met.

    Args:
        own: On the user's signal.
        unseen: On a hard signal of its kind, on which the model was neither trained nor tuned.
        further: On the user's other signals.
        ceiling: The device's highest output magnitude.
        sweep: Works out `sweeps`, which is done only when they are asked for.
    """

    goal: Goal
    basis: Basis
    own: Setting
    unseen: Setting
    further: list[Setting]
    ceiling: float
    sweep: Callable[[], dict[str, Sweep]] = field(repr=False)

    @cached_property
    def sweeps(self) -> dict[str, Sweep]:
        """Predicted, by a model of the device."""
        return self.sweep()

    @property
    def margin_db(self) -> float:
        """The least room below a limit, on any signal."""
        every = self.own, self.unseen, *self.further
        return -max(self.goal.spec.excess_db(one.figures) for one in every)

    def gained_db(self, over: str) -> float | None:
        """The output power over the most that `BARE` or `DPD` gives within the spec, if any."""
        highest_db = self.sweeps[over].highest_db
        return None if highest_db is None else self.unseen.power_db - highest_db

    def metrics(self) -> dict[str, Any]:
        def named(figures: Figures) -> dict[str, float | None]:
            evm = 100 * 10 ** (figures[EVM] / 20) if EVM in figures else None
            return {
                "aclr_db": figures.get(ACLR),
                "evm_percent": evm,
                "over_mask_db": figures.get(MASK),
            }

        return {
            "limits": named(self.goal.spec.limits),
            "basis": self.basis,
            "own_signal": named(self.own.figures),
            "unseen_signal": named(self.unseen.figures),
            "margin_db": self.margin_db,
            "power_db": self.own.power_db,
            "back_off_db": 2 * decibels(self.ceiling) - self.own.power_db,
            "gained_over_bare_db": self.gained_db(BARE),
            "gained_by_cfr_db": self.gained_db(DPD) if DPD_AND_CFR in self.sweeps else 0.0,
        }
