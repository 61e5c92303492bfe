"""Whether records call for long-term memory, and for which time constants."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from unbend.captures import Finding
from unbend.graph.ports import State
from unbend.graph.states import SLOWEST, Follower
from unbend.learning.device.stretches import Stretches
from unbend.learning.records import BLOCK, Problem, Record
from unbend.learning.selection.candidates import Choice
from unbend.learning.selection.sampled import Sampled, left
from unbend.learning.task import Task, Template
from unbend.measure.blocks import energy
from unbend.models.model import Model
from unbend.models.wiring import Wiring
from unbend.options import Options
from unbend.signals import Samples

_GLANCED = (State(7, 7), State(10, 10), State(13, 13), State(1, 7), State(1, 10), State(1, 13))
_ATTACKS, _QUICKEST = (0, 1, 2, 3, 5), 6
_GLANCE_ROWS, _GLANCE_LENGTH, _ROWS = 2048, 1 << 19, 4096
_WORTH = 0.6
"""States must leave less than this of a small model's error (2.2 dB). Where they gain less, the
coefficients that they take are better spent on lags."""
_NEGLIGIBLE = 10**-5.8
"""Long-term memory that is weaker than this, beside the signal, is not worth its hardware."""
_NEXT, _MOST = 0.85, 4
"""A further state must gain 0.7 dB. Those that gain less fit the capture's own traffic only."""
_BUDGET_FOR_EACH = 24


class Memory(NamedTuple):
    """States, and whether the device had been under the looped signal or started from rest."""

    states: tuple[State, ...]
    looped: bool = False

    def beside(self, source: Samples) -> Samples:
        """A record's source with a row for each state."""
        return Follower(self.states).beside(source, 1.0, self.looped)

    def added_to(self, task: Task) -> Task:
        if not self.states:
            return task
        template = replace(task.template, wiring=Wiring(self.states))
        task = replace(task, template=template, looped=self.looped)
        return task.on(*(replace(r, source=self.beside(r.source)) for r in task.problem.records))


def memory_findings(task: Task) -> list[Finding]:
    """The states of a task, in words."""
    states = task.template.wiring.states
    kinds = ("peaks held" if state.holds_peaks else "power averaged" for state in states)
    each = (f"{kind} for {2**s.release:,}" for kind, s in zip(kinds, states, strict=True))
    start = "a loop (periodic=True)" if task.looped else "a start from rest"
    text = (
        "The device has long-term memory, which the model follows with states: "
        f"{', '.join(each)} samples. The recording shows {start}."
    )
    return [Finding("long-term memory", "corrected", text)] * bool(states)


def long_memory(
    records: Sequence[Record], model: Choice, template: Template, options: Options
) -> Memory:
    """The states of a model that is refitted, or those that pay in a search."""
    if isinstance(model, Model):
        states = model.wiring.states
        return _better_start(Sampled(records, _ROWS), states) if states else Memory(())
    # A receiver that is too narrow, like the modulator's faults, needs the device's own model.
    plain = template.is_complex and not (template.corrects_iq or options.observation_bandwidth)
    most = min((options.budget or _MOST * _BUDGET_FOR_EACH) // _BUDGET_FOR_EACH, _MOST)
    if not (isinstance(model, str) and options.states and plain and most and _pay(records)):
        return Memory(())
    # Under a few tones a state is only one more function of the waveform, and tells of no memory.
    if Stretches.of(Problem(tuple(records)).thinned(16 * BLOCK).training).has_few_lines:
        return Memory(())
    sampled = Sampled(records, _ROWS)
    # A state that outlasts the capture hardly moves in it, and its weight would be a guess. Peaks
    # show how they are let go only between bursts, of which there must be several.
    length = max(len(record.source) for record in records)
    tried = [
        State(attack, release)
        for release in range(_QUICKEST, SLOWEST + 1)
        for attack in (*_ATTACKS, release)
        if 2**release <= length / (0.9 if attack == release else 3.6)
    ]
    found = (_chosen(sampled, tried, looped, most) for looped in (False, True))
    return min(found, key=lambda pair: pair[0])[1]


def _pay(records: Sequence[Record]) -> bool:
    """Whether a few states explain much of what a small model and a drifting gain leave."""
    glanced = [*map(_shortened, records)]
    sampled = Sampled(glanced, _GLANCE_ROWS)
    times = [
        (r.source[at], at / len(r.source)) for r, at in zip(glanced, sampled.index, strict=True)
    ]
    drift = sampled.rows(np.array([x * t, x * t**2, x * t**3]) for x, t in times)
    rest = left(
        np.vstack([sampled.plain, drift]),
        np.vstack([sampled.target, sampled.state_terms(_GLANCED, False)]),
    )
    before, after = energy(rest[0]), energy(left(rest[1:], rest[0]))
    # With few samples, any terms explain their share of the noise.
    after /= 1 - len(rest) / max(rest.shape[1] - len(sampled.plain), 2 * len(rest))
    return after < _WORTH * before and before - after > _NEGLIGIBLE * energy(sampled.target)


def _shortened(record: Record) -> Record:
    first = max(record.training[0].start - _GLANCE_LENGTH // 2, 0)
    at = slice(first, first + _GLANCE_LENGTH)
    spans = (range(s.start - first, min(s.stop, at.stop) - first) for s in record.training)
    return Record(record.source[at], record.target[at], (*filter(None, spans),), (), record.weight)


def _chosen(sampled: Sampled, tried: list[State], looped: bool, most: int) -> tuple[float, Memory]:
    """States are added one by one while each gains, and exchanged for better ones after each."""
    rest = left(sampled.plain, np.vstack([sampled.state_terms(tried, looped), sampled.target]))
    gram = rest.conj() @ rest.T
    gram += np.diag(1e-7 * gram.diagonal() + 1e-30)

    def error(chosen: list[int]) -> float:
        rows = [*(2 * n + part for n in chosen for part in (0, 1)), -1]
        return abs(np.linalg.cholesky(gram[np.ix_(rows, rows)])[-1, -1]) ** 2

    def grown(chosen: list[int]) -> list[int]:
        return min(([*chosen, n] for n in range(len(tried)) if n not in chosen), key=error)

    chosen: list[int] = []
    while len(chosen) < most:
        more = grown(chosen)
        for _ in more:
            more = grown(more[1:])
        if chosen and error(more) > _NEXT * error(chosen):
            break
        chosen = more
    return error(chosen), Memory(tuple(tried[n] for n in sorted(chosen)), looped)


def _better_start(sampled: Sampled, states: tuple[State, ...]) -> Memory:
    def error(looped: bool) -> float:
        terms = np.vstack([sampled.plain, sampled.state_terms(states, looped)])
        return energy(left(terms, sampled.target))

    return Memory(states, min(False, True, key=error))
