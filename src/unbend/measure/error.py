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


def nmse_db(estimate: ArrayLike, reference: ArrayLike) -> float:
    """10 log10(sum |estimate - reference|^2 / sum |reference|^2). No gain is removed."""
    y, x = paired(estimate, reference)
    error = sum(energy(a - b) for a, b in zip(blocks(y), blocks(x), strict=True))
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
    edge = None
    if channel is not None and sample_rate is not None:
        require_sampled(channel, sample_rate)
        edge = channel.bandwidth / 2 / sample_rate
    # Taking a first gain out beforehand keeps a small error from drowning in rounding.
    rough = best_gain(y, x)
    sent, error, cross = 0.0, 0.0, 0j
    for a, b in zip(_in_band(y, edge), _in_band(x, edge), strict=True):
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


def _in_band(samples: Samples, edge: float | None) -> Iterator[Samples]:
    """Each block's spectral lines up to `edge` cycles a sample, with their energy kept."""
    if edge is None:
        yield from blocks(samples)
        return
    size = min(BLOCK, 1 << (samples.size - 1).bit_length())
    inside = np.abs(np.fft.fftfreq(size)) <= edge
    for block in blocks(samples):
        yield np.fft.fft(block, size)[inside]
