"""What a device would put out, as far as one capture of it can tell."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from unbend.learning.device.identification import Identified
from unbend.learning.device.model import Device, filtered, passed
from unbend.learning.device.stretches import FREQUENCY, at_lines, faded
from unbend.learning.result import AT_EQUAL_POWER, LINEARIZED, Trace
from unbend.measure import aclr
from unbend.measure.blocks import around_peak, rms
from unbend.measure.matching import best_gain
from unbend.measure.welch import two_sided
from unbend.models.conditions import Conditions
from unbend.models.model import Model
from unbend.signals import Samples

_EXCERPT, _BLOCK, _CONTEXT = 8192, 1 << 15, 512
_LEAST_UNKNOWN, _MOST_UNKNOWN = 0.04, 0.3
"""However flat the band is, the response a band's width from its centre is not known to better
than 4 %. That grows with the square of the distance, and by half where the receiver is blind."""
_MOST_OPEN = 10**-1.45
"""Where a fifth of the distortion's amplitude is left open, the outcome spreads over 15 dB."""


def level_for(device: Device, x: Samples, output_rms: float) -> float:
    """The factor on `x` at which the bare device gives `output_rms`."""
    level = output_rms / (device.gain * rms(x))
    for _ in range(5):
        level *= min(output_rms / rms(device(level * x)), 2)
    return level


def in_blocks(device: Callable[[Samples], Samples], x: Samples) -> Samples:
    """`device(x)` for a loop of any length, in bounded memory."""
    size = min(_BLOCK, 1 << (len(x) + 2 * _CONTEXT - 1).bit_length())
    starts = range(-_CONTEXT, len(x) - _CONTEXT, size - 2 * _CONTEXT)
    blocks = (faded(x.take(range(start, start + size), mode="wrap")) for start in starts)
    return np.concatenate([device(block)[_CONTEXT:-_CONTEXT] for block in blocks])[: len(x)]


class Unforeseen(NamedTuple):
    """Densities at each `FREQUENCY`, for one drive.

    Args:
        distortion: What the device makes, and the drive has to cancel.
        open: What the posterior leaves open of the output.
        total: That, what the model misses of the capture, and as much of the distortion as the
            device is unlike the model.
    """

    distortion: Samples
    open: Samples
    total: Samples

    @classmethod
    def of(cls, found: Identified, drive: Samples) -> Self:
        device, loud = found.device, faded(drive[around_peak(drive, _EXCERPT)])

        def density(signal: Samples) -> Samples:
            spectrum = two_sided(signal * (rms(drive) / rms(loud)), 1.0, 256)
            return np.interp(FREQUENCY, spectrum.frequency, spectrum.density, period=1)

        u = device.inner(loud)
        z = device.bent(u)
        distortion = density(device.gain * (z - best_gain(z, u) * u))
        left_open = np.mean([*map(density, found.deviations(loud))], axis=0)
        unseen = 1 - passed(device.observed, len(FREQUENCY)) if device.observed else 0
        away = _LEAST_UNKNOWN * found.widths_away(FREQUENCY) ** 2 * (1 + unseen / 2)
        share = found.irregular + np.minimum(away, _MOST_UNKNOWN) ** 2
        total = left_open + found.misfit + share * distortion
        return cls(distortion, left_open, total)


def predicted(
    model: Model, x: Samples, found: Identified, others: Sequence[Callable[[Samples], Samples]]
) -> tuple[Trace, Trace]:
    """The device's output for `x`: bare but at the predistorted power, and predistorted."""
    output = expected(model.limited(x, periodic=True), model.conditions, found, others)
    loud = faded(x[around_peak(x, _BLOCK)])
    level = level_for(found.device, loud, rms(output.samples) * rms(loud) / rms(x))
    return Trace(AT_EQUAL_POWER, "predicted", in_blocks(found.device, level * x)), output


def expected(
    drive: Samples,
    conditions: Conditions,
    found: Identified,
    others: Sequence[Callable[[Samples], Samples]],
) -> Trace:
    """The worst that `found` or the `others` make of a drive, plus what none can foresee."""
    device, is_complex = found.device, np.iscomplexobj(drive)
    rate, channel = conditions.sample_rate or 1.0, conditions.channel
    known = in_blocks(device, drive)
    if channel and others:
        outputs = known, *(in_blocks(other, drive) for other in others)
        known = max(outputs, key=lambda y: aclr(y, rate, channel).worst_db or 0)
    unforeseen = Unforeseen.of(found, drive)
    white: Samples = np.random.default_rng(0).standard_normal(2 * len(drive), np.float32)
    white = white.view(np.complex64) / np.float32(2**0.5) if is_complex else white[::2]
    output = known + in_blocks(
        lambda v: filtered(v, at_lines(unforeseen.total, len(v)) ** 0.5), white
    )
    why = None
    if channel:
        beyond = channel.beyond(FREQUENCY * rate, is_complex)
        adjacent = (beyond > 0.05 * channel.spacing) & (beyond < channel.spacing)
        left_open, distortion = (
            d[adjacent].sum() for d in (unforeseen.open, unforeseen.distortion)
        )
        leakage = 10 ** ((aclr(known, rate, channel).worst_db or 0) / 10) * rms(known) ** 2
        if found.has_few_lines or left_open > max(
            _MOST_OPEN * distortion, 4 * leakage * len(FREQUENCY) / channel.carriers
        ):
            why = (
                "The capture cannot support a prediction: the result depends on the device's "
                "response outside the signal's band, which this signal and its noise leave open. "
                "Measure the predistorted output, or use `unbend loop`."
            )
    return Trace(LINEARIZED, "predicted", output, why)
