"""The variables of MATLAB files up to version 7.

SciPy's reader is not used: it loads whole files, sets no limit on what they unpack to, and
crashes the process on some damaged ones.
"""

import math
import struct
import zlib
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from unbend.errors import UnbendError
from unbend.formats import limits
from unbend.formats.arrays import Array, stored_array
from unbend.formats.binary import SampleType, Stretch
from unbend.formats.limits import MAX_DEPTH, MAX_ENTRIES, parsing, require_at_most
from unbend.formats.source import Source, paired

Variables = dict[str, Array | str]

_TYPES_4 = ("f8", "f4", "i4", "i2", "u2", "u1")
_TYPES_5 = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8"}
_TYPES_5 |= {12: "i8", 13: "u8", 16: "u1", 17: "u2", 18: "u4"}
_MATRIX, _COMPRESSED = 14, 15
_CELL, _STRUCT, _CHAR, _NUMERIC = 1, 2, 4, range(6, 16)
_COMPLEX_FLAG, _LOGICAL_FLAG = 0x800, 0x200

_Part = tuple[Stretch, np.dtype[Any]]


def version_4(file: Stretch) -> Variables:
    found, at = Variables(), 0
    with parsing("MATLAB file"):
        for _ in range(MAX_ENTRIES):
            if at == file.size:
                return found
            header = file.part(at, 20).header()
            order = "<" if int.from_bytes(header[:4], "little") < 1000 else ">"
            code, rows, columns, imaginary, name_size = struct.unpack(order + "5I", header)
            if code >= 2000 or imaginary > 1:
                raise ValueError("unknown type of variable")
            number = np.dtype(order + _TYPES_4[code // 10 % 10])
            name = _name(file.part(at + 20, name_size).header())
            start, size = at + 20 + name_size, rows * columns * number.itemsize
            parts = [(file.part(start + k * size, size), number) for k in range(1 + imaginary)]
            at = start + size * len(parts)
            if code % 10 < 2:  # 2 is a sparse matrix.
                found[name] = _text(parts[0]) if code % 10 else _array((rows, columns), parts)
    raise UnbendError(f"it holds more variables than the limit of {MAX_ENTRIES:,}. Save fewer.")


def version_5(file: Stretch) -> Variables:
    marker = file.part(126, 2).header() if file.size >= 128 else b""
    if marker not in (b"IM", b"MI"):
        raise UnbendError("it is truncated or no MATLAB file. Save it with -v7, or as .txt.")
    reader = _Reader("<" if marker == b"IM" else ">")
    with parsing("MATLAB file"):
        for kind, content in reader.elements(file.part(128, file.size - 128)):
            if kind == _COMPRESSED:
                kind, content = next(reader.elements(reader.unpacked(content)))
            if kind != _MATRIX:
                raise ValueError(f"an element of type {kind}")
            reader.matrix(content, None, 0)
    return reader.found


class _Reader:
    """Walks the nested elements of a version 5 file, and keeps count of what they cost."""

    def __init__(self, order: str) -> None:
        self.order, self.found = order, Variables()
        self.matrices = self.unpacked_bytes = 0

    def elements(self, data: Stretch) -> Iterator[tuple[int, Stretch]]:
        at = 0
        while at < data.size:
            kind, size = struct.unpack(self.order + "II", data.part(at, 8).header())
            if kind >> 16:  # Up to four bytes share the tag with their size.
                yield kind & 0xFFFF, data.part(at + 4, min(kind >> 16, 4))
                at += 8
            else:
                yield kind, data.part(at + 8, size)
                at += 8 + size + (0 if kind == _COMPRESSED else -size % 8)

    def unpacked(self, data: Stretch) -> Stretch:
        packed = data.read(np.uint8, 0, data.size).data
        _, size = struct.unpack(self.order + "II", zlib.decompressobj().decompress(packed[:999], 8))
        self.unpacked_bytes += size
        require_at_most(self.unpacked_bytes, limits.MAX_UNPACKED, "bytes once unpacked")
        content = zlib.decompressobj().decompress(packed, size + 17)
        if len(content) > size + 16:
            raise ValueError("a variable is longer than it says")
        return Stretch.whole(content)

    def matrix(self, data: Stretch, path: str | None, depth: int) -> None:
        self.matrices += 1
        require_at_most(self.matrices, MAX_ENTRIES, "or more variables")
        require_at_most(depth, MAX_DEPTH, "or more levels of nesting")
        if not data.size:
            return
        elements = self.elements(data)
        flags = int(self._integers(next(elements)[1])[0])
        kind = flags & 0xFF
        if kind not in (_CELL, _STRUCT, _CHAR, *_NUMERIC) or flags & _LOGICAL_FLAG:
            return
        shape = tuple(self._integers(next(elements)[1])[:MAX_DEPTH].tolist())
        name = _name(next(elements)[1].header())
        if not (path := path or name):  # MATLAB's own store for objects has no name.
            return
        if kind in (_CELL, _STRUCT):
            labels = self._labels(kind, shape, elements)
            for label, (_, member) in zip(labels, elements, strict=False):
                self.matrix(member, path + label, depth + 1)
        elif math.prod(shape):
            count = 2 if flags & _COMPLEX_FLAG else 1
            parts = [(p, np.dtype(self.order + _TYPES_5[t])) for t, p in islice(elements, count)]
            if len(parts) < count:
                raise ValueError(f"{path} lacks its values")
            self.found[path] = _text(parts[0]) if kind == _CHAR else _array(shape, parts)

    def _labels(
        self, kind: int, shape: tuple[int, ...], elements: Iterator[tuple[int, Stretch]]
    ) -> Iterator[str]:
        """What to add to a container's name for each member: `.2`, `.field` or `.2.field`."""
        fields = [""]
        if kind == _STRUCT:
            width, names = int(self._integers(next(elements)[1])[0]), next(elements)[1].header()
            starts = range(0, len(names), max(width, 1))[: MAX_ENTRIES + 1]
            fields = ["." + _name(names[at : at + width]) for at in starts]
        count = math.prod(shape)
        for index in range(1, count + 1 if count <= limits.MAX_MEMBERS else 0):
            yield from (field if count == 1 else f".{index}{field}" for field in fields)

    def _integers(self, data: Stretch) -> np.ndarray:
        return np.frombuffer(data.header(), self.order + "u4")


def _name(text: bytes) -> str:
    return text.split(b"\0")[0][:200].decode("latin-1")


def _text(part: _Part) -> str:
    data, number = part
    codes = data.read(number, 0, min(data.size // number.itemsize, 200)).tolist()
    return "".join(chr(int(code)) for code in codes if 32 <= code < 0xD800)


def _array(shape: tuple[int, ...], parts: list[_Part]) -> Array:
    """MATLAB stores all the real parts, then all the imaginary ones, column by column."""
    halves = [stored_array(data, SampleType(n, False), shape, fortran=True) for data, n in parts]

    def columns() -> list[Source]:
        pairs = zip(*(half.columns() for half in halves), strict=True)
        return [replace(paired("", i, q), parts=()) for i, q in pairs]

    return Array(shape, columns) if halves[1:] else halves[0]
