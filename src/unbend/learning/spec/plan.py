"""What a search for a spec settles before it knows the device: its signals and its thresholds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeVar

from unbend.errors import UnbendError
from unbend.learning.amplifier.model import Amplifier
from unbend.learning.operating_point import OperatingPoint
from unbend.learning.spec.ceiling import ceiling
from unbend.learning.spec.goal import Goal
from unbend.learning.spec.search import Search, Setting
from unbend.learning.spec.signals import hardest
from unbend.learning.task import Template
from unbend.measure.blocks import limited, peak, rms
from unbend.measure.loops import has_seam
from unbend.measure.spec import ACLR, EVM, Spec
from unbend.models.cfr import Cfr, pulse_for
from unbend.models.model import Model
from unbend.options import Options
from unbend.signals import Channel, Samples

_STAGES = (2, 1)
"""A second stage tames the few highest peaks, and a third gains nothing."""
_MOST_OPERATIONS = 0.6
"""The part of a limit on arithmetic that crest-factor reduction may take from the predistorter."""
_THRESHOLDS_DB = (0.05, 0.1, 0.15, 0.2, 0.26, 0.33, 0.42, 0.55, 0.75, 1.0, 1.5)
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
        further: The user's other signals, each with the goal in its own channels.
        hard: The hardest signal of its kind, on which the search is made.
        others: The next hardest.
        cfrs: Crest-factor reduction from the hardest to none.
        ideal: The best setting for a device that is linear up to a magnitude of 1.
    """

    goal: Goal
    x: Samples
    further: list[tuple[Samples, Goal]]
    hard: Samples
    others: list[Samples]
    cfrs: list[Cfr | None]
    ideal: Setting

    @classmethod
    def of(cls, signals: list[tuple[Samples, Goal]], options: Options) -> Self:
        (x, goal), *further = signals
        # The device's level is not known yet, so a mask in dBm is taken at a level that it bears.
        blind = replace(goal, dbm_offset=None if goal.dbm_offset is None else -100.0)
        if blind.excess_db(own := blind.figures(x, x)) > 0:
            raise UnbendError(
                f"The signal itself has {goal.spec.describe(own)}, so no device can meet "
                f"{goal.spec.describe()} with it. Use a cleaner signal, or check the channel."
                + " Its ends do not join, which leaks when a generator loops it."
                * goal.has_seam
            )
        clipped_db = goal.spec.limits.get(EVM, _USUAL_EVM_DB) - _FILTERED_DB
        hard, *others = hardest(x, goal.channels[0], goal.rate, clipped_db, _KEPT, options.seed)
        cfrs = [*_reducers(goal, hard, options), None]
        start = Setting(len(cfrs) // 3, 1 / (cfrs[0].threshold if cfrs[0] else peak(hard)))
        ideal = Search(blind, cfrs, hard, limited).tune(None, start)
        return cls(goal, x, further, hard, others, cfrs, ideal)

    @property
    def checks(self) -> int:
        """A setting is checked on each of the user's signals, and on another."""
        return 2 + len(self.further)

    def aim(
        self, amplifier: Amplifier, point: OperatingPoint, levels: Samples
    ) -> tuple[list[Samples], float]:
        """The signals to learn for, and their gain. It goes just as high as the device follows."""
        cfr, signals = self.cfrs[self.ideal.cfr_index], [self.x, *(x for x, _ in self.further)]
        reduced = [cfr(x).astype(x.dtype) if cfr else x for x in signals]
        gain = max(self.ideal.gain, 1 / peak(reduced[0]))
        shapes = [limited(gain * x, levels).astype(x.dtype) for x in reduced]
        limits = self.goal.spec.limits
        allowed_db = min(limits.get(ACLR, _USUAL_ACLR_DB), limits.get(EVM, 0) - 10)
        highest = ceiling(amplifier, point, point.peak * levels, shapes[0], allowed_db)
        return [shape / gain for shape in shapes], gain * highest

    def ranked(self, amplifier: Amplifier, model: Model, setting: Setting) -> Self:
        """With the signals in the order of how hard they are on this device, not on a limiter."""

        def excess_db(x: Samples) -> float:
            return Search(self.goal, self.cfrs, x, amplifier).trial(model, setting).excess_db

        hard, *others = sorted([self.hard, *self.others], key=excess_db, reverse=True)
        return replace(self, hard=hard, others=others)

    def finished(self, model: Model, setting: Setting) -> Model:
        """A predistorter at a setting."""
        return replace(model.at_gain(setting.gain), cfr=self.cfrs[setting.cfr_index])

    def left_of(self, options: AnyOptions) -> AnyOptions:
        """The limits on arithmetic and look-ahead that are left for the predistorter."""
        if (cfr := self.cfrs[0]) is None:
            return options
        cost, lookahead = cfr.cost(self.x.dtype.kind == "c")
        return replace(
            options,
            operations=options.operations and options.operations - cost.operations,
            multipliers=options.multipliers and options.multipliers - cost.multiplies,
            lookahead=options.lookahead and options.lookahead - lookahead,
        )


def plan_for(
    spec: Spec | str | None,
    model: object,
    signals: Sequence[tuple[Samples, Sequence[Channel | None]]],
    template: Template,
    options: Options,
    looped: bool = False,
) -> Plan | None:
    """None without a spec. `model` is what the user gave to learn."""
    if spec is not None:
        goals = [(x, Goal.of(spec, template.conditions, own, options)) for x, own in signals]
        goals = [(x, replace(goal, has_seam=looped and has_seam(x))) for x, goal in goals]
        return Plan.of(goals, options)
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
    pulse = pulse_for(
        min(goal.channels, key=lambda c: c.bandwidth), goal.rate, is_complex, rejection_db
    )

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
    return [replace(lowest, threshold=threshold * 10 ** (db / 20)) for db in _THRESHOLDS_DB]
