"""Carriers with the numerologies of 5G NR."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from unbend.errors import UnbendError, require_positive
from unbend.signals import Channel, as_channel, as_samples
from unbend.waveforms.multicarrier import Ofdm, fft_size
from unbend.waveforms.nr_test_models import FRAME, Duplex, fill_test_model
from unbend.waveforms.numerology import Numerology, numerology
from unbend.waveforms.waveform import (
    Mask,
    Modulation,
    Symbols,
    Waveform,
    lines_per_carrier,
    modulated,
    padded,
    random_qam,
)

HALF_SUBFRAME = 0.5e-3
"""The time in seconds after which NR's pattern of cyclic prefixes repeats."""
_EMPTY_COMB = 0.02
"""17 dB down: below any de-boosted allocation, and above the noise of crest-factor reduction."""
_EMPTY_ELEMENT = 1e-3
"""30 dB down: below the innermost points of 1024-QAM, which lie at -25 dB."""


def nr(
    bandwidth: float | Channel,
    sample_rate: float | None = None,
    *,
    subcarrier_spacing: float | None = None,
    frequency_range: int | None = None,
    duration: float | None = None,
    order: int | None = None,
    seed: int = 0,
    carriers: int = 1,
    test_model: str | None = None,
    duplex: Duplex | None = None,
) -> Waveform:
    """NR carriers with random QAM symbols in every resource element, or one of 3GPP's test models.

    Args:
        bandwidth: Total width of all carriers in Hz, or a channel of any carriers.
            Each must have one of NR's widths.
        sample_rate: In Hz, a multiple of 2 kHz. By default that of `default_rate`.
        subcarrier_spacing: In Hz. By default 30 kHz in FR1 and 120 kHz in FR2.
        frequency_range: 1 or 2. By default FR1 where it has such a carrier.
        duration: In seconds, rounded up to whole half subframes of 0.5 ms. By default one, or
            a test model's 10 ms (FDD) or 20 ms (TDD).
        order: Of the QAM: 4, 16, 64 (the default), 256, 1024 or 4096.
        seed: Of the random symbols.
        carriers: Number of equally wide carriers side by side.
        test_model: "TM1.1", "TM3.1", "TM3.1a" or "TM3.1b" of FR1. It sets the QAM and the data.
        duplex: A test model's: "fdd" (the default) or "tdd".
    """
    channel = as_channel(bandwidth, carriers)
    kinds = [numerology(c.width, subcarrier_spacing, frequency_range) for c in channel.each]
    sample_rate = default_rate(channel.reach) if sample_rate is None else sample_rate
    require_positive(sample_rate, "The sample rate")
    if test_model is None and duplex is not None:
        raise UnbendError("Only a test model has a duplex mode. Name one, such as TM3.1.")
    if test_model is not None and (order is not None or seed):
        raise UnbendError("A test model has its own modulation and data. Give neither, nor a seed.")
    if duration is None:
        duration = HALF_SUBFRAME if test_model is None else FRAME * (2 if duplex == "tdd" else 1)
    require_positive(duration, "The duration")
    halves = math.ceil(duration / HALF_SUBFRAME * (1 - 1e-9))
    exact = halves * HALF_SUBFRAME * sample_rate
    length = round(exact)
    lines_per_carrier(length, sample_rate, channel)
    if abs(exact - length) > 1e-3:
        raise UnbendError(
            f"At {sample_rate:.12g} samples a second, {halves / 2:g} ms of NR is no whole number "
            "of samples and would not loop. Choose a sample rate that is a multiple of 2 kHz."
        )
    modems = [_modem(kind, halves) for kind in kinds]
    if test_model is None:
        modulation = random_qam(modems, 64 if order is None else order, seed)
    else:
        modulation = fill_test_model(modems, kinds, test_model, duplex or "fdd")
    return replace(modulated(modulation, length, sample_rate, channel), numerology=kinds[0])


def as_nr(
    samples: ArrayLike, sample_rate: float, channel: Channel, subcarrier_spacing: float
) -> Waveform:
    """An NR waveform from another generator, with its own symbols taken as the ideal ones.

    It must be whole half subframes long, start with one, and have the normal cyclic prefix.
    """
    x, kinds = as_samples(samples), [numerology(c.width, subcarrier_spacing) for c in channel.each]
    lines_per_carrier(x.size, sample_rate, channel)
    halves = x.size / sample_rate / HALF_SUBFRAME
    if not math.isclose(halves, round(halves), rel_tol=1e-7):
        raise UnbendError(
            f"The reference lasts {halves / 2:.7g} ms. To demodulate it as NR, cut it to whole "
            "half subframes of 0.5 ms."
        )
    modems = [_modem(kind, round(halves)) for kind in kinds]
    waveform, lines = Waveform(x, sample_rate, channel, numerology=kinds[0]), np.fft.fft(x)
    carriers = [
        (m, lines[centre + m.lines]) for m, centre in zip(modems, waveform.centres, strict=True)
    ]
    if min(modem.prefix_match(amplitudes) for modem, amplitudes in carriers) < 0.7:
        raise UnbendError(
            f"The reference has no cyclic prefixes where NR at {subcarrier_spacing / 1e3:g} kHz "
            "puts them. Check the subcarrier spacing, and that it starts with a subframe."
        )
    grids = [modem.demodulate(amplitudes) for modem, amplitudes in carriers]
    symbols, allocated = padded(grids), padded([_in_use(grid) for grid in grids])
    symbols /= np.sqrt(np.mean(np.abs(symbols[allocated]) ** 2))
    return replace(waveform, modulation=Modulation(tuple(modems), None, symbols, allocated))


def _in_use(grid: Symbols) -> Mask:
    """The resource elements that carry something, in a grid whose empty ones may hold noise."""
    power = np.abs(grid) ** 2
    # NR allocates whole resource blocks, or beside a reference signal every other subcarrier.
    combs = power.reshape(len(grid), -1, 6, 2).mean(axis=2, keepdims=True)
    typical = np.average(combs, weights=combs)
    filled = np.repeat(combs > _EMPTY_COMB * typical, 6, axis=2).reshape(grid.shape)
    return filled & (power > _EMPTY_ELEMENT * typical)


def default_rate(bandwidth: float) -> float:
    """The lowest rate of 30.72 MS/s times a power of two that is 4.5 times `bandwidth` or more."""
    require_positive(bandwidth, "The bandwidth")
    return 30.72e6 * 2.0 ** math.ceil(math.log2(4.5 * bandwidth / 30.72e6))


def _modem(kind: Numerology, halves: int) -> Ofdm:
    width = kind.width / kind.subcarrier_spacing
    size, scale = fft_size(width), round(kind.subcarrier_spacing / 15e3)
    # TS 38.211, 5.3.1: the first symbol of each half subframe has the longer prefix.
    prefixes = np.full(7 * scale, 144 * size // 2048)
    prefixes[0] += 16 * scale * size // 2048
    return Ofdm(size, 12 * kind.resource_blocks, np.tile(prefixes, halves), width, kind.evm_window)
