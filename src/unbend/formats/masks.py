"""An emission mask from a text table."""

import re
from itertools import pairwise
from pathlib import Path

import numpy as np

from unbend.errors import UnbendError
from unbend.files import PathLike
from unbend.formats.text.table import read_table
from unbend.measure.masks import MASKS, Mask, Segment

_HEADER = 'Name the columns like "offset (MHz)", "limit (dBm)" or "limit (dBr)", "bandwidth (kHz)".'
_PREFIXES = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9}


def read_mask(name: PathLike) -> str | Mask:
    """The mask in a file, or the name itself if it is a standard's.

    Each row is a corner: its offset from the channel's edge, the limit there, and the measurement
    bandwidth from there on. Two rows with one offset make a step.
    """
    if str(name).lower() in MASKS:
        return str(name)
    if not Path(name).is_file():
        raise UnbendError(f"{name} is neither a file nor one of the masks {', '.join(MASKS)}.")
    names, table = read_table(name)
    labels = [label.casefold().replace("_", " ") for label in names or ()]

    def column(pattern: str) -> tuple[np.ndarray, str]:
        found = [(n, hit) for n, label in enumerate(labels) if (hit := re.search(pattern, label))]
        if len(found) != 1 or np.isnan(table[:, found[0][0]]).any():
            raise UnbendError(f"{name} is no mask with three full columns. {_HEADER}")
        return table[:, found[0][0]], found[0][1][1]

    (offset, offset_unit), (limit, unit), (width, width_unit) = map(
        column, (r"offset.*\b([kmg]?)hz", r"\bdb([mr])\W*$", r"(?:width|bw).*\b([kmg]?)hz")
    )
    rows = zip(offset * _PREFIXES[offset_unit], limit, width * _PREFIXES[width_unit], strict=True)
    segments = tuple(
        Segment(*map(float, (start, stop, start_db, stop_db, bandwidth)))
        for (start, start_db, bandwidth), (stop, stop_db, _) in pairwise(rows)
        if start != stop
    )
    return Mask(Path(name).name, segments, "dBm" if unit == "m" else "dBr")
