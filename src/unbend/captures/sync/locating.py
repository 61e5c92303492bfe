"""The longest stretch of a recording that answers the input without a break."""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from unbend.captures.checks.health import FEWEST_SAMPLES, require_stretch
from unbend.captures.receiver import Receiver
from unbend.captures.sync.recording import Recording
from unbend.captures.sync.search import centred, search
from unbend.captures.sync.steadiness import mended
from unbend.captures.sync.stimulus import Stimulus, loud_stretch
from unbend.captures.sync.tracking import Run, follow
from unbend.errors import UnbendError
from unbend.measure import occupied_bandwidth

_MOST_SEARCHES = 8


def locate(x: Stimulus, recording: Recording) -> Run:
    """Search, follow, and search again in whatever is left that could hold a longer run."""
    raw = recording.raw
    mean = raw[:: len(raw) >> 16 | 1].mean(dtype=np.result_type(raw, float)).item()
    recording = replace(recording, receiver=Receiver(dc=mean))
    match = search(x, centred(recording), 0, len(raw))
    chance = match.coherence
    for ratio in _likely_ratios(x, recording) if not match.significant else ():
        other = search(x, centred(replace(recording, ratio=ratio)), 0, len(raw))
        if other.significant and other.coherence > 0.6:
            recording, match = replace(recording, ratio=ratio), other
            break
    if not match.significant:
        raise UnbendError(
            f"The input and the output are unrelated, or the output is only noise: at no delay or "
            f"frequency does the input explain more than {max(chance, 0.01):.0%} of it. Check "
            "that the files belong together, their sample rates and types, and the feedback path."
        )
    best = run = follow(x, match)
    if run.broken and (whole := mended(x, match.recording, match.index)):
        return whole
    searched, left = (0, len(raw)), []
    for _ in range(_MOST_SEARCHES):
        if len(run):
            first, last = run.recording.time([run.start, run.stop]).astype(int).clip(*searched)
            left += [(searched[0], int(first)), (int(last), searched[1])]
        left.sort(key=lambda piece: piece[1] - piece[0])
        enough = max(len(best), FEWEST_SAMPLES) * recording.ratio
        complete = not best.broken and len(best) >= len(x)
        if complete or not left or left[-1][1] - left[-1][0] <= enough:
            break
        searched = left.pop()
        match = search(x, centred(recording), *searched)
        run = follow(x, match) if match.significant else Run(recording, 0, 0)
        if len(run):
            best = replace(max(best, run, key=len), broken=True)
    require_stretch(x, best)
    return best


def _likely_ratios(x: Stimulus, recording: Recording) -> list[float]:
    """Simple ratios of sample rates that would account for the two signals' widths."""
    # A few tones match a few others at some ratio, whatever those are.
    if recording.ratio != 1 or len(x) < FEWEST_SAMPLES or x.tonal:
        return []
    sent, heard = (loud_stretch(samples) for samples in (x.samples, recording.raw))
    widths = [occupied_bandwidth(v - v.mean(), 1.0, 0.8) for v in (sent, heard)]
    rough = widths[0] / widths[1]
    near = {Fraction(round(rough * below), below) for below in (*range(1, 9), 16, 25)}
    simple = map(float, sorted(near, key=lambda ratio: ratio.denominator))
    ratios = [len(recording.raw) / len(x), *simple]
    highest = min(256, len(recording.raw) / FEWEST_SAMPLES)
    return [r for r in ratios if abs(r / rough - 1) < 0.06 and r != 1 and r < highest][:5]
