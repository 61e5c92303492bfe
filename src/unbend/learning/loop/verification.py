"""Measuring trained models on the device, and the evidence for the one that is chosen."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from unbend.learning.amplifier.model import Amplifier
from unbend.learning.loop.bench import Bench
from unbend.learning.loop.measurement import Measurement, shared
from unbend.learning.loop.wanted import Wanted
from unbend.learning.result import Evidence, measured
from unbend.learning.selection.choosing import chosen
from unbend.learning.selection.search import TOLERANCE_DB
from unbend.learning.solvers.solution import Trained
from unbend.learning.split import Split, taken
from unbend.learning.task import Task
from unbend.measure.blocks import decibels, each_rms, energy, rms
from unbend.models.model import Model
from unbend.signals import Samples


class Verified(NamedTuple):
    """A model, its measurement, and the NMSE of that on the validation part."""

    trained: Trained
    model: Model
    measurement: Measurement
    error_db: float
    reason: str


def verified(
    bench: Bench, wanted: Wanted, task: Task, found: list[Trained], count: int, periodic: bool
) -> Verified:
    """The model that scores best, unless one of the next `count` - 1 measures better."""
    first, reason = chosen(task, found)
    ranked = sorted(found, key=lambda trained: (trained is not first, trained.score_db))
    checked: list[Verified] = []
    for trained in ranked[: max(min(count, bench.left), 1)]:
        if checked and not bench.left:
            break
        model = within_average(task.model(trained), wanted.x, bench.average)
        made = bench.measure(model(wanted.x, periodic=periodic), wanted.x, "checking a model")
        output, due = (
            taken(s, wanted.parts.validation) for s in (made.output, model.gain * made.x)
        )
        error_db = decibels(energy(output - due) / energy(due))
        reason = f": of {len(found)} models, the best in that." if checked else reason
        checked.append(Verified(trained, model, made, error_db, reason))
    lowest_db = min(one.error_db for one in checked)
    return next(one for one in checked if one.error_db <= lowest_db + TOLERANCE_DB)


def within_average(model: Model, x: Samples, average: Samples) -> Model:
    """The model, backed off at its input until its drive for `x` keeps the average limit.

    Scaling the drive instead would put the correction at the wrong amplitudes.
    """
    while True:
        excess = np.max([each_rms(model(x, periodic=p)) / average for p in (False, True)])
        if excess <= 1:
            return model
        model = model.at_gain(model.gain / (1.001 * float(excess)))


def at_equal_power(
    bench: Bench, amplifier: Amplifier, linearized: Measurement, keep: int
) -> Measurement:
    """The bare device at the output power of `linearized`."""
    x = linearized.x
    level = amplifier.level_for(x, rms(linearized.output), bench.peak)
    return bench.measure(level * x, x, "alone, at equal power", keep)


def evidence(
    parts: Split, outputs: tuple[Measurement | None, Measurement, Measurement], no_aclr: str | None
) -> list[Evidence]:
    """At each port, from the device alone if it was measured, at equal power, and linearized."""
    alone, equal, linearized = outputs
    known = shared(alone or equal, equal, linearized)
    # At the ends, a model and the device each lack the samples that came before.
    inner = range(known.start + parts.guard, known.stop - parts.guard)
    test = np.flatnonzero(np.isin(inner, np.concatenate(parts.test)))

    def at(bare: Measurement, backed_off: Measurement, own: Measurement) -> Evidence:
        signals = own.x, own.drive, bare.output, backed_off.output, own.output
        x, drive, first, second, third = (s[inner.start : inner.stop] for s in signals)
        found = measured(x, drive, first, second, third, test)
        traces = found.traces[alone is None :]
        return replace(found, traces=tuple(replace(t, no_aclr=no_aclr) for t in traces))

    return [*map(at, (alone or equal).ports, equal.ports, linearized.ports)]
