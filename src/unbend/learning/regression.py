"""The small regression of a device, for checks and decisions that cannot wait for its model."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from unbend.graph.ports import State
from unbend.graph.states import Follower
from unbend.learning.records import Record
from unbend.measure.blocks import peak
from unbend.signals import Samples

_LAGS, _BENT_LAGS, _KNOTS = range(-6, 12), (-2, -1, 1, 2, 3), np.arange(1, 10) / 12
_SAG = (State(2, 2), State(4, 4))
"""Memory so short that lags can stand in for it."""
_TAME = 3e-4
"""The ridge that keeps a response tame at the frequencies that the drive did not excite."""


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
            s[port, self.index].astype(np.result_type(s, float))
            for s in (record.source, record.target)
        )

    @cached_property
    def plain(self) -> Samples:
        """A row for each term of a small model that has no long-term memory."""
        return _plain_terms(self._own, self.index)

    def state_terms(self, states: Sequence[State], looped: bool) -> Samples:
        """For each state two rows, by which it moves the gain and the compression."""
        by, x = levels(self._ports, states, looped, self.index), self.x
        return (by[:, None] * np.array([x, x * np.abs(x) ** 2])).reshape(-1, len(x))


class ForwardModel(NamedTuple):
    """The plain terms of a looped drive. Their gain is held above the amplitude `top`."""

    weights: Samples
    top: float

    @classmethod
    def fitted(cls, drive: Samples, output: Samples) -> Self:
        terms = _plain_terms(drive / peak(drive), np.arange(len(drive)))
        return cls(solved(terms, output, _TAME), peak(drive))

    def __call__(self, drive: Samples) -> Samples:
        return self.weights @ _plain_terms(drive / self.top, np.arange(len(drive)))


def levels(ports: Samples, states: Sequence[State], looped: bool, at: Samples | slice) -> Samples:
    """A row for each state at some samples, as a model sees it."""
    rows = [Follower([state]).beside(ports, 1.0, looped)[-1, at].real for state in states]
    rows = [np.sqrt(s) if state.holds_peaks else s for state, s in zip(states, rows, strict=True)]
    return np.reshape(rows, (len(states), len(ports[0, at])))


def solved(terms: Samples, target: Samples, ridge: float = 1e-9) -> Samples:
    """The least-squares weights of the rows `terms`, for one target or for a row each."""
    gram = terms.conj() @ terms.T
    gram += np.diag(ridge * gram.diagonal() + 1e-12 * gram.diagonal().max())
    return np.linalg.solve(gram, terms.conj() @ target.T).T


def left(terms: Samples, target: Samples) -> Samples:
    """What the rows `terms` leave of `target`."""
    return target - solved(terms, target) @ terms


def _plain_terms(x: Samples, at: Samples) -> Samples:
    def late(lag: int) -> tuple[Samples, Samples]:
        # A real signal's curve may differ between its two polarities.
        v = x.take(at - lag, mode="wrap")
        return v, np.minimum(np.abs(v), 1) if np.iscomplexobj(x) else np.clip(v, -1, 1)

    now, r = late(0)
    rows = [*(x.take(at - lag, mode="wrap") for lag in _LAGS), now * r, now * r**2]
    rows += [now * np.maximum(np.abs(r) - knot, 0) ** 2 for knot in _KNOTS]
    for before, envelope in map(late, _BENT_LAGS):
        rows += [before * envelope**2, now * envelope**2, before * r**2]
    rows += [*(now * Follower(_SAG).beside(x, 1.0)[1:, at].real)]
    return np.array(rows, np.result_type(x, float))
