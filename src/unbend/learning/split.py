"""Cutting a capture into training, validation and test parts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from unbend.errors import UnbendError
from unbend.learning.records import BLOCK
from unbend.measure.blocks import around_peak
from unbend.signals import Samples

FEWEST_SAMPLES = 500
_GUARD = 64
_MOST_TESTED = 1 << 17
"""Samples in each stretch of the test part."""
CONTEXT = 256
"""Samples on each side of a stretch, in which its filters settle."""

Part = tuple[range, ...]


@dataclass(frozen=True)
class Split:
    """Each part's stretches, with `guard` unused samples between parts and at both ends."""

    training: Part
    validation: Part
    test: Part
    guard: int

    def tested(self, run: Callable[[Samples], Samples], x: Samples) -> Samples:
        """What `run` makes of `x` over the test part. Each stretch is given its context."""
        context, outputs = max(CONTEXT, self.guard), []
        for span in self.test:
            first = max(span.start - context, 0)
            outputs.append(run(x[..., first : span.stop + context]))
            outputs[-1] = outputs[-1][..., span.start - first : span.stop - first]
        return np.hstack(outputs)


def taken(x: Samples, part: Sequence[range]) -> Samples:
    """The samples of a part, one stretch after another."""
    return np.hstack([x[..., span.start : span.stop] for span in part])


def split(x: Samples, reach: int = 0) -> Split:
    """Hold out an eighth of the active signal for validation, and an eighth for the test.

    The signal is cut into stretches, which are dealt out in the order of their peaks. So each part
    has its share of peaks and levels, and training has the highest. `reach` is the memory and
    look-ahead of the model, where it is known.
    """
    x = np.abs(x).max(axis=0) if x.ndim > 1 else x
    length = len(x)
    guard = max(min(_GUARD, length // 50), reach)
    if length < max(FEWEST_SAMPLES, 12 * guard):
        raise UnbendError(
            f"{length} aligned samples are too few to train on and to hold some out. Record at "
            f"least {max(FEWEST_SAMPLES, 12 * guard)}, and better 20,000 or more."
        )
    inner = x[guard : length - guard]
    starts = np.arange(0, len(inner), max(min(BLOCK, length // 256), 1))
    peaks = np.maximum.reduceat(np.abs(inner), starts)
    # Idle gaps, as in TDD, do not count towards a part's share.
    active = np.cumsum(peaks > 0.05 * peaks.max())
    # Two stretches for each held-out part, if each is still six guards long.
    count = 16 if active[-1] * starts[1] >= 96 * guard else 8
    firsts = np.unique(np.searchsorted(active, active[-1] * np.arange(count) / count, "right"))
    firsts[0] = 0
    ranks = np.argsort(np.argsort(-np.maximum.reduceat(peaks, firsts), kind="stable"))
    edges = [*(starts[firsts] + guard).tolist(), length - guard]
    parts: dict[int, list[range]] = {0: [], 2: [], 3: []}
    for part, group in groupby(
        range(len(ranks)), lambda n: (ranks[n] % 8 in (2, 3)) * ranks[n] % 8
    ):
        first, *_, last = 2 * [*group]
        # A guard is cut from the stretch with the lower peak.
        start = edges[first] + guard * (first > 0 and ranks[first] > ranks[first - 1])
        stop = edges[last + 1] - guard * (last + 1 < len(ranks) and ranks[last] > ranks[last + 1])
        if stop - start >= 16:
            parts[part].append(range(start, stop))
    if not all(parts.values()):
        raise UnbendError(
            "The signal is active for too few samples to hold some out. Record a longer burst."
        )
    test = (span[around_peak(x[span.start : span.stop], _MOST_TESTED)] for span in parts[3])
    return Split(tuple(parts[0]), tuple(parts[2]), tuple(test), guard)
