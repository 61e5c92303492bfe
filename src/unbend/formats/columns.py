"""Which signals a set of columns or variables makes up, going by their names."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from unbend.errors import UnbendError
from unbend.formats.rates import rate_of
from unbend.formats.source import Source, as_complex, paired, role_of, words
from unbend.signals import Samples

_KINDS = {
    "i": r"i|re|real|inphase",
    "q": r"q|im|imag|imaginary|quad|quadrature",
    "magnitude": r"mag|magnitude|abs|amp|ampl|amplitude|envelope|power|level|r",
    "phase": r"phase|ph|phi|angle|ang|arg|theta",
    "time": r"t|times?|timestamp|sec|seconds?",
    "index": r"n|no|nr|k|id|idx|index|row|unnamed",
}
_UNITS = r"db[a-z]*|deg(rees?)?|rad(ians?)?|[munp]?s|[munp]?sec|[mu]?v|volts?|m?w|lin(ear)?"
_PARTNERS = {"i": "q", "magnitude": "phase"}


@dataclass(frozen=True)
class _Label:
    """A name such as `Mag_out (dB)`, taken apart."""

    source: Source
    kind: str | None
    stem: str
    unit: str


def signals_of(columns: Sequence[Source], *, table: bool = False) -> list[Source]:
    """Join named columns into signals, and take the sample rate from a time column.

    In a `table`, real columns whose names tell nothing are taken by their position.
    """
    labels = [_label(column) for column in columns]
    axes = {label for label in labels if _is_axis(label, table)} if len(labels) > 1 else set()
    times = [axis for axis in axes if axis.kind == "time" or axis.unit.endswith("s")]
    labels = [label for label in labels if label not in axes] or labels
    signals = _joined(labels)
    telling = times or any(
        label.kind or label.unit or "(" in label.source.name or role_of(label.source.name)
        for label in labels
    )
    if table and not telling:
        signals = by_position(signals, "")
    elif table and len(signals) == 2 and all(signal.name.isdigit() for signal in signals):
        signals = in_order(signals)
    if len(times) != 1:
        return signals
    clock = times[0].source
    rate = rate_of(clock.fetch(0, min(clock.length, 2**24)), times[0].unit)
    return [replace(s, sample_rate=rate) if s.length == clock.length else s for s in signals]


def by_position(columns: Sequence[Source], name: str) -> list[Source]:
    """Two real columns are I and Q. Four are I and Q of the input, then of the output."""
    if any(column.is_complex for column in columns):
        return list(columns)
    if len(columns) in (3, 5) and _rises_evenly(columns[0]):
        columns = columns[1:]
    if len(columns) == 2:
        return [replace(paired(name or "1", columns[0], columns[1]), role=role_of(name))]
    if len(columns) == 4:
        stem = f"{name}:" if name else ""
        i_in, q_in, i_out, q_out = columns
        return in_order([paired(f"{stem}input", i_in, q_in), paired(f"{stem}output", i_out, q_out)])
    return list(columns)


def in_order(signals: Sequence[Source]) -> list[Source]:
    """Two signals as input and output."""
    return [replace(signals[0], role="input"), replace(signals[1], role="output")]


def _label(column: Source) -> _Label:
    name = re.sub(r"(?i)in[-_ ]?phase", "I", column.name)
    name = re.sub(r"(?i)quadrature[-_ ]phase", "Q", name)
    name = re.sub(r"(?i)db(m|v|fs|w)?\b", lambda unit: " " + unit[0].lower(), name)
    name = re.sub(r"(?i)\bm([vw])\b", lambda unit: unit[0].lower(), name)
    name = re.sub(r"(?i)\b(i|q|re|im)(in|out|tx|rx|data)\b", r"\1 \2", name)
    # The replacement character is a micro or degree sign from another encoding.
    name = re.sub(r"[\u00b5\u03bc\ufffd](?=[sV])", "u", name)
    found = words(re.sub(r"[\u00b0\ufffd]", " deg", name))
    unit = next((word for word in found[1:] if re.fullmatch(_UNITS, word)), "")
    found = [word for word in found if word != unit]
    if not column.is_complex and ":" not in column.name.rstrip("0123456789")[-1:]:
        for kind, known in _KINDS.items():
            if word := next((word for word in found if re.fullmatch(known, word)), None):
                found.remove(word)
                return _Label(column, kind, "_".join(found), unit)
    return _Label(column, None, "_".join(found), unit)


def _is_axis(label: _Label, table: bool) -> bool:
    if table and label.kind == "time" and not label.stem:
        return True
    counts = label.kind in ("time", "index") or (
        label.kind is None and (label.stem in ("", "sample", "samples") or label.unit[-1:] == "s")
    )
    return counts and _rises_evenly(label.source)


def _rises_evenly(column: Source) -> bool:
    if column.is_complex or column.length < 2:
        return False
    with np.errstate(all="ignore"):
        steps = np.diff(column.fetch(0, min(column.length, 1024)))
        return bool(steps.min() > 0.5 * steps.max() > 0)


def _joined(labels: list[_Label]) -> list[Source]:
    """Pair each I with the Q of the same stem, and each magnitude with its phase."""
    partners: dict[tuple[str | None, str], list[_Label]] = {}
    for label in labels:
        partners.setdefault((label.kind, label.stem), []).append(label)
    cartesian = {stem for kind, stem in partners if kind == "i" and ("q", stem) in partners}
    # Some instruments add magnitude and phase columns to I and Q, which say nothing new.
    labels = [
        label
        for label in labels
        if not (label.kind in ("magnitude", "phase") and label.stem in cartesian)
    ]
    signals: dict[_Label, Source | None] = {
        label: replace(label.source, role=label.source.role or role_of(label.source.name))
        for label in labels
    }
    pairs = 0
    for label in labels:
        if waiting := partners.get((_PARTNERS.get(label.kind or "", ""), label.stem)):
            other, pairs = waiting.pop(0), pairs + 1
            join = as_complex if label.kind == "i" else _polar(label, other)
            both = paired(label.stem or str(pairs), label.source, other.source, join)
            signals[label], signals[other] = replace(both, role=role_of(label.stem)), None
    for label, signal in signals.items():
        if pairs and label.kind in ("i", "q") and signal and signal.role and not signal.is_complex:
            raise UnbendError(f"{signal.name} lacks its other half. Save both I and Q.")
    return [signal for signal in signals.values() if signal]


def _polar(magnitude: _Label, phase: _Label) -> Callable[[Samples, Samples], Samples]:
    @cache
    def in_degrees() -> bool:
        if phase.unit[:3] in ("deg", "rad"):
            return phase.unit[:3] == "deg"
        angles = phase.source.fetch(0, min(phase.source.length, 2**20))
        beyond_a_turn = bool(np.abs(angles).max(initial=0) > 6.3)
        # Unwrapped radians never jump by more than pi; degrees that wrap do.
        if beyond_a_turn and np.abs(np.diff(angles)).max(initial=0) <= 2 * np.pi:
            raise UnbendError(
                f"the column {phase.source.name!r} may be in degrees or in radians. "
                "Add (deg) or (rad) to its name."
            )
        return beyond_a_turn

    in_db = magnitude.unit.startswith("db")
    is_power = magnitude.unit.endswith("w") or "power" in words(magnitude.source.name)

    def join(size: Samples, angle: Samples) -> Samples:
        if not in_db and (size < 0).any():
            raise UnbendError(
                f"the column {magnitude.source.name!r} is negative in places. "
                "If it is in dB, add (dB) to its name."
            )
        size = 10 ** (size / 20) if in_db else np.sqrt(size) if is_power else size
        return size * np.exp(1j * (np.deg2rad(angle) if in_degrees() else angle))

    return join
