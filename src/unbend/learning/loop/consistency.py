"""Whether a recording agrees with earlier ones, given how their drives differ."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.linalg import orth
from scipy.ndimage import uniform_filter1d

from unbend.learning.loop.measurement import Measurement, shared
from unbend.learning.regression import ForwardModel
from unbend.measure import nmse_db
from unbend.measure.blocks import decibels, energy, peak
from unbend.signals import Samples

_SAMPLES = 8192
"""So many show a gain to 0.01 dB, and a change of the drive that is 15 dB below the noise."""
_FEWEST = 128
_ALIKE_DB = -30.0
"""Between drives so alike, the forward model's own error moves the gain by under 0.02 dB."""
_FOLLOWED = 0.2
"""The least share of the expected change that a fresh recording shows. It leaves room for a poor
forward model. A stale recording shows none."""
_SIGMAS = 4.0
_SAME_LEVEL_DB = 1.0
"""Less than any change of level that a loop makes on purpose, and more than drift."""


class Comparison(NamedTuple):
    """A recording, against what the last one leads one to expect.

    Args:
        gain_db: How much louder it is than expected.
        exact: Whether the drives are so alike that `gain_db` cannot be the device's doing.
        repeats: The number of the measurement that it repeats, although its drive differs.
        port: Which one this is of, counted from 0.
        mean_db: The mean `gain_db` of all ports.
    """

    gain_db: float
    exact: bool
    repeats: int | None
    port: int
    mean_db: float = 0.0


def compare(new: Measurement, earlier: Sequence[Measurement]) -> Comparison:
    """`new` against a model of the last of `earlier`, at the port that agrees least."""
    each = [_compared(new, earlier, port) for port in range(len(new.ports))]
    worst = max(each, key=lambda seen: (bool(seen.repeats), abs(seen.gain_db)))
    is_exact, mean_db = all(seen.exact for seen in each), fmean(seen.gain_db for seen in each)
    return worst._replace(exact=is_exact, mean_db=mean_db)


def _compared(whole: Measurement, earlier: Sequence[Measurement], port: int) -> Comparison:
    new, last = whole.ports[port], earlier[-1].ports[port]
    there, here = shared(last, most=_SAMPLES), shared(new, most=_SAMPLES)
    model = ForwardModel.fitted(last.drive[there], last.output[there])
    repeats = _repeated(new, [one.ports[port] for one in earlier if one.x is whole.x], model)
    if whole.x is earlier[-1].x:
        # What the model misses in both recordings alike drops out.
        both = shared(new, last, most=_SAMPLES)
        if both.stop - both.start >= _FEWEST and nmse_db(new.drive, last.drive) < _ALIKE_DB:
            expected = last.output[both] + model(new.drive[both]) - model(last.drive[both])
            # Powers do not depend on how much of its group delay alignment left to the device.
            gain_db = decibels(energy(new.output[both]) / energy(expected))
            return Comparison(gain_db, True, repeats, port)
    gain_db = _gain_db(new, here, model, np.quantile(np.abs(last.drive[there]), 0.01))
    return Comparison(gain_db, False, repeats, port)


def same_level(one: Measurement, other: Measurement) -> bool:
    """Whether two outputs have about the same power."""
    return abs(2 * decibels(one.level / other.level)) < _SAME_LEVEL_DB


def _gain_db(new: Measurement, at: slice, model: ForwardModel, bottom: float) -> float:
    """The gain over the model's, at those amplitudes that the model has seen."""
    amplitude = np.abs(new.drive[at])
    seen = (bottom <= amplitude) & (amplitude <= model.top)
    if seen.sum() < _FEWEST:
        return 0.0
    reference = new.x[at] * seen
    heard, due = (abs(np.vdot(reference, v)) for v in (new.output[at], model(new.drive[at])))
    return 2 * decibels(heard / due)


def _repeated(new: Measurement, earlier: Sequence[Measurement], model: ForwardModel) -> int | None:
    """The measurement from which the output has not moved as the drive has."""
    earlier = [m for m in earlier if same_level(m, new)]
    at = shared(new, *earlier, most=_SAMPLES)
    # The model knows nothing of higher amplitudes, and a ramp shows in the level anyway.
    if not earlier or at.stop - at.start < _FEWEST or peak(new.drive[at]) > 1.2 * model.top:
        return None
    window = np.hanning(at.stop - at.start)
    # Only the signal's own band counts, since the receiver may see no more.
    power = uniform_filter1d(np.abs(fft.fft(window * new.x[at])) ** 2, 33, mode="wrap")
    band = power > 0.1 * power.mean()

    def lines(samples: Samples) -> Samples:
        return fft.fft(window * samples)[band]

    heard, due = lines(new.output[at]), lines(model(new.drive[at]))
    # Alignment sets gain, phase, delay, image and offset afresh in each round: they tell nothing.
    output, slope = new.output[at], fft.fftfreq(len(window))[band]
    faults = lines(output.conj()), lines(np.ones_like(output))
    free = orth(np.column_stack([heard, heard * slope, *faults]), 1e-6)
    for old in reversed(earlier):
        changes = heard - lines(old.output[at]), due - lines(model(old.drive[at]))
        moved, expected = (change - free @ (free.conj().T @ change) for change in changes)
        size = energy(expected)
        # Too little is left to tell from the model's error, or to move a figure that is reported.
        if size < max(0.05 * energy(changes[1]), 1e-7 * energy(heard)):
            continue
        share = np.vdot(expected, moved) / size
        spread = np.linalg.norm(expected * (moved - share * expected)) / size
        if abs(share) < _FOLLOWED and _SIGMAS * spread < 1 - _FOLLOWED:
            return old.number
    return None
