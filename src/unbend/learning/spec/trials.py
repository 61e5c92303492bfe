"""What settings are tried on: a bench, or a model of the device that one capture gives."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from unbend.errors import UnbendError
from unbend.learning.device.identification import identify
from unbend.learning.device.model import Device, filtered
from unbend.learning.loop.bench import Bench
from unbend.learning.loop.measurement import Measurement
from unbend.learning.result import Trace
from unbend.learning.spec.compliance import Basis
from unbend.learning.spec.goal import Goal
from unbend.learning.spec.plan import Plan
from unbend.measure.blocks import rms
from unbend.options import AVERAGE
from unbend.signals import Samples

CHECKS = 2
"""A setting is checked on the user's signal and on another."""
_PROBE = 0.2
"""At -14 dBc the noise stands well above the distortion, and adds 0.2 dB to the drive."""
_STOPPED = 0.35
"""An amplifier's own output falls by less than these 9 dB so near its band. Which side of it a
steep filter lies on is less sure, so twice that in all counts as well."""


@dataclass(frozen=True, eq=False)
class Trial:
    """A device to try settings on.

    Args:
        play: Takes a drive, the signal that it is meant for, and the purpose.
        left: How many more drives it will take.
        device: A model of it, which tells what a small change to a drive does.
        average: The drive's highest RMS value.
    """

    play: Callable[[Samples, Samples, str], Measurement]
    left: Callable[[], int]
    device: Callable[[Samples], Samples]
    average: float
    basis: Basis


def on_bench(bench: Bench, device: Device) -> Trial:
    """One measurement is left over, for the bare device at the same power."""
    return Trial(
        partial(bench.measure, keep=CHECKS + 1),
        lambda: bench.left - 1,
        device,
        bench.average,
        "measured",
    )


def on_model(device: Device, expected: Callable[[Samples], Trace], plan: Plan) -> Trial:
    """`expected` gives the output for a drive, with as much error as one capture leaves open."""

    def play(drive: Samples, x: Samples, purpose: str) -> Measurement:
        output = expected(drive)
        if output.no_aclr and plan.goal.limits_leakage:
            raise UnbendError(output.no_aclr)
        return Measurement(0, x, drive, output.samples, slice(0, len(x)), ())

    return Trial(play, lambda: sys.maxsize, device, AVERAGE * rms(plan.x), "predicted")


def kept_for_spec(left: int) -> int:
    """The measurements to keep from learning, beside those that it leaves for checking models."""
    return 4 if left > 16 else 2


def probed(
    bench: Bench, bare: Measurement, goal: Goal, phase_sensitive: bool, is_narrow: bool
) -> Device:
    """A model of the device, from one measurement with weak noise in the adjacent channels.

    That shows its response where a predistorter sends, and whether the receiver sees there,
    unless it `is_narrow` as is known already.
    """
    x, channel, is_complex = bare.x, goal.channel, np.iscomplexobj(bare.x)
    frequency = np.fft.fftfreq(len(x), 1 / goal.rate)
    beyond = channel.beyond(frequency, is_complex) / channel.spacing
    white = np.random.default_rng(0).normal(size=(len(x), 2)) @ [1, 1j if is_complex else 0]
    noise = filtered(white, (beyond > 0) & (beyond < 1.1))
    drive = bare.drive + noise * (_PROBE * rms(bare.drive) / (rms(noise) or 1))
    rounds, first = bench.recorder.rounds, len(bench.recorder.rounds)
    made = bench.measure(drive, x, "probing the adjacent channels", keep=CHECKS + 2)
    # Alignment takes the probe's noise for the receiver's.
    rounds[first:] = [
        one._replace(findings=tuple(f for f in one.findings if f.severity != "warning"))
        for one in rounds[first:]
    ]
    spans = [range(made.known.start, made.known.stop)]
    found = identify(
        made.drive, made.output, spans, phase_sensitive=phase_sensitive, observed=(-1, 1)
    )
    behind, ahead = (
        abs(response(len(x)))
        for response in (found.device.output_response, found.device.input_response)
    )
    # Every converter rolls off at the very edge of its band.
    adjacent = (beyond > 0) & (beyond < 0.9) & (abs(frequency) < 0.4 * goal.rate)
    stopped = (behind < _STOPPED) | (behind * ahead < _STOPPED**2)
    if goal.limits_leakage and (is_narrow or stopped[adjacent].any()):
        raise UnbendError(
            "The bench does not pass the adjacent channels, so it could show a spec as met that is "
            "not. Widen the receiver to three times the signal's bandwidth, or limit only the EVM."
        )
    return found.device
