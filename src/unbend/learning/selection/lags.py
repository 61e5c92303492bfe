"""Which lags a capture calls for."""

import threading

import numpy as np

from unbend.learning.records import Problem
from unbend.learning.selection.stepwise import beyond
from unbend.learning.solvers.correlations import linear_normal
from unbend.learning.solvers.objective import Objective
from unbend.models.mpm import MPM
from unbend.models.network import Equation

_MOST_EXCHANGED = 24


class LagChooser:
    """Picks the lags on which a memory polynomial does best, as a guide for every family."""

    def __init__(self, problem: Problem, is_complex: bool, window: range) -> None:
        equation = Equation(MPM(window, 4, "all"), is_complex)
        normal = linear_normal(Objective(equation, problem, equation.starts()), problem.training)
        self._window, self._gradient = window, normal.gradient
        self._gram = normal.gram + np.diag(1e-7 * normal.gram.diagonal() + 1e-15)
        self._groups = np.arange(len(normal.gradient)).reshape(len(window), -1)
        self._lock = threading.Lock()
        self._greedy: list[int] = []
        self._chosen: dict[int, tuple[int, ...]] = {}

    def __call__(self, count: int) -> tuple[int, ...]:
        """The best `count` lags: added one by one, then exchanged while that gains."""
        with self._lock:
            return self._best(min(count, len(self._window)))

    def _best(self, count: int) -> tuple[int, ...]:
        if count not in self._chosen:
            while len(self._greedy) < count:
                self._greedy.append(self._best_beside(self._greedy))
            chosen = self._greedy[:count]
            for _ in range(3 * count if count <= _MOST_EXCHANGED else 0):
                chosen = [*chosen[1:], self._best_beside(chosen[1:])]
            self._chosen[count] = tuple(sorted(self._window[i] for i in chosen))
        return self._chosen[count]

    def _best_beside(self, chosen: list[int]) -> int:
        groups = self._groups
        factor, left = beyond(self._gram, self._gradient, groups[chosen].ravel())
        free = np.setdiff1d(np.arange(len(groups)), chosen)
        known = factor.T[groups[free]]
        novelty = self._gram[groups[free, :, None], groups[free, None]] - known @ known.mT
        gradients = left[groups[free], None]
        return int(free[(gradients.mT @ np.linalg.solve(novelty, gradients)).argmax()])
