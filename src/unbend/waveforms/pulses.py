"""Pulse-amplitude modulation (PAM) at baseband, as an intensity-modulated link carries it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from unbend.errors import UnbendError, require_positive
from unbend.signals import Channel, Samples
from unbend.waveforms.single_carrier import SingleCarrier, require_rolloff, symbol_count
from unbend.waveforms.waveform import (
    Modulation,
    Symbols,
    Waveform,
    generator,
    lines_per_carrier,
    modulated,
)

LEVELS = (2, 4, 8, 16)
ROLLOFF = 0.3


@dataclass(frozen=True, eq=False)
class Pulses(SingleCarrier):
    """Raised-cosine pulses, whose eye is open with no matched filter, received without DC."""

    @cached_property
    def response(self) -> Samples:
        return SingleCarrier(self.count, self.rolloff).response ** 2

    def demodulate(self, amplitudes: Symbols) -> Symbols:
        return self.sampled(amplitudes * (self.lines != 0))


def pam(
    length: int,
    sample_rate: float,
    symbol_rate: float,
    *,
    order: int = 4,
    seed: int = 0,
    rolloff: float = ROLLOFF,
) -> Waveform:
    """Real PAM, whose first symbol peaks at the first sample. Each level is sent equally often.

    Args:
        length: Samples in the loop.
        sample_rate: In Hz.
        symbol_rate: In Hz, rounded to a whole number of symbols in the loop.
        order: The number of levels: 2, 4, 8 or 16.
        seed: Of the symbols' order.
        rolloff: The pulses' excess bandwidth, above 0 and at most 1.
    """
    if order not in LEVELS:
        raise UnbendError(f"The PAM order must be one of {LEVELS}, not {order!r}.")
    require_positive(symbol_rate, "The symbol rate")
    require_rolloff(rolloff)
    channel = Channel(symbol_rate * (1 + rolloff))
    (lines,) = lines_per_carrier(length, sample_rate, channel)
    count = symbol_count(lines / (1 + rolloff), length)
    # Opposite levels take turns, so that the mean is zero, as AC coupling would make it.
    levels = np.outer(np.arange(1, order, 2), [1, -1]) / np.sqrt((order**2 - 1) / 3)
    symbols = generator(seed).permutation(np.resize(levels, count)).astype(complex)[None, :, None]
    everywhere = np.ones(symbols.shape, bool)
    modulation = Modulation((Pulses(count, rolloff),), order, symbols, everywhere, "PAM")
    waveform = modulated(modulation, length, sample_rate, channel)
    return replace(waveform, samples=waveform.samples.real.copy())
