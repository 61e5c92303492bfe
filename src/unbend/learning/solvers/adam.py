"""Adam on batches of contiguous segments with early stopping, as in the attention paper."""

import math
from dataclasses import replace

import numpy as np

from unbend.graph.ports import excerpt
from unbend.learning.records import length
from unbend.learning.solvers.objective import Objective, Values
from unbend.learning.solvers.solution import Errors, Trained, error_db
from unbend.signals import Samples

_BATCH = 50
_UPDATES = 250
"""About so many in each epoch, whatever the capture's length. That sets the segments' length."""
_RATE, _MOMENTUM, _SMOOTHING = 3e-2, 0.9, 0.99
_FEWEST_EPOCHS, _MOST_EPOCHS = 20, 30
_MOST_RUNS, _WORTH_A_RUN_DB = 20, 0.1
_PATIENCE, _PROGRESS_DB = 4, 0.02


def adam(objective: Objective, start: Values, rng: np.random.Generator) -> Trained:
    """Train from `start`, at a rate that rises for one epoch and then falls along a cosine.

    An epoch is judged by the mean of its points, which is free of the batches' jitter. From the
    20th on, training ends once the validation error has stopped falling.
    """
    problem = objective.problem
    samples = length(problem.training)
    size = min(max(samples // (_BATCH * _UPDATES), 1), *(len(s.at) for s in problem.training))
    segments = segments_of(objective, size)
    batches = max(len(segments[0]) // _BATCH, 1)
    point = np.array([start[name] for name in objective.names])
    mean, square = np.zeros_like(point), np.zeros_like(point)

    def errors(values: Values) -> Errors:
        parts = problem.training, problem.validation
        return Errors(*(error_db(objective.error(values, part)) for part in parts))

    history, best = [errors(start)], start
    for epoch in range(_MOST_EPOCHS):
        shuffled = rng.permutation(len(segments[0]))[: batches * _BATCH].reshape(batches, -1)
        average = np.zeros_like(point)
        level = objective.energy(problem.training) * shuffled[0].size * size / samples
        for update, batch in enumerate(shuffled, start=epoch * batches + 1):
            # The segments run as one signal, each with its context.
            joined = (part[batch].swapaxes(0, 1).reshape(part.shape[1], -1) for part in segments)
            gradient = objective.batch_gradient(objective.named(point), *joined) / level
            mean += (1 - _MOMENTUM) * (gradient - mean)
            square += (1 - _SMOOTHING) * (gradient**2 - square)
            spread = np.sqrt(square / (1 - _SMOOTHING**update)) + 1e-8
            point += _rate(update / batches) * mean / (1 - _MOMENTUM**update) / spread
            average += point / batches
        history.append(errors(objective.named(average)))
        curve = [each.validation_db for each in history]
        if curve[-1] == min(curve):
            best = objective.named(average)
        # The start is left out: one from least squares is only caught up with as the rate falls.
        if epoch + 1 >= _FEWEST_EPOCHS and (
            min(curve[-_PATIENCE:]) > min(curve[1:-_PATIENCE]) - _PROGRESS_DB
        ):
            break
    return Trained(objective.equation, best, min(curve), tuple(history))


def adam_until_done(objective: Objective, start: Values, rng: np.random.Generator) -> Trained:
    """Run after run, each from the best values so far, until one gains next to nothing."""
    trained = adam(objective, start, rng)
    for _ in range(_MOST_RUNS - 1):
        before, later = trained, adam(objective, trained.values, rng)
        trained = replace(later, history=before.history + later.history[1:])
        if later.validation_db > before.validation_db - _WORTH_A_RUN_DB:
            break
    return trained


def segments_of(objective: Objective, size: int) -> list[Samples]:
    """Source, target and weights, by segment, port and sample. The context has no weight."""
    before, after, parts = objective.history, objective.latency, []
    for span in objective.problem.training:
        at, record = span.at, span.record
        index = np.arange(0, len(at) - size + 1, size)[:, None] + np.arange(before + size + after)
        source, target = (
            np.atleast_2d(excerpt(signal, at.start - before, at.stop + after))[:, index]
            for signal in (record.source, record.target)
        )
        weights = np.pad(
            span.weighted(np.ones((1, len(at)), np.float32)), ((0, 0), (before, after))
        )
        parts.append(
            (source, target, weights[:, index] ** 2 * np.pad(np.ones(size, bool), (before, after)))
        )
    return [np.concatenate(part, axis=1).swapaxes(0, 1) for part in zip(*parts, strict=True)]


def _rate(epochs: float) -> float:
    return _RATE * min(epochs, 1) * math.cos(math.pi / 2 * epochs / _MOST_EPOCHS) ** 2
