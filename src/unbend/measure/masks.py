"""Spectrum emission masks: the standards' and the user's own."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np

from unbend.errors import UnbendError, require_positive
from unbend.signals import Samples

_MHZ = 1e6


class Segment(NamedTuple):
    """A limit that runs straight, in dB, between two offsets in Hz from the channel's edge.

    It holds for the power within `bandwidth` Hz.
    """

    start: float
    stop: float
    start_db: float
    stop_db: float
    bandwidth: float


@dataclass(frozen=True)
class Mask:
    """Limits on both sides of each block of carriers.

    Args:
        unit: "dBm", or "dBr" for limits relative to the signal's highest density.
        floor_dbm_per_mhz: A relative limit never falls below this, where the level is known.
        cumulative: In a gap the limits of both sides add up. Otherwise the higher one holds.
    """

    name: str
    segments: tuple[Segment, ...]
    unit: Literal["dBm", "dBr"] = "dBm"
    floor_dbm_per_mhz: float | None = None
    cumulative: bool = False

    def __post_init__(self) -> None:
        if not self.segments or self.unit not in ("dBm", "dBr"):
            raise UnbendError('A mask needs at least one segment, and the unit "dBm" or "dBr".')
        for start, stop, start_db, stop_db, bandwidth in self.segments:
            require_positive(bandwidth, "A mask's measurement bandwidth")
            if not (start < stop and all(abs(db) < 300 for db in (start_db, stop_db))):
                raise UnbendError("A mask's offsets must rise, and its limits be figures in dB.")

    def density(self, offset: Samples) -> Samples:
        """The limit for each Hz at these offsets, as a power. Zero where the mask sets none."""
        limit = np.zeros(offset.shape)
        for start, stop, start_db, stop_db, bandwidth in self.segments:
            inside = (start <= offset) & (offset < stop)
            db = start_db + (stop_db - start_db) * (offset[inside] - start) / (stop - start)
            limit[inside] = 10 ** (db / 10) / bandwidth
        return limit


def standard_mask(name: str, width: float) -> Mask:
    """A standard's mask for a block of carriers that is `width` Hz wide."""
    if name.lower() not in MASKS:
        raise UnbendError(f"There is no mask {name!r}. Choose from {', '.join(MASKS)}.")
    return MASKS[name.lower()](name.lower(), width)


def _steps(first: Segment, *stops_and_limits: tuple[float, float]) -> tuple[Segment, ...]:
    """`first`, and then flat limits for each MHz, each up to its offset."""
    starts = pairwise([first.stop, *(stop for stop, _ in stops_and_limits)])
    pairs = zip(starts, stops_and_limits, strict=True)
    return first, *(Segment(a, b, db, db, _MHZ) for (a, b), (_, db) in pairs if b > a)


def _base_station(name: str, width: float) -> Mask:
    """Wide area, category A, above 1 GHz (TS 36.104, 6.6.3.1, and TS 38.104, 6.6.4.2)."""
    _require_wide(name, width)
    segments = (
        Segment(0, 5 * _MHZ, -7, -14, 100e3),
        Segment(5 * _MHZ, 10 * _MHZ, -14, -14, 100e3),
        Segment(10 * _MHZ, math.inf, -13, -13, _MHZ),
    )
    return Mask(name, segments, cumulative=True)


def _nr_handset(name: str, width: float) -> Mask:
    """TS 38.101-1, table 6.5.2.2-1."""
    db, bandwidth = (-13, width / 100) if width < 50 * _MHZ else (-24, 30e3)
    near = Segment(0, _MHZ, db, db, bandwidth)
    _require_wide(name, width)
    far = max(width, 6 * _MHZ)
    return Mask(name, _steps(near, (5 * _MHZ, -10), (far, -13), (width + 5 * _MHZ, -25)))


def _lte_handset(name: str, width: float) -> Mask:
    """TS 36.101, table 6.6.2.1.1-1."""
    rows = {
        1.4: (-10, 2.5, 2.5, 2.8),
        3: (-13, 5, 5, 6),
        5: (-15, 5, 6, 10),
        10: (-18, 5, 10, 15),
        15: (-20, 5, 15, 20),
        20: (-21, 5, 20, 25),
    }
    db, *stops = _row(rows, name, width)
    limits = zip((stop * _MHZ for stop in stops), (-10, -13, -25), strict=True)
    return Mask(name, _steps(Segment(0, _MHZ, db, db, 30e3), *limits))


def _wifi(name: str, width: float) -> Mask:
    """IEEE 802.11ax, and 802.11be for 320 MHz."""
    rows = {20: (0.25, -53), 40: (0.5, -56), 80: (0.5, -59), 160: (0.5, -59), 320: (0.5, -39)}
    inside, floor = _row(rows, name, width)
    corners = [
        (-inside * _MHZ, 0),
        (0.5 * _MHZ, -20),
        (width / 2, -28),
        (width, -40),
        (math.inf, -40),
    ]
    segments = tuple(Segment(a, b, high, low, 100e3) for (a, high), (b, low) in pairwise(corners))
    return Mask(name, segments, "dBr", floor)


def _require_wide(name: str, width: float) -> None:
    if width < 5 * _MHZ:
        raise UnbendError(f"The mask {name} is for channels of 5 MHz or more. Give your own table.")


def _row(rows: dict[Any, Any], name: str, width: float) -> tuple[float, ...]:
    if (mhz := round(width / _MHZ, 3)) not in rows:
        raise UnbendError(
            f"The mask {name} is for channels of {', '.join(map(str, rows))} MHz, and this one is "
            f"{mhz:g} MHz wide. Check --bandwidth, or give your own table."
        )
    return rows[mhz]


MASKS: dict[str, Callable[[str, float], Mask]] = {
    "nr-bs": _base_station,
    "nr-ue": _nr_handset,
    "lte-bs": _base_station,
    "lte-ue": _lte_handset,
    "wifi": _wifi,
}
