"""What a solver returns."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from unbend.learning.solvers.objective import Values
from unbend.models.network import Equation

Progress = Callable[[str, float], None]
"""Called with the stage of the work and the fraction of it that is done."""


class Errors(NamedTuple):
    """One point of a training curve."""

    training_db: float
    validation_db: float


def error_db(error: float) -> float:
    """A relative error in dB, down to what single precision resolves."""
    return 10 * math.log10(max(error, 1e-14))


@dataclass(frozen=True, eq=False)
class Trained:
    """The values that did best on the validation part, and the way there.

    Args:
        history: The errors at the start, and after each step or epoch.
        predicted_db: A predistorter's score through the model of its amplifier.
    """

    equation: Equation
    values: Values
    validation_db: float
    history: tuple[Errors, ...]
    predicted_db: float | None = None

    @property
    def score_db(self) -> float:
        """What models are chosen by."""
        return self.validation_db if self.predicted_db is None else self.predicted_db
