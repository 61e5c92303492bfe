"""A signal's emissions against a mask."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from unbend.errors import UnbendError
from unbend.measure.blocks import audible
from unbend.measure.leakage import require_sampled
from unbend.measure.masks import Mask, standard_mask
from unbend.measure.welch import Spectrum, spectrum
from unbend.signals import Carrier, Channel, Samples

_STEPS = 4
"""Bins and steps across a measuring filter, so that it has its width and misses no peak."""
_LONGEST_SEGMENT = 1 << 18


@dataclass(frozen=True, eq=False)
class Emissions:
    """The power in a filter of `bandwidth` Hz at each frequency, beside its limit."""

    name: str
    unit: str
    frequency: Samples
    bandwidth: Samples
    level_db: Samples
    limit_db: Samples

    @property
    def margin_db(self) -> float:
        """The least room below the limit. Negative where the mask is broken."""
        return float((self.limit_db - self.level_db).min())

    @property
    def worst_at(self) -> float:
        """The frequency of the least margin."""
        return float(self.frequency[(self.limit_db - self.level_db).argmin()])

    def figures(self) -> dict[str, Any]:
        return {"name": self.name, "margin_db": self.margin_db, "worst_at": self.worst_at}


def emissions(
    samples: ArrayLike,
    sample_rate: float,
    channel: Channel,
    mask: str | Mask,
    dbm_offset: float | None = None,
) -> Emissions:
    """Hold a signal against a mask, as far out as the sample rate reaches.

    Args:
        mask: A standard's by name, or your own.
        dbm_offset: The power in dBm at a magnitude of 1. A mask in dBm needs it.
    """
    x, blocks = audible(samples), channel.spans
    require_sampled(channel, sample_rate)
    masks = [mask if isinstance(mask, Mask) else standard_mask(mask, b.width) for b in blocks]
    name, unit, floor = masks[0].name, masks[0].unit, masks[0].floor_dbm_per_mhz
    if unit == "dBm" and dbm_offset is None:
        raise UnbendError(f"The mask {name} is in dBm. Give the recording's level: --dbm-offset.")
    finest = min(segment.bandwidth for own in masks for segment in own.segments)
    segment = 1 << math.ceil(math.log2(max(_STEPS * sample_rate / finest, 64)))
    fine = spectrum(x, sample_rate, min(segment, _LONGEST_SEGMENT))
    points = np.hstack([*_points(blocks, masks, fine)])
    if not points.size:
        raise UnbendError("The sample rate covers nothing of the mask. Record at a higher one.")
    frequency, bandwidth, limit = points[:, points[0].argsort()]

    milliwatts = 10 ** ((dbm_offset or 0) / 10)
    # In a narrow filter the highest density would be that of a random ripple.
    highest = _density(fine, fine.frequency, min(block.width for block in blocks) / 20).max()
    scale = milliwatts * bandwidth if unit == "dBm" else 1 / highest
    limit = limit * bandwidth
    if floor is not None and dbm_offset is not None:
        limit = np.maximum(limit, 10 ** (floor / 10) / 1e6 / milliwatts * scale)
    level = np.maximum(_density(fine, frequency, bandwidth) * scale, 1e-30)
    return Emissions(name, unit, frequency, bandwidth, 10 * np.log10(level), 10 * np.log10(limit))


def _points(blocks: list[Carrier], masks: list[Mask], fine: Spectrum) -> Iterator[Samples]:
    """For each segment: where its filter is put, how wide that is, and the limit for each Hz."""
    for index, (block, mask) in enumerate(zip(blocks, masks, strict=True)):
        starts = {(one.start, one.start_db, one.bandwidth) for one in mask.segments}
        for start, stop, _, stop_db, bandwidth in mask.segments:
            # The filter stays within its segment, unless the next one runs on without a step.
            stop += bandwidth * ((stop, stop_db, bandwidth) in starts)
            first = start + bandwidth / 2
            last = max(min(stop - bandwidth / 2, np.ptp(fine.frequency)), first)
            step = max(bandwidth / _STEPS, fine.step / 2)
            offsets = np.linspace(first, last, math.ceil((last - first) / step) + 1)
            for side in (-1, 1):
                f = block.centre + side * (block.width / 2 + offsets)
                limit = mask.density(offsets)
                keep = (fine.frequency[0] <= f - bandwidth / 2) & (
                    f + bandwidth / 2 <= fine.frequency[-1]
                )
                if 0 <= (other := index + side) < len(blocks):
                    away = side * (blocks[other].centre - f) - blocks[other].width / 2
                    combine = np.add if mask.cumulative else np.maximum
                    limit = combine(limit, masks[other].density(away))
                    keep &= offsets <= away
                points = np.array([f, np.full(f.size, bandwidth), limit])
                yield points[:, keep & (limit > 0)]


def _density(fine: Spectrum, centres: Samples, width: Samples | float) -> Samples:
    """The mean density in a band around each centre."""
    edges, below = fine.integral(fine.density)
    low, high = (np.interp(centres + side * width / 2, edges, below) for side in (-1, 1))
    return (high - low) * fine.step / width
