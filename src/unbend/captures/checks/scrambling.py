"""What samples show of having been taken the wrong way: with the wrong sign, or out of order."""

import numpy as np

from unbend.signals import Samples

ROW = 64
"""Samples in each of the excerpts that `evident_order` takes."""


def as_signed(counts: Samples, bits: int) -> Samples:
    """Unsigned counts, or pairs of them, taken as two's complement."""
    numbers = np.ascontiguousarray(counts).view(counts.real.dtype)
    return np.where(numbers >= 2.0 ** (bits - 1), numbers - 2.0**bits, numbers).view(counts.dtype)


def is_torn(counts: Samples, other_reading: Samples) -> bool:
    """Whether the steps between counts have twice the energy that they have in another reading."""
    own, other = (np.nansum(abs(np.diff(reading)) ** 2) for reading in (counts, other_reading))
    return bool(own > 2 * other)


def evident_order(in_turn: Samples, in_blocks: Samples) -> str:
    """Which reading of a list of I and Q is right beyond doubt: "interleaved", "blocks" or "".

    Blocks read in turn make I and Q two neighbours from one signal: the band is twice as wide, and
    its two sides cohere. Pairs read as blocks keep the width of their band, in two images. The
    thresholds leave no wrong answer on noise of any band and offset, and leave tones open.

    Args:
        in_turn: Rows of `ROW` samples from all over the list, with I and Q taken in turn.
        in_blocks: The same, with its first half taken as I.
    """
    if len(in_turn) < 15:  # Fewer leave too much to chance.
        return ""
    with np.errstate(all="ignore"):
        rows = np.array([in_turn, in_blocks])
        spectra = np.fft.fft((rows - rows.mean((1, 2), keepdims=True)) * np.blackman(ROW))
        power = np.mean(abs(spectra) ** 2, axis=1)
        # How peaked each spectrum is, in dB: its arithmetic over its geometric mean.
        turn, blocks = -10 * np.log10(power.T / power.mean(axis=1) + 1e-6).mean(axis=0)
        top = np.argsort(power[0])[-3:]
        sides = abs(np.mean(spectra[0][:, top] * spectra[0][:, -top], axis=0))
        coherence = sides.sum() / np.sqrt(power[0][top] * power[0][-top]).sum()
        smooth = power[0] @ np.cos(2 * np.pi * np.arange(ROW) / ROW) > 0
        # Within a block, values at even and at odd places have one power, and so have their steps.
        both = np.array([rows[0].view(float)[:, 2:], np.diff(rows[0].view(float))[:, 1:]])
        steady = all(abs(np.diff(np.log(np.sum(both.reshape(2, -1, 2) ** 2, axis=1)))) < 0.25)
    chance = 8 / len(in_turn)  # Three times as peaked as white noise comes out.
    if coherence < 0.5 and turn > max(4 * chance, (0.7 if smooth else 1.2) * blocks):
        return "interleaved"
    margin = (1.005 if coherence > 0.8 else 1.5) * turn + chance / 4
    return "blocks" if steady and blocks > margin > chance / 2 else ""
