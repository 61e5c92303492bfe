"""Training pairs that teach a post-inverse what to do outside the signal's band.

A post-inverse can remove the distortion outside the band by merely filtering it away. That lowers
its NMSE, but as a predistorter it then sends nothing to cancel that distortion. So each recorded
pair is joined by one whose output is clean outside the band, as a wanted signal is, and whose input
is the drive that would have given it. A filter cannot fit both.
"""

from dataclasses import replace

import numpy as np

from unbend.graph.ports import stacked
from unbend.learning.records import Record
from unbend.learning.rough_inverse import RoughInverse, rough_inverse
from unbend.learning.split import CONTEXT
from unbend.learning.task import Task
from unbend.measure.matching import best_gain
from unbend.measure.welch import two_sided
from unbend.signals import Samples


def in_band(x: Samples, y: Samples, frequency: Samples) -> Samples:
    """1 where the input `x` explains the output `y`, falling to 0 where only distortion is."""
    segment = min(1024, max(1 << (len(x) // 8).bit_length(), 64))
    sent, received = (two_sided(s, 1.0, segment) for s in (x, y))
    share = np.minimum(sent.density / (0.05 * received.density + 1e-30), 1)
    return np.interp(frequency, sent.frequency, share, period=1)


def cleaned(x: Samples, y: Samples, inverse: RoughInverse) -> tuple[Samples, Samples]:
    """The drive that gives `y` without its out-of-band distortion, and that, in input units."""
    size = 1 << (len(x) + CONTEXT).bit_length()
    outside = 1 - in_band(x, y, np.fft.fftfreq(size))
    distortion = np.fft.ifft(outside * np.fft.fft(y, size))[: len(x)]
    clean = (y - (distortion if np.iscomplexobj(y) else distortion.real)).astype(y.dtype)
    return x + inverse(clean) - inverse(y), clean


def with_cleaned(record: Record) -> tuple[Record, Record]:
    """A post-inverse's whole record, and its cleaned twin. Only the first input is the output."""
    (y, *others), x = np.atleast_2d(record.source), record.target
    gain = best_gain(x, y)
    drive, clean = cleaned(x, y * gain, rough_inverse(x, y * gain))
    return record, replace(record, source=stacked([clean / gain, *others]), target=drive)


def augmented(task: Task, gain_ratio: float) -> Task:
    """A post-inverse's task with such pairs. `gain_ratio` is the wanted gain over the device's."""
    problem, scaling = task.problem.thinned(1 << 18), task.template.scaling
    ratio = gain_ratio * scaling.input_limit / scaling.output_scale
    x = np.concatenate([span.of(span.record.target) for span in problem.training])
    y = np.concatenate([span.of(span.record.source) for span in problem.training])
    inverse, records = rough_inverse(x, y * ratio), []
    for span in problem.training + problem.validation:
        record, first = span.record, max(span.at.start - CONTEXT, 0)
        around, at = (
            slice(first, span.at.stop + CONTEXT),
            range(span.at.start - first, span.at.stop - first),
        )
        training, validation = ((at,), ()) if span.at in record.training else ((), (at,))
        counted = None if record.counted is None else record.counted[around]
        x, y = record.target[around], record.source[around] * np.float32(ratio)
        for drive, output in ((x, y), cleaned(x, y, inverse)):
            records.append(
                Record(
                    output / np.float32(ratio), drive, training, validation, record.weight, counted
                )
            )
    return task.on(*records)
