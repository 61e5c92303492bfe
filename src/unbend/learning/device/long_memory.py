"""A device whose states move a gain ahead of it, as traps do, and one behind it, as heat does.

y = (1 + b . s) device((1 + a . s) x),    where s are the states of x, less their usual values
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from unbend.learning.device.identification import Identified, identify
from unbend.learning.device.inversion import ideal_drive
from unbend.learning.evaluation.prediction import in_blocks
from unbend.learning.records import Record
from unbend.learning.selection.sampled import Sampled, levels, solved
from unbend.learning.selection.states import Memory
from unbend.learning.split import Part
from unbend.measure.blocks import limited, peak
from unbend.signals import Samples

_ROWS, _NUDGE = 1 << 13, 0.01
_ROUNDS = 4
"""A state moves the gain by a tenth or so, and each round leaves about that much of the error."""


@dataclass(frozen=True, eq=False)
class Remembering:
    """The states count the input's power in `unit` squared. `ahead` is a, and `behind` is b."""

    memory: Memory
    unit: float
    usual: Samples
    ahead: Samples
    behind: Samples
    found: Identified

    @classmethod
    def of(cls, captures: Sequence[Record], spans: Part, memory: Memory) -> Self:
        """From records of input and output. `spans` count through all of them, end to end."""
        unit = max(peak(record.source) for record in captures)
        records = [replace(record, source=record.source / unit) for record in captures]
        each = [levels(r.source, *memory, slice(None)) for r in records]
        x, y = (np.concatenate([getattr(r, s) for r in captures]) for s in ("source", "target"))
        usual = np.average(np.hstack(each), axis=1, weights=np.abs(x) ** 2)[:, None]
        s, sampled = np.hstack(each) - usual, Sampled(records, _ROWS)
        ahead, behind = _gains(sampled, [own - usual for own in each])
        found = identify(x * (1 + ahead @ s), y / (1 + behind @ s), spans)
        return cls(memory, unit, usual, ahead, behind, found)

    def __call__(self, x: Samples) -> Samples:
        ahead, behind = self._factors(x)
        return behind * in_blocks(self.found.device, ahead * x)

    def drive(self, wanted: Samples, highest: float) -> Samples:
        """The drive, of at most `highest`, for which the device puts out `wanted`."""
        drive = wanted / self.found.device.gain
        for _ in range(_ROUNDS):
            ahead, behind = self._factors(drive)
            inverse = partial(ideal_drive, self.found.device, peak=highest * peak(ahead))
            drive = limited(in_blocks(inverse, wanted / behind) / ahead, highest)
        return drive

    def _factors(self, x: Samples) -> tuple[Samples, Samples]:
        s = levels(x / self.unit, *self.memory, slice(None)) - self.usual
        return 1 + self.ahead @ s, 1 + self.behind @ s


def _gains(sampled: Sampled, states: Sequence[Samples]) -> tuple[Samples, Samples]:
    """a and b, by Gauss-Newton steps beside a small model of the rest."""
    count, records = len(states[0]), sampled.records
    ahead, behind = np.zeros((2, count), complex)

    def terms(a: Samples) -> Samples:
        pairs = zip(records, states, strict=True)
        return Sampled([replace(r, source=r.source * (1 + a @ s)) for r, s in pairs], _ROWS).plain

    s = np.hstack([own[:, at] for own, at in zip(states, sampled.index, strict=True)])
    for _ in range(_ROUNDS - 1):
        plain, target = terms(ahead), sampled.target / (1 + behind @ s)
        weights = solved(plain, target)
        y = weights @ plain
        louder = [(weights @ terms(ahead + _NUDGE * one) - y) / _NUDGE for one in np.eye(count)]
        # A turn of the phase is the same on either side, so it is put behind.
        moves = np.vstack([louder, s * y, 1j * s * y, target])
        moves -= solved(plain, moves) @ plain
        step = solved(moves[:-1].view(float), moves[-1].view(float)).reshape(3, count)
        ahead, behind = ahead + step[0], behind + step[1] + 1j * step[2]
    return ahead, behind
