"""A predistorter's two promises, kept exactly in integers: silence, and the peak limit."""

import math
from collections.abc import Sequence

import numpy as np

from unbend.errors import UnbendError
from unbend.graph.fixed.interpreter import IntegerProgram
from unbend.graph.fixed.tables import LIMITER_GUARD, WORST_ERROR
from unbend.graph.ports import lanes
from unbend.models.scaling import LIMITERS, SILENCERS

_ROUNDING = 0.625  # a stage's largest error in counts: half, and an eighth lost by its addends


def silenced(integer: IntegerProgram, words: Sequence[int]) -> tuple[int, ...]:
    """`words`, with each silencer set to the very word that it has to cancel."""
    resting = integer.trace(words, np.zeros((1, len(lanes(integer.program.inputs))), np.int64))
    exact = {i: -int(resting[signal][0]) for i, signal in integer.program.tags[SILENCERS]}
    return tuple(exact.get(*pair) for pair in zip(integer.coefficients, words, strict=True))


def peak_word(integer: IntegerProgram, peak: float) -> tuple[int, int]:
    """The address of the peak, and its highest word with which no output can round above it."""
    return min(_peak_word(integer, peak, limiter) for limiter in integer.program.tags[LIMITERS])


def _peak_word(integer: IntegerProgram, peak: float, limiter: Sequence[int]) -> tuple[int, int]:
    """The output is y * g with g = limit(|y|²) * p, for whatever words y the model gives."""
    stages, (coefficient, limit, gain, *y_lanes) = integer.stages, limiter
    g_unit, limit_unit, p_unit, unit = (
        2.0 ** stages[i].exponent for i in (gain, limit, coefficient, -1)
    )
    largest_y = math.hypot(*(stages[i].limits[1] * 2.0 ** stages[i].exponent for i in y_lanes))
    # limit <= 1 / |y| - slack, so the bound is linear in |y| from the knee to the largest y.
    slack = (LIMITER_GUARD - WORST_ERROR) * limit_unit
    ends = (1 / (1 + slack), min(largest_y, 1 / slack))

    def highest(p: float) -> float:
        return (
            max(p + y * (_ROUNDING * g_unit - p * slack) for y in ends) + _ROUNDING * unit * 2**0.5
        )

    for word in range(min(round(peak / p_unit), stages[coefficient].high), 0, -1):
        if highest(word * p_unit) < peak:
            return integer.coefficients.index(coefficient), word
    raise UnbendError(
        "The model does not fit the word length: its peak is lost in the rounding of the output "
        "stage. Use more bits, or a smaller output range."
    )
