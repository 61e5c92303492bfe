"""The signals among the named arrays of a NumPy or MATLAB file."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from unbend.errors import UnbendError
from unbend.formats.columns import by_position, signals_of
from unbend.formats.source import Source, in_memory, role_of, stated_rate, words
from unbend.signals import Samples

MAX_COLUMNS = 64
_RATE = r"fs|srate|sr|fsamp|(sample|sampling|samp)(rate|freq|frequency|clock)|clock|inputsignalfs"
_INTERVAL = r"xdelta|xinc|xincrement|dt|ts|tinterval|(sample|sampling)(interval|period|time)"
_UNITS = {"": 1, "hz": 1, "khz": 1e3, "mhz": 1e6, "ghz": 1e9, "s": 1}
_UNITS |= {"sps": 1, "ksps": 1e3, "msps": 1e6, "gsps": 1e9, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}


@dataclass(frozen=True)
class Array:
    """A numeric variable: its shape, and a function that gives the sources along its long axis."""

    shape: tuple[int, ...]
    columns: Callable[[], Sequence[Source]]

    @classmethod
    def loaded(cls, values: Samples) -> "Array":
        def columns() -> list[Source]:
            matrix = (
                values.squeeze().reshape(-1, 1) if values.size in values.shape else values.squeeze()
            )
            matrix = matrix.reshape(1, 1) if matrix.ndim == 0 else matrix
            return [
                in_memory("", row)
                for row in (matrix.T if len(matrix) >= matrix.shape[1] else matrix)
            ]

        return cls(values.shape, columns)

    @property
    def sides(self) -> list[int]:
        """The lengths of its axes that are not 1, shortest first."""
        return sorted(side for side in self.shape if side != 1)


def signals_in(arrays: Mapping[str, Array]) -> list[Source]:
    """Vectors and the columns of narrow matrices, with the sample rates that scalars state."""
    vectors, signals, scalars = [], [], {}
    for name, array in arrays.items():
        sides = array.sides
        if not sides:
            scalars[name] = complex(array.columns()[0].fetch(0, 1)[0]).real
        if len(sides) == 1 or (not sides and len(arrays) == 1):
            vectors.append(replace(array.columns()[0], name=name or "1"))
        elif len(sides) == 2 and 0 < sides[0] <= MAX_COLUMNS:
            stem = f"{name}:" if name else ""
            columns = [
                replace(column, name=f"{stem}{number}", role=role_of(name))
                for number, column in enumerate(array.columns(), 1)
            ]
            signals += by_position(columns, name)
    signals = signals_of([vector for vector in vectors if vector.length]) + signals
    if not signals:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in list(arrays.items())[:10])
        raise UnbendError(
            f"it holds no vector of samples (its numeric arrays: {shapes.strip() or 'none'}). "
            "Save the signal as a vector."
        )
    return with_rates(signals, scalars)


def with_rates(signals: Sequence[Source], settings: Mapping[str, float]) -> list[Source]:
    """Give each signal the rate whose name is closest to its own, as `fs_rx` is to `rx`."""
    rates = [found for name, value in settings.items() if (found := _rate(name, value))]
    return [replace(s, sample_rate=_closest(rates, s) or s.sample_rate) for s in signals]


def _rate(name: str, value: float) -> tuple[set[str], float] | None:
    """The sample rate that a setting states, with the words that say whose it is."""
    found = words(re.sub(r"(?i)([kmg]?)(hz|sps|sa?/s)\b", lambda m: f" {m[1].lower()}hz", name))
    unit = found.pop() if len(found) > 1 and found[-1] in _UNITS else ""
    if len(found) > 12 or not 0 < value < 1e18:
        return None
    spans = ((a, b) for a in range(len(found)) for b in range(len(found), a, -1))
    for start, stop in spans:
        key, rest = "".join(found[start:stop]), {*found[:start], *found[stop:]}
        if re.fullmatch(_RATE, key):
            return rest, stated_rate(f"{value * _UNITS[unit]:.15g}")
        if re.fullmatch(_INTERVAL, key):
            return rest, stated_rate(f"{1 / value / _UNITS[unit]:.14g}")
    return None


def _closest(rates: Sequence[tuple[set[str], float]], signal: Source) -> float | None:
    own = set(words(signal.name))
    fitting = [
        (len(owner), rate)
        for owner, rate in rates
        if owner <= own or (len(owner) == 1 and signal.role and role_of(*owner) == signal.role)
    ]
    closest = max((size for size, _ in fitting), default=0)
    best = sorted(rate for size, rate in fitting if size == closest)
    if best and best[-1] > best[0] * (1 + 1e-6):
        raise UnbendError(
            f"it states two sample rates for {signal.name}, {best[0]:g} and {best[-1]:g} Hz. "
            "Keep one."
        )
    return best[0] if best else None
