"""Following a device that drifts, one block at a time."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from unbend.errors import UnbendError, require_positive
from unbend.graph.cores import single_threaded_blas
from unbend.graph.states import Follower
from unbend.learning.records import Problem, Record
from unbend.learning.regression import ForwardModel
from unbend.learning.solvers.objective import Matrix, Objective
from unbend.learning.task import scaled
from unbend.measure.blocks import energy, limited, rms
from unbend.models.conditions import Conditions
from unbend.models.model import Model
from unbend.signals import Samples, as_samples

_QUIET = 0.7
"""Below this share of the learned level, a block bends the peaks that it does not reach, and its
noise weighs more. It is learned from only if the level stays low and the model has gone wrong."""
_WRONG = 10**-4.5
"""An error at low power that is worth that: -45 dB, about what a transmitter's ACLR must meet."""
_SYSTEMATIC = 0.1
"""The share of the error that must follow from the device's input. The rest is noise."""
_CHECKED_LEVELS = (1.0, 0.5, 0.25, 0.1)
_MOST_FORGOTTEN = 10.0
"""In any direction, a block displaces at most so many times the information that it brings."""
_LARGEST_ERROR = 0.25
_DAMPINGS = (0, 1e-5, 1e-3, 0.1, 10)
"""Tried in turn, as in Levenberg-Marquardt, until a step lowers the error within the limit."""


class Tracker:
    """Updates a model's coefficients by recursive Gauss-Newton steps, in constant memory.

    What earlier blocks showed is kept as one information matrix, which fades as new samples come.
    It fades only in the directions that those samples excite, so a stretch of low power leaves
    what is known of the peaks as it is.

    Args:
        model: Where to start.
        memory: The number of samples after which a block's weight has fallen to 1/e.
        max_rise_db: How far a predistorter's drive for a given input may rise above `model`'s.
            Feedback that fades looks like a device that needs more drive.

    Attributes:
        model: The latest model.
        at_limit: Whether `max_rise_db` held the last update back.
    """

    def __init__(self, model: Model, memory: float = 10_000, *, max_rise_db: float = 1.5) -> None:
        require_positive(memory, "The memory")
        require_positive(max_rise_db, "max_rise_db")
        if model.wiring.kind:
            raise UnbendError("The tracker follows one port. Refit this model with fit instead.")
        self._follower = Follower(model.wiring.states)
        self.model, self.at_limit, self._memory = model, False, memory
        self._quiet_samples, self._following = 0, False
        self._names = list(model.coefficients)
        # Crest-factor reduction lies outside what is learned.
        self._program = replace(model, cfr=None).program
        self._history = max(self._program.memory - self._program.latency, 0)
        typical = model.typical_input(8192)
        if model.receiver is not None:
            typical = typical / abs(model.receiver.gain)
        self._level = rms(typical) / model.scaling.input_limit
        self._checked = np.outer(_CHECKED_LEVELS, typical)
        # 1 % is left for signals whose amplitudes are not distributed as those of noise.
        self._most_drive = 0.99 * 10 ** (max_rise_db / 20) * self._drives(model)
        # Louder than usual, and with some noise, so that no amplitude or frequency is left out.
        white = Conditions(model.role, input_rms=rms(typical)).noise(8192, model.is_complex, 1)
        probe = scaled(1.2 * typical + 0.1 * white, model.scaling.input_limit, model.is_complex)
        probe = limited(probe)
        sources = Follower(model.wiring.states).beside(probe, 1.0)
        problem = Problem((Record(sources, probe, (range(len(probe)),)),))
        self._objective = Objective(model.network.equation, problem, self._names)
        spans = problem.training
        gram = self._objective.normal(model.coefficients, spans, precise=True).gram
        gram *= self._objective.energy(spans) / len(probe)
        self._information = memory * (gram + 1e-6 * np.eye(len(gram)))

    def update(self, x: ArrayLike, y: ArrayLike) -> Model:
        """Learn from one block of the device's input `x` and output `y`, and return the model.

        The two must match sample for sample. For a predistorter, `x` is the drive that was sent.
        Blocks that are silent or unrelated change nothing, nor does a short stretch at low power.
        A model's states go on from block to block, so its blocks must follow without a gap.
        """
        model = self.model
        x, y = as_samples(x, "The input"), as_samples(y, "The output")
        source, target = self._posed(x, y)
        span = range(self._history, len(source) - self._program.latency)
        if len(span) < 16:
            raise UnbendError(
                f"A block of {len(source)} samples is too short for the model's memory. "
                f"Use at least {self._program.memory + 16}."
            )
        sources = self._follower.beside(limited(source), 1.0)
        # Samples that the model's limiters would have touched say nothing about its coefficients.
        counted = (np.abs(source) <= 1).astype(np.float32)
        if not (source.any() and target.any()):
            return model
        if rms(source) >= _QUIET * self._level:
            self._quiet_samples, self._following = 0, False
        elif not self._needs_following(x, y, span):
            return model
        problem = Problem((Record(sources, target, (span,), counted=counted),))
        objective = self._objective.on(problem)
        with single_threaded_blas():
            normal = objective.normal(model.coefficients, problem.training)
            if normal.error > _LARGEST_ERROR:
                return model
            total = objective.energy(problem.training)
            self._remember(total * normal.gram, len(span))
            unit = self._information.diagonal().mean() * np.eye(len(self._names))
            point = np.array([model.coefficients[name] for name in self._names])
            self.at_limit = False
            for damping in _DAMPINGS:
                step = np.linalg.solve(self._information + damping * unit, total * normal.gradient)
                values = objective.named(point + step)
                if objective.error(values, problem.training) >= normal.error:
                    continue
                moved = model.with_values(values)
                if model.role != "predistorter" or all(self._drives(moved) <= self._most_drive):
                    self.model = moved
                    break
                self.at_limit = True
        return self.model

    def _drives(self, model: Model) -> Samples:
        """The RMS value of the output for a typical input, at each of the checked levels."""
        outputs = model.limited(self._checked.reshape(-1)).reshape(self._checked.shape)
        return np.array([rms(output) for output in outputs])

    def _needs_following(self, x: Samples, y: Samples, span: range) -> bool:
        """Count a quiet block, and tell whether to learn from it."""
        self._quiet_samples += len(span)
        if self._quiet_samples <= self._memory:
            return False
        model, inner = self.model, slice(span.start, span.stop)
        given, due = (x, y) if model.role == "behavioral" else (y / (model.gain or 1.0), x)
        error, x = (due - model.limited(given))[inner], x[inner]
        forward = ForwardModel.fitted(x, error)
        # A fit also takes up its coefficients' share of the noise.
        systematic = energy(forward(x)) - energy(error) * len(forward.weights) / len(x)
        least = max(
            _SYSTEMATIC * energy(error), _WRONG * energy(due[inner]) * (not self._following)
        )
        self._following = systematic > least
        return self._following

    def _remember(self, new: Matrix, samples: int) -> None:
        due, most = -np.expm1(-samples / self._memory) * self._information, _MOST_FORGOTTEN * new
        # Like two resistors in parallel, this is a little under the smaller of the two.
        forgotten = due @ np.linalg.solve(due + most, most)
        self._information += new - (forgotten + forgotten.T) / 2

    def _posed(self, x: Samples, y: Samples) -> tuple[Samples, Samples]:
        model = self.model
        if len(x) != len(y):
            raise UnbendError(
                f"The input has {len(x)} samples and the output {len(y)}. Align them."
            )
        if not model.is_complex and (np.iscomplexobj(x) or np.iscomplexobj(y)):
            raise UnbendError("The block is complex, but the model was learned on real samples.")
        if model.role == "behavioral":
            source, target = x, y
        elif model.receiver is not None:
            source, target = model.receiver.undo(y), x
        else:
            source, target = y / (model.gain or 1.0), x
        return (
            scaled(source, model.scaling.input_limit, model.is_complex),
            scaled(target, model.scaling.output_scale, model.is_complex),
        )
