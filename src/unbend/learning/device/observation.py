"""Finding the band that a receiver passes, where that is narrower than the distortion."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from unbend.captures import Finding
from unbend.captures.result import frequency_text
from unbend.captures.sync.regression import FARTHEST
from unbend.errors import UnbendError
from unbend.learning.device.response import Response
from unbend.measure.blocks import around_peak, energy, peak
from unbend.measure.matching import best_gain
from unbend.models.conditions import Conditions
from unbend.signals import Samples

_STOPPED = 0.25
"""No amplifier's own response falls 12 dB so near its band. A receiver's filter does."""
_EDGE = 0.5**0.5
_LINES, _HARMLESS = 256, 1e-6
"""Distortion of -60 dB need not be seen."""
UNSEEN = "The receiver did not see the adjacent channels."


def observed_band(drive: Samples, output: Samples) -> tuple[float, float] | None:
    """The -3 dB edges in cycles per sample, if the recorded response stops on either side.

    The distortion serves as the test signal. Where there is too little of it, nothing is missed.
    """
    if not np.iscomplexobj(drive) or (static := bent_statically(drive, output)) is None:
        return None
    seen, sent = (Response.between(*pair, _LINES) for pair in ((static, output), (drive, drive)))
    return _passed_band(abs(seen.gain) + 2 * seen.spread, sent.excitation)


def bent_statically(drive: Samples, output: Samples) -> Samples | None:
    """What the device's static curve makes of the drive, unless it is as good as straight.

    It is fitted beside a long filter, since memory would scatter bends into a straight curve.
    """
    envelope = (abs(drive) if np.iscomplexobj(drive) else drive) / peak(drive)
    bends = np.column_stack([drive * envelope**power for power in range(1, 6)])
    at, inner = around_peak(drive, 8192), slice(FARTHEST, -FARTHEST)
    basis = np.hstack([bends[at][inner], sliding_window_view(drive[at], 2 * FARTHEST + 1)])
    gram: Samples = basis.conj().T @ basis
    gram += np.diag(1e-9 * gram.diagonal())
    bent: Samples = (
        bends @ np.linalg.solve(gram, basis.conj().T @ output[at][inner])[: bends.shape[1]]
    )
    bent -= best_gain(bent, drive) * drive
    return (
        None
        if energy(bent) < _HARMLESS * energy(output)
        else bent + best_gain(output, drive) * drive
    )


def _passed_band(level: Samples, sent: Samples) -> tuple[float, float] | None:
    """For a response whose magnitude is 1 in the band, with lines in the FFT's order."""
    size = len(level)
    middle = int(np.average(np.fft.fftfreq(size), weights=sent) * size)
    edges = []
    for side in (-1, 1):
        lines = np.arange(middle, side * (size // 2), side)
        # The band itself may have notches, as an echo makes them.
        last = np.flatnonzero(sent[lines] > 0.01 * sent.max()).max(initial=0)
        stopped = last + np.flatnonzero(level[lines[last:]] < _STOPPED)
        passed = np.flatnonzero(level[lines[: stopped[0]]] > _EDGE) if stopped.size else stopped
        edges.append(lines[passed[-1]] / size if passed.size else float(side))
    return None if edges == [-1, 1] else (float(edges[0]), float(edges[1]))


def stated_band(
    width: float | None, conditions: Conditions, is_complex: bool
) -> tuple[float, float] | None:
    """The edges, in cycles per sample, of the user's observation bandwidth."""
    if width is None:
        return None
    if conditions.sample_rate is None:
        raise UnbendError("An observation bandwidth needs the sample rate. Give that too.")
    channel = conditions.channel
    if channel and width < channel.bandwidth:
        raise UnbendError(
            f"An observation bandwidth of {width:g} Hz is narrower than the signal's "
            f"{channel.bandwidth:g} Hz. Check its units: it is the whole width, in Hz."
        )
    centre = channel.centre if channel else 0.0
    low, high = ((centre + side * width / 2) / conditions.sample_rate for side in (-1, 1))
    return (low, high) if is_complex else (-high, high)


def is_narrow(
    observed: tuple[float, float] | None, oversampling: float, conditions: Conditions
) -> bool:
    """Whether the receiver's band ends before the adjacent channels do."""
    centre, reach = 0.0, 1.4 / oversampling
    if channel := conditions.channel:
        rate = conditions.sample_rate or 1.0
        centre = channel.centre / rate
        reach = (channel.bandwidth / 2 + 0.9 * channel.spacing) / rate
    # Every converter rolls off at the very edge of its band.
    return observed is not None and (
        observed[0] > max(centre - reach, -0.4) or observed[1] < min(centre + reach, 0.4)
    )


def narrow_finding(observed: tuple[float, float], sample_rate: float | None) -> Finding:
    low, high = (frequency_text(f, sample_rate) for f in np.clip(observed, -0.5, 0.5))
    text = f"The receiver passes only {low} to {high}. What lies beyond was inferred."
    return Finding("narrow feedback", "corrected", text)
