"""A looped waveform, built from its Fourier series.

A modem turns one carrier's symbols into spectral lines, `sample_rate / length` apart, and back.
So any sample rate works, the loop has no seam, and no line lies outside the channel.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from unbend.errors import UnbendError, require_positive, whole_number
from unbend.signals import Channel, Samples
from unbend.waveforms.fourier import loop_of
from unbend.waveforms.numerology import Numerology
from unbend.waveforms.passband import require_carrier, to_passband

MAX_LENGTH = 1 << 25
ORDERS = (4, 16, 64, 256, 1024, 4096)

Symbols = NDArray[np.complex128]
Lines = NDArray[np.intp]
Mask = NDArray[np.bool_]


class Modem(Protocol):
    """The modulator and matching demodulator of one carrier."""

    @property
    def shape(self) -> tuple[int, int]:
        """The number of symbols in the loop, and of subcarriers."""

    @property
    def lines(self) -> Lines:
        """The spectral lines in use, a run without gaps, counted from the carrier's centre."""

    @property
    def response(self) -> Samples:
        """The transmit filter's gain at each line."""

    @property
    def spans(self) -> tuple[Samples, Samples]:
        """Where each symbol begins and ends, as fractions of the loop."""

    def modulate(self, symbols: Symbols) -> Symbols:
        """The amplitude of each line."""

    def demodulate(self, amplitudes: Symbols) -> Symbols:
        """The symbols that these lines carry."""

    def readings(self, amplitudes: Symbols) -> list[Symbols]:
        """The symbols at each timing that EVM is measured at. The worst of them counts."""
        return [self.demodulate(amplitudes)]


@dataclass(frozen=True, eq=False)
class Modulation:
    """The symbols in a waveform.

    Args:
        modems: One for each carrier.
        order: Of the constellation, if known.
        symbols: By carrier, time and subcarrier. A carrier with fewer is padded with zeros.
        allocated: Which of them carry data, and so count in EVM.
    """

    modems: tuple[Modem, ...]
    order: int | None
    symbols: Symbols
    allocated: Mask
    scheme: Literal["QAM", "PAM"] = "QAM"

    @property
    def modem(self) -> Modem:
        """The lowest carrier's."""
        return self.modems[0]


@dataclass(frozen=True, eq=False)
class Waveform:
    """One period of a test signal, with a peak of 1.

    Args:
        samples: Complex baseband, or real if `carrier` is set or they are PAM.
        sample_rate: In Hz.
        channel: The band that it occupies.
        modulation: What it carries. None for plain tones.
        numerology: Of the lowest carrier, if they are NR carriers.
        standard: Whose limits apply to it.
    """

    samples: Samples
    sample_rate: float
    channel: Channel
    modulation: Modulation | None = None
    numerology: Numerology | None = None
    standard: Literal["3gpp", "wifi"] = "3gpp"

    @property
    def carrier(self) -> float:
        """The centre of a real passband waveform in Hz, and 0 at baseband."""
        return 0.0 if np.iscomplexobj(self.samples) else self.channel.centre

    def at_rate(self, sample_rate: float) -> Self:
        """The same samples played at another rate, which scales every frequency."""
        scale = sample_rate / self.sample_rate
        if math.isclose(scale, 1, rel_tol=1e-6):
            return self
        return type(self)(self.samples, sample_rate, self.channel.scaled(scale), self.modulation)

    def at_carrier(self, carrier: float) -> Self:
        """The real passband waveform, at the nearest carrier with whole cycles in the loop."""
        if self.carrier:
            raise UnbendError("This waveform is at a carrier already. Start from the baseband one.")
        require_carrier(carrier + self.channel.centre, self.sample_rate, self.channel.bandwidth)
        cycles = round(carrier / self.sample_rate * self.samples.size)
        carrier = cycles * self.sample_rate / self.samples.size
        samples = to_passband(self.samples, self.sample_rate, carrier)
        channel = replace(self.channel, centre=self.channel.centre + carrier)
        return replace(self, samples=unit_peak(samples), channel=channel)

    @property
    def centres(self) -> Lines:
        """The spectral line at the middle of each carrier."""
        offsets = np.array([carrier.centre for carrier in self.channel.each]) - self.carrier
        per_hertz = self.samples.size / self.sample_rate
        return np.rint(offsets * per_hertz).astype(np.intp) + round(self.carrier * per_hertz)

    @property
    def bands(self) -> list[range]:
        """The spectral lines of each carrier that has symbols."""
        ends = (
            modem.lines[[0, -1]] for modem in (self.modulation.modems if self.modulation else ())
        )
        return [
            range(c + low, c + high + 1) for c, (low, high) in zip(self.centres, ends, strict=False)
        ]


def modulated(
    modulation: Modulation, length: int, sample_rate: float, channel: Channel
) -> Waveform:
    """The waveform that carries these symbols."""
    waveform = Waveform(np.broadcast_to(0j, length), sample_rate, channel, modulation)
    carriers = zip(waveform.bands, modulation.modems, modulation.symbols, strict=True)
    lines = [(band, m.modulate(sent[: m.shape[0], : m.shape[1]])) for band, m, sent in carriers]
    return replace(waveform, samples=unit_peak(loop_of(lines, length)))


def random_qam(
    modems: Sequence[Modem], order: int, seed: int, used: Mask | None = None
) -> Modulation:
    """Random symbols of unit mean power, on all subcarriers or on those `used`."""
    if order not in ORDERS:
        raise UnbendError(f"The QAM order must be one of {ORDERS} (4 is QPSK), not {order!r}.")
    allocated = padded([np.full(modem.shape, True if used is None else used) for modem in modems])
    side = round(order**0.5)
    levels = (2 * np.arange(side) - (side - 1)) / np.sqrt(2 * (order - 1) / 3)
    symbols = np.empty(allocated.shape, complex)
    symbols.real, symbols.imag = levels[generator(seed).integers(side, size=(2, *allocated.shape))]
    symbols *= allocated
    return Modulation(tuple(modems), order, symbols, allocated)


def padded(grids: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """The carriers' grids as one array, each filled up with zeros to the largest."""
    if len(grids) == 1:
        return grids[0][None]
    shape = np.max([grid.shape for grid in grids], axis=0)
    return np.stack([np.pad(grid, [(0, more) for more in shape - grid.shape]) for grid in grids])


def lines_per_carrier(length: int, sample_rate: float, channel: Channel) -> list[float]:
    """How many spectral lines each carrier spans. Refuses a loop that cannot be made."""
    require_positive(sample_rate, "The sample rate")
    whole_number(length, "The length in samples", MAX_LENGTH)
    if channel.reach > sample_rate:
        raise UnbendError(
            f"A bandwidth of {channel.reach / 1e6:g} MHz does not fit in a sample rate of "
            f"{sample_rate / 1e6:g} MS/s. Predistortion needs a rate of 3 to 5 times the bandwidth."
        )
    return [carrier.width / sample_rate * length for carrier in channel.each]


def roll_off(position: Samples) -> Samples:
    """A quarter of a cosine: 1 up to position 0, and 0 from position 1."""
    return np.sin(np.pi / 2 * np.clip(1 - position, 0, 1))


def generator(seed: int) -> np.random.Generator:
    """The random numbers of a seed."""
    whole_number(seed, "The seed", 2**63, least=0)
    return np.random.default_rng(seed)


def unit_peak(samples: Samples) -> Samples:
    """Scale in place to a peak of 1, less one rounding so that no magnitude comes out above it."""
    highest = max(np.abs(part).max() for part in np.array_split(samples, 1 + (samples.size >> 16)))
    samples *= (1 - 2**-50) / highest
    return samples
