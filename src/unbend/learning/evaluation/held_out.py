"""The evidence for a model that was learned from one capture."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from unbend.captures import Aligned
from unbend.learning.device.stretches import faded
from unbend.learning.result import Evidence, HeldOut, Trace
from unbend.learning.split import Split, taken
from unbend.measure.blocks import around_peak
from unbend.measure.matching import matched
from unbend.measure.radio import within
from unbend.models.ann import ANN
from unbend.models.model import Model
from unbend.signals import Samples

_STRETCHES, _STRETCH = 32, 1 << 15

Outputs = Callable[[Model, Samples, Samples], tuple[Trace, ...]]
"""A device's outputs without a predistorter and with it, from a capture's input and output."""


def assess(model: Model, aligned: Aligned, parts: Split, outputs: Outputs | None) -> Evidence:
    """Run `model` on the whole capture and on its test part. A predistorter needs `outputs`."""
    x, y = _covering(aligned.x, aligned.y)
    sent, received = taken(aligned.x, parts.test), taken(aligned.y, parts.test)
    before, drive = matched(received, sent), None
    traces: tuple[Trace, ...]
    if model.role == "behavioral":
        traces = Trace("Device", "measured", y), Trace("Model", "predicted", model.limited(x))
        after = parts.tested(model.limited, aligned.x)
        held_out = HeldOut(sent, sent, received, aligned.gain * sent, after)
    elif outputs is None:
        bare = replace(model, receiver=None)  # which aligning has already undone

        def equalized(samples: Samples) -> Samples:
            return bare.limited(samples / aligned.gain)

        traces = (
            Trace("Received", "measured", y),
            Trace("Equalized", "measured", equalized(y) * aligned.gain),
        )
        held_out = HeldOut(
            sent, received / aligned.gain, sent, before, parts.tested(equalized, aligned.y)
        )
    else:
        traces, drive = outputs(model, x, y), model.limited(x, periodic=True)
        heard = aligned.y
        if not isinstance(model.structure, ANN):  # which learned the harmonics too
            heard = within(model.conditions.radio_band(model.is_complex), heard)
        inverse = replace(model, cfr=None)
        after = parts.tested(lambda samples: inverse.limited(samples / model.gain), heard)
        held_out = HeldOut(sent, sent, sent, before, after)
    # At the ends, a model and the device each lack the samples that came before.
    inner = slice(parts.guard, -parts.guard)
    traces = tuple(replace(trace, samples=trace.samples[inner]) for trace in traces)
    return Evidence(x[inner], traces, held_out, None if drive is None else drive[inner])


def _covering(x: Samples, y: Samples) -> tuple[Samples, Samples]:
    """The whole capture or, of a very long one, evenly spread stretches that include its peak."""
    if len(x) <= _STRETCHES * _STRETCH:
        return x, y
    starts, highest = (
        np.linspace(0, len(x) - _STRETCH, _STRETCHES).astype(int),
        around_peak(x, _STRETCH),
    )
    starts[abs(starts - highest.start).argmin()] = highest.start
    index = starts[:, None] + np.arange(_STRETCH)
    return faded(x[index]).ravel(), faded(y[index]).ravel()
