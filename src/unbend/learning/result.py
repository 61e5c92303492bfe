"""What `fit` and `linearize` return."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

from unbend import measure
from unbend.captures import Finding
from unbend.display import Shown
from unbend.learning.evaluation.verdict import NextStep, judged
from unbend.learning.solvers.solution import Errors
from unbend.learning.spec.compliance import Compliance
from unbend.measure.blocks import decibels, energy
from unbend.measure.matching import matched
from unbend.measure.noise_floor import is_noise_limited
from unbend.measure.power import power_figures
from unbend.measure.radio import nmse_within_db
from unbend.models.model import Model
from unbend.options import Levels, Options
from unbend.signals import Channel, Samples
from unbend.waveforms import Waveform

TRACES = ALONE, AT_EQUAL_POWER, LINEARIZED = "Device alone", "Alone, at equal power", "Predistorted"


class Candidate(NamedTuple):
    """The best model that a search found of one family at one size."""

    family: str
    parameters: int
    operations: int
    validation_nmse_db: float
    score_db: float


class Round(NamedTuple):
    """One measurement of a closed loop. The NMSE is against the wanted signal, after one gain."""

    purpose: str
    drive_rms: float
    drive_peak: float
    nmse_db: float
    findings: tuple[Finding, ...] = ()


@dataclass(frozen=True, eq=False)
class Trace:
    """A version of the output over the whole waveform, in the output's units.

    Args:
        no_aclr: Why its ACLR cannot be trusted, if so.
        bounds: The best and the worst that it may be, where no capture excited its drive's band.
    """

    name: str
    basis: Literal["measured", "predicted"]
    samples: Samples
    no_aclr: str | None = None
    bounds: tuple[Samples, Samples] | None = None

    def through(self, cut: Callable[[Samples], Samples]) -> "Trace":
        bounds = self.bounds and (cut(self.bounds[0]), cut(self.bounds[1]))
        return replace(self, samples=cut(self.samples), bounds=bounds)


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Signals over the test part, which neither training nor any choice has seen.

    Args:
        reference: The signal sent, or wanted.
        model_input: What the model was given, with the receiver undone.
        target: What the model should have made of that.
        before: The nearest to the target that a plain gain comes.
        after: What the model made of it.
        basis: Of `after`.
    """

    reference: Samples
    model_input: Samples
    target: Samples
    before: Samples
    after: Samples
    basis: Literal["measured", "held-out"] = "held-out"


@dataclass(frozen=True, eq=False)
class Evidence:
    """Signals over the whole waveform, as an analyser sees them, and over its test part.

    Args:
        reference: The signal sent, or wanted.
        traces: The output without the model first, and with it last.
        drive: A predistorter's output for the reference.
        name: Of the capture, signal or port, where there are several.
        channel: Its band, where that need not be the model's.
        each: The evidence on all of them, this one included.
    """

    reference: Samples
    traces: tuple[Trace, ...]
    held_out: HeldOut
    drive: Samples | None = None
    name: str = ""
    channel: Channel | None = None
    each: tuple["Evidence", ...] = ()


def held_out(x: Samples, at_equal_power: Samples, linearized: Samples) -> HeldOut:
    """From a device's outputs for `x`, without the predistorter and with it."""
    return HeldOut(x, x, x, matched(at_equal_power, x), matched(linearized, x), "measured")


@dataclass(frozen=True, eq=False)
class Result(Shown):
    """A model, why it was chosen, and how well it does.

    Args:
        history: The training curve.
        validation_nmse_db: The model's own error on the validation part of what it was trained on.
        score_db: What it was chosen by. For a predistorter that is a mean of the EVM and the ACLR
            that the amplifier's model predicts, and else `validation_nmse_db`.
        choice: What was chosen and why, in a sentence.
        trials: The models among which the choice was made.
        findings: What was corrected in the recordings, and what is amiss.
        rounds: The measurements of a closed loop.
        phase_sensitive: Whether a search could use terms in the input's absolute phase.
        waveform: What the signal carries, where that is known, for the constellation.
        compliance: How a spec was met, if one was given.
        options: What was asked for.
        wanted: The signal that a predistorter from captures was learned for.
        simulated: Whether the device was a virtual one.
        next_step: The files and the command that would confirm the result, if a command wrote them.
        assess: Works out `evidence`, which is done only when it is asked for.
    """

    model: Model
    history: tuple[Errors, ...]
    validation_nmse_db: float
    score_db: float
    choice: str
    trials: tuple[Candidate, ...]
    findings: tuple[Finding, ...]
    assess: Callable[[], Evidence] = field(repr=False)
    rounds: tuple[Round, ...] = ()
    waveform: Waveform | None = field(default=None, kw_only=True)
    phase_sensitive: bool | None = None
    compliance: Compliance | None = None
    options: Options = Options()  # noqa: RUF009, since it is frozen
    wanted: Samples | None = field(default=None, repr=False)
    simulated: bool = False
    next_step: NextStep | None = None

    def __repr__(self) -> str:
        return f"<Result: {self.model!r}, validation NMSE {self.validation_nmse_db:.1f} dB>"

    @property
    def steps(self) -> int:
        """Levenberg-Marquardt steps or Adam epochs. Least squares takes none."""
        return len(self.history) - 1

    @cached_property
    def evidence(self) -> Evidence:
        return self.assess()

    @cached_property
    def next_drive(self) -> Samples | None:
        """The drive to play and record next, if the captures leave the verdict unconfirmed."""
        every = self.evidence.each or [self.evidence]
        if self.wanted is None or not any(one.traces[-1].bounds for one in every):
            return None
        return self.model.limited(self.wanted, periodic=True)

    @property
    def levels(self) -> Levels:
        return Levels(dbm_offset=self.options.dbm_offset)

    @cached_property
    def compression(self) -> measure.Compression:
        """Of the bare device."""
        evidence = self.evidence
        return measure.compression(
            measure.transfer_curve(evidence.reference, evidence.traces[0].samples)
        )

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """Every figure, as `metrics.json` holds them."""
        model, evidence, held_out = self.model, self.evidence, self.evidence.held_out
        alone, *_, linearized = evidence.traces
        figures = {
            "role": model.role,
            "family": model.structure.family,
            "structure": str(model.structure),
            "choice": self.choice,
            "phase_sensitive": self.phase_sensitive,
            "parameters": model.cost.parameters,
            "multiplies": model.cost.multiplies,
            "adds": model.cost.adds,
            "lookahead": model.program.latency,
            "sample_rate": model.sample_rate,
            "nmse_db": self._nmse_db(held_out.after, held_out.target),
            "nmse_before_db": self._nmse_db(held_out.before, held_out.target),
            "nmse_basis": held_out.basis,
            "validation_nmse_db": self.validation_nmse_db,
            "score_db": self.score_db,
            "test_samples": len(held_out.reference),
            "samples": len(evidence.reference),
            "steps": self.steps,
            "signals": [self._figures(evidence, trace) for trace in evidence.traces],
        }
        if evidence.each:
            figures["name"] = evidence.name
            figures["each"] = [
                {
                    "name": one.name,
                    "nmse_db": self._nmse_db(one.held_out.after, one.held_out.target),
                    "signals": [self._figures(one, trace) for trace in one.traces],
                }
                for one in evidence.each
            ]
        if evidence.drive is not None:
            figures |= {
                "gain": model.gain,
                "peak": model.peak,
                "output_power_loss_db": decibels(
                    energy(alone.samples) / energy(linearized.samples)
                ),
                "drive_papr_db": measure.papr_db(evidence.drive),
                "power": power_figures(
                    measure.power_db(linearized.samples), None, self.compression, self.levels
                ),
                "input_evm_percent": self.options.input_evm_percent,
                "spec": self.compliance and self.compliance.metrics(),
            }
        return figures | {
            "verdict": judged(figures, self.compliance, self.simulated, self.next_step),
            "trials": [trial._asdict() for trial in self.trials],
            "rounds": [
                one._asdict() | {"findings": [*map(vars, one.findings)]} for one in self.rounds
            ],
            "findings": [vars(finding) for finding in self.findings],
        }

    @cached_property
    def _tones(self) -> tuple[float, ...]:
        return measure.find_tones(self.evidence.reference, self.model.sample_rate or 1.0)

    def _nmse_db(self, estimate: Samples, reference: Samples) -> float:
        band = self.model.conditions.radio_band(self.model.is_complex)
        return nmse_within_db(band, estimate, reference)

    def _figures(self, evidence: Evidence, trace: Trace) -> dict[str, Any]:
        reference, channel = evidence.reference, evidence.channel or self.model.channel
        rate, lower, upper, why = self.model.sample_rate or 1.0, None, None, trace.no_aclr
        gap, tones = None, self._tones if reference is self.evidence.reference else ()
        if channel is None:
            why = "No channel is known: give the bandwidth."
        elif why is None:
            leakage = measure.aclr(trace.samples, rate, channel)
            lower, upper, gap = leakage.lower_db, leakage.upper_db, leakage.gap_db
            if leakage.worst_db is None:
                why = "The sample rate does not cover the adjacent channels."
        bounds = [measure.aclr(y, rate, channel).worst_db for y in trace.bounds or () if channel]
        is_measured = trace.basis == "measured" and (lower, upper) != (None, None)
        return {
            "name": trace.name,
            "basis": trace.basis,
            "nmse_db": self._nmse_db(matched(trace.samples, reference), reference),
            "evm_percent": math.hypot(
                measure.evm_percent(trace.samples, reference, rate, channel),
                self.options.input_evm_percent or 0,
            ),
            "aclr_lower_db": lower,
            "aclr_upper_db": upper,
            "aclr_gap_db": gap,
            "aclr_note": why,
            "aclr_range_db": _widened(*bounds) if bounds else None,
            "aclr_set_by_noise": bool(
                channel and is_measured and is_noise_limited(trace.samples, rate, channel)
            ),
            "confirmed": trace.bounds is None,
            "intermodulation": vars(measure.intermodulation(trace.samples, rate, tones))
            if len(tones) > 1 and trace.no_aclr is None
            else None,
            "papr_db": measure.papr_db(trace.samples),
            "power_db": 10 * math.log10(energy(trace.samples) / len(trace.samples)),
        }


def _widened(best_db: float | None, worst_db: float | None) -> list[int] | None:
    """In whole dB. Another analyser's filters and stretch move a figure by a few tenths."""
    if best_db is None or worst_db is None:
        return None
    return [math.floor(min(best_db, worst_db) - 0.3), math.ceil(max(best_db, worst_db) + 0.3)]
