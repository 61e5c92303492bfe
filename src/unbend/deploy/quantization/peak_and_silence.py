"""A predistorter's two promises, kept exactly in integers: silence, and the peak limit."""

import math
from collections.abc import Sequence

import numpy as np

from unbend.errors import UnbendError
from unbend.graph.fixed.interpreter import IntegerProgram
from unbend.graph.fixed.tables import LIMITER_GUARD, WORST_ERROR
from unbend.graph.program import Program

_ROUNDING = 0.625  # a stage's largest error in counts: half, and an eighth lost by its addends


def silencers(program: Program) -> list[tuple[int, int]]:
    """The steps of each coefficient that cancels what silence gives, and of what it cancels."""
    pairs = []
    for step in program.steps:
        if [len(operands) for _, operands in step.products] == [1, 1]:
            signal, coefficient = (operands[0].step for _, operands in step.products)
            if program.steps[coefficient].label in ("rest I", "rest Q"):
                pairs.append((coefficient, signal))
    return pairs


def silenced(integer: IntegerProgram, words: Sequence[int]) -> tuple[int, ...]:
    """`words`, with each silencer set to the very word that it has to cancel."""
    resting = integer.trace(words, np.zeros((1, 2), np.int64))
    exact = {silencer: -int(resting[signal][0]) for silencer, signal in silencers(integer.program)}
    return tuple(exact.get(*pair) for pair in zip(integer.coefficients, words, strict=True))


def peak_word(integer: IntegerProgram, peak: float) -> tuple[int, int]:
    """The address of the peak, and its highest word with which no output can round above it.

    The output is y * g with g = limit(|y|²) * p, for whatever words y the model gives.
    """
    steps, stages = integer.program.steps, integer.stages
    result = next(step for step in steps[-integer.program.outputs :] if step.products)
    ((_, (_, (gain, _))),) = result.products
    ((_, ((limit, _), (coefficient, _))),) = steps[gain].products
    g_unit, limit_unit, p_unit, unit = (
        2.0 ** stages[i].exponent for i in (gain, limit, coefficient, -1)
    )
    y_stages = (stages[pair[0].step] for _, pair in steps[limit].products)
    largest_y = math.hypot(*(stage.limits[1] * 2.0**stage.exponent for stage in y_stages))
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
