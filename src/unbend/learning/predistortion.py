"""Learning a predistorter from one capture, and predicting what the device then puts out."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from unbend.captures import Aligned, Finding
from unbend.learning.augmentation import augmented
from unbend.learning.device.identification import IRREGULAR, Identified, identify
from unbend.learning.device.inversion import ideal_drive
from unbend.learning.device.model import filtered, passed
from unbend.learning.device.observation import UNSEEN, is_narrow, narrow_finding, stated_band
from unbend.learning.device.stretches import faded
from unbend.learning.direct import backed_off_records, direct_records
from unbend.learning.evaluation.judge import Judge
from unbend.learning.evaluation.prediction import (
    Unforeseen,
    expected,
    in_blocks,
    level_for,
    predicted,
)
from unbend.learning.evaluation.second_opinion import SecondOpinion
from unbend.learning.joint.fitting import remembering
from unbend.learning.joint.pool import Pool
from unbend.learning.result import ALONE, Trace
from unbend.learning.selection.candidates import Choice, broken_limit, candidates
from unbend.learning.selection.search import TOLERANCE_DB, choose
from unbend.learning.solvers.solution import Errors, Progress, Trained
from unbend.learning.solvers.training import enough, train
from unbend.learning.spec.meeting import Met, meet
from unbend.learning.spec.plan import Plan
from unbend.learning.spec.trials import on_model
from unbend.learning.split import Part, Split
from unbend.learning.task import (
    Task,
    Template,
    highest_output,
    is_phase_sensitive,
    operating_point,
    pose,
)
from unbend.measure import TransferCurve, transfer_curve
from unbend.measure.blocks import around_peak, rms
from unbend.measure.matching import best_gain
from unbend.models.model import Model
from unbend.models.mpm import MPM
from unbend.models.spline import Spline
from unbend.models.structure import Structure
from unbend.options import FitOptions
from unbend.signals import Samples

_TEXTBOOK = (
    MPM(range(-1, 2), 7, "all"),
    MPM(range(-2, 4), 5, "all"),
    Spline(range(-1, 2), 2, knots=12, degree=1),
)
"""Plain models that are learned indirectly, as a textbook would, and are always in the running."""
_LIKELY = 0.25
"""The judge's floor is cautious. The device's model is mostly 6 dB better than that."""
_WANTED_SAMPLES, _JUDGED_SAMPLES = 20_480, 12_288


@dataclass(frozen=True, eq=False)
class Predistortion:
    """One capture of a device, or a `pool` of them end to end, and their predistorters."""

    aligned: Aligned
    parts: Split
    template: Template
    options: FitOptions
    plan: Plan | None = None
    pool: Pool | None = None

    def candidates(self, model: Choice, progress: Progress) -> tuple[Task, list[Trained]]:
        """The models to choose from, each with its score."""
        options, x = self.options, self._aim[0] if self.plan else self.aligned.x
        others: list[Samples] = []
        if self.pool and self.pool.memory.states:  # which the device's model does not have
            task = remembering(self._indirect(self.aligned.y), self.pool, model, options)
            return task, candidates(model, task, options, progress)
        if self.pool and self.pool.is_several:
            x, *others = sorted((one.x for one in self.pool.each), key=rms, reverse=True)
        if options.twins is None:
            narrow = options.observation_bandwidth is not None
            options = replace(
                options, twins=narrow or bool(self.plan) or not isinstance(model, Structure)
            )
        if not (options.twins or isinstance(model, str)):
            plain = self._indirect(self.aligned.y)
            return plain, candidates(model, plain, options, progress)
        if not self.template.is_complex:
            # A bias cannot be backed off, and harmonics that a filter removes need no cancelling.
            task = self._indirect(self.aligned.y)
            if options.twins and self._is_one_to_one:
                task = augmented(task, self._gain(task) / self.aligned.gain)
            return task, candidates(model, task, options, progress)
        progress("Modelling the device", 0.0)
        task = plain = self._indirect(self._whole_output)
        wanted = x[around_peak(x, max(_WANTED_SAMPLES, 64 * (options.budget or 0)))]
        if options.twins and self._is_irregular:
            task = augmented(plain, self._gain(plain) / self.aligned.gain)
            task = task.on(*task.problem.records, *backed_off_records(task, self.found, wanted))
        elif options.twins:
            task = plain.on(*direct_records(plain, self.found, wanted, others))
        judge = self._judge(task, wanted[::-1].conj())
        if options.twins and not self._is_irregular:
            task = replace(
                task, problem=replace(task.problem, doubt=_LIKELY * 10 ** (judge.floor_db / 10))
            )
        judged = replace(task, judge=judge, floor_db=judge.floor_db)
        plain, task = self._in_samples(plain), self._in_samples(judged)
        unjudged = replace(task, judge=None, floor_db=plain.floor_db)
        if options.twins and self._is_irregular:
            # Between models that learned the same pairs, those tell more than any guess does.
            found = candidates(model, unjudged, options, progress)
            best = found[choose([len(t.values) for t in found], [t.validation_db for t in found])]
            shift_db = task.judged(best).validation_db - best.validation_db
            found = [replace(t, validation_db=t.validation_db + shift_db) for t in found]
        else:
            found = candidates(model, task, options, progress)
        if isinstance(model, str):
            for structure in _TEXTBOOK:
                equation = task.template.equation(structure)
                untrained = task.template.model(structure, dict.fromkeys(equation.starts(), 0.0))
                if model.lower() in ("auto", structure.family) and not broken_limit(
                    untrained, options
                ):
                    found.append(
                        task.judged(train(equation, enough(plain.problem, 256), options.seed))
                    )
            found.append(task.judged(self._plain_gain(task, wanted)))
        return task, found

    def met(self, task: Task, found: list[Trained]) -> Met:
        """The model with the most power within the plan's spec, as far as the capture tells."""
        assert self.plan is not None
        output = partial(
            expected, conditions=self.template.conditions, found=self.found, others=self._others
        )
        trial = on_model(self.found.device, output, self.plan)
        return meet(self.plan, trial, task, found, highest_output(*self._curve_and_peak))

    def outputs(self, model: Model, x: Samples, y: Samples) -> tuple[Trace, ...]:
        """The device alone as it was recorded, and as predicted at equal power and predistorted."""
        why = UNSEEN if self._is_narrow else None
        return Trace(ALONE, "measured", y, why), *predicted(model, x, self.found, self._others)

    def findings(self) -> list[Finding]:
        """A narrow receiver, if the device has been modelled."""
        if "found" not in vars(self) or not self._is_narrow:
            return []
        assert self.found.device.observed is not None
        return [narrow_finding(self.found.device.observed, self.aligned.sample_rate)]

    @cached_property
    def found(self) -> Identified:
        template, width = self.template, self.options.observation_bandwidth
        observed = stated_band(width, template.conditions, template.is_complex)
        x, y, spans = self.aligned.x, self.aligned.y, self.parts.training + self.parts.validation
        return self._identified(x, y, spans, observed)

    def _identified(
        self, x: Samples, y: Samples, spans: Part, observed: tuple[float, float] | None
    ) -> Identified:
        phase_sensitive = is_phase_sensitive(self.template, self.options)
        return identify(x, y, spans, phase_sensitive=phase_sensitive, observed=observed)

    def _in_samples(self, task: Task) -> Task:
        """The task in the samples that the model runs on."""
        return task

    @cached_property
    def _is_narrow(self) -> bool:
        found = self.found
        return is_narrow(found.device.observed, found.oversampling, self.template.conditions)

    @cached_property
    def _curve_and_peak(self) -> tuple[TransferCurve, float]:
        curve = transfer_curve(self.aligned.x, self._whole_output)
        return curve, operating_point(curve, self.aligned.x, self.options)[1]

    @cached_property
    def _aim(self) -> tuple[Samples, float]:
        assert self.plan is not None
        return self.plan.aim(self.found.device, *self._curve_and_peak)

    @cached_property
    def _whole_output(self) -> Samples:
        """The recording, with what a narrow receiver left out taken from the device's model."""
        y, device = self.aligned.y, self.found.device
        if not (self._is_narrow and (observed := device.observed)):
            return y
        modelled = in_blocks(device, self.aligned.x)
        return modelled + in_blocks(lambda v: filtered(v, passed(observed, len(v))), y - modelled)

    @cached_property
    def _is_irregular(self) -> bool:
        """Whether the recorded pairs themselves are the safer thing to learn from."""
        found = self.found
        if found.irregular < IRREGULAR or found.has_few_lines or self._is_narrow:
            return False
        return self._is_one_to_one

    @cached_property
    def _is_one_to_one(self) -> bool:
        """Whether so few samples lie past a turnover that an output tells its input."""
        curve = transfer_curve(self.aligned.x, self.aligned.y)
        return bool(np.mean(np.abs(self.aligned.x) > curve.input_at_peak) < 0.01)

    @cached_property
    def _others(self) -> list[Callable[[Samples], Samples]]:
        x, y = self.aligned.x, self.aligned.y
        return [SecondOpinion.of(self.found, x, y, self.parts)] if self._is_irregular else []

    def _indirect(self, y: Samples) -> Task:
        """The task of taking the output back to the input."""
        x, options = self.aligned.x, self.options
        curve = transfer_curve(x, y)
        gain, peak = operating_point(curve, x, options)
        limit, counted = None, np.ones(len(x), np.float32)
        if self.plan:
            gain, limit = self._aim[1], float(np.abs(self._aim[0]).max())
            counted *= np.abs(y) <= gain * limit
        template = self.template.at(gain, peak)
        task = pose(
            template,
            y,
            x,
            self.parts,
            source_gain=gain,
            typical=x,
            adjacent_db=options.adjacent_db,
            input_limit=limit,
        )
        if curve.turns_over:
            # Past the turnover, two inputs give one output, and the lower is to be sent.
            counted *= np.abs(x) <= curve.input_at_peak
        if not counted.all():
            task = task.on(replace(task.problem.records[0], counted=counted))
        return self.pool.apart(task) if self.pool else task

    @staticmethod
    def _gain(task: Task) -> float:
        assert task.template.conditions.gain is not None
        return task.template.conditions.gain

    def _judge(self, task: Task, x: Samples) -> Judge:
        x, device = x[around_peak(x, _JUDGED_SAMPLES)], self.found.device
        drive = ideal_drive(device, faded(x) * self._gain(task), task.template.scaling.peak or 0)
        unknown = Unforeseen.of(self.found, drive).total
        # Only the ACLR is in doubt between two opinions, so there it counts nine to one.
        adjacent_db = self.options.adjacent_db + 13 * self._is_irregular
        return Judge(x, task.template.conditions, device, self._others, unknown, adjacent_db)

    def _plain_gain(self, task: Task, x: Samples) -> Trained:
        """The bare device at the same output power."""
        x, device, scaling = faded(x), self.found.device, task.template.scaling
        level = level_for(device, x, self._gain(task) * rms(x))
        gain = (
            level
            / np.sign(best_gain(device(level * x), x))
            * scaling.input_limit
            / scaling.output_scale
        )
        parts = (
            {"x[0].re": gain.real, "x[0].im": gain.imag}
            if task.template.is_complex
            else {"x[0]": gain.real}
        )
        values = {name: float(value) for name, value in parts.items()}
        return Trained(task.template.equation(MPM(1, 1)), values, 0.0, (Errors(0.0, 0.0),))


def is_as_good_bare(found: list[Trained], floor_db: float) -> bool:
    """Whether the plain gain, which comes last, is as good as any model or as can be known.

    Noise gives a linear device's model a distortion as large as its uncertainty, 2 dB of score.
    """
    best_db = min(trained.validation_db for trained in found)
    return found[-1].validation_db < max(best_db + TOLERANCE_DB, floor_db + 2)
