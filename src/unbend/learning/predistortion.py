"""The one way in which a predistorter is learned.

    data set -> amplifier model -> operating point -> targets -> search -> score

`fit` runs it once. `linearize` runs it on a data set that grows, and measures the targets.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from unbend.learning.amplifier.estimation import estimated, refitted
from unbend.learning.amplifier.identification import AmplifierEstimate
from unbend.learning.data_set import DataSet
from unbend.learning.evaluation.prediction import PredictionError, noise
from unbend.learning.evaluation.score import Score
from unbend.learning.operating_point import OperatingPoint, operating_point
from unbend.learning.pairs import Pair
from unbend.learning.records import Record
from unbend.learning.selection.candidates import Choice, candidates
from unbend.learning.selection.choosing import plain_gain
from unbend.learning.solvers.solution import Progress, Trained
from unbend.learning.spec.plan import Plan
from unbend.learning.targets import Target, backwards, computed_records, measured_records
from unbend.learning.task import HEADROOM, Task, Template, pose
from unbend.measure.blocks import around_peak
from unbend.measure.loops import faded
from unbend.models.model import Model
from unbend.options import Options
from unbend.signals import Samples

_WANTED_SAMPLES, _SCORED_SAMPLES, _TRAFFIC_SAMPLES = 20_480, 12_288, 1 << 17
"""States need the longest excerpt, in which the power changes."""
_CURVE_SAMPLES = 1 << 17
_WORTH_DOUBLING_DB = 0.75
"""Of a gain on computed targets, only a part is there on the device."""
_LIKELY = 0.25
"""A prediction is cautious. The amplifier's model is mostly 6 dB better than it says."""

Candidates = tuple[Task, list[Trained]]
"""The models to choose from, each with its score, and what they were trained for."""


@dataclass(frozen=True, eq=False)
class Predistortion:
    """Each stage is worked out when it is first needed.

    Args:
        wanted: The signals to linearize. The first sets the channel and is scored on.
        plan: That of the search for a spec, if there is one.
        from_files: Whether the drives may be filtered copies of what was played.
        earlier: The same with fewer pairs, whose operating point is kept.
    """

    data: DataSet
    wanted: Sequence[Samples]
    model: Choice
    template: Template
    options: Options
    plan: Plan | None
    progress: Progress
    from_files: bool = True
    earlier: "Predistortion | None" = None

    def refitted(self, *pairs: Pair) -> "Predistortion":
        return replace(
            self, data=replace(self.data, pairs=[*self.data.pairs, *pairs]), earlier=self
        )

    @cached_property
    def estimate(self) -> AmplifierEstimate:
        if self.earlier:
            return refitted(self.earlier.estimate, self.data, self.template, self.options)
        return estimated(self.data, self.model, self.template, self.options, self.from_files)

    @cached_property
    def point(self) -> OperatingPoint:
        """The default or the given operating point. With a spec, `aim` moves its gain."""
        if self.earlier:
            return self.earlier.point
        data, template, layout = self.data, self.template, self.data.layout
        if data.is_plain:
            x, y = data.sampled(_CURVE_SAMPLES)
        else:  # A curve of the recordings would miss a part of the output, or what moves it.
            drive = max((pair.x for pair in data.pairs), key=template.peak_of)
            drive = drive[..., around_peak(drive, layout.step * _CURVE_SAMPLES)]
            x, y = (layout.inward(s) * layout.unit for s in (drive, self.estimate.amplifier(drive)))
        loudest = max(self.wanted, key=template.peak_of)
        wanted = layout.radio.down(loudest) if layout.radio else loudest
        # A passband signal's envelope may peak between two of its samples.
        highest = min(map(template.peak_of, (wanted, loudest)))
        if self.from_files:
            highest = min(highest, max(template.peak_of(pair.x) for pair in data.pairs))
        return operating_point(x, y, wanted, highest, template, self.options)

    @cached_property
    def aim(self) -> tuple[list[Samples], float]:
        """The signals to learn for, after any crest-factor reduction, and their gain."""
        if self.earlier:
            return self.earlier.aim
        if self.plan is None:
            return [*self.wanted], self.point.gain
        return self.plan.aim(self.estimate.amplifier, self.point, self.template.levels)

    def direct(self, gain: float, measured: Sequence[Target] = ()) -> Candidates:
        """Direct learning, of the drives that a loop `measured` or the amplifier's model needs."""
        estimate, signals = self.estimate, [*map(self._excerpt, self.aim[0])]
        task = self._posed(self._corrective, self.data.pairs, gain)
        score = self._score(task.template, signals[0], measured)
        if measured:
            samples = sum(len(span) for target in measured for span in target.parts.training)
            task = replace(task, independent_samples=samples)
            task = task.on(*measured_records(task, estimate, measured))
        else:
            task = replace(task, worth_db=_WORTH_DOUBLING_DB)
            task = task.on(*computed_records(task, estimate, signals))
        return self._searched(task, self.model, score)

    def indirect(
        self, gain: float, pairs: Sequence[Pair], like: Model | None = None, modelled: bool = True
    ) -> Candidates:
        """Indirect learning (ILA), from each output back to its drive.

        Args:
            like: A model to refit, in place of the one that was asked for.
            modelled: Whether the amplifier's model scores, and adds what the recordings lack.
        """
        if modelled and (self.data.is_narrow or self.estimate.has_transmitter_faults):
            pairs = [*map(self._whole, pairs)]
        task = self._posed(self._corrective if modelled else self.template, pairs, gain)
        # Past a turnover, two drives give one output, and the lower is to be sent.
        curve = self.point.curve
        highest = curve.input_at_peak if curve.turns_over else np.inf

        def within_range(record: Record, pair: Pair) -> Record:
            counted = np.atleast_2d((abs(record.source) <= 1) & (abs(pair.x) <= highest)).all(0)
            return (
                record
                if counted.all()
                else replace(record, counted=np.asarray(counted, np.float32))
            )

        if self.plan or curve.turns_over or not self.from_files:
            task = task.on(*map(within_range, task.problem.records, pairs))
        score = self._score(task.template, self._excerpt(self.aim[0][0])) if modelled else None
        return self._searched(task, like or self.model, score)

    @property
    def _corrective(self) -> Template:
        """With terms for the transmitter's I/Q impairments, which a refitted model cannot gain."""
        if self.estimate.has_transmitter_faults and not isinstance(self.model, Model):
            return replace(self.template, corrects_iq=True)
        return self.template

    def _posed(self, template: Template, pairs: Sequence[Pair], gain: float) -> Task:
        limit = None
        if self.plan:
            limit = template.peak_of(self.aim[0][0])
        elif not self.from_files:
            limit = HEADROOM["predistorter"] * max(map(template.peak_of, self.wanted))
        return pose(
            template.at(gain, self.point.peak),
            [(pair.y, pair.x, pair.parts) for pair in pairs],
            source_gain=gain,
            typical=self.wanted[0],
            adjacent_db=self.options.adjacent_db,
            input_limit=limit,
        )

    def _searched(self, task: Task, model: Choice, score: Score | None) -> Candidates:
        """A search ends its candidates with a plain gain."""
        layout = self.estimate.amplifier.layout if score else self.data.layout
        if score:
            task = replace(task, score=score, floor_db=score.floor_db, enough_db=score.enough_db)
        with_states = layout.memory.at_rate(layout.step).added_to(task)
        found = candidates(model, with_states, self.options, self.progress)
        if isinstance(model, str):
            found.append(task.scored(plain_gain(task)))
        return with_states, found

    def _whole(self, pair: Pair) -> Pair:
        amplifier = self.estimate.amplifier
        output = amplifier(pair.x)
        return replace(pair, y=output + self.estimate.missed(pair.y, output))

    def _excerpt(self, x: Samples) -> Samples:
        layout = self.estimate.amplifier.layout
        count = max(_WANTED_SAMPLES, 64 * (self.options.budget or 0) // len(layout.neighbours))
        count = _TRAFFIC_SAMPLES if layout.memory.states else count
        return x[..., around_peak(x, layout.step * count)]

    def _score(self, template: Template, x: Samples, measured: Sequence[Target] = ()) -> Score:
        amplifier, layout = self.estimate.amplifier, self.estimate.amplifier.layout
        common = (
            amplifier,
            template.conditions,
            self.data.pairs[0].channels,
            self.options.adjacent_db,
        )
        if measured:
            x, drive, parts = measured[0]
            return Score(*common, x, parts.validation, template.gain * x - amplifier(drive))
        if not layout.memory.states:
            x = x[..., around_peak(x, layout.step * _SCORED_SAMPLES)]
        x = backwards(x)
        drive = amplifier.drive_for(template.gain * faded(x), template.peaks)
        error = PredictionError.of(self.estimate, drive)
        further = error.likely + _LIKELY * (error.cautious - error.likely)
        unknown = noise(self.estimate, error.likely, x), noise(self.estimate, further, x)
        return Score(*common, x, unknown=unknown)
