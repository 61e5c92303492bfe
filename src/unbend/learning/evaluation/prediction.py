"""What an amplifier would put out, as far as its captures tell."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from unbend.learning.amplifier.identification import DRAW_SCALE, AmplifierEstimate
from unbend.learning.amplifier.stretches import FREQUENCY, SIZE, densities
from unbend.measure import aclr
from unbend.measure.blocks import around_peak, peak, rms
from unbend.measure.loops import faded, filtered, in_blocks, passed, resized
from unbend.signals import Channel, Samples

_EXCERPT = 8192
_UNNOTICED = 3e-4
"""The model misses about so much of the distortion, though a capture's noise hides that."""
_BEST, _WORST, _STOPPED, _UNDER_TONES = 0.3, 2.0, 0.025, 0.25
"""The ends of an unconfirmed range: factors on the likely error and on the cautious one, and the
part of the untrusted drive that may go amiss. They were set on the yardstick's seeds from 1000."""
_LEAST_UNKNOWN, _MOST_UNKNOWN = 0.04, 0.3
"""However flat the band is, the response a band's width from its centre is not known to better
than 4 %, plus the part of the distortion that the model misses. That grows with the square of the
distance, and by half where the receiver is blind."""
_MOST_OPEN = 10**-1.45
"""Where a fifth of the correction's amplitude is left open, the outcome spreads over 15 dB."""
_LEFT_OPEN = (
    "The capture cannot support a prediction: the result depends on the device's response outside "
    "the signal's band, which this signal and its noise leave open."
)


class PredictionError(NamedTuple):
    """Densities for each port and `FREQUENCY`, for one drive, in the amplifier's own units.

    Args:
        distortion: What the drive holds outside the wanted band, to cancel the amplifier's own.
        untrusted: The part of that for which no capture confirms a prediction.
        posterior: What the captures leave open of the output.
        likely: That, and what the model misses of the captures.
        cautious: That, and the error of a response that departs from the model where unexcited.
        is_confirmed: Whether the captures excited the drive's band, at its level and all ports.
    """

    distortion: Samples
    untrusted: Samples
    posterior: Samples
    likely: Samples
    cautious: Samples
    is_confirmed: bool

    @classmethod
    def of(cls, estimate: AmplifierEstimate, drive: Samples) -> Self:
        amplifier, layout = estimate.amplifier, estimate.amplifier.layout
        loud = faded(drive[..., around_peak(drive, layout.step * _EXCERPT)])

        def density(signal: Samples, gain: float = layout.gain) -> Samples:
            return densities(layout.inward(signal * (rms(drive) / rms(loud)), gain))

        output, sent = amplifier(loud), density(loud, 1.0)
        posterior = np.mean(
            [density((one(loud) - output) / DRAW_SCALE) for one in estimate.draws], 0
        )
        paths = amplifier.paths
        corrections = sent * [path.band.outside for path in paths]
        missed = (estimate.misfit + estimate.hidden).sum(axis=1) / (corrections.sum(axis=1) + 1e-12)
        unknown = [
            (_LEAST_UNKNOWN + share**0.5)
            * path.band.away(SIZE) ** 2
            * (1.5 - passed(path.observed, SIZE) / 2 if path.observed else 1)
            for path, share in zip(paths, missed, strict=True)
        ]
        top = peak(drive) / layout.unit
        trusted = [one.trusted for one in estimate.covered if one.reaches(top)]
        unexcited, untrusted = (
            np.maximum(corrections - np.max([0 * sent, *covered], axis=0), 0)
            for covered in ([one.excited for one in estimate.covered], trusted)
        )
        # What the model misses falls with the drive, though less quickly than distortion does.
        likely = posterior + estimate.misfit * min(top, 1) ** 4
        cautious = likely + estimate.hidden + np.minimum(unknown, _MOST_UNKNOWN) ** 2 * unexcited
        unavoidable = (likely + _UNNOTICED * corrections).mean(axis=1)
        is_confirmed = bool(trusted and np.all(untrusted.mean(axis=1) <= unavoidable))
        return cls(corrections, untrusted, posterior, likely, cautious, is_confirmed)


def noise(estimate: AmplifierEstimate, density: Samples, like: Samples) -> Samples:
    """An output of one of those densities, as long as `like`."""
    layout, rng = estimate.amplifier.layout, np.random.default_rng(0)
    white: Samples = rng.standard_normal(
        (len(density), like.shape[-1] // layout.step, 2), np.float32
    )
    is_complex = np.iscomplexobj(like) or layout.radio
    white = white.view(np.complex64) / np.float32(2**0.5) if is_complex else white
    rows = in_blocks(
        lambda v: filtered(v, np.sqrt([resized(row, v.shape[-1]) for row in density])),
        white[..., 0],
    )
    return layout.outward(rows, like, layout.gain)


class Prediction(NamedTuple):
    """An output, with as much error as no model can foresee.

    Args:
        no_aclr: Why its ACLR cannot be trusted, if so.
        bounds: The best and the worst output, unless the captures excited the drive's band.
    """

    output: Samples
    no_aclr: str | None
    bounds: tuple[Samples, Samples] | None


def predicted(
    estimate: AmplifierEstimate, drive: Samples, rate: float, channels: Sequence[Channel | None]
) -> Prediction:
    known, error = estimate.amplifier(drive), PredictionError.of(estimate, drive)
    expected = error.cautious + _UNNOTICED * error.distortion
    layout, output = estimate.amplifier.layout, known + noise(estimate, expected, drive)
    if error.is_confirmed:
        return Prediction(output, None, None)
    frequency = (FREQUENCY / layout.step + (layout.radio.carrier if layout.radio else 0)) * rate

    def is_open(port: int, channel: Channel) -> bool:
        beyond = channel.beyond(frequency, np.iscomplexobj(known))
        adjacent = (beyond > 0.05 * channel.spacing) & (beyond < channel.spacing)
        left, distortion = (d[port, adjacent].sum() for d in (error.posterior, error.distortion))
        y = np.atleast_2d(known)[port]
        leakage = 10 ** ((aclr(y, rate, channel).worst_db or 0) / 10) / channel.carriers
        power = (rms(y) / (layout.unit * layout.gain)) ** 2
        return estimate.has_few_lines or left > max(
            _MOST_OPEN * distortion, 4 * SIZE * leakage * power
        )

    left_open = any(is_open(port, channel) for port, channel in enumerate(channels) if channel)
    amiss = (_UNDER_TONES if estimate.has_few_lines else _STOPPED) * error.untrusted
    best, worst = _BEST * error.likely, _WORST * expected + amiss
    bounds = known + noise(estimate, best, drive), known + noise(estimate, worst, drive)
    return Prediction(output, _LEFT_OPEN if left_open else None, bounds)
