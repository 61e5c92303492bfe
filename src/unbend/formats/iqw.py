"""Rohde & Schwarz `.iqw`: float32, all I and then all Q, or I and Q in turn."""

from pathlib import Path

import numpy as np

from unbend.formats.binary import SampleType, Stretch, interleaved
from unbend.formats.plausibility import require_fit
from unbend.formats.source import Source, paired


def read(path: Path) -> list[Source]:
    data, stored = Stretch.whole(path), SampleType.named("cf32")
    require_fit(data, stored)
    in_turn = interleaved(data, stored)
    if _alternates(data):
        return in_turn
    half = data.size // 2
    i, q = (interleaved(data.part(at, half), SampleType.named("rf32"))[0] for at in (0, half))
    return [paired("1", i, q, keep_parts=False)]


def _alternates(data: Stretch) -> bool:
    """The file does not state its order. With I and Q in turn, a value resembles the next but one
    more than the next, which no oversampled signal does on its own."""
    count = data.size // 4
    starts = range(0, count - 2, max(count // 16 // 2 * 2, 4096))
    pieces = [data.read("<f4", start, min(start + 4096, count)) for start in starts]
    with np.errstate(all="ignore"):
        values = np.concatenate([np.zeros(2), *pieces])
        values -= values.mean()
        power, next_one, next_but_one = (
            values[lag:] @ values[: len(values) - lag] for lag in range(3)
        )
    return bool(next_but_one - abs(next_one) > (0.05 + 4 / np.sqrt(len(values))) * power)
