"""Power spectra by Welch's method, with a window that leaks less than a transmitter does."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from unbend.errors import UnbendError, require_positive
from unbend.measure.blocks import BLOCK
from unbend.signals import Samples, as_samples

FEWEST = 16


@dataclass(frozen=True, eq=False)
class Spectrum:
    """Power density, in squared signal units for each Hz, at evenly spaced frequencies in Hz."""

    frequency: Samples
    density: Samples

    @property
    def step(self) -> float:
        """The width of a bin, in Hz."""
        return float(self.frequency[1] - self.frequency[0])

    def power(self, centre: float, width: float) -> float:
        """The power in a band. A bin on its edge counts by the part that lies within."""
        inside = np.clip((width / 2 - np.abs(self.frequency - centre)) / self.step + 0.5, 0, 1)
        return float((inside * self.density).sum()) * self.step

    def integral(self, values: Samples) -> tuple[Samples, Samples]:
        """The edges of the bins, and the sum of `values` below each edge."""
        edges = np.append(self.frequency, self.frequency[-1] + self.step) - self.step / 2
        return edges, np.append(0, np.cumsum(values))


def spectrum(samples: ArrayLike, sample_rate: float = 1.0, segment: int | None = None) -> Spectrum:
    """The power spectrum: two-sided and centred for complex samples, one-sided for real ones.

    Args:
        samples: The signal.
        sample_rate: In Hz.
        segment: Samples in each FFT. By default up to 2048, and fewer if too few would be averaged.
    """
    x = as_samples(samples)
    require_positive(sample_rate, "The sample rate")
    if segment is None:
        segment = min(2048, max(64, 1 << (x.size // 16).bit_length()))
    whole = two_sided(x, sample_rate, segment)
    if np.iscomplexobj(x):
        return whole
    middle = whole.frequency.size // 2
    density = 2 * whole.density[middle::-1]
    density[[0] if whole.frequency.size % 2 else [0, -1]] /= 2
    return Spectrum(np.abs(whole.frequency[middle::-1]), density)


def two_sided(x: Samples, sample_rate: float, segment: int) -> Spectrum:
    """The mean periodogram of overlapping segments, from the lowest frequency to the highest."""
    if min(x.size, segment) < FEWEST:
        raise UnbendError(
            f"{min(x.size, segment)} samples are too few for a spectrum. Use at least {FEWEST}."
        )
    segment = min(segment, x.size)
    total, count = np.zeros(segment), 0
    for lines in _transforms(x, segment):
        total += np.square(np.abs(lines), dtype=float).sum(axis=0)
        count += len(lines)
    frequency = (np.arange(segment) - segment // 2) * (sample_rate / segment)
    return Spectrum(frequency, np.fft.fftshift(total) / (count * sample_rate))


@lru_cache(maxsize=8)
def window(segment: int) -> Samples:
    """A Kaiser window of unit energy: four bins to its first null, sidelobes 90 dB down."""
    taper = np.kaiser(segment, 12)
    return taper / np.linalg.norm(taper)


def _transforms(x: Samples, segment: int) -> Iterator[Samples]:
    # So narrow a window must advance by a quarter at most, or peaks fall between two segments.
    last = x.size - segment
    starts = np.linspace(0, last, math.ceil(4 * last / segment) + 1).astype(int)
    taper = window(segment).astype(x.real.dtype)
    segments, batch = sliding_window_view(x, segment), max(1, BLOCK // segment)
    for first in range(0, starts.size, batch):
        yield np.fft.fft(segments[starts[first : first + batch]] * taper)
