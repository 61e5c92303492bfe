"""Cutting a capture into training, validation and test parts."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from unbend.errors import UnbendError
from unbend.learning.records import BLOCK
from unbend.signals import Samples

FEWEST_SAMPLES = 500
_HELD_OUT = 0.12
_GUARD = 64
_MOST_TESTED = 1 << 18
CONTEXT = 256
"""Samples on each side of a stretch, in which its filters settle."""


@dataclass(frozen=True)
class Split:
    """Contiguous parts, with `guard` unused samples between them and at both ends."""

    training: range
    validation: range
    test: slice
    guard: int

    @property
    def around_test(self) -> tuple[slice, slice]:
        """The test part with its context, and where in that the test part lies."""
        context = max(CONTEXT, self.guard)
        first = max(self.test.start - context, 0)
        inside = slice(self.test.start - first, self.test.stop - first)
        return slice(first, self.test.stop + context), inside


def split(x: Samples, reach: int = 0) -> Split:
    """Hold out two stretches that each carry 12 % of the active signal.

    They go to whichever end leaves the highest peak to the training part. `reach` is the memory
    and look-ahead of the model, where it is known.
    """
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
    active = active / active[-1]
    at_end = active[peaks.argmax()] < 1 - 2 * _HELD_OUT
    shares = 1 - _HELD_OUT * np.array([2, 1]) if at_end else _HELD_OUT * np.array([1, 2])
    edges = [0, *starts[np.searchsorted(active, shares)], len(inner)]
    parts = [range(a + guard, b + (guard if b == len(inner) else 0)) for a, b in pairwise(edges)]
    if min(map(len, parts)) < 16:
        raise UnbendError(
            "The signal is active for too few samples to hold some out. Record a longer burst."
        )
    training, validation, test = parts if at_end else parts[::-1]
    if len(test) > _MOST_TESTED:
        loudest = int(np.abs(x[test.start : test.stop]).argmax())
        test = test[max(min(loudest, len(test) - _MOST_TESTED), 0) :][:_MOST_TESTED]
    return Split(training, validation, slice(test.start, test.stop), guard)
