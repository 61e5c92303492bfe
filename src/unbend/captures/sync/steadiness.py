"""Whether one unchanging device accounts for a whole stretch, so that no fault can lie in it.

Tracking follows the peak of a correlation, which echoes, saturation and narrow bands blur. This
test fits the device instead, and overrules a break that tracking believes to have seen.
"""

from dataclasses import replace

import numpy as np

from unbend.captures.sync.excerpts import Excerpts
from unbend.captures.sync.recording import Curve, Recording
from unbend.captures.sync.regression import timing_errors
from unbend.captures.sync.stimulus import Stimulus, oversampling_of
from unbend.captures.sync.tracking import Run
from unbend.measure.blocks import BLOCK
from unbend.signals import Samples

_MOST_UNEXPLAINED = 0.35
_SIGMAS = 5.0
_STEADY_SAMPLES, _STEADY_TURNS = 0.2, 0.0025


def steady(x: Stimulus, run: Run, samples: int = BLOCK) -> Excerpts | None:
    """Excerpts of the run, if the input explains them all with one delay and one phase."""
    excerpts = Excerpts.of(x, run, samples)
    rows = excerpts.read(run.recording)
    left = excerpts.regression.residual(rows)
    predicted = rows - left
    predicted -= predicted.mean()
    errors, powers = np.mean(abs(left) ** 2, axis=1), predicted.var(axis=1)
    if (
        len(rows) < 4
        or not powers.any()
        or excerpts.regression.unexplained(rows) > _MOST_UNEXPLAINED
    ):
        return None
    # The terms could turn a few independent values into any others, so a gain must do there.
    # But from a few tones they make only those tones' products, which 4,096 samples tell apart.
    if len(run) < x.telling_length and not (x.tonal and len(run) >= 4096 and _swings(rows)):
        sent = x.excerpts(excerpts.starts, excerpts.length)
        if abs(np.corrcoef(sent.reshape(-1), rows.reshape(-1))[0, 1]) ** 2 < 0.7:
            return None
    if misfits(x, excerpts, left, powers, 6).any():
        return None
    delays, phases, weights = timing_errors(predicted, left)
    coloured = oversampling_of(left.reshape(-1)) if left.any() else 1
    turning = (2 * np.pi) ** 2 * excerpts.length * powers
    for values, energies, harmless in (
        (delays, weights, _STEADY_SAMPLES),
        (phases, turning, _STEADY_TURNS),
    ):
        explained = values**2 * energies
        noise = coloured * np.maximum(errors - explained / excerpts.length, 0)
        if ((abs(values) > harmless) & (explained > _SIGMAS**2 * noise)).any():
            return None
    return excerpts


def _swings(rows: Samples) -> bool:
    """Whether each row goes through the whole signal, as a slow sweep's or a drift's do not."""
    return bool(rows.mean(axis=1).var() < 0.01 * rows.var())


def misfits(
    x: Stimulus, excerpts: Excerpts, left: Samples, powers: Samples, factor: float
) -> Samples:
    """The excerpts that err `factor` times as much as most do, and by 2 % of their power."""
    errors = np.mean(abs(left) ** 2 * x.calm(excerpts.starts, excerpts.length), axis=1)
    return errors > np.maximum(factor * np.median(errors), 0.02 * np.maximum(powers, powers.mean()))


def mended(x: Stimulus, recording: Recording, index: int) -> Run | None:
    """All of the recording, as it was found at the input's `index`, if it is steady throughout."""
    if abs(recording.frequency) * len(recording.raw) < 0.1:
        recording = replace(recording, phase=Curve())
    first, stop = recording.span()
    seam = index // len(x) * len(x)
    one_pass = Run(recording, max(first, seam), min(stop, seam + len(x)))
    whole = one_pass if len(one_pass) > 0.9 * (stop - first) else Run(recording, first, stop)
    return whole if steady(x, whole) else None
