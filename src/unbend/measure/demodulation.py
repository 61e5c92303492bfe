"""The symbols that a receiver finds in a waveform, and their error against those sent."""

import math
from dataclasses import dataclass
from operator import itemgetter

import numpy as np
from numpy.typing import ArrayLike

from unbend.errors import UnbendError
from unbend.measure.blocks import audible
from unbend.measure.matching import best_gain, undelaying
from unbend.signals import Samples
from unbend.waveforms.waveform import Mask, Modem, Symbols, Waveform, padded


@dataclass(frozen=True, eq=False)
class Demodulated:
    """Equalized symbols beside those sent, indexed by carrier, time and subcarrier.

    `carrier_evm_percent` is each carrier's RMS error over the RMS of the symbols sent. Only the
    allocated elements are `counted`, and the others are zero.
    """

    received: Symbols
    sent: Symbols
    counted: Mask
    carrier_evm_percent: tuple[float, ...]

    @property
    def evm_percent(self) -> float:
        """The RMS of the carriers' EVMs."""
        return float(np.sqrt(np.mean(np.square(self.carrier_evm_percent))))


def demodulate(
    samples: ArrayLike, waveform: Waveform, *, start: int = 0, equalize: bool = True
) -> Demodulated:
    """Receive `waveform` from `samples`, at baseband or at its carrier.

    Args:
        samples: The waveform after a device, at most one period, in any units. A whole period
            may have any delay. A part of one must be aligned to about a sample.
        waveform: What was sent.
        start: The sample of the waveform at which `samples` begins. Symbols that it does not
            hold whole are left out.
        equalize: Remove one complex gain for each subcarrier, as an OFDM receiver does.
            If False, one for each carrier, so that linear distortion counts as error.
    """
    carriers, whole = reception(samples, waveform, start)
    modulation = waveform.modulation
    assert modulation is not None
    counted = modulation.allocated & whole[:, :, None]
    sent, results = modulation.symbols * counted, []
    for lines, modem, symbols in zip(carriers, modulation.modems, sent, strict=True):
        symbols = symbols[: modem.shape[0], : modem.shape[1]]
        trials = (_equalized(found, symbols, equalize) for found in modem.readings(lines))
        results.append(max(trials, key=itemgetter(1)))
    received, evm = zip(*results, strict=True)
    held = whole.any(axis=0)
    return Demodulated(padded(received)[:, held], sent[:, held], counted[:, held], evm)


def reception(samples: ArrayLike, waveform: Waveform, start: int) -> tuple[list[Symbols], Mask]:
    """Each carrier's spectral lines without their delay, and which of its symbols are whole."""
    y, modulation = audible(samples), waveform.modulation
    if modulation is None:
        raise UnbendError("This waveform carries no symbols. Use evm_percent on its samples.")
    length = waveform.samples.size
    if y.size > length:
        raise UnbendError(
            f"The signal has {y.size} samples and the waveform only {length}. "
            "Align them first, with unbend.captures.align."
        )
    whole = padded([_held(modem, start, y.size, length) for modem in modulation.modems])
    if (modulation.allocated.any(axis=2) & whole).sum(axis=1).min() < 2:
        raise UnbendError(
            f"{y.size} samples hold fewer than two whole symbols. Record more of the waveform."
        )
    heard, ideal = np.fft.fft(_completed(y, waveform.samples, start)), np.fft.fft(waveform.samples)
    pairs = zip(waveform.centres, modulation.modems, strict=True)
    lines = (centre + modem.lines for centre, modem in pairs)
    return [_on_time(heard[at], ideal[at]) for at in lines], whole


def _held(modem: Modem, start: int, size: int, length: int) -> Mask:
    """Which symbols of a loop of `length` samples lie whole within `size` of them."""
    begins, ends = modem.spans
    return ((begins * length - start) % length + (ends - begins) * length <= size) | (
        size == length
    )


def _equalized(found: Symbols, sent: Symbols, equalize: bool) -> tuple[Symbols, float]:
    """One carrier's symbols without their gains, and their EVM over those that are not zero."""
    axes = (0,) if equalize else (0, 1)
    cross, level = (np.sum(v * sent.conj(), axes, keepdims=True) for v in (found, sent))
    if not cross.any():
        raise UnbendError("The signal holds nothing of the waveform. Check the recording.")
    received = found * (sent != 0) * level / np.where(cross != 0, cross, 1)
    error, power = (np.sum(np.abs(v) ** 2) for v in (received - sent, sent))
    # Each gain was fitted to these very symbols and so hides one symbol's worth of their error.
    count = np.count_nonzero(sent)
    free = max(count - np.count_nonzero(level), 1)
    return received, 100 * math.sqrt(error / power * count / free)


def _on_time(heard: Symbols, ideal: Symbols) -> Symbols:
    """One carrier's lines without the delay at which they match the ideal ones best."""
    cross = np.fft.ifftshift(heard * ideal.conj())
    return heard * np.fft.fftshift(undelaying(cross, cross.size))


def _completed(y: Samples, period: Samples, start: int) -> Samples:
    """A whole period, with the ideal waveform where `y` is missing, so that no edge rings."""
    ideal = np.roll(period, -start)
    gain = best_gain(y, ideal[: y.size])
    return np.roll(np.concatenate([y, gain * ideal[y.size :]]), start)
