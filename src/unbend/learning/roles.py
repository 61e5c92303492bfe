"""What is learned in each role: from which signal to which, at what gain, within what limits."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np

from unbend.errors import UnbendError
from unbend.learning.records import Problem
from unbend.learning.solvers.objective import Values
from unbend.learning.split import Split
from unbend.measure import TransferCurve, estimate_channel, spectrum
from unbend.measure.blocks import peak as peak_of
from unbend.measure.blocks import rms
from unbend.measure.leakage import require_sampled
from unbend.models.equation import Equation, Role
from unbend.models.model import Model
from unbend.models.mpm import MPM
from unbend.models.structure import Structure
from unbend.signals import Capture, Channel, Samples, require_positive

Faults = Literal["receiver", "transmitter"]

# How far beyond the highest training sample a model may extrapolate before its input is limited.
_HEADROOM = {"predistorter": 1.1, "equalizer": 1.25, "behavioral": 1.25}


@dataclass(frozen=True, eq=False)
class Task:
    """A problem, and the model around its solution.

    Args:
        frame: A model with everything but its structure and coefficients.
        quadrature: Whether a search may use terms that depend on the input's absolute phase.
        independent_samples: The recorded samples in the training part.
        folded: Whether the model has to undo a curve that turns over.
    """

    frame: Model
    problem: Problem
    guard: int
    quadrature: bool
    independent_samples: int
    folded: bool = False

    def equation(self, structure: Structure) -> Equation:
        return replace(self.frame.equation, structure=structure)

    def model(self, structure: Structure, values: Values) -> Model:
        return self.frame.with_values(structure, values)

    @property
    def modulator_parameters(self) -> int:
        return self.frame.modulator * (4 if self.frame.is_complex else 1)


def frame_for(
    capture: Capture,
    model: object,
    role: Role | None,
    faults: Faults | None,
    gain: float | None,
    peak: float | None,
    channel: Channel | None,
) -> Model:
    """A model that so far holds only what the options say. A model to refit lends its defaults."""
    like = model if isinstance(model, Model) else None
    role = role or (like.role if like else "predistorter")
    if role not in get_args(Role):
        raise UnbendError(f"There is no role {role!r}. Choose from {', '.join(get_args(Role))}.")
    if faults not in (None, *get_args(Faults)):
        raise UnbendError(f'faults must be "receiver" or "transmitter", not {faults!r}.')
    modulator = faults == "transmitter" if faults else bool(like and like.modulator)
    if role != "predistorter" and (modulator or gain is not None or peak is not None):
        raise UnbendError(f"gain, peak and faults are a predistorter's, and the role is {role}.")
    if like and (like.role, like.modulator) != (role, modulator):
        raise UnbendError("A model is refitted in the role, and for the faults, that it had.")
    if like:
        like.check_rate(capture.sample_rate)
    for value, name in ((gain, "The gain"), (peak, "The peak")):
        if value is not None:
            require_positive(value, name)
    rate, channel = capture.sample_rate, channel or capture.channel
    if channel is not None:
        if not isinstance(channel, Channel):
            raise UnbendError("The channel must be an unbend.Channel(bandwidth, carriers).")
        if rate is None:
            raise UnbendError("A bandwidth needs the sample rate. Give that too.")
        require_sampled(channel, rate)
    return Model(
        MPM(),
        {},
        role,
        is_complex=np.iscomplexobj(capture.x) or np.iscomplexobj(capture.y),
        input_limit=1.0,
        output_scale=1.0,
        input_rms=1.0,
        sample_rate=rate,
        channel=channel or estimate_channel(capture.x, rate or 1.0),
        modulator=modulator,
    )


def pose(
    frame: Model,
    source: Samples,
    target: Samples,
    parts: Split,
    *,
    source_gain: float = 1.0,
    typical: Samples,
    quadrature: bool,
) -> Task:
    """The task of taking `source / source_gain` to `target`, both scaled to about 1.

    `typical` is a signal like those that the model will be given, in their own units.
    """
    (training,) = parts.training
    known = slice(training.start, training.stop)
    input_limit = _HEADROOM[frame.role] * peak_of(source[known]) / source_gain
    output_scale = peak_of(target[known])
    if frame.peak is not None and 0.5 < frame.peak / output_scale < 2:
        output_scale = frame.peak  # which saves the model two multiplications
    loudest = max(np.array_split(typical, 1 + (len(typical) >> 16)), key=lambda s: s[::8].var())
    density = spectrum(loudest, segment=min(128, len(loudest))).density
    frame = replace(
        frame,
        input_limit=input_limit,
        output_scale=output_scale,
        input_rms=rms(loudest),
        input_spectrum_db=tuple(
            np.round(10 * np.log10(density / density.max() + 1e-12), 1).tolist()
        ),
    )
    problem = Problem(
        scaled(source, source_gain * input_limit, frame.is_complex),
        scaled(target, output_scale, frame.is_complex),
        parts.training,
        parts.validation,
    )
    return Task(frame, problem, parts.guard, quadrature or not frame.is_complex, len(training))


def scaled(samples: Samples, unit: float, is_complex: bool) -> Samples:
    """`samples / unit` in single precision."""
    out = np.empty(len(samples), np.complex64 if is_complex else np.float32)
    return np.multiply(samples, 1 / unit, out=out, casting="same_kind")


def operating_point(
    curve: TransferCurve, wanted: Samples, gain: float | None, peak: float | None
) -> tuple[float, float]:
    """A predistorter's gain and peak, with the defaults that the device's AM/AM curve allows."""
    wanted_peak = peak_of(wanted)
    if peak is None:
        peak = min(wanted_peak, curve.input_at_peak)
    highest = highest_output(curve, peak)
    if gain is None:
        return highest / wanted_peak, peak
    if gain * wanted_peak > 1.25 * highest and gain * rms(wanted) > 0.7 * highest:
        raise UnbendError(
            f"A gain of {gain:.4g} would hold the device in saturation: its output peaks at "
            f"{highest:.4g}, which allows a gain of {highest / wanted_peak:.4g}. Give the gain in "
            "output units for each input unit, not in dB, or leave it to the default."
        )
    return gain, peak


def highest_output(curve: TransferCurve, peak: float) -> float:
    """The highest output amplitude that a drive of at most `peak` gives."""
    return float(np.interp(peak, curve.input, np.maximum.accumulate(curve.output)))


def emphasis(
    adjacent_db: float, channel: Channel | None, sample_rate: float | None
) -> Callable[[Samples], Samples] | None:
    """The weight that counts error in the adjacent channels `adjacent_db` higher than the rest."""
    if adjacent_db == 0:
        return None
    if not abs(adjacent_db) <= 40:
        raise UnbendError(f"adjacent_db must lie between -40 and 40, not {adjacent_db}.")
    if channel is None:
        raise UnbendError("Weighting the adjacent channels needs a channel: give the bandwidth.")
    inner, outer = channel.bandwidth / 2, channel.bandwidth / 2 + channel.spacing

    def weight(frequency: Samples) -> Samples:
        offset = np.abs(frequency) * (sample_rate or 1.0)
        return np.where((inner < offset) & (offset <= outer), 10 ** (adjacent_db / 20), 1.0)

    return weight
