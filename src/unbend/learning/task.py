"""What is learned in each role: from which signal to which, at what gain, within what limits."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import truediv

import numpy as np

from unbend.captures import Receiver
from unbend.errors import UnbendError
from unbend.graph.ports import stacked
from unbend.learning.records import Problem, Record, length
from unbend.learning.solvers.solution import Trained
from unbend.learning.split import Part, Split
from unbend.measure.band import channel_of
from unbend.measure.blocks import energy
from unbend.measure.blocks import peak as peak_of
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
HEADROOM = {"predistorter": 1.1, "equalizer": 1.25, "behavioral": 1.25}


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

    @property
    def levels(self) -> Samples:
        """Each port's limits as a part of the model's, in the shape that its samples take."""
        assert isinstance(self.wiring, Wiring)
        return stacked(np.array(self.wiring.levels, np.float32)[:, None])

    def peak_of(self, x: Samples) -> float:
        """The highest magnitude, with each port's counted against its level."""
        return max(map(truediv, map(peak_of, np.atleast_2d(x)), self.levels.ravel().tolist()))

    @property
    def gain(self) -> float:
        assert self.conditions.gain is not None
        return self.conditions.gain

    @property
    def peaks(self) -> Samples:
        """The highest drive at each port."""
        return self.levels * self.scaling.peak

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
        score: Gives a predistorter's score in dB, through the model of its amplifier.
        floor_db: The score below which no model can be told to be better.
        enough_db: That below which a better one is unlikely to do better on the device.
        worth_db: The least that twice the coefficients must gain, for a search to go on.
    """

    template: Template
    problem: Problem
    guard: int
    independent_samples: int
    turns_over: bool = False
    score: Callable[[Model], float] | None = None
    floor_db: float = -math.inf
    enough_db: float = -math.inf
    worth_db: float = 0.25

    def on(self, *records: Record) -> "Task":
        return replace(self, problem=replace(self.problem, records=records))

    def model(self, trained: Trained) -> Model:
        template, network = self.template, Network(trained.equation, trained.values)
        return Model(network, template.scaling, template.conditions, template.receiver)

    def scored(self, trained: Trained) -> Trained:
        return replace(trained, predicted_db=self.score and self.score(self.model(trained)))


def is_phase_sensitive(template: Template, options: Options) -> bool:
    """Whether a search may use terms that depend on the input's absolute phase or polarity."""
    if options.phase_sensitive is not None:
        return options.phase_sensitive
    plain = template.conditions.role == "predistorter" and template.is_complex
    return not plain or template.corrects_iq or not options.align


def pose(
    template: Template,
    pairs: Sequence[tuple[Samples, Samples, Split]],
    *,
    source_gain: float = 1.0,
    typical: Samples,
    adjacent_db: float = 0.0,
    input_limit: float | None = None,
) -> Task:
    """The task of taking each source over `source_gain` to its target, both scaled to about 1.

    Each pair counts by its own relative error. `typical` is a signal like those that the model
    will be given. By default the `input_limit` lies a little above the highest sample learned.
    """
    peak, levels = template.scaling.peak, template.levels

    def top(samples: Samples, parts: Split) -> float:
        return max(template.peak_of(samples[..., at.start : at.stop]) for at in parts.training)

    highest, output_scale = np.max([(top(x, p), top(y, p)) for x, y, p in pairs], axis=0).tolist()
    input_limit = input_limit or HEADROOM[template.conditions.role] * highest / source_gain
    if peak is not None and (0.5 < peak / output_scale < 2 or typical.ndim > 1):
        output_scale = peak  # which saves two multiplications, and is where each port is limited
    if typical.ndim > 1:
        typical = (typical / levels).sum(axis=0) / len(levels) ** 0.5
    seen = template.conditions.with_input(typical)
    template = replace(template, conditions=seen, scaling=Scaling(input_limit, output_scale, peak))
    records = [template.record(x, y, p.training, p.validation, source_gain) for x, y, p in pairs]
    if len(records) > 1:
        energies = [energy(record.source) for record in records]
        records = [
            replace(r, weight=max(energies) / e) for r, e in zip(records, energies, strict=True)
        ]
    problem = Problem(tuple(records), emphasis(adjacent_db, seen, template.is_complex))
    return Task(template, problem, min(p.guard for *_, p in pairs), length(problem.training))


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
    out = np.empty(samples.shape, np.complex64 if is_complex else np.float32)
    return np.multiply(samples, 1 / unit, out=out, casting="same_kind")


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
