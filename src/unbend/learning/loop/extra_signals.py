"""More signals to learn from, made of the one that the user gave.

A model with thousands of coefficients needs more samples than a generator's waveform may hold.
A variant has the waveform's length, spectrum and amplitudes, so it is as safe to send.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from unbend.learning.records import length
from unbend.learning.split import Part
from unbend.learning.task import Task
from unbend.signals import Samples

_SAMPLES_FOR_EACH = 48
_TURN = np.exp(1j * np.pi * (3 - 5**0.5))  # the golden angle, whose multiples never meet


class Variant(NamedTuple):
    """A signal, and the part of it that was made of training samples."""

    samples: Samples
    training: Part


def variants(x: Samples, training: Part, budget: int, phase_sensitive: bool) -> list[Variant]:
    """As many as a model of `budget` parameters gains from, and at most three.

    The first is `x` backwards. Turned copies teach only a model that sees the absolute phase.
    """
    backwards = Variant(
        x[::-1].conj(), tuple(range(len(x) - s.stop, len(x) - s.start) for s in training)
    )
    found = [backwards]
    if phase_sensitive and np.iscomplexobj(x):
        found = [
            Variant((samples * _TURN**number).astype(x.dtype), span)
            for number, (samples, span) in enumerate([backwards, (x, training), backwards], 1)
        ]
    return found[: budget * _SAMPLES_FOR_EACH // sum(map(len, training))]


def with_variants(task: Task, learned: Sequence[tuple[Variant, Samples]]) -> Task:
    """The task with each variant and its ideal drive added to the training part."""
    more = (task.template.record(samples, drive, span) for (samples, span), drive in learned)
    task = task.on(*task.problem.records, *more)
    return replace(task, independent_samples=length(task.problem.training))
