"""A quick regression on samples from all over a record, for decisions made before a search."""

from collections.abc import Sequence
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
    """About `count` training samples of one port of a record, which has a row for each.

    Attributes:
        index: The samples that were taken.
        x: The port's source there, and `target` its target.
    """

    def __init__(self, record: Record, count: int, port: int = 0) -> None:
        step = max(sum(map(len, record.training)) // count, 1)
        self.index = np.concatenate([span[::step] for span in record.training])
        self._ports, self._own = record.source, record.source[port]
        self.x, self.target = (
            s[port, self.index].astype(complex) for s in (record.source, record.target)
        )

    @cached_property
    def plain(self) -> Samples:
        """A row for each term of a small model that has no long-term memory."""
        return _plain_terms(self._own, self.index).astype(complex)

    def state_terms(self, states: Sequence[State], looped: bool) -> Samples:
        """For each state two rows, by which it moves the gain and the compression."""
        by, x = levels(self._ports, states, looped, self.index), self.x
        return (by[:, None] * np.array([x, x * np.abs(x) ** 2])).reshape(-1, len(x))


def levels(ports: Samples, states: Sequence[State], looped: bool, at: Samples | slice) -> Samples:
    """A row for each state at some samples, as a model sees it."""
    rows = [Follower([state]).beside(ports, 1.0, looped)[-1, at].real for state in states]
    rows = [np.sqrt(s) if state.holds_peaks else s for state, s in zip(states, rows, strict=True)]
    return np.reshape(rows, (len(states), len(ports[0, at])))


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
