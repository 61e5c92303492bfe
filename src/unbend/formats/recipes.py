"""The sample rate and channel of a generated waveform, from the recipe beside its file."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from unbend.errors import UnbendError
from unbend.formats.source import Source
from unbend.signals import Channel

_WRITTEN_WITHIN_SECONDS = 60
_LOOKED_AT = 1 << 17


def with_recipe(source: Source, file: Path, given_rate: float | None) -> Source:
    """The source with what its recipe adds. One that anything contradicts is ignored."""
    beside = Path(f"{file}.recipe.json")
    try:
        age = beside.stat().st_mtime - file.stat().st_mtime
    except OSError:
        return source
    # A recipe is written right after its waveform, so any other file has replaced that.
    if not 0 <= age < _WRITTEN_WITHIN_SECONDS:
        return source
    from unbend.waveforms.new_radio import default_rate
    from unbend.waveforms.recipe import read_recipe

    try:
        if (recipe := read_recipe(file)) is None:
            return source
        channel, carrier = Channel(recipe.bandwidth, recipe.carriers or 1), recipe.carrier or 0.0
        rate = recipe.sample_rate or default_rate(recipe.bandwidth + 1.5 * carrier)
    except (UnbendError, ValueError, OverflowError):
        return source
    least = 0.0 if recipe.symbol_rate or recipe.kind == "multitone" else 0.6
    belongs = (
        0 < rate < math.inf
        and all(math.isclose(r, rate, rel_tol=1e-6) for r in (source.sample_rate, given_rate) if r)
        and recipe.length in (None, source.length)
        and source.is_complex == (not carrier)
        and _fills(source, carrier / rate, channel.bandwidth / rate, least)
    )
    if not belongs:
        return source
    # A channel is centred on 0 Hz, which a real waveform at a carrier is not.
    known = source.channel or (None if carrier else channel)
    return replace(source, sample_rate=source.sample_rate or rate, channel=known)


def _fills(source: Source, centre: float, width: float, least: float) -> bool:
    """Whether the power lies within a band, and spreads over at least a part `least` of it."""
    samples = source.read(0, _LOOKED_AT)
    power = abs(np.fft.fft(samples * np.hanning(len(samples)))) ** 2
    frequency = np.fft.fftfreq(len(samples))
    distance = abs((abs(frequency) if centre else frequency) - centre)
    within = power[distance <= width / 2 + 2 / len(samples)].sum()
    inner = power[distance < least * width / 2].sum()
    return bool(within > 0.98 * power.sum() and inner < 0.97 * power.sum())
