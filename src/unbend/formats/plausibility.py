"""Whether the bytes of a headerless file fit the sample type declared for them.

Each test needs clear evidence. A file that is too short or too regular to tell passes.
"""

import numpy as np

from unbend.errors import UnbendError
from unbend.formats.binary import SampleType, Stretch
from unbend.signals import Samples

_PROBE_BYTES = 2**14
_PROBES = 8
_ENOUGH = 256
_USUAL = ("f32", "f64", "i16", "f32_be", "f64_be", "i16_be", "i8", "u8")


def require_fit(data: Stretch, stored: SampleType) -> None:
    """Refuse `data` if it is plainly not of the type `stored`, and name a type that it could be."""
    starts = range(0, data.size, max(_PROBE_BYTES, data.size // _PROBES // 16 * 16))
    pieces = [data.read(np.uint8, a, min(a + _PROBE_BYTES, data.size)) for a in starts]
    probe = np.concatenate([np.empty(0, np.uint8), *pieces])
    if fault := _fault(probe, stored.number):
        others = (SampleType.named("rc"[stored.is_complex] + name) for name in _USUAL)
        likely = next((other for other in others if not _fault(probe, other.number)), None)
        raise UnbendError(
            f"its content does not fit the sample type {stored} ({stored.number.name}): {fault}. "
            + (f"It looks like {likely} ({likely.number.name}). " if likely else "")
            + "Declare the right type; for a raw file, with --sample-type."
        )


def _fault(probe: Samples, number: np.dtype) -> str | None:
    values = _viewed(probe, number)
    if number.kind == "f" and _absurd(values):
        return "the values come out absurdly large or small"
    for other in map(np.dtype, ("<f4", ">f4", "<f8", ">f8")):
        rival = number.kind != "f" or other.itemsize < number.itemsize
        if rival and _surely_floats(_viewed(probe, other)):
            return f"the bytes have the pattern of {other.name} numbers"
    return None if number.kind == "f" else _integer_fault(values)


def _viewed(probe: Samples, number: np.dtype) -> Samples:
    return probe[: len(probe) - len(probe) % number.itemsize].view(number)


def _absurd(values: Samples) -> bool:
    """Other types, read as floats, have random exponents. No recording has."""
    sizes = np.abs(values[np.isfinite(values)]).astype(np.float64)
    sizes = sizes[sizes > 0]
    return sizes.size > 0 and bool(np.mean(sizes > 1e15) > 0.02 or sizes.max() < 1e-25)


def _surely_floats(values: Samples) -> bool:
    """The sizes of a waveform's floats trail off toward zero, and stop short above the median."""
    if not np.isfinite(values).all() or _absurd(values):
        return False
    if len(sizes := np.unique(np.abs(values[values != 0]))) < _ENOUGH // 2:
        return False
    low, middle, high = np.log2(np.percentile(sizes, [1, 50, 99]))
    return bool(max(3, 1.5 * (high - middle)) < middle - low < 12 and -40 < middle < 40)


def _integer_fault(values: Samples) -> str | None:
    width = values.itemsize
    pairs = values[: len(values) // 2 * 2].astype(values.dtype.newbyteorder("<"))
    pairs = pairs.view(np.int8).reshape(-1, 2 * width)
    lanes = pairs[pairs.any(axis=1)].T  # One for each byte of I and of Q, the lowest first.
    if lanes.shape[1] < _ENOUGH or len(np.unique(values)) < 24:
        return None
    tops = lanes[width - 1 :: width]
    chance = 3.5 / np.sqrt(lanes.shape[1] / 8)
    if min(map(_unevenness, tops)) < chance and max(map(_unevenness, lanes)) > 1 + chance:
        return "the high bytes are noise while other bytes are not"
    if width > 1 and len(np.unique(lanes[0])) >= 24:
        low, high = lanes[0].std(), tops[0].std()
        if low < 50 and 0.75 < high / low < 1.33:
            return "each value looks like several narrower ones"
    levels = (tops if values.dtype.kind == "i" else tops ^ np.int8(-128)).astype(int)
    ends, middle = np.mean(np.abs(levels) > 96), np.mean(np.abs(levels) < 32)
    # Clipping piles values on the last count. A swapped sign bit spreads them before it.
    if ends > 0.5 and middle < 0.02 and {-128, -126, 125, 127} <= set(np.unique(levels)):
        return "the values crowd at both ends of the range, as if signed and unsigned were swapped"
    return None


def _unevenness(lane: Samples) -> float:
    """How far the fullest or emptiest eighth of the bytes' range is from the average."""
    counts = np.bincount(lane.view(np.uint8) >> 5, minlength=8)
    return float(np.abs(counts / counts.mean() - 1).max())
