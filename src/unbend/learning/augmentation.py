"""Training pairs that teach a post-inverse what to do outside the signal's band.

A post-inverse can remove the distortion outside the band by merely filtering it away. That lowers
its NMSE, but as a predistorter it then sends nothing to cancel that distortion. So each recorded
pair gets a twin whose output is clean outside the band, as a wanted signal is, and whose input is
the drive that would have given it. A filter cannot fit both.
"""

from dataclasses import replace

import numpy as np

from unbend.learning.records import Spans
from unbend.learning.roles import Task
from unbend.learning.rough_inverse import RoughInverse, rough_inverse
from unbend.learning.split import CONTEXT
from unbend.measure.welch import two_sided
from unbend.signals import Samples


def in_band(x: Samples, y: Samples, frequency: Samples) -> Samples:
    """1 where the input `x` explains the output `y`, falling to 0 where only distortion is."""
    segment = min(1024, max(1 << (len(x) // 8).bit_length(), 64))
    sent, received = (two_sided(s, 1.0, segment) for s in (x, y))
    share = np.minimum(sent.density / (0.05 * received.density + 1e-30), 1)
    return np.interp(frequency, sent.frequency, share, period=1)


def twin(x: Samples, y: Samples, inverse: RoughInverse) -> tuple[Samples, Samples]:
    """The drive and the output of the twin of a pair, both in the input's units."""
    size = 1 << (len(x) + CONTEXT).bit_length()
    outside = 1 - in_band(x, y, np.fft.fftfreq(size))
    distortion = np.fft.ifft(outside * np.fft.fft(y, size))[: len(x)]
    clean = (y - (distortion if np.iscomplexobj(y) else distortion.real)).astype(y.dtype)
    return x + inverse(clean) - inverse(y), clean


def with_twins(task: Task, gain_ratio: float) -> Task:
    """A post-inverse's task with twins. `gain_ratio` is the wanted gain over the device's own."""
    problem = task.problem.thinned(1 << 18)
    ratio = gain_ratio * task.frame.input_limit / task.frame.output_scale
    x, y = (
        np.concatenate([signal[span.start : span.stop] for span in problem.training])
        for signal in (problem.target, problem.source)
    )
    inverse = rough_inverse(x, y * ratio)
    sources, targets, counted, length = [], [], [], 0

    def doubled(spans: Spans) -> Spans:
        nonlocal length
        placed = []
        for span in spans:
            first = max(span.start - CONTEXT, 0)
            around = slice(first, span.stop + CONTEXT)
            x, y = problem.target[around], problem.source[around] * np.float32(ratio)
            for drive, output in ((x, y), twin(x, y, inverse)):
                sources.append(output / np.float32(ratio))
                targets.append(drive)
                if problem.counted is not None:
                    counted.append(problem.counted[around])
                placed.append(range(length + span.start - first, length + span.stop - first))
                length += len(drive)
        return tuple(placed)

    training, validation = doubled(problem.training), doubled(problem.validation)
    problem = replace(
        problem,
        source=np.concatenate(sources),
        target=np.concatenate(targets),
        training=training,
        validation=validation,
        counted=np.concatenate(counted) if counted else None,
    )
    return replace(task, problem=problem)
