"""The integer interpreter: the arithmetic that generated C and Verilog repeat bit for bit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from unbend.graph.fixed.tables import Curve, Words, rounded
from unbend.graph.ports import excerpt
from unbend.graph.program import Operand, Program

_BLOCK = 1 << 13


class Addend(NamedTuple):
    """`sign` times the exact product of `operands`, shifted right (floor) or, if negative, left."""

    sign: int
    operands: tuple[Operand, ...]
    shift: int


class Stage(NamedTuple):
    """A step in integers: add up, drop `shift` bits by rounding, saturate, look up in `curve`.

    A leaf has no addends, and only saturates. A constant has `low == high`.
    """

    exponent: int
    """The stage's word counts units of 2 ** exponent."""
    low: int
    high: int
    addends: tuple[Addend, ...] = ()
    shift: int = 0
    curve: Curve | None = None

    @property
    def limits(self) -> tuple[int, int]:
        """The lowest and the highest word that the stage can give."""
        last = self.curve or self
        return last.low, last.high


def largest(addend: Addend, stages: Sequence[Stage]) -> int:
    """A bound on the addend's magnitude, for any input and any coefficients."""
    product = math.prod(max(map(abs, stages[i].limits)) for i, _ in addend.operands)
    return (product >> addend.shift) + 1 if addend.shift > 0 else product << -addend.shift


@dataclass(frozen=True, eq=False)
class IntegerProgram:
    """A stage for each step of `program`."""

    program: Program
    stages: tuple[Stage, ...]

    @cached_property
    def coefficients(self) -> list[int]:
        """The step of each coefficient, in the order of their addresses."""
        return [i for i, step in enumerate(self.program.steps) if step.op == "coefficient"]

    def trace(self, words: Sequence[int], x: Words) -> list[Words]:
        """Every stage's words for `x`, which has a column for each lane and follows silence."""
        silence = self.program.memory
        x = np.pad(x, ((silence, 0), (0, 0)))
        stored = dict(zip(self.coefficients, words, strict=True))
        lines: list[Words] = []  # for each step its delay line, empty at first, and then its words
        past = self.program.delay_lines

        def read(operand: Operand) -> Words:
            if self.program.steps[operand.step].is_stored:
                return lines[operand.step]
            return lines[operand.step][past[operand.step] - operand.delay :][: len(x)]

        for index, (step, stage) in enumerate(zip(self.program.steps, self.stages, strict=True)):
            if step.is_stored:
                lines.append(np.array(stored.get(index, stage.low), np.int64))
                continue
            total = np.zeros(len(x), np.int64)
            if step.op == "input":
                total += x[:, int(step.label)]
            for sign, operands, shift in stage.addends:
                product = reduce(np.multiply, map(read, operands)) if operands else np.array(1)
                product = product >> shift if shift > 0 else product << -shift
                (np.add if sign > 0 else np.subtract)(total, product, out=total)
            value = np.clip(rounded(total, stage.shift), stage.low, stage.high)
            lines.append(
                excerpt(stage.curve(value) if stage.curve else value, -past[index], len(x))
            )
        return [np.broadcast_to(read(Operand(i, 0)), len(x))[silence:] for i in range(len(lines))]

    def run(self, words: Sequence[int], x: Words) -> Words:
        """A row of results for each row of `x`. They lag the input by the program's latency."""
        results = self.program.results
        out = np.empty((len(x), len(results)), np.int64)
        for start in range(0, len(x), _BLOCK):
            first = max(start - self.program.memory, 0)
            columns = self.trace(words, x[first : start + _BLOCK])[results.start :]
            out[start : start + _BLOCK] = np.stack(columns, axis=1)[start - first :]
        return out
