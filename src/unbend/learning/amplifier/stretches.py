"""Blocks of the captures as short loops, to which a port is fitted."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy import fft

from unbend.graph.ports import excerpt
from unbend.learning.records import BLOCK, Problem, Record, cut
from unbend.measure.blocks import around_peak
from unbend.measure.loops import FADE, faded, resized
from unbend.measure.welch import two_sided
from unbend.signals import Samples

MARGIN = 2 * FADE
"""Samples on each side of a block. In the outer half it fades, and in the inner filters settle."""
SIZE = BLOCK + 2 * MARGIN
FREQUENCY = fft.fftfreq(SIZE)


def densities(rows: Samples) -> Samples:
    """Each row's power spectrum around the peak, at each `FREQUENCY`. Its mean is the power."""
    loud = rows[:, around_peak(rows, 8 * BLOCK)]
    spectra = (two_sided(row, 1.0, min(256, len(row))).density for row in loud)
    return np.array([resized(fft.ifftshift(one), SIZE) for one in spectra])


class Stretches(NamedTuple):
    """The records' sources and targets, as (ports, blocks, samples).

    Args:
        counted: For each block, which samples count.
        known: Those that may be seen, which end before a held-out part begins.
        capture: For each block, the number of its record.
    """

    source: Samples
    target: Samples
    counted: Samples
    known: Samples
    capture: Samples

    @classmethod
    def of(cls, records: Sequence[Record], most: int) -> Self:
        """About `most` of the training samples, shared evenly between the records."""
        thinned = (Problem((r,)).thinned(max(most // len(records), 2 * BLOCK)) for r in records)
        pieces = [(n, p) for n, one in enumerate(thinned) for p in cut(one.training, BLOCK)]

        def blocks(side: str) -> Samples:
            starts = ((getattr(p.record, side), p.at.start - MARGIN) for _, p in pieces)
            return faded(np.stack([np.atleast_2d(excerpt(s, n, n + SIZE)) for s, n in starts], 1))

        index, lengths = np.arange(SIZE) - MARGIN, np.array([[len(p.at)] for _, p in pieces])
        counted = (index >= 0) & (index < lengths)
        known = (index >= -FADE) & (index < lengths + FADE)
        capture = np.array([number for number, _ in pieces])
        return cls(blocks("source"), blocks("target") * known, counted, known, capture)

    def density(self, rows: Samples, bins: int) -> Samples:
        """The power spectrum at each `FREQUENCY`, resolved into `bins`. Its mean is the power."""
        place = (np.arange(SIZE) - MARGIN + 0.5) / self.counted.sum(axis=1, keepdims=True)
        taper = np.sin(np.pi / 2 * np.clip(np.minimum(place, 1 - place) * 8, 0, 1)) ** 2
        power = (abs(fft.fft(rows * taper)) ** 2).sum(axis=0) / (taper**2).sum()
        kernel = np.hanning(2 * (SIZE // bins) + 1)
        return np.convolve(np.pad(power, SIZE // bins, "wrap"), kernel / kernel.sum(), "valid")
