"""All that is known of a device: aligned captures, and what they have in common."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from unbend.captures import Finding
from unbend.learning.agreement import agreed
from unbend.learning.amplifier.layout import Layout
from unbend.learning.couplings import alike_findings, neighbours
from unbend.learning.narrow_feedback import (
    Edges,
    is_narrow,
    narrow_finding,
    observed_band,
    stated_band,
)
from unbend.learning.pairs import Pair, named_findings, port_names
from unbend.learning.records import Problem, Record
from unbend.learning.request import learned_band
from unbend.learning.selection.candidates import Choice
from unbend.learning.selection.states import long_memory
from unbend.learning.task import Template
from unbend.measure.blocks import peak
from unbend.measure.loops import faded
from unbend.measure.matching import best_gain
from unbend.measure.occupancy import in_band
from unbend.measure.tones import is_few_tones
from unbend.options import Options
from unbend.signals import Samples

_SAMPLED = 1 << 15
"""Samples that show a gain, a curve or a receiver's edge well enough."""


@dataclass(frozen=True, eq=False)
class DataSet:
    """Pairs with one delay, gain and phase. The first is of the signal that is learned for.

    Args:
        observed: For each port, the edges of a receiver that is too narrow, in the layout's units.
    """

    pairs: Sequence[Pair]
    layout: Layout
    observed: Sequence[Edges | None] = (None,)
    findings: Sequence[Finding] = ()

    @classmethod
    def of(cls, pairs: Sequence[Pair], model: Choice, template: Template, options: Options) -> Self:
        """With the long-term memory and the receiver that the pairs show."""
        radio, first = learned_band(model, template), pairs[0]
        pairs = [replace(p, y=radio.in_phase(p.y, p.x)) for p in pairs] if radio else pairs
        x, y = _sampled([Record(first.x, pairs[0].y, first.parts.training)], _SAMPLED)
        layout = Layout(max(peak(one.x) for one in pairs), abs(best_gain(y, x)), radio)
        data = cls(pairs, layout)
        if template.conditions.role == "equalizer":
            return data
        records = data.records
        # Until they agree, captures would pass the differences between them off as memory.
        memory, findings = long_memory(records[0], model, options, layout.step)
        coupled = neighbours(records[0], options.ports)
        layout = replace(layout, memory=memory, kind=options.ports, neighbours=coupled)
        if len(pairs) > 1:
            pairs = agreed(pairs, records, layout, move=options.align)
        findings += alike_findings(first.x, options.ports)
        if template.conditions.role == "behavioral":
            return cls(pairs, layout, findings=findings)
        observed, narrow = _receivers(data, template, options)
        return cls(pairs, layout, observed, (*findings, *narrow))

    @cached_property
    def records(self) -> list[Record]:
        """From drives to outputs in the layout's units. All but the test part is for training."""
        layout = self.layout
        return [
            Record(
                layout.inward(pair.x),
                layout.inward(pair.y, layout.gain),
                layout.spans(pair.parts.training + pair.parts.validation),
            )
            for pair in self.pairs
        ]

    @cached_property
    def in_band(self) -> Samples:
        """The first record's source, without what a probe or a predistorter has put around it."""
        source = self.records[0].source
        return source if self.pairs[0].kind == "plain" else in_band(source)

    def sampled(self, most: int) -> tuple[Samples, Samples]:
        """Rows of drives and outputs, as envelopes in the captures' units, with the peaks."""
        x, y = _sampled(self.records, most)
        return x * self.layout.unit, y * (self.layout.unit * self.layout.gain)

    @property
    def is_narrow(self) -> bool:
        return any(self.observed)

    @property
    def is_plain(self) -> bool:
        """Whether the recorded pairs show all that there is to the device."""
        layout = self.layout
        return not (self.is_narrow or layout.radio or layout.kind or layout.memory.states)

    @property
    def every_finding(self) -> list[Finding]:
        pairs = sorted(self.pairs, key=lambda pair: pair.number)
        each = named_findings([pair.name for pair in pairs], [pair.findings for pair in pairs])
        return [*each, *self.findings]


def _sampled(records: Sequence[Record], most: int) -> tuple[Samples, Samples]:
    spans = Problem(tuple(records)).thinned(most).training
    x, y = (np.hstack([s.of(getattr(s.record, n)) for s in spans]) for n in ("source", "target"))
    return x, y


def _receivers(
    data: DataSet, template: Template, options: Options
) -> tuple[list[Edges | None], list[Finding]]:
    """Each port's edges if its receiver is too narrow, and those in words."""
    record, rate, radio = data.records[0], template.conditions.sample_rate, data.layout.radio
    centre, step = (radio.carrier, radio.step) if radio else (0.0, 1)
    # The seams between stretches would look like a receiver that passes everything.
    spans = Problem((record,)).thinned(_SAMPLED).training
    x, y, signals = (
        np.hstack([faded(span.of(samples)) for span in spans]).astype(
            np.result_type(samples, float)
        )
        for samples in (record.source, record.target, data.in_band)
    )
    # Under a few tones, a product that happens to vanish would pass for an edge.
    has_few_lines = is_few_tones(data.in_band[0])
    observed: list[Edges | None] = []
    findings = []
    for drive, output, signal, channel in zip(x, y, signals, data.pairs[0].channels, strict=True):
        stated = stated_band(options.observation_bandwidth, rate, channel, np.iscomplexobj(x))
        found = None if stated or has_few_lines else observed_band(drive, output, signal)
        edges = stated or (found and (centre + found[0] / step, centre + found[1] / step))
        if edges and is_narrow(edges, signal, rate or 1.0, channel):
            observed.append(((edges[0] - centre) * step, (edges[1] - centre) * step))
            findings.append([narrow_finding(edges, rate)])
        else:
            observed.append(None)
            findings.append([])
    return observed, named_findings(port_names(len(x)), findings)
