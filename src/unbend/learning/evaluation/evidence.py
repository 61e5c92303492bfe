"""The evidence for a model that was learned from captures."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from unbend.learning.amplifier.identification import AmplifierEstimate
from unbend.learning.data_set import DataSet
from unbend.learning.evaluation.prediction import predicted
from unbend.learning.narrow_feedback import UNSEEN
from unbend.learning.pairs import Pair, port_names
from unbend.learning.result import ALONE, AT_EQUAL_POWER, LINEARIZED, Evidence, HeldOut, Trace
from unbend.learning.split import taken
from unbend.measure import nmse_db
from unbend.measure.blocks import around_peak, rms
from unbend.measure.loops import faded
from unbend.measure.matching import best_gain, matched
from unbend.measure.radio import within
from unbend.models.model import Model
from unbend.signals import Channel, Samples

_STRETCHES, _STRETCH = 32, 1 << 15


def assess(
    model: Model, data: DataSet, pair: Pair, estimate: AmplifierEstimate | None
) -> list[Evidence]:
    """At each port, over the whole pair and its test part. A predistorter needs an `estimate`."""
    parts, layout = pair.parts, data.layout
    periodic = layout.memory.looped and bool(estimate or layout.memory.states)
    x, y = pair.signal, pair.y if pair.is_bare else pair.signal
    x, y = (x, y) if model.wiring.states else _covering(x, y)
    sent, received, drive = taken(pair.x, parts.test), taken(pair.y, parts.test), None

    def tested(run: Model, samples: Samples, gain: float = 1.0) -> Samples:
        if model.wiring.states:  # which depend on all that came before
            return taken(run.limited(samples / gain, periodic=periodic), parts.test)
        return parts.tested(lambda stretch: run.limited(stretch / gain), samples)

    source, target = sent, sent
    if estimate:
        rate, drive = model.sample_rate or 1.0, model.limited(x, periodic=periodic)
        output, why, bounds = predicted(estimate, drive, rate, pair.channels)
        level = estimate.amplifier.level_for(x, rms(output))
        traces = [
            Trace(ALONE, "measured", y, UNSEEN if data.is_narrow else None)
            if pair.is_bare
            else Trace(ALONE, "predicted", predicted(estimate, x, rate, ()).output),
            Trace(AT_EQUAL_POWER, "predicted", predicted(estimate, level * x, rate, ()).output),
            Trace(LINEARIZED, "predicted", output, why, bounds),
        ]
        after = tested(replace(model, cfr=None), within(layout.radio, pair.y), model.gain)
    elif model.role == "behavioral":
        modelled = model.limited(x, periodic=periodic)
        traces = [Trace("Device", "measured", y), Trace("Model", "predicted", modelled)]
        target, after = received, tested(model, pair.x)
    else:
        bare, gain = replace(model, receiver=None), pair.aligned[0].gain  # aligning undid it
        equalized = bare.limited(y / gain) * gain
        traces = [Trace("Received", "measured", y), Trace("Equalized", "measured", equalized)]
        source, after = received / gain, tested(bare, pair.y, gain)

    def at(port: int) -> Evidence:
        def row(samples: Samples) -> Samples:
            return np.atleast_2d(samples)[port]

        def inner(samples: Samples) -> Samples:
            """At the ends, a model and the device each lack the samples that came before."""
            return row(samples)[parts.guard : -parts.guard]

        own, heard = row(sent), row(received)
        before = best_gain(heard, own) * own if target is received else matched(heard, own)
        return Evidence(
            inner(x),
            tuple(trace.through(inner) for trace in traces),
            HeldOut(own, row(source), row(target), before, row(after)),
            None if drive is None else inner(drive),
        )

    return [*map(at, range(len(pair.channels)))]


def together(
    each: Sequence[Sequence[Evidence]],
    names: Sequence[str],
    channels: Sequence[Sequence[Channel | None]],
    shown: int = 0,
) -> Evidence:
    """That of the worst port of signal number `shown`, with all signals and ports beside it."""
    if len(each) == len(each[0]) == 1:
        return each[0][0]
    named = [
        [
            replace(evidence, name=", ".join(filter(None, [name, port])), channel=channel)
            for evidence, port, channel in zip(ports, port_names(len(ports)), own, strict=True)
        ]
        for ports, name, own in zip(each, names, channels, strict=True)
    ]
    worst = max(named[shown], key=lambda one: nmse_db(one.held_out.after, one.held_out.target))
    return replace(worst, each=tuple(one for ports in named for one in ports))


def _covering(x: Samples, y: Samples) -> tuple[Samples, Samples]:
    """The whole capture or, of a very long one, evenly spread stretches that include its peak."""
    if (length := x.shape[-1]) <= _STRETCHES * _STRETCH:
        return x, y
    starts = np.linspace(0, length - _STRETCH, _STRETCHES).astype(int)
    highest = around_peak(x, _STRETCH).start
    starts[abs(starts - highest).argmin()] = highest
    index = starts[:, None] + np.arange(_STRETCH)
    x, y = (faded(s[..., index]).reshape(*s.shape[:-1], -1) for s in (x, y))
    return x, y
