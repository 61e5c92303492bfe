"""Whether a recording's adjacent channels show its receiver's noise, and not the device."""

import numpy as np
from numpy import fft

from unbend.measure.blocks import around_peak
from unbend.measure.welch import two_sided
from unbend.signals import Channel, Samples

NOISE_SETS_ACLR = "The receiver's noise sets the measured ACLR, so the device's own is lower."
_EXCERPT, _FEWEST = 1 << 15, 2048
_MOSTLY = 0.5
"""With this share of the adjacent power, noise raises the figure by 3 dB."""


def is_noise_limited(y: Samples, rate: float, channel: Channel) -> bool:
    """Noise is as strong far from the channel as near it, and between the peaks as during them."""
    y = y[around_peak(y, _EXCERPT)]

    def adjacent(frequency: Samples) -> Samples:
        away = channel.beyond(frequency, np.iscomplexobj(y)) / channel.spacing
        return np.clip(np.minimum(away - 0.05, 1 - away) * 8, 0, 1)

    if len(y) < _FEWEST or not (response := adjacent(fft.fftfreq(len(y), 1 / rate))).any():
        return False
    lines = two_sided(y, rate, min(len(y) // 8, round(128 * rate / channel.spacing)))
    # A converter's roll-off, and the band limits of a passband signal, take the lowest lines.
    floor = np.quantile(lines.density[lines.density > 1e-4 * np.median(lines.density)], 0.25)
    is_flat = floor > _MOSTLY * np.average(lines.density, weights=adjacent(lines.frequency) + 1e-30)
    # The jump between the excerpt's ends rings for a while.
    inner, span = slice(len(y) // 8, len(y) // -8), np.ones(round(3 * rate / channel.spacing))
    level = np.convolve(abs(y) ** 2, span[: len(y)], "same")[inner]
    leakage = abs(fft.ifft(fft.fft(y) * response)[inner]) ** 2
    between_peaks = leakage[level <= np.quantile(level, 0.1)].mean()
    return bool(is_flat and between_peaks > _MOSTLY * leakage.mean())
