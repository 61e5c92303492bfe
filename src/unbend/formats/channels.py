"""Several signals or captures at once: a file's channels, a list of files, or a folder."""

import re
from collections.abc import Sequence
from itertools import count, pairwise, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from unbend.errors import UnbendError
from unbend.files import PathLike, replacing
from unbend.formats import opendpd, sigmf
from unbend.formats.reading import list_signals, locate, read_signal
from unbend.formats.source import ROLES, Role, Source, role_of, words
from unbend.formats.writing import Waveform, Written, target_files, write_signal
from unbend.signals import Samples, Signal

_BESIDE = (".json", ".md", ".html", ".png", ".pdf", ".log", ".sigmf-data")
"""What lies in a folder of recordings, and is none itself."""


def channel_names(path: PathLike, sample_type: str | None = None) -> list[str]:
    """What names each port's signal: a file's channels, or the files NAME-1, NAME-2 and so on."""
    if not Path(path).exists() and _numbered(Path(path), 1).exists():
        numbered = (_numbered(Path(path), number) for number in count(1))
        return [*map(str, takewhile(Path.exists, numbered))]
    return _names(path, list_signals(path, sample_type=sample_type), None)


def read_channels(
    paths: Sequence[PathLike], sample_rate: float | None = None, *, sample_type: str | None = None
) -> list[Signal]:
    """Every signal of these files, in order."""
    names = (name for path in paths for name in channel_names(path, sample_type))
    return [read_signal(name, sample_rate, sample_type=sample_type) for name in names]


def read_rows(
    paths: Sequence[PathLike], sample_rate: float | None = None, *, sample_type: str | None = None
) -> tuple[Samples, float | None]:
    """Signals that play together, a row for each, and their sample rate. One stays plain."""
    signals = read_channels(paths, sample_rate, sample_type=sample_type)
    rates = {signal.sample_rate for signal in signals} - {None}
    if len(rates) > 1 or len({len(signal.samples) for signal in signals}) > 1:
        raise UnbendError(
            f"The signals of {', '.join(map(str, paths))} differ in length or in sample rate. "
            "They play together, so make them alike."
        )
    rows = signals[0].samples if len(signals) == 1 else np.array([s.samples for s in signals])
    return rows, next(iter(rates), None)


def capture_names(
    paths: Sequence[PathLike], sample_type: str | None = None, *, channels: bool = False
) -> list[tuple[str, str | None]]:
    """The input and output of each capture, in pairs of files, files that hold both, or folders.

    With `channels`, a file may hold several inputs or outputs, which are paired in their order.
    """
    waiting = [str(file) for path in paths for file in members(path, sample_type)]
    found: list[tuple[str, str | None]] = []
    while waiting:
        signals = list_signals(name := waiting.pop(0), sample_type=sample_type)
        other = None if _has_both(signals) or not waiting else waiting.pop(0)
        if other and channels:
            inputs, outputs = _names(name, signals, None), channel_names(other, sample_type)
        elif channels and _has_both(signals):
            inputs, outputs = (_names(name, signals, role) for role in ROLES)
        else:
            found.append((name, other))
            continue
        if len(inputs) != len(outputs):
            raise UnbendError(
                f"{name} has {len(inputs)} inputs, and {other or 'also'} {len(outputs)} outputs. "
                "Give one of each for every port."
            )
        found += zip(inputs, outputs, strict=True)
    return found


def _names(path: PathLike, signals: Sequence[Source], role: Role | None) -> list[str]:
    if len(signals) == 1:
        return [str(path)]
    file, selector = locate(path)
    places = enumerate(signals, 1)
    return [f"{file}:{s.name if selector else n}" for n, s in places if role in (None, s.role)]


def members(path: PathLike, sample_type: str | None = None) -> list[PathLike]:
    """The path itself or, of a folder of captures, its files with each input before its output."""
    if not (folder := locate(path)[0]).is_dir() or opendpd.is_data_set(folder):
        return [path]
    files = [f for f in folder.iterdir() if f.is_file() and not f.name.startswith(".")]
    files = [file for file in files if file.suffix.lower() not in _BESIDE]

    def place(file: Path) -> tuple[list[str], bool]:
        rest = [word.zfill(12) for word in words(file.stem) if not role_of(word)]
        return rest, role_of(file.stem) == "output"

    files.sort(key=place)
    paired = {f for a, b in pairwise(files) if place(b) == (place(a)[0], True) for f in (a, b)}
    lone = (
        f
        for f in files
        if f not in paired and not _has_both(list_signals(f, sample_type=sample_type))
    )
    if not files or (odd := next(lone, None)):
        cause = f"{odd.name} has no partner" if files and odd else "it holds no recordings"
        raise UnbendError(
            f"{folder} is no OpenDPD data set, and as a folder of captures, {cause}. Name the "
            "files as in_1.npy and out_1.npy, or give each input and its output in turn."
        )
    return [*files]


def _has_both(signals: Sequence[Source]) -> bool:
    return {signal.role for signal in signals} >= {*ROLES}


def _numbered(path: Path, number: int) -> Path:
    return path.with_stem(f"{path.stem}-{number}")


def channel_files(path: PathLike, ports: int) -> list[Path]:
    """The files that `write_channels` writes. A format with one channel takes a file for each."""
    if re.fullmatch(r"\.(np[yz]|mat|[ct]sv|txt|sigmf.*)", (path := Path(path)).suffix.lower()):
        return [path]
    return [_numbered(path, number) for number in range(1, ports + 1)]


def write_channels(
    path: PathLike, rows: Samples, sample_rate: float | None, reference_rms: float | None = None
) -> Written:
    """Write complex signals of one length, a row for each port, or else one plain signal."""
    path = Path(path)
    if rows.ndim == 1:
        return write_signal(path, Signal(rows, sample_rate), reference_rms=reference_rms)
    target_files(path)
    if (files := channel_files(path, len(rows))) != [path]:
        each = [write_signal(f, Signal(r, sample_rate)) for f, r in zip(files, rows, strict=True)]
        told = dict.fromkeys(note for written in each for note in written.notes)
        names = ", ".join(file.name for file in files)
        scale = min(each, key=lambda written: written.scale == 1).scale
        return Written(files[0], (f"This format has one channel, so see {names}.", *told), scale)
    waveform = Waveform(
        lambda: [rows.T.ravel()], rows.size, sample_rate, None, None, b"", len(rows)
    )
    named: dict[str, Any] = {"samples": rows.T} | (
        {"sample_rate": float(sample_rate)} if sample_rate else {}
    )
    suffix, notes = path.suffix.lower(), waveform.rate_note()
    with replacing(path) as scratch:
        if suffix.startswith(".sigmf"):
            (sigmf.write_archive if suffix == ".sigmf" else sigmf.write)(scratch, waveform)
            return Written(path)
        with scratch.open("wb") as file:
            if suffix == ".npy":
                np.save(file, rows)
            elif suffix == ".npz":
                np.savez(file, **named)
            elif suffix == ".mat":
                from scipy.io import savemat

                savemat(file, named)
            else:
                separator = "," if suffix == ".csv" else "\t"
                header = separator.join(f"{p}{n + 1}" for n in range(len(rows)) for p in "IQ")
                lanes = np.ascontiguousarray(rows.T).view(rows.real.dtype)
                np.savetxt(file, lanes, "%.9g", separator, header=header, comments="")
    return Written(path, () if suffix in (".npz", ".mat") else notes)
