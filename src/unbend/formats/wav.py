"""WAV files. Two channels are I and Q; four are I and Q of the input, then of the output."""

import io
import re
from functools import lru_cache
from pathlib import Path

import numpy as np
import soundfile

from unbend.errors import UnbendError
from unbend.formats.binary import Stretch
from unbend.formats.columns import by_position
from unbend.formats.limits import MAX_COLUMNS, parsing, require_at_most
from unbend.formats.source import Source
from unbend.signals import Samples

_BYTES = {"PCM_U8": 1, "PCM_16": 2, "PCM_24": 3, "PCM_32": 4, "FLOAT": 4, "DOUBLE": 8}


def read(path: Path) -> list[Source]:
    file = Stretch.whole(path)
    with parsing("WAV file"), path.open("rb", 0) as raw:
        with soundfile.SoundFile(raw.fileno(), closefd=False) as sound:
            offset = raw.tell()
        if sound.subtype not in _BYTES or sound.format not in ("WAV", "WAVEX", "RF64"):
            raise UnbendError(f"it holds {sound.format} {sound.subtype}. Save it as PCM or float.")
    require_at_most(sound.channels, MAX_COLUMNS, "channels")
    field = file.part(28, 8) if sound.format == "RF64" else file.part(offset - 4, 4)
    size = int.from_bytes(field.header(), order := "big" if sound.endian == "BIG" else "little")
    # The length is left open in a pipe, stale after a crash, and wraps at 4 GiB. It holds only if
    # another chunk follows the samples.
    end = offset + file.part(offset, 0 if size == 2**32 - 1 else size).size
    ends = [at for at in range(end, file.size, 2**32) if _is_chunk(file, at + at % 2)]
    frame, rate = _BYTES[sound.subtype] * sound.channels, float(sound.samplerate)
    data = file.part(offset, min(ends, default=file.size) - offset)
    form = {"samplerate": sound.samplerate, "channels": sound.channels, "subtype": sound.subtype}
    form |= {"format": "RAW", "endian": order.upper(), "always_2d": True}
    dtype = {"PCM_16": "int16", "PCM_32": "float64", "DOUBLE": "float64"}.get(sound.subtype)

    @lru_cache(1)  # I and Q are asked for one after the other.
    def frames(start: int, stop: int) -> Samples:
        stored = io.BytesIO(data.read(np.uint8, start * frame, stop * frame).data)
        values = soundfile.read(stored, dtype=dtype or "float32", **form)[0]
        return values * np.float32(2**-15) if dtype == "int16" else values  # NumPy is faster here.

    def channel(k: int) -> Source:
        return Source(str(k + 1), data.size // frame, False, lambda a, b: frames(a, b)[:, k], rate)

    return by_position([channel(k) for k in range(sound.channels)])


def _is_chunk(file: Stretch, at: int) -> bool:
    """Whether a chunk or an ID3 tag begins at `at`, or the file ends there."""
    head = file.part(at, min(8, file.size - at)).header()
    fits = re.match(rb"[\w ]{4}", head) and int.from_bytes(head[4:], "little") <= file.size - at
    return bool(fits or head[:3] in (b"", b"ID3") or (head[:3], file.size - at) == (b"TAG", 128))
