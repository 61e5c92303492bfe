"""Measuring the model on the device, and the evidence that this gives."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from unbend.learning.amplifier.identification import AmplifierEstimate
from unbend.learning.amplifier.model import Amplifier
from unbend.learning.evaluation.evidence import together
from unbend.learning.evaluation.prediction import predicted
from unbend.learning.loop.bench import Bench
from unbend.learning.loop.measurement import Measurement, shared
from unbend.learning.loop.wanted import Wanted
from unbend.learning.narrow_feedback import UNSEEN
from unbend.learning.result import TRACES, Evidence, Trace, held_out
from unbend.learning.selection.choosing import Selection
from unbend.learning.split import Split
from unbend.measure.blocks import each_rms, rms
from unbend.measure.loops import across_seam, has_seam
from unbend.models.model import Model
from unbend.signals import Samples


def checked(
    bench: Bench, signals: Sequence[Wanted], best: Selection, periodic: bool
) -> tuple[Selection, list[Measurement]]:
    """The model within the average limit, and its output for each signal."""
    model, made = within_average(best.model, signals[0].x, bench.average), list[Measurement]()
    for number, one in enumerate(signals, 1):
        purpose = "checking another signal" if made else "checking the model"
        drive = model.limited(one.x, periodic=periodic)
        made.append(bench.measure(drive, one.x, purpose, keep=len(signals) - number))
    return best._replace(model=model), made


def within_average(model: Model, x: Samples, average: Samples) -> Model:
    """The model, backed off at its input until its drive for `x` keeps the average limit.

    Scaling the drive instead would put the correction at the wrong amplitudes.
    """
    while True:
        excess = np.max([each_rms(model(x, periodic=p)) / average for p in (False, True)])
        if excess <= 1:
            return model
        model = model.at_gain(model.gain / (1.001 * float(excess)))


def bare(bench: Bench, amplifier: Amplifier, x: Samples, level: float, purpose: str) -> Measurement:
    """The device alone. It is predicted if no measurement is left."""
    if bench.left > 0:
        return bench.measure(level * x, x, purpose)
    drive = bench.permitted(level * x)
    return Measurement(0, x, drive, amplifier(drive), slice(0, x.shape[-1]), ())


def at_equal_power(bench: Bench, amplifier: Amplifier, linearized: Measurement) -> Measurement:
    """The bare device at the output power of `linearized`."""
    level = amplifier.level_for(linearized.x, rms(linearized.output), bench.peak)
    return bare(bench, amplifier, linearized.x, level, "alone, at equal power")


def evidence(
    signals: Sequence[Wanted],
    outputs: Sequence[Sequence[Measurement]],
    estimate: AmplifierEstimate,
    is_narrow: bool,
) -> Evidence:
    """On each signal in the user's order.

    Args:
        outputs: For each signal those of `TRACES`. Only the first has the device alone.
    """
    order = sorted(range(len(signals)), key=lambda n: signals[n].number)
    each = [_at_ports(signals[n].parts, outputs[n], estimate, is_narrow) for n in order]
    names = [f"Signal {signals[n].number}" * (len(order) > 1) for n in order]
    return together(each, names, [signals[n].channels for n in order], order.index(0))


def _at_ports(
    parts: Split, outputs: Sequence[Measurement], estimate: AmplifierEstimate, is_narrow: bool
) -> list[Evidence]:
    known, (*_, equal, own) = shared(*outputs), outputs
    # Ends that join are like all other samples, unless the plant starts from rest.
    index = np.arange(known.start + parts.guard, known.stop - parts.guard)
    if has_seam(own.x):
        index = across_seam(np.arange(known.start, known.stop))
    test = np.flatnonzero(np.isin(index, np.concatenate(parts.test)))
    traces = [
        Trace(name, "measured", made.output, UNSEEN if is_narrow else None)
        if made.number
        else Trace(name, "predicted", made.output)
        for name, made in zip(TRACES[-len(outputs) :], outputs, strict=True)
    ]
    if is_narrow:
        traces[-1] = replace(traces[-1], bounds=predicted(estimate, own.drive, 1.0, ()).bounds)

    def at(port: int) -> Evidence:
        def cut(samples: Samples) -> Samples:
            return np.atleast_2d(samples)[port, index]

        tested = held_out(*(cut(s)[test] for s in (own.x, equal.output, own.output)))
        return Evidence(cut(own.x), tuple(t.through(cut) for t in traces), tested, cut(own.drive))

    return [*map(at, range(len(own.ports)))]
