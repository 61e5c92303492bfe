"""Which signals a set of columns or variables makes up, going by their names."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from unbend.errors import UnbendError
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
_PREFIXES = {"m": 1e-3, "u": 1e-6, "n": 1e-9, "p": 1e-12}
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
    axes = [label for label in labels if _is_axis(label)] if len(labels) > 1 else []
    labels = [label for label in labels if label not in axes] or labels
    signals = _joined(labels)
    if table and len(signals) == len(labels) and not any(signal.role for signal in signals):
        if len(signals) != 2 or not (axes or any(label.unit for label in labels)):
            signals = by_position(signals, "")
    elif table and len(signals) == 2 and all(signal.name.isdigit() for signal in signals):
        signals = in_order(signals)
    times = [label for label in axes if label.kind == "time"]
    rate = _rate(times[0]) if len(times) == 1 else None
    return [replace(signal, sample_rate=signal.sample_rate or rate) for signal in signals]


def by_position(columns: Sequence[Source], name: str) -> list[Source]:
    """Two real columns are I and Q. Four are I and Q of the input, then of the output."""
    if any(column.is_complex for column in columns):
        return list(columns)
    if len(columns) in (3, 5) and _rises_evenly(columns[0]):
        columns = columns[1:]
    if len(columns) == 2:
        return [replace(paired(name or "1", *columns), role=role_of(name))]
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
    if not column.is_complex:
        for kind, known in _KINDS.items():
            if word := next((word for word in found if re.fullmatch(known, word)), None):
                found.remove(word)
                return _Label(column, kind, "_".join(found), unit)
    return _Label(column, None, "_".join(found), unit)


def _is_axis(label: _Label) -> bool:
    if label.kind == "time" and not label.stem:
        return True
    counts = label.kind in ("time", "index") or label.stem in ("", "sample", "samples", "x")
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
    signals: dict[_Label, Source | None] = {
        label: replace(label.source, role=role_of(label.source.name)) for label in labels
    }
    pairs = 0
    for label in labels:
        if waiting := partners.get((_PARTNERS.get(label.kind or "", ""), label.stem)):
            other, pairs = waiting.pop(0), pairs + 1
            join = as_complex if label.kind == "i" else _polar(label, other)
            signal = paired(label.stem or str(pairs), label.source, other.source, join)
            signals[label], signals[other] = replace(signal, role=role_of(label.stem)), None
    return [signal for signal in signals.values() if signal]


def _polar(magnitude: _Label, phase: _Label) -> Callable[[Samples, Samples], Samples]:
    unit = phase.unit[:3]
    if unit not in ("deg", "rad"):
        angles = phase.source.fetch(0, min(phase.source.length, 2**20))
        widest = np.abs(angles).max(initial=0)
        # Unwrapped radians never jump by more than pi; degrees that wrap do.
        wraps = np.abs(np.diff(angles)).max(initial=0) > 2 * np.pi
        if widest > 6.3 and not wraps:
            raise UnbendError(
                f"the column {phase.source.name!r} may be in degrees or in radians. "
                "Add (deg) or (rad) to its name."
            )
        unit = "deg" if widest > 6.3 else "rad"
    in_db = magnitude.unit.startswith("db")
    is_power = magnitude.unit.endswith("w") or "power" in words(magnitude.source.name)

    def join(size: Samples, angle: Samples) -> Samples:
        if not in_db and (size < 0).any():
            raise UnbendError(
                f"the column {magnitude.source.name!r} is negative in places. "
                "If it is in dB, add (dB) to its name."
            )
        size = 10 ** (size / 20) if in_db else np.sqrt(size) if is_power else size
        return size * np.exp(1j * (np.deg2rad(angle) if unit == "deg" else angle))

    return join


def _rate(time: _Label) -> float | None:
    """The roundest sample rate that the time stamps, as precise as they are, allow."""
    count = time.source.length
    times = time.source.fetch(0, count)
    with np.errstate(all="ignore"):
        steps = np.diff(times)
        if count < 2 or not np.isfinite(steps).all() or (steps == 0).any():
            return None  # Too few digits to tell.
        span = float(times[-1] - times[0])
        step, usual = span / (count - 1), np.median(steps[:1024])
        if (uneven := (steps > 2.01 * usual) | (steps < 0) | _lone_gaps(steps, usual)).any():
            raise UnbendError(
                f"its time column jumps after sample {uneven.argmax() + 1}, so samples are "
                "missing or out of order. Record it again, or keep an even stretch."
            )
        if not time.unit and step >= 1e-3:
            return None  # A count, or a time in a unit that is not stated.
        jitter = float(np.abs(times - times[0] - step * np.arange(count)).max())
        rate = 1 / step / _PREFIXES.get(time.unit[:1], 1)
    if not 0 < rate < 1e18:
        return None
    rounded = (float(f"{rate:.{digits}e}") for digits in range(17))
    return next(r for r in rounded if abs(r / rate - 1) <= max(2 * jitter / span, 1e-12))


def _lone_gaps(steps: Samples, usual: float) -> Samples:
    """Steps twice the usual, unless so many are that they come from rounding."""
    gaps = steps > 1.5 * usual
    return gaps & (gaps.mean() < 0.05)
