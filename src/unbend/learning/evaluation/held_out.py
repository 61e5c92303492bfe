"""The evidence for a model that was learned from one capture."""

from dataclasses import replace

from unbend.captures import Aligned
from unbend.learning.evaluation.prediction import backed_off, predistorted
from unbend.learning.result import ALONE, Evidence, Trace
from unbend.learning.split import Split
from unbend.measure import TransferCurve
from unbend.measure.blocks import rms
from unbend.measure.matching import matched
from unbend.models.model import Model


def assess(model: Model, aligned: Aligned, parts: Split, curve: TransferCurve | None) -> Evidence:
    """Run `model` on the test part. A predistorter comes with its device's `curve`."""
    around, inside = parts.around_test
    x, y = aligned.x[around], aligned.y[around]
    sent, received = x[inside], y[inside]
    if model.role == "behavioral":
        output = model.limited(x)[inside]
        traces = Trace("Device", "measured", received), Trace("Model", "held-out", output)
        return Evidence(sent, traces, sent, received, aligned.gain * sent, output)
    before = matched(received, sent)
    if model.receiver is not None:
        # Aligning has already undone the receiver.
        after = replace(model, receiver=None).limited(y / aligned.gain)[inside]
        equalized = Trace("Equalized", "held-out", after * aligned.gain)
        traces = Trace("Received", "measured", received), equalized
        return Evidence(sent, traces, received / aligned.gain, sent, before, after)
    assert model.gain is not None and curve is not None
    linear = predistorted(model, aligned, parts, curve)
    alone = Trace(ALONE, "measured", received)
    equal = backed_off(model, aligned, parts, rms(linear.samples))
    after, drive = (model.limited(s)[inside] for s in (y / model.gain, x))
    return Evidence(sent, (alone, equal, linear), sent, sent, before, after, drive)
