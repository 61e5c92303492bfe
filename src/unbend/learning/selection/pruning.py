"""Keeping the most useful few of a wide structure's coefficients."""

from collections.abc import Callable, Collection
from functools import cached_property
from itertools import dropwhile, islice

import numpy as np

from unbend.graph.derivatives import is_linear
from unbend.learning.records import Problem
from unbend.learning.selection.stepwise import Indices, grow, shrink
from unbend.learning.solvers import least_squares
from unbend.learning.solvers.levenberg_marquardt import damped, levenberg_marquardt, ridge
from unbend.learning.solvers.objective import Matrix, Normal, Objective, Values
from unbend.learning.solvers.solution import Errors, Trained
from unbend.models.network import Equation

Affordable = Callable[[Equation, Collection[str]], bool]
"""Whether an equation with these coefficients keeps to the limits on arithmetic."""

# Of the budget: the size after each exchange. Pruning a model that is too large finds a better one
# than growing to the right size does.
_SIZES = (1.4, 1.25, 1.1, 1.0, 1.0, 1.0)
_SIZES_IF_LARGE, _LARGE = (1.2, 1.1, 1.0, 1.0), 500
_EXCHANGED = 0.25
_FIRST_STEPS, _EXCHANGE_STEPS, _LAST_STEPS = 10, 4, 20
_LEAST_DAMPING = 1e-6


class Pruner:
    """Finds sparse models within one wide equation."""

    def __init__(self, equation: Equation, problem: Problem, affordable: Affordable) -> None:
        self.equation, self._problem, self._affordable = equation, problem, affordable
        self._wide = Objective(equation, problem, equation.starts())
        self.is_linear = is_linear(self._wide.lanes, self._wide.names)

    def train(self, start: Values, size: int, tick: Callable[[float], None]) -> Trained | None:
        """The best model found with at most `size` coefficients, or None if none is affordable."""
        return self._select(size) if self.is_linear else self._exchange(start, size, tick)

    @cached_property
    def _normals(self) -> tuple[Normal, Normal]:
        return least_squares.normals(self._wide)

    def _select(self, size: int) -> Trained | None:
        training, validation = self._normals
        gram = training.gram + np.diag(1e-11 * training.gram.diagonal())
        kept = grow(gram, training.gradient, np.zeros(0, np.intp), 2 * size)
        # The error that the search reaches sets the ridge under which it is repeated.
        _, reached = least_squares.solve(training.only(kept), validation.only(kept))
        gram += ridge(self._wide, 10 ** (reached.training_db / 10)) * np.eye(len(gram))
        for _ in range(3):
            kept = grow(gram, training.gradient, kept, 2 * size + 4)
            if (
                pruned := self._pruned(gram, training.gradient, kept, self._wide.names, size)
            ) is None:
                return None
            kept = np.sort(pruned[0])
        solution, errors = least_squares.solve(training.only(kept), validation.only(kept))
        values = _named(self._wide.names, kept, solution)
        return Trained(self.equation, values, errors.validation_db, (errors,))

    def _exchange(self, values: Values, size: int, tick: Callable[[float], None]) -> Trained | None:
        """Again and again: add what the derivatives recommend, train, prune, train."""
        history: list[Errors] = []
        damping = 1e-2

        def polish(values: Values, steps: int) -> tuple[Objective, Trained]:
            nonlocal damping
            objective = self._wide.only(values)
            trained, damping = levenberg_marquardt(objective, values, steps, damping)
            damping = max(damping, _LEAST_DAMPING)
            history.extend(trained.history[bool(history) :])
            return objective, trained

        # A spline's knots differ between the first structure and the wide one.
        _, trained = polish({n: values[n] for n in self._wide.names if n in values}, _FIRST_STEPS)
        finished = []
        shares = _SIZES if size <= _LARGE else _SIZES_IF_LARGE
        for number, share in enumerate(shares):
            tick(number / len(shares))
            goal = round(share * size)
            grown = self._grown(trained.values, goal + round(_EXCHANGED * size) + 4, damping)
            objective, trained = polish(grown, _EXCHANGE_STEPS)
            normal = objective.normal(trained.values, self._problem.training)
            point = np.array([trained.values[name] for name in objective.names])
            gram = damped(normal, damping)
            gradient = normal.gradient + gram @ point
            gram += ridge(objective, normal.error) * np.eye(len(gram))
            everything = np.arange(len(point))
            pruned = self._pruned(gram, gradient, everything, objective.names, goal, share == 1)
            if pruned is None:
                return None
            _, trained = polish(_named(objective.names, *pruned), _EXCHANGE_STEPS)
            if share == 1:
                finished.append(trained)
        _, trained = polish(min(finished, key=lambda t: t.validation_db).values, _LAST_STEPS)
        return Trained(self.equation, trained.values, trained.validation_db, tuple(history))

    def _grown(self, values: Values, size: int, damping: float) -> Values:
        names = self._wide.names
        everything = dict.fromkeys(names, 0.0) | values
        normal = self._wide.normal(everything, self._problem.training, used=size)
        kept = np.flatnonzero([name in values for name in names])
        size = max(size, len(kept) + 4)
        chosen = grow(damped(normal, damping), normal.gradient, kept, size)
        return {names[i]: everything[names[i]] for i in np.sort(chosen)}

    def _pruned(
        self,
        gram: Matrix,
        gradient: Matrix,
        kept: Indices,
        names: list[str],
        size: int,
        final: bool = True,
    ) -> tuple[Indices, Matrix] | None:
        path = dropwhile(lambda model: len(model[0]) > size, shrink(gram, gradient, kept))
        for indices, values in islice(path, None, None, 1 + size // 50):
            if not final or self._affordable(self.equation, {names[i] for i in indices}):
                return indices, values
        return None


def _named(names: list[str], kept: Indices, values: Matrix) -> Values:
    return {names[i]: float(value) for i, value in zip(kept, values, strict=True)}
