"""Levenberg-Marquardt, stopped early on the validation part."""

import numpy as np

from unbend.learning.records import length
from unbend.learning.solvers.objective import Matrix, Normal, Objective, Values
from unbend.learning.solvers.solution import Errors, Trained, error_db

_PROGRESS_DB = 0.02
"""Training ends once so little is gained in 8 steps, or in up to 30 where steps are cheap."""


def ridge(objective: Objective, error: float) -> float:
    """The weight of a prior that coefficients are about 1, if five samples share each error."""
    return 5 * error / length(objective.problem.training)


def damped(normal: Normal, damping: float) -> Matrix:
    """The Gram matrix made safe to invert, although it was added up in single precision."""
    return normal.gram + np.diag(damping + 1e-6 * normal.gram.diagonal())


def levenberg_marquardt(
    objective: Objective, start: Values, steps: int, damping: float = 1e-2, patience: int = 0
) -> tuple[Trained, float]:
    """At most `steps` steps from `start`. Also returns the damping, for carrying on.

    A `patience` replaces the usual number of steps without progress after which training ends.
    """
    problem = objective.problem
    point = np.array([start[name] for name in objective.names])
    error = objective.error(start, problem.training)
    history = [Errors(error_db(error), error_db(objective.error(start, problem.validation)))]
    best, lowest = start, [history[0].validation_db]
    patience = patience or int(np.clip(400 // len(point), 8, 30))
    for _ in range(steps):
        normal = objective.normal(objective.named(point), problem.training)
        weight = ridge(objective, error)
        gradient, cost = normal.gradient - weight * point, error + weight * (point @ point)
        for _ in range(12):
            step = np.linalg.solve(normal.gram + (damping + weight) * np.eye(len(point)), gradient)
            trial = point + step
            trial_error = objective.error(objective.named(trial), problem.training)
            gain = cost - trial_error - weight * (trial @ trial)
            if gain > 0:
                break
            damping *= 3
        else:
            damping /= 3**12
            break
        # Nielsen's rule: damp less, the closer the step came to what the quadratic promised.
        agreement = min(gain / max(step @ (gradient + damping * step), 1e-300), 1)
        damping = max(damping * max(1 / 3, 1 - (2 * agreement - 1) ** 3), 1e-10)
        point, error = trial, trial_error
        validation_db = error_db(objective.error(objective.named(point), problem.validation))
        history.append(Errors(error_db(error), validation_db))
        if validation_db < lowest[-1]:
            best = objective.named(point)
        lowest.append(min(validation_db, lowest[-1]))
        if len(lowest) > patience and lowest[-1] > lowest[-1 - patience] - _PROGRESS_DB:
            break
    return Trained(objective.equation, best, lowest[-1], tuple(history)), damping
