"""Sample types, and reading samples from a stretch of a binary file or of an archive.

Stretches are read, not memory-mapped: mapped pages would count against the process's memory.
"""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from unbend.errors import UnbendError
from unbend.formats.limits import MAX_ENTRIES, MAX_HEADER_BYTES, parsing, require_at_most, truncated
from unbend.formats.source import Source, as_floats
from unbend.signals import Samples

_READ_BYTES = 2**24
_SPELLINGS = {"complex64": "cf32", "complex128": "cf64", "c64": "cf32", "c128": "cf64"}
_SPELLINGS |= {"cfile": "cf32", "fc32": "cf32", "fc64": "cf64", "sc16": "ci16", "sc8": "ci8"}
_KINDS = {"float": "f", "int": "i", "uint": "u", "s": "i"}


@dataclass(frozen=True)
class SampleType:
    """How one sample is stored: one number of type `number`, or two for I and Q."""

    number: np.dtype[Any]
    is_complex: bool

    @classmethod
    def named(cls, name: str) -> "SampleType":
        """The type for a SigMF name (`ci16_le`, `rf32`) or a NumPy name (`int16`: I and Q)."""
        text = _SPELLINGS.get(name.strip().lower(), name.strip().lower())
        match = re.fullmatch(r"([cr]?)(float|int|uint|[fius])(8|16|32|64)(?:_([lb]e))?", text)
        if match is None or (match[2][0] == "f" and match[3] == "8"):
            raise UnbendError(
                f"{name!r:.40} is no sample type. Use cf32, cf64, ci32, ci16, ci8 or cu8 for I and "
                "Q in turn, r in place of c for a real signal, and add _be for big-endian."
            )
        order, kind = ">" if match[4] == "be" else "<", _KINDS.get(match[2], match[2])
        return cls(np.dtype(f"{order}{kind}{int(match[3]) // 8}"), match[1] != "r")

    @classmethod
    def of_file(cls, path: Path) -> "SampleType | None":
        """The type that a name such as `rx.cs16` declares. By custom, .f32 and .s16 are real."""
        suffix = path.suffix[1:].lower()
        with suppress(UnbendError):
            return cls.named(re.sub(r"^(?=[fisu]\d+$)", "r", suffix).replace("wfm", "ci16_be"))
        return None

    def __str__(self) -> str:
        order = "_be" if self.number.byteorder == ">" else ""
        return f"{'rc'[self.is_complex]}{self.number.kind}{8 * self.number.itemsize}{order}"

    @property
    def size(self) -> int:
        """Bytes in one sample."""
        return self.number.itemsize * (1 + self.is_complex)

    @property
    def full_scale(self) -> int:
        """The stored value that stands for 1."""
        return 1 if self.number.kind == "f" else 2 ** (8 * self.number.itemsize - 1)

    @property
    def zero(self) -> int:
        """The stored value that stands for 0."""
        return self.full_scale if self.number.kind == "u" else 0


@dataclass(frozen=True)
class Stretch:
    """`size` bytes from `offset` on, of a file or of the unpacked content of one."""

    content: Path | bytes
    offset: int
    size: int

    @classmethod
    def whole(cls, content: Path | bytes) -> "Stretch":
        size = len(content) if isinstance(content, bytes) else content.stat().st_size
        return cls(content, 0, size)

    def part(self, offset: int, size: int) -> "Stretch":
        """`size` bytes from `offset` within this stretch."""
        if size < 0 or offset < 0:
            raise UnbendError("its header gives a negative size. Copy or save the file again.")
        if offset + size > self.size:
            raise truncated(size, self.size - offset)
        return Stretch(self.content, self.offset + offset, size)

    def read(self, dtype: Any, start: int, stop: int) -> Samples:
        """The items `[start:stop]` of the stretch, taken as an array of `dtype`."""
        offset = self.offset + start * np.dtype(dtype).itemsize
        if isinstance(self.content, bytes):
            return np.frombuffer(self.content, dtype, stop - start, offset).copy()
        items = np.fromfile(self.content, dtype, stop - start, offset=offset)
        if len(items) < stop - start:
            raise truncated(stop, start + len(items), "values")
        return items

    def header(self) -> bytes:
        """All its bytes, where they are a description and so not many."""
        require_at_most(self.size, MAX_HEADER_BYTES, "bytes of header")
        return self.read(np.uint8, 0, self.size).tobytes()

    def json(self) -> dict[str, Any]:
        """The JSON object that it holds."""
        with parsing("JSON object"):
            return {**json.loads(self.header())}


def interleaved(
    data: Stretch, stored: SampleType, channels: int = 1, scale: float | None = None
) -> list[Source]:
    """The channels 1, 2, ... that take turns in `data`. One count is `scale`, or full scale 1."""
    require_at_most(channels, MAX_ENTRIES, "channels")
    if channels < 1:
        raise UnbendError(f"its header gives {channels} channels. Copy or save the file again.")
    length, spare = divmod(data.size, stored.size * channels)
    if spare:
        raise UnbendError(
            f"its {data.size:,} bytes are no whole number of {stored} samples. The file is "
            "truncated, or holds another sample type: copy it again, or set --sample-type."
        )
    width = 1 + stored.is_complex
    factor, zero = (1 / stored.full_scale, stored.zero) if scale is None else (scale, 0)

    def frames(channel: int, start: int, stop: int) -> Samples:
        numbers = data.read(stored.number, start * channels * width, stop * channels * width)
        return as_floats(numbers.reshape(-1, channels, width)[:, channel])

    def fetch(channel: int, start: int, stop: int) -> Samples:
        # In pieces, so that the other channels are never in memory whole.
        step = _READ_BYTES // (stored.size * channels) if channels > 1 else length + 1
        pieces = [frames(channel, a, min(a + step, stop)) for a in range(start, stop + 1, step)]
        values = np.concatenate(pieces) if pieces[1:] else pieces[0]
        if zero:
            values -= zero
        if factor != 1:
            values *= factor
        return (values.view(np.result_type(values, np.complex64)) if width > 1 else values).ravel()

    return [Source(str(k + 1), length, width > 1, partial(fetch, k)) for k in range(channels)]
