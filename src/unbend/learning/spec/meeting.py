"""Settling on a setting that the device, or a model of it, confirms."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from unbend.errors import UnbendError
from unbend.learning.amplifier.identification import AmplifierEstimate
from unbend.learning.loop.measurement import Measurement
from unbend.learning.selection.choosing import Selection
from unbend.learning.spec.compliance import Basis, Compliance, sweeps
from unbend.learning.spec.goal import Goal
from unbend.learning.spec.plan import Plan
from unbend.learning.spec.search import WORTH_DB, Search, Setting
from unbend.learning.spec.trials import Trial, on_model
from unbend.measure.blocks import decibels, rms
from unbend.measure.spec import EVM
from unbend.models.model import Model
from unbend.signals import Samples

_MOST_TUNINGS, _MOST_ATTEMPTS = 6, 3
_SETTLED_DB = 0.05
_STEEPEST = 6.0
"""Where peaks are clipped, 1 dB of power moves ACLR and EVM by up to so many dB."""
_PREDICTION_MARGIN_DB = 2.0
"""Predicted leakage can be so much too good. EVM is mostly the known error of CFR."""
_MOST_BACK_OFF_DB = 30.0
"""Any model is linear far enough down, and a prediction holds no noise."""
_USABLE = 0.5
"""The part of the margin that a check may use up. Noise alone moves a figure by a little."""


def met_by_prediction(
    plan: Plan, estimate: AmplifierEstimate, candidates: Selection, ceiling: float
) -> Selection:
    """A spec is refused only if it is out of reach whatever the captures leave open."""
    try:
        found, _ = meet(plan, on_model(estimate, plan), candidates, ceiling)
    except UnbendError:
        found, _ = meet(plan, on_model(estimate, plan, at_best=True), candidates, ceiling)
    assert found.compliance is not None
    own, spec = found.compliance.own, plan.goal.spec
    if (back_off_db := 2 * decibels(ceiling) - own.power_db) > _MOST_BACK_OFF_DB:
        raise UnbendError(
            f"The spec ({spec.describe()}) cannot be met. The nearest was "
            f"{spec.describe(own.figures)} (predicted), but {back_off_db:.0f} dB below the "
            "device's peak, where noise would leak more. Loosen the spec, or measure in a loop."
        )
    return found


def meet(
    plan: Plan, trial: Trial, candidates: Selection, ceiling: float
) -> tuple[Selection, list[Measurement]]:
    """The model with the most power within the spec, and its outputs for the user's signals.

    It is tuned on the hardest signal, and checked on the next hardest and on the user's.

    Args:
        candidates: Predistorters that were trained for the plan's `aim`.
        ceiling: The device's highest output magnitude.
    """
    task, found = candidates.task, sorted(candidates.found, key=lambda trained: trained.score_db)
    models = [*map(task.model, found)]
    start = plan.ideal.gain * models[0].gain * models[0].scaling.input_limit
    setting = Setting(plan.ideal.cfr_index, start)
    plan = plan.ranked(trial.amplifier, models[0], setting)
    model, setting = _tuned(plan, trial, models, setting)
    reached = setting
    for attempt, unseen in enumerate(plan.others[:_MOST_ATTEMPTS], start=1):
        if setting.excess_db > 0 or trial.left() < plan.checks:
            break
        result = plan.finished(model, setting)
        other, _ = _played(plan, trial, result, unseen, "checking the spec on another signal")
        played = [
            _played(replace(plan, goal=goal), trial, result, x, "checking the spec")
            for x, goal in [(plan.x, plan.goal), *plan.further]
        ]
        own, made = played[0][0], [measurement for _, measurement in played]
        seen = {search: search.trial(model, setting) for search in (other, *dict(played))}
        worst = max(seen, key=lambda search: seen[search].excess_db)
        reached = seen[worst]
        if reached.excess_db <= _USABLE * plan.goal.spec.margin_db and seen[own].overdrive_db <= 0:
            curves = partial(sweeps, other, trial.amplifier, result, models[0])
            further = [seen[search] for search, _ in played[1:]]
            proof = Compliance(
                plan.goal, trial.basis, seen[own], seen[other], further, ceiling, curves
            )
            reason = (
                f": of {len(models)} models, the smallest within {WORTH_DB} dB of the most power "
                "that meets the spec."
            )
            trained = found[models.index(model)]
            return Selection(task, candidates.found, trained, result, reason, proof), made
        # Only the gain falls, so that what passed before passes still.
        setting = worst.highest(model, setting)
        if setting.excess_db > 0:
            setting = Setting(setting.cfr_index, _retreat(reached, attempt + 1), excess_db=0.0)
    spec = plan.goal.spec
    raise UnbendError(
        f"The spec ({spec.describe()}, with a margin of {spec.margin_db:g} dB) cannot be met. The "
        f"nearest was {spec.describe(reached.figures)} ({trial.basis}), at an output "
        f"{2 * decibels(ceiling) - reached.power_db:.1f} dB below the device's peak. Loosen the "
        "spec, allow a larger model or more measurements, or lower the receiver's noise."
    )


def _tuned(
    plan: Plan, trial: Trial, models: Sequence[Model], setting: Setting
) -> tuple[Model, Setting]:
    """Play a setting and search on from what it gave, until the search stays there.

    Where the device's model misleads the search, the gains that passed and failed hem it in.
    """
    model, goal, slack_db = models[0], plan.goal, _USABLE * plan.goal.spec.margin_db
    tried: list[tuple[Model, Setting]] = []
    # After the first two, enough is kept to check twice.
    while len(tried) < _MOST_TUNINGS and trial.left() > plan.checks * (1 + (len(tried) > 1)):
        search, _ = _played(
            plan, trial, plan.finished(model, setting), plan.hard, "tuning the power"
        )
        if len(tried) < 2:
            goal = _with_reserve(plan, search, model, setting, trial.basis)
        search = replace(search, goal=goal)
        played = search.trial(model, setting)
        tried.append((model, played))
        model, setting = search.choose(models, model, setting)
        passed = [one.gain for _, one in tried if one.excess_db <= slack_db]
        failed = [one.gain for _, one in tried if one.excess_db > slack_db]
        if setting.excess_db > 0:
            setting = setting._replace(gain=_retreat(played, len(failed)))
        elif (
            played.excess_db <= slack_db
            and abs(2 * decibels(setting.gain / played.gain)) < _SETTLED_DB
        ):
            return model, setting
        if passed and failed and not max(passed) <= setting.gain < min(failed):
            if 2 * decibels(min(failed) / max(passed)) < 2 * _SETTLED_DB:
                break
            setting = setting._replace(gain=(max(passed) * min(failed)) ** 0.5)
    known = [(one, played._replace(excess_db=played.excess_db - slack_db)) for one, played in tried]
    best = max(known, key=lambda pair: pair[1].merit)
    return best if best[1].excess_db <= 0 or setting.excess_db > 0 else (model, setting)


def _retreat(played: Setting, failures: int) -> float:
    """A lower gain, for when none seems to pass: what the model misses may fall with the power."""
    db = max(played.excess_db / _STEEPEST, _SETTLED_DB) * 2 ** (failures - 1)
    return played.gain * 10 ** (-min(db, _STEEPEST) / 20)


def _played(
    plan: Plan, trial: Trial, model: Model, x: Samples, purpose: str
) -> tuple[Search, Measurement]:
    """A search whose device gives what came out, and changes from there as its model does."""
    periodic = trial.amplifier.layout.memory.looped
    made = trial.play(model.limited(x, periodic=periodic), x, purpose)
    missed = (made.output - trial.amplifier(made.drive)) / rms(made.drive)

    def device(drive: Samples) -> Samples:
        return trial.amplifier(drive) + missed * rms(drive)

    return Search(plan.goal, plan.cfrs, x, device, trial.average, made.known, periodic), made


def _with_reserve(plan: Plan, search: Search, model: Model, setting: Setting, basis: Basis) -> Goal:
    """The goal for the hardest signal. Another may be harder still in one of the figures."""
    signals = plan.hard, plan.x, *plan.others
    figures = [replace(search, x=x).trial(model, setting).figures for x in signals]
    reserve = {name: max(one[name] for one in figures) - db for name, db in figures[0].items()}
    if basis == "predicted":
        reserve = {name: db + _PREDICTION_MARGIN_DB * (name != EVM) for name, db in reserve.items()}
    return replace(plan.goal, reserve_db=reserve)
