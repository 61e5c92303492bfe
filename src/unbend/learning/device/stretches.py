"""Blocks of a capture as short loops, on which filters are products of spectra."""

from typing import NamedTuple, Self

import numpy as np
from scipy import fft

from unbend.graph.ports import excerpt
from unbend.learning.records import BLOCK, Spans, cut
from unbend.signals import Samples

MARGIN = 128
"""Samples on each side of a block. In the outer half it fades, and in the inner filters settle."""
SIZE = BLOCK + 2 * MARGIN
FREQUENCY = fft.fftfreq(SIZE)


def at_lines(values: Samples, size: int) -> Samples:
    """`values` at each `FREQUENCY`, for the spectral lines of a loop of `size` samples."""
    return np.interp(fft.fftfreq(size), FREQUENCY, values, period=1)


def faded(x: Samples) -> Samples:
    """`x` with ends that join into a loop with no jump."""
    index = np.arange(x.shape[-1])
    inside = np.minimum(np.minimum(index, len(index) - index) / (MARGIN / 2), 1)
    return x * (np.sin(np.pi / 2 * inside) ** 2).astype(np.float32)


class Stretches(NamedTuple):
    """A row of the input and one of the output for each block, and which samples count."""

    x: Samples
    y: Samples
    counted: Samples

    @classmethod
    def of(cls, spans: Spans) -> Self:
        pieces = cut(spans, BLOCK)
        starts = [piece.at.start - MARGIN for piece in pieces]
        x, y = np.swapaxes(
            [
                [excerpt(s, at, at + SIZE) for s in (piece.record.source, piece.record.target)]
                for piece, at in zip(pieces, starts, strict=True)
            ],
            0,
            1,
        )
        index, lengths = np.arange(SIZE) - MARGIN, np.array([[len(p.at)] for p in pieces])
        return cls(faded(x), faded(y), (index >= 0) & (index < lengths))

    @property
    def has_few_lines(self) -> bool:
        """Whether the input is a few tones."""
        swing = self.x - self.x[self.counted].mean()
        coarse, fine = (self.density(swing, bins) for bins in (256, SIZE))
        # A finer resolution makes tones five times higher, and the scatter of noise twice at most.
        return bool(np.average(fine, weights=fine) > 2.5 * np.average(coarse, weights=coarse))

    def density(self, rows: Samples, bins: int) -> Samples:
        """The power spectrum at each `FREQUENCY`, resolved into `bins`. Its mean is the power."""
        place = (np.arange(SIZE) - MARGIN + 0.5) / self.counted.sum(axis=1, keepdims=True)
        taper = np.sin(np.pi / 2 * np.clip(np.minimum(place, 1 - place) * 8, 0, 1)) ** 2
        power = (abs(fft.fft(rows * taper)) ** 2).sum(axis=0) / (taper**2).sum()
        kernel = np.hanning(2 * (SIZE // bins) + 1)
        return np.convolve(np.pad(power, SIZE // bins, "wrap"), kernel / kernel.sum(), "valid")
