"""The integer interpreter, which lays a program and its words out for the compiled kernel."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import TYPE_CHECKING

import numpy as np

from unbend.graph.fixed.kernel import CURVE_FIELDS, LINE, TILE, compiled
from unbend.graph.fixed.tables import LoadedCurve, Words
from unbend.graph.floating import aligned_zeros
from unbend.graph.ports import excerpt

if TYPE_CHECKING:
    from unbend.graph.fixed.interpreter import IntegerProgram, Stage


class IntegerMachine:
    """Gives the words of the stages `wanted`, for one set of coefficients."""

    def __init__(
        self, integer: "IntegerProgram", words: Sequence[int], wanted: Sequence[int]
    ) -> None:
        program, stages = integer.program, integer.stages
        self._memory, self._rows = program.memory, {step: n for n, step in enumerate(wanted)}
        self._stored = {i: stages[i].low for i, step in enumerate(program.steps) if step.is_stored}
        self._stored |= zip(integer.coefficients, words, strict=True)
        self._size, self._places = 2 * TILE, dict[int, int]()
        self._filled: dict[
            int, int
        ] = {}  # the tiles that hold one word throughout, by their places
        curves = {curve: n for n, curve in enumerate({s.curve: 0 for s in stages if s.curve})}
        table: list[Sequence[int]] = []
        addends: list[Sequence[int]] = []
        lines: list[int] = []
        for index, (step, stage) in enumerate(zip(program.steps, stages, strict=True)):
            if program.is_static[index] and not step.is_stored:
                total = self._addends(stage)[0] + (1 << stage.shift >> 1) >> stage.shift
                self._stored[index] = min(max(total, stage.low), stage.high)
            if index in self._stored:
                if index not in self._rows:
                    continue
                stage = stage._replace(addends=(), shift=0)
            past = -(program.delay_lines[index] // -LINE) * LINE
            lines += range(self._size, self._size + past, LINE)
            place = self._places[index] = self._room(past)
            bias, kinds = self._addends(stage)
            if step.op == "input":
                kinds[0].append((place, 1, 0, 0))
            ends = [*accumulate(map(len, kinds), initial=len(addends))][1:]
            addends += (addend for kind in kinds for addend in kind)
            bias += self._stored.get(index, 0) + (1 << stage.shift >> 1)
            rows = int(step.label) if step.op == "input" else -1, self._rows.get(index, -1)
            curve = curves[stage.curve] if stage.curve else -1
            table.append((place, bias, stage.shift, stage.low, stage.high, curve, *rows, *ends))
        nodes = [
            np.array((c.loaded(words) if isinstance(c, LoadedCurve) else c).nodes) for c in curves
        ]
        starts = accumulate((len(n) - 1 for n in nodes), initial=0)
        fields = [
            [start, *(getattr(curve, name) for name in CURVE_FIELDS)]
            for start, curve in zip(starts, curves, strict=False)
        ]
        packed = np.concatenate(
            [np.zeros(0, int), *(n[:-1] << 32 | np.diff(n) % 2**32 for n in nodes)]
        )
        self._tables = [np.array(t, np.int64) for t in (table, addends, lines, fields, packed)]

    def run(self, x: Words) -> Words:
        """A row for each wanted stage, from a row of `x` for each lane. Silence comes before."""
        length = x.shape[-1]
        warm_up, tiles = -(self._memory // -TILE), -(length // -TILE)
        x = np.ascontiguousarray(excerpt(x, -warm_up * TILE, tiles * TILE), np.int32)
        out = np.empty((len(self._rows), tiles * TILE), np.int32)
        work = aligned_zeros((self._size,), np.int32)
        for place, word in self._filled.items():
            work[place : place + TILE] = word
        stages, _, lines, *_ = self._tables
        addresses = [array.ctypes.data for array in (*self._tables, work, x, out)]
        call = np.array([*addresses, len(stages), len(lines), x.shape[1], out.shape[1]], np.int64)
        compiled()(call.ctypes.data, warm_up + tiles, warm_up)
        return out[:, :length]

    def _room(self, past: int) -> int:
        self._size += past + TILE
        return self._size - TILE

    def _addends(self, stage: "Stage") -> tuple[int, list[list[tuple[int, int, int, int]]]]:
        """The sum of those that read no signal, and the others by the kernel's three kinds."""
        bias, kinds = 0, [list[tuple[int, int, int, int]]() for _ in range(3)]
        for sign, operands, shift in stage.addends:
            places = [self._places[i] - delay for i, delay in operands if i not in self._stored]
            word = math.prod(self._stored[i] for i, _ in operands if i in self._stored)
            if not places:
                bias += sign * (word >> shift if shift > 0 else word << -shift)
                continue
            bias += sign < 0  # which turns the one's complement into the negative
            if len(places) == 1 and shift < 0 and abs(word << -shift) < 2**31:
                word, shift = word << -shift, 0
            elif len(places) == 1 and shift < 0:
                places.append(self._room(0))
                self._filled[places[1]] = word
            kind = 2 if shift < 0 else len(places) - 1
            kinds[kind].append((places[0], places[1] if kind else word, abs(shift), -(sign < 0)))
        return bias, kinds
