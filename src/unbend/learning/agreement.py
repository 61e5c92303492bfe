"""Bringing captures of one device to one delay and one phase, or naming the one that differs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from unbend.captures import Finding
from unbend.captures.sync.recording import Curve, Recording
from unbend.errors import UnbendError
from unbend.learning.amplifier.layout import Layout
from unbend.learning.pairs import Pair
from unbend.learning.records import Record
from unbend.learning.regression import Sampled, left, solved
from unbend.measure.blocks import decibels, energy
from unbend.signals import Samples

_ROWS = 3072
LOAD_DB = 2.0
"""The most that heat, traps and bias move an amplifier's gain when its load changes."""
_ALIKE, _WORSE = 10**-4.1, 3.0
"""One model of two captures may miss this much of them, or so many times what one each does.

Two stretches of one measured amplifier lose 0.3 dB at most, and two amplifiers 5.7 dB or more.
"""


class Offset(NamedTuple):
    """A record's target against the first record's, for the same source.

    Alignment takes out each one's mean phase, and with it some of the device's own AM/PM.

    Args:
        together: The relative error of one small model of both.
        apart: That of one model for each.
    """

    gain: complex = 1.0
    lag: float = 0.0
    together: float = 0.0
    apart: float = 0.0

    def undone(self, y: Samples) -> Samples:
        """`y` without this delay, gain and phase."""
        moved = Recording(y, np.iscomplexobj(y), delay=Curve(self.lag)).read(0, len(y))
        return (moved / self.gain).astype(y.dtype)

    @property
    def gain_db(self) -> float:
        return 2 * decibels(abs(self.gain))

    @property
    def discord(self) -> float:
        """Above 1, the two cannot be of one device."""
        return max(abs(self.gain_db) / LOAD_DB, self.together / max(_ALIKE, _WORSE * self.apart))

    @property
    def cause(self) -> str:
        if abs(self.gain_db) > LOAD_DB:
            return (
                f"Its gain is {abs(self.gain_db):.1f} dB from the other's at the same drive, so "
                "its units or its attenuation differ. Keep the receiver's gain fixed, and do not "
                "normalise each file by itself."
            )
        return (
            f"One model of both reaches {decibels(self.together):.0f} dB, and one of each "
            f"{decibels(self.apart):.0f} dB, so it is of another device, bias or carrier. Fit it "
            "by itself."
        )


def agreed(
    pairs: Sequence[Pair], records: Sequence[Record], layout: Layout, move: bool
) -> list[Pair]:
    """The pairs with the first one's gain and delay, unless one is of another device."""
    each = [_port_offsets(pairs, records, layout, port) for port in range(len(layout.neighbours))]
    moved = [pairs[0]]
    for pair, record, *offsets in list(zip(pairs, records, *each, strict=True))[1:]:
        change = np.array([*map(Offset.undone, offsets, record.target)]) - record.target
        db = max((offset.gain_db for offset in offsets), key=abs)
        text = f"Its gain is {db:+.2f} dB from capture {pairs[0].number}'s, which was taken out."
        told = [Finding("gain between captures", "corrected", text)] * (abs(db) > 0.05)
        y = pair.y + layout.outward(change, pair.y, layout.gain)
        moved.append(replace(pair, y=y, findings=(*pair.findings, *told)) if move else pair)
    return moved


def _port_offsets(
    pairs: Sequence[Pair], records: Sequence[Record], layout: Layout, port: int
) -> list[Offset]:
    samples = [Sampled(record, _ROWS, port) for record in records]
    terms = [np.vstack([s.plain, s.state_terms(*layout.memory)]) for s in samples]

    def against(first: int) -> list[Offset]:
        each = zip(samples, terms, (record.target[port] for record in records), strict=True)
        return [
            Offset() if n == first else _compared(samples[first], terms[first], *own)
            for n, own in enumerate(each)
        ]

    found = against(0)
    other = max(range(len(found)), key=lambda number: found[number].discord)
    if found[other].discord <= 1:
        return found
    # Of the two, the one that differs is further from the rest.
    rest, both = set(range(len(found))) - {0, other}, {other: against(other), 0: found}
    odd, usual = (
        pairs[n] for n in sorted(both, key=lambda n: -sum(both[n][k].discord for k in rest))
    )
    raise UnbendError(f"{odd.name} disagrees with {usual.name.lower()}. {found[other].cause}")


def _compared(
    first: Sampled, first_terms: Samples, other: Sampled, terms: Samples, y: Samples
) -> Offset:
    at, sizes = other.index, [energy(s.target) ** 0.5 for s in (first, other)]
    is_complex = np.iscomplexobj(y)
    early, late = (
        Recording(y, is_complex, delay=Curve(lag)).read(0, len(y))[at] for lag in (0.25, -0.25)
    )
    # Its samples at any gain and small lag are a mix of these: y, its slope and its curvature.
    shapes = np.array([y[at], 2 * (early - late), 16 * (early + late - 2 * y[at])]) / sizes[1]
    both = np.hstack([first_terms / sizes[0], terms / sizes[1]])
    known = np.append(first.target / sizes[0], np.zeros(len(at)))
    rest = left(both, np.vstack([known, np.pad(shapes, ((0, 0), (len(first.target), 0)))]))
    mix = -solved(rest[1:], rest[0])
    together = energy(rest[0] + mix @ rest[1:]) / 2
    own = zip((first_terms, terms), (first, other), sizes, strict=True)
    apart = np.mean([energy(left(rows, s.target)) / size**2 for rows, s, size in own])
    gain = complex(1 / mix[0])
    lag = float((mix[1] / mix[0]).real)
    return Offset(gain if is_complex else gain.real, lag, together, float(apart))
