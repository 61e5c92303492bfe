"""A predistorter's two promises, kept exactly in integers: silence, and the peak limit."""

import math

import numpy as np

from unbend.errors import UnbendError
from unbend.graph.integer import IntegerProgram
from unbend.graph.integer_tables import LIMITER_GUARD, WORST_ERROR
from unbend.graph.program import Program


def silencers(program: Program) -> list[tuple[int, int]]:
    """The steps of each coefficient that cancels what silence gives, and of what it cancels."""
    pairs = []
    for step in program.steps:
        if [len(operands) for _, operands in step.products] == [1, 1]:
            signal, coefficient = (operands[0].step for _, operands in step.products)
            if program.steps[coefficient].label in ("rest I", "rest Q"):
                pairs.append((coefficient, signal))
    return pairs


def keep_silence(integer: IntegerProgram, words: list[int]) -> None:
    """Set each silencer to the very word that it has to cancel."""
    resting = integer.trace(words, np.zeros((1, 2), np.int64))
    for coefficient, signal in silencers(integer.program):
        words[integer.coefficients.index(coefficient)] = -int(resting[signal][0])


def keep_peak(integer: IntegerProgram, words: list[int], peak: float) -> None:
    """Lower the peak's word until no input can round to an output magnitude above `peak`.

    The output is y * g with g = limit(|y|²) * p, for whatever words y the model gives.
    """
    steps, stages = integer.program.steps, integer.stages
    ((_, (signal, gain)),) = next(
        s.products for s in steps[-integer.program.outputs :] if s.products
    )
    ((_, (limit, coefficient)),) = steps[gain.step].products
    y_unit, g_unit, limit_unit, p_unit, unit = (
        2.0 ** stages[i].exponent
        for i in (signal.step, gain.step, limit.step, coefficient.step, -1)
    )
    power = steps[limit.step].products
    y_unit = max(y_unit, *(2.0 ** stages[i].exponent for _, pair in power for i, _ in pair))
    # limit <= 1 / |y| - slack, so the bound is linear in |y| from the knee to the largest y.
    slack = (LIMITER_GUARD - WORST_ERROR) * limit_unit
    ends = (1 / (1 + slack), min(y_unit * 2**integer.bits, 1 / slack))

    def highest(p: float) -> float:
        return max(p + y * (0.625 * g_unit - p * slack) for y in ends) + 0.625 * unit * math.sqrt(2)

    address = integer.coefficients.index(coefficient.step)
    while highest(words[address] * p_unit) > peak * (1 - 1e-9):
        words[address] -= 1
        if words[address] <= 0:
            raise UnbendError(
                f"The model does not fit {integer.bits} bits: its peak is lost in the rounding of "
                "the output stage. Use more bits, or a smaller output range."
            )
