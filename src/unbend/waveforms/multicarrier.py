"""OFDM with a cyclic prefix."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unbend.errors import UnbendError, whole_number
from unbend.signals import Channel, Samples
from unbend.waveforms.waveform import (
    Lines,
    Symbols,
    Waveform,
    lines_per_carrier,
    modulated,
    roll_off,
)

FILL = 0.9
"""The part of a plain OFDM carrier's width that its subcarriers occupy."""
_FEWEST_SYMBOLS = 2


@dataclass(frozen=True, eq=False)
class Ofdm:
    """A filtered OFDM carrier, in samples of its own clock.

    Args:
        size: Of the FFT.
        subcarriers: How many are in use, from `-subcarriers // 2` upwards.
        prefixes: The cyclic prefix of each symbol.
        width: Of the channel, in subcarrier spacings.
    """

    size: int
    subcarriers: int
    prefixes: Lines
    width: float

    @property
    def shape(self) -> tuple[int, int]:
        return self.prefixes.size, self.subcarriers

    @cached_property
    def lines(self) -> Lines:
        edge = int(self._stop * self._ends[-1] / self.size)
        return np.arange(-edge, edge + 1)

    @cached_property
    def response(self) -> Samples:
        offset, passband = np.abs(self.lines) * self.size / self._ends[-1], self.subcarriers / 2
        return roll_off((offset - passband) / (self._stop - passband)) ** 2

    @property
    def spans(self) -> tuple[Samples, Samples]:
        return (self._ends - self.size - self.prefixes) / self._ends[-1], self._ends / self._ends[
            -1
        ]

    def modulate(self, symbols: Symbols) -> Symbols:
        # The filter spreads each symbol into the next. Sending the error back takes that out.
        amplitudes = self._filtered(symbols)
        for _ in range(50):
            error = symbols - self.demodulate(amplitudes)
            amplitudes += self._filtered(error)
            if error.std() < 1e-4:
                break
        return amplitudes

    def demodulate(self, amplitudes: Symbols) -> Symbols:
        # A window that starts in the middle of the prefix bears a delay of either sign.
        early = self.prefixes[:, None] // 2
        window = (np.arange(self.size) + early) % self.size - early
        useful = self._stream(amplitudes)[self._ends[:, None] - self.size + window]
        return np.fft.fft(useful)[:, self._used]

    def prefix_match(self, amplitudes: Symbols) -> float:
        """The correlation of the prefixes with the ends of their symbols: near 1 if in step."""
        stream = self._stream(amplitudes)
        ends = self._ends[:, None] - 1 - np.arange(self.prefixes.min())
        tail, prefix = stream[ends], stream[ends - self.size]
        norms = float(np.linalg.norm(tail) * np.linalg.norm(prefix))
        return float(abs(np.vdot(tail, prefix))) / (norms or 1)

    def _stream(self, amplitudes: Symbols) -> Samples:
        series = np.zeros(self._ends[-1], complex)
        series[self.lines] = amplitudes
        return np.fft.ifft(series, out=series)

    def _filtered(self, symbols: Symbols) -> Symbols:
        grid = np.zeros((self.prefixes.size, self.size), complex)
        grid[:, self._used] = symbols
        symbol = np.repeat(np.arange(self.prefixes.size), self.prefixes + self.size)
        stream = np.fft.ifft(grid)[
            symbol, (np.arange(symbol.size) - self._ends[symbol]) % self.size
        ]
        return np.fft.fft(stream, out=stream)[self.lines] * self.response

    @property
    def _stop(self) -> float:
        """Where the filter reaches zero: short of the edge, so that an analyser resolves it."""
        return (self.subcarriers + 0.75 * (self.width - self.subcarriers)) / 2

    @property
    def _used(self) -> Lines:
        return np.arange(self.subcarriers) - self.subcarriers // 2

    @cached_property
    def _ends(self) -> Lines:
        return np.cumsum(self.prefixes + self.size)


def ofdm(
    length: int,
    sample_rate: float,
    bandwidth: float,
    *,
    order: int = 64,
    seed: int = 0,
    subcarriers: int | None = None,
    carriers: int = 1,
) -> Waveform:
    """OFDM that fills 90 % of each carrier.

    The cyclic prefix is at least 1/8 of a symbol, or 1/4 with fewer than 256 subcarriers.

    Args:
        length: Samples in the loop.
        sample_rate: In Hz.
        bandwidth: Total width of all carriers, in Hz.
        order: Of the QAM: 4, 16, 64, 256 or 1024.
        seed: Of the random symbols.
        subcarriers: In each carrier. By default 600, or as few as 32 in a short loop.
        carriers: Number of equally wide carriers side by side.
    """
    channel = Channel(bandwidth, carriers)
    lines = lines_per_carrier(length, sample_rate, channel)
    if subcarriers is None:
        subcarriers = int(np.clip(FILL * lines / (18.5), 32, 600))
    whole_number(subcarriers, "The number of subcarriers", 1 << 16, least=16)
    size = fft_size(subcarriers / FILL)
    # Few subcarriers leave a guard band of few spacings, and so a filter that rings for longer.
    symbol = 1 + (1 / 8 if subcarriers >= 256 else 1 / 4)
    total = int(size * FILL * lines / subcarriers)
    # A length with a large prime factor would make every FFT several times slower.
    total -= total % (1 << max(total.bit_length() - 8, 0))
    count = int(total / (size * symbol))
    if count < _FEWEST_SYMBOLS:
        needed = 1.05 * _FEWEST_SYMBOLS * symbol * subcarriers / FILL / lines * length
        raise UnbendError(
            f"{length} samples hold fewer than {_FEWEST_SYMBOLS} OFDM symbols of {subcarriers} "
            f"subcarriers. Ask for at least {math.ceil(needed)} samples."
        )
    prefixes = np.diff(np.arange(count + 1) * total // count) - size
    modem = Ofdm(size, subcarriers, prefixes, subcarriers / FILL)
    return modulated(modem, length, sample_rate, channel, order, seed)


def fft_size(width: float) -> int:
    """The size of FFT for a channel that is `width` subcarriers wide."""
    return max(128, 1 << math.ceil(math.log2(width)))
