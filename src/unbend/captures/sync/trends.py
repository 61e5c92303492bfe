"""Telling drift and jumps from scatter, in measurements made along a capture."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import fdtrc

from unbend.captures.sync.recording import Curve
from unbend.signals import Samples

_FALSE_ALARM = 1e-5
_LEVEL_ERROR = 0.05  # the share of what the level does that a few columns may miss


def trend(
    at: Samples,
    values: Samples,
    weights: Samples,
    negligible: float,
    levels: Samples,
    heating: Samples | None = None,
) -> Curve:
    """The plainest curve that the values call for: a constant, a line, or a line that wanders.

    A richer curve must pass an F-test against the plainer one, and differ from it by more than
    `negligible` (rms). What follows from `levels` (see `Stimulus.levels`) is the device's.
    So is a drift that its `heating` explains as well as the curve does.
    """
    root = np.sqrt(weights / weights.mean() + 1e-6)
    mean = float(np.average(values, weights=weights))
    if len(at) < 4:
        return Curve(mean)
    u = (at - at[0]) / (at[-1] - at[0])
    most = len(u) // 2
    # Cosines of a somewhat longer span do not force the wander to be level at both ends.
    margin = min(0.2, 2.5 / most)
    cosines = np.cos(np.pi * np.outer(margin + (1 - 2 * margin) * u, range(1, most - 2)))
    basis = np.column_stack([u**0, u, u**2, cosines])
    nested = np.linalg.qr(basis * root[:, None])[0]
    levels = levels - weights @ levels / weights.sum()
    known = np.column_stack([values - mean, levels]) * root[:, None]

    def fit(size: int) -> tuple[Samples, float, float]:
        """The curve of so many terms beside the levels, what both leave, and the levels' part."""
        smooth = nested[:, :size] @ (nested[:, :size].T @ known)
        rough = known - smooth
        mix = np.append(1, -np.linalg.lstsq(rough[:, 1:], rough[:, 0])[0])
        left, own = (float(v @ v) for v in (rough @ mix, known[:, 1:] @ mix[1:]))
        return mean + smooth @ mix / root, left, own

    chosen, (fitted, before, _) = 1, fit(1)
    for size in np.unique(np.geomspace(2, most, 14).round().astype(int)):
        curve, left, own = fit(size)
        gained, added, free = before - left, size - chosen, len(u) - size - levels.shape[1]
        if gained > max(len(u) * negligible**2, _LEVEL_ERROR * own) and (
            fdtrc(added, free, gained / added / (left / free + 1e-300)) < _FALSE_ALARM
        ):
            chosen, fitted, before = size, curve, left
    if chosen > 1 and heating is not None and heating.size:
        columns = np.column_stack([u**0, levels, heating]) * root[:, None]
        unheated = known[:, 0] - columns @ np.linalg.lstsq(columns, known[:, 0])[0]
        chosen = 1 if unheated @ unheated < 1.2 * before else chosen
    if chosen == 1:
        return Curve(mean)
    slope, offset = np.polyfit(at - at[0], fitted, 1, w=root)
    line = Curve(float(offset - slope * at[0]), float(slope))
    if chosen == 2:
        return line
    return Curve(line.offset, line.slope, *_smoothly(at, fitted - line(at)))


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
