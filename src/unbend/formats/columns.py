"""Which signals a set of columns or variables makes up, going by their names and axes."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from unbend.errors import UnbendError
from unbend.formats.rates import clock_of
from unbend.formats.source import ROLES, Join, Source, as_complex, paired, role_of, words
from unbend.signals import Samples

_KINDS = {
    "i": r"i|re|real|inphase",
    "q": r"q|im|imag|imaginary|quad|quadrature",
    "magnitude": r"mag|magnitude|abs|amp|ampl|amplitude|envelope|power|level|r",
    "phase": r"phase|ph|phi|angle|ang|arg|theta",
    "time": r"t|times?|timestamp|sec|seconds?",
    "index": r"n|no|nr|k|id|idx|index|row|unnamed|samples?|sequence",
    "frequency": r"freq|frequency|[kmg]?hz",
}
_UNITS = r"db[a-z]*|deg(rees?)?|rad(ians?)?|[munp]?s|[munp]?sec(onds?)?|[mu]?v|volts?|m?w|lin(ear)?"
_CHANNEL = r"(^|_)(ch|chan|channel|c|adc|ai|math|trace|probe)_(\d+|[a-h])(_|$)"
_FEWEST_RISES = 16  # Fewer may be chance, or a few steps of level.
_PARTNERS = {"i": "q", "magnitude": "phase"}


class _Label(NamedTuple):
    """A name such as `Mag_out (dB)`, taken apart."""

    source: Source
    kind: str | None = None
    stem: str = ""
    unit: str = ""


def signals_of(
    columns: Sequence[Source], table: str | None = None, channels: Sequence[str] | None = None
) -> list[Source]:
    """Join columns into signals, each at the rate of the time column before it.

    In a `table`, which is given by its name, a column that rises steadily is an axis, and columns
    whose names tell nothing go by their position. `channels` names those of a scope, or the first.
    """
    in_table, labels = table is not None, [_label(column, table) for column in columns]
    axes = {k: label for k, label in enumerate(labels) if _is_axis(label, labels, in_table)}
    axes = axes if len(axes) < len(labels) else {}
    if "frequency" in (kinds := [axis.kind for axis in axes.values()]):
        raise UnbendError("it holds a spectrum, over frequency. Save the waveform over time.")
    rest = [label for k, label in enumerate(labels) if k not in axes]
    if channels is not None:
        names = [*channels, *(f"CH{k + 1}" for k in range(len(channels), len(rest)))]
        signals = [replace(x.source, name=name) for x, name in zip(rest, names, strict=False)]
    elif table is None or "time" in kinds or any(map(_tells, rest)):
        signals = _joined(rest)
    else:
        spans = pairwise([-1, *axes, len(columns)])
        runs = [columns[a + 1 : b] for a, b in spans if b > a + 1]
        signals = [s for run in runs for s in by_position(run, run[0].name if runs[1:] else table)]
    numbered = [s for s in signals if s.is_complex and s.name.isdigit()]
    if in_table and len(axes) < 2 and len(numbered) == len(signals) == 2:
        signals = [replace(s, role=role) for s, role in zip(signals, ROLES, strict=True)]
    timed = {k: a for k, a in axes.items() if a.kind == "time" or (in_table and not a.kind)}
    found = {k: clock_of(a.source, a.unit, a.kind == "time") for k, a in timed.items()}
    clocks = {k: clock for k, clock in found.items() if clock and (in_table or len(found) == 1)}
    places = {column.fetch: k for k, column in enumerate(columns)}

    def on_time(signal: Source) -> Source:
        place = places.get((signal.parts or [signal])[0].fetch, 0)
        at = max((k for k in clocks if k <= place), default=min(clocks, default=None))
        if at is None or signal.length < 2 or not (in_table or signal.length == columns[at].length):
            return signal
        return replace(clocks[at](signal), parts=tuple(map(clocks[at], signal.parts)))

    reals = tuple(on_time(column) for column in columns if not column.is_complex)
    return [replace(on_time(signal), table=signal.table or reals) for signal in signals]


def by_position(columns: Sequence[Source], name: str = "") -> list[Source]:
    """Two real columns are I and Q. Four are I and Q of the input, then of the output."""
    if any(column.is_complex for column in columns) or len(columns) not in (2, 4):
        return list(columns)
    if len(columns) == 2:
        return [replace(paired(name or "1", columns[0], columns[1]), role=role_of(name))]
    sides = zip(ROLES, (columns[:2], columns[2:]), strict=True)
    return [replace(paired(f"{name}:{k}".lstrip(":"), i, q), role=k) for k, (i, q) in sides]


def _label(column: Source, table: str | None) -> _Label:
    if table or column.name.isdigit():
        return _Label(column)
    name = re.sub(r"(?i)(in[-_ ]?|quadrature[-_ ])phase", lambda m: m[0][0].upper(), column.name)
    name = re.sub(r"(?i)db(m|v|fs|w)?\b|\bm[vw]\b", lambda unit: " " + unit[0].lower(), name)
    name = re.sub(r"(?i)\b(i|q|re|im)(in|out|tx|rx|data)\b", r"\1 \2", name)
    # The replacement character is a micro or degree sign from another encoding.
    name = re.sub(r"[\u00b5\u03bc\ufffd](?=[sV])", "u", name)
    found = words(re.sub(r"[\u00b0\ufffd]", " deg", name))
    unit = next((word for word in found[len(found) > 1 :] if re.fullmatch(_UNITS, word)), "")
    found = [word for word in found if word != unit]
    if re.fullmatch(r"[munp]?s(ec.*)?", unit) and found in ([], ["x"]):
        return _Label(column, "time", "", unit)
    if not column.is_complex and ":" not in column.name.rstrip("0123456789")[-1:]:
        for kind, known in _KINDS.items():
            if word := next((word for word in found if re.fullmatch(known, word)), None):
                found.remove(word)
                return _Label(column, kind, "_".join(found), unit)
    return _Label(column, None, "_".join(found), unit)


def _tells(label: _Label) -> bool:
    """Whether a name says that its column is something other than half of a plain pair."""
    name = label.source.name if label.stem else ""
    is_channel = re.search(_CHANNEL, label.stem)
    return bool(label.kind or label.unit or is_channel or "(" in name or role_of(name))


def _is_axis(label: _Label, labels: list[_Label], table: bool) -> bool:
    column, named = label.source, label.kind in ("time", "index")
    if table and label.kind == "time" and not label.stem:
        return True
    is_half = any(label.kind in p and {*p} <= {x.kind for x in labels} for p in _PARTNERS.items())
    is_signal = is_half or re.search(_CHANNEL, label.stem) or role_of(label.stem.lstrip("x"))
    if column.is_complex or column.length < 2 or not (named or (table and not is_signal)):
        return False
    is_spare = label is labels[0] and len(labels) in (3, 5)  # Pairs leave the first one over.
    with np.errstate(all="ignore"):
        steps = np.diff(column.fetch(0, min(column.length, 1024)))
        even = steps.min() > 0.5 * steps.max() > 0
        if even and (named or 6 < len(steps) < 99 or is_spare):
            return True
        if not table or np.mean(steps < 0) > 0.01:
            return False
        steps = np.diff(column.fetch(0, min(column.length, 2**24)))
    # A few falls are the starts of further records, which the clock then names.
    return bool(np.sum(steps > 0) >= max(_FEWEST_RISES, 100 * int(np.sum(steps < 0))))


def _joined(labels: list[_Label]) -> list[Source]:
    """Pair each I with the Q of the same stem, and each magnitude with its phase."""
    partners: dict[tuple[str | None, str], list[_Label]] = {}
    for label in labels:
        partners.setdefault((label.kind, label.stem), []).append(label)
    cartesian = {stem for kind, stem in partners if kind == "i" and ("q", stem) in partners}
    # Some instruments add magnitude and phase columns to I and Q, which say nothing new.
    labels = [x for x in labels if x.kind not in ("magnitude", "phase") or x.stem not in cartesian]
    signals = {x: replace(x.source, role=x.source.role or role_of(x.source.name)) for x in labels}
    pairs = 0
    for label in labels:
        if waiting := partners.get((_PARTNERS.get(label.kind or "", ""), label.stem)):
            other, pairs = waiting.pop(0), pairs + 1
            join = as_complex if label.kind == "i" else _polar(label, other)
            both = paired(label.stem or str(pairs), label.source, other.source, join)
            signals[label] = replace(both, role=role_of(label.stem))
            del signals[other]
    for label, signal in signals.items():
        if pairs and label.kind in ("i", "q") and signal.role and not signal.is_complex:
            raise UnbendError(f"{signal.name} lacks its other half. Save both I and Q.")
    return [*signals.values()]


def _polar(magnitude: _Label, phase: _Label) -> Join:
    @cache
    def in_degrees(name: str) -> bool:
        if phase.unit[:3] in ("deg", "rad"):
            return phase.unit[:3] == "deg"
        angles = phase.source.fetch(0, min(phase.source.length, 2**20))
        beyond_a_turn = bool(np.abs(angles).max(initial=0) > 6.3)
        # Unwrapped radians never jump by more than pi; degrees that wrap do.
        if beyond_a_turn and np.abs(np.diff(angles)).max(initial=0) <= 2 * np.pi:
            raise UnbendError(f"{name!r} may be in degrees or in radians. Add (deg) or (rad).")
        return beyond_a_turn

    in_db = magnitude.unit.startswith("db")
    is_power = magnitude.unit.endswith("w") or "power" in words(magnitude.source.name)

    def join(size: Samples, angle: Samples) -> Samples:
        if not in_db and (size < 0).any():
            raise UnbendError(f"{magnitude.source.name!r} is negative. If it is in dB, add (dB).")
        size = 10 ** (size / 20) if in_db else np.sqrt(size) if is_power else size
        return size * np.exp(1j * (np.deg2rad(angle) if in_degrees(phase.source.name) else angle))

    return join
