"""Measuring trained models on the device, and the evidence for the one that is chosen."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from unbend.learning.loop.bench import Bench
from unbend.learning.loop.measurement import Measurement, shared
from unbend.learning.loop.ramp import level_for
from unbend.learning.result import Evidence, measured
from unbend.learning.selection.candidates import decide
from unbend.learning.solvers.solution import Trained
from unbend.learning.split import Split, taken
from unbend.learning.task import Task
from unbend.measure import TransferCurve, nmse_db
from unbend.measure.blocks import rms
from unbend.models.model import Model
from unbend.signals import Samples


class Verified(NamedTuple):
    """A model, its measurement, and the NMSE of that on the validation part."""

    trained: Trained
    model: Model
    measurement: Measurement
    error_db: float


def shortlist(found: list[Trained], count: int) -> list[Trained]:
    """The model that validation would choose, and then the best of the others."""
    first, _ = decide(found, [trained.validation_db for trained in found])
    others = sorted(found[:first] + found[first + 1 :], key=lambda trained: trained.validation_db)
    return [found[first], *others][:count]


def verify(bench: Bench, x: Samples, task: Task, trained: Trained, parts: Split) -> Verified:
    """Measure a model as it is to be returned, and keep a measurement for `at_equal_power`."""
    model = task.template.model(trained.equation.structure, trained.values)
    model = within_average(model, x, bench.average)
    measurement = bench.measure(model(x, periodic=task.looped), x, "checking a model", keep=1)
    output, wanted = (taken(s, parts.validation) for s in (measurement.output, x))
    error_db = nmse_db(output, model.gain * wanted)
    return Verified(trained, model, measurement, error_db)


def within_average(model: Model, x: Samples, average: float) -> Model:
    """The model, backed off at its input until its drive for `x` keeps the average limit.

    Scaling the drive instead would put the correction at the wrong amplitudes.
    """
    while (excess := max(rms(model(x, periodic=p)) for p in (False, True)) / average) > 1:
        model = model.at_gain(model.gain / (1.001 * excess))
    return model


def with_gain(model: Model, gain: float) -> Model:
    """The same predistorter, stated to have another gain."""
    return replace(model, conditions=replace(model.conditions, gain=gain))


def at_equal_power(bench: Bench, curve: TransferCurve, linearized: Measurement) -> Measurement:
    """The bare device at the output power of `linearized`."""
    x = linearized.x
    for made in bench.adopted:
        # 1 % in level moves third-order distortion by under 0.2 dB.
        if made.x is x and made.is_bare and abs(made.level / linearized.level - 1) < 0.01:
            return made
    return bench.measure(
        level_for(curve, x, rms(linearized.output)) * x, x, "alone, at equal power"
    )


def evidence(
    parts: Split,
    alone: Measurement,
    equal: Measurement,
    linearized: Measurement,
    no_aclr: str | None,
) -> Evidence:
    known = shared(alone, equal, linearized)
    # At the ends, a model and the device each lack the samples that came before.
    inner = range(known.start + parts.guard, known.stop - parts.guard)
    test = np.flatnonzero(np.isin(inner, np.concatenate(parts.test)))
    signals = linearized.x, linearized.drive, alone.output, equal.output, linearized.output
    x, drive, bare, backed_off, output = (s[inner.start : inner.stop] for s in signals)
    found = measured(x, drive, bare, backed_off, output, test)
    return replace(found, traces=tuple(replace(t, no_aclr=no_aclr) for t in found.traces))
