"""Finding the band that a receiver passes, where that is narrower than the distortion."""

import numpy as np

from unbend.captures import Finding
from unbend.captures.result import frequency_text
from unbend.errors import UnbendError
from unbend.learning.device.model import Device
from unbend.learning.device.stretches import SIZE
from unbend.models.conditions import Conditions
from unbend.signals import Samples

_STOPPED = 0.25
"""No amplifier's own response falls 12 dB so near its band. A receiver's filter does."""
_EDGE = 0.5**0.5
UNSEEN = "The receiver did not see the adjacent channels."


def observed_band(device: Device, sent: Samples) -> tuple[float, float] | None:
    """The -3 dB edges in cycles per sample, if the recorded response stops on either side.

    `sent` is the input's density at each `FREQUENCY`. The distortion serves as the test signal.
    """
    return passed_band(abs(device.recorded_response(SIZE)), sent)


def passed_band(level: Samples, sent: Samples) -> tuple[float, float] | None:
    """The same for any response whose magnitude is 1 in the band, with lines in the FFT's order."""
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
