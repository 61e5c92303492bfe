"""What a blind receiver found and what it cannot know, in words for its user."""

import math

from unbend.captures.blind.leakage import DRIVES_DB
from unbend.captures.blind.lock import Lock
from unbend.captures.blind.signature import Signature

_NOTICEABLE_DB = 0.5
"""The level of one frame varies by less with the data that it carries."""


def found(known: Signature, lock: Lock | None) -> str:
    """The state at the end of a recording, beside the one that was learned."""
    if lock is None:
        return (
            "The blind receiver found no signal, or too few samples of one, and assumed the "
            "receiver's state at the time of the fit. Record more, or give --reference."
        )
    gain_db, level_db = (20 * math.log10(v) for v in (1 / lock.level, lock.rms / known.rms))
    drive_db = level_db - gain_db
    parts = [f"a gain of {gain_db:+.2f} dB"]
    if drive_db < DRIVES_DB[2]:
        parts = ["a link that is as good as linear, so that its gain is unknown"]
    elif abs(drive_db) > _NOTICEABLE_DB:
        parts.append(f"another drive, which moves the link's output by {drive_db:+.1f} dB")
    if lock.dc != complex(*known.mean):
        parts.append(f"a DC offset of {lock.dc:.3g}")
    if known.corners is not None:
        degrees = math.remainder(math.degrees(lock.carrier.value), 360)
        parts.append(f"a carrier phase of {degrees:+.1f} degrees")
    if known.clock:
        parts.append(f"a delay of {lock.delay.value:.2f} samples")
    return f"Beside the fit, the blind receiver found {', '.join(parts)}."


def unresolved(known: Signature, is_complex: bool) -> str:
    """What no recording of this signal shows."""
    parts = []
    if known.trim is None:
        parts.append("cannot tell a change of drive from one of loss, and takes it for loss")
    if known.corners is not None:
        parts.append("cannot tell the constellation's quarter turns apart, and takes the nearest")
    elif is_complex:
        parts.append("leaves the carrier phase to the demodulator")
    if known.clock:
        parts.append("cannot count whole symbols of delay")
    else:
        parts.append("leaves the delay to the demodulator")
    return f"The blind receiver {'; it '.join(parts)}."


def required(known: Signature) -> str:
    """What a design without the blind receiver must supply."""
    parts = [
        f"its mean to {complex(*known.mean):.4g}",
        f"the link's gain to that of the fit (an RMS value of {known.rms:.4g} at the same drive)",
    ]
    if known.image or known.corners is not None:
        parts.append("the carrier phase to that of the fit")
    if known.clock:
        parts.append(f"the symbols onto one sample in {known.clock[0]}, as they were sent")
    return (
        "This equalizer's blind receiver is not exported. Ahead of the input, the design must "
        f"bring {'; '.join(parts)}."
    ).replace("+0j", "")
