"""The radio band of a real passband signal, which is all that an antenna gets."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from unbend.measure.error import nmse_db
from unbend.measure.matching import best_gain, matched
from unbend.signals import Channel, Samples

_WIDEST = 3.0
"""Bandwidths on each side of the carrier. That holds the products up to the fifth order."""


@dataclass(frozen=True)
class RadioBand:
    """The odd-order products around a carrier, without the harmonics and those around 0 Hz.

    Signals are taken as loops.

    Args:
        carrier: In cycles per sample.
        step: Samples of the real signal for each of its envelope, whose rate is the band's width.
    """

    carrier: float
    step: int

    @classmethod
    def of(
        cls, channel: Channel | None, sample_rate: float | None, is_complex: bool
    ) -> Self | None:
        """None unless the signal is real, and so far from 0 Hz that the products lie apart."""
        if channel is None or is_complex:
            return None
        carrier, width = (f / (sample_rate or 1) for f in (channel.centre, channel.bandwidth))
        # Those of the second order end one bandwidth from 0 Hz, and begin one below the harmonic.
        reach = min(carrier - width, 0.5 - carrier, _WIDEST * width)
        return cls(carrier, math.ceil(0.5 / reach)) if reach >= width else None

    def down(self, samples: Samples) -> Samples:
        """The complex envelope."""
        lines = np.fft.rfft(samples, norm="forward")[self._lines(len(samples))]
        return 2 * np.fft.ifft(lines, norm="forward")

    def up(self, envelope: Samples, length: int) -> Samples:
        """The real samples, of which `down` would give this envelope."""
        lines = np.zeros(length // 2 + 1, np.result_type(envelope, np.complex64))
        lines[self._lines(length)] = np.fft.fft(envelope, norm="forward") / 2
        return np.fft.irfft(lines, length, norm="forward")

    def in_phase(self, samples: Samples, reference: Samples) -> Samples:
        """`samples`, with their envelope turned to the mean phase of the reference's."""
        envelope = self.down(samples)
        turn = np.sign(best_gain(envelope, self.down(reference))).conjugate()
        return samples + self.up(envelope * (turn - 1), len(samples)).astype(samples.dtype)

    def _lines(self, length: int) -> Samples:
        count = max(length // self.step, 1)
        return round(self.carrier * length) + np.fft.ifftshift(np.arange(count) - count // 2)


def within(band: RadioBand | None, samples: Samples) -> Samples:
    """What lies in the band. With no band, everything."""
    return samples if band is None else band.up(band.down(samples), len(samples))


def nmse_within_db(band: RadioBand | None, estimate: Samples, reference: Samples) -> float:
    """The NMSE. In a band it is that of the envelopes, after one gain with its carrier phase."""
    if band is None:
        return nmse_db(estimate, reference)
    envelope = band.down(reference)
    return nmse_db(matched(band.down(estimate), envelope), envelope)
