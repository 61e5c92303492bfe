"""MATLAB files of version 7.3, which are HDF5 files with every array transposed."""

import math
from collections.abc import Callable
from pathlib import Path

import h5py
import numpy as np

from unbend.errors import UnbendError
from unbend.formats.arrays import Array
from unbend.formats.limits import MAX_DEPTH, MAX_ENTRIES, MAX_MEMBERS, parsing, require_at_most
from unbend.formats.matlab.mat5 import Variables
from unbend.formats.source import Source, as_complex, as_floats
from unbend.formats.writing import Waveform
from unbend.signals import Samples

_KIND = "MATLAB 7.3 file"
_BEST_COMPRESSION = 1100  # Deflate cannot pass 1,032 to 1.
_HEADER = b"MATLAB 7.3 MAT-file, written by Unbend. HDF5 schema 1.00 .".ljust(116) + bytes(8)


def variables(path: Path) -> Variables:
    found: Variables = {}
    with parsing(_KIND), h5py.File(path, "r", locking=False) as file:
        waiting = [(name, node, 0) for name, node in _members(file) if not name.startswith("#")]
        for name, node, depth in waiting:
            require_at_most(len(waiting), MAX_ENTRIES, "or more variables")
            require_at_most(depth, MAX_DEPTH, "or more levels of nesting")
            if {"MATLAB_empty", "MATLAB_sparse", "MATLAB_object_decode"} & set(node.attrs):
                continue
            if isinstance(node, h5py.Group):
                waiting += [(f"{name}.{key}", member, depth + 1) for key, member in _members(node)]
            elif node.external or node.is_virtual:
                raise UnbendError(f"{name} points to other files. Save it again from MATLAB.")
            elif h5py.check_ref_dtype(node.dtype):
                cells = list(enumerate(node[()].flat, 1)) if node.size <= MAX_MEMBERS else []
                waiting += [(f"{name}.{number}", file[ref], depth + 1) for number, ref in cells]
            elif (matlab_class := node.attrs.get("MATLAB_class")) == b"char":
                found[name] = "".join(map(chr, node[()].flat)) if node.size <= 200 else ""
            elif matlab_class != b"logical" and _is_numeric(node.dtype):
                found[name] = _array(path, node)
    return found


def _members(group: h5py.Group) -> list[tuple[str, h5py.Group | h5py.Dataset]]:
    """Links to other places and other files are not followed."""
    require_at_most(len(group), MAX_ENTRIES, "variables")
    return [(k, group[k]) for k in group if isinstance(group.get(k, getlink=True), h5py.HardLink)]


def _is_numeric(dtype: np.dtype) -> bool:
    kinds = {dtype[0].kind, dtype[1].kind} if dtype.names == ("real", "imag") else {dtype.kind}
    return kinds <= {*"iufc"}


def _array(path: Path, dataset: h5py.Dataset) -> Array:
    name, shape, stored = dataset.name, dataset.shape, dataset.id.get_storage_size()
    if dataset.nbytes > _BEST_COMPRESSION * stored + 2**20:
        raise ValueError(f"{name} promises {dataset.nbytes:,} bytes and has {stored:,}")
    length, is_complex = max(shape, default=1), dataset.dtype.kind in "cV"
    # Of a square matrix, MATLAB's columns run along the last axis.
    along = max(range(len(shape)), key=lambda axis: (shape[axis], axis), default=0)

    def column(index: int) -> Source:
        def fetch(start: int, stop: int) -> Samples:
            where = [slice(start, stop) if k == along else index % n for k, n in enumerate(shape)]
            with parsing(_KIND), h5py.File(path, "r", locking=False) as file:
                values = np.atleast_1d(file[name][tuple(where)])
            if values.dtype.names:
                return as_complex(as_floats(values["real"]), as_floats(values["imag"]))
            return as_floats(values)

        return Source("", length, is_complex, fetch)

    return Array(shape[::-1], lambda: [column(k) for k in range(math.prod(shape) // length)])


def write(path: Path, waveform: Waveform, scalars: Callable[[Samples], dict[str, float]]) -> None:
    with h5py.File(path, "w", userblock_size=512, locking=False) as file:
        start = 0
        for block in waveform:
            part = block.real.dtype
            values = block.view([("real", part), ("imag", part)]) if part != block.dtype else block
            if start == 0:
                samples = file.create_dataset("Y", (1, waveform.length), values.dtype)
                samples.attrs["MATLAB_class"] = np.bytes_("single" if part == "f4" else "double")
            if start + len(block) <= waveform.length:
                samples[0, start : start + len(block)] = values
            start += len(block)
        for name, value in scalars(block).items():
            file.create_dataset(name, data=[[value]]).attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as raw:
        raw.write(_HEADER + b"\0\2IM")
