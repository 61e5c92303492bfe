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
            return "the bytes have the pattern of floating-point numbers of another size"
    return None if number.kind == "f" else _integer_fault(values)


def _viewed(probe: Samples, number: np.dtype) -> Samples:
    return probe[: len(probe) - len(probe) % number.itemsize].view(number)


def _absurd(values: Samples) -> bool:
    """Other types, read as floats, have random exponents. No recording has."""
    sizes = np.abs(values[np.isfinite(values)]).astype(np.float64)
    sizes = sizes[sizes > 0]
    return sizes.size > 0 and bool(np.mean(sizes > 1e15) > 0.02 or sizes.max() < 1e-25)


def _surely_floats(values: Samples) -> bool:
    """Exponents that spread over a few octaves, in both signs, as those of a waveform do."""
    if not np.isfinite(values).all() or _absurd(values):
        return False
    values = values[values != 0]
    if len(np.unique(values)) < _ENOUGH // 4 or len(values) < 0.6 * _ENOUGH:
        return False
    low, middle, high = np.log2(np.percentile(np.abs(values), [5, 50, 99]))
    return bool(high - low < 16 and -40 < middle < 40)


def _integer_fault(values: Samples) -> str | None:
    values = values[: len(values) // 2 * 2].astype(values.dtype.newbyteorder("<"))
    pairs = values.view(np.int8).reshape(-1, 2 * values.itemsize)
    lanes = pairs[pairs.any(axis=1)].T
    if lanes.shape[1] < _ENOUGH or len(np.unique(values)) < 24:
        return None
    tops = lanes[values.itemsize - 1 :: values.itemsize]
    if any(map(_uniform, tops)) and not any(
        map(_uniform, lanes[1::2] if len(lanes) == 2 else lanes[:1])
    ):
        return "the high bytes are noise and the low bytes are not"
    if values.itemsize > 1 and len(np.unique(lanes[0])) >= 24:
        low, high = lanes[0].std(), tops[0].std()
        if low < 50 and 0.75 < high / low < 1.33:
            return "each value looks like several narrower ones"
    levels = (
        tops.astype(int).ravel()
        if values.dtype.kind == "i"
        else tops.view(np.uint8).ravel() - 128.0
    )
    if np.mean(np.abs(levels) > 96) > max(0.5, 8 * np.mean(np.abs(levels) < 32)) and (
        levels.max() == 127 and levels.min() == -128
    ):
        return "the values crowd at both ends of the range, as if signed and unsigned were swapped"
    return None


def _uniform(lane: Samples) -> bool:
    """Whether bytes are spread evenly over their range."""
    counts = np.bincount(lane.view(np.uint8) >> 5, minlength=8)
    return bool(np.abs(counts / counts.mean() - 1).max() < 0.1 + 4 / np.sqrt(counts.mean()))
