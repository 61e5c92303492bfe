"""Learning a predistorter with the device in the loop."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from unbend.captures.sync.stimulus import shortest_period
from unbend.errors import UnbendError
from unbend.graph.cores import single_threaded_blas
from unbend.learning.augmentation import with_twins
from unbend.learning.loop.bench import Bench, Measurement
from unbend.learning.loop.extra_signals import variants, with_variants
from unbend.learning.loop.ilc import ideal_drive
from unbend.learning.result import Evidence, Result, measured
from unbend.learning.roles import Faults, Task, emphasis, frame_for, operating_point, pose
from unbend.learning.rough_inverse import rough_inverse
from unbend.learning.selection.candidates import Choice, Request, decide, trials
from unbend.learning.selection.search import Limits
from unbend.learning.solvers.solution import Progress, Trained
from unbend.learning.split import Split, split
from unbend.measure import TransferCurve, nmse_db, transfer_curve
from unbend.measure.blocks import around_peak, audible, rms
from unbend.models.model import Model
from unbend.models.structure import size
from unbend.signals import Capture, Channel, Samples, Signal, require_positive

FEWEST_MEASUREMENTS = 8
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
    budget: int | None = None,
    operations: int | None = None,
    lookahead: int | None = None,
    gain: float | None = None,
    peak: float | None = None,
    average: float | None = None,
    measurements: int = 30,
    method: Literal["ilc", "ila"] = "ilc",
    align: bool = True,
    sample_rate: float | None = None,
    channel: Channel | None = None,
    adjacent_db: float = 0.0,
    faults: Faults | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Result:
    """Learn a predistorter by driving the plant, and return the best one that was measured.

    Arguments that are not listed here are those of `fit`.

    Args:
        plant: Takes a drive and returns the recorded output.
        x: The wanted signal. The plant is to put out `gain * x`.
        peak: No sample above this magnitude is sent. By default the peak of `x`.
        average: No drive above this RMS value is sent. By default 3 dB above that of `x`.
        measurements: The most calls of `plant`, averaging included.
        method: "ilc" learns the ideal drive for `x` and then fits a model to it. "ila" repeats
            indirect learning, each time on the output of the last model.
    """
    request = Request(model, Limits(budget, operations, lookahead), seed)
    size(measurements, "The number of measurements", 10_000, FEWEST_MEASUREMENTS)
    if method not in ("ilc", "ila"):
        raise UnbendError(f'The method must be "ilc" or "ila", not {method!r}.')
    if isinstance(x, Signal):
        sample_rate, x = sample_rate or x.sample_rate, x.samples
    x = _excerpt(audible(x, "The wanted signal"))
    wanted = Capture(x, x, sample_rate, channel)
    frame = frame_for(wanted, model, "predistorter", faults, gain, peak, channel)
    weight = emphasis(adjacent_db, frame.channel, frame.sample_rate)
    # Repeats of one waveform would put the same samples into every part.
    parts = split(x[: shortest_period(x)], request.reach(frame))
    request.check(frame, len(parts.training[0]))
    if average is not None:
        require_positive(average, "The average drive")
    progress = progress or (lambda stage, done: None)
    bench = Bench(
        plant,
        wanted,
        peak or float(np.abs(x).max()),
        average or _AVERAGE * rms(x),
        measurements,
        align=align,
        receiver_faults=not frame.modulator,
        progress=progress,
    )
    with single_threaded_blas():
        alone, curve = _ramp(bench, x, gain)
        gain, bench.peak = operating_point(curve, x, gain, peak)
        frame = replace(frame, gain=gain, peak=bench.peak)
        quadrature = frame.modulator or not align

        def posed(source: Samples, drive: Samples, source_gain: float = 1.0) -> Task:
            task = pose(
                frame,
                source,
                drive,
                parts,
                source_gain=source_gain,
                typical=x,
                quadrature=quadrature,
            )
            return replace(task, problem=replace(task.problem, emphasis=weight))

        def verify(task: Task, trained: Trained) -> tuple[Trained, Model, Measurement]:
            candidate = task.model(trained.equation.structure, trained.values)
            return trained, candidate, bench.measure(candidate(x), "checking a model")

        if method == "ilc":
            more = variants(x, parts.training[0], budget or 0, quadrature)
            drive, *others = _ideal_drives(bench, alone, gain, x, [v.samples for v in more])
            task = with_variants(posed(x, drive), list(zip(more, others, strict=False)))
            found = request.candidates(task, progress)
            checked = [verify(task, t) for t in _shortlist(found, min(_VERIFIED, bench.left - 1))]
        else:
            checked, last = [], alone
            for _ in range(min(_INDIRECT_ROUNDS, bench.left - 1)):
                task = posed(last.output, last.drive, gain)
                task = with_twins(task, gain * rms(last.drive) / rms(last.output))
                latest = request.candidates(task, progress)
                found = found if checked else latest
                checked.append(verify(task, _shortlist(latest, 1)[0]))
                _, best, last = min(checked, key=lambda c: _error_db(c[2], gain * x, parts))
                request = replace(request, model=best)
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
    (validation,) = parts.validation
    part = slice(validation.start, validation.stop)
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
