"""A device's static AM/AM and AM/PM curves, from aligned samples of its input and output."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from unbend.measure.blocks import audible, blocks, energy, paired, peak
from unbend.signals import Samples

_KNOTS = 64
_BINS = 256
_CURVATURE = 15.0
"""A generous second derivative for a curve scaled to run from 0 to 1 on both axes. A stiffer
curve would run on straight where the device saturates, and overstate its peak output."""
_CORRELATED = 8
"""Neighbouring samples of an oversampled signal share their error, so this many count as one."""


@dataclass(frozen=True, eq=False)
class TransferCurve:
    """Output amplitude and phase shift in radians, against input amplitude from 0 to its peak.

    `input_at_peak` is the input's peak or, where the curve clearly turns over, the input that
    gives the highest output.
    """

    input: Samples
    output: Samples
    phase: Samples
    input_at_peak: float

    def __call__(self, x: Samples) -> Samples:
        """What this curve alone makes of `x`. Past its end it is held."""
        amplitude, turn = (np.interp(np.abs(x), self.input, v) for v in (self.output, self.phase))
        return np.sign(x) * amplitude * (np.exp(1j * turn) if np.iscomplexobj(x) else 1)

    @property
    def turns_over(self) -> bool:
        """Whether the output clearly falls again before the input's peak."""
        return bool(self.input_at_peak < self.input[-1])

    @property
    def peak_output(self) -> float:
        """The highest output amplitude on the curve."""
        return float(self.output.max())


def transfer_curve(x: ArrayLike, y: ArrayLike) -> TransferCurve:
    """The mean of y, turned back by the phase of x, at each amplitude of x.

    Noise and memory average out, since they do not follow the phase of x. The curve is smoothed
    only as far as the scatter demands, so most at the top, where samples are few. For real
    signals it follows whichever polarity gives less, measured from the output at zero input.
    """
    y, x = paired(audible(y, "The output"), x)
    real = not (np.iscomplexobj(x) or np.iscomplexobj(y))
    top = peak(x)
    position, mean, count, scatter = _binned(x, y, top, real)
    # A signal about a bias never comes near zero, and aligning has taken its offset out.
    from_origin = not real or np.abs(position).min() > 0.1
    offset = 0 if from_origin else mean[np.abs(position).argmin()]
    scale = float(np.quantile(np.abs(mean - offset), 0.98)) or 1.0
    knots = np.arange(-_KNOTS if real else 0, _KNOTS + 1) / _KNOTS
    curve, covariance = _smoothed(
        knots, position, (mean - offset) / scale, count, scatter / scale**2, from_origin
    )
    branches = [np.arange(_KNOTS + 1)]
    if real:
        sides = [side for side in (1, -1) if (side * position).max() > 0.5]
        branches = [_KNOTS + side * branches[0] for side in sides]
    amplitude = knots[-_KNOTS - 1 :] * top
    outputs = [np.abs(curve[branch] - curve[branch[0]]) for branch in branches]
    limit = min(
        _last_rise(output, covariance[np.ix_(branch, branch)])
        for output, branch in zip(outputs, branches, strict=True)
    )
    turn = (curve[branches[0]] - curve[branches[0][0]]) * np.sign(knots[branches[0]])
    phase = np.unwrap(np.angle(np.append(turn[1], turn[1:])))
    output = np.min(outputs, axis=0) * scale
    return TransferCurve(amplitude, output, phase, float(amplitude[limit]))


def _binned(
    x: Samples, y: Samples, top: float, real: bool
) -> tuple[Samples, Samples, Samples, float]:
    """Each occupied bin's mean input, mean output and count, and the variance within the bins."""
    sums, power = np.zeros((4, 2 * _BINS + 1)), 0.0
    for sent, received in zip(blocks(x), blocks(y), strict=True):
        position = (sent if real else np.abs(sent)) / top
        turned = received if real else received * np.sign(sent).conj()
        index = ((position + 1) * _BINS).astype(np.intp)
        for row, weights in zip(sums, (None, position, turned.real, turned.imag), strict=True):
            row += np.bincount(index, weights, row.size)
        power += energy(turned)
    count, *totals = sums[:, sums[0] > 0]
    position, i, q = totals / count
    variance = (power - count @ (i**2 + q**2)) / max(count.sum() - count.size, 1)
    return position, i + 1j * q, count, max(variance, 0.0)


def _smoothed(
    knots: Samples,
    position: Samples,
    mean: Samples,
    count: Samples,
    variance: float,
    from_origin: bool,
) -> tuple[Samples, Samples]:
    """A broken line through the means that bends no more than they prove, and its covariance."""
    basis = np.maximum(0, 1 - np.abs(position[:, None] - knots) * _KNOTS)
    bend = np.diff(np.eye(knots.size), 2, axis=0) * _KNOTS**2 / _CURVATURE
    # Away from the origin, this only settles what no sample does.
    anchor = np.diag(np.where((knots == 0) & from_origin, 1e14, 1e-6))
    precision = weight = count / (_CORRELATED * variance + 1e-8)
    # A glitch on one of the few highest samples must not bend the top. So start stiff, where it
    # stands out, and relax while discounting the means that lie far from the curve.
    for stiffness in np.geomspace(max(100, precision.mean() / count.mean()), 1, 8):
        prior = stiffness * bend.T @ bend / 2 + anchor
        covariance = np.linalg.inv(basis.T @ (weight[:, None] * basis) + prior)
        curve = covariance @ (basis.T @ (weight * mean))
        distance = np.abs(basis @ curve - mean) ** 2 / (0.03**2 + 1 / precision)
        weight = precision / (1 + distance) ** 2
    return curve, covariance


def _last_rise(output: Samples, covariance: Samples) -> int:
    """The knot of the maximum if the curve falls clearly after it, or else the last knot."""
    best = int(output.argmax())
    uncertainty = np.sqrt(
        np.abs(covariance[best, best] + covariance.diagonal() - 2 * covariance[best])
    )
    fall = output[best] - output
    clear = fall > np.maximum(0.02 * output[best], uncertainty)
    return best if clear[best:].any() else _KNOTS
