"""Learning a predistorter with the device in the loop."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from unbend.captures import Finding
from unbend.captures.probing import probe
from unbend.errors import UnbendError
from unbend.graph.cores import single_threaded_blas
from unbend.learning.data_set import DataSet
from unbend.learning.loop.bench import Bench
from unbend.learning.loop.ilc import PROGRESS_DB, Learner
from unbend.learning.loop.measurement import is_copy
from unbend.learning.loop.ramp import SHARES, ramp
from unbend.learning.loop.recorder import Answer, Recorder
from unbend.learning.loop.verification import at_equal_power, bare, checked, evidence
from unbend.learning.loop.wanted import Wanted, users_signals, variants
from unbend.learning.predistortion import Predistortion
from unbend.learning.request import Ports, as_captures, learned_band, templates, wired
from unbend.learning.result import Result
from unbend.learning.selection.candidates import Choice, require_feasible, untrained
from unbend.learning.selection.choosing import Selection, chosen
from unbend.learning.selection.search import DEFAULT_BUDGET
from unbend.learning.solvers.solution import Progress
from unbend.learning.spec.meeting import meet
from unbend.learning.spec.plan import plan_for
from unbend.learning.spec.trials import on_bench
from unbend.learning.task import Template, is_phase_sensitive
from unbend.measure.blocks import decibels, each_rms, peak, rms
from unbend.measure.loops import has_seam
from unbend.measure.radio import within
from unbend.measure.spec import Spec
from unbend.options import AVERAGE, LoopOptions
from unbend.signals import Channel, Samples, Signal

_SPEC_ROUNDS, _TUNINGS = 2, 4
"""A spec is tuned once and checked on an unseen signal, and tuned further if there is room."""
_LEARNING_ROUNDS, _INDIRECT_ROUNDS = 2, 4
"""The first two rounds of learning gain the most, so they come before tuning and references."""
_SEAM = (
    "The signal's ends do not join. A generator loops it, so the jump leaks into the adjacent "
    "channels, and counts in the figures. Use a waveform that is made to loop."
)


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
    """Learn a predistorter by driving the plant, and measure it there.

    Args:
        plant: Takes a drive and returns the recorded output. If it has an attribute `max_rms`,
            that limits `average`. A true attribute `simulated` labels the result so.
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
    tuned = [(one.x, one.channels) for one in signals]
    if plan := plan_for(spec, model, tuned, template, options, looped=True):
        options = plan.left_of(options)
    # Every loop ends by measuring each signal with the model.
    last_rounds = len(signals) + _SPEC_ROUNDS * bool(plan)
    _require_rounds(len(signals), len(SHARES) + last_rounds, options)
    if given:
        require_feasible(given, options, sum(map(len, first.parts.training)))
    elif not options.ports:
        options = replace(options, budget=options.budget or DEFAULT_BUDGET)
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
        sent = probe(first.x) if options.probe else first.x
        top, *lower = ramp(bench, first.x, sent, options.gain, last_rounds)
        is_bare = is_copy(top.drive, within(learned_band(model, template), first.x))
        pairs = [made.pair(first, "plain" if is_bare else "probe") for made in (top, *lower)]
        data = DataSet.of(pairs[:1], model, template, options)
        predistortion = Predistortion(data, wanted, model, template, options, plan, progress, False)
        bench.peak = predistortion.point.peak * template.levels
        learner, (aims, asked) = Learner(bench, predistortion, pairs[1:]), predistortion.aim
        aimed = [one._replace(x=aim) for one, aim in zip(signals, aims, strict=True)]
        # What learning can spare goes to tuning a spec, and to the bare device for the report.
        spare = max(bench.left - last_rounds - _LEARNING_ROUNDS * len(signals), 0)
        tunings = min(_TUNINGS * bool(plan), spare)
        references = min(len(signals) + (not is_bare), spare - tunings)
        periodic = predistortion.estimate.amplifier.layout.memory.looped
        with bench.keeping(last_rounds + tunings + references):
            if options.method == "ilc":
                targets = learner.targets(aimed, vary(aimed[0]) if plan else more)
                best = chosen(*learner.predistortion.direct(learner.gain, targets))
            else:
                best = _indirect(learner, bench, aimed[0], periodic)
        estimate = learner.predistortion.estimate
        if plan:
            with bench.keeping(references):
                trial = on_bench(bench, estimate, plan)
                best, made = meet(plan, trial, best, predistortion.point.ceiling)
        else:
            best, made = checked(bench, signals, best, periodic)
        outputs = [[at_equal_power(bench, estimate.amplifier, one), one] for one in made]
        level = min(rms(top.drive) / rms(sent), 1 / peak(first.x / bench.peak))
        alone = top if is_bare else bare(bench, estimate.amplifier, first.x, level, "alone")
        outputs[0].insert(0, alone)
    findings = [*bench.findings, *data.findings, *estimate.findings_for(best.model)]
    if not plan and (lost_db := 2 * decibels(asked / best.model.gain)) > 0.05:
        text = f"The gain was lowered by {lost_db:.1f} dB to keep the drive's average limit."
        findings.append(Finding("average", "warning" if options.gain else "corrected", text))
    drifted = replace(best.model.conditions, gain=best.model.gain * bench.drift)
    best = best._replace(
        model=replace(best.model, conditions=drifted),
        reason=f", measured on the device{best.reason}",
    )
    if any(has_seam(one.x) for one in signals):
        findings.append(Finding("seam", "warning", _SEAM))
    assess = partial(evidence, signals, outputs, estimate, data.is_narrow)
    result = best.result(model, options, findings, assess, bench.recorder.rounds)
    return replace(result, simulated=getattr(plant, "simulated", False))


def _require_rounds(signals: int, least: int, options: LoopOptions) -> None:
    if options.measurements < least:
        raise UnbendError(
            f"This takes {least} measurements: {len(SHARES)} for the ramp, one for each signal, "
            f"and {_SPEC_ROUNDS} more for a spec. Allow that many."
        )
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
    last = min(bench.made(wanted.x), key=lambda measurement: measurement.nmse_db, default=None)
    pairs = [last.pair(wanted)] if last else predistortion.data.pairs
    best = newest = chosen(*predistortion.indirect(gain, pairs))
    lowest_db = np.inf
    for _ in range(min(_INDIRECT_ROUNDS, bench.left)):
        newest, (made,) = checked(bench, [wanted], newest, periodic)
        if made.nmse_db > lowest_db - PROGRESS_DB:
            return newest if made.nmse_db < lowest_db else best
        best, lowest_db = newest, made.nmse_db
        newest = chosen(*predistortion.indirect(gain, [made.pair(wanted)], newest.model))
    return newest
