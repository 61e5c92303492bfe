"""Direct learning: wanted signals, and the drives that make the amplifier's model put them out."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from unbend.learning.amplifier.identification import AmplifierEstimate
from unbend.learning.records import Record
from unbend.learning.split import Split
from unbend.learning.task import Task, Template
from unbend.measure.blocks import around_peak, energy, limited, peak, rms
from unbend.measure.loops import FADE, faded, filtered
from unbend.measure.matching import best_gain
from unbend.signals import Samples

BACK_OFF = (0.5, 0.25)
"""A predistorter is also used 6 and 12 dB below the level that it learned."""
_SIDE_SAMPLES = 4096
_SKIRTS = 0.05
"""About what OFDM without a window has, in amplitude."""
_BACKED_OFF, _LOUDER, _NOISE, _SKIRTED = 0.05, 0.005, 0.1, 0.003
"""What the relative error of each further signal counts, beside 1 for a wanted signal's."""
_BESIDE_MEASURED = 0.1
"""The trust in targets from the amplifier's model, where others have been measured."""


class Target(NamedTuple):
    """A wanted signal, and the drive that a loop has found for it."""

    x: Samples
    drive: Samples
    parts: Split


def backwards(x: Samples) -> Samples:
    """Another signal with the same spectrum and amplitudes."""
    return x[..., ::-1].conj()


def backed_off(x: Samples, level: float, step: int) -> Samples:
    """The stretch around the peak, at a lower level. The bias of real samples stays."""
    x = x[..., around_peak(x, step * _SIDE_SAMPLES)]
    return level * x if np.iscomplexobj(x) else level * x + (1 - level) * x.mean()


def computed_records(
    task: Task, estimate: AmplifierEstimate, signals: Sequence[Samples]
) -> tuple[Record, ...]:
    """Each signal and the further ones to train on, and the first backwards to validate on."""
    template, x, step = task.template, signals[0], estimate.amplifier.layout.step
    other, side = backwards(x)[..., : 4 * step * _SIDE_SAMPLES], backed_off(x, 1, step)
    louder = side * (template.scaling.input_limit / template.peak_of(side))
    shares = [*((one, 1.0) for one in signals), *_further(template, estimate, x), (louder, _LOUDER)]
    checked = _record(task, estimate, other, energy(other), template.gain)
    return (
        *(_record(task, estimate, v, share * energy(x), template.gain) for v, share in shares),
        replace(checked, training=(), validation=checked.training),
    )


def measured_records(
    task: Task, estimate: AmplifierEstimate, targets: Sequence[Target]
) -> list[Record]:
    """The drives that a loop has found, and further ones from the amplifier's model.

    None of those is louder. Beyond the peaks, that model would only spoil measured targets.
    """
    template, (x, drive, _) = task.template, targets[0]
    records = [
        replace(
            template.record(
                _limited(one.x, task), one.drive, one.parts.training, one.parts.validation
            ),
            weight=energy(x) / energy(one.x),
        )
        for one in targets
    ]
    # The model's gain may be a little off the device's by now.
    gain, counts = best_gain(estimate.amplifier(drive), x), _BESIDE_MEASURED * energy(x)
    further = _further(template, estimate, x)
    return records + [_record(task, estimate, v, share * counts, gain) for v, share in further]


def _further(
    template: Template, estimate: AmplifierEstimate, x: Samples
) -> list[tuple[Samples, float]]:
    """Signals that a model of `x` alone would be open to, each with what its error counts."""
    layout = estimate.amplifier.layout
    side = backed_off(x, 1, layout.step)
    rows = layout.inward(side)
    away = np.array([path.band.away(rows.shape[-1]) for path in estimate.amplifier.paths])
    white = np.random.default_rng(0).normal(size=(*rows.shape, 2)) @ [1, 1j]

    def noise(response: Samples) -> Samples:
        shaped = filtered(white if np.iscomplexobj(rows) else white.real, response)
        return layout.outward(shaped, side) * template.levels

    skirts = noise(1 / np.hypot(1, 2 * away))
    signals = [(backed_off(x, level, layout.step), _BACKED_OFF) for level in BACK_OFF]
    signals.append((side + skirts * (_SKIRTS * rms(side) / rms(skirts)), _SKIRTED))
    if estimate.has_few_lines:
        filled = noise(abs(away) <= 0.5)
        signals.append((filled * (peak(x) / peak(filled)), _NOISE))
    return signals


def _record(
    task: Task, estimate: AmplifierEstimate, wanted: Samples, counts: float, gain: complex
) -> Record:
    """Weighted so that its error `counts` as that of a signal with so much energy would."""
    template, length = task.template, wanted.shape[-1]
    edge, wanted = min(FADE + task.guard, length // 4), faded(wanted)
    drive = estimate.amplifier.drive_for(gain * wanted, template.peaks)
    record = template.record(_limited(wanted, task), drive, (range(edge, length - edge),))
    return replace(record, weight=counts / energy(wanted))


def _limited(x: Samples, task: Task) -> Samples:
    return limited(x, task.template.scaling.input_limit * task.template.levels)
