"""OFDM with a cyclic prefix: plain, and with the numerologies of 5G NR."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unbend.errors import UnbendError
from unbend.signals import Channel, Samples, require_positive
from unbend.waveforms.numerology import numerology
from unbend.waveforms.waveform import (
    Lines,
    Symbols,
    Waveform,
    lines_per_carrier,
    modulated,
    require_count,
    roll_off,
)

FILL = 0.9
"""The part of a plain OFDM carrier's width that its subcarriers occupy."""
_FEWEST_SYMBOLS = 2
HALF_SUBFRAME = 0.5e-3
"""The time in seconds after which NR's pattern of cyclic prefixes repeats."""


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
        series = np.zeros(self._ends[-1], complex)
        series[self.lines] = amplitudes
        # A window that starts in the middle of the prefix bears a delay of either sign.
        early = self.prefixes[:, None] // 2
        window = (np.arange(self.size) + early) % self.size - early
        useful = np.fft.ifft(series, out=series)[self._ends[:, None] - self.size + window]
        return np.fft.fft(useful)[:, self._used]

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
    """OFDM that fills 90 % of each carrier, with a prefix of at least an eighth of a symbol.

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
    require_count(subcarriers, "The number of subcarriers", 1 << 16, least=16)
    size = _fft_size(subcarriers / FILL)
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
    width = kind.width / kind.subcarrier_spacing
    size, scale = _fft_size(width), round(kind.subcarrier_spacing / 15e3)
    # TS 38.211, 5.3.1: the first symbol of each half subframe has the longer prefix.
    prefixes = np.full(7 * scale, 144 * size // 2048)
    prefixes[0] += 16 * scale * size // 2048
    modem = Ofdm(size, 12 * kind.resource_blocks, np.tile(prefixes, halves), width)
    return modulated(modem, length, sample_rate, channel, order, seed)


def default_rate(bandwidth: float) -> float:
    """The lowest rate of 30.72 MS/s times a power of two that is 4.5 times `bandwidth` or more."""
    require_positive(bandwidth, "The bandwidth")
    return 30.72e6 * 2.0 ** math.ceil(math.log2(4.5 * bandwidth / 30.72e6))


def _fft_size(width: float) -> int:
    return max(128, 1 << math.ceil(math.log2(width)))
