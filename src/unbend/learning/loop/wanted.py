"""The signals that a loop learns: the user's, and more that are made of the first.

A model with thousands of coefficients needs more samples than a generator's waveform may hold.
A variant has the waveform's length, spectrum and amplitudes, so it is as safe to send.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from unbend.captures.sync.stimulus import shortest_period
from unbend.graph.ports import stacked
from unbend.learning.request import Ports
from unbend.learning.split import Split, split
from unbend.learning.targets import backwards
from unbend.measure.blocks import around_peak, peak, rms
from unbend.measure.loops import faded
from unbend.signals import Channel, Samples

_LONGEST = 1 << 18
_SAMPLES_FOR_EACH = 48
_TURN = np.exp(1j * np.pi * (3 - 5**0.5))  # the golden angle, whose multiples never meet


class Wanted(NamedTuple):
    """A signal with a row for each port. Its `number` is its place among the user's, from 1."""

    x: Samples
    parts: Split
    channels: Sequence[Channel | None] = ()
    number: int = 0


def users_signals(
    every: Sequence[Ports], channels: Sequence[Sequence[Channel | None]], reach: int
) -> list[Wanted]:
    """The first is the one with the highest peak, which sets the gain."""
    found = []
    for number, (ports, own) in enumerate(zip(every, channels, strict=True), 1):
        x = _excerpt(stacked([port.x for port in ports]))
        # Repeats of one waveform would put the same samples into every part.
        period = max(map(shortest_period, np.atleast_2d(x)))
        found.append(Wanted(x, split(x[..., :period], reach), own, number))
    first = max(found, key=lambda one: peak(one.x))
    return sorted(found, key=lambda one: one is not first)


def variants(wanted: Wanted, budget: int, phase_sensitive: bool) -> list[Wanted]:
    """As many as a model of `budget` parameters gains from, and at most three.

    The first is the signal backwards. Turned copies teach only a model that sees the absolute
    phase. Each is learned where it is made of training samples.
    """
    x, length, training = wanted.x, wanted.x.shape[-1], wanted.parts.training
    mirrored = backwards(x), tuple(range(length - s.stop, length - s.start) for s in training)
    found = [mirrored]
    if phase_sensitive and np.iscomplexobj(x):
        each = enumerate([mirrored, (x, training), mirrored], 1)
        found = [((v * _TURN**number).astype(x.dtype), spans) for number, (v, spans) in each]
    count = budget * _SAMPLES_FOR_EACH // (len(np.atleast_2d(x)) * sum(map(len, training)))
    return [Wanted(v, Split(spans, (), (), wanted.parts.guard)) for v, spans in found[:count]]


def _excerpt(x: Samples) -> Samples:
    """Of a long signal, the stretch around its peak, unless that would load the device more."""
    stretch = x[..., around_peak(x, _LONGEST)]
    is_cut = stretch.shape != x.shape and 0.94 < rms(stretch) / rms(x) < 1.06
    return faded(stretch) if is_cut else x
