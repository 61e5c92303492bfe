"""The frequency response between two signals, by Welch's method."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft
from scipy.signal import oaconvolve

from unbend.measure.welch import window
from unbend.signals import Samples


class Response(NamedTuple):
    """At each line, in the FFT's order: the gain, its standard error, and the input's power."""

    gain: Samples
    spread: Samples
    excitation: Samples

    @classmethod
    def between(cls, cause: Samples, effect: Samples, lines: int) -> "Response":
        size = min(lines, len(cause) // 4)
        sent, heard = (
            fft.fft(sliding_window_view(samples, size)[:: size // 4] * window(size))
            for samples in (cause, effect)
        )
        power = np.sum(abs(sent) ** 2, axis=0) + 1e-300
        gain = np.sum(heard * sent.conj(), axis=0) / power
        return cls(gain, np.linalg.norm((heard - gain * sent) * sent, axis=0) / power, power)

    def toward(self, prior: float) -> Samples:
        """The gain where it clearly differs from `prior`, and else `prior`."""
        away = abs(self.gain - prior) ** 2
        return prior + (self.gain - prior) * np.maximum(1 - 4 * self.spread**2 / (away + 1e-300), 0)


def through(samples: Samples, lines: Samples) -> Samples:
    """Through the filter that has this gain at its lines."""
    taps = np.fft.fftshift(np.fft.ifft(lines))
    result = oaconvolve(samples, taps)[len(taps) // 2 :][: len(samples)]
    return result if np.iscomplexobj(samples) else result.real
