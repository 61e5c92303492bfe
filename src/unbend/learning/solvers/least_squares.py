"""Regularised least squares, with the ridge chosen on the validation part."""

import numpy as np

from unbend.learning.solvers.correlations import linear_normal
from unbend.learning.solvers.objective import Matrix, Normal, Objective
from unbend.learning.solvers.solution import Errors, error_db

_RIDGES = 10.0 ** np.arange(-2, -16.1, -0.5)
_TOLERANCE_DB = 0.02


def normals(objective: Objective) -> tuple[Normal, Normal]:
    """The normal equations of the training part and of the validation part."""
    problem = objective.problem
    return linear_normal(objective, problem.training), linear_normal(objective, problem.validation)


def solve(training: Normal, validation: Normal, large: float = 300.0) -> tuple[Matrix, Errors]:
    """The solution with the largest ridge that costs next to nothing on the validation part.

    The ridge weighs the coefficients as they are stored. That keeps them from growing large and
    cancelling, which would need long words in fixed point. A solution whose norm is `large` has to
    be 3 dB better than a small one.
    """
    strength, directions = np.linalg.eigh(training.gram)
    shares = (directions.T @ training.gradient) / (np.maximum(strength, 0) + _RIDGES[:, None])
    solutions = shares @ directions.T
    errors = validation.after(solutions)
    costs = 10 * np.log10(1 + np.square(solutions / large).sum(axis=1))
    costs += [*map(error_db, errors)]
    best = np.argmax(costs <= costs.min() + _TOLERANCE_DB)
    trained = float(training.after(solutions[best]))
    return solutions[best], Errors(error_db(trained), error_db(errors[best]))
