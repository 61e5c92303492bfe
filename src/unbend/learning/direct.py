"""Direct learning: training pairs of a wanted signal and the drive that gives it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from unbend.learning.device.identification import Identified
from unbend.learning.device.inversion import ideal_drive
from unbend.learning.device.model import filtered
from unbend.learning.device.stretches import MARGIN, faded
from unbend.learning.evaluation.judge import BACK_OFF
from unbend.learning.records import Record
from unbend.learning.task import Task
from unbend.measure import occupied_bandwidth
from unbend.measure.blocks import around_peak, limited, peak, rms
from unbend.signals import Samples

_SIDE_SAMPLES = 4096
_SKIRTS = 0.05
"""About what OFDM without a window has, in amplitude."""
_BACKED_OFF, _LOUDER, _NOISE, _SKIRTED = 0.05, 0.02, 0.1, 0.003
"""What the relative error of each further signal counts, beside 1 for the wanted signal's own."""


def direct_records(
    task: Task, found: Identified, x: Samples, others: Sequence[Samples] = ()
) -> list[Record]:
    """`x` to train on and backwards to validate on, and signals that `x` leaves a model open to.

    The inputs of `others` captures count as much as `x`.
    """
    conditions, limit = task.template.conditions, task.template.scaling.input_limit
    side = x[around_peak(x, _SIDE_SAMPLES)]
    louder = _pair(task, found, side * (limit / peak(side)), x, _LOUDER)
    own, backwards = _pair(task, found, x), _pair(task, found, x[::-1].conj()[: 4 * _SIDE_SAMPLES])
    records = [own, replace(backwards, training=(), validation=backwards.training), louder]
    records += [_pair(task, found, other[around_peak(other, len(x))], x) for other in others]
    white = np.random.default_rng(0).normal(size=(len(side), 2)) @ [1, 1j]
    frequency = np.fft.fftfreq(len(side))
    if found.has_few_lines:
        rate, channel = conditions.sample_rate or 1.0, conditions.channel
        width = channel.bandwidth / rate if channel else 2 * occupied_bandwidth(x, 1.0)
        noise = filtered(white, abs(frequency) <= max(width / 2, 0.01))
        records.append(_pair(task, found, noise * (peak(x) / peak(noise)), x, _NOISE))
    # Without these the model may amplify the skirts of a signal that is less clean than `x`.
    skirts = filtered(white, 1 / np.hypot(1, 2 * found.widths_away(frequency)))
    skirts *= _SKIRTS * rms(side) / rms(skirts)
    records.append(_pair(task, found, side + skirts, x, _SKIRTED))
    return records + backed_off_records(task, found, x)


def backed_off_records(task: Task, found: Identified, x: Samples) -> list[Record]:
    """Pairs at lower levels, at which a capture has few samples and those count little."""
    side = x[around_peak(x, _SIDE_SAMPLES)]
    return [_pair(task, found, level * side, x, _BACKED_OFF) for level in BACK_OFF]


def _pair(
    task: Task,
    found: Identified,
    wanted: Samples,
    beside: Samples | None = None,
    share: float = 1.0,
) -> Record:
    template, edge = task.template, min(MARGIN // 2 + task.guard, len(wanted) // 4)
    assert template.conditions.gain is not None and template.scaling.peak is not None
    wanted = faded(wanted)
    drive = ideal_drive(found.device, wanted * template.conditions.gain, template.scaling.peak)
    source = limited(wanted, template.scaling.input_limit)
    record = template.record(source, drive, (range(edge, len(wanted) - edge),))
    if beside is None:
        return record
    return replace(
        record, weight=share * len(beside) * rms(beside) ** 2 / (len(wanted) * rms(wanted) ** 2)
    )
