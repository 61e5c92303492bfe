"""Learning a predistorter with the device in the loop."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from unbend.captures import Finding
from unbend.errors import UnbendError
from unbend.graph.cores import single_threaded_blas
from unbend.learning.data_set import DataSet
from unbend.learning.loop.bench import Bench
from unbend.learning.loop.ilc import FEWEST_ROUNDS, Learner
from unbend.learning.loop.ramp import ramp
from unbend.learning.loop.recorder import Answer, Recorder
from unbend.learning.loop.verification import (
    VERIFIED,
    at_equal_power,
    checked_on_each,
    evidence,
    verified,
)
from unbend.learning.loop.wanted import Wanted, as_captures, users_signals, variants
from unbend.learning.narrow_feedback import UNSEEN
from unbend.learning.predistortion import Predistortion
from unbend.learning.request import Ports, learned_band, templates, wired
from unbend.learning.result import Result
from unbend.learning.selection.candidates import Choice, require_feasible, untrained
from unbend.learning.selection.choosing import Selection, chosen
from unbend.learning.selection.search import DEFAULT_BUDGET
from unbend.learning.solvers.solution import Progress
from unbend.learning.spec.meeting import meet
from unbend.learning.spec.plan import plan_for
from unbend.learning.spec.trials import on_bench
from unbend.learning.task import Template, is_phase_sensitive
from unbend.measure.blocks import decibels, each_rms, rms
from unbend.measure.spec import Spec
from unbend.options import AVERAGE, FEWEST_MEASUREMENTS, LoopOptions
from unbend.signals import Channel, Samples, Signal

_SPEC_ROUNDS, _TUNINGS = 2, 4
"""A spec is tuned once and checked on an unseen signal, and tuned further if there is room."""
_INDIRECT_ROUNDS = 4


def linearize(
    plant: Callable[[Samples], Any],
    x: ArrayLike | Signal | Sequence[ArrayLike | Signal],
    model: Choice = "auto",
    *,
    sample_rate: float | None = None,
    channel: Channel | None = None,
    spec: Spec | str | None = None,
    progress: Progress | None = None,
    earlier: Sequence[tuple[Samples, Answer]] = (),
    **keywords: Any,
) -> Result:
    """Learn a predistorter by driving the plant, and return the best one that was measured.

    Args:
        plant: Takes a drive and returns the recorded output. If it has an attribute `max_rms`,
            that limits `average`.
        x: The wanted signal. The plant is to put out `gain * x`. Several are sent in turn or,
            with `ports`, together as the rows of one array, for which the plant returns as many.
            Several such arrays are sent in turn.
        spec: Limits, or a standard's by name. The most output power within them is sought.
        earlier: The drives and recordings of a loop on this plant, to carry on from.
        keywords: The fields of `unbend.options.LoopOptions`. The other arguments are as for `fit`.
    """
    options, progress = LoopOptions(**keywords), progress or (lambda stage, done: None)
    every = as_captures(x, bool(options.ports), sample_rate, channel)
    each = templates(every, model, "predistorter", options)
    given = None if options.ports else untrained(model, each[0][0])
    channels = [[one.conditions.channel for one in ports] for ports in each]
    signals = users_signals(every, channels, given.program.memory if given else 0)
    first, is_searched = signals[0], isinstance(model, str)
    template = wired(each[first.number - 1], first.x, options)
    options = replace(options, phase_sensitive=is_phase_sensitive(template, options))
    # What can be refused now costs no measurement.
    _require_rounds(len(signals), options)
    if plan := plan_for(spec, model, [(one.x, one.channels) for one in signals], template, options):
        options = plan.left_of(options)
    if given:
        require_feasible(given, options, sum(map(len, first.parts.training)))
    elif not options.ports:
        options = replace(options, budget=options.budget or DEFAULT_BUDGET)
    # Every loop ends by measuring each signal with the model, and bare at the same power.
    last_rounds = 2 * len(signals) + _SPEC_ROUNDS * bool(plan)
    most = max(options.measurements, len(earlier) + last_rounds)
    bench = _bench(plant, every, first, model, template, options, progress, most)
    vary = partial(
        variants,
        budget=(options.budget or 0) * is_searched,
        phase_sensitive=bool(options.phase_sensitive),
    )
    more, wanted = vary(first), [one.x for one in signals]
    with single_threaded_blas():
        for drive, recording in earlier:
            bench.adopt(drive, recording, [one.x for one in (*signals, *more)])
        keep = last_rounds + 1 + FEWEST_ROUNDS * len(signals[1:])
        alone = ramp(bench, first.x, options.gain, keep)
        data = DataSet.of([alone.pair(first)], model, template, options)
        predistortion = Predistortion(data, wanted, model, template, options, plan, progress, False)
        bench.peak = predistortion.point.peak * template.levels
        learner, (aims, asked) = Learner(bench, predistortion), predistortion.aim
        aimed = [one._replace(x=aim) for one, aim in zip(signals, aims, strict=True)]
        spare = bench.left - last_rounds
        further = (_TUNINGS * (spare > 12) if plan else VERIFIED - 1) * (spare > 6)
        periodic = predistortion.estimate.amplifier.layout.memory.looped
        with bench.keeping(last_rounds + further):
            if options.method == "ilc":
                targets = learner.targets(aimed, vary(aimed[0]) if plan else more)
                best = chosen(*learner.predistortion.direct(learner.gain, targets))
            else:
                best = _indirect(learner, bench, aimed[0], periodic)
        estimate = learner.predistortion.estimate
        with bench.keeping(len(signals)):
            if plan:
                trial = on_bench(bench, estimate, plan)
                best, made = meet(plan, trial, best, predistortion.point.ceiling)
            else:
                best, made = checked_on_each(bench, signals, best, periodic)
        equal = [
            at_equal_power(bench, estimate.amplifier, one, len(made) - number)
            for number, one in enumerate(made, 1)
        ]
    findings = [*bench.findings, *data.findings, *estimate.findings_for(best.model)]
    if not plan and (lost_db := 2 * decibels(asked / best.model.gain)) > 0.05:
        text = f"The gain was lowered by {lost_db:.1f} dB to keep the drive's average limit."
        findings.append(Finding("average", "warning" if options.gain else "corrected", text))
    drifted = replace(best.model.conditions, gain=best.model.gain * bench.drift)
    best = best._replace(
        model=replace(best.model, conditions=drifted),
        reason=f", measured on the device{best.reason}",
    )
    assess = partial(evidence, signals, alone, equal, made, UNSEEN if data.is_narrow else None)
    return best.result(model, options, findings, assess, bench.recorder.rounds)


def _require_rounds(signals: int, options: LoopOptions) -> None:
    least = FEWEST_MEASUREMENTS + (signals - 1) * (FEWEST_ROUNDS + 2)
    if options.measurements < least:
        raise UnbendError(f"{signals} signals take {least} measurements. Allow that many.")
    if signals > 1 and options.method != "ilc":
        raise UnbendError("Several signals are learned by ILC. Leave the method out.")


def _bench(
    plant: Callable[[Samples], Any],
    every: Sequence[Ports],
    first: Wanted,
    model: Choice,
    template: Template,
    options: LoopOptions,
    progress: Progress,
    most: int,
) -> Bench:
    """With the limits on each port's drive."""
    ports, levels = every[first.number - 1], template.levels
    whole = np.array([[rms(port.x) for port in signal] for signal in every])
    average = options.average or AVERAGE * whole.max(axis=0)
    average = np.minimum(average, getattr(plant, "max_rms", np.inf))
    # Of a long signal an excerpt is sent, and the limit is to hold for the whole too.
    average = average * np.minimum(each_rms(first.x).ravel() / whole[first.number - 1], 1)
    recorder = Recorder(
        ports,
        align=options.align,
        receiver_faults=not template.corrects_iq,
        progress=progress,
        band=learned_band(model, template),
    )
    highest = levels.astype(float) * (options.peak or template.peak_of(first.x))
    return Bench(plant, recorder, highest, average.reshape(levels.shape), most)


def _indirect(learner: Learner, bench: Bench, wanted: Wanted, periodic: bool) -> Selection:
    """Indirect learning, each time on the last model's output, for as long as that gains."""
    predistortion, gain = learner.predistortion, learner.gain
    made = [one for one in bench.made(wanted.x) if not one.is_bare]
    last = min(made, key=lambda measurement: measurement.nmse_db, default=None)
    pairs = [last.pair(wanted)] if last else predistortion.data.pairs
    best = newest = chosen(*predistortion.indirect(gain, pairs))
    lowest_db = np.inf
    for _ in range(min(_INDIRECT_ROUNDS, bench.left)):
        checked, measurement, error_db = verified(bench, wanted, newest, 1, periodic)
        if error_db > lowest_db:
            return best
        best, lowest_db = chosen(checked.task, [checked.trained]), error_db
        newest = chosen(*predistortion.indirect(gain, [measurement.pair(wanted)], checked.model))
    return newest
