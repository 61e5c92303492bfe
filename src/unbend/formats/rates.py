"""Sample rates, from named settings such as `fs` and `XDelta` or from time stamps."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from unbend.errors import UnbendError
from unbend.formats.source import Source, role_of, words
from unbend.signals import Samples

_RATE = r"fs|srate|sr|fsamp|(sample|sampling|samp)(rate|freq|frequency|clock)|clock(rate)?"
_INTERVAL = r"xdelta|xinc|xincrement|dt|tinterval|(sample|sampling)(interval|period|time)"
_HERTZ = {"hz": 1.0, "khz": 1e3, "mhz": 1e6, "ghz": 1e9}
_SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "ps": 1e-12}
_MAX_RATES = 256


@dataclass(frozen=True)
class _Setting:
    """A stated rate, the struct that it is in, and the words that say whose it is."""

    rate: float
    scope: str
    owner: set[str]


def with_rates(signals: Sequence[Source], settings: Mapping[str, float]) -> list[Source]:
    """Give each signal the rate whose name is closest to its own, as `fs_rx` is to `rx`."""
    rates = [found for name, value in settings.items() if (found := _setting(name, value))]
    return [
        replace(s, sample_rate=_closest(rates[:_MAX_RATES], s) or s.sample_rate) for s in signals
    ]


def _setting(name: str, value: float) -> _Setting | None:
    scope, _, name = name.rpartition(".")
    found = words(re.sub(r"(?i)([kmg]?)(hz|sps|sa?/s)\b", lambda m: f" {m[1].lower()}hz", name))
    unit = found.pop() if len(found) > 1 and found[-1] in _HERTZ | _SECONDS else ""
    if len(found) > 8 or not 1e-18 < value < 1e18:
        return None
    for start, stop in ((a, b) for a in range(len(found)) for b in range(len(found), a, -1)):
        key, owner = "".join(found[start:stop]), {*found[:start], *found[stop:]} - {"in"}
        if re.fullmatch(_RATE, key):
            return _Setting(float(f"{value * _HERTZ.get(unit, 1):.15g}"), scope, owner)
        if re.fullmatch(_INTERVAL, key):
            return _Setting(float(f"{1 / value / _SECONDS.get(unit, 1):.14g}"), scope, owner)
    return None


def _closest(rates: Sequence[_Setting], signal: Source) -> float | None:
    own, ranked = set(words(signal.name)), []
    for setting in rates:
        same_side = (
            len(setting.owner) == 1 and signal.role and role_of(*setting.owner) == signal.role
        )
        if setting.owner <= own or same_side:
            inside = not setting.scope or signal.name.startswith(setting.scope + ".")
            ranked.append(((inside, inside * len(setting.scope), len(setting.owner)), setting.rate))
    if not ranked:
        return None
    rank, highest = max(ranked)
    lowest = min(rate for other, rate in ranked if other == rank)
    if highest > lowest * (1 + 1e-6):
        if not rank[0]:
            return None  # They belong to other things in the file.
        raise UnbendError(
            f"it states two sample rates for {signal.name}, "
            f"{lowest:g} and {highest:g} Hz. Keep one."
        )
    return highest


def rate_of(times: Samples, unit: str) -> float | None:
    """The roundest sample rate that time stamps, as precise as they are, allow."""
    with np.errstate(all="ignore"):
        steps = np.diff(times.astype(np.float64))
        if not len(steps) or not np.isfinite(steps).all() or (steps == 0).any():
            return None  # Too few digits to tell.
        span = float(steps.sum())
        step = span / len(steps)
        # Rounded stamps make many steps a little long. A gap makes a few much longer.
        long = steps > 1.5 * np.median(steps)
        if (uneven := (steps < 0) | (steps > 2.01 * step) | (long & (long.mean() < 0.05))).any():
            raise UnbendError(
                f"its time column jumps after sample {uneven.argmax() + 1}, so samples are "
                "missing or out of order. Record it again, or keep an even stretch."
            )
        jitter = float(np.abs(np.cumsum(steps - step)).max())
    if not 1e-18 < step < (1e18 if unit else 1e-3):
        return None  # A count, or a time in a unit that is not stated.
    rate = 1 / step / _SECONDS.get(unit.removesuffix("ec"), 1)
    rounded = (float(f"{rate:.{digits}e}") for digits in range(17))
    return next(r for r in rounded if abs(r / rate - 1) <= max(2 * jitter / span, 1e-12))
