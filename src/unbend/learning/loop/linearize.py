"""Learning a predistorter with the device in the loop."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from unbend.captures.sync.stimulus import shortest_period
from unbend.graph.cores import single_threaded_blas
from unbend.learning.augmentation import augmented
from unbend.learning.loop.bench import Bench, Measurement
from unbend.learning.loop.extra_signals import variants, with_variants
from unbend.learning.loop.ilc import ideal_drive
from unbend.learning.result import Evidence, Result, measured
from unbend.learning.rough_inverse import rough_inverse
from unbend.learning.selection.candidates import (
    Choice,
    candidates,
    decide,
    require_feasible,
    trials,
    untrained,
)
from unbend.learning.selection.search import DEFAULT_BUDGET
from unbend.learning.solvers.solution import Progress, Trained
from unbend.learning.split import Split, split
from unbend.learning.task import Task, Template, emphasis, is_phase_sensitive, operating_point, pose
from unbend.measure import TransferCurve, nmse_db, transfer_curve
from unbend.measure.blocks import around_peak, audible, rms
from unbend.models.model import Model
from unbend.options import LoopOptions
from unbend.signals import Capture, Channel, Samples, Signal

_LONGEST = 1 << 18
_RAMP = (0.35, 0.6, 0.8, 1.0)
_AVERAGE = 2**0.5
"""By default, the drive's RMS value stays within 3 dB of the wanted signal's."""
_VERIFIED = 3
_ROUNDS_FOR_MORE = 5
_INDIRECT_ROUNDS = 4


def linearize(
    plant: Callable[[Samples], ArrayLike | Signal],
    x: ArrayLike | Signal,
    model: Choice = "auto",
    *,
    sample_rate: float | None = None,
    channel: Channel | None = None,
    progress: Progress | None = None,
    **keywords: Any,
) -> Result:
    """Learn a predistorter by driving the plant, and return the best one that was measured.

    Args:
        plant: Takes a drive and returns the recorded output.
        x: The wanted signal. The plant is to put out `gain * x`.
        keywords: The fields of `unbend.options.LoopOptions`. The other arguments are as for `fit`.
    """
    options, progress = LoopOptions(**keywords), progress or (lambda stage, done: None)
    if isinstance(x, Signal):
        sample_rate, x = sample_rate or x.sample_rate, x.samples
    x = _excerpt(audible(x, "The wanted signal"))
    wanted = Capture(x, x, sample_rate, channel)
    template = Template.of(wanted, model, "predistorter", options)
    given, phase_sensitive = untrained(model, template), is_phase_sensitive(template, options)
    # Repeats of one waveform would put the same samples into every part.
    parts = split(x[: shortest_period(x)], given.program.memory if given else 0)
    # What can be refused now costs no measurement.
    emphasis(options.adjacent_db, template.conditions)
    if given:
        require_feasible(given, options, len(parts.training))
    else:
        options = replace(options, budget=options.budget or DEFAULT_BUDGET)
    bench = Bench(
        plant,
        wanted,
        options.peak or float(np.abs(x).max()),
        options.average or _AVERAGE * rms(x),
        options.measurements,
        align=options.align,
        receiver_faults=not template.corrects_iq,
        progress=progress,
    )
    with single_threaded_blas():
        alone, curve = _ramp(bench, x, options.gain)
        gain, bench.peak = operating_point(curve, x, options.gain, options.peak)
        template = template.at(gain, bench.peak)
        posed = partial(pose, template, parts=parts, typical=x, adjacent_db=options.adjacent_db)

        def verify(task: Task, trained: Trained) -> tuple[Trained, Model, Measurement]:
            candidate = task.template.model(trained.equation.structure, trained.values)
            return trained, candidate, bench.measure(candidate(x), "checking a model")

        if options.method == "ilc":
            more = (
                [] if given else variants(x, parts.training, options.budget or 0, phase_sensitive)
            )
            drive, *others = _ideal_drives(bench, alone, gain, x, [v.samples for v in more])
            task = with_variants(posed(x, drive), list(zip(more, others, strict=False)))
            found = candidates(model, task, options, progress)
            checked = [verify(task, t) for t in _shortlist(found, min(_VERIFIED, bench.left - 1))]
        else:
            checked, last = [], alone
            for _ in range(min(_INDIRECT_ROUNDS, bench.left - 1)):
                task = posed(last.output, last.drive, source_gain=gain)
                task = augmented(task, gain * rms(last.drive) / rms(last.output))
                latest = candidates(model, task, options, progress)
                found = found if checked else latest
                checked.append(verify(task, _shortlist(latest, 1)[0]))
                _, model, last = min(checked, key=lambda c: _error_db(c[2], gain * x, parts))
                if last is not checked[-1][2]:
                    break

    errors_db = [_error_db(measurement, gain * x, parts) for _, _, measurement in checked]
    index, reason = decide([trained for trained, _, _ in checked], errors_db)
    trained, chosen, linearized = checked[index]
    level = _level_for(curve, x, rms(linearized.output))
    equal = bench.measure(level * x, "alone, at equal power")
    evidence = _evidence(x, parts.test, alone, equal, linearized)
    assert bench.aligned is not None
    return Result(
        chosen,
        trained.history,
        errors_db[index],
        f"{reason} That was measured on the device.",
        trials(task, found),
        bench.aligned.findings,
        lambda: evidence,
        tuple(bench.rounds),
        None if given else phase_sensitive,
    )


def _excerpt(x: Samples) -> Samples:
    """Of a long signal, the stretch around its peak, unless that would load the device more."""
    stretch = x[around_peak(x, _LONGEST)]
    return stretch if 0.94 < rms(stretch) / rms(x) < 1.06 else x


def _ramp(bench: Bench, x: Samples, gain: float | None) -> tuple[Measurement, TransferCurve]:
    """Drive the bare device harder until a limit, the wanted output or a turnover is reached."""
    wanted_peak = float(np.abs(x).max())
    top = min(bench.peak / wanted_peak, bench.average / rms(x))
    for share in _RAMP:
        measurement = bench.measure(share * top * x, "ramping up")
        known = measurement.known
        curve = transfer_curve(measurement.drive[known], measurement.output[known])
        if curve.turns_over or (gain is not None and curve.peak_output > 1.05 * gain * wanted_peak):
            break
    return measurement, curve


def _ideal_drives(
    bench: Bench, alone: Measurement, gain: float, x: Samples, more: list[Samples]
) -> list[Samples]:
    """The drive for `x`, and for as many `more` signals as the measurements left allow."""
    scale, reserve = alone.gain * rms(x) / rms(alone.drive), _VERIFIED + 1
    inverse = rough_inverse(alone.drive[alone.known], alone.output[alone.known] / scale)
    drives = [ideal_drive(bench, x, gain, inverse, scale, reserve)]
    for signal in more[: max(bench.left - reserve, 0) // _ROUNDS_FOR_MORE]:
        drives.append(
            ideal_drive(bench, signal, gain, inverse, scale, bench.left - _ROUNDS_FOR_MORE)
        )
    return drives


def _shortlist(found: list[Trained], count: int) -> list[Trained]:
    """The model that validation would choose, and then the best of the others."""
    first, _ = decide(found, [trained.validation_db for trained in found])
    others = sorted(found[:first] + found[first + 1 :], key=lambda trained: trained.validation_db)
    return [found[first], *others][:count]


def _error_db(measurement: Measurement, wanted: Samples, parts: Split) -> float:
    part = slice(parts.validation.start, parts.validation.stop)
    return nmse_db(measurement.output[part], wanted[part])


def _level_for(curve: TransferCurve, x: Samples, output_rms: float) -> float:
    """The factor on `x` at which the AM/AM curve gives `output_rms`."""
    amplitude = np.abs(x[:: 1 + len(x) // 65536])
    levels = np.linspace(0, curve.input[-1] / np.abs(x).max(), 65)
    outputs = [rms(curve(level * amplitude)) for level in levels]
    return float(np.interp(output_rms, np.maximum.accumulate(outputs), levels))


def _evidence(
    x: Samples, test: slice, alone: Measurement, equal: Measurement, linearized: Measurement
) -> Evidence:
    known = [test, alone.known, equal.known, linearized.known]
    test = slice(max(part.start for part in known), min(part.stop for part in known))
    outputs = (m.output[test] for m in (alone, equal, linearized))
    return measured(x[test], linearized.drive[test], *outputs)
