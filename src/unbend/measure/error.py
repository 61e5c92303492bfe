"""The error of a signal against its reference, sample by sample."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from unbend.errors import UnbendError
from unbend.measure.blocks import BLOCK, blocks, decibels, energy, paired
from unbend.measure.leakage import require_sampled
from unbend.measure.matching import best_gain
from unbend.signals import Channel, Samples


def nmse_db(estimate: ArrayLike, reference: ArrayLike, *, gain: complex = 1) -> float:
    """10 log10(sum |estimate / gain - reference|^2 / sum |reference|^2). No gain is fitted."""
    y, x = paired(estimate, reference)
    error = sum(energy(a / gain - b) for a, b in zip(blocks(y), blocks(x), strict=True))
    return decibels(error / energy(x))


def evm_percent(
    measured: ArrayLike,
    reference: ArrayLike,
    sample_rate: float | None = None,
    channel: Channel | None = None,
) -> float:
    """100 |y - g x| / |g x| within the channel, for the complex gain g that fits y best.

    Without a channel and a sample rate, the error counts at every frequency.
    """
    y, x = paired(measured, reference)
    inside = None
    if channel is not None and sample_rate is not None:
        require_sampled(channel, sample_rate)
        frequency = np.fft.fftfreq(min(BLOCK, 1 << (x.size - 1).bit_length()), 1 / sample_rate)
        # Of a real passband signal this leaves one side, so that its gain has a phase too.
        inside = channel.beyond(frequency) <= 0
    # Taking a first gain out beforehand keeps a small error from drowning in rounding.
    rough = best_gain(y, x)
    sent, error, cross = 0.0, 0.0, 0j
    for a, b in zip(_in_band(y, inside), _in_band(x, inside), strict=True):
        residual = a - rough * b
        sent, error = sent + energy(b), error + energy(residual)
        cross += _inner(b, residual)
    if sent == 0 or rough + cross / sent == 0:
        raise UnbendError("The signal holds nothing of its reference. Check both recordings.")
    wanted = abs(rough + cross / sent) ** 2 * sent
    return 100 * math.sqrt(max(error - abs(cross) ** 2 / sent, 0) / wanted)


def _inner(a: Samples, b: Samples) -> complex:
    # For one block, waking BLAS's threads can cost more than the sum does.
    return complex(np.sum(a.conj() * b))


def _in_band(samples: Samples, inside: Samples | None) -> Iterator[Samples]:
    """Each block's spectral lines `inside` the band, with their energy kept."""
    for block in blocks(samples):
        yield block if inside is None else np.fft.fft(block, inside.size)[inside]
