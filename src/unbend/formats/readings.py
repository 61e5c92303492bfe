"""Samples that can be read in two ways. The user picks one, unless the samples rule it out."""

from dataclasses import replace

import numpy as np

from unbend.captures.checks.scrambling import ROW, as_signed, evident_order, is_torn
from unbend.errors import UnbendError
from unbend.formats.limits import naming
from unbend.formats.source import Source
from unbend.signals import Samples

CHOICES = ("signed", "unsigned", "interleaved", "blocks")


def settled(source: Source, choice: str) -> Source:
    """The reading that `choice` names, or else the only one that is left."""
    name = source.origin
    if source.in_blocks:
        order = choice or evident_order(_excerpts(source), _excerpts(source.in_blocks))
        if order in ("interleaved", "blocks"):
            return replace(source, fetch=source.in_blocks.fetch) if order == "blocks" else source
        raise UnbendError(
            f"{name} does not state the order of I and Q, and its samples do not show it. Name it:"
            f"\n  {name}:blocks  (all I, then all Q)\n  {name}:interleaved  (I and Q in turn)"
        )
    for rows in (1, 32):  # One row rules out most signals.
        counts = (excerpts := _excerpts(source, rows)).view(float)
        if choice == "unsigned" or not np.all((counts >= 0) & (counts == counts.round())):
            return source
    bits = (top := int(min(counts.max(), 2.0**64))).bit_length()
    # Under 8 bits or 32 samples, a jump from end to end may be chance.
    enough = choice == "signed" or (bits >= 8 and source.length >= 32)
    if not (enough and bits <= 53 and is_torn(excerpts, as_signed(excerpts, bits))):
        return source
    if choice == "signed":
        return source.mapped(lambda stored: as_signed(stored, bits))
    raise UnbendError(
        f"{name}: its values wrap around between 0 and {2**bits - 1}, as signed {bits}-bit words "
        f"do when printed as unsigned. Name the reading:\n  {name}:signed  ({top} is "
        f"{top - 2**bits})\n  {name}:unsigned  ({top} is {top})"
    )


def _excerpts(source: Source, rows: int = 32) -> Samples:
    """Up to so many rows of samples from all over a signal, in double precision."""
    size = min(ROW, source.length)
    starts = np.linspace(0, source.length - size, min(rows, 2 * source.length // size - 1))
    with naming(source.origin), np.errstate(all="ignore"):
        return np.array([source.fetch(k, k + size) for k in map(int, starts)]) * np.float64(1)
