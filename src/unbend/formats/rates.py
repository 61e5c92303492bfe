"""Sample rates, from named settings such as `fs` and `XDelta`, or from time stamps."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from unbend.captures.sync.timestamps import at_times, time_base
from unbend.errors import UnbendError
from unbend.formats.limits import require_at_most
from unbend.formats.source import Source, role_of, words

_RATE = r"fs|sr|fsamp|(sample|sampling|samp)(freq|frequency|clock)|clock"
_RATE += r"|(s|samp|sample|sampling|clock|(nirf)?iq)rate"
_INTERVAL = r"xdelta|xinc|(x|wf)increment|dt|tinterval|(sample|sampling)(interval|period|time)"
_HERTZ = {"hz": 1.0, "khz": 1e3, "mhz": 1e6, "ghz": 1e9}
_SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "ps": 1e-12}
_MAX_RATES = 256
_Setting = tuple[float, str, set[str]]  # A rate, its struct, and the words that say whose it is.


def with_rates(signals: Sequence[Source], settings: Mapping[str, float]) -> list[Source]:
    """Give each signal the rate whose name is closest to its own, as `fs_rx` is to `rx`."""
    rates = [found for name, value in settings.items() if (found := _setting(name, value))]
    stated = [(s, _closest(rates[:_MAX_RATES], s) or s.sample_rate) for s in signals]
    for signal, rate in stated:
        # A header's rate is the more exact, and may be rounded to a few digits itself.
        if rate and signal.sample_rate and abs(rate / signal.sample_rate - 1) > 0.02:
            both = f"{rate:g} Hz, and the times of {signal.name} give {signal.sample_rate:g} Hz"
            raise UnbendError(f"it states a sample rate of {both}. Remove the one that is wrong.")
    return [replace(signal, sample_rate=rate) for signal, rate in stated]


def _setting(name: str, value: float) -> _Setting | None:
    scope, _, name = name.rpartition(".")
    found = words(re.sub(r"(?i)([kmg]?)(hz|sps|sa?/s)\b", lambda m: f" {m[1].lower()}hz", name))
    unit = found.pop() if len(found) > 1 and found[-1] in _HERTZ | _SECONDS else ""
    if len(found) > 8 or not 1e-18 < value < 1e18:
        return None
    for start, stop in ((a, b) for a in range(len(found)) for b in range(len(found), a, -1)):
        key, owner = "".join(found[start:stop]), {*found[:start], *found[stop:]} - {"in"}
        if re.fullmatch(_RATE, key):
            return float(f"{value * _HERTZ.get(unit, 1):.15g}"), scope, owner
        if re.fullmatch(_INTERVAL, key):
            return float(f"{1 / value / _SECONDS.get(unit, 1):.14g}"), scope, owner
    return None


def _closest(rates: Sequence[_Setting], signal: Source) -> float | None:
    own, ranked = set(words(signal.name)), []
    for rate, scope, owner in rates:
        if owner <= own or (len(owner) == 1 and signal.role and role_of(*owner) == signal.role):
            inside = not scope or signal.name.startswith(scope + ".")
            ranked.append(((inside, inside * len(scope), len(owner)), rate))
    best = sorted(rate for rank, rate in ranked if rank == max(ranked)[0])
    if not best or best[-1] <= best[0] * (1 + 1e-6):
        return max(best, default=None)
    if max(ranked)[0][0]:  # Otherwise they belong to other things in the file.
        rates_hz = f"{best[0]:g} and {best[-1]:g} Hz"
        raise UnbendError(f"it states two sample rates for {signal.name}, {rates_hz}. Keep one.")
    return None


def clock_of(axis: Source, unit: str, is_time: bool) -> Callable[[Source], Source] | None:
    """What gives a signal the rate of an axis, and resamples it if that is uneven."""
    times = axis.fetch(0, min(axis.length, 2**24)).astype(np.float64)
    with np.errstate(all="ignore"):
        step = np.ptp(times) / (len(times) - 1)
        seconds = _SECONDS.get(unit[:2].removesuffix("e"), 1 if step < 1e-3 else None)
        if not (1e-18 < step < 1e18 and (seconds or is_time)):
            return None
        rate, even = time_base(times, seconds or 1)
    rate = seconds and rate  # A time in a unit that is not stated tells none.

    def timed(signal: Source) -> Source:
        if even is None:
            return replace(signal, sample_rate=rate or signal.sample_rate)
        require_at_most(signal.length, len(times), "samples at uneven times")
        samples = cache(lambda: at_times(even, times[: signal.length], signal.read()))
        length = int(np.searchsorted(even, times[signal.length - 1] + 1e-9 * np.ptp(times)))
        return replace(signal, length=length, fetch=lambda a, b: samples()[a:b], sample_rate=rate)

    return timed
