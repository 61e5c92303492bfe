"""QAM on one carrier, shaped by a root-raised-cosine filter."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unbend.errors import UnbendError, require_positive
from unbend.signals import Channel, Samples, as_channel
from unbend.waveforms.waveform import (
    Lines,
    Modem,
    Symbols,
    Waveform,
    lines_per_carrier,
    modulated,
    random_qam,
    roll_off,
)

_FEWEST_SYMBOLS = 64
_PULSE = 8
"""Symbol periods on each side of its centre for which a pulse counts as lasting."""


@dataclass(frozen=True, eq=False)
class SingleCarrier(Modem):
    """`count` symbols in a loop, with a matched pair of root-raised-cosine filters."""

    count: int
    rolloff: float

    @property
    def shape(self) -> tuple[int, int]:
        return self.count, 1

    @cached_property
    def lines(self) -> Lines:
        edge = math.ceil((1 + self.rolloff) * self.count / 2) - 1
        return np.arange(-edge, edge + 1)

    @cached_property
    def response(self) -> Samples:
        return roll_off((np.abs(self.lines) / self.count - (1 - self.rolloff) / 2) / self.rolloff)

    @property
    def spans(self) -> tuple[Samples, Samples]:
        centres = np.arange(self.count)
        return (centres - _PULSE) / self.count, (centres + _PULSE) / self.count

    def modulate(self, symbols: Symbols) -> Symbols:
        return np.fft.fft(symbols[:, 0])[self.lines] * self.response

    def demodulate(self, amplitudes: Symbols) -> Symbols:
        return self.sampled(amplitudes * self.response)

    def sampled(self, amplitudes: Symbols) -> Symbols:
        """The signal once a symbol, which folds its lines onto one another."""
        folded = np.zeros(self.count, complex)
        np.add.at(folded, self.lines, amplitudes)
        return np.fft.ifft(folded)[:, None]


def qam(
    length: int,
    sample_rate: float,
    bandwidth: float | Channel,
    *,
    order: int = 64,
    seed: int = 0,
    rolloff: float = 0.22,
    symbol_rate: float | None = None,
    carriers: int = 1,
) -> Waveform:
    """Single-carrier QAM, whose first symbol peaks at the first sample.

    Args:
        length: Samples in the loop.
        sample_rate: In Hz.
        bandwidth: Total width of all carriers in Hz, or a channel of any carriers.
        order: Of the QAM: 4, 16, 64, 256, 1024 or 4096.
        seed: Of the random symbols.
        rolloff: The filter's excess bandwidth, above 0 and at most 1.
        symbol_rate: In Hz, rounded to a whole number of symbols in the loop. By default the
            signal, (1 + rolloff) times as wide as this, fills 96 % of a carrier. Narrower
            carriers than the widest are slower in proportion.
        carriers: Number of equally wide carriers side by side.
    """
    channel = as_channel(bandwidth, carriers)
    widths = lines_per_carrier(length, sample_rate, channel)
    require_rolloff(rolloff)
    fastest = channel.spacing / (1 + rolloff)
    symbol_rate = 0.96 * fastest if symbol_rate is None else symbol_rate
    require_positive(symbol_rate, "The symbol rate")
    if symbol_rate > fastest * (1 + 1e-9):
        raise UnbendError(
            f"{symbol_rate / 1e6:g} Mbaud at a roll-off of {rolloff:g} needs a bandwidth of "
            f"{carriers * symbol_rate * (1 + rolloff) / 1e6:g} MHz. Raise the bandwidth to that."
        )
    counts = [symbol_count(lines * symbol_rate / channel.spacing, length) for lines in widths]
    modems = [SingleCarrier(count, rolloff) for count in counts]
    return modulated(random_qam(modems, order, seed), length, sample_rate, channel)


def require_rolloff(rolloff: float) -> None:
    if not 0 < rolloff <= 1:
        raise UnbendError(f"The roll-off must be above 0 and at most 1, not {rolloff}.")


def symbol_count(symbols: float, length: int) -> int:
    """The nearest whole number of symbols, if a loop of `length` samples holds enough."""
    if round(symbols) < _FEWEST_SYMBOLS:
        raise UnbendError(
            f"{length} samples hold fewer than {_FEWEST_SYMBOLS} symbols. "
            f"Ask for at least {math.ceil(_FEWEST_SYMBOLS * length / symbols)} samples."
        )
    return round(symbols)
