"""Equally strong, equally spaced tones."""

import math
from typing import Literal

import numpy as np

from unbend.errors import UnbendError, whole_number
from unbend.signals import Channel
from unbend.waveforms.waveform import Waveform, generator, lines_per_carrier, unit_peak

Phases = Literal["random", "newman", "equal"]


def multitone(
    length: int,
    sample_rate: float,
    bandwidth: float,
    *,
    tones: int = 2,
    phases: Phases = "random",
    seed: int = 0,
) -> Waveform:
    """Tones around 0 Hz, `bandwidth / tones` apart or just less, so that each fits the loop.

    Args:
        length: Samples in the loop.
        sample_rate: In Hz.
        bandwidth: Of the channel, in Hz.
        tones: How many.
        phases: "random", "newman" for a low PAPR, or "equal" for the highest, 10 log10(tones) dB.
        seed: Of the random phases.
    """
    channel = Channel(bandwidth)
    (lines,) = lines_per_carrier(length, sample_rate, channel)
    whole_number(tones, "The number of tones", 1 << 20, least=2)
    half_spacing = int(lines / tones / 2 + 1e-9)
    if half_spacing == 0:
        raise UnbendError(
            f"{length} samples cannot hold {tones} separate tones. "
            f"Ask for at least {math.ceil(2 * tones * sample_rate / bandwidth)} samples."
        )
    k = np.arange(tones)
    turns = {"random": generator(seed).random(tones), "newman": k**2 / (2 * tones), "equal": 0 * k}
    if phases not in turns:
        raise UnbendError(f"The phases must be one of {', '.join(turns)}, not {phases!r}.")
    series = np.zeros(length, complex)
    series[(2 * k - (tones - 1)) * half_spacing] = np.exp(2j * np.pi * turns[phases])
    return Waveform(unit_peak(np.fft.ifft(series)), sample_rate, channel)
