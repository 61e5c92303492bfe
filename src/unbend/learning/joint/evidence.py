"""The evidence for a model with states or ports, which has to be run on whole signals."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from unbend.graph.ports import stacked
from unbend.learning.result import (
    ALONE,
    AT_EQUAL_POWER,
    LINEARIZED,
    Evidence,
    HeldOut,
    Trace,
)
from unbend.learning.split import Split, taken
from unbend.measure import nmse_db
from unbend.measure.blocks import rms
from unbend.measure.matching import best_gain, matched
from unbend.models.model import Model
from unbend.signals import Channel, Samples


def assess_rows(
    model: Model,
    device: Callable[[Samples], Samples],
    x: Samples,
    y: Samples,
    parts: Split,
    looped: bool = False,
) -> list[Evidence]:
    """The evidence at each port, where the `device` model predicts what a predistorter achieves.

    What that model misses of the capture is added to its predictions, so none is below the noise.
    """
    x, y, inner = np.atleast_2d(x), np.atleast_2d(y), slice(parts.guard, -parts.guard)

    def run(one: Callable[[Samples], Samples], rows: Samples) -> Samples:
        return np.atleast_2d(one(stacked(rows)))

    learned = partial(model.limited, periodic=looped)

    modelled, drive = run(device, x), None
    traces: list[tuple[str, Samples]]
    if model.role == "behavioral":
        traces, target, after = [("Device", y), ("Model", modelled)], y, modelled
    else:
        drive, target, after = run(learned, x), x, run(learned, y / model.gain)
        output, level = run(device, drive) + (y - modelled), 1.0
        for _ in range(4):
            level *= rms(output) / rms(run(device, level * x))
        traces = [(ALONE, y), (AT_EQUAL_POWER, run(device, level * x)), (LINEARIZED, output)]

    def at(port: int) -> Evidence:
        sent, received, wanted, got = (taken(s[port], parts.test) for s in (x, y, target, after))
        before = best_gain(received, sent) * sent if drive is None else matched(received, sent)
        own = (
            Trace(name, "predicted" if number else "measured", rows[port, inner])
            for number, (name, rows) in enumerate(traces)
        )
        held_out = HeldOut(sent, sent, wanted, before, got)
        return Evidence(
            x[port, inner], (*own,), held_out, None if drive is None else drive[port, inner]
        )

    return [*map(at, range(len(x)))]


def together(
    each: Sequence[Evidence],
    noun: str,
    channels: Sequence[Channel | None],
    shown: int | None = None,
) -> Evidence:
    """The evidence number `shown`, by default the worst, with all of them numbered beside it."""
    if len(each) == 1:
        return each[0]
    named = tuple(
        replace(evidence, name=f"{noun} {number}", channel=channel)
        for number, (evidence, channel) in enumerate(zip(each, channels, strict=True), 1)
    )
    worst = max(
        named, key=lambda evidence: nmse_db(evidence.held_out.after, evidence.held_out.target)
    )
    return replace(worst if shown is None else named[shown], each=named)
