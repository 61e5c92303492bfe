"""Telling drift and jumps from scatter, in measurements made along a capture."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import fdtrc

from unbend.captures.sync.recording import Curve
from unbend.signals import Samples

_FALSE_ALARM = 1e-5


def trend(at: Samples, values: Samples, weights: Samples, negligible: float) -> Curve:
    """The plainest curve that the values call for: a constant, a line, or a line that wanders.

    A richer curve must pass an F-test against the plainer one, and differ from it by more than
    `negligible` (rms).
    """
    root = np.sqrt(weights / weights.mean() + 1e-6)
    mean = float(np.average(values, weights=weights))
    if len(at) < 4:
        return Curve(mean)
    u = (at - at[0]) / (at[-1] - at[0])
    slope, offset = np.polyfit(u, values, 1, w=root)
    line = offset + slope * u
    most = len(u) // 2
    # Cosines of a somewhat longer span do not force the wander to be level at both ends.
    margin = min(0.2, 2.5 / most)
    cosines = np.cos(np.pi * np.outer(margin + (1 - 2 * margin) * u, range(1, most - 2)))
    basis = np.column_stack([u**0, u, u**2, cosines])
    nested = np.linalg.qr(basis * root[:, None])[0]
    parts = nested.T @ ((values - line) * root)
    chosen, fitted = 1, np.full(len(u), mean)
    for size in np.unique(np.geomspace(2, most, 14).round().astype(int)):
        curve = line + nested[:, :size] @ parts[:size] / root
        gained, left = (np.sum(((curve - other) * root) ** 2) for other in (fitted, values))
        added, free = size - chosen, len(u) - size
        if gained > len(u) * negligible**2 and (
            fdtrc(added, free, gained / added / (left / free + 1e-300)) < _FALSE_ALARM
        ):
            chosen, fitted = size, curve
    if chosen == 1:
        return Curve(mean)
    slope = float(slope / (at[-1] - at[0]))
    straight = (float(offset - slope * at[0]), slope)
    if chosen == 2:
        return Curve(*straight)
    return Curve(*straight, *_smoothly(at, fitted - line))


def _smoothly(at: Samples, values: Samples) -> tuple[Samples, Samples]:
    """Close knots on cubic arcs through the values, carried on by a parabola at both ends."""
    step = np.median(np.diff(at))
    first = np.polyfit((at[:3] - at[0]) / step + 1, values[:3], 2)[-1]
    last = np.polyfit((at[-3:] - at[-1]) / step - 1, values[-3:], 2)[-1]
    at, values = np.r_[at[0] - step, at, at[-1] + step], np.r_[first, values, last]
    slopes, widths, rises = np.gradient(values, at, edge_order=2), np.diff(at), np.diff(values)
    t = np.arange(8)[:, None] / 8
    bow = (1 - t) * (slopes[:-1] * widths - rises) - t * (slopes[1:] * widths - rises)
    arcs = values[:-1] + t * rises + t * (1 - t) * bow
    return (at[:-1] + t * widths).T.reshape(-1), arcs.T.reshape(-1)


def jumps(at: Samples, delays: Samples, smallest: float, fewest: int) -> Samples:
    """Which measurements lie at a sudden change of delay, judged by `fewest` or more a side."""
    found = np.zeros(len(at), bool)
    if len(at) < 6:
        return found
    apart = max(1, len(at) // 16)
    drift = np.median((delays[apart:] - delays[:-apart]) / (at[apart:] - at[:-apart]))
    level = delays - drift * at
    scatter = 1.05 * float(np.median(abs(np.diff(level))))
    side = min(max(fewest, math.ceil((16 * scatter / smallest) ** 2 / 4)), (len(at) - 1) // 2, 16)
    medians = np.median(sliding_window_view(level, side), axis=1)
    steps = abs(medians[side + 1 :] - medians[: -side - 1])
    found[side:-side] = steps > max(0.6 * smallest, 10 * scatter / math.sqrt(side))
    return found


def longest_clear(at: Samples, faulty: Samples) -> slice:
    """The longest run of measurements without a faulty one."""
    edges = np.flatnonzero(np.diff(np.concatenate([[True], faulty, [True]]))).reshape(-1, 2)
    runs = [slice(int(first), int(stop)) for first, stop in edges]
    return max(runs, key=lambda run: np.ptp(at[run]), default=slice(0, 0))
