"""What is learned in each role: from which signal to which, at what gain, within what limits."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from unbend.captures import Receiver
from unbend.errors import UnbendError
from unbend.learning.records import Problem, Record
from unbend.learning.solvers.solution import Trained
from unbend.learning.split import Part, Split
from unbend.measure import TransferCurve, papr_db
from unbend.measure.band import channel_of
from unbend.measure.blocks import peak as peak_of
from unbend.measure.blocks import rms
from unbend.measure.leakage import require_sampled
from unbend.models.conditions import Conditions
from unbend.models.model import Model
from unbend.models.network import Equation, Network
from unbend.models.scaling import Scaling
from unbend.models.structure import Structure
from unbend.models.wiring import PLAIN, Branch, Wiring
from unbend.options import Options, Role
from unbend.signals import Capture, Channel, Samples

# How far beyond the highest training sample a model may extrapolate before its input is limited.
_HEADROOM = {"predistorter": 1.1, "equalizer": 1.25, "behavioral": 1.25}


@dataclass(frozen=True)
class Template:
    """All of a model but its structure and coefficients."""

    is_complex: bool
    corrects_iq: bool
    conditions: Conditions
    scaling: Scaling
    receiver: Receiver | None = None
    wiring: Wiring | Branch = PLAIN

    @classmethod
    def of(cls, capture: Capture, model: object, role: Role | None, options: Options) -> "Template":
        """What is known before any work is done. A model to refit lends its defaults."""
        like = model if isinstance(model, Model) else None
        role = role or (like.role if like else "predistorter")
        corrected = bool(like and like.network.equation.corrects_iq)
        corrects_iq = options.faults == "transmitter" if options.faults else corrected
        if role != "predistorter" and (
            corrects_iq or options.gain or options.back_off_db or options.peak
        ):
            raise UnbendError(
                f"gain, peak and faults are a predistorter's, and the role is {role}."
            )
        if options.gain and options.back_off_db:
            raise UnbendError("The gain and the back-off set the same thing. Give one.")
        is_complex = np.iscomplexobj(capture.x) or np.iscomplexobj(capture.y)
        if like and (like.role, corrected, like.is_complex) != (role, corrects_iq, is_complex):
            raise UnbendError(
                "A model is refitted in the role that it had, for the same faults, and on the same "
                "kind of samples, real or complex."
            )
        if role == "predistorter":
            _require_amplitudes(capture.x)
        rate, channel = capture.sample_rate, capture.channel
        if like:
            like.conditions.check_rate(rate)
        if channel is not None:
            if not isinstance(channel, Channel):
                raise UnbendError("The channel must be an unbend.Channel(bandwidth, carriers).")
            if rate is None:
                raise UnbendError("A bandwidth needs the sample rate. Give that too.")
            require_sampled(channel, rate)
        channel = channel_of(capture.x, rate or 1.0, channel)
        wiring = like.wiring if like else PLAIN
        return cls(
            is_complex, corrects_iq, Conditions(role, rate, channel), Scaling(), None, wiring
        )

    def at(self, gain: float, peak: float) -> "Template":
        """With a predistorter's operating point."""
        return replace(
            self, conditions=replace(self.conditions, gain=gain), scaling=Scaling(peak=peak)
        )

    def equation(self, structure: Structure) -> Equation:
        role = self.conditions.role
        return Equation.in_role(structure, role, self.is_complex, self.corrects_iq, self.wiring)

    def model(self, structure: Structure, values: Mapping[str, float]) -> Model:
        network = Network(self.equation(structure), values)
        return Model(network, self.scaling, self.conditions, self.receiver)

    def record(
        self,
        source: Samples,
        target: Samples,
        training: Part,
        validation: Part = (),
        gain: float = 1.0,
    ) -> Record:
        """`source / gain` and `target` in the network's units."""
        source = scaled(source, gain * self.scaling.input_limit, self.is_complex)
        target = scaled(target, self.scaling.output_scale, self.is_complex)
        return Record(source, target, training, validation)


@dataclass(frozen=True, eq=False)
class Task:
    """A problem, and the model around its solution.

    Args:
        independent_samples: The recorded samples in the training part.
        turns_over: Whether the model has to undo an AM/AM curve that turns over.
        judge: Gives a model's score in dB, in place of its NMSE on the validation part.
        floor_db: The score below which no model can be told to be better.
        looped: Whether the records' states are those of a signal that has always played.
    """

    template: Template
    problem: Problem
    guard: int
    independent_samples: int
    turns_over: bool = False
    judge: Callable[[Model], float] | None = None
    floor_db: float = -math.inf
    looped: bool = False

    def on(self, *records: Record) -> "Task":
        return replace(self, problem=replace(self.problem, records=records))

    def judged(self, trained: Trained) -> Trained:
        if self.judge is None:
            return trained
        model = self.template.model(trained.equation.structure, trained.values)
        return replace(trained, validation_db=self.judge(model))


def is_phase_sensitive(template: Template, options: Options) -> bool:
    """Whether a search may use terms that depend on the input's absolute phase or polarity."""
    if options.phase_sensitive is not None:
        return options.phase_sensitive
    plain = template.conditions.role == "predistorter" and template.is_complex
    return not plain or template.corrects_iq or not options.align


def pose(
    template: Template,
    source: Samples,
    target: Samples,
    parts: Split,
    *,
    source_gain: float = 1.0,
    typical: Samples,
    adjacent_db: float = 0.0,
    input_limit: float | None = None,
) -> Task:
    """The task of taking `source / source_gain` to `target`, both scaled to about 1.

    `typical` is a signal like those that the model will be given, in their own units.
    By default the `input_limit` lies a little above the highest sample that is learned.
    """
    peak = template.scaling.peak
    highest, output_scale = (
        max(peak_of(s[at.start : at.stop]) for at in parts.training) for s in (source, target)
    )
    input_limit = input_limit or _HEADROOM[template.conditions.role] * highest / source_gain
    if peak is not None and 0.5 < peak / output_scale < 2:
        output_scale = peak  # which saves the model two multiplications
    seen = template.conditions.with_input(typical)
    template = replace(template, conditions=seen, scaling=Scaling(input_limit, output_scale, peak))
    record = template.record(source, target, parts.training, parts.validation, gain=source_gain)
    problem = Problem((record,), emphasis(adjacent_db, seen, template.is_complex))
    return Task(template, problem, parts.guard, sum(map(len, parts.training)))


def _require_amplitudes(x: Samples) -> None:
    """Refuse a complex signal that keeps within 0.5 dB of one amplitude while it is on."""
    amplitude = np.abs(x[:: len(x) >> 16 | 1])
    on = amplitude[amplitude > 0.05 * amplitude.max(initial=0)]
    if np.iscomplexobj(x) and on.size > 16 and np.quantile(on, 0.01) > 0.94 * on.max():
        raise UnbendError(
            "The input has a constant amplitude, so it shows one point of the device's curve. "
            "Send a signal that reaches every amplitude, such as OFDM or two tones."
        )


def scaled(samples: Samples, unit: float, is_complex: bool) -> Samples:
    """`samples / unit` in single precision."""
    out = np.empty(len(samples), np.complex64 if is_complex else np.float32)
    return np.multiply(samples, 1 / unit, out=out, casting="same_kind")


def operating_point(curve: TransferCurve, wanted: Samples, options: Options) -> tuple[float, float]:
    """A predistorter's gain and peak, with the defaults that the device's AM/AM curve allows."""
    wanted_peak, gain, peak = peak_of(wanted), options.gain, options.peak
    if peak is None:
        peak = min(wanted_peak, curve.input_at_peak)
    highest = highest_output(curve, peak)
    if options.back_off_db is not None:
        gain = highest / rms(wanted) / 10 ** (options.back_off_db / 20)
    if gain is None:
        return highest / wanted_peak, peak
    if gain * wanted_peak > 1.25 * highest and gain * rms(wanted) > 0.7 * highest:
        raise UnbendError(
            f"A gain of {gain:.4g} would hold the device in saturation: its output peaks at "
            f"{highest:.4g}, which allows a gain of {highest / wanted_peak:.4g}. Give the gain in "
            "output units for each input unit, not in dB, or leave it to the default, which is a "
            f"back-off of {papr_db(wanted):.1f} dB."
        )
    return gain, peak


def highest_output(curve: TransferCurve, peak: float) -> float:
    """The highest output amplitude that a drive of at most `peak` gives."""
    return float(np.interp(peak, curve.input, np.maximum.accumulate(curve.output)))


def emphasis(
    adjacent_db: float, conditions: Conditions, is_complex: bool
) -> Callable[[Samples], Samples] | None:
    """The weight that counts error in the adjacent channels `adjacent_db` higher than the rest."""
    if adjacent_db == 0:
        return None
    if not abs(adjacent_db) <= 40:
        raise UnbendError(f"adjacent_db must lie between -40 and 40, not {adjacent_db}.")
    if (channel := conditions.channel) is None:
        raise UnbendError("Weighting the adjacent channels needs a channel: give the bandwidth.")

    def weight(frequency: Samples) -> Samples:
        beyond = channel.beyond(frequency * (conditions.sample_rate or 1.0), is_complex)
        return np.where((beyond > 0) & (beyond <= channel.spacing), 10 ** (adjacent_db / 20), 1.0)

    return weight
