"""Learning a predistorter with the device in the loop."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from unbend.captures import Finding
from unbend.captures.sync.stimulus import shortest_period
from unbend.errors import UnbendError
from unbend.graph.cores import single_threaded_blas
from unbend.learning.augmentation import augmented
from unbend.learning.device.observation import UNSEEN, narrow_finding, stated_band
from unbend.learning.joint.agreement import common_template, under_spec
from unbend.learning.loop.bench import Bench
from unbend.learning.loop.extra_signals import Variant, variants, with_variants
from unbend.learning.loop.ilc import Guide, ideal_drive
from unbend.learning.loop.measurement import Measurement
from unbend.learning.loop.modulator import Modulator, find_modulator
from unbend.learning.loop.narrow_feedback import NarrowFeedback
from unbend.learning.loop.ports import linearize_ports
from unbend.learning.loop.ramp import gain_within, ramp
from unbend.learning.loop.recorder import Recorder
from unbend.learning.loop.several_signals import Others
from unbend.learning.loop.verification import (
    Verified,
    at_equal_power,
    evidence,
    shortlist,
    verify,
    with_gain,
)
from unbend.learning.passband import learned_band
from unbend.learning.result import Result
from unbend.learning.selection.candidates import (
    Choice,
    candidates,
    decide,
    require_feasible,
    trials,
    untrained,
)
from unbend.learning.selection.search import DEFAULT_BUDGET
from unbend.learning.selection.states import long_memory, memory_findings
from unbend.learning.solvers.solution import Progress, Trained
from unbend.learning.spec.meeting import meet
from unbend.learning.spec.plan import plan_for
from unbend.learning.spec.trials import kept_for_spec, on_bench, probed
from unbend.learning.split import Split, split
from unbend.learning.task import (
    Task,
    emphasis,
    highest_output,
    is_phase_sensitive,
    operating_point,
    pose,
)
from unbend.measure import transfer_curve
from unbend.measure.blocks import around_peak, audible, decibels, peak, rms
from unbend.measure.spec import Spec
from unbend.models.model import Model
from unbend.models.wiring import PLAIN
from unbend.options import AVERAGE, LoopOptions
from unbend.signals import Capture, Channel, Samples, Signal

_LONGEST = 1 << 18
_LAST_ROUNDS = 2
"""Every loop ends by measuring a model, and the bare device at the same power."""
_VERIFIED = 3
_LEARNING_ROUNDS = 8
"""Only with more measurements left than this are some kept for further models."""
_ROUNDS_FOR_MORE = 5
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
    earlier: Sequence[tuple[Samples, Signal]] = (),
    **keywords: Any,
) -> Result:
    """Learn a predistorter by driving the plant, and return the best one that was measured.

    Args:
        plant: Takes a drive and returns the recorded output. If it has an attribute `max_rms`,
            that limits `average`.
        x: The wanted signal. The plant is to put out `gain * x`. Several are sent in turn or,
            with `ports`, together as the rows of one array, for which the plant returns as many.
        spec: Limits, or a standard's by name. The most output power within them is sought.
        earlier: The drives and recordings of a loop on this plant, to carry on from.
        keywords: The fields of `unbend.options.LoopOptions`. The other arguments are as for `fit`.
    """
    options, progress = LoopOptions(**keywords), progress or (lambda stage, done: None)
    every = _wanted(x, sample_rate, channel)
    template, channels = common_template(every, model, "predistorter", options)
    options = under_spec(options, spec, len(every), template)
    if earlier and len(every) > 1:
        raise UnbendError("Earlier rounds are of one signal. Start afresh for several.")
    if options.ports:
        with single_threaded_blas():
            return linearize_ports(plant, every, channels, model, template, options, progress)
    rest = Others.of(every, channels, options)
    whole, sample_rate = every[rest.first].x, every[rest.first].sample_rate
    x = _excerpt(whole)
    wanted = Capture(x, x, sample_rate, channel)
    if template.wiring != PLAIN and options.method != "ilc":
        raise UnbendError("A model with states is refitted by ILC. Leave the method out.")
    given = untrained(model, template)
    options = replace(options, phase_sensitive=is_phase_sensitive(template, options))
    # Repeats of one waveform would put the same samples into every part.
    parts = split(x[: shortest_period(x)], given.program.memory if given else 0)
    # What can be refused now costs no measurement.
    emphasis(options.adjacent_db, template.conditions, template.is_complex)
    band = stated_band(options.observation_bandwidth, template.conditions, template.is_complex)
    if plan := plan_for(spec, model, x, template.conditions, options):
        options = plan.left_of(options)
    more: list[Variant] = []
    if given:
        require_feasible(given, options, sum(map(len, parts.training)))
    else:
        options = replace(options, budget=options.budget or DEFAULT_BUDGET)
        more = variants(x, parts.training, options.budget or 0, bool(options.phase_sensitive))
    loudest = max(rms(one.x) for one in every)
    average = min(options.average or AVERAGE * loudest, getattr(plant, "max_rms", math.inf))
    bench = Bench(
        plant,
        Recorder(
            wanted,
            align=options.align,
            receiver_faults=not template.corrects_iq,
            progress=progress,
            band=learned_band(model, template),
        ),
        options.peak or peak(x),
        # The limit is to hold for the whole signal too.
        average * min(rms(x) / rms(whole), 1),
        max(options.measurements, len(earlier) + _LAST_ROUNDS),
    )

    def learn(task: Task, like: Choice = model) -> list[Trained]:
        return candidates(like, task, options, progress)

    with single_threaded_blas():
        for drive, recording in earlier:
            bench.adopt(drive, recording, [x, *(variant.samples for variant in more)])
        alone, curve = ramp(bench, x, options.gain, _LAST_ROUNDS + 1 + rest.measurements)
        modulator, findings = Modulator(), list[Finding]()
        whole_band = alone
        if narrow := NarrowFeedback.found(alone, band, template.conditions):
            if rest.signals:
                raise UnbendError(
                    "The receiver does not see the adjacent channels, which a loop on several "
                    "signals needs. Widen it, or learn one signal."
                )
            findings.append(narrow_finding(narrow.band, sample_rate))
            whole_band = narrow.completed(alone)
            curve = transfer_curve(alone.drive[alone.known], whole_band.output[alone.known])
        if template.is_complex and options.align and not (options.faults or template.corrects_iq):
            modulator, told = find_modulator(whole_band)
            findings += told
        if modulator != Modulator():
            template = replace(template, corrects_iq=True)
        asked, bench.peak = operating_point(curve, x, options)
        aim, input_limit = x, None
        if plan:
            device = probed(bench, alone, plan.goal, template.corrects_iq, bool(narrow))
            aim, asked = plan.aim(device, curve, bench.peak)
            input_limit = peak(aim)
            if more:
                more = variants(
                    aim, parts.training, options.budget or 0, bool(options.phase_sensitive)
                )
        within = min(gain_within(curve, s, asked, bench.average) for s in (aim, *rest.signals))
        template = template.at(within, bench.peak)
        posed = partial(
            pose,
            template,
            parts=parts,
            typical=x,
            adjacent_db=options.adjacent_db,
            input_limit=input_limit,
        )
        gain = template.conditions.gain
        assert gain is not None
        with bench.keeping(kept_for_spec(bench.left) if plan else rest.checks):
            if options.method == "ilc":
                guide, signals = Guide.of(whole_band, modulator), [v.samples for v in more]
                with bench.keeping(rest.measurements - rest.checks):
                    keep = _VERIFIED + 1 if bench.left > _LEARNING_ROUNDS else _LAST_ROUNDS
                    if narrow:
                        drive, others = narrow.ideal_drive(bench, aim, gain, guide, keep), []
                    else:
                        drive, *others = _ideal_drives(bench, guide, gain, [aim, *signals], keep)
                task = with_variants(posed(aim, drive), list(zip(more, others, strict=False)))
                memory = long_memory(task.problem.records[:1], model, template, options)
                task = rest.added_to(task, rest.drives(bench, gain, guide), memory, options.align)
                found = learn(task := memory.added_to(task))
                best_few = [] if plan else shortlist(found, _VERIFIED)
                checked = [verify(bench, x, task, t, parts) for t in best_few if bench.left > 1]
            else:
                start = replace(alone, x=aim) if plan else alone
                task, found, checked = _indirect(bench, start, gain, posed, learn, parts, narrow)
        compliance = None
        if plan:
            rivals, ceiling = (
                [c.trained for c in checked] or found,
                highest_output(curve, bench.peak),
            )
            met = meet(plan, on_bench(bench, device), task, rivals, ceiling)
            best = Verified(met.trained, met.model, met.measurement, met.trained.validation_db)
            reason, compliance, asked = met.reason, met.compliance, met.model.gain
        else:
            index, reason = decide([c.trained for c in checked], [c.error_db for c in checked])
            best = checked[index]
        with bench.keeping(rest.checks):
            equal = at_equal_power(bench, curve, best.measurement)
        beside = rest.measured(bench, best.model, curve, task.looped)

    if (lost_db := 2 * decibels(asked / best.model.gain)) > 0.05:
        text = f"The gain was lowered by {lost_db:.1f} dB to keep the drive's average limit."
        findings.append(Finding("average", "warning" if options.gain else "corrected", text))
    return Result(
        with_gain(best.model, best.model.gain * bench.drift),
        best.trained.history,
        best.error_db,
        f"{reason} That was measured on the device.",
        trials(task, found),
        (*bench.findings, *findings, *memory_findings(task)),
        partial(
            rest.beside,
            evidence(parts, alone, equal, best.measurement, UNSEEN if narrow else None),
            beside,
        ),
        tuple(bench.recorder.rounds),
        None if given else options.phase_sensitive,
        compliance,
        options,
    )


def _wanted(x: Any, sample_rate: float | None, channel: Channel | None) -> list[Capture]:
    """Each wanted signal, as the capture of a perfect device."""
    is_listed = isinstance(x, list | tuple) and x and not np.isscalar(x[0])
    is_rows = isinstance(x, np.ndarray) and x.ndim == 2 and 1 < len(x) < x.shape[1]
    each = [s if isinstance(s, Signal) else Signal(s) for s in (x if is_listed or is_rows else [x])]
    samples = (audible(one.samples, "The wanted signal") for one in each)
    pairs = zip(samples, each, strict=True)
    return [Capture(s, s, sample_rate or one.sample_rate, channel) for s, one in pairs]


def _excerpt(x: Samples) -> Samples:
    """Of a long signal, the stretch around its peak, unless that would load the device more."""
    stretch = x[around_peak(x, _LONGEST)]
    return stretch if 0.94 < rms(stretch) / rms(x) < 1.06 else x


def _ideal_drives(
    bench: Bench,
    guide: Guide,
    gain: float,
    signals: list[Samples],
    keep: int,
) -> list[Samples]:
    """The drive for the first signal, and for as many more as the measurements left allow."""
    drives = [ideal_drive(bench, signals[0], gain, guide, keep)]
    for signal in signals[1:]:
        made = sum(measurement.x is signal for measurement in bench.adopted)
        if (due := max(_ROUNDS_FOR_MORE - made, 0)) > max(bench.left - keep, 0):
            break
        drives.append(ideal_drive(bench, signal, gain, guide, bench.left - due))
    return drives


def _indirect(
    bench: Bench,
    last: Measurement,
    gain: float,
    posed: Callable[..., Task],
    learn: Callable[..., list[Trained]],
    parts: Split,
    narrow: NarrowFeedback | None,
) -> tuple[Task, list[Trained], list[Verified]]:
    """Indirect learning, each time on the last model's output, for as long as that gains."""
    checked: list[Verified] = []
    like: list[Model] = []
    made = [m for m in bench.adopted if not m.is_bare]
    last = min(made, key=lambda measurement: measurement.nmse_db, default=last)
    while len(checked) < _INDIRECT_ROUNDS and bench.left > 1:
        last = narrow.completed(last) if narrow else last
        task = posed(last.output, last.drive, source_gain=gain)
        task = augmented(task, gain * rms(last.drive) / rms(last.output))
        latest = learn(task, *like)
        if not checked:
            found = latest
        checked.append(verify(bench, last.x, task, shortlist(latest, 1)[0], parts))
        if checked[-1] is not min(checked, key=lambda c: c.error_db):
            break
        like, last = [checked[-1].model], checked[-1].measurement
    return task, found, checked
