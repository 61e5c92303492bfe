"""Signals as loops along their last axis, on which a filter is a product of spectra."""

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from unbend.signals import Samples

FADE = 64
"""Samples over which a stretch fades in and out, so that its ends join."""
_BLOCK, _CONTEXT = 1 << 15, 512
JUDGED, _ORDER = 4096, 16
_NO_JUMP = 1e-4
"""A jump of this part of the peak leaks less than a file's 16 bits do."""


def filtered(x: Samples, response: Samples) -> Samples:
    """Through a response that is given at each spectral line. A real signal stays real."""
    lines = fft.fft(x)
    lines *= response
    y = fft.ifft(lines, overwrite_x=True)
    return y if np.iscomplexobj(x) else y.real


def response(lags: Samples, taps: Samples, size: int) -> Samples:
    """Of an FIR filter, at the lines of a loop of `size` samples."""
    impulse = np.zeros(size, np.complex64)
    np.add.at(impulse, lags % size, taps)
    return fft.fft(impulse)


def passed(band: tuple[float, float], size: int) -> Samples:
    """1 at the lines that lie well within a band, and 0 from its edges on.

    Fading over a fifth of the way to each edge keeps the impulse response short.
    """
    frequency, (low, high) = fft.fftfreq(size), band
    inside = np.minimum(frequency - low, high - frequency) / ((high - low) / 10)
    return np.sin(np.pi / 2 * inside.clip(0, 1)) ** 2


def resized(values: Samples, size: int) -> Samples:
    """`values` at the lines of one loop, for those of a loop of `size` samples."""
    return np.interp(fft.fftfreq(size), fft.fftfreq(len(values)), values, period=1)


def faded(x: Samples) -> Samples:
    """`x` with ends that join with no jump."""
    index = np.arange(x.shape[-1])
    inside = np.minimum(np.minimum(index, len(index) - index) / FADE, 1)
    return x * (np.sin(np.pi / 2 * inside) ** 2).astype(np.float32)


def in_blocks(run: Callable[..., Samples], *signals: Samples) -> Samples:
    """`run(*signals)` for loops of any length, in bounded memory and with quick transforms."""
    length = signals[0].shape[-1]
    if length <= _BLOCK and length == fft.next_fast_len(length):
        return run(*signals)
    size = fft.next_fast_len(-(length // (length // -_BLOCK)) + 2 * _CONTEXT, real=True)
    starts = range(-_CONTEXT, length - _CONTEXT, size - 2 * _CONTEXT)
    blocks = (
        run(*(faded(x.take(np.arange(size) + start, -1, mode="wrap")) for x in signals))
        for start in starts
    )
    return np.concatenate([y[..., _CONTEXT:-_CONTEXT] for y in blocks], -1)[..., :length]


def ends_join(start: Samples, end: Samples) -> bool:
    """Whether a signal's `start` follows from its `end` as well as its other samples follow.

    Give `JUDGED` samples of each, or the whole signal. Each sample is predicted from those before.
    """
    end, start = end[-JUDGED:], start[:JUDGED]
    if len(end) < 4 * _ORDER:
        return False
    rows = sliding_window_view(np.r_[end, start].astype(np.result_type(end, float)), _ORDER + 1)
    across = np.zeros(len(rows), bool)
    across[len(end) - _ORDER : len(end)] = True
    weights = np.linalg.lstsq(rows[~across, :-1], rows[~across, -1], _NO_JUMP)[0]
    errors = abs(rows[:, :-1] @ weights - rows[:, -1])
    return bool(errors[across].max() <= 2 * errors[~across].max() + _NO_JUMP * abs(rows).max())


def has_seam(x: Samples) -> bool:
    """Whether any row of `x` jumps when it is played in a loop."""
    return not all(ends_join(row, row) for row in np.atleast_2d(x))


def across_seam(x: Samples) -> Samples:
    """The loop with its ends in the middle, where the window of a spectrum does not hide them."""
    return np.roll(x, x.shape[-1] // 2, -1)
