"""A quick regression on samples from all over some records, for decisions made before a search."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from unbend.graph.ports import State
from unbend.graph.states import Follower
from unbend.learning.records import Record
from unbend.signals import Samples

_LAGS, _BENT_LAGS, _KNOTS = range(-6, 12), (-2, -1, 1, 2, 3), np.arange(1, 10) / 12
_SAG = (State(2, 2), State(4, 4))
"""Memory so short that lags can stand in for it."""


class Sampled:
    """The training samples of single-port records, thinned to about `count` in all.

    Attributes:
        index: For each record, the samples that were taken.
        target: The targets at those, one record after another and weighted.
    """

    def __init__(self, records: Sequence[Record], count: int) -> None:
        self.records, self.index = records, []
        for record in records:
            step = max(sum(map(len, record.training)) * len(records) // count, 1)
            self.index.append(np.concatenate([span[::step] for span in record.training]))
        self.target = self.rows(r.target[at] for r, at in zip(records, self.index, strict=True))

    def rows(self, parts: Iterable[Samples]) -> Samples:
        """Values at each record's `index`, joined and weighted."""
        pairs = zip(self.records, parts, strict=True)
        return np.hstack([record.weight**0.5 * part.astype(complex) for record, part in pairs])

    @cached_property
    def plain(self) -> Samples:
        """A row for each term of a small model that has no long-term memory."""
        return self.rows(map(_plain_terms, (r.source for r in self.records), self.index))

    def state_terms(self, states: Sequence[State], looped: bool) -> Samples:
        """For each state two rows, by which it moves the gain and the compression."""

        def terms(record: Record, at: Samples) -> Samples:
            x, by = record.source[at], levels(record.source, states, looped, at)
            return (by[:, None] * np.array([x, x * np.abs(x) ** 2])).reshape(-1, len(x))

        return self.rows(map(terms, self.records, self.index))


def levels(x: Samples, states: Sequence[State], looped: bool, at: Samples | slice) -> Samples:
    """A row for each state at some samples, as a model sees it."""
    rows = [Follower([state]).beside(x, 1.0, looped)[1, at].real for state in states]
    rows = [np.sqrt(s) if state.holds_peaks else s for state, s in zip(states, rows, strict=True)]
    return np.reshape(rows, (len(states), len(x[at])))


def solved(terms: Samples, target: Samples) -> Samples:
    """The least-squares weights of the rows `terms`, for one target or for a row each."""
    gram = terms.conj() @ terms.T
    gram += np.diag(1e-9 * gram.diagonal() + 1e-12 * gram.diagonal().max())
    return np.linalg.solve(gram, terms.conj() @ target.T).T


def left(terms: Samples, target: Samples) -> Samples:
    """What the rows `terms` leave of `target`."""
    return target - solved(terms, target) @ terms


def _plain_terms(x: Samples, at: Samples) -> Samples:
    def late(lag: int) -> Samples:
        return x.take(at - lag, mode="wrap")

    now, r = late(0), np.abs(late(0))
    rows = [*map(late, _LAGS), now * r, now * r**2]
    rows += [now * np.maximum(r - knot, 0) ** 2 for knot in _KNOTS]
    for before in map(late, _BENT_LAGS):
        rows += [before * np.abs(before) ** 2, now * np.abs(before) ** 2, before * r**2]
    return np.array([*rows, *(now * Follower(_SAG).beside(x, 1.0)[1:, at])])
