"""The drive that makes a `Device` put out a wanted signal."""

import numpy as np

from unbend.learning.device.model import Device, filtered
from unbend.measure.blocks import limited
from unbend.signals import Samples

_ROUNDS = 8
_DAMPING = 0.01
"""Where the curve's slope is under a tenth of its gain, more drive buys next to nothing."""


def ideal_drive(device: Device, wanted: Samples, peak: float) -> Samples:
    """The drive, of at most `peak`, by Newton's steps for each sample between the two filters."""
    size = wanted.shape[-1]
    goal = filtered(wanted, _inverse(device.output_response(size)) / device.gain)
    undo = _inverse(device.input_response(size))
    # Starting from the highest gain keeps to the lower branch of a curve that turns over.
    a, b = device.derivatives(np.linspace(0.03, 0.5, 16).astype(wanted.dtype) * device.top)
    gain = (a - b)[abs(a - b).argmax()]
    drive = limited(filtered(goal, undo) / gain, peak)
    for _ in range(_ROUNDS):
        u = device.inner(drive)
        (a, b), error = device.derivatives(u), goal - device.bent(u)
        pull = a.conj() * error + b * error.conj()
        own, mirrored = abs(a) ** 2 + abs(b) ** 2 + _DAMPING * abs(gain) ** 2, 2 * a.conj() * b
        step = (own * pull - mirrored * pull.conj()) / (own**2 - abs(mirrored) ** 2)
        drive = limited(drive + filtered(step, undo), peak)
    return drive


def _inverse(response: Samples) -> Samples:
    """A notch is lifted by at most 13 dB, so that no power is wasted in it."""
    return response.conj() / np.maximum(abs(response) ** 2, 0.05)
