"""How much of the lag between input and output to take out."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import fft

from unbend.captures.sync.excerpts import Excerpts
from unbend.captures.sync.recording import Recording
from unbend.captures.sync.regression import causal, every, memoryless, timing_errors
from unbend.captures.sync.stimulus import Stimulus
from unbend.measure.matching import correlation_peak
from unbend.signals import Samples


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


def chosen_delay(x: Stimulus, recording: Recording, excerpts: Excerpts, lag: Lag) -> float:
    """The lag itself, or whole samples where the rest is insignificant or the device's own."""
    if delayed(recording, 0).interpolated:
        return lag.samples
    unexplained, nearest = excerpts.regression.unexplained, round(lag.samples)
    moved, whole = (excerpts.read(delayed(recording, d)) for d in (lag.samples, nearest))
    plain, forward, full = (unexplained(moved, terms) for terms in (memoryless, causal, every))
    rounded = unexplained(whole, memoryless)
    # A slow sweep or a tone fits at many delays, and then there is no reason for any.
    if 0 < abs(nearest) < excerpts.length and (
        unexplained(still := excerpts.read(delayed(recording, 0)), memoryless) * still.var()
        < 1.05 * max(plain, rounded) * whole.var()
    ):
        return 0
    if abs(lag.samples - nearest) < 4 * lag.spread or plain > 0.99 * rounded:
        return nearest
    if x.oversampling < 1.1:
        # Between the samples of a signal that fills the whole band, little is known.
        return lag.samples if full < 0.8 * unexplained(whole) else nearest
    for delay in dict.fromkeys([nearest, math.floor(lag.samples)]):
        rows = excerpts.read(delayed(recording, delay))
        # A device with memory has a group delay without being late. That is the likelier cause if
        # causal taps fit as well with no shift, and a shift would leave much of the memory.
        left = unexplained(rows, causal)
        has_memory = unexplained(rows, memoryless) - plain < 5 * (plain - full)
        own = lag.samples - delay
        margin = 0.97 if own >= 0.25 else 4 if 0 < own < 0.15 else 1.05
        as_good = own > -0.1 and left < margin * forward
        if left < full / 2 or (as_good and (has_memory or left < 0.8 * forward)):
            return delay
    return lag.samples


def repeated_delay(lag: Lag, earlier_lag: float, earlier_delay: float) -> float:
    """The delay that leaves as much of the lag to the device as an earlier alignment did."""
    delay = lag.samples - (earlier_lag - earlier_delay)
    change = math.remainder(delay - earlier_delay, 1)
    # A device's group delay changes a little with its drive.
    steady = abs(change) < max(6 * lag.spread, 0.1 if earlier_delay % 1 == 0 else 0.005)
    return earlier_delay + round(delay - earlier_delay) if steady else delay
