"""What a search for a spec settles before it knows the device: its signals and its thresholds."""

from dataclasses import dataclass, replace
from typing import Self, TypeVar

from unbend.errors import UnbendError
from unbend.learning.device.model import Device
from unbend.learning.spec.ceiling import ceiling
from unbend.learning.spec.goal import Goal
from unbend.learning.spec.search import Search, Setting
from unbend.learning.spec.signals import hardest
from unbend.measure import TransferCurve
from unbend.measure.blocks import limited, peak, rms
from unbend.measure.spec import ACLR, EVM, Spec
from unbend.models.cfr import Cfr, pulse_for
from unbend.models.conditions import Conditions
from unbend.models.model import Model
from unbend.options import Options
from unbend.signals import Samples

_STAGES = (2, 1)
"""A second stage tames the few highest peaks, and a third gains nothing."""
_MOST_OPERATIONS = 0.6
"""The part of a limit on arithmetic that crest-factor reduction may take from the predistorter."""
_RUNGS_DB = (0.05, 0.1, 0.15, 0.2, 0.26, 0.33, 0.42, 0.55, 0.75, 1.0, 1.5)
"""Thresholds above the one that would use up the EVM. Each leaves more of it to the device."""
_USUAL_ACLR_DB, _USUAL_EVM_DB = -45.0, -35.0
"""They stand in for a limit that the spec lacks, where only its order of magnitude matters."""
_FILTERED_DB = 5.0
"""Keeping a peak's excess within the band takes about so much more error than clipping it."""
_KEPT = 16
"""The signal that is hardest in any one figure is among so many of those that are clipped most."""

AnyOptions = TypeVar("AnyOptions", bound=Options)


@dataclass(frozen=True, eq=False)
class Plan:
    """The signals and thresholds of a search.

    Args:
        x: The user's signal.
        hard: The hardest signal of its kind, on which the search is made.
        others: The next hardest.
        rungs: Crest-factor reduction from the hardest to none.
        ideal: The best setting for a device that is linear up to a magnitude of 1.
    """

    goal: Goal
    x: Samples
    hard: Samples
    others: list[Samples]
    rungs: list[Cfr | None]
    ideal: Setting

    @classmethod
    def of(cls, goal: Goal, x: Samples, options: Options) -> Self:
        # The device's level is not known yet, so a mask in dBm is taken at a level that it bears.
        blind = replace(goal, dbm_offset=None if goal.dbm_offset is None else -100.0)
        if blind.excess_db(own := blind.figures(x, x)) > 0:
            raise UnbendError(
                f"The signal itself has {goal.spec.describe(own)}, so no device can meet "
                f"{goal.spec.describe()} with it. Use a cleaner signal, or check the channel."
            )
        clipped_db = goal.spec.limits.get(EVM, _USUAL_EVM_DB) - _FILTERED_DB
        hard, *others = hardest(x, goal.channel, goal.rate, clipped_db, _KEPT, options.seed)
        rungs = [*_reducers(goal, hard, options), None]
        start = Setting(len(rungs) // 3, 1 / (rungs[0].threshold if rungs[0] else peak(hard)))
        return cls(
            goal, x, hard, others, rungs, Search(blind, rungs, hard, limited).tune(None, start)
        )

    def aim(self, device: Device, curve: TransferCurve, drive_peak: float) -> tuple[Samples, float]:
        """The signal to learn for, and its gain. It goes just as high as the device follows."""
        cfr = self.rungs[self.ideal.rung]
        reduced = cfr(self.x).astype(self.x.dtype) if cfr else self.x
        gain = max(self.ideal.gain, 1 / peak(reduced))
        shape = limited(gain * reduced)
        limits = self.goal.spec.limits
        allowed_db = min(limits.get(ACLR, _USUAL_ACLR_DB), limits.get(EVM, 0) - 10)
        return shape / gain, gain * ceiling(device, curve, drive_peak, shape, allowed_db)

    def finished(self, model: Model, setting: Setting) -> Model:
        """A predistorter at a setting."""
        return replace(model.at_gain(setting.gain), cfr=self.rungs[setting.rung])

    def left_of(self, options: AnyOptions) -> AnyOptions:
        """The limits on arithmetic and look-ahead that are left for the predistorter."""
        if (cfr := self.rungs[0]) is None:
            return options
        cost, lookahead = cfr.cost(self.x.dtype.kind == "c")
        return replace(
            options,
            operations=options.operations and options.operations - cost.operations,
            multipliers=options.multipliers and options.multipliers - cost.multiplies,
            lookahead=options.lookahead and options.lookahead - lookahead,
        )


def plan_for(
    spec: Spec | str | None, model: object, x: Samples, conditions: Conditions, options: Options
) -> Plan | None:
    """None without a spec. `model` is what the user gave to learn."""
    if spec is not None:
        return Plan.of(Goal.of(spec, conditions, options), x, options)
    if isinstance(model, Model) and model.cfr:
        raise UnbendError(
            "That model has crest-factor reduction, whose threshold goes with the device's power. "
            "Give its spec again to refit it."
        )
    return None


def _reducers(goal: Goal, x: Samples, options: Options) -> list[Cfr]:
    """None without a limit on EVM, which is all that holds crest-factor reduction back."""
    from scipy.optimize import brentq

    limits, is_complex = goal.spec.limits, x.dtype.kind == "c"
    if goal.spec.evm_percent is None:
        return []
    rejection_db = max(limits[EVM] - limits.get(ACLR, _USUAL_ACLR_DB), 0)
    pulse = pulse_for(goal.channel, goal.rate, is_complex, rejection_db)

    def affordable(stages: int) -> bool:
        cost, lookahead = Cfr(1.0, pulse, (1.0,) * stages, 1.0).cost(is_complex)
        pairs = (cost.operations, options.operations), (cost.multiplies, options.multipliers)
        within = all(limit is None or own <= _MOST_OPERATIONS * limit for own, limit in pairs)
        return within and (options.lookahead is None or lookahead <= options.lookahead)

    if not (stages := next(filter(affordable, _STAGES), 0)):
        return []
    evm_only = replace(goal, spec=replace(goal.spec, aclr_db=None, mask=None))

    def excess_db(threshold: float) -> float:
        return evm_only.excess_db(evm_only.figures(Cfr.fitted(x, threshold, pulse, stages)(x), x))

    threshold = rms(x)
    if excess_db(threshold) > 0:
        threshold = brentq(excess_db, threshold, peak(x), rtol=2e-3)
    lowest = Cfr.fitted(x, threshold, pulse, stages)
    return [replace(lowest, threshold=threshold * 10 ** (db / 20)) for db in _RUNGS_DB]
