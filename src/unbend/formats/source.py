"""A signal in a file, read a stretch at a time."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from unbend.errors import UnbendError
from unbend.formats.limits import MAX_SAMPLES, naming, require_at_most
from unbend.signals import Channel, Samples

Role = Literal["input", "output"]
ROLES: tuple[Role, Role] = ("input", "output")
Join = Callable[[Samples, Samples], Samples]

_ROLE_WORDS: dict[Role, str] = {
    "input": r"(pa|v|i|q|iq)?in|inp|input|tx|sent|transmit(ted)?|ref(erence)?|drive|stimulus",
    "output": r"(pa|v|i|q|iq)?out|output|rx|rec(v|eived?)|fb|feedback|meas(ured)?|response",
}
_ROLE_LETTERS: dict[str, Role] = {"x": "input", "y": "output"}

_LONG, _STEP = 1 << 22, 1 << 18


@dataclass(frozen=True, eq=False)
class Source:
    """One signal of a file."""

    name: str  # What picks it, as in `file.mat:name`.
    length: int
    is_complex: bool
    fetch: Callable[[int, int], Samples]  # The samples from a start up to a stop, both in range.
    sample_rate: float | None = None
    channel: Channel | None = None
    role: Role | None = None  # Its side of the device, where the file tells.
    parts: tuple["Source", ...] = ()  # The two real columns that were taken as its I and Q.
    table: tuple["Source", ...] = ()  # All the real columns of its table, for the user to pair.
    in_blocks: "Source | None" = None  # Its other reading, if the file may hold all I before Q.
    markers: bytes = b""  # The marker tags of a `.wv` file, for a copy of the same length.
    alias: str = ""  # Another name that the file has for it.
    origin: str = ""  # The file, for messages.

    def read(self, start: int = 0, stop: int | None = None) -> Samples:
        """The samples `[start:stop]`, all finite."""
        start, stop, _ = slice(start, stop).indices(self.length)
        with naming(self.origin), np.errstate(all="ignore"):
            require_at_most(stop - start, MAX_SAMPLES, "samples to load at once")
            samples = np.require(self.fetch(start, max(start, stop)), None, ("C", "W"))
            if not np.isfinite(samples.view(samples.real.dtype)).all():
                first = f"the first at sample {start + np.isfinite(samples).argmin()}"
                raise UnbendError(f"it holds NaN or infinite values, {first}. Record it again.")
        return samples

    def read_compact(self) -> Samples:
        """All samples, and a long signal's in single precision, whose rounding lies at -150 dB."""
        if self.length <= _LONG:
            return self.read()
        require_at_most(self.length, MAX_SAMPLES, "samples to load at once")
        samples = np.empty(self.length, np.complex64 if np.iscomplexobj(self.read(0, 1)) else "f4")
        for start, block in zip(range(0, self.length, _STEP), self.blocks(_STEP), strict=True):
            samples[start : start + _STEP] = block
        return samples

    def mapped(self, function: Callable[[Samples], Samples]) -> "Source":
        """The same signal with `function` applied to whatever is read."""
        return replace(self, fetch=lambda start, stop: function(self.fetch(start, stop)))

    def blocks(self, size: int = 2**20) -> Iterator[Samples]:
        """The whole signal, `size` samples at a time."""
        return (self.read(start, start + size) for start in range(0, self.length, size))


def as_floats(values: Samples) -> Samples:
    """Numbers as native floats, in single precision where that loses nothing."""
    wanted = np.result_type(values.dtype.newbyteorder("="), np.float32)
    return np.ascontiguousarray(values, min(wanted, np.dtype("D" if wanted.kind == "c" else "d")))


def as_complex(i: Samples, q: Samples) -> Samples:
    """I + jQ, with no temporary arrays."""
    samples = np.empty(i.shape, np.result_type(i, q, np.complex64))
    samples.real, samples.imag = i, q
    return samples


def paired(name: str, i: Source, q: Source, join: Join = as_complex) -> Source:
    """The complex signal whose I and Q, or whatever else `join` takes, are two real sources."""
    if i.length != q.length:
        sizes = f"{i.name} has {i.length:,} values and {q.name} has {q.length:,}"
        raise UnbendError(f"{sizes}, so they are no pair. If the file is truncated, save it again.")
    both = replace(i, name=name, is_complex=True, parts=(i, q))
    return replace(both, fetch=lambda start, stop: join(i.fetch(start, stop), q.fetch(start, stop)))


def chained(pieces: Sequence[Source]) -> Source:
    """The signal whose consecutive stretches are `pieces`."""
    edges = np.cumsum([0, *(piece.length for piece in pieces)]).tolist()
    placed = list(zip(pieces, edges, strict=False))

    def fetch(start: int, stop: int) -> Samples:
        wanted = [(p, max(start - at, 0), min(stop - at, p.length)) for p, at in placed]
        return np.concatenate([piece.fetch(a, b) for piece, a, b in wanted if a <= b])

    return replace(pieces[0], length=edges[-1], fetch=fetch, parts=()) if pieces[1:] else pieces[0]


def grouped(groups: Mapping[str, Sequence[Source]]) -> list[Source]:
    """The signals of several records, each named after its record."""
    return [
        replace(s, name=f"{name}:{s.name}" if signals[1:] else name, role=role_of(name) or s.role)
        for name, signals in groups.items()
        for s in signals
    ]


def words(name: str) -> list[str]:
    """The words and numbers of a name such as `Sig_Tx2` or `paOutI`, in lower case."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)]


def role_of(name: str) -> Role | None:
    """The side of the device that a name such as `tx` or `PA output` stands for."""
    found = words(name)
    roles = {role for role, known in _ROLE_WORDS.items() for w in found if re.fullmatch(known, w)}
    roles = roles or {_ROLE_LETTERS[word] for word in found if word in _ROLE_LETTERS}
    return roles.pop() if len(roles) == 1 else None


def stated_rate(value: Any) -> float:
    """A sample rate that a file states, checked."""
    with suppress(TypeError, ValueError, OverflowError):
        if 0 < float(value) < math.inf:
            return float(value)
    raise UnbendError(f"its sample rate, {value!s:.40}, is no positive number. Correct it.")
