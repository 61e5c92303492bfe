"""Running a model over a recording or a file."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np

from unbend.captures import align, undo_all
from unbend.captures.blind import account
from unbend.captures.blind.stream import BlindStream
from unbend.captures.sync.recording import Curve, Recording
from unbend.errors import UnbendError
from unbend.files import PathLike
from unbend.formats import Source, Written, write_blocks, write_channels
from unbend.graph.ports import admitted
from unbend.measure.blocks import energy, peak
from unbend.measure.loops import JUDGED, ends_join, has_seam
from unbend.measure.matching import best_gain, exact_lag
from unbend.models.admission import Level, admit
from unbend.models.model import Model
from unbend.signals import Capture, Samples

_BLOCK, _KNOWN = 1 << 21, 1 << 16


def apply_to_file(
    model: Model, source: Source, path: PathLike, periodic: bool | None, level: Level
) -> Written:
    """Write the model's output for `source`, holding one block in memory at a time.

    Args:
        periodic: Whether to take the source as a loop. None does so if its ends join.
        level: What `admit` found for this source.
    """
    length, margin = source.length, model.memory + model.program.latency
    periodic = _is_loop(source, periodic)

    def run(x: Samples, periodic: bool) -> Samples:
        return model.limited(x if level.scale == 1 else level.scale * x, periodic=periodic)

    def blocks() -> Iterator[Samples]:
        if length <= _BLOCK:
            yield run(source.read(), periodic)
            return
        for start in range(0, length, _BLOCK):
            first, stop = max(start - margin, 0), min(start + _BLOCK, length)
            x = source.read(first, stop + margin)
            if periodic and start == 0:
                x, first = np.concatenate([source.read(length - margin), x]), -margin
            if periodic and stop + margin > length:
                x = np.concatenate([x, source.read(0, margin)])
            yield run(x, False)[start - first : stop - first]

    # A generator sets its level by a waveform's RMS value, which a predistorter changes.
    original = level.original_rms if model.role == "predistorter" else None
    rate = source.sample_rate or model.sample_rate
    return write_blocks(
        path, blocks, length, rate, reference_rms=original or None, markers=source.markers
    )


def apply_to_ports(
    model: Model,
    x: Samples,
    rate: float | None,
    path: PathLike,
    periodic: bool | None,
    choice: Literal["learned", "as-is"] | None,
) -> tuple[Written, Level]:
    """Write the outputs for a row at each port. Returns the level of the one that peaks highest.

    All ports are scaled alike, which keeps the ratios between them.
    """
    model.conditions.check_rate(rate)
    x, levels = admitted(x, model.program.given), np.array(model.wiring.levels)[:, None]

    def each(scale: float, choice: Literal["learned", "as-is"] | None) -> list[Level]:
        return [admit(model, [row].copy, choice) for row in x * (scale / levels)]

    found, scale = each(1.0, choice), 1.0
    if choice == "learned":
        scale = min((level.scale for level in found if level.peak), default=1.0)
        found = each(scale, "as-is")
    y = model.limited(scale * x, periodic=not has_seam(x) if periodic is None else periodic)
    highest = max(found, key=lambda level: level.peak)
    return write_channels(path, y, rate or model.sample_rate), replace(highest, scale=scale)


def receive_to_file(
    model: Model, source: Source, path: PathLike, periodic: bool | None
) -> tuple[Written, Level]:
    """Like `apply_to_file`, but through a blind receiver, which finds the level as it goes."""
    stream, known, receiver = model.stream(), model.blind, model.receiver
    assert isinstance(stream, BlindStream) and known and receiver
    blocks = partial(stream.whole, source.read, source.length, _is_loop(source, periodic))
    rate = source.sample_rate or model.sample_rate
    written = write_blocks(path, blocks, source.length, rate, markers=source.markers)
    if (lock := stream.lock) is None:
        level = admit(model, source.blocks, None)
    else:
        shift = stream.learned.dc - lock.level * lock.dc
        shift = shift.conjugate() if receiver.mirrored else shift
        level = admit(model, lambda: (lock.level * b + shift for b in source.blocks()), "as-is")
        level = replace(level, scale=lock.level)
    notes = account.found(known, lock), account.unresolved(known, model.is_complex)
    return replace(written, notes=(*notes, *written.notes)), level


def _is_loop(source: Source, periodic: bool | None) -> bool:
    if periodic is not None:
        return periodic
    return ends_join(source.read(0, JUDGED), source.read(max(source.length - JUDGED, 0)))


def equalize(model: Model, capture: Capture) -> Samples:
    """Equalize a recording whose delay, frequency, phase, level, mirror and DC are unknown.

    They are found against `capture.x`, what was sent. The result lies on its time axis.
    """
    return equalized(model, capture)[0]


def equalized(model: Model, capture: Capture) -> tuple[Samples, Samples]:
    """What `equalize` returns, and the recording as the model got it."""
    if model.role != "equalizer":
        raise UnbendError(f"A reference is for an equalizer, and this model is a {model.role}.")
    model.conditions.check_rate(capture.sample_rate)
    aligned = align(capture)
    received, bare = undo_all(capture.y, aligned), replace(model, receiver=None)
    level, gain = _level(bare, aligned.x[:_KNOWN], aligned.y[:_KNOWN] / aligned.gain)
    output = bare.limited(level * received)
    output /= gain
    # Aligning may split the link's own delay otherwise than it did when the model was fitted.
    sent = aligned.x[:_KNOWN] * np.hanning(len(aligned.x[:_KNOWN]))
    heard = output[aligned.start :][: len(sent)] * np.hanning(len(sent))
    lag = exact_lag(np.fft.fft(heard) * np.fft.fft(sent).conj(), 2)
    output = Recording(output, model.is_complex, delay=Curve(lag)).read(0, len(output))
    return output, level * received


def _level(model: Model, sent: Samples, received: Samples) -> tuple[complex, complex]:
    """The factor on `received` at which the model does best, and the gain that it then has.

    The files show neither the receiver's level nor how hard the link was driven. The distortion
    itself tells where on the learned curve the recording lies.
    """

    def gain_and_error(level: complex) -> tuple[complex, float]:
        output = model.limited(level * received)
        gain = best_gain(output, sent)
        return gain, energy(output / gain - sent)

    level = model.scaling.input_limit / peak(received) / 2
    level *= np.sign(gain_and_error(level)[0]).conjugate()
    for span in (4, 1.2, 1.025, 1.003):
        level = min(level * np.geomspace(1 / span, span, 17), key=lambda v: gain_and_error(v)[1])
        level *= np.sign(gain_and_error(level)[0]).conjugate()
    return level, gain_and_error(level)[0]
