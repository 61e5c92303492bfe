"""The eye diagram of a single-carrier signal."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from unbend.errors import UnbendError
from unbend.measure.demodulation import reception
from unbend.measure.matching import best_gain
from unbend.signals import Samples
from unbend.waveforms.single_carrier import SingleCarrier
from unbend.waveforms.waveform import Waveform

_STEPS = 24
_MOST_TRACES = 1 << 14


@dataclass(frozen=True, eq=False)
class Eye:
    """The signal around each symbol, in the units of the symbols sent. Of QAM, the in-phase part.

    Args:
        time: In symbol periods from the decision, from -1 to 1.
        traces: A row for each of up to 16,384 symbols.
        openings: Between each two levels at the decision, as a part of their distance. 1 is ideal,
            and a closed eye's is negative.
    """

    time: Samples
    traces: Samples
    openings: tuple[float, ...]


def has_eye(waveform: Waveform) -> bool:
    """Whether the waveform is made of pulses, as PAM and single-carrier QAM are."""
    return waveform.modulation is not None and isinstance(waveform.modulation.modem, SingleCarrier)


def eye(samples: ArrayLike, waveform: Waveform, *, start: int = 0) -> Eye:
    """The lowest carrier's eye, behind the receive filter. The arguments are `demodulate`'s."""
    if waveform.modulation is None or not has_eye(waveform):
        raise UnbendError("Only PAM and single-carrier QAM have an eye. Use the constellation.")
    modem, ((lines, *_), whole) = waveform.modulation.modem, reception(samples, waveform, start)
    held = np.flatnonzero(whole[0])
    sent, decided = waveform.modulation.symbols[0, held, 0], modem.demodulate(lines)[held, 0]
    gain, time = best_gain(decided, sent) or 1, np.linspace(-1, 1, 2 * _STEPS + 1)
    advances = (np.exp(2j * np.pi * modem.lines * t / modem.shape[0]) for t in time)
    traces = np.stack([modem.demodulate(lines * a)[held[:_MOST_TRACES], 0] for a in advances], 1)
    levels = np.unique(sent.real)
    heard = [(decided / gain).real[sent.real == level] for level in levels]
    gaps = [above.min() - below.max() for below, above in pairwise(heard)]
    return Eye(time, (traces / gain).real, tuple((gaps / np.diff(levels)).tolist()))
