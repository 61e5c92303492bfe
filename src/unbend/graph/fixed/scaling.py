"""Choosing each step's binary point, and turning a program and its values into integers.

A step's `top` is the power of two that its words reach. Inputs and results have a top of 0.
"""

import math
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from unbend.errors import UnbendError
from unbend.graph.fixed.interpreter import Addend, IntegerProgram, Stage, largest
from unbend.graph.fixed.tables import HALF_POWERS, LoadedCurve, tabulate
from unbend.graph.program import Program, Step
from unbend.graph.tabulating import TABLES
from unbend.signals import Samples

HEADROOM = 1.5
"""A retrained model's signals may grow by this factor at least."""

_FIXED_TOPS = {"input": 0, "exp": 0, "limit": 1, "step": 1}
NEVER_NEGATIVE = ("relu", "step", "sqrt", "reciprocal", "exp", "limit")
_ACCUMULATOR_BITS = 59


def describe(program: Program, index: int) -> str:
    """A step in words, for a refusal."""
    step = program.steps[index]
    if step.op == "coefficient":
        return f"coefficient {step.label!r}"
    if step.op == "input":
        return f"stage {index} (the input)"
    read = [program.steps[i] for i in step.reads]
    names = [repr(other.label) for other in read if other.op == "coefficient"]
    if index in program.results:
        return f"stage {index} (the output)"
    source = ", ".join(names[:2]) + ", ..." * (len(names) > 2) if names else "earlier stages"
    return f"stage {index} ({step.op} over {source})"


def reaches(top: int, magnitude: float) -> bool:
    """Whether a signal fits. One that only touches the top saturates by a single unit."""
    return magnitude <= 2.0**top * (1 + 1e-4)


def choose_tops(
    program: Program,
    usual: Sequence[float],
    extreme: Sequence[float],
    learned: Collection[str],
    bits: int,
) -> list[int]:
    """The lowest tops that leave headroom wherever retraining can change a value.

    Args:
        usual: Each step's largest magnitude on input that reaches full scale.
        extreme: The same on over-range input.
        learned: The names of the coefficients that retraining changes.
        bits: The longer the words, the more headroom they can afford.
    """
    steps = program.steps
    spare = min(max(2.0 ** (bits / 2 - 7), 1 / 2), 2)
    ranges: list[float] = []
    varies: list[bool] = []
    for step, magnitude, highest in zip(steps, usual, extreme, strict=True):
        read = (varies[i] for i in step.reads)
        varies.append(step.label in learned or any(read))
        if varies[-1] and not step.is_stored:
            # Even a signal that one fit leaves nearly unused may come alive in the next.
            highest = max(highest, magnitude * HEADROOM * max(spare, 1), spare / 4)
        ranges.append(min(highest, 1) if step.op == "tanh" else max(highest, magnitude) or 1)

    # A coefficient that is small by chance gets room in proportion to the largest term beside it.
    room: dict[int, float] = {}
    for step in steps:
        terms = [[i for i, _ in operands] for _, operands in step.products]
        biggest = max([1 / 8, *(math.prod(usual[i] for i in t) for t in terms)])
        for term in terms:
            for i in term:
                beside = math.prod(max(HEADROOM * usual[j], 1 / 8) for j in term if j != i)
                share = biggest / beside / 2
                room[i] = min(room.get(i, share), share)

    def top(index: int, step: Step) -> int:
        if index in program.results:
            return 0
        wanted = ranges[index]
        if step.label in learned:
            wanted = max(usual[index] * 2, room[index])
        elif step.is_stored:
            wanted *= HEADROOM
        return _FIXED_TOPS.get(step.op, math.ceil(math.log2(wanted) - 1e-4))

    return [top(index, step) for index, step in enumerate(steps)]


def lower(program: Program, tops: Sequence[int], lengths: Sequence[int]) -> IntegerProgram:
    """The program in words of these `lengths`. What cannot be negative needs no sign bit."""
    stages: list[Stage] = []
    nodes = {table: rest for table, *rest in program.tags.get(TABLES, ())}
    for index, (step, top, bits) in enumerate(zip(program.steps, tops, lengths, strict=True)):
        most = (1 << bits - 1) - 1
        word = Stage(top - bits + 1, -most, most)
        if step.op in NEVER_NEGATIVE:
            word = Stage(top - bits, 0, most + 1 if step.op == "limit" else 2 * most + 1)
        if step.op == "coefficient":
            word = word._replace(low=-most - 1)
        elif step.op == "constant":
            value = round(float(step.label) / 2.0**word.exponent)
            word = word._replace(low=value, high=value)
        elif step.op == "table":
            address = sum(other.op == "coefficient" for other in program.steps[: nodes[index][0]])
            word = _looked_up(step, word, address, len(nodes[index]) - 1, program, stages)
        elif step.op != "input":
            try:
                word = _computed(step, word, top, bits, stages)
            except OverflowError:
                raise UnbendError(
                    f"The model does not fit {lengths[-1]} bits: {describe(program, index)} "
                    "overflows, as its terms are far larger than their sum. Fit a lower order."
                ) from None
        stages.append(word)
    return IntegerProgram(program, tuple(stages))


def _looked_up(
    step: Step, word: Stage, address: int, segments: int, program: Program, stages: list[Stage]
) -> Stage:
    """A table spans all words of its argument, which is lengthened if there are too few."""
    ((sign, operands),) = step.products
    low, high = stages[operands[0].step].limits
    # A sum of squares or of magnitudes has a sign bit that it never uses.
    argument = program.steps[operands[0].step]
    if argument.op != "input" and all(
        own > 0
        and all(program.steps[o.step].op in NEVER_NEGATIVE or pair.count(o) > 1 for o in pair)
        for own, pair in argument.products
    ):
        low = 0
    width = high.bit_length() + (low < 0)
    more = max(segments.bit_length() - width, 0)
    width, origin = width + more, -(low < 0) << width + more - 1
    fraction = width - segments.bit_length() + 1
    curve = LoadedCurve((), origin, width, fraction, 0, word.low, word.high, address=address)
    addend = Addend(sign, operands, -more)
    return Stage(word.exponent, low << more, high << more, (addend,), 0, curve)


def node_arguments(integer: IntegerProgram, table: int) -> Samples:
    """The value of a table's argument at each of its nodes."""
    (addend,), curve = integer.stages[table].addends, integer.stages[table].curve
    assert isinstance(curve, LoadedCurve)
    unit = 2.0 ** (integer.stages[addend.operands[0].step].exponent + addend.shift)
    return (curve.origin + (np.arange(curve.segments + 1) << curve.fraction)) * unit


def _computed(step: Step, word: Stage, top: int, bits: int, stages: Sequence[Stage]) -> Stage:
    exponents = [sum(stages[i].exponent for i, _ in operands) for _, operands in step.products]
    finest = min(exponents, default=word.exponent)
    unit, low, high = word[:3]
    if step.op == "step":
        unit, high, word = finest, 1, Stage(0, 0, 1)
    elif step.op == "tanh":
        unit -= 1
        high = (1 << (3 if top == 0 else top + 1) - unit) - 1
        low = -high - 1
    elif step.op == "exp":
        unit -= 1
        low, high = -(16 << -unit), -1
    elif step.op == "sqrt":
        unit, high = 2 * unit, (1 << 2 * bits) - 1
    elif step.op in HALF_POWERS:  # below `low` the result is beyond its top
        unit, low = 2 * top // HALF_POWERS[step.op] - bits - 2, 1 << bits + 2

    # What the addends lose below these extra bits adds up to less than an eighth of a unit.
    shift = min(max(unit - finest, 0), len(exponents).bit_length() + 3)
    addends = tuple(
        Addend(sign, operands, min(unit - shift - exponent, _ACCUMULATOR_BITS))
        for (sign, operands), exponent in zip(step.products, exponents, strict=True)
    )
    bound = sum(largest(addend, stages) for addend in addends)
    if bound.bit_length() > _ACCUMULATOR_BITS:
        raise OverflowError
    if HALF_POWERS.get(step.op, 0) < 0:  # a limiter holds only if its argument never saturates
        high = (1 << max((bound >> shift) + 1, low).bit_length()) - 1
    smooth = step.op not in ("sum", "relu", "step")
    curve = tabulate(step.op, (unit, low, high), word[:3], bits) if smooth else None
    return Stage(word.exponent, low, high, addends, shift, curve)


def round_together(
    exact: Samples, sensitivity: Samples, settled: Mapping[int, int], most: int, damping: float
) -> list[int]:
    """Whole numbers near `exact`, each rounding error made up for by those not yet rounded.

    This is Babai's nearest plane. Coefficients that nearly cancel, which plain rounding hurts
    most, are the ones that can best stand in for each other.

    Args:
        sensitivity: The H of the squared error d' H d.
        settled: The whole numbers that are not free, by their places.
        most: The largest magnitude allowed.
        damping: The smaller it is, the further a number may stray.
    """
    effect = np.diag(sensitivity)
    order = np.lexsort((-effect, ~np.isin(range(len(exact)), [*settled])))
    damped = sensitivity + (damping * effect.mean() or 1) * np.eye(len(exact))
    shares = np.linalg.cholesky(np.linalg.inv(damped[np.ix_(order, order)])).T
    wanted = exact[order]
    for i, place in enumerate(order):
        whole = settled.get(place, np.clip(np.rint(wanted[i]), -most, most))
        wanted[i:] -= (wanted[i] - whole) * shares[i, i:] / shares[i, i]
    return np.rint(wanted[np.argsort(order)]).astype(int).tolist()
