"""The corrected output, with the passes of a looped waveform averaged into one."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from unbend.captures.sync.recording import REACH, edge_margin
from unbend.captures.sync.tracking import Run
from unbend.measure.blocks import BLOCK, energy
from unbend.signals import Samples

MOST_PASSES = 1000


@dataclass(frozen=True, eq=False)
class Averaged:
    """The response to the input from index `start` on, and the noise power in one pass."""

    y: Samples
    start: int
    repeats: int = 1
    noise: float | None = None


def trimmed(run: Run, period: int, tolerance: float) -> Run:
    """The run without the samples at its ends that are wrong by more than `tolerance`."""
    recording = run.recording
    first, stop = recording.span()
    start, stop = max(run.start, first), min(run.stop, stop)
    loop = period * recording.step
    slack = 1 + recording.interpolated * math.ceil(2 / min(1, recording.ratio))
    seamless = abs(loop - round(loop)) < 1e-3 and not recording.delay.knots.size
    whole = stop - start + slack >= len(recording.raw) / recording.step >= period - 1e-3
    if (
        seamless
        and whole
        and (start % period > slack or stop - start > period + slack)
        and not run.broken
    ):
        # The recording holds the whole loop, so what lies beyond its ends is known.
        return Run(replace(recording, loop=round(loop)), start, max(stop, start + period))
    if recording.interpolated:
        steady = recording.step == 1 and recording.delay.constant
        margin = edge_margin(recording.delay.offset if steady else 0.5, tolerance)
        first, last = recording.span(REACH if recording.one_sided else margin)
        start, stop = max(start, first), min(stop, last)
    return replace(run, start=start, stop=stop)


def average_passes(run: Run, period: int) -> Averaged:
    """Read a run, averaging the samples that answer the same sample of the input."""
    start, stop = run.start, run.stop
    if len(run) < period:
        seam = (start // period + 1) * period
        if seam < stop:
            start, stop = (start, seam) if seam - start >= stop - seam else (seam, stop)
        return Averaged(run.recording.read(start, stop), start % period)
    if len(run) < period + 8 * REACH:
        stop = start + period
    else:
        # The device may have started from rest, and stopped before the recording did.
        start, stop = start + REACH, min(stop - REACH, start + REACH + MOST_PASSES * period)
    y, scatter = np.empty(period, run.recording.dtype), 0.0
    width = max(1024, 4 * BLOCK * period // (stop - start))
    cuts = sorted({*range(0, period, width), start % period, stop % period, period})
    for first, last in pairwise(cuts):
        passes = range(start + (first - start) % period, stop, period)
        rows = np.array([run.recording.read(at, at + last - first) for at in passes])
        y[first:last] = rows[0]
        if len(rows) > 1:
            y[first:last] = rows.mean(axis=0, dtype=np.result_type(rows, float))
            scatter += energy((rows - y[first:last]).reshape(-1))
    extra = stop - start - period
    return Averaged(y, 0, round(1 + extra / period), scatter / extra if extra else None)
