"""What aligning a capture yields."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from unbend.signals import Samples


@dataclass(frozen=True)
class Finding:
    """Something that was wrong with a capture, in words for its user."""

    kind: str
    severity: Literal["corrected", "warning"]
    message: str


@dataclass(frozen=True)
class Receiver:
    """What the receiver did to every sample alike. `dc` and `gain` are real for real signals."""

    mirrored: bool = False
    dc: complex = 0.0
    image: complex = 0.0
    gain: complex = 1.0

    def undo(self, raw: Samples) -> Samples:
        """Take out the mirror, DC offset, I/Q imbalance and gain, leaving about the input."""
        w = (np.conj(raw) if self.mirrored else raw) - self.dc
        return (w - self.image * np.conj(w)) / self.gain


@dataclass(frozen=True, eq=False)
class Aligned:
    """A stretch of the input, and the output that it caused."""

    x: Samples
    y: Samples
    sample_rate: float | None
    receiver: Receiver
    start: int = 0
    delay: float = 0.0
    frequency_offset: float = 0.0
    repeats: int = 1
    noise_floor_db: float | None = None
    findings: tuple[Finding, ...] = ()
