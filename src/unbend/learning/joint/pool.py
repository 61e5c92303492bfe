"""Captures of one port, end to end as if they were one, and the long-term memory that they show."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate, pairwise

import numpy as np

from unbend.captures import Aligned, Finding
from unbend.learning.device.long_memory import Remembering
from unbend.learning.joint.agreement import Offset, agreed, naming
from unbend.learning.records import Record
from unbend.learning.selection.candidates import Choice
from unbend.learning.selection.states import Memory, long_memory
from unbend.learning.split import Part, Split, split
from unbend.learning.task import Task, Template, scaled
from unbend.measure.blocks import peak, rms
from unbend.options import Options
from unbend.signals import Capture


@dataclass(frozen=True, eq=False)
class Pool:
    """Each capture with one delay and phase for all, and each one's parts."""

    each: Sequence[Aligned]
    splits: Sequence[Split]
    memory: Memory

    @classmethod
    def of(
        cls,
        captures: Sequence[Capture],
        align: Callable[[Capture], Aligned],
        reach: int,
        model: Choice,
        template: Template,
        options: Options,
    ) -> "Pool":
        each, splits = [], []
        for number, capture in enumerate(captures, 1):
            with naming(f"Capture {number}" * (len(captures) > 1)):
                each.append(align(capture))
                splits.append(split(each[-1].x, reach))
        if template.conditions.role == "equalizer":
            return cls(each, splits, Memory(()))
        unit = max(peak(one.x) for one in each)
        records = [
            Record(
                scaled(one.x, unit, template.is_complex),
                scaled(one.y, unit * each[0].gain, template.is_complex),
                parts.training,
                weight=(unit * each[0].gain / rms(one.y)) ** 2,
            )
            for one, parts in zip(each, splits, strict=True)
        ]
        # Until they agree, captures would pass the differences between them off as memory.
        richest = max(records, key=lambda record: record.source.std())
        memory = long_memory([richest], model, template, options)
        if len(each) > 1:
            first = int(np.argmax([peak(one.x) for one in each]))
            found = agreed(records, first, memory)
            each = [*map(partial(_moved, first=first), each, found)] if options.align else each
        return cls(each, splits, memory)

    @property
    def is_several(self) -> bool:
        return len(self.each) > 1

    @cached_property
    def stretches(self) -> list[range]:
        """Where each capture lies in `aligned`."""
        return [
            range(*ends) for ends in pairwise(accumulate((len(a.x) for a in self.each), initial=0))
        ]

    @cached_property
    def loudest(self) -> int:
        return int(np.argmax([rms(one.x) for one in self.each])) if self.is_several else 0

    @cached_property
    def aligned(self) -> Aligned:
        if not self.is_several:
            return self.each[0]
        x, y = (np.concatenate([getattr(one, side) for one in self.each]) for side in "xy")
        return replace(self.each[self.loudest], x=x, y=y)

    @cached_property
    def parts(self) -> Split:
        def joined(name: str) -> Part:
            pairs = zip(self.splits, self.stretches, strict=True)
            spans = ((s, at.start) for parts, at in pairs for s in getattr(parts, name))
            return tuple(range(span.start + first, span.stop + first) for span, first in spans)

        guard = min(parts.guard for parts in self.splits)
        return Split(joined("training"), joined("validation"), joined("test"), guard)

    @cached_property
    def device(self) -> Remembering:
        """The model of a device that has long-term memory."""
        pairs = zip(self.each, self.splits, strict=True)
        records = [Record(one.x, one.y, parts.training) for one, parts in pairs]
        return Remembering.of(records, self.parts.training + self.parts.validation, self.memory)

    @property
    def findings(self) -> list[Finding]:
        names = [f"Capture {n}" * self.is_several for n in range(1, len(self.each) + 1)]
        return named_findings(names, [one.findings for one in self.each])

    def apart(self, task: Task) -> Task:
        """A task that was posed on `aligned`, with each capture counting by its relative error."""
        if not self.is_several:
            return task
        (whole,), records = task.problem.records, []
        energies = [len(one.x) * rms(one.x) ** 2 for one in self.each]
        for stretch, parts, own in zip(self.stretches, self.splits, energies, strict=True):
            at, weight = slice(stretch.start, stretch.stop), max(energies) / own
            counted = None if whole.counted is None else whole.counted[at]
            spans = parts.training, parts.validation
            records.append(Record(whole.source[at], whole.target[at], *spans, weight, counted))
        seen = task.template.conditions.with_input(self.each[self.loudest].x)
        return replace(task.on(*records), template=replace(task.template, conditions=seen))


def _moved(aligned: Aligned, offset: Offset, first: int) -> Aligned:
    text = f"Its gain is {offset.gain_db:+.2f} dB from capture {first + 1}'s, which was taken out."
    told = [Finding("gain between captures", "corrected", text)] * (abs(offset.gain_db) > 0.05)
    return replace(aligned, y=offset.undone(aligned.y), findings=(*aligned.findings, *told))


def named_findings(names: Sequence[str], each: Sequence[Sequence[Finding]]) -> list[Finding]:
    """The findings of several recordings. Each is put after its recording's name."""
    return [
        replace(finding, message=f"{name}: {finding.message}") if name else finding
        for name, findings in zip(names, each, strict=True)
        for finding in findings
    ]
