"""What aligning a capture yields."""

from dataclasses import dataclass, field
from typing import Literal

from unbend.captures.receiver import Receiver
from unbend.captures.sync.recording import Recording
from unbend.signals import Samples


@dataclass(frozen=True)
class Finding:
    """Something that was wrong with a capture, in words for its user."""

    kind: str
    severity: Literal["corrected", "warning"]
    message: str


@dataclass(frozen=True, eq=False)
class Aligned:
    """A stretch of the input and the output that it caused, so that y is about `gain` times x.

    Args:
        x: The input from index `start` on, untouched.
        y: The output in its own units, sample for sample.
        sample_rate: Of both, in Hz.
        receiver: What was undone. Only the magnitude of its gain is still in `y`.
        start: The index of `x[0]` in the input.
        delay: Input samples by which the output was late, at the input's first sample.
        lag: `delay`, plus the group delay that was left in as the device's own.
        frequency_offset: In Hz, or in cycles per sample where the rate is unknown.
        clock_offset_ppm: By how much the receiver's clock ran fast.
        repeats: Passes of the waveform that were averaged.
        noise_floor_db: Noise in one pass, relative to the output. Only repeats reveal it.
        findings: What was corrected, and what calls for a change on the bench.
        recording: The raw output, with all that is needed to correct it.
    """

    x: Samples
    y: Samples
    sample_rate: float | None
    receiver: Receiver
    start: int
    delay: float
    lag: float
    frequency_offset: float
    clock_offset_ppm: float
    repeats: int
    noise_floor_db: float | None
    findings: tuple[Finding, ...]
    recording: Recording = field(repr=False)

    @property
    def gain(self) -> float:
        """Output units for each input unit, by least squares."""
        return abs(self.receiver.gain)


def frequency_text(cycles: float, sample_rate: float | None) -> str:
    """A frequency given in cycles per sample, in Hz where the rate is known."""
    if sample_rate is None:
        return f"{cycles:.4g} cycles/sample"
    hertz = cycles * sample_rate
    units = ((1e9, "GHz"), (1e6, "MHz"), (1e3, "kHz"))
    unit, name = next((unit for unit in units if abs(hertz) >= unit[0]), (1, "Hz"))
    return f"{hertz / unit:.5g} {name}"
