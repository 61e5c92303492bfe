"""Measuring trained models on the device, and the evidence for the one that is chosen."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from unbend.learning.amplifier.model import Amplifier
from unbend.learning.evaluation.evidence import together
from unbend.learning.loop.bench import Bench
from unbend.learning.loop.measurement import Measurement, shared
from unbend.learning.loop.wanted import Wanted
from unbend.learning.result import Evidence, measured
from unbend.learning.selection.choosing import Selection
from unbend.learning.selection.search import TOLERANCE_DB
from unbend.learning.split import Split, taken
from unbend.measure.blocks import decibels, each_rms, energy, rms
from unbend.models.model import Model
from unbend.signals import Samples

VERIFIED = 3
"""Models that are measured, if the measurements allow."""


class Verified(NamedTuple):
    """A model, its measurement, and the NMSE of that on the validation part."""

    selection: Selection
    measurement: Measurement
    error_db: float


def verified(bench: Bench, wanted: Wanted, best: Selection, count: int, periodic: bool) -> Verified:
    """The model that scores `best`, unless one of the next `count` - 1 measures better."""
    ranked = sorted(best.found, key=lambda t: (t is not best.trained, t.score_db))
    checked: list[Verified] = []
    for trained in ranked[: max(min(count, bench.left), 1)]:
        if checked and not bench.left:
            break
        model = within_average(best.task.model(trained), wanted.x, bench.average)
        made = bench.measure(model(wanted.x, periodic=periodic), wanted.x, "checking a model")
        output, due = (
            taken(s, wanted.parts.validation) for s in (made.output, model.gain * made.x)
        )
        reason = f": of {len(ranked)} models, the best in that." if checked else best.reason
        selection = best._replace(trained=trained, model=model, reason=reason)
        checked.append(Verified(selection, made, decibels(energy(output - due) / energy(due))))
    lowest_db = min(one.error_db for one in checked)
    return next(one for one in checked if one.error_db <= lowest_db + TOLERANCE_DB)


def checked_on_each(
    bench: Bench, signals: Sequence[Wanted], best: Selection, periodic: bool
) -> tuple[Selection, list[Measurement]]:
    """The model that does best on the first signal, and its output for each."""
    with bench.keeping(len(signals) - 1):
        best, own, _ = verified(bench, signals[0], best, VERIFIED, periodic)
    made = [own]
    for other in signals[1:]:
        drive, keep = best.model.limited(other.x, periodic=periodic), len(signals) - len(made) - 1
        made.append(bench.measure(drive, other.x, "checking another signal", keep))
    return best, made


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
    signals: Sequence[Wanted],
    alone: Measurement,
    equal: Sequence[Measurement],
    linearized: Sequence[Measurement],
    no_aclr: str | None,
) -> Evidence:
    """On each signal in the user's order. Only the first was measured `alone` at its own level."""
    order = sorted(range(len(signals)), key=lambda n: signals[n].number)
    each = [
        _at_ports(signals[n].parts, None if n else alone, equal[n], linearized[n], no_aclr)
        for n in order
    ]
    names = [f"Signal {signals[n].number}" * (len(order) > 1) for n in order]
    return together(each, names, [signals[n].channels for n in order], order.index(0))


def _at_ports(
    parts: Split,
    alone: Measurement | None,
    equal: Measurement,
    linearized: Measurement,
    no_aclr: str | None,
) -> list[Evidence]:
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
