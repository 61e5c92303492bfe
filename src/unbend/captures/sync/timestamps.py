"""The sample rate that a recording's time stamps show, and even times for uneven ones."""

import numpy as np

from unbend.errors import UnbendError
from unbend.signals import Samples


def time_base(times: Samples, seconds: float) -> tuple[float | None, Samples | None]:
    """The roundest sample rate that rising stamps allow, and times at that rate if they are uneven.

    Stamps count in units of `seconds`. If they repeat for want of digits, they tell no rate.
    """
    steps, span = np.diff(times), float(times[-1] - times[0])
    step, usual = span / len(steps), float(np.median(steps[:: 1 + 2 * (len(steps) // 2**15)]))
    jitter = float(abs(np.cumsum(steps - step)).max())
    rounded, long = jitter <= _precision(times), steps > 1.5 * usual
    # Rounding makes many steps long, and a simulator makes some short as well. A gap does neither.
    few_long = np.mean(long) < (0.05 if rounded else 0.25)
    gaps = long & (usual > 0 and few_long and np.mean(steps < 0.75 * usual) < 0.001)
    if (jumps := gaps | (steps < 0)).any():
        raise UnbendError(
            f"its time column jumps after sample {jumps.argmax() + 1}, so samples are "
            "missing or out of order. Record it again, or keep an even stretch."
        )
    if rounded:
        return _roundest(1 / step / seconds, 2 * jitter / span) if steps.all() else None, None
    # The usual step keeps the detail of a run with idle stretches, at up to 8 times the samples.
    rate = _roundest(1 / float(np.clip(usual, step / 8, step)) / seconds, 0.05)
    return rate, times[0] + np.arange(int(span * rate * seconds * (1 + 1e-12)) + 1) / rate / seconds


def at_times(wanted: Samples, times: Samples, samples: Samples) -> Samples:
    """The cubic spline through `samples` at `times`, at the times `wanted`."""
    from scipy.interpolate import CubicSpline

    distinct = np.append(True, np.diff(times) > 0)
    return CubicSpline(times[distinct], samples[distinct])(wanted)


def _precision(times: Samples) -> float:
    """How far stamps may lie from even ones by their printed digits, or by single precision."""
    top = abs(times).max()
    decade = 10 ** np.floor(np.log10(0.999 * top))
    largest = times[abs(times) >= decade][:4096]
    places = decade * 10.0 ** -np.arange(7)
    fitting = [place for place in places if abs((largest / place + 0.5) % 1 - 0.5).max() < 1e-6]
    return 1.01 * float(max([*fitting, 2.5e-7 * top]))


def _roundest(value: float, tolerance: float) -> float:
    rounded = (float(f"{value:.{digits}e}") for digits in range(17))
    return next(r for r in rounded if abs(r / value - 1) <= max(tolerance, 1e-12))
