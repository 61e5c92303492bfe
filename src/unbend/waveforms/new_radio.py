"""Carriers with the numerologies of 5G NR."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from unbend.errors import UnbendError, require_positive
from unbend.signals import Channel, as_samples
from unbend.waveforms.multicarrier import Ofdm, fft_size
from unbend.waveforms.numerology import Numerology, numerology
from unbend.waveforms.waveform import Modulation, Waveform, lines_per_carrier, modulated

HALF_SUBFRAME = 0.5e-3
"""The time in seconds after which NR's pattern of cyclic prefixes repeats."""


def nr(
    bandwidth: float,
    sample_rate: float | None = None,
    *,
    subcarrier_spacing: float | None = None,
    frequency_range: int | None = None,
    duration: float = HALF_SUBFRAME,
    order: int = 64,
    seed: int = 0,
    carriers: int = 1,
) -> Waveform:
    """NR carriers with random QAM symbols in every resource element.

    Args:
        bandwidth: Total width of all carriers, in Hz. Each must have one of NR's widths.
        sample_rate: In Hz, a multiple of 2 kHz. By default that of `default_rate`.
        subcarrier_spacing: In Hz. By default 30 kHz in FR1 and 120 kHz in FR2.
        frequency_range: 1 or 2. By default FR1 where it has such a carrier.
        duration: In seconds, rounded up to whole half subframes of 0.5 ms.
        order: Of the QAM: 4, 16, 64, 256 or 1024.
        seed: Of the random symbols.
        carriers: Number of equally wide carriers side by side.
    """
    channel = Channel(bandwidth, carriers)
    kind = numerology(channel.spacing, subcarrier_spacing, frequency_range)
    sample_rate = default_rate(bandwidth) if sample_rate is None else sample_rate
    require_positive(sample_rate, "The sample rate")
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
    waveform = modulated(_modem(kind, halves), length, sample_rate, channel, order, seed)
    return replace(waveform, numerology=kind)


def as_nr(
    samples: ArrayLike, sample_rate: float, channel: Channel, subcarrier_spacing: float
) -> Waveform:
    """An NR waveform from another generator, with its own symbols taken as the ideal ones.

    It must be whole half subframes long, start with one, and have the normal cyclic prefix.
    """
    x, kind = as_samples(samples), numerology(channel.spacing, subcarrier_spacing)
    lines_per_carrier(x.size, sample_rate, channel)
    halves = x.size / sample_rate / HALF_SUBFRAME
    if not math.isclose(halves, round(halves), rel_tol=1e-7):
        raise UnbendError(
            f"The reference lasts {halves / 2:.7g} ms. To demodulate it as NR, cut it to whole "
            "half subframes of 0.5 ms."
        )
    modem, waveform = (
        _modem(kind, round(halves)),
        Waveform(x, sample_rate, channel, numerology=kind),
    )
    carriers = np.fft.fft(x)[waveform.centres[:, None] + modem.lines]
    if min(map(modem.prefix_match, carriers)) < 0.7:
        raise UnbendError(
            f"The reference has no cyclic prefixes where NR at {subcarrier_spacing / 1e3:g} kHz "
            "puts them. Check the subcarrier spacing, and that it starts with a subframe."
        )
    symbols = np.stack([modem.demodulate(amplitudes) for amplitudes in carriers])
    symbols /= np.sqrt(np.mean(np.abs(symbols) ** 2))
    return replace(waveform, modulation=Modulation(modem, None, symbols))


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
    return Ofdm(size, 12 * kind.resource_blocks, np.tile(prefixes, halves), width)
