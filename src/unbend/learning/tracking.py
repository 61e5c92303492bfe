"""Following a device that drifts, one block at a time."""

import numpy as np
from numpy.typing import ArrayLike

from unbend.errors import UnbendError, require_positive
from unbend.graph.cores import single_threaded_blas
from unbend.learning.records import Problem, Record
from unbend.learning.solvers.objective import Matrix, Objective
from unbend.learning.task import scaled
from unbend.measure.blocks import limited, rms
from unbend.models.conditions import Conditions
from unbend.models.model import Model
from unbend.signals import Samples, as_samples

_QUIET = 0.7
"""Below this share of the learned level, a block would bend the peaks that it does not reach."""
_MOST_FORGOTTEN = 10.0
"""In any direction, a block displaces at most so many times the information that it brings."""
_LARGEST_ERROR = 0.25


class Tracker:
    """Updates a model's coefficients by recursive Gauss-Newton steps, in constant memory.

    What earlier blocks showed is kept as one information matrix, which fades as new samples come.
    It fades only in the directions that those samples excite, so a stretch of low power leaves
    what is known of the peaks as it is.

    Args:
        model: Where to start.
        memory: The number of samples after which a block's weight has fallen to 1/e.

    Attributes:
        model: The latest model.
    """

    def __init__(self, model: Model, memory: float = 10_000) -> None:
        require_positive(memory, "The memory")
        self.model, self._memory = model, memory
        self._names = list(model.coefficients)
        self._history = max(model.program.memory - model.program.latency, 0)
        typical = model.typical_input(8192)
        if model.receiver is not None:
            typical = typical / abs(model.receiver.gain)
        self._level = rms(typical) / model.scaling.input_limit
        # Louder than usual, and with some noise, so that no amplitude or frequency is left out.
        white = Conditions(model.role, input_rms=rms(typical)).noise(8192, model.is_complex, 1)
        probe = scaled(1.2 * typical + 0.1 * white, model.scaling.input_limit, model.is_complex)
        probe = limited(probe)
        problem = Problem((Record(probe, probe, (range(len(probe)),)),))
        self._objective = Objective(model.network.equation, problem, self._names)
        spans = problem.training
        gram = self._objective.normal(model.coefficients, spans, precise=True).gram
        gram *= self._objective.energy(spans) / len(probe)
        self._information = memory * (gram + 1e-6 * np.eye(len(gram)))

    def update(self, x: ArrayLike, y: ArrayLike) -> Model:
        """Learn from one block of the device's input `x` and output `y`, and return the model.

        The two must match sample for sample. For a predistorter, `x` is the drive that was sent.
        Blocks that are silent, quiet or unrelated change nothing.
        """
        model = self.model
        source, target = self._posed(as_samples(x, "The input"), as_samples(y, "The output"))
        span = range(self._history, len(source) - model.program.latency)
        if len(span) < 16:
            raise UnbendError(
                f"A block of {len(source)} samples is too short for the model's memory. "
                f"Use at least {model.program.memory + 16}."
            )
        # Samples that the model's limiters would have touched say nothing about its coefficients.
        counted = (np.abs(source) <= 1).astype(np.float32)
        if rms(source) < _QUIET * self._level or not target.any():
            return model
        problem = Problem((Record(limited(source), target, (span,), counted=counted),))
        objective = self._objective.on(problem)
        with single_threaded_blas():
            normal = objective.normal(model.coefficients, problem.training, precise=True)
            if normal.error > _LARGEST_ERROR:
                return model
            energy = objective.energy(problem.training)
            self._remember(energy * normal.gram, len(span))
            step = np.linalg.solve(self._information, energy * normal.gradient)
            point = np.array([model.coefficients[name] for name in self._names])
            for share in (1, 0.5, 0.25, 0.125):
                values = objective.named(point + share * step)
                if objective.error(values, problem.training) < normal.error:
                    self.model = model.with_values(values)
                    break
        return self.model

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
