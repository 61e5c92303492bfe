"""Further wanted signals in a closed loop, such as the same one at other powers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from unbend.captures.sync.stimulus import shortest_period
from unbend.errors import UnbendError
from unbend.learning.joint.agreement import offsets
from unbend.learning.joint.evidence import together
from unbend.learning.loop.bench import Bench
from unbend.learning.loop.ilc import Guide, ideal_drive
from unbend.learning.loop.ramp import level_for
from unbend.learning.loop.verification import evidence
from unbend.learning.records import length
from unbend.learning.result import Evidence
from unbend.learning.selection.states import Memory
from unbend.learning.split import Split, split
from unbend.learning.task import Task
from unbend.measure import TransferCurve
from unbend.measure.blocks import energy, peak
from unbend.models.model import Model
from unbend.options import FEWEST_MEASUREMENTS, LoopOptions
from unbend.signals import Capture, Channel, Samples

_FEWEST_ROUNDS, _MOST_ROUNDS, _CHECKS = 2, 4, 2
"""For each further signal: to learn its drive, and to measure it with the model and without."""


@dataclass(frozen=True, eq=False)
class Others:
    """The wanted signals besides number `first`, which has the highest peak and sets the gain."""

    signals: list[Samples]
    splits: list[Split]
    first: int
    channels: Sequence[Channel | None]
    rounds: int

    @classmethod
    def of(
        cls, wanted: Sequence[Capture], channels: Sequence[Channel | None], options: LoopOptions
    ) -> "Others":
        first = int(np.argmax([peak(one.x) for one in wanted]))
        signals = [one.x for number, one in enumerate(wanted) if number != first]
        spare = (options.measurements - FEWEST_MEASUREMENTS) // max(len(signals), 1) - _CHECKS
        if signals and spare < _FEWEST_ROUNDS:
            least = FEWEST_MEASUREMENTS + len(signals) * (_FEWEST_ROUNDS + _CHECKS)
            raise UnbendError(f"{len(wanted)} signals take {least} measurements. Allow that many.")
        if signals and options.method != "ilc":
            raise UnbendError("Several signals are learned by ILC. Leave the method out.")
        splits = [split(x[: shortest_period(x)]) for x in signals]
        # The first signal's drive is the hardest to find, so it keeps half of what is spare.
        rounds = int(np.clip(spare // 2, _FEWEST_ROUNDS, _MOST_ROUNDS))
        return cls(signals, splits, first, channels, rounds)

    @property
    def checks(self) -> int:
        """The measurements that `measured` takes."""
        return _CHECKS * len(self.signals)

    @property
    def measurements(self) -> int:
        return self.checks + self.rounds * len(self.signals)

    def drives(self, bench: Bench, gain: float, guide: Guide) -> list[Samples]:
        return [ideal_drive(bench, x, gain, guide, bench.left - self.rounds) for x in self.signals]

    def added_to(self, task: Task, drives: list[Samples], memory: Memory, move: bool) -> Task:
        """The task with each signal and its drive, counting by its own relative error."""
        if not drives:
            return task
        own, records = task.problem.records[0], []
        for x, drive, parts in zip(self.signals, drives, self.splits, strict=True):
            record = task.template.record(x, drive, parts.training, parts.validation)
            records.append(replace(record, weight=energy(own.target) / energy(record.target)))
        if move:
            pairs = zip(records, offsets([own, *records], 0, memory)[1:], strict=True)
            records = [replace(r, target=offset.undone(r.target)) for r, offset in pairs]
        task = task.on(*task.problem.records, *records)
        return replace(task, independent_samples=length(task.problem.training))

    def measured(
        self, bench: Bench, model: Model, curve: TransferCurve, looped: bool
    ) -> list[Evidence]:
        """Each signal through the model, and bare at the same power."""
        made: list[Evidence] = []
        for x, parts in zip(self.signals, self.splits, strict=True):
            keep = self.checks - _CHECKS * len(made)
            drive = model.limited(x, periodic=looped)
            linearized = bench.measure(drive, x, "checking another signal", keep - 1)
            bare = level_for(curve, x, linearized.level) * x
            equal = bench.measure(bare, x, "alone, at equal power", keep - 2)
            found = evidence(parts, equal, equal, linearized, None)
            made.append(replace(found, traces=found.traces[1:]))
        return made

    def beside(self, own: Evidence, measured: list[Evidence]) -> Evidence:
        each = [*measured[: self.first], own, *measured[self.first :]]
        return together(each, "Signal", self.channels, self.first)
