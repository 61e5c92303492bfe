"""How much of the lag between input and output to take out."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import fft

from unbend.captures.sync.excerpts import Excerpts
from unbend.captures.sync.recording import Recording
from unbend.captures.sync.regression import Regression, every, memoryless, timing_errors
from unbend.captures.sync.stimulus import Stimulus
from unbend.measure.matching import correlation_peak
from unbend.signals import Samples

_SIGMAS = 4  # standard errors, below which a fraction may be chance
# Interpolation that fits 1 dB worse has met aliases. A shift by a filter's own delay may fit
# somewhat better, so it takes 3 dB to show that the nonlinearity itself lies off the grid.
_WORSE, _BETTER = 1.25, 2
_BEYOND_MEMORY = 5  # in step, the ratio is at most 4 for the amplifiers in the tests
_HARMLESS = 1e-6  # a delay that errs by -60 dB is not worth the samples that it costs at the ends


@dataclass(frozen=True)
class Lag:
    """The delay at which the output is most nearly memoryless, and its standard error."""

    samples: float
    spread: float


def delayed(recording: Recording, delay: float) -> Recording:
    return replace(recording, delay=replace(recording.delay, offset=float(delay)))


def peak_lag(sent: Samples, rows: Samples, reach: int) -> float:
    """Where within `reach` the correlation of the excerpts peaks, to a sixteenth of a sample."""
    heard_lines, sent_lines = (fft.fft(v - v.mean(), 2 * rows.shape[1]) for v in (rows, sent))
    return correlation_peak(np.sum(heard_lines * sent_lines.conj(), axis=0), reach, 16)


def best_lag(x: Stimulus, recording: Recording, excerpts: Excerpts) -> Lag:
    """The peak of the correlation, refined under a memoryless polynomial."""
    lag = recording.delay.offset
    if recording.delay.constant:
        lag = round(lag)
    rows = excerpts.read(delayed(recording, lag))
    sent = x.excerpts(excerpts.starts, excerpts.length)
    reach = 2 + math.ceil(min(x.oversampling, excerpts.length / 2) / 4)
    lag += peak_lag(sent, rows, reach)
    for _ in range(6):
        rows = excerpts.read(delayed(recording, lag))
        rows -= 0 if recording.is_complex else rows.mean()
        predicted = excerpts.regression.predict(rows, memoryless)
        delays, _, weights = timing_errors(predicted, rows - predicted)
        step = float(np.average(delays, weights=weights))
        lag += np.clip(step, -reach, reach)
        if abs(step) < 1e-3:
            break
    return Lag(float(lag), float(np.linalg.norm((delays - step) * weights) / weights.sum()))


def chosen_delay(recording: Recording, excerpts: Excerpts, lag: Lag) -> float:
    """No delay, whole samples or the lag itself: the first on which no later one improves."""
    if delayed(recording, 0).interpolated:
        return lag.samples
    chosen, *others = dict.fromkeys([0, round(lag.samples), lag.samples])
    if abs(chosen - lag.samples) > excerpts.length:
        chosen, *others = others
    for delay in others:
        kept, moved = (excerpts.read(delayed(recording, d)) for d in (chosen, delay))
        clear = delay % 1 == 0 or abs(delay - chosen) > _SIGMAS * lag.spread
        if clear and _improves(excerpts.regression, kept, moved):
            chosen = delay
    return chosen


def _improves(regression: Regression, kept: Samples, moved: Samples) -> bool:
    """Whether a shift stands out from the device's own memory, which acts much like a delay."""
    (plain_kept, kept_left), (plain, left) = (
        [regression.unexplained(rows, terms) * rows.var() for terms in (memoryless, every)]
        for rows in (kept, moved)
    )
    if not kept_left / _BETTER < left < _WORSE * kept_left:
        return bool(left < kept_left)
    # Taps fit either alike. A late device loses its memory by the shift, and another keeps much.
    memory, chance = max(plain - left, 0), left / math.sqrt(kept.size)
    return bool(plain_kept - plain > _BEYOND_MEMORY * (memory + chance) + _HARMLESS * kept.var())


def repeated_delay(lag: Lag, earlier_lag: float, earlier_delay: float) -> float:
    """The delay that leaves as much of the lag to the device as an earlier alignment did."""
    delay = lag.samples - (earlier_lag - earlier_delay)
    change = math.remainder(delay - earlier_delay, 1)
    # A device's group delay changes a little with its drive.
    steady = abs(change) < max(6 * lag.spread, 0.1 if earlier_delay % 1 == 0 else 0.005)
    return earlier_delay + round(delay - earlier_delay) if steady else delay
