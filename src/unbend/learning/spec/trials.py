"""What settings are tried on: a bench, or the model of the amplifier that captures give."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace

from unbend.learning.amplifier.identification import AmplifierEstimate
from unbend.learning.amplifier.model import Amplifier
from unbend.learning.evaluation.prediction import predicted
from unbend.learning.loop.bench import Bench
from unbend.learning.loop.measurement import Measurement
from unbend.learning.spec.compliance import Basis
from unbend.learning.spec.plan import Plan
from unbend.measure.blocks import each_rms
from unbend.options import AVERAGE
from unbend.signals import Samples


@dataclass(frozen=True, eq=False)
class Trial:
    """A device to try settings on.

    Args:
        play: Takes a drive, the signal that it is meant for, and the purpose.
        left: How many more drives it will take.
        amplifier: Its model, which tells what a small change to a drive does.
        average: The drive's highest RMS value.
    """

    play: Callable[[Samples, Samples, str], Measurement]
    left: Callable[[], int]
    amplifier: Amplifier
    average: float | Samples
    basis: Basis


def on_model(estimate: AmplifierEstimate, plan: Plan, at_best: bool = False) -> Trial:
    """Each output has as much error as is to be expected, or the least that the captures allow."""

    def play(drive: Samples, x: Samples, purpose: str) -> Measurement:
        output, _, bounds = predicted(estimate, drive, plan.goal.rate, ())
        output = bounds[0] if at_best and bounds else output
        return Measurement(0, x, drive, output, slice(0, x.shape[-1]), ())

    average = AVERAGE * each_rms(plan.x)
    return Trial(play, lambda: sys.maxsize, estimate.amplifier, average, "predicted")


def on_bench(bench: Bench, estimate: AmplifierEstimate, plan: Plan) -> Trial:
    """What a narrow receiver does not show is predicted."""
    amplifier = estimate.amplifier
    is_narrow = any(path.observed for path in amplifier.paths)

    def play(drive: Samples, x: Samples, purpose: str) -> Measurement:
        made = bench.measure(drive, x, purpose, keep=plan.checks)
        if not is_narrow:
            return made
        output = on_model(estimate, plan).play(made.drive, x, purpose).output
        return replace(made, output=output + estimate.missed(made.output, output))

    basis: Basis = "predicted" if is_narrow and plan.goal.limits_leakage else "measured"
    return Trial(play, lambda: bench.left, amplifier, bench.average, basis)
