"""Whether a file is what it is taken for: in a format that is read, and samples of their type.

Each test needs clear evidence. A file that is too short or too regular to tell passes.
"""

import re
from pathlib import Path

import numpy as np

from unbend.errors import UnbendError
from unbend.formats.binary import SampleType, Stretch
from unbend.signals import Samples

_PROBE_BYTES = 2**14
_PROBES = 8
_ENOUGH = 256
_USUAL = ("f32", "f64", "i16", "f32_be", "f64_be", "i16_be", "i8", "u8")
_FOREIGN = {
    "Keysight oscilloscope": (rb"AG[01]\d", None),
    "Rigol oscilloscope": (rb"RG0\d|\xa5\xa5[\0\x38]\0|\x01\xff\xff\xffDS", None),
    "LeCroy oscilloscope": (rb".{0,40}WAVEDESC", ".trc"),
    "Tektronix oscilloscope": (rb"..:WFM#|:?WFM(PRE|P|OUTPRE):", ".isf"),
    "R&S oscilloscope": (rb"<\?xml.{0,200}<Database", ".wfm.bin"),
    "Tektronix analyser": (rb".{0,80}<DataFile ", (".tiq", ".r3f", ".siq")),
    "Keysight SDF": (rb"B\0\0\x0a", ".sdf"),
    "LTspice or SPICE raw": (rb"(\xff\xfe)?T\0?i\0?t\0?l\0?e\0?:.*\n\0?P\0?l\0?o\0?t\0?n", None),
    "HDF5": (rb"\x89HDF", ".h5"),
    "spreadsheet": (rb"\xd0\xcf\x11\xe0", (".xls", ".xlsx", ".ods")),
    "compressed": (rb"PK\x03\x04|\x1f\x8b\x08[\0\x08]|\xfd7zXZ", (".zip", ".gz", ".xz", ".7z")),
    "pickle or JSON": (rb"\x80[\x04\x05]\x95", (".pkl", ".pt", ".json")),
}


def refuse_foreign(file: Path, head: bytes) -> None:
    for name, (start, suffixes) in _FOREIGN.items():
        if re.match(start, head, re.S) or file.name.lower().endswith(suffixes or ()):
            raise UnbendError(f"{name} files are not read. Export the samples as CSV or .mat.")


def refuse_header(data: Stretch, stored: SampleType) -> None:
    """Refuse raw samples whose first bytes are something that the rest never is."""
    probe = data.part(0, min(data.size, 2**16) // 8 * 8).header()
    text = re.search(rb"^[A-Za-z]{3}[\w .:=<>-]{5}|[\w .:=<>-]{16}|^#[1-9]\d{3}", probe[:256])
    by_chance = re.findall(rb"[\w .:=<>-]{8}", probe[len(probe) // 2 :])
    found = "text" if text and len(by_chance) <= len(probe) // 4000 else ""
    for order in "<>":
        # A count of the bytes or samples in the file, or in all of it after a short header.
        words = np.frombuffer(probe, order + "u4").astype(np.int64)
        spare = data.size - np.outer([1, 2, 4, 8, 16], words[:8])
        counts = (spare >= 0) & (spare <= 32) & (spare % 4 == 0) & (words[:8] > 64)
        if counts.any() and not np.any((words[16:] > 0) & (words[16:] <= data.size)):
            found = "a length field"
    if stored.number.kind == "f":  # Integers read as floats are tinier than a fading signal gets.
        with np.errstate(all="ignore"):
            sizes = abs(np.frombuffer(probe[:1024], stored.number)) / np.finfo(stored.number).tiny
        if any((sizes[:16] > 0) & (sizes[:16] < 1e-2)) and not any((sizes > 1) & (sizes < 1e6)):
            found = found or "integers"
    if found:
        cause = f"it begins with a header ({found}) of an unknown format, so it is not raw samples"
        raise UnbendError(f"{cause}. Export it as CSV, or give its core:header_bytes in SigMF.")


def refuse_encrypted(data: Stretch) -> None:
    """Refuse 16-bit samples that take all levels alike, as no waveform does."""
    tops = data.read(np.uint8, max(data.size - _PROBE_BYTES, 0) // 2 * 2, data.size)[::2]
    if len(tops) > _ENOUGH and _unevenness(tops) < 3.5 / np.sqrt(len(tops) / 8):
        raise UnbendError("it is encrypted, as Signal Studio's waveforms are. Export I/Q data.")


def require_fit(data: Stretch, stored: SampleType) -> None:
    """Refuse `data` if it is plainly not of the type `stored`, and name a type that it could be."""
    starts = range(0, data.size, max(_PROBE_BYTES, data.size // _PROBES // 16 * 16))
    pieces = [data.read(np.uint8, a, min(a + _PROBE_BYTES, data.size)) for a in starts]
    probe = np.concatenate([np.empty(0, np.uint8), *pieces])
    if fault := _fault(probe, stored.number):
        others = (SampleType.named("rc"[stored.is_complex] + name) for name in _USUAL)
        likely = next((other for other in others if not _fault(probe, other.number)), None)
        cause = f"its content does not fit the sample type {stored} ({stored.number.name}): {fault}"
        hint = f" It looks like {likely} ({likely.number.name})." if likely else ""
        raise UnbendError(f"{cause}.{hint} Declare the right type; if raw, with --sample-type.")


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
