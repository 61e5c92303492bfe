"""Whether records call for long-term memory, and for which time constants."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from unbend.captures import Finding
from unbend.graph.ports import State
from unbend.graph.states import SLOWEST, Follower
from unbend.learning.records import Record
from unbend.learning.regression import Sampled, left, levels
from unbend.learning.selection.candidates import Choice
from unbend.learning.task import Task
from unbend.measure.blocks import energy
from unbend.measure.matching import best_gain
from unbend.measure.tones import is_few_tones
from unbend.models.model import Model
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
_STEP_PLACES, _AS_WELL = 24, 1.5
"""A gain step is sought among so many places, twice. If it leaves no more than so many times the
error that states do, it is the simpler cause."""


class LongTermMemory(NamedTuple):
    """States, and whether the device had been under the looped signal or started from rest."""

    states: tuple[State, ...]
    looped: bool = True

    def with_levels(self, ports: Samples) -> Samples:
        """The rows of the ports' drives, and one for the level of each state."""
        more = levels(ports, self.states, self.looped, slice(None))
        return np.concatenate([ports, more], dtype=ports.dtype) if self.states else ports

    def at_rate(self, factor: float) -> "LongTermMemory":
        """The same time constants, in samples that come `factor` times as fast."""
        shifts = (
            np.clip(np.add(state, round(np.log2(factor))), 0, SLOWEST) for state in self.states
        )
        return self._replace(states=tuple(State(*pair.tolist()) for pair in shifts))

    def added_to(self, task: Task) -> Task:
        if not self.states:
            return task
        wiring = replace(task.template.wiring, states=self.states)
        task = replace(task, template=replace(task.template, wiring=wiring))
        return task.on(
            *(
                replace(r, source=Follower(self.states).beside(r.source, 1.0, self.looped))
                for r in task.problem.records
            )
        )

    def findings(self, model: Model) -> list[Finding]:
        """The states of a model, in words."""
        states = model.wiring.states
        kinds = ("peaks held" if state.holds_peaks else "power averaged" for state in states)
        each = (f"{kind} for {2**s.release:,}" for kind, s in zip(kinds, states, strict=True))
        start = "a loop (periodic=True)" if self.looped else "a start from rest"
        text = (
            "The device has long-term memory, which the model follows with states: "
            f"{', '.join(each)} samples. The recording shows {start}."
        )
        return [Finding("long-term memory", "corrected", text)] * bool(states)


NO_MEMORY = LongTermMemory(())


def long_memory(
    record: Record, model: Choice, options: Options, step: int
) -> tuple[LongTermMemory, list[Finding]]:
    """The states of a model that is refitted, or those that pay in a search.

    The record has a row for each port, and a sample for every `step` of the model's.
    """
    if isinstance(model, Model) and model.wiring.states:
        states = LongTermMemory(model.wiring.states).at_rate(1 / step).states
        return _better_start(Sampled(record, _ROWS), states), []
    each = (options.budget or np.inf) / len(record.source)
    most = int(min(each / _BUDGET_FOR_EACH, _MOST))
    if not (isinstance(model, str) and options.states and most and _pay(record)):
        return NO_MEMORY, []
    # Under a few tones a state is only one more function of the waveform, and tells of no memory.
    if is_few_tones(record.source[0]):
        return NO_MEMORY, []
    # A state that outlasts the capture hardly moves in it, and its weight would be a guess. Peaks
    # show how they are let go only between bursts, of which there must be several.
    sampled, length = Sampled(record, _ROWS), record.source.shape[-1]
    tried = [
        State(attack, release)
        for release in range(_QUICKEST, SLOWEST + 1)
        for attack in (*_ATTACKS, release)
        if 2**release <= length / (0.9 if attack == release else 3.6)
    ]
    found = (_chosen(sampled, tried, looped, most) for looped in (False, True))
    error, memory = min(found, key=lambda pair: pair[0])
    stepped, place = _gain_step(sampled)
    if stepped > _AS_WELL * error:
        return memory, []
    text = (
        f"The output's gain steps near sample {step * place:,}. Turn the receiver's automatic gain "
        "control (AGC) and ranging off, and record again."
    )
    return NO_MEMORY, [Finding("gain step", "warning", text)]


def _pay(record: Record) -> bool:
    """Whether a few states explain much of what a small model and a drifting gain leave."""
    first = max(record.training[0].start - _GLANCE_LENGTH // 2, 0)
    at = slice(first, first + _GLANCE_LENGTH)
    spans = (range(s.start - first, min(s.stop, at.stop) - first) for s in record.training)
    glanced = Record(record.source[:, at], record.target[:, at], (*filter(None, spans),))
    sampled = Sampled(glanced, _GLANCE_ROWS)
    time = sampled.index / glanced.source.shape[-1]
    rest = left(
        np.vstack([sampled.plain, *(sampled.x * time**k for k in (1, 2, 3))]),
        np.vstack([sampled.target, sampled.state_terms(_GLANCED, False)]),
    )
    before, after = energy(rest[0]), energy(left(rest[1:], rest[0]))
    # With few samples, any terms explain their share of the noise.
    after /= 1 - len(rest) / max(rest.shape[1] - len(sampled.plain), 2 * len(rest))
    return after < _WORTH * before and before - after > _NEGLIGIBLE * energy(sampled.target)


def _gain_step(sampled: Sampled) -> tuple[float, int]:
    """What a small model leaves with one step of its gain, and the best place for that."""
    low, high = sampled.index.min(), sampled.index.max()
    rest = left(sampled.plain, sampled.target)
    for _ in range(2):
        places, apart = np.linspace(low, high, _STEP_PLACES, retstep=True)
        steps = left(sampled.plain, (sampled.target - rest) * (sampled.index > places[:, None]))
        errors = [energy(rest - best_gain(rest, step) * step) for step in steps]
        low, high = places[np.argmin(errors)] + np.array([-apart, apart])
    return min(errors), round((low + high) / 2)


def _chosen(
    sampled: Sampled, tried: list[State], looped: bool, most: int
) -> tuple[float, LongTermMemory]:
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
    return error(chosen), LongTermMemory(tuple(tried[n] for n in sorted(chosen)), looped)


def _better_start(sampled: Sampled, states: tuple[State, ...]) -> LongTermMemory:
    def error(looped: bool) -> float:
        terms = np.vstack([sampled.plain, sampled.state_terms(states, looped)])
        return energy(left(terms, sampled.target))

    return LongTermMemory(states, min(False, True, key=error))
