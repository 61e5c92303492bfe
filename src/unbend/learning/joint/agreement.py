"""Bringing captures of one device to one delay and one phase, or naming the one that differs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from unbend.captures.sync.recording import Curve, Recording
from unbend.errors import UnbendError
from unbend.learning.records import Record
from unbend.learning.selection.sampled import Sampled, left, solved
from unbend.learning.selection.states import Memory
from unbend.learning.task import Template
from unbend.measure.blocks import audible, decibels, energy, rms
from unbend.models.model import Model
from unbend.models.wiring import PLAIN
from unbend.options import Options, Role
from unbend.signals import Capture, Channel, Samples

Given = TypeVar("Given", bound=Options)

_ROWS = 3072
_LOAD_DB = 2.0
"""The most that heat, traps and bias move an amplifier's gain when its load changes."""
_RANGE_DB = 45.0
"""Wider than a transmitter's range of power, and narrower than a change of units by 256."""
_ALIKE, _WORSE = 10**-4.1, 3.0
"""One model of two captures may miss this much of them, or so many times what one each does.

Two stretches of one measured amplifier lose 0.3 dB at most, and two amplifiers 5.7 dB or more.
"""


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Tells which of several recordings a refusal is about."""
    try:
        yield
    except UnbendError as error:
        if name:
            error.args = (f"{name}: {error}",)
        raise


def common_template(
    captures: Sequence[Capture], model: object, role: Role | None, options: Options
) -> tuple[Template, list[Channel | None]]:
    """The template of the loudest of some captures that are alike, and each one's channel."""
    if isinstance(model, Model) and model.wiring.kind != options.ports:
        had = f"ports={model.wiring.kind!r}" if model.wiring.kind else "a single port"
        raise UnbendError(f"A model is refitted for the ports that it had: {had}.")
    if len(captures) == 1:
        template = Template.of(captures[0], model, role, options)
        return template, [template.conditions.channel]
    noun, templates = "Port" if options.ports else "Capture", []
    _require_same_rate(captures, noun)
    for number, capture in enumerate(captures, 1):
        with naming(f"{noun} {number}"):
            audible(capture.x, "The input")
            templates.append(Template.of(capture, model, role, options))
    levels = np.array([2 * decibels(rms(capture.x)) for capture in captures])
    if np.ptp(levels) > _RANGE_DB:
        odd = int(np.abs(levels - np.quantile(levels, 0.5, method="lower")).argmax())
        raise UnbendError(
            f"{noun} {odd + 1} has an input {np.abs(levels - levels[odd]).max():.0f} dB from "
            "another's, so it seems to be in other units. Scale all inputs alike."
        )
    if templates[0].conditions.role == "equalizer":
        raise UnbendError("An equalizer is learned from one capture. Pass the most telling one.")
    return templates[levels.argmax()], [template.conditions.channel for template in templates]


def under_spec(options: Given, spec: object, count: int, template: Template) -> Given:
    """A spec is met through the model of one steady device, which has no states or ports."""
    if spec is None:
        return options
    if count > 1 or options.ports or template.wiring != PLAIN:
        raise UnbendError(
            "A spec is met for one signal at one port, by a model without states. Give the "
            "loudest signal alone, or leave the spec out and set the gain."
        )
    return replace(options, states=False)


def _require_same_rate(captures: Sequence[Capture], noun: str) -> None:
    """Refuse a capture at another rate than most, or of real samples among complex ones."""

    def rate(capture: Capture) -> str:
        given = capture.sample_rate
        return f"a sample rate of {given / 1e6:.7g} MS/s" if given else "no sample rate"

    def kind(capture: Capture) -> str:
        is_complex = np.iscomplexobj(capture.x) or np.iscomplexobj(capture.y)
        return "complex samples" if is_complex else "real samples"

    for stated in ([*map(rate, captures)], [*map(kind, captures)]):
        usual = max(stated, key=stated.count)
        for number, own in enumerate(stated, 1):
            if own != usual:
                raise UnbendError(
                    f"{noun} {number} has {own}, and {noun.lower()} {stated.index(usual) + 1} has "
                    f"{usual}. One model needs them alike: convert it, or leave it out."
                )


class Offset(NamedTuple):
    """A record's target against the loudest record's, for the same source.

    Alignment takes out each one's mean phase, and with it some of the device's own AM/PM.

    Args:
        together: The relative error of one small model of both.
        apart: That of one model for each.
    """

    gain: complex = 1.0
    lag: float = 0.0
    together: float = 0.0
    apart: float = 0.0

    def undone(self, y: Samples) -> Samples:
        """`y` without this delay, gain and phase."""
        moved = Recording(y, np.iscomplexobj(y), delay=Curve(self.lag)).read(0, len(y))
        return (moved / self.gain).astype(y.dtype)

    @property
    def gain_db(self) -> float:
        return 2 * decibels(abs(self.gain))

    @property
    def discord(self) -> float:
        """Above 1, the two cannot be of one device."""
        return max(abs(self.gain_db) / _LOAD_DB, self.together / max(_ALIKE, _WORSE * self.apart))

    @property
    def cause(self) -> str:
        if abs(self.gain_db) > _LOAD_DB:
            return (
                f"Its gain is {abs(self.gain_db):.1f} dB from the other's at the same drive, so "
                "its units or its attenuation differ. Keep the receiver's gain fixed, and do not "
                "normalise each file by itself."
            )
        return (
            f"One model of both reaches {decibels(self.together):.0f} dB, and one of each "
            f"{decibels(self.apart):.0f} dB, so it is of another device, bias or carrier. Fit it "
            "by itself."
        )


def offsets(records: Sequence[Record], first: int, memory: Memory) -> list[Offset]:
    """Each record against number `first`."""
    samples = [Sampled([replace(record, weight=1.0)], _ROWS) for record in records]
    terms = [np.vstack([s.plain, s.state_terms(memory.states, memory.looped)]) for s in samples]
    return [
        Offset() if n == first else _compared(samples[first], terms[first], samples[n], terms[n])
        for n in range(len(records))
    ]


def agreed(records: Sequence[Record], first: int, memory: Memory) -> list[Offset]:
    """The `offsets` of captures, unless one is of another device or in other units."""
    found = offsets(records, first, memory)
    other = max(range(len(found)), key=lambda number: found[number].discord)
    if found[other].discord <= 1:
        return found
    # Of the two, the one that differs is further from the rest.
    rest = set(range(len(found))) - {first, other}
    against = {other: offsets(records, other, memory), first: found}
    odd, usual = sorted(against, key=lambda one: -sum(against[one][n].discord for n in rest))
    raise UnbendError(f"Capture {odd + 1} disagrees with capture {usual + 1}. {found[other].cause}")


def _compared(first: Sampled, first_terms: Samples, other: Sampled, terms: Samples) -> Offset:
    (record,), (at,) = other.records, other.index
    y, sizes = record.target, [energy(s.target) ** 0.5 for s in (first, other)]
    is_complex = np.iscomplexobj(y)
    early, late = (
        Recording(y, is_complex, delay=Curve(lag)).read(0, len(y))[at] for lag in (0.25, -0.25)
    )
    # Its samples at any gain and small lag are a mix of these: y, its slope and its curvature.
    shapes = np.array([y[at], 2 * (early - late), 16 * (early + late - 2 * y[at])]) / sizes[1]
    both = np.hstack([first_terms / sizes[0], terms / sizes[1]])
    known = np.append(first.target / sizes[0], np.zeros(len(at)))
    rest = left(both, np.vstack([known, np.pad(shapes, ((0, 0), (len(first.target), 0)))]))
    mix = -solved(rest[1:], rest[0])
    together = energy(rest[0] + mix @ rest[1:]) / 2
    own = zip((first_terms, terms), (first, other), sizes, strict=True)
    apart = np.mean([energy(left(rows, s.target)) / size**2 for rows, s, size in own])
    gain = complex(1 / mix[0])
    lag = float((mix[1] / mix[0]).real)
    return Offset(gain if is_complex else gain.real, lag, together, float(apart))
