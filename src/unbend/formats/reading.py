"""Finding a path's format, and the signal or the capture that it names."""

import importlib
import math
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from unbend.errors import UnbendError
from unbend.files import PathLike
from unbend.formats import opendpd, raw
from unbend.formats.limits import naming
from unbend.formats.recipes import with_recipe
from unbend.formats.source import Source, words
from unbend.formats.text import signals as text
from unbend.formats.text.table import open_text
from unbend.signals import Capture, Signal, require_positive

_READERS = {
    ".npy": "npy.read",
    ".npz": "npy.read_archive",
    ".mat": "matlab.signals.read",
    ".sigmf-meta": "sigmf.read",
    ".sigmf-data": "sigmf.read",
    ".sigmf": "sigmf.read_archive",
    **dict.fromkeys((".sigmf.gz", ".sigmf.xz", ".sigmf.zip"), "sigmf.read_archive"),
    ".tar": "rohde.iqtar.read",
    ".iqw": "rohde.iqw.read",
    ".wv": "rohde.wv.read",
    ".wav": "wav.read",
} | dict.fromkeys(text.SUFFIXES, "text.signals.read")
_SIGNATURES = {
    b"\x93NUMPY": ".npy",
    b"MATLAB ": ".mat",
    b"{TYPE:": ".wv",
    b"RIFF": ".wav",
    b"RF64": ".wav",
}
_FOREIGN = (".xls", ".xlsx", ".ods", ".zip", ".gz", ".xz", ".7z", ".pkl", ".pt", ".h5", ".json")
_LISTED = 20


def read_signal(
    path: PathLike, sample_rate: float | None = None, *, sample_type: str | None = None
) -> Signal:
    """Read one signal, with the sample rate and scaling that its file states.

    Args:
        path: The file. `file.mat:name` or `file.csv:2` picks one of several signals.
        sample_rate: In Hz, for a file that states none.
        sample_type: For a raw file, such as `ci16`. By default its suffix decides, else `cf32`.
    """
    source = open_signal(path, sample_rate, sample_type=sample_type)
    return Signal(source.read(), source.sample_rate)


def open_signal(
    path: PathLike, sample_rate: float | None = None, *, sample_type: str | None = None
) -> Source:
    """Like `read_signal`, but leave the samples of a binary file on disk until they are read."""
    source = _only(path, sample_rate, sample_type)
    return replace(source, sample_rate=_agreed_rate(source, sample_rate))


def read_capture(
    input: PathLike,
    output: PathLike | None = None,
    sample_rate: float | None = None,
    *,
    sample_type: str | None = None,
) -> Capture:
    """Read a device's input and output, from two files or from one file or folder with both.

    A sample rate that only one of the files states holds for both.
    """
    if output is None:
        x, y = _both(input, list_signals(input, sample_type=sample_type))
    else:
        # Of tx.cf32 and rx.bin, the declared type can only be meant for the second.
        untyped = [path for path in (input, output) if not raw.suffix_type(_locate(path)[0])]
        meant = [path for path in untyped if _format(_locate(path)[0]) is None] or [input, output]
        x, y = (
            _only(path, sample_rate, sample_type if path in meant else None)
            for path in (input, output)
        )
    rate = _agreed_rate(x if x.sample_rate else y, sample_rate)
    differs = rate and y.sample_rate and not math.isclose(rate, y.sample_rate, rel_tol=1e-9)
    return Capture(x.read(), y.read(), rate, x.channel, y.sample_rate if differs else None)


def list_signals(path: PathLike, *, sample_type: str | None = None) -> list[Source]:
    """Every signal of a file or folder, or those that its selector picks."""
    file, selector = _locate(path)
    with naming(file):
        if file.is_dir():
            signals = opendpd.read(file)
        elif not file.is_file():
            raise UnbendError("it is no regular file. Save the samples in one.")
        elif not file.stat().st_size:
            raise UnbendError("the file is empty. Copy or save it again.")
        elif reader := _format(file, declared_raw=sample_type is not None):
            module, function = reader.rsplit(".", 1)  # Imported late: some need SciPy or HDF5.
            signals = getattr(importlib.import_module(f"{__package__}.{module}"), function)(file)
        else:
            signals = raw.read(file, sample_type)
        if not (signals := [signal for signal in signals if signal.length]):
            raise UnbendError("it holds no samples. Record or save it again.")
    picked = _picked(file, signals, selector) if selector else signals
    return [replace(signal, origin=os.fspath(path)) for signal in picked]


def source_files(path: PathLike) -> list[Path]:
    """The files that reading `path` may touch."""
    file, _ = _locate(path)
    if file.is_dir():
        return [member for member in file.iterdir() if member.suffix in (".csv", ".json")]
    if file.suffix.lower() in (".sigmf-meta", ".sigmf-data"):
        from unbend.formats import sigmf

        with naming(file):
            return list(sigmf.files(file))
    return [file]


def _locate(path: PathLike) -> tuple[Path, str]:
    """Split off the selector. The longest name that exists is the file, colons and all."""
    if not isinstance(path, str | os.PathLike):
        raise UnbendError(f"Expected the name of a file, not a {type(path).__name__}.")
    name = os.fspath(path)
    for end in [len(name), *(k for k in range(len(name) - 1, 0, -1) if name[k] == ":")]:
        for file in (os.path.expanduser(name[:end]), name[:end] + ".sigmf-meta"):  # noqa: PTH111
            if name and os.path.exists(file):  # noqa: PTH110 (Path.exists raises on odd names)
                return Path(file), name[end + 1 :]
    raise UnbendError(f"{name} does not exist. Check the name and the folder.")


def _format(file: Path, declared_raw: bool = False) -> str | None:
    """The reader that a file's suffix, or else its first bytes, call for. None is raw."""
    suffix = max(
        (s for s in _READERS if file.name.lower().endswith(s)), default=file.suffix.lower()
    )
    if suffix in _READERS or raw.suffix_type(file) or not file.is_file():
        return _READERS.get(suffix)
    with naming(file), file.open("rb") as binary, open_text(file) as decoded:
        head, start = binary.read(8), decoded.read(4096)
    if suffix in _FOREIGN:
        raise UnbendError(f"{suffix} files are not read. Unpack it, or export it as CSV or .mat.")
    if known := next((s for magic, s in _SIGNATURES.items() if head.startswith(magic)), None):
        return _READERS[known]
    plain = sum(c.isascii() and (c.isprintable() or c.isspace()) for c in start)
    is_text = "\0" not in start and plain > 0.9 * len(start) and any(map(str.isdigit, start))
    return _READERS[".txt"] if is_text and ("\n" in start or not declared_raw) else None


def _picked(file: Path, signals: list[Source], selector: str) -> list[Source]:
    """Pick by name, by side (`input`, `output`), by number, or a column of an I/Q pair."""
    wanted = selector.casefold()
    parts = [part for signal in signals for part in signal.parts]
    numbered = signals if len(signals) > 1 else parts or signals
    for found in (
        [part for part in parts if part.name == selector and len(signals) == 1],
        [signal for signal in signals if signal.name == selector],
        [signal for signal in signals if signal.name.casefold() == wanted],
        [signal for signal in signals if signal.name.casefold().startswith(f"{wanted}:")],
        [signal for signal in signals if signal.role == wanted],
        [signal for number, signal in enumerate(numbered, 1) if str(number) == wanted],
        [part for part in parts if part.name.casefold() == wanted],
        [
            signal
            for signal in signals
            if words(selector) in map(words, (signal.name, signal.alias or signal.name))
        ],
    ):
        if found:
            owner = next((signal for signal in signals if found[0] in signal.parts), None)
            return [replace(s, sample_rate=owner.sample_rate) for s in found] if owner else found
    raise UnbendError(f"{file} has no signal {selector!r}. It holds:{_listing(file, signals)}")


def _only(path: PathLike, sample_rate: float | None, sample_type: str | None) -> Source:
    signals = list_signals(path, sample_type=sample_type)
    if len(signals) > 1:
        raise UnbendError(
            f"{path} holds {len(signals)} signals. Name one:{_listing(_locate(path)[0], signals)}"
        )
    return with_recipe(signals[0], _locate(path)[0], sample_rate)


def _both(path: PathLike, signals: Sequence[Source]) -> tuple[Source, Source]:
    file, _ = _locate(path)
    inputs, outputs = ([s for s in signals if s.role == role] for role in ("input", "output"))
    if len(inputs) == len(outputs) == 1:
        return inputs[0], outputs[0]
    if len(signals) > 1:
        raise UnbendError(
            f"{path} does not say which of its signals is the input and which the output. "
            f"Name two of these, the input first:{_listing(file, signals)}"
        )
    columns = " ".join(f"{file}:{part.name}" for part in signals[0].parts)
    raise UnbendError(
        f"{path} holds one signal, and a capture needs two. Name the output's file as well."
        + (f" If its two columns are a real input and output, pass {columns}" if columns else "")
    )


def _listing(file: Path, signals: Sequence[Source]) -> str:
    names = [signal.name for signal in signals]
    lines = [
        f"\n  {file}:{s.name if s.name.isprintable() and names.count(s.name) == 1 else number}"
        f"  ({s.length:,} {'complex' if s.is_complex else 'real'} samples)"
        + (f"  {s.alias!r:.60}" if s.alias else "")
        for number, s in enumerate(signals[:_LISTED], 1)
    ]
    return "".join(lines) + (f"\n  and {len(signals) - _LISTED} more" if signals[_LISTED:] else "")


def _agreed_rate(source: Source, given: float | None) -> float | None:
    if given is None:
        return source.sample_rate
    require_positive(given, "The sample rate")
    if source.sample_rate and not math.isclose(source.sample_rate, given, rel_tol=1e-6):
        raise UnbendError(
            f"{source.origin} states a sample rate of {source.sample_rate / 1e6:.9g} MHz, not the "
            f"{given / 1e6:.9g} MHz given. Leave the sample rate out, or correct the file."
        )
    return source.sample_rate or given
