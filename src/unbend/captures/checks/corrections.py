"""The corrections that were made, in words."""

import cmath
import math
from collections.abc import Iterator

import numpy as np

from unbend.captures.result import Aligned, Finding, frequency_text
from unbend.measure import power_db
from unbend.measure.blocks import decibels


def corrections(aligned: Aligned, idle: float) -> list[Finding]:
    """One finding for each impairment that alignment took out."""
    found = [*_timing(aligned), *_receiver(aligned)]
    if aligned.repeats > 1 and aligned.noise_floor_db is not None:
        floor = aligned.noise_floor_db
        text = (
            f"{aligned.repeats} passes of the waveform were averaged. The noise floor is "
            f"{floor:.1f} dB in one and {floor - decibels(aligned.repeats):.1f} dB in their mean."
        )
        found.append(("repeats", text))
    if idle > 0.02:
        found.append(("idle", f"The input is idle {idle:.0%} of the time, which no estimate used."))
    return [Finding(kind, "corrected", message) for kind, message in found]


def _timing(aligned: Aligned) -> Iterator[tuple[str, str]]:
    recording, rate = aligned.recording, aligned.sample_rate
    if aligned.delay:
        size = f"{abs(aligned.delay):,.3f}".removesuffix(".000")
        way = "late" if aligned.delay > 0 else "early"
        yield "delay", f"The output was {size} sample{'' if size == '1' else 's'} {way}."
    if recording.ratio != 1:
        yield (
            "sample rate",
            f"The output was resampled from {recording.ratio:.7g} times the input's rate.",
        )
    turns = abs(recording.frequency) * len(recording.raw)
    if turns > np.ptp(np.append(recording.phase.wander, 0)):
        offset = frequency_text(recording.frequency * recording.step, rate)
        if recording.one_sided:
            yield "frequency", f"The output was real, at an IF of {offset.lstrip('-')}."
        else:
            yield "frequency", f"The output was off in frequency by {offset}."
    if recording.phase.knots.size:
        degrees = 360 * np.ptp(recording.phase.wander)
        yield "phase drift", f"The phase wandered over {degrees:.3g} degrees."
    if not recording.delay.constant:
        text = f"The receiver's clock was off by {aligned.clock_offset_ppm:+.3g} ppm"
        if recording.delay.knots.size:
            text += f", and the delay wandered over {np.ptp(recording.delay.wander):.2g} samples"
        yield "clock drift", f"{text}."


def _receiver(aligned: Aligned) -> Iterator[tuple[str, str]]:
    receiver = aligned.receiver
    if receiver.mirrored:
        yield "mirror", "The output's spectrum was mirrored, as when I and Q are swapped."
    if receiver.dc:
        level = decibels(abs(receiver.dc) ** 2) - power_db(
            aligned.y[:: 1 + len(aligned.y) // 65536]
        )
        yield (
            "dc",
            f"A DC offset of {level:.1f} dB relative to the output was taken as the receiver's.",
        )
    if receiver.image:
        level = decibels(abs(receiver.image) ** 2)
        yield (
            "image",
            f"An I/Q imbalance with an image at {level:.1f} dB was taken as the receiver's.",
        )
    degrees = math.degrees(cmath.phase(receiver.gain))
    if not aligned.recording.is_complex and degrees:
        yield "phase", "The output was inverted."
    elif abs(degrees) >= 0.5 and aligned.recording.phase.constant:
        yield "phase", f"The output was turned by {degrees:.1f} degrees."
