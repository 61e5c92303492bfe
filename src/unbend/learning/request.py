"""What is asked for, checked before anything is aligned or measured."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from unbend.errors import UnbendError
from unbend.graph.ports import stacked
from unbend.learning.narrow_feedback import stated_band
from unbend.learning.pairs import naming, port_names
from unbend.learning.selection.candidates import Choice, require_known
from unbend.learning.split import FEWEST_SAMPLES
from unbend.learning.task import Template, emphasis
from unbend.measure.band import channel_of
from unbend.measure.blocks import audible, decibels, each_rms, peak, rms
from unbend.measure.occupancy import without_probe
from unbend.measure.radio import RadioBand
from unbend.models.ann import ANN
from unbend.models.model import Model
from unbend.models.wiring import MOST_PORTS, QUIETEST_PORT, Wiring
from unbend.options import Options, Role
from unbend.signals import Capture, Channel, Samples, Signal

Ports = Sequence[Capture]
"""The captures of ports that were sent together, or of the only port."""
_RANGE_DB = 45.0
"""Wider than a transmitter's range of power, and narrower than a change of units by 256."""
_LOUDER_DB = 6.0
"""A predistorted drive has up to so much less power than its signal."""
_LEAST_FOR_EACH = 12
"""Coefficients of a port: a gain, two orders and three couplings."""


def as_captures(
    x: Any, has_ports: bool, sample_rate: float | None, channel: Channel | None
) -> list[Ports]:
    """Each wanted signal's ports, as the captures of a perfect device."""

    def listed(given: Any) -> list[Any] | None:
        if isinstance(given, np.ndarray):
            return [*given] if given.ndim > 1 and 1 < len(given) < given.shape[-1] else None
        is_list = isinstance(given, list | tuple) and given and not np.isscalar(given[0])
        return [*given] if is_list else None

    def capture(given: Any) -> Capture:
        signal = given if isinstance(given, Signal) else Signal(given)
        samples = audible(signal.samples, "The wanted signal")
        return Capture(samples, samples, sample_rate or signal.sample_rate, channel)

    every = listed(x) or [x]
    if has_ports and not listed(every[0]):
        every = [every]
    return [[*map(capture, (has_ports and listed(one)) or [one])] for one in every]


def templates(
    captures: Sequence[Ports], model: Choice, role: Role | None, options: Options
) -> list[list[Template]]:
    """One for each port of each capture, unless they cannot be learned together."""
    require_known(model)
    if isinstance(model, Model) and model.wiring.kind != options.ports:
        had = f"ports={model.wiring.kind!r}" if model.wiring.kind else "a single port"
        raise UnbendError(f"A model is refitted for the ports that it had: {had}.")
    if len({len(ports) for ports in captures}) > 1:
        raise UnbendError("The captures differ in their number of ports. Give each all of them.")
    named = {
        ", ".join(filter(None, [f"Capture {number}" * (len(captures) > 1), port])): capture
        for number, ports in enumerate(captures, 1)
        for port, capture in zip(port_names(len(ports)), ports, strict=True)
    }
    _require_same_rate(named)
    found = []
    for name, capture in named.items():
        with naming(name):
            if name:
                audible(capture.x, "The input")
            found.append(one := Template.of(capture, model, role, options))
            known = one.conditions
            emphasis(options.adjacent_db, known, one.is_complex)
            stated_band(options.observation_bandwidth, known.sample_rate, known.channel, True)
    if len(found) > 1:
        _require_same_units(named)
        if found[0].conditions.role == "equalizer":
            raise UnbendError(
                "An equalizer is learned from one capture. Pass the most telling one."
            )
    if options.faults == "transmitter" and learned_band(model, found[0]):
        raise UnbendError(
            "Passband samples pass no I/Q modulator, so faults=transmitter has nothing to cancel. "
            "Leave it out."
        )
    if options.ports:
        for ports in captures:
            _require_ports(ports, model, found[0], options)
    count = len(captures[0])
    return [found[first : first + count] for first in range(0, len(found), count)]


def wired(ports: Sequence[Template], x: np.ndarray, options: Options) -> Template:
    """The template of the loudest port of the wanted signal `x`, with a level for every port."""
    levels = np.array([*map(peak, np.atleast_2d(x))]) if options.ports else np.ones(1)
    template = ports[int(levels.argmax())]
    if template.wiring.kind == options.ports:
        return template
    # Rounding up spares ports of one level their own limiters.
    levels = np.maximum(np.ceil(100 * (levels / levels.max())) / 100, QUIETEST_PORT)
    return replace(template, wiring=Wiring((), options.ports, ((),) * len(x), (*levels.tolist(),)))


def wanted_signal(wanted: Any, captures: Sequence[Ports], template: Template) -> Samples:
    """What `fit` was given as wanted, with a row for each port, unless it does not suit them."""
    if (role := template.conditions.role) != "predistorter":
        raise UnbendError(f"A wanted signal is for a predistorter, and the role is {role}.")
    every = as_captures(wanted, len(captures[0]) > 1, None, None)
    if len(every) > 1 or len(ports := every[0]) != len(captures[0]):
        raise UnbendError(f"Give one wanted signal for each of the {len(captures[0])} ports.")
    if {np.iscomplexobj(port.x) for port in ports} != {template.is_complex}:
        raise UnbendError("The wanted signal and the captures must both be real, or both complex.")
    if rate := template.conditions.sample_rate:
        named = {"The wanted signal": replace(ports[0], sample_rate=ports[0].sample_rate or rate)}
        _require_same_rate({"The capture": captures[0][0]} | named)
    if len(lengths := {len(port.x) for port in ports}) > 1 or min(lengths) < FEWEST_SAMPLES:
        raise UnbendError(f"The wanted signal needs {FEWEST_SAMPLES} samples, alike at all ports.")
    x = without_probe(stacked([port.x for port in ports]))
    loudest = max(rms(port.x) for ports in captures for port in ports)
    if not -_RANGE_DB < (db := 2 * decibels(each_rms(x).max() / loudest)) < _LOUDER_DB:
        raise UnbendError(
            f"The wanted signal lies {db:+.0f} dB from the captures' inputs, which show nothing of "
            "the device there. Scale it as they are."
        )
    return x


def with_channels(own: Sequence[Template], x: Samples, ports: Ports) -> list[Template]:
    """The templates of the `ports`, with what they do not state read off the wanted signal."""
    rate = own[0].conditions.sample_rate or 1.0
    found = map(channel_of, np.atleast_2d(x), [rate] * len(own), (port.channel for port in ports))
    each = zip(own, found, strict=True)
    return [replace(one, conditions=replace(one.conditions, channel=c)) for one, c in each]


def learned_band(model: Choice, template: Template) -> RadioBand | None:
    """The band of real passband samples that a predistorter learns, as a complex envelope.

    A long fiber gives each harmonic a phase of its own, so the whole output is no function of the
    input that a short model could hold. But a function of one sample cannot keep to a band.
    """
    structure = model.structure if isinstance(model, Model) else model
    family = structure.lower() if isinstance(structure, str) else structure.family
    if family == ANN.family or template.conditions.role != "predistorter":
        return None
    return template.conditions.radio_band(template.is_complex)


def _require_same_rate(named: dict[str, Capture]) -> None:
    """Refuse a capture at another rate than most, or of real samples among complex ones."""

    def rate(capture: Capture) -> str:
        given = capture.sample_rate
        return f"a sample rate of {given / 1e6:.7g} MS/s" if given else "no sample rate"

    def kind(capture: Capture) -> str:
        is_complex = np.iscomplexobj(capture.x) or np.iscomplexobj(capture.y)
        return "complex samples" if is_complex else "real samples"

    for stated in ([*map(rate, named.values())], [*map(kind, named.values())]):
        usual = max(stated, key=stated.count)
        for name, own in zip(named, stated, strict=True):
            if own != usual:
                raise UnbendError(
                    f"{name} has {own}, and {[*named][stated.index(usual)].lower()} has {usual}. "
                    "One model needs them alike: convert it, or leave it out."
                )


def _require_same_units(named: dict[str, Capture]) -> None:
    levels = np.array([2 * decibels(rms(capture.x)) for capture in named.values()])
    if np.ptp(levels) > _RANGE_DB:
        odd = int(np.abs(levels - np.quantile(levels, 0.5, method="lower")).argmax())
        raise UnbendError(
            f"{[*named][odd]} has an input {np.abs(levels - levels[odd]).max():.0f} dB from "
            "another's, so it seems to be in other units. Scale all inputs alike."
        )


def _require_ports(ports: Ports, model: Choice, template: Template, options: Options) -> None:
    kind, count = options.ports, len(ports)
    assert kind is not None
    if not 2 <= count <= MOST_PORTS[kind]:
        raise UnbendError(
            f"ports={kind!r} takes 2 to {MOST_PORTS[kind]} signals, one for each port, and "
            f"there {'is' if count == 1 else 'are'} {count}."
        )
    if not template.is_complex:
        raise UnbendError(
            "Ports are complex envelopes, and these are real or passband samples. Bands in one "
            "real signal are one port: leave ports out, or pass each port's I + 1j * Q."
        )
    for name in ("operations", "multipliers", "lookahead"):
        if getattr(options, name) is not None:
            raise UnbendError(f"{name} is for a single port. Leave it out.")
    if (options.budget or np.inf) < _LEAST_FOR_EACH * count:
        raise UnbendError(
            f"The budget is for all {count} ports. Give {_LEAST_FOR_EACH * count} or more."
        )
    if isinstance(model, Model) and model.wiring.count != count:
        raise UnbendError(f"The model has {model.wiring.count} ports. Refit it on as many.")
    if len(lengths := {len(port.x) for port in ports}) > 1:
        raise UnbendError(
            f"The ports' inputs have {min(lengths):,} to {max(lengths):,} samples. They are "
            "sent together, so give them one length and one start."
        )
