"""The integer interpreter: the arithmetic that generated C and Verilog repeat bit for bit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from unbend.graph.fixed.tables import Curve, Words, rounded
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
        """Every stage's words for `x`, which has a column for each channel and follows silence."""
        silence = self.program.memory
        x = np.pad(x, ((silence, 0), (0, 0)))
        stored = dict(zip(self.coefficients, words, strict=True))
        lines: list[Words] = []
        values: dict[int, int] = {}  # the stored words, which multiply quicker as plain numbers
        scratch = np.empty(len(x), np.int64)
        for index, (step, stage) in enumerate(zip(self.program.steps, self.stages, strict=True)):
            if step.is_stored:
                values[index] = int(stored.get(index, stage.low))
                lines.append(np.ndarray(len(x), np.int64, np.int64(values[index]), strides=[0]))
                continue
            total = np.zeros(len(x), np.int64)
            if step.op == "input":
                total += x[:, int(step.label)]
            for sign, operands, shift in stage.addends:
                start = max((delay for _, delay in operands), default=0)
                a, b, *_ = (
                    *(
                        values[i] if i in values else lines[i][start - delay : len(x) - delay]
                        for i, delay in operands
                    ),
                    1,
                    1,
                )
                product = np.multiply(a, b, out=scratch[start:])
                if shift:
                    (np.right_shift if shift > 0 else np.left_shift)(product, abs(shift), product)
                (np.add if sign > 0 else np.subtract)(total[start:], product, out=total[start:])
            value = np.clip(rounded(total, stage.shift), stage.low, stage.high)
            lines.append(stage.curve(value) if stage.curve else value)
        return [line[silence:] for line in lines]

    def run(self, words: Sequence[int], x: Words) -> Words:
        """A row of results for each row of `x`. They lag the input by the program's latency."""
        outputs = self.program.outputs
        out = np.empty((len(x), outputs), np.int64)
        for start in range(0, len(x), _BLOCK):
            first = max(start - self.program.memory, 0)
            results = self.trace(words, x[first : start + _BLOCK])[-outputs:]
            out[start : start + _BLOCK] = np.stack(results, axis=1)[start - first :]
        return out
