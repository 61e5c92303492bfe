"""NumPy's `.npy` arrays and `.npz` archives. Nothing is unpickled."""

import io
import warnings
import zipfile
from pathlib import Path
from typing import IO

import numpy as np

from unbend.errors import UnbendError
from unbend.formats.archives import zip_members
from unbend.formats.arrays import Array, signals_in, stored_array
from unbend.formats.binary import SampleType, Stretch
from unbend.formats.limits import parsing
from unbend.formats.source import Source
from unbend.formats.writing import Waveform, Written

_MAX_HEADER_BYTES = 2**14  # NumPy's own limit is 10,000.


def read(path: Path) -> list[Source]:
    if (array := _array(Stretch.whole(path))) is None:
        raise UnbendError("it holds text, records or Python objects. Save an array of numbers.")
    return signals_in({"": array})


def read_archive(path: Path) -> list[Source]:
    members = {name: member for name, member in zip_members(path).items() if name[-4:] == ".npy"}
    return signals_in({name[:-4]: a for name, member in members.items() if (a := _array(member))})


def _array(file: Stretch) -> Array | None:
    """The array of a `.npy` file, if it is one of numbers."""
    head = io.BytesIO(file.part(0, min(file.size, _MAX_HEADER_BYTES)).header())
    with parsing(".npy array"), warnings.catch_warnings(action="ignore"):
        if np.lib.format.read_magic(head) == (1, 0):
            shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(head)
        else:
            shape, fortran_order, dtype = np.lib.format.read_array_header_2_0(head)
        if min(shape, default=0) < 0:
            raise ValueError(f"its shape is {shape}")
    if dtype.kind not in "iufc":
        return None
    stored = SampleType(np.empty(0, dtype).real.dtype, dtype.kind == "c")
    return stored_array(
        file.part(head.tell(), file.size - head.tell()), stored, shape, fortran_order
    )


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
