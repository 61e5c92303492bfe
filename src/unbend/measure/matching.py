"""The gain and the delay at which one signal matches another best."""

import numpy as np

from unbend.measure.blocks import blocks
from unbend.signals import Samples


def best_gain(samples: Samples, reference: Samples) -> complex:
    """The g that minimises |samples - g reference|. It is real for real signals."""
    cross, power = (sum(map(np.vdot, blocks(reference), blocks(v))) for v in (samples, reference))
    return np.divide(cross, power.real or 1).item()


def matched(samples: Samples, reference: Samples) -> Samples:
    """`samples` without the gain and phase that they have over `reference`."""
    return samples / (best_gain(samples, reference) or 1)


def correlation_peak(cross: Samples, reach: int, steps: int) -> float:
    """The lag within `reach` at which a correlation peaks, on a grid of `steps` per sample.

    `cross` is its spectrum, Y conj(X) in the FFT's order. A positive lag means that y is late.
    """
    size = len(cross)
    last = min(steps * reach, steps * size // 2)
    places = np.arange(-last, last + 1)
    fine = abs(np.fft.ifft(np.insert(cross, (size + 1) // 2, np.zeros((steps - 1) * size))))
    # Of peaks that are as high, as those of a few tones are, the nearest is taken.
    return float(places[(fine[places] / (1 + 1e-5 * abs(places) / steps)).argmax()] / steps)


def exact_lag(cross: Samples, reach: int) -> float:
    """Like `correlation_peak`, but between the points of any grid."""
    turn, lag = 2j * np.pi * np.fft.fftfreq(len(cross)), correlation_peak(cross, reach, 4)
    for _ in range(4):  # Newton's steps to the top of the correlation's squared magnitude
        turned = cross * np.exp(turn * lag)
        value, first, second = (np.sum(turned * turn**n) for n in range(3))
        curvature = (second * value.conj()).real + abs(first) ** 2
        if curvature < 0:
            lag -= (first * value.conj()).real / curvature
    return float(lag)


def undelaying(cross: Samples, reach: int) -> Samples:
    """The factor on each line of Y that takes its exact lag out."""
    return np.exp(2j * np.pi * np.fft.fftfreq(len(cross)) * exact_lag(cross, reach))


def in_step(samples: Samples, reference: Samples, reach: int = 2) -> Samples:
    """`samples`, as one period of a loop, moved by up to about `reach` to match `reference`."""
    lines = np.fft.fft(samples)
    moved = np.fft.ifft(lines * undelaying(lines * np.fft.fft(reference).conj(), reach))
    return moved if np.iscomplexobj(samples) else moved.real
