"""How a transmitter's signals reach its ports."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from unbend.learning.amplifier.path import Surroundings
from unbend.learning.selection.states import NO_MEMORY, LongTermMemory
from unbend.learning.split import Part
from unbend.measure.radio import RadioBand
from unbend.options import PortKind
from unbend.signals import Samples


@dataclass(frozen=True)
class Layout:
    """One port of complex samples with no states is the plain case.

    Args:
        unit: The drive that counts as 1. `gain` is the output for each unit of drive.
        radio: The band of real passband samples, whose envelope the amplifier gets.
        neighbours: For each port, the others that act on it.
    """

    unit: float
    gain: float
    radio: RadioBand | None = None
    memory: LongTermMemory = NO_MEMORY
    kind: PortKind | None = None
    neighbours: Sequence[Sequence[int]] = ((),)

    @property
    def step(self) -> int:
        """The captures' samples for each of the amplifier's."""
        return self.radio.step if self.radio else 1

    def inward(self, samples: Samples, gain: float = 1.0) -> Samples:
        """A row for each port, in the amplifier's own units."""
        rows = np.atleast_2d(self.radio.down(samples) if self.radio else samples)
        single = np.empty(rows.shape, np.complex64 if np.iscomplexobj(rows) else np.float32)
        return np.multiply(rows, 1 / (self.unit * gain), out=single, casting="same_kind")

    def outward(self, rows: Samples, like: Samples, gain: float = 1.0) -> Samples:
        """What `inward` would make these `rows` of, in the shape of `like`."""
        samples = self.radio.up(rows[0], len(like)) if self.radio else rows.reshape(like.shape)
        return samples * (self.unit * gain)

    def spans(self, part: Part) -> Part:
        return tuple(range(-(span.start // -self.step), span.stop // self.step) for span in part)

    def around(self, port: int, rows: Samples) -> Surroundings:
        """From the rows of all ports' drives, and then of the states' levels."""
        others, states = rows[[*self.neighbours[port]]], rows[len(self.neighbours) :].real
        bands, drives = (others if self.kind == kind else rows[:0] for kind in ("bands", "array"))
        return Surroundings(states, bands, drives)
