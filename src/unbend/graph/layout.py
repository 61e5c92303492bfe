"""A program as the tables that the compiled kernel reads.

The kernel's memory holds one tile of samples for each step, with as many cache lines of its past
before it as its readers need. So the value `d` samples ago lies at the step's place minus `d`:

    | scratch tile | past of a | tile of a | tile of b | past of c | tile of c | ...
    0                          ^ place of a

A term is a stored weight times up to two signals. Terms with no signal add up to the step's bias.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from unbend.graph.expression import KEEP_ZERO
from unbend.graph.kernel import LINE, OPS, TILE
from unbend.graph.ports import lanes, single_precision
from unbend.graph.program import Operand, Program
from unbend.signals import Samples

_NONE = -1
"""No op, row or step. As an index it picks a spare last entry, which arrays by step are given."""
_STEP = np.dtype([("op", int), ("input_row", int), ("output_row", int), ("keeps_zero", bool)])
_TERM = np.dtype(
    [("step", int), ("sign", int), ("slots", int, 2), ("sources", int, 2), ("delays", int, 2)]
)
"""Each of a term's two factors is either a stored value in a slot, or a source step at a delay."""


@dataclass(frozen=True, eq=False)
class Layout:
    """A program's steps and terms, and the name or value in each slot. Slot 0 holds 1."""

    steps: NDArray[np.void]
    terms: NDArray[np.void]
    slots: list[str | float]

    @classmethod
    def of(cls, program: Program) -> "Layout":
        stored = [i for i, step in enumerate(program.steps) if step.is_stored]
        slot_of = np.zeros(len(program.steps) + 1, int)
        slot_of[stored] = np.arange(1, len(stored) + 1)
        absent = (Operand(_NONE, 0),) * 2
        numbers: list[int] = []
        for index, step in enumerate(program.steps):
            for sign, operands in step.products:
                a, b = (operands + absent)[:2]
                numbers += (index, sign, *a, *b)
        table = np.array(numbers, int).reshape(-1, 6)
        read, terms = table[:, 2::2], np.empty(len(table), _TERM)
        terms["step"], terms["sign"], terms["delays"] = table[:, 0], table[:, 1], table[:, 3::2]
        terms["slots"], terms["sources"] = slot_of[read], np.where(slot_of[read], _NONE, read)
        return cls(_steps(program), terms, [1.0, *(program.steps[i].label for i in stored)])

    def only(self, rows: Sequence[int], kept: Collection[str]) -> "Layout":
        """For some output rows, in rising order, and with all other coefficients at zero."""
        slots = [n if n in kept or not isinstance(n, str) else 0.0 for n in self.slots]
        steps = self.steps.copy()
        terms = self.terms[np.array([n != 0 for n in slots])[self.terms["slots"]].all(axis=1)]
        while True:  # A step that has lost all terms is zero, and so is each term that reads it.
            alive = np.append(~steps["keeps_zero"], True)
            alive[terms["step"]] = True
            if (nonzero := alive[terms["sources"]].all(axis=1)).all():
                break
            terms = terms[nonzero]
        needed = np.append(np.isin(steps["output_row"], rows), True)
        while not needed[read := terms["sources"][needed[terms["step"]]]].all():
            needed[read] = True
        is_result = steps["output_row"] != _NONE
        steps["output_row"][is_result] = np.searchsorted(rows, steps["output_row"][is_result])
        steps["op"][~needed[:-1]] = _NONE
        return Layout(steps, terms[needed[terms["step"]]], slots)

    @cached_property
    def output_rows(self) -> int:
        return self.steps["output_row"][self._runs].max() + 1

    @cached_property
    def size(self) -> int:
        """The floats in the kernel's memory."""
        return self._places.max() + TILE

    @cached_property
    def tables(self) -> list[Samples]:
        """The kernel's `steps`, `reads` and `lines`."""
        steps, terms, places = self.steps, self._weighted, self._places
        reads = np.where(terms["sources"] != _NONE, places[terms["sources"]] - terms["delays"], -1)
        stop = np.bincount(terms["step"], minlength=len(steps)).cumsum()
        products = np.bincount(terms["step"][reads.min(axis=1) >= 0], minlength=len(steps))
        row = np.maximum(steps["input_row"], steps["output_row"])
        table = np.column_stack([steps["op"], places, row, stop - products, stop])[self._runs]
        with_past = zip(places[self._past > 0], self._past[self._past > 0], strict=True)
        lines = [line for place, past in with_past for line in range(place - past, place, LINE)]
        return [np.ascontiguousarray(t, np.int64) for t in (table, -np.sort(-reads), lines)]

    def weights(self, coefficients: Mapping[str, float]) -> list[Samples]:
        """The kernel's `weights` and `biases`."""
        values = np.array([coefficients[n] if isinstance(n, str) else n for n in self.slots])
        weights, offsets = (
            terms["sign"] * values[terms["slots"][:, 0]] * values[terms["slots"][:, 1]]
            for terms in (self._weighted, self._offsets)
        )
        biases = np.bincount(self._offsets["step"], offsets, len(self.steps))[self._runs]
        return [weights.astype(np.float32), biases.astype(np.float32)]

    @cached_property
    def _runs(self) -> NDArray[np.bool_]:
        return self.steps["op"] != _NONE

    @cached_property
    def _past(self) -> Samples:
        """For each step its longest delay, rounded up to whole cache lines."""
        longest = np.zeros(len(self.steps) + 1, int)
        np.maximum.at(longest, self.terms["sources"], self.terms["delays"])
        return -(longest[:-1] // -LINE) * LINE

    @cached_property
    def _places(self) -> Samples:
        """Where each step's tile starts. Results pass through the scratch tile."""
        has_tile = self._runs & (self.steps["output_row"] == _NONE)
        return ((self._past + TILE) * has_tile).cumsum() * has_tile

    @cached_property
    def _offsets(self) -> NDArray[np.void]:
        return self.terms[(self.terms["sources"] == _NONE).all(axis=1)]

    @cached_property
    def _weighted(self) -> NDArray[np.void]:
        """The terms that read signals, by step, and in each those with one signal first."""
        signals = (self.terms["sources"] != _NONE).sum(axis=1)
        order = np.lexsort((signals, self.terms["step"]))
        return self.terms[order[signals[order] > 0]]


def _steps(program: Program) -> NDArray[np.void]:
    inputs, number = lanes(program.inputs), {op: n for n, op in enumerate(OPS)}
    reads = ("read",) if single_precision(program.inputs) is np.float32 else ("read I", "read Q")
    write = "write" if single_precision(program.outputs) is np.float32 else "write I"
    steps = []
    for step in program.steps[: program.results.start]:
        row, part = inputs[int(step.label)] if step.op == "input" else (_NONE, 0)
        op = reads[part] if step.op == "input" else step.op
        steps.append((number.get(op, _NONE), row, _NONE, step.op in KEEP_ZERO))
    for row, port in enumerate(program.outputs):
        for op in ("sum", "write IQ") if port.is_complex else (write,):
            steps.append((number[op], _NONE, row, True))
    return np.array(steps, _STEP)
