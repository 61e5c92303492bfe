"""A program in integers: the arithmetic that the kernel, C and Verilog repeat bit for bit."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from unbend.graph.cores import each_on_all_cores
from unbend.graph.fixed.machine import IntegerMachine
from unbend.graph.fixed.tables import Curve, Words
from unbend.graph.program import Operand, Program, Step
from unbend.graph.rewriting import in_phases

_BLOCK = 1 << 15  # samples that a core converts and runs while they are in its cache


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

    def in_phases(self, count: int) -> "IntegerProgram":
        """The same arithmetic on `count` samples at a time."""
        program, origins = in_phases(self.program, count)

        def moved(stage: Stage, step: Step) -> Stage:
            pairs = zip(stage.addends, step.products, strict=True)
            return stage._replace(addends=tuple(a._replace(operands=p.operands) for a, p in pairs))

        stages = (self.stages[origin] for origin in origins)
        return IntegerProgram(program, tuple(map(moved, stages, program.steps)))

    def trace(self, words: Sequence[int], x: Words) -> Words:
        """Every stage's words for `x`, which has a column for each lane and follows silence."""
        return IntegerMachine(self, words, range(len(self.stages))).run(_narrowed(x)).astype(int)

    def run(self, words: Sequence[int], x: Words) -> Words:
        """A row of results for each row of `x`. They lag the input by the program's latency."""
        out = np.empty((len(x), len(self.program.results)), np.int64)
        self.run_blocks(words, range(len(x)), lambda at: _narrowed(x[at]), out.__setitem__)
        return out

    def run_blocks(
        self,
        words: Sequence[int],
        samples: range,
        read: Callable[[slice], Words],
        write: Callable[[slice, Words], None],
    ) -> None:
        """On all cores, `read` a row for each input lane and `write` a column for each result."""
        machine = IntegerMachine(self, words, self.program.results)

        def run(start: int) -> None:
            first, stop = max(start - self.program.memory, 0), min(start + _BLOCK, samples.stop)
            write(slice(start, stop), machine.run(read(slice(first, stop)))[:, start - first :].T)

        each_on_all_cores(run, samples[::_BLOCK])


def _narrowed(x: Words) -> Words:
    """Columns as the kernel's rows. The input saturates well within 32 bits."""
    return x.astype(np.int64, copy=False).clip(-(2**31), 2**31 - 1).T
