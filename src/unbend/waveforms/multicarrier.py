"""OFDM with a cyclic prefix."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unbend.errors import UnbendError, whole_number
from unbend.signals import Channel, Samples, as_channel
from unbend.waveforms.fourier import lines_of, loop_of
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

FILL = 0.9
"""The part of a plain OFDM carrier's width that its subcarriers occupy."""
_FEWEST_SYMBOLS = 2
_GROUP = 1 << 16  # samples whose symbols are transformed together
_CLEAN = 1e-4
"""The EVM that a generated carrier may keep: 0.01 %, far below any instrument's own."""


@dataclass(frozen=True, eq=False)
class Ofdm(Modem):
    """A filtered OFDM carrier, in samples of its own clock.

    Args:
        size: Of the FFT.
        subcarriers: How many are in use, from `-subcarriers // 2` upwards.
        prefixes: The cyclic prefix of each symbol.
        width: Of the channel, in subcarrier spacings.
        window: EVM is read with the FFT this part of a prefix apart, around the prefix's middle.
    """

    size: int
    subcarriers: int
    prefixes: Lines
    width: float
    window: float = 0.0

    @property
    def shape(self) -> tuple[int, int]:
        return self.prefixes.size, self.subcarriers

    @property
    def lines(self) -> Lines:
        return np.arange(self._band.start, self._band.stop)

    @property
    def response(self) -> Samples:
        return self._shaped(np.ones(len(self._band)))

    @property
    def spans(self) -> tuple[Samples, Samples]:
        return (self._ends - self.size - self.prefixes) / self._ends[-1], self._ends / self._ends[
            -1
        ]

    def modulate(self, symbols: Symbols) -> Symbols:
        # The filter spreads each symbol into the next. Sending the error back takes that out.
        amplitudes = self._filtered(symbols)
        if self.window:
            return amplitudes + self._correction(symbols - np.array(self.readings(amplitudes)))
        for _ in range(50):
            error = self.demodulate(amplitudes)
            np.subtract(symbols, error, out=error)
            amplitudes += self._filtered(error)
            if np.linalg.norm(error) < _CLEAN * math.sqrt(error.size):
                break
        return amplitudes

    def demodulate(self, amplitudes: Symbols) -> Symbols:
        # An FFT that starts in the middle of the prefix bears a delay of either sign.
        return self._read(self._stream(amplitudes), self.prefixes // 2)

    def readings(self, amplitudes: Symbols) -> list[Symbols]:
        stream = self._stream(amplitudes)
        return [self._read(stream, early) for early in self._edges]

    def prefix_match(self, amplitudes: Symbols) -> float:
        """The correlation of the prefixes with the ends of their symbols: near 1 if in step."""
        stream = self._stream(amplitudes)
        ends = self._ends[:, None] - 1 - np.arange(self.prefixes.min())
        tail, prefix = stream[ends], stream[ends - self.size]
        norms = float(np.linalg.norm(tail) * np.linalg.norm(prefix))
        return float(abs(np.vdot(tail, prefix))) / (norms or 1)

    def _stream(self, amplitudes: Symbols) -> Samples:
        return loop_of([(self._band, amplitudes)], self._ends[-1], amplitudes.dtype.type)

    def _read(self, stream: Samples, early: Lines) -> Symbols:
        symbols = np.empty(self.shape, stream.dtype)
        for some in self._in_groups():
            symbols[some] = np.fft.fft(stream[self._positions(early, some)])[:, self._used]
        return symbols

    def _positions(self, early: Lines, some: slice = slice(None)) -> Lines:
        """The samples of each symbol's FFT, if it starts so many samples before the prefix ends."""
        turned = (np.arange(self.size) + early[some, None]) % self.size - early[some, None]
        return self._ends[some, None] - self.size + turned

    def _in_groups(self) -> Iterator[slice]:
        """The symbols, a few at a time."""
        count = max(_GROUP // self.size, 1)
        return (slice(first, first + count) for first in range(0, self.prefixes.size, count))

    @cached_property
    def _edges(self) -> list[Lines]:
        """How early the FFT starts at each edge of the EVM window, whatever the prefix's length."""
        if not self.window:
            return [self.prefixes // 2]
        early = (round(self.prefixes.min() * (1 + side * self.window) / 2) for side in (-1, 1))
        return [np.full_like(self.prefixes, samples) for samples in early]

    def _correction(self, errors: Symbols) -> Symbols:
        """The smallest filtered lines that give these symbols at both edges of the EVM window."""
        from scipy.sparse.linalg import LinearOperator, lsqr

        response, edges = self.response, [self._positions(early) for early in self._edges]

        def adjoint(flat: Symbols) -> Symbols:
            stream, grid = np.zeros(self._ends[-1], complex), np.zeros(edges[0].shape, complex)
            for positions, symbols in zip(edges, flat.reshape(errors.shape), strict=True):
                grid[:, self._used] = symbols
                stream[positions] += np.fft.ifft(grid)
            return self._shaped_lines(stream) * self.size / stream.size

        reading = LinearOperator(
            (errors.size, response.size),
            lambda lines: np.ravel(self.readings(lines * response)),
            adjoint,
            dtype=complex,
        )
        left = _CLEAN / 2 / float(errors.std())
        return response * lsqr(reading, errors.ravel(), atol=0, btol=left, iter_lim=50)[0]

    def _filtered(self, symbols: Symbols) -> Symbols:
        stream, lengths = np.empty(self._ends[-1], complex), self.prefixes + self.size
        for some in self._in_groups():
            ends = self._ends[some]
            grid = np.zeros((len(ends), self.size), complex)
            grid[:, self._used] = symbols[some]
            symbol = np.repeat(np.arange(len(ends)), lengths[some])
            at = np.arange(ends[-1] - symbol.size, ends[-1])
            stream[at] = np.fft.ifft(grid)[symbol, (at - ends[symbol]) % self.size]
        return self._shaped_lines(stream)

    def _shaped_lines(self, stream: Samples) -> Symbols:
        return self._shaped(*lines_of(stream.__getitem__, stream.size, [self._band]))

    def _shaped(self, lines: Samples) -> Samples:
        """`lines` through the transmit filter, in place. Only those beside the passband change."""
        passband, spacing, edge = self.subcarriers / 2, self.size / self._ends[-1], self._band[-1]
        outer = np.arange(int(passband / spacing), edge + 1)
        gain = roll_off((outer * spacing - passband) / (self._stop - passband)) ** 2
        for side in (-1, 1):
            lines[edge + side * outer] *= gain
        return lines

    @property
    def _band(self) -> range:
        edge = int(self._stop * self._ends[-1] / self.size)
        return range(-edge, edge + 1)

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
    bandwidth: float | Channel,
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
        bandwidth: Total width of all carriers in Hz, or a channel of any carriers.
        order: Of the QAM: 4, 16, 64, 256, 1024 or 4096.
        seed: Of the random symbols.
        subcarriers: In each carrier. By default 600, or as few as 32 in a short loop.
        carriers: Number of equally wide carriers side by side.
    """
    channel = as_channel(bandwidth, carriers)
    widths = lines_per_carrier(length, sample_rate, channel)
    modems = [_filling(lines, subcarriers, length) for lines in widths]
    return modulated(random_qam(modems, order, seed), length, sample_rate, channel)


def _filling(lines: float, subcarriers: int | None, length: int) -> Ofdm:
    """The modem for a carrier that is so many spectral lines wide."""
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
    return Ofdm(size, subcarriers, prefixes, subcarriers / FILL)


def fft_size(width: float) -> int:
    """The size of FFT for a channel that is `width` subcarriers wide."""
    return max(128, 1 << math.ceil(math.log2(width)))
