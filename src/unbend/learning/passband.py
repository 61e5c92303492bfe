"""A predistorter of real passband samples, learned through the device's complex envelope.

A long fiber gives each harmonic a phase of its own, so the whole output is no function of the input
that a short model could hold. But only the radio band counts, and there the link is an amplifier.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from unbend.captures import Aligned
from unbend.learning.device.identification import Identified, identify
from unbend.learning.joint.pool import Pool
from unbend.learning.predistortion import Predistortion
from unbend.learning.records import Problem, Record
from unbend.learning.result import Trace
from unbend.learning.selection.candidates import Choice
from unbend.learning.spec.plan import Plan
from unbend.learning.split import Part, Split, split
from unbend.learning.task import Task, Template, emphasis
from unbend.measure.blocks import peak
from unbend.measure.matching import best_gain
from unbend.measure.radio import RadioBand
from unbend.models.ann import ANN
from unbend.models.model import Model
from unbend.options import FitOptions
from unbend.signals import Samples


@dataclass(frozen=True, eq=False)
class _OnEnvelopes(Model):
    """A `real` model, as the envelope's device sees it."""

    real: Model = field(kw_only=True)
    band: RadioBand = field(kw_only=True)
    is_complex = True

    def limited(self, x: Samples, *, periodic: bool = False) -> Samples:
        samples = self.band.up(x, len(x) * self.band.step)
        return self.band.down(self.real.limited(samples, periodic=periodic))


@dataclass(frozen=True, eq=False)
class PassbandPredistortion(Predistortion):
    """The predistortion of the envelope, whose models are made of the `real` samples."""

    real: Predistortion = field(kw_only=True)
    band: RadioBand = field(kw_only=True)
    # Fading tilts the recorded output, so that it is a poor stand-in for the wanted signal.
    _is_irregular = False

    @classmethod
    def of(
        cls,
        aligned: Aligned,
        parts: Split,
        template: Template,
        options: FitOptions,
        band: RadioBand,
    ) -> Self:
        x, y, conditions = band.down(aligned.x), band.down(aligned.y), template.conditions
        gain = best_gain(y, x)
        assert conditions.channel is not None
        rate = (conditions.sample_rate or 1.0) / band.step
        conditions = replace(
            conditions, sample_rate=rate, channel=replace(conditions.channel, centre=0.0)
        )
        receiver = replace(aligned.receiver, gain=abs(gain))
        envelope = replace(
            aligned, x=x, y=y * (abs(gain) / gain), sample_rate=rate, receiver=receiver
        )
        return cls(
            envelope,
            split(x),
            replace(template, is_complex=True, corrects_iq=False, conditions=conditions),
            replace(options, twins=True),
            real=Predistortion(aligned, parts, template, options),
            band=band,
        )

    def outputs(self, model: Model, x: Samples, y: Samples) -> tuple[Trace, ...]:
        alone, *predicted = super().outputs(self._on_envelopes(model), self.band.down(x), y)
        return alone, *(replace(t, samples=self.band.up(t.samples, len(x))) for t in predicted)

    def _identified(
        self, x: Samples, y: Samples, spans: Part, observed: tuple[float, float] | None
    ) -> Identified:
        # No term in the envelope's phase, which depends on where the recording happens to begin.
        # And a slope across the band is the fiber's fading, not a narrow receiver.
        return identify(x, y, spans, observed=observed or (-1.0, 1.0))

    def _in_samples(self, task: Task) -> Task:
        real, scaling = self.real, task.template.scaling
        conditions = replace(real.template.conditions, gain=task.template.conditions.gain)
        if real.options.peak is None and scaling.peak is not None:
            # An envelope may peak between two samples.
            scaling = replace(scaling, peak=min(scaling.peak, peak(real.aligned.x)))
        template = replace(
            real.template, conditions=conditions.with_input(real.aligned.x), scaling=scaling
        )
        records = tuple(map(self._up, task.problem.records))
        problem = Problem(records, emphasis(real.options.adjacent_db, conditions, False))
        samples, judge = 2 * task.independent_samples, task.judge
        task = Task(template, problem, real.parts.guard, samples, floor_db=task.floor_db)
        return (
            replace(task, judge=lambda model: judge(self._on_envelopes(model))) if judge else task
        )

    def _up(self, record: Record) -> Record:
        step = self.band.step
        source, target = (
            self.band.up(s, len(s) * step).astype(np.float32)
            for s in (record.source, record.target)
        )
        training, validation = (
            tuple(range(span.start * step, span.stop * step) for span in part)
            for part in (record.training, record.validation)
        )
        counted = None if record.counted is None else record.counted.repeat(step)
        return Record(source, target, training, validation, record.weight, counted)

    def _on_envelopes(self, model: Model) -> Model:
        conditions = replace(self.template.conditions, gain=model.gain)
        return _OnEnvelopes(model.network, model.scaling, conditions, real=model, band=self.band)


def learned_band(model: Choice, template: Template) -> RadioBand | None:
    """The band that a predistorter learns. A function of one sample cannot keep to one."""
    named = isinstance(model, str) and model.lower() == ANN.family
    if named or isinstance(getattr(model, "structure", model), ANN):
        return None
    return template.conditions.radio_band(template.is_complex)


def predistortion_of(
    model: Choice, pool: Pool, template: Template, options: FitOptions, plan: Plan | None
) -> Predistortion:
    """Through a passband signal's envelope, unless plain indirect learning is asked for."""
    band = learned_band(model, template)
    if band is None or plan or options.twins is False or pool.is_several:
        return Predistortion(pool.aligned, pool.parts, template, options, plan, pool)
    return PassbandPredistortion.of(pool.aligned, pool.parts, template, options, band)
