"""WAV files. Two channels are I and Q; four are I and Q of the input, then of the output."""

import struct
from dataclasses import replace
from pathlib import Path

import numpy as np

from unbend.errors import UnbendError
from unbend.formats.arrays import MAX_COLUMNS
from unbend.formats.binary import SampleType, Stretch, interleaved
from unbend.formats.columns import by_position
from unbend.formats.limits import MAX_ENTRIES, parsing, require_at_most
from unbend.formats.source import Source, stated_rate
from unbend.signals import Samples

_PCM, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_TYPES = {(_PCM, 8): "ru8", (_PCM, 16): "ri16", (_PCM, 32): "ri32"}
_TYPES |= {(_FLOAT, 32): "rf32", (_FLOAT, 64): "rf64"}


def read(path: Path) -> list[Source]:
    with parsing("WAV file"):
        form, data = _chunks(Stretch.whole(path))
        code, channels, rate, _, frame, _ = struct.unpack_from("<HHIIHH", form)
        if code == _EXTENSIBLE:
            (code,) = struct.unpack_from("<H", form, 24)
        bits = 8 * frame // channels
    require_at_most(channels, MAX_COLUMNS, "channels")
    if (code, bits) == (_PCM, 24):
        columns = [_three_bytes(data, channel, channels) for channel in range(channels)]
    elif (code, bits) in _TYPES:
        columns = interleaved(data, SampleType.named(_TYPES[code, bits]), channels)
    else:
        raise UnbendError(f"it has WAV format {code} with {bits} bits. Save it as PCM or float.")
    return by_position([replace(column, sample_rate=stated_rate(rate)) for column in columns], "")


def _chunks(file: Stretch) -> tuple[bytes, Stretch]:
    """The format chunk and the samples."""
    riff, _, wave = struct.unpack("<4sI4s", file.part(0, 12).header())
    if riff not in (b"RIFF", b"RF64") or wave != b"WAVE":
        raise ValueError("no RIFF header")
    chunks: dict[bytes, Stretch] = {}
    at = 12
    for _ in range(MAX_ENTRIES):
        name, size = struct.unpack("<4sI", file.part(at, 8).header())
        if name == b"data":
            if b"ds64" in chunks:
                (size,) = struct.unpack_from("<Q", chunks[b"ds64"].header(), 8)
            elif size == 0xFFFFFFFF:  # Written to a pipe, with the length left open.
                size = file.size - at - 8
            return chunks[b"fmt "].header(), file.part(at + 8, size)
        chunks[name] = file.part(at + 8, size)
        at += 8 + size + size % 2
    raise ValueError("no data chunk")


def _three_bytes(data: Stretch, channel: int, channels: int) -> Source:
    frame = 3 * channels

    def fetch(start: int, stop: int) -> Samples:
        frames = data.read(np.uint8, start * frame, stop * frame).reshape(-1, channels, 3)
        padded = np.zeros((stop - start, 4), np.uint8)
        padded[:, 1:] = frames[:, channel]
        return padded.view("<i4")[:, 0].astype(np.float32) / 2**31

    return Source(str(channel + 1), data.size // frame, False, fetch)
