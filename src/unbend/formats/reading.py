"""Finding a path's format, and the signal or the capture that it names."""

import json
import math
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name

from unbend.errors import UnbendError, require_positive
from unbend.files import PathLike
from unbend.formats.binary import SampleType
from unbend.formats.limits import naming
from unbend.formats.plausibility import refuse_foreign
from unbend.formats.readings import CHOICES, settled
from unbend.formats.source import ROLES, Source, paired, words
from unbend.signals import Capture, Signal

_SIGMF = (".sigmf-meta", ".sigmf-data", ".sigmf-collection")
_READERS = {
    ".npy": "npy:read",
    ".npz": "npy:read_archive",
    ".mat": "matlab.signals:read",
    **dict.fromkeys(_SIGMF, "sigmf:read"),
    **dict.fromkeys((".sigmf", ".sigmf.gz", ".sigmf.xz", ".sigmf.zip"), "sigmf:read_archive"),
    ".tar": "rohde.analysers:read_tar",
    ".iqw": "rohde.analysers:read_iqw",
    ".wv": "rohde.wv:read",
    ".wav": "wav:read",
    ".tdms": "tdms:read",
} | dict.fromkeys((".csv", ".tsv", ".txt"), "text.signals:read")
_SIGNATURES = {b"\x93NUMPY": ".npy", b"MATLAB ": ".mat", b"{TYPE:": ".wv", b"TDSm": ".tdms"}
_SIGNATURES |= {b"RIFF": ".wav", b"RF64": ".wav"}
_LISTED = 20


def read_signal(
    path: PathLike, sample_rate: float | None = None, *, sample_type: str | None = None
) -> Signal:
    """Read one signal, with the sample rate and scaling that its file states.

    Args:
        path: The file. `file.mat:name` or `file.csv:2` picks one of several signals, and
            `file.csv:2,3` pairs two columns as I and Q.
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
    compact: bool = False,
) -> Capture:
    """Read a device's input and output, from two files or from one file or folder with both.

    A sample rate that only one of the files states holds for both. If `compact`, long signals are
    read in single precision.
    """
    if output is None:
        both = _both(input, list_signals(input, sample_type=sample_type))
        x, y = (settled(side, _choice(input)) for side in both)
    else:
        # Of tx.cf32 and rx.bin, the declared type can only be meant for the second.
        files = {path: locate(path)[0] for path in (input, output)}
        meant = [p for p, f in files.items() if not (_suffix(f) or SampleType.of_file(f))] or files
        types = {path: sample_type if path in meant else None for path in files}
        x, y = (_only(path, sample_rate, types[path]) for path in (input, output))
    rate = _agreed_rate(x if x.sample_rate else y, sample_rate)
    differs = rate and y.sample_rate and not math.isclose(rate, y.sample_rate, rel_tol=1e-9)
    sent, received = (side.read_compact() if compact else side.read() for side in (x, y))
    return Capture(sent, received, rate, x.channel, y.sample_rate if differs else None)


def list_signals(path: PathLike, *, sample_type: str | None = None) -> list[Source]:
    """Every signal of a file or folder, or those that its selector picks."""
    file, selector = locate(path)
    selector = selector[: len(selector) - len(_choice(path))].removesuffix(":")
    with naming(file):
        if not (file.is_file() or file.is_dir()):
            raise UnbendError("it is no regular file. Save the samples in one.")
        if file.is_file() and not file.stat().st_size:
            raise UnbendError("the file is empty. Copy or save it again.")
        read = resolve_name(f"{__package__}.{(reader := _format(file))}")  # Some import slowly.
        signals = read(file, sample_type) if reader == "raw:read" else read(file)
        if not (signals := [signal for signal in signals if signal.length]):
            raise UnbendError("it holds no samples. Record or save it again.")
    picked = _picked(file, signals, selector) if selector else signals
    return [replace(signal, origin=os.fspath(path)) for signal in picked]


def source_files(path: PathLike) -> list[Path]:
    """The files that reading `path` may touch."""
    if (file := locate(path)[0]).is_dir():
        return [member for member in file.iterdir() if member.suffix in (".csv", ".json")]
    with naming(file):
        is_sigmf = file.suffix.lower() in _SIGMF
        return resolve_name(f"{__package__}.sigmf:files")(file) if is_sigmf else [file]


def locate(path: PathLike) -> tuple[Path, str]:
    """Split off the selector. The longest name that exists is the file, colons and all."""
    if not isinstance(path, str | os.PathLike):
        raise UnbendError(f"Expected the name of a file, not a {type(path).__name__}.")
    name = os.fspath(path)
    for end in [len(name), *(k for k in range(len(name) - 1, 0, -1) if name[k] == ":")]:
        for file in (os.path.expanduser(name[:end]), name[:end] + ".sigmf-meta"):  # noqa: PTH111
            if name and os.path.exists(file):  # noqa: PTH110 (Path.exists raises on odd names)
                return Path(file), name[end + 1 :]
    raise UnbendError(f"{name} does not exist. Check the name and the folder.")


def _choice(path: PathLike) -> str:
    """The reading that a path ends in, as `rx.iqw:blocks` does, if any."""
    last = locate(path)[1].rpartition(":")[2].lower()
    return last if last in CHOICES else ""


def _suffix(file: Path) -> str:
    return max((suffix for suffix in _READERS if file.name.lower().endswith(suffix)), default="")


def _format(file: Path) -> str:
    """The reader that a file's suffix, or else its first bytes, call for."""
    if file.is_dir() or _suffix(file):
        return "opendpd:read" if file.is_dir() else _READERS[_suffix(file)]
    with file.open("rb") as binary:
        refuse_foreign(file, head := binary.read(4096))
    if suffix := next((s for magic, s in _SIGNATURES.items() if head.startswith(magic)), ""):
        return _READERS[suffix]
    start = head.decode(json.detect_encoding(head), "replace")
    has_rows = re.search(r"\d\W*\n|\A[-+.,;\deE\s]+\Z", start, re.A)
    is_text = has_rows and not (re.search(r"[\0-\x08\x0e-\x19]", start) or SampleType.of_file(file))
    return _READERS[".txt"] if is_text else "raw:read"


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
        [s for s in signals if words(selector) in (words(s.name), words(s.alias or s.name))],
        [signal for signal in signals if words(signal.name)[:-1] == words(selector) != []],
    ):
        if found:
            rates = [signal.sample_rate for signal in signals if found[0] in signal.parts]
            return [replace(s, sample_rate=rates[0]) for s in found] if rates else found
    if pair := re.fullmatch(r"(?:(.*):)?(.+?) *(?:,|\+j?) *(.+)", selector):
        for owner in _picked(file, signals, pair[1]) if pair[1] else signals:
            reals = owner.table or parts or [signal for signal in signals if not signal.is_complex]
            if (i := _column(reals, pair[2])) and (q := _column(reals, pair[3])):
                rate = owner.sample_rate if owner.length == i.length else i.sample_rate
                return [replace(paired(selector, i, q), sample_rate=rate or i.sample_rate)]
    raise UnbendError(f"{file} has no signal {selector!r}. It holds:{_listed(file, signals)}")


def _column(columns: Sequence[Source], name: str) -> Source | None:
    """A column by its name, with or without its unit, or by its number."""
    found = [column for column in columns if words(column.name) == words(name)]
    found = found or [column for k, column in enumerate(columns, 1) if str(k) == name]
    found = found or [column for column in columns if words(column.name)[:-1] == words(name)]
    return found[0] if len(found) == 1 else None


def _only(path: PathLike, sample_rate: float | None, sample_type: str | None) -> Source:
    signals, file = list_signals(path, sample_type=sample_type), locate(path)[0]
    if len(signals) > 1:
        raise UnbendError(f"{path} holds {len(signals)} signals. Name one:{_listed(file, signals)}")
    source = settled(signals[0], _choice(path))
    if not os.path.exists(f"{file}.recipe.json"):  # noqa: PTH110
        return source
    from unbend.waveforms.recipe import recipe_of

    recipe, known = recipe_of(file, source.read), source.sample_rate or sample_rate
    if recipe is None or not math.isclose(known or recipe.rate, recipe.rate, rel_tol=1e-6):
        return source
    channel = replace(recipe.channel, centre=recipe.channel.centre + (recipe.carrier or 0))
    return replace(source, sample_rate=source.sample_rate or recipe.rate, channel=channel)


def _both(path: PathLike, signals: Sequence[Source]) -> tuple[Source, Source]:
    file = locate(path)[0]
    inputs, outputs = ([s for s in signals if s.role == role] for role in ROLES)
    if len(inputs) == len(outputs) == 1:
        return inputs[0], outputs[0]
    if len(signals) > 1:
        doubt = f"{path} does not say which of its signals is the input and which the output"
        raise UnbendError(f"{doubt}. Name two of these, the input first:{_listed(file, signals)}")
    cause = f"{path} holds one signal, and a capture needs two. Name the output's file as well."
    columns = " ".join(f"{file}:{part.name}" for part in signals[0].parts)
    hint = f" If its two columns are a real input and output, pass {columns}" if columns else ""
    raise UnbendError(cause + hint)


def _listed(file: Path, signals: Sequence[Source]) -> str:
    names = [signal.name for signal in signals]
    lines = [
        f"\n  {file}:{s.name if s.name.isprintable() and names.count(s.name) == 1 else number}"
        f"  ({s.length:,} {'complex' if s.is_complex else 'real'} samples)"
        + (f"  {s.alias!r:.60}" if s.alias else "")
        for number, s in enumerate(signals[:_LISTED], 1)
    ]
    lines += [f"\n  and {len(signals) - _LISTED} more"] if signals[_LISTED:] else []
    if len(reals := [s.name for s in signals if not s.is_complex and ":" not in s.name]) > 1:
        lines.append(f"\nTwo of them as I and Q: {file}:{reals[0]},{reals[1]}")
    return "".join(lines)


def _agreed_rate(source: Source, given: float | None) -> float | None:
    if given is not None:
        require_positive(given, "The sample rate")
    if given and source.sample_rate and not math.isclose(source.sample_rate, given, rel_tol=1e-6):
        rates = f"{source.sample_rate / 1e6:.9g} MHz, not the {given / 1e6:.9g} MHz given"
        raise UnbendError(f"{source.origin} states a sample rate of {rates}. Leave the latter out.")
    return source.sample_rate or given
