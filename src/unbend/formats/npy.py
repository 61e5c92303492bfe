"""NumPy's `.npy` arrays and `.npz` archives. Nothing is unpickled."""

import math
import struct
import warnings
import zipfile
from functools import cache
from pathlib import Path
from typing import IO, Any

import numpy as np

from unbend.errors import UnbendError
from unbend.formats.arrays import Array, signals_in
from unbend.formats.binary import SampleType, Stretch, interleaved
from unbend.formats.limits import MAX_BYTES, MAX_ENTRIES, parsing, require_within
from unbend.formats.source import Source
from unbend.formats.waveform import Waveform, Written
from unbend.signals import Samples

_Header = tuple[tuple[int, ...], bool, np.dtype[Any]]


def read(path: Path) -> list[Source]:
    with path.open("rb") as file:
        header, start = _header(file), file.tell()
    if header[2].kind not in "iufc":
        raise UnbendError(f"it holds {header[2]!s:.60} values. Save a plain array of numbers.")
    return signals_in({"": _in_place(Stretch(path, start, _size(header)), header)})


def read_archive(path: Path) -> list[Source]:
    arrays = {}
    with parsing(".npz archive"), zipfile.ZipFile(path) as archive:
        require_within(len(archive.infolist()), MAX_ENTRIES, "arrays")
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        packed = [member for member in members if member.compress_type != zipfile.ZIP_STORED]
        require_within(sum(member.file_size for member in packed), MAX_BYTES, "packed bytes")
        for member in members:
            with archive.open(member) as file:
                header, start = _header(file), file.tell()
            if header[2].kind not in "iufc":
                continue
            if member.compress_type == zipfile.ZIP_STORED:
                array = _in_place(member_bytes(path, member).part(start, _size(header)), header)
            else:
                require_within(_size(header), MAX_BYTES, "packed bytes")
                array = _packed(path, member, header)
            arrays[member.filename.removesuffix(".npy")] = array
    return signals_in(arrays)


def member_bytes(path: Path, member: zipfile.ZipInfo) -> Stretch:
    """Where an uncompressed member lies in its zip file: behind its local header."""
    name, extra = struct.unpack("<HH", Stretch(path, member.header_offset + 26, 4).header())
    return Stretch(path, member.header_offset + 30 + name + extra, member.file_size)


def write(path: Path, waveform: Waveform) -> Written:
    with path.open("wb") as file:
        _write_array(file, waveform)
    return Written(path, waveform.rate_note())


def write_archive(path: Path, waveform: Waveform) -> Written:
    with zipfile.ZipFile(path, "w") as archive:
        with archive.open("samples.npy", "w", force_zip64=True) as file:
            _write_array(file, waveform)
        if waveform.sample_rate is not None:
            with archive.open("sample_rate.npy", "w") as file:
                np.save(file, float(waveform.sample_rate))
    return Written(path)


def _write_array(file: IO[bytes], waveform: Waveform) -> None:
    for index, block in enumerate(waveform):
        if index == 0:
            header = {"descr": block.dtype.str, "fortran_order": False, "shape": (waveform.length,)}
            np.lib.format.write_array_header_1_0(file, header)
        file.write(block.view(np.uint8).data)


def _header(file: IO[bytes]) -> _Header:
    with parsing(".npy array"), warnings.catch_warnings(action="ignore"):
        if np.lib.format.read_magic(file) == (1, 0):
            return np.lib.format.read_array_header_1_0(file)
        return np.lib.format.read_array_header_2_0(file)


def _size(header: _Header) -> int:
    shape, _, dtype = header
    if min(shape, default=0) < 0:
        raise UnbendError(f"its header gives the shape {shape}. Copy or save it again.")
    return math.prod(shape) * dtype.itemsize


def _in_place(data: Stretch, header: _Header) -> Array:
    shape, fortran_order, dtype = header
    stored = SampleType(np.empty(0, dtype).real.dtype, dtype.kind == "c")

    def columns() -> list[Source]:
        sides = [side for side in shape if side != 1]
        if len(sides) < 2:
            return interleaved(data, stored, scale=1)
        count = min(sides)
        if (sides[0] >= sides[1]) != fortran_order:
            return interleaved(data, stored, count, scale=1)
        size = data.size // count
        return [interleaved(data.part(k * size, size), stored, scale=1)[0] for k in range(count)]

    return Array(shape, columns)


def _packed(path: Path, member: zipfile.ZipInfo, header: _Header) -> Array:
    """A compressed array, which is unpacked into memory when its samples are first wanted."""
    shape, _, dtype = header

    @cache
    def loaded() -> list[Source]:
        with (
            parsing(".npz archive"),
            zipfile.ZipFile(path) as archive,
            archive.open(member) as file,
        ):
            return list(Array.loaded(np.lib.format.read_array(file, allow_pickle=False)).columns())

    def column(index: int) -> Source:
        def fetch(start: int, stop: int) -> Samples:
            return loaded()[index].fetch(start, stop)

        return Source("", max(shape, default=1) * (0 not in shape), dtype.kind == "c", fetch)

    count = math.prod(shape) // max((*shape, 1))
    return Array(shape, lambda: [column(index) for index in range(max(count, 1))])
