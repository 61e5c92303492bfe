"""Crest-factor reduction that adds error within the carriers and nothing outside them."""

import math
from dataclasses import replace

import numpy as np

from unbend.errors import UnbendError, require_positive
from unbend.signals import Samples
from unbend.waveforms.waveform import Waveform, unit_peak

_MOST_ROUNDS = 100
_AIM_BELOW_DB = 0.05
"""Filtering lets peaks grow back, so clipping right at the target would never quite reach it."""


def reduce_crest(waveform: Waveform, papr_db: float) -> Waveform:
    """Lower the PAPR to `papr_db` or just below, by clipping and filtering in turn.

    `unbend.measure.demodulate(reduced.samples, reduced)` gives the cost in EVM.
    """
    require_positive(papr_db, "The target PAPR in dB")
    if waveform.carrier:
        raise UnbendError("Reduce the crest factor at baseband, before moving to a carrier.")
    if not np.iscomplexobj(waveform.samples):
        raise UnbendError("PAM's peaks are its outer levels. Leave the crest factor as it is.")
    x, response = waveform.samples.copy(), _response(waveform)
    lowest = math.inf
    for _ in range(_MOST_ROUNDS):
        magnitude = np.abs(x)
        rms = math.sqrt(np.mean(magnitude**2))
        reached = 20 * math.log10(magnitude.max() / rms)
        if reached <= papr_db:
            return replace(waveform, samples=unit_peak(x))
        lowest = min(lowest, reached)
        limit = rms * 10 ** ((papr_db - _AIM_BELOW_DB) / 20)
        excess = x * (1 - limit / np.maximum(magnitude, limit))
        filtered = np.fft.ifft(np.fft.fft(excess) * response)
        # The filter keeps only part of each peak's excess. This step makes up for the rest.
        x -= filtered * (np.vdot(excess, excess) / np.vdot(excess, filtered)).real
    raise UnbendError(
        f"This waveform's PAPR does not come down to {papr_db:g} dB within its own band. "
        f"The lowest reached was {lowest:.1f} dB: aim above that."
    )


def _response(waveform: Waveform) -> Samples:
    """The gain at each spectral line of a filter that passes only what the waveform occupies."""
    if waveform.modulation is None:
        lines = np.abs(np.fft.fft(waveform.samples))
        return lines > 1e-6 * lines.max()
    response = np.zeros(waveform.samples.size)
    for centre, modem in zip(waveform.centres, waveform.modulation.modems, strict=True):
        response[centre + modem.lines] = modem.response**2
    return response
