"""A program as the tables that the compiled kernel reads.

The kernel's memory holds one tile of samples for each step, with as many cache lines of its past
before it as its readers need. So the value `d` samples ago lies at the step's place minus `d`:

    | scratch tile | past of a | tile of a | tile of b | past of c | tile of c | ...
    0                          ^ place of a

A term is a stored weight times up to two signals. Terms with no signal add up to the step's bias.
A sum starts with that, takes its terms of one signal by delay and then by source, and ends with
those of two signals.

Loads bound the kernel's speed. So two neighbouring steps that weigh the same signals, such as I and
Q of a filter or two neurons, form a pair and load each signal once.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from unbend.graph.expression import KEEP_ZERO
from unbend.graph.kernel import LINE, OPS, TILE
from unbend.graph.ports import lanes, single_precision
from unbend.graph.program import Operand, Program
from unbend.signals import Samples

Numbers = NDArray[np.int64]

_NONE = -1
"""No op, row or step. As an index it picks a spare last entry, which arrays by step are given."""
_OP, _INPUT_ROW, _OUTPUT_ROW, _KEEPS_ZERO = range(4)
"""The rows of `Layout.steps`."""
_STEP, _SIGN, _SLOTS, _SOURCES, _DELAYS = 0, 1, slice(2, 4), slice(4, 6), slice(6, 8)
"""The rows of `Layout.terms`. Each factor is a stored value's slot, or a source step at a delay."""


class _Reads(NamedTuple):
    """The kernel's reads in order, and for each term where in the weights it counts."""

    places: Numbers
    ends: Numbers
    weight_of: Numbers


@dataclass(frozen=True, eq=False)
class Layout:
    """A column for each step and each term, and the name or value in each slot. Slot 0 holds 1."""

    steps: Numbers
    terms: Numbers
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
        table = np.array(numbers, int).reshape(-1, 6).T
        read = table[2::2]
        terms = [table[:2], slot_of[read], np.where(slot_of[read], _NONE, read), table[3::2]]
        slots = [1.0, *(program.steps[i].label for i in stored)]
        return cls(_steps(program), np.vstack(terms), slots)

    def only(self, rows: Sequence[int], kept: Collection[str], stride: int = 1) -> "Layout":
        """For some output rows, in rising order, and with all other coefficients at zero.

        With a `stride`, the outputs are those of every `stride`th sample. Each input row then
        becomes `stride` rows, its phases, and a step runs only in the phases that are needed.
        """
        slots = [n if n in kept or not isinstance(n, str) else 0.0 for n in self.slots]
        first, second = np.array([n != 0 for n in slots])[self.terms[_SLOTS]]
        terms = self.terms.compress(first & second, axis=1)
        while True:  # A step that has lost all terms is zero, and so is each term that reads it.
            alive = np.append(self.steps[_KEEPS_ZERO] == 0, True)
            alive[terms[_STEP]] = True
            if (nonzero := np.logical_and(*alive[terms[_SOURCES]])).all():
                break
            terms = terms.compress(nonzero, axis=1)

        # From here on, a step's phases are neighbouring steps.
        needed = np.zeros((self.steps.shape[1] + 1, stride), bool)
        needed[:-1, 0] = np.isin(self.steps[_OUTPUT_ROW], rows)
        fresh, found = needed.copy(), []
        while fresh.any():
            chosen, phase = np.nonzero(fresh.take(terms[_STEP], axis=0))
            part = terms.take(chosen, axis=1)
            ahead, source_phase = np.divmod(phase - part[_DELAYS], stride)
            part[_STEP], part[_DELAYS] = part[_STEP] * stride + phase, -ahead
            sources = part[_SOURCES]
            part[_SOURCES] = np.where(sources == _NONE, _NONE, sources * stride + source_phase)
            found.append(part)
            fresh = np.zeros_like(needed)
            fresh.flat[part[_SOURCES]] = True
            fresh &= ~needed
            needed |= fresh
        (index, phase), place = np.nonzero(needed[:-1]), np.append(needed[:-1].cumsum() - 1, _NONE)
        steps, terms = self.steps.take(index, axis=1), np.hstack(found)
        is_input, is_result = steps[[_INPUT_ROW, _OUTPUT_ROW]] != _NONE
        steps[_INPUT_ROW, is_input] = (steps[_INPUT_ROW] * stride + phase)[is_input]
        steps[_OUTPUT_ROW, is_result] = np.searchsorted(rows, steps[_OUTPUT_ROW, is_result])
        terms[_STEP], terms[_SOURCES] = place[terms[_STEP]], place[terms[_SOURCES]]
        return Layout(steps, terms, slots)

    @cached_property
    def output_rows(self) -> int:
        return int(self.steps[_OUTPUT_ROW].max()) + 1

    @cached_property
    def size(self) -> int:
        """The floats in the kernel's memory."""
        return int(self._places.max()) + TILE

    @cached_property
    def tables(self) -> list[Samples]:
        """The kernel's `steps`, `reads` and `lines`."""
        steps, places, past = self.steps, self._places, self._past
        row = np.maximum(steps[_INPUT_ROW], steps[_OUTPUT_ROW])
        table = np.column_stack([steps[_OP], places, row, self._reads.ends])[self._runs]
        with_past = zip(places[past > 0].tolist(), past[past > 0].tolist(), strict=True)
        lines = [*chain(*(range(place - past, place, LINE) for place, past in with_past))]
        return [np.ascontiguousarray(t, np.int64) for t in (table, self._reads.places, lines)]

    def weights(self, coefficients: Mapping[str, float]) -> list[Samples]:
        """The kernel's `weights` and `biases`."""
        values = np.array([coefficients[n] if isinstance(n, str) else n for n in self.slots])
        first, second = values[self.terms[_SLOTS]]
        size = self._reads.places.size
        both = np.bincount(
            self._reads.weight_of, self.terms[_SIGN] * first * second, size + len(self._runs)
        ).astype(np.float32)
        return [both[:size], np.append(both[size:][self._runs], np.float32(0))]

    @cached_property
    def _runs(self) -> NDArray[np.bool_]:
        return self.steps[_OP] != _NONE

    @cached_property
    def _past(self) -> Numbers:
        """For each step its longest delay, rounded up to whole cache lines."""
        longest = np.zeros(len(self._runs) + 1, int)
        np.maximum.at(longest, self.terms[_SOURCES].ravel(), self.terms[_DELAYS].ravel())
        return -(longest[:-1] // -LINE) * LINE

    @cached_property
    def _places(self) -> Numbers:
        """Where each step's tile starts. Results pass through the scratch tile."""
        has_tile = self._runs & (self.steps[_OUTPUT_ROW] == _NONE)
        return ((self._past + TILE) * has_tile).cumsum() * has_tile

    @cached_property
    def _reads(self) -> _Reads:
        step, sources, delays = self.terms[_STEP], self.terms[_SOURCES], self.terms[_DELAYS]
        count, signals = len(self._runs), np.add(*(sources != _NONE), dtype=int)
        source, delay, single = np.maximum(*sources), np.maximum(*delays), signals == 1
        signal, span = delay * count + source, max(int(delay.max(initial=0) + 1) * count, len(step))
        leader = self._leaders(step[single], source[single], signal[single], span)
        is_paired = np.bincount(leader, minlength=count) > 1
        owner = np.where(single, leader[step], step)
        # Each step has three kinds of read in turn: a pair's, its own of one signal, those of two.
        group = 3 * owner + np.where(single, 1 - is_paired[owner], 2)
        keys = group * span + np.where(single, signal, np.arange(len(step)))
        (reading,) = np.nonzero(signals)
        _, first, number = np.unique(keys[reading], return_index=True, return_inverse=True)
        first = reading[first]
        places = np.where(sources != _NONE, self._places[sources] - delays, _NONE)[:, first]
        weight_of = 2 * len(first) + step
        weight_of[reading] = 2 * number + (owner != step)[reading]
        ends = np.bincount(group[first], minlength=3 * count).cumsum().reshape(count, 3)
        return _Reads(np.column_stack([np.maximum(*places), np.minimum(*places)]), ends, weight_of)

    def _leaders(self, step: Numbers, source: Numbers, signal: Numbers, span: int) -> Numbers:
        """For each step the first of its pair, or itself, given the terms of one signal."""
        (running,), turn = np.nonzero(self._runs), self._runs.cumsum() - 1
        keys = np.sort(turn[step] * span + signal)
        follows = keys.take(np.searchsorted(keys, keys + span), mode="clip") if len(keys) else keys
        shared = np.bincount(keys[follows == keys + span] // span, minlength=len(running))
        own = np.bincount(turn[step], minlength=len(running) + 1)
        # A signal that only one of the two reads costs the other a multiplication by zero.
        gain = 4 * shared - own[:-1] - own[1:]
        gain[turn[source[turn[source] + 1 == turn[step]]]] = 0
        leader, taken = np.arange(len(self._runs)), set()
        for n in np.argsort(-gain, kind="stable")[: np.count_nonzero(gain > 0)].tolist():
            if not (n in taken or n + 1 in taken):
                taken |= {n, n + 1}
                leader[running[n + 1]] = running[n]
        return leader


def _steps(program: Program) -> Numbers:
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
    return np.array(steps, int).T.copy()
