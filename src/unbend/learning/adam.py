"""Adam on batches of contiguous segments with early stopping, as in the attention paper."""

import numpy as np

from unbend.learning.objective import Objective, Values
from unbend.learning.problem import cut
from unbend.learning.trained import Errors, Trained, error_db

_SEGMENT, _BATCH = 16, 50
_RATE, _MOMENTUM, _SMOOTHING = 5e-3, 0.9, 0.999
_PATIENCE, _PROGRESS_DB, _MOST_EPOCHS = 6, 0.05, 100


def adam(objective: Objective, start: Values, rng: np.random.Generator) -> Trained:
    """Train from `start`. The rate halves after every second epoch that gains nothing."""
    problem = objective.problem
    segments = cut(problem.training, _SEGMENT)
    point = np.array([start[name] for name in objective.names])
    mean, square = np.zeros_like(point), np.zeros_like(point)

    def errors(values: Values) -> Errors:
        parts = problem.training, problem.validation
        return Errors(*(error_db(objective.error(values, part)) for part in parts))

    history, best, rate, updates, idle = [errors(start)], start, _RATE, 0, 0
    while len(history) <= _MOST_EPOCHS and idle < _PATIENCE:
        order = rng.permutation(len(segments))
        for first in range(0, len(order), _BATCH):
            batch = [segments[i] for i in order[first : first + _BATCH]]
            slope = objective.batch_slope(objective.named(point), batch)
            updates += 1
            mean += (1 - _MOMENTUM) * (slope - mean)
            square += (1 - _SMOOTHING) * (slope**2 - square)
            spread = np.sqrt(square / (1 - _SMOOTHING**updates)) + 1e-8
            point = point + rate * mean / (1 - _MOMENTUM**updates) / spread
        lowest = min(epoch.validation_db for epoch in history)
        history.append(errors(objective.named(point)))
        if history[-1].validation_db < lowest:
            best = objective.named(point)
        idle = 0 if history[-1].validation_db < lowest - _PROGRESS_DB else idle + 1
        if idle and idle % 2 == 0:
            rate /= 2
    lowest = min(epoch.validation_db for epoch in history)
    return Trained(objective.equation, best, lowest, tuple(history))
