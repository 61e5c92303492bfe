"""Learning a predistorter with the device in the loop."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from unbend.captures import Finding
from unbend.errors import UnbendError
from unbend.graph.cores import single_threaded_blas
from unbend.learning.data_set import DataSet
from unbend.learning.evaluation.evidence import together
from unbend.learning.loop.bench import Bench
from unbend.learning.loop.ilc import Learner
from unbend.learning.loop.ramp import ramp
from unbend.learning.loop.recorder import Answer, Recorder
from unbend.learning.loop.verification import at_equal_power, evidence, verified
from unbend.learning.loop.wanted import Wanted, as_captures, users_signals, variants
from unbend.learning.narrow_feedback import UNSEEN
from unbend.learning.predistortion import Predistortion
from unbend.learning.request import Ports, learned_band, templates, wired
from unbend.learning.result import Evidence, Result
from unbend.learning.selection.candidates import Choice, require_feasible, trials, untrained
from unbend.learning.selection.choosing import described
from unbend.learning.selection.search import DEFAULT_BUDGET
from unbend.learning.solvers.solution import Progress, Trained
from unbend.learning.spec.meeting import meet
from unbend.learning.spec.plan import plan_for
from unbend.learning.spec.trials import on_bench
from unbend.learning.targets import Target, backed_off
from unbend.learning.task import Task, Template, is_phase_sensitive
from unbend.measure.blocks import decibels, each_rms, rms
from unbend.measure.spec import Spec
from unbend.options import AVERAGE, FEWEST_MEASUREMENTS, LoopOptions
from unbend.signals import Channel, Samples, Signal

_VERIFIED = 3
"""Models that are measured, if the measurements allow."""
_SPEC_ROUNDS, _TUNINGS = 2, 4
"""A spec is tuned once and checked on an unseen signal, and tuned further if there is room."""
_FEWEST_ROUNDS, _MOST_ROUNDS = 2, 4
"""To learn the drive of each further signal, which starts from a model that knows the first."""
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
    more = variants(first, (options.budget or 0) * is_searched, bool(options.phase_sensitive))
    with single_threaded_blas():
        for drive, recording in earlier:
            bench.adopt(drive, recording, [one.x for one in (*signals, *more)])
        keep = last_rounds + 1 + _FEWEST_ROUNDS * len(signals[1:])
        alone = ramp(bench, first.x, options.gain, keep)
        data = DataSet.of([alone.pair(first)], model, template, options)
        wanted = [one.x for one in signals]
        predistortion = Predistortion(data, wanted, model, template, options, plan, progress, False)
        bench.peak = predistortion.point.peak * template.levels
        aims, asked = predistortion.aim
        learner = Learner(bench, predistortion, _gain_within(predistortion, aims, asked, bench))
        aimed = [one._replace(x=aim) for one, aim in zip(signals, aims, strict=True)]
        if plan:
            more = variants(
                aimed[0], (options.budget or 0) * is_searched, bool(options.phase_sensitive)
            )
        spare = bench.left - last_rounds
        further = (_TUNINGS * (spare > 12) if plan else _VERIFIED - 1) * (spare > 6)
        periodic = predistortion.estimate.amplifier.layout.memory.looped
        with bench.keeping(last_rounds + further):
            if options.method == "ilc":
                targets = _targets(learner, bench, aimed, more)
                task, found = learner.predistortion.candidates(learner.gain, targets)
            else:
                task, found = _indirect(learner, bench, aimed[0], periodic)
        estimate, compliance = learner.predistortion.estimate, None
        with bench.keeping(len(signals)):
            if plan:
                ceiling = predistortion.point.ceiling
                solution = meet(plan, on_bench(bench, estimate, plan), task, found, ceiling)
                trained, best, made, compliance, reason = solution
                asked = best.gain
            else:
                with bench.keeping(len(signals) - 1):
                    trained, best, own, _, reason = verified(
                        bench, first, task, found, _VERIFIED, periodic
                    )
                made = [own]
                for keep, other in reversed([*enumerate(signals[:0:-1])]):
                    drive = best.limited(other.x, periodic=periodic)
                    made.append(bench.measure(drive, other.x, "checking another signal", keep))
        equal = [
            at_equal_power(bench, estimate.amplifier, one, len(made) - number)
            for number, one in enumerate(made, 1)
        ]

    def assess() -> Evidence:
        bare = [alone, *[None] * len(signals[1:])]
        rows = sorted(
            zip(signals, zip(bare, equal, made, strict=True), strict=True),
            key=lambda r: r[0].number,
        )
        each = [
            evidence(one.parts, three, UNSEEN if data.is_narrow else None) for one, three in rows
        ]
        names = [f"Signal {one.number}" * (len(rows) > 1) for one, _ in rows]
        return together(each, names, channels, first.number - 1)

    findings = [*bench.findings, *data.findings, *estimate.findings]
    if (lost_db := 2 * decibels(asked / best.gain)) > 0.05:
        text = f"The gain was lowered by {lost_db:.1f} dB to keep the drive's average limit."
        findings.append(Finding("average", "warning" if options.gain else "corrected", text))
    return Result(
        replace(best, conditions=replace(best.conditions, gain=best.gain * bench.drift)),
        trained.history,
        trained.validation_db,
        trained.score_db,
        f"{described(trained)}, measured on the device{reason}",
        trials(task, found),
        (*findings, *estimate.amplifier.layout.memory.findings(best)),
        assess,
        tuple(bench.recorder.rounds),
        options.phase_sensitive if is_searched else None,
        compliance,
        options,
    )


def _require_rounds(signals: int, options: LoopOptions) -> None:
    least = FEWEST_MEASUREMENTS + (signals - 1) * (_FEWEST_ROUNDS + 2)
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


def _gain_within(
    predistortion: Predistortion, signals: Sequence[Samples], gain: float, bench: Bench
) -> float:
    """`gain`, or as much of it as drives within the average limit reach."""
    amplifier = predistortion.estimate.amplifier
    for x in signals:
        stretch = backed_off(x, 1, amplifier.layout.step)
        for _ in range(4):  # The drive grows a little faster than the gain, or slower.
            drive = amplifier.drive_for(gain * stretch, bench.peak)
            excess = float(np.max(each_rms(drive) * (rms(x) / rms(stretch)) / bench.average))
            if excess <= 1:
                break
            gain /= excess
    return gain


def _targets(
    learner: Learner, bench: Bench, signals: Sequence[Wanted], more: Sequence[Wanted]
) -> list[Target]:
    """The drives for the user's signals, and for as many `more` as the measurements allow."""
    # The first signal's drive is the hardest to find, so it keeps half of what is spare.
    rounds = int(np.clip(bench.left // (2 * len(signals)), _FEWEST_ROUNDS, _MOST_ROUNDS))
    drives = [learner.ideal_drive(signals[0], keep=rounds * len(signals[1:]))]
    drives += [learner.ideal_drive(one, max(bench.left - rounds, 0)) for one in signals[1:]]
    for one in more:
        if (due := max(_MOST_ROUNDS - len(bench.made(one.x)), 0)) > max(bench.left, 0):
            break
        drives.append(learner.ideal_drive(one, bench.left - due))
    return [Target(w.x, d, w.parts) for w, d in zip([*signals, *more], drives, strict=False)]


def _indirect(
    learner: Learner, bench: Bench, wanted: Wanted, periodic: bool
) -> tuple[Task, list[Trained]]:
    """Indirect learning, each time on the last model's output, for as long as that gains."""
    predistortion, gain = learner.predistortion, learner.gain
    made = [one for one in bench.made(wanted.x) if not one.is_bare]
    last = min(made, key=lambda measurement: measurement.nmse_db, default=None)
    pairs = [last.pair(wanted)] if last else predistortion.data.pairs
    task, found = best = predistortion.candidates(gain, recorded=pairs)
    lowest_db = np.inf
    for _ in range(min(_INDIRECT_ROUNDS, bench.left)):
        checked = verified(bench, wanted, task, found, 1, periodic)
        if checked.error_db > lowest_db:
            return best
        best, lowest_db = (task, [checked.trained]), checked.error_db
        pairs = [checked.measurement.pair(wanted)]
        task, found = predistortion.candidates(gain, recorded=pairs, like=checked.model)
    return task, found
