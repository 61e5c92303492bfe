"""Data symbols with the tone plan of IEEE 802.11ax and be."""

import math
from dataclasses import replace

import numpy as np

from unbend.errors import UnbendError, require_positive
from unbend.signals import Channel
from unbend.waveforms.multicarrier import Ofdm
from unbend.waveforms.new_radio import default_rate
from unbend.waveforms.waveform import Waveform, lines_per_carrier, modulated, random_qam

_SPACING = 78.125e3
_TONES = {20e6: (2, 122), 40e6: (3, 244), 80e6: (3, 500)}
"""The innermost and outermost subcarrier in use. Wider channels are blocks of 80 MHz."""
WIDTHS = (*_TONES, 160e6, 320e6)
_GUARD_INTERVALS = (0.8e-6, 1.6e-6, 3.2e-6)


def wifi(
    bandwidth: float,
    sample_rate: float | None = None,
    *,
    duration: float = 0.5e-3,
    guard_interval: float = 0.8e-6,
    order: int = 64,
    seed: int = 0,
) -> Waveform:
    """Random QAM on all subcarriers of a full-band resource unit, without preamble or pilots.

    Args:
        bandwidth: 20, 40, 80, 160 or 320 MHz, in Hz.
        sample_rate: In Hz. By default that of `default_rate`.
        duration: In seconds, rounded up to two or more whole symbols, and then to whole samples.
        guard_interval: 0.8, 1.6 or 3.2 microseconds, in seconds.
        order: Of the QAM: 4, 16, 64, 256, 1024 or 4096.
        seed: Of the random symbols.
    """
    if bandwidth not in WIDTHS:
        raise UnbendError(
            "A Wi-Fi channel is 20, 40, 80, 160 or 320 MHz wide. Choose one of these."
        )
    if not any(math.isclose(guard_interval, known) for known in _GUARD_INTERVALS):
        raise UnbendError("Wi-Fi's guard interval is 0.8, 1.6 or 3.2 microseconds. Choose one.")
    sample_rate = default_rate(bandwidth) if sample_rate is None else sample_rate
    require_positive(sample_rate, "The sample rate")
    require_positive(duration, "The duration")
    channel, symbol = Channel(bandwidth), 1 / _SPACING + guard_interval
    count = max(2, math.ceil(duration / symbol * (1 - 1e-9)))
    length = round(count * symbol * sample_rate)
    lines_per_carrier(length, sample_rate, channel)

    block = min(bandwidth, max(_TONES))
    (inner, outer), size, each = _TONES[block], round(bandwidth / _SPACING), round(block / _SPACING)
    edge = (size - each) // 2 + outer
    from_centre = np.abs((np.arange(-edge, edge + 1) + size // 2) % each - each // 2)
    used = (inner <= from_centre) & (from_centre <= outer)
    modem = Ofdm(size, used.size, np.full(count, round(guard_interval * bandwidth)), size)
    waveform = modulated(random_qam([modem], order, seed, used), length, sample_rate, channel)
    return replace(waveform, standard="wifi")
