"""Headerless files of floats or integers, with I and Q in turn. Keysight's `.wfm` is one."""

from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from unbend.errors import UnbendError
from unbend.formats.binary import SampleType, Stretch, interleaved
from unbend.formats.plausibility import refuse_encrypted, refuse_header, require_fit
from unbend.formats.source import Source
from unbend.formats.writing import Waveform, Written
from unbend.measure.blocks import decibels

_FEWEST_COUNTS = 16


def read(path: Path, sample_type: str | None) -> list[Source]:
    stored = SampleType.named(sample_type) if sample_type else SampleType.of_file(path)
    stored, data = stored or SampleType.named("cf32"), Stretch.whole(path)
    if path.suffix.lower() == ".wfm":
        refuse_encrypted(data)
    require_fit(data, stored)
    refuse_header(data, stored)
    return interleaved(data, stored)


def write(path: Path, waveform: Waveform) -> Written:
    named = SampleType.of_file(path)
    stored = SampleType.named(waveform.sample_type) if waveform.sample_type else named
    if named and stored != named:
        raise UnbendError(f"The name {path.name} declares {named}, not {stored}. Change one.")
    written, _ = write_samples(path, waveform, stored or SampleType.named("cf32"), adapt=False)
    notes = [*written.notes, *waveform.rate_note()]
    if path.suffix.lower() == ".wfm":
        rms = waveform.levels[1] * written.scale
        notes.append(f"With ALC off, give the generator the RMS, {rms:.4f}. Less would overdrive.")
        if waveform.length < 512 or waveform.length % 8:
            notes.append("Keysight's MXG needs an even count from 60, its VXG 512 + 8 n samples.")
    return replace(written, notes=tuple(notes))


def write_samples(
    path: Path, waveform: Waveform, stored: SampleType, *, adapt: bool
) -> tuple[Written, SampleType]:
    """Write the bare samples. With `adapt`, the signal decides between real and complex."""
    scale, notes = (1.0, []) if stored.number.kind == "f" else _integer_scale(waveform, stored)
    with path.open("wb") as file:
        is_complex = write_numbers(file, waveform, stored, scale * stored.full_scale, adapt=adapt)
    stored = replace(stored, is_complex=is_complex) if adapt else stored
    if stored.is_complex and not is_complex:
        notes.append("The signal is real, so Q is zero. Write .f32 or .npy to keep it real.")
    return Written(path, tuple(notes), scale), stored


def write_numbers(
    file: BinaryIO, waveform: Waveform, stored: SampleType, factor: float, *, adapt: bool = False
) -> bool:
    """Write the samples times `factor`, and return whether the signal was complex."""
    for block in waveform:
        is_complex = block.dtype.kind == "c"
        if is_complex and not (stored.is_complex or adapt):
            raise UnbendError(f"The signal is complex and {stored} is real. Use a complex type.")
        if stored.is_complex and not adapt:
            block = block.astype(np.result_type(block, np.complex64), copy=False)
        numbers = block.view(block.real.dtype)
        if stored.number.kind != "f":
            numbers = np.rint(np.multiply(numbers, factor, dtype=np.float64)) + stored.zero
        elif float(max(numbers.max(), -numbers.min())) > np.finfo(stored.number).max.item():
            raise UnbendError(f"The samples are too large for {stored}. Use cf64 or .npy.")
        file.write(numbers.astype(stored.number, copy=False).data)
    return is_complex


def _integer_scale(waveform: Waveform, stored: SampleType) -> tuple[float, list[str]]:
    """Scale down what would clip. Never scale up: a radio would play that louder."""
    peak, _ = waveform.levels
    if stored.number.itemsize > 4:
        raise UnbendError(f"{stored} cannot be written. Use ci32 or cf64.")
    if 0 < peak * stored.full_scale < _FEWEST_COUNTS:
        cause = f"The signal peaks at {peak:.3g} of full scale, and {stored} would destroy it"
        raise UnbendError(f"{cause}. Scale it up first, or write floating-point samples.")
    ceiling = 1 - 1 / stored.full_scale
    if peak <= ceiling:
        return 1.0, [f"The level is unchanged, with 1 stored as {stored.full_scale} counts."]
    change = 2 * decibels(ceiling / peak)
    return ceiling / peak, [
        f"The samples were scaled by {change:.3g} dB so that none clips. "
        f"Raise the generator's gain by {-change:.3g} dB to play them at the same level."
    ]
