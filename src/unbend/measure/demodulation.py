"""The symbols that a receiver finds in a waveform, and their error against those sent."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from unbend.errors import UnbendError
from unbend.measure.blocks import audible
from unbend.measure.matching import best_gain, undelaying
from unbend.signals import Samples
from unbend.waveforms.waveform import Symbols, Waveform


@dataclass(frozen=True, eq=False)
class Demodulated:
    """Equalized symbols beside those sent, indexed by carrier, time and subcarrier.

    `carrier_evm_percent` is each carrier's RMS error over the RMS of the symbols sent.
    """

    received: Symbols
    sent: Symbols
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
    y, modulation = audible(samples), waveform.modulation
    if modulation is None:
        raise UnbendError("This waveform carries no symbols. Use evm_percent on its samples.")
    modem, length = modulation.modem, waveform.samples.size
    if y.size > length:
        raise UnbendError(
            f"The signal has {y.size} samples and the waveform only {length}. "
            "Align them first, with unbend.captures.align."
        )
    begins, ends = modem.spans
    whole = ((begins * length - start) % length + (ends - begins) * length <= y.size) | (
        y.size == length
    )
    if whole.sum() < 2:
        raise UnbendError(
            f"{y.size} samples hold fewer than two whole symbols. Record more of the waveform."
        )
    lines = waveform.centres[:, None] + modem.lines
    heard = np.fft.fft(_completed(y, waveform.samples, start))[lines]
    ideal = np.fft.fft(waveform.samples)[lines]
    found = np.stack([modem.demodulate(_on_time(*pair)) for pair in zip(heard, ideal, strict=True)])
    found, sent = found[:, whole], modulation.symbols[:, whole]
    axes = (1,) if equalize else (1, 2)
    cross, level = (np.sum(v * sent.conj(), axes, keepdims=True) for v in (found, sent))
    if not cross.any(axis=(1, 2)).all():
        raise UnbendError("The signal holds nothing of the waveform. Check the recording.")
    # Another generator's waveform may leave subcarriers empty. They have no gain, and do not count.
    used = (level.real > 0.01 * level.real.mean((1, 2), keepdims=True)) & (cross != 0)
    received, sent = np.where(used, found * level / np.where(used, cross, 1), 0), sent * used
    error, power = ((np.abs(v) ** 2).sum((1, 2)) for v in (received - sent, sent))
    # Each gain was fitted to these very symbols and so hides one symbol's worth of their error.
    fitted = sent.size / cross.size
    evm = 100 * np.sqrt(error / power * fitted / (fitted - 1))
    return Demodulated(received, sent, tuple(evm.tolist()))


def _on_time(heard: Symbols, ideal: Symbols) -> Symbols:
    """One carrier's lines without the delay at which they match the ideal ones best."""
    cross = np.fft.ifftshift(heard * ideal.conj())
    return heard * np.fft.fftshift(undelaying(cross, cross.size))


def _completed(y: Samples, period: Samples, start: int) -> Samples:
    """A whole period, with the ideal waveform where `y` is missing, so that no edge rings."""
    ideal = np.roll(period, -start)
    gain = best_gain(y, ideal[: y.size])
    return np.roll(np.concatenate([y, gain * ideal[y.size :]]), start)
