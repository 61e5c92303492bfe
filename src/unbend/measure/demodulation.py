"""The symbols that a receiver finds in a waveform, and their error against those sent."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from operator import itemgetter

import numpy as np
from numpy.typing import ArrayLike

from unbend.errors import UnbendError
from unbend.measure.blocks import audible, blocks, energy
from unbend.measure.matching import best_gain, exact_lag
from unbend.signals import Samples
from unbend.waveforms.fourier import lines_of, turn_in_place
from unbend.waveforms.waveform import Mask, Modem, Symbols, Waveform, padded

_MOST_LINES = 1 << 17  # that a delay is sought in at once, at four times their memory and more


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
    readings = [modem.readings(carriers.pop(0)) for modem in modulation.modems]
    sent, results = modulation.symbols if counted.all() else modulation.symbols * counted, []
    for each, modem, symbols in zip(readings, modulation.modems, sent, strict=True):
        symbols = symbols[: modem.shape[0], : modem.shape[1]]
        trials = (_equalized(found, symbols, equalize) for found in each)
        results.append(max(trials, key=itemgetter(1)))
    received, evm = zip(*results, strict=True)
    (places,) = np.nonzero(whole.any(axis=0))
    # Where the symbols follow one another, a slice spares the copies.
    held = slice(places[0], places[-1] + 1) if np.ptp(places) < len(places) else places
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
    period, bands, kind = waveform.samples, waveform.bands, np.result_type(y, np.complex64).type
    kind = kind if length > _MOST_LINES else np.complex128
    heard = lines_of(_completed(y, period, start), length, bands, kind)
    if y is not period:
        for lines, ideal in zip(
            heard, lines_of(period.__getitem__, length, bands, kind), strict=True
        ):
            _put_on_time(lines, ideal)
    return heard, whole


def _held(modem: Modem, start: int, size: int, length: int) -> Mask:
    """Which symbols of a loop of `length` samples lie whole within `size` of them."""
    begins, ends = modem.spans
    return ((begins * length - start) % length + (ends - begins) * length <= size) | (
        size == length
    )


def _equalized(found: Symbols, sent: Symbols, equalize: bool) -> tuple[Symbols, float]:
    """One carrier's symbols without their gains, and their EVM over those that are not zero."""
    cross, level = (np.asarray(np.vecdot(sent.T, v.T)) for v in (found, sent))
    if not equalize:
        cross, level = (v.sum(keepdims=True) for v in (cross, level))
    if not cross.any():
        raise UnbendError("The signal holds nothing of the waveform. Check the recording.")
    received = found.astype(np.result_type(found, np.complex64), copy=False)
    received *= level / np.where(cross != 0, cross, 1)
    received *= sent != 0
    error = sum(energy(a - b) for a, b in zip(blocks(received), blocks(sent), strict=True))
    power = energy(sent)
    # Each gain was fitted to these very symbols and so hides one symbol's worth of their error.
    count = int(np.count_nonzero(sent))
    free = max(count - int(np.count_nonzero(level)), 1)
    return received, 100 * math.sqrt(error / power * count / free)


def _put_on_time(heard: Symbols, ideal: Symbols) -> None:
    """Take out of one carrier's lines the delay at which they match the ideal ones best."""

    def undelay(cross: Symbols, apart: int) -> None:
        lag = exact_lag(np.fft.ifftshift(cross).astype(complex), cross.size)
        turn_in_place(heard, lag / cross.size / apart)

    starts = range(0, len(heard), _MOST_LINES)
    if (group := len(starts)) == 1:
        return undelay(heard * ideal.conj(), 1)
    # One stretch of the lines shows the delay roughly. Then neighbours agree, and can be added up.
    strongest = max((slice(s, s + _MOST_LINES) for s in starts), key=lambda at: energy(ideal[at]))
    undelay(heard[strongest] * ideal[strongest].conj(), 1)
    rows = (lines[: len(lines) // group * group].reshape(-1, group) for lines in (ideal, heard))
    return undelay(np.vecdot(*rows), group)


def _completed(y: Samples, period: Samples, start: int) -> Callable[[slice], Samples]:
    """A reader of a whole period, with the ideal waveform where `y` is missing: no edge rings."""
    some = np.arange(0, y.size, 1 + y.size // _MOST_LINES)
    gain = best_gain(y[some], period[(some + start) % period.size])

    def read(at: slice) -> Samples:
        place = (np.arange(*at.indices(period.size)) - start) % period.size
        return np.where(place < y.size, y.take(place, mode="clip"), gain * period[at])

    return read
