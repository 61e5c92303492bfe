"""Samples that can be read in two ways. The user picks one, unless the samples rule it out."""

from dataclasses import replace

import numpy as np

from unbend.errors import UnbendError
from unbend.formats.source import Source
from unbend.signals import Samples

CHOICES = ("signed", "unsigned", "interleaved", "blocks")


def settled(source: Source, choice: str) -> Source:
    """The reading that `choice` names, or else the only one that is left."""
    if source.orders:
        if choice not in source.orders:
            raise UnbendError(
                f"{source.origin} does not state the order of I and Q, and its samples do not "
                f"show it. Name the order:\n  {source.origin}:blocks  (all I, then all Q)"
                f"\n  {source.origin}:interleaved  (I and Q in turn)"
            )
        return replace(source, fetch=source.orders[choice].fetch)
    probe = _excerpts(source, 256)
    counts = np.concatenate([probe.real, probe.imag] if source.is_complex else [probe]).ravel()
    if choice == "unsigned" or not (0 <= counts.min() < counts.max() < 2**53) or any(counts % 1):
        return source
    bits = (top := int(counts.max())).bit_length()
    if choice == "signed":
        return replace(source, fetch=lambda start, stop: as_signed(source.fetch(start, stop), bits))
    # Under 8 bits or 32 samples, a jump from end to end may be chance.
    if bits >= 8 and source.length >= 32 and is_torn(counts, as_signed(counts, bits)):
        raise UnbendError(
            f"{source.origin}: its values wrap around between 0 and {2**bits - 1}, as signed "
            f"{bits}-bit words do when printed as unsigned. Name the reading:"
            f"\n  {source.origin}:signed  ({top} is {top - 2**bits})"
            f"\n  {source.origin}:unsigned  ({top} is {top})"
        )
    return source


def as_signed(counts: Samples, bits: int) -> Samples:
    """Unsigned counts, or pairs of them, taken as two's complement."""
    numbers = np.ascontiguousarray(counts).view(counts.real.dtype)
    return np.where(numbers >= 2.0 ** (bits - 1), numbers - 2.0**bits, numbers).view(counts.dtype)


def is_torn(counts: Samples, other_reading: Samples) -> bool:
    """Whether the steps between counts have twice the energy that they have in another reading."""
    return bool(np.nansum(np.diff(counts) ** 2) > 2 * np.nansum(np.diff(other_reading) ** 2))


def with_orders(in_turn: Source, in_blocks: Source) -> Source:
    """One signal from its readings with I and Q in turn, and with all I before all Q.

    Blocks read in turn make I and Q two neighbours from one signal: the band is twice as wide, and
    its two sides cohere. Pairs read as blocks keep the width of their band, in two images.
    """
    orders = {"interleaved": in_turn, "blocks": in_blocks}
    if in_turn.length < 512:  # Fewer leave too much to chance.
        return replace(in_turn, orders=orders)
    with np.errstate(all="ignore"):
        rows = np.array([_excerpts(signal, 64) for signal in orders.values()])
        spectra = np.fft.fft((rows - rows.mean((1, 2), keepdims=True)) * np.blackman(64))
        power = np.mean(abs(spectra) ** 2, axis=1)
        # How peaked each spectrum is, in dB: its arithmetic over its geometric mean.
        turn, blocks = -10 * np.log10(power.T / power.mean(axis=1) + 1e-6).mean(axis=0)
        top = np.argsort(power[0])[-3:]
        sides = abs(np.mean(spectra[0][:, top] * spectra[0][:, -top], axis=0))
        coherence = sides.sum() / np.sqrt(power[0][top] * power[0][-top]).sum()
        smooth = power[0] @ np.cos(2 * np.pi * np.arange(64) / 64) > 0
        # Within a block, values at even and at odd places have one power, and so have their steps.
        both = np.array([rows[0].view(float)[:, 2:], np.diff(rows[0].view(float))[:, 1:]])
        steady = all(abs(np.diff(np.log(np.sum(both.reshape(2, -1, 2) ** 2, axis=1)))) < 0.25)
    chance = 8 / rows.shape[1]  # Three times as peaked as white noise comes out.
    if coherence < 0.5 and turn > max(4 * chance, (0.7 if smooth else 1.2) * blocks):
        orders[""] = in_turn
    elif steady and blocks > (1.005 if coherence > 0.8 else 1.5) * turn + chance / 4 > chance / 2:
        orders[""] = in_blocks
    return replace(in_turn, orders=orders)


def _excerpts(source: Source, size: int) -> Samples:
    """Rows of up to `size` samples from all over a signal, in double precision."""
    size = min(size, source.length)
    starts = np.linspace(0, source.length - size, min(32, 2 * source.length // size - 1), dtype=int)
    with np.errstate(all="ignore"):
        return np.array([source.fetch(k, k + size) for k in starts.tolist()]) * np.float64(1)
