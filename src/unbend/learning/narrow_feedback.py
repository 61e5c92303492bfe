"""Finding the band that a receiver passes, where that is narrower than the distortion."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft
from scipy.ndimage import uniform_filter1d

from unbend.captures import Finding
from unbend.captures.result import frequency_text
from unbend.captures.sync.regression import FARTHEST
from unbend.errors import UnbendError
from unbend.learning.regression import solved
from unbend.measure import occupied_bandwidth
from unbend.measure.blocks import around_peak, energy, peak
from unbend.measure.matching import best_gain
from unbend.measure.welch import window
from unbend.signals import Channel, Samples

Edges = tuple[float, float]
"""Of a band, in cycles per sample."""
UNSEEN = "The receiver did not see the adjacent channels."
_STOPPED, _EDGE = 0.25, 0.5**0.5
"""A response has stopped at -12 dB, and its edge lies at -3 dB."""
_STAYS = 0.75
"""So much of all that lies beyond must have stopped too. An amplifier's own dip recovers."""
_STEEP, _STEEP_ALONE = 1.65, 1.3
"""From its edge to its stop, a fourth-order filter takes a factor of 1.4 in frequency. A Doherty's
distortion can fall as fast, but on one side only. There, an edge has to be steeper."""
_ROLL_OFF = 0.43
"""Beyond this, in cycles per sample, every converter and resampler rolls off."""
_LINES, _GAINS = 256, 32
_HARMLESS = 1e-6
"""Distortion of -60 dB need not be seen."""


def observed_band(drive: Samples, output: Samples, signal: Samples) -> Edges | None:
    """The receiver's edges, if the recorded response stops on either side.

    The distortion serves as the test signal. Where there is too little of it, nothing is missed.
    What the drive has beside its in-band `signal` helps to find an edge, but a filter ahead of the
    amplifier could have stopped that too.
    """
    if not np.iscomplexobj(drive) or (static := _bent_statically(drive, output)) is None:
        return None
    size = min(_LINES, len(drive) // 4)
    bent = static - best_gain(output, drive) * (drive - signal)
    sent, due, made, heard = (
        fft.fft(sliding_window_view(samples, size)[:: size // 4] * window(size))
        for samples in (signal, static, bent, output)
    )
    expected, recorded = (np.sum(abs(lines) ** 2, axis=0) + 1e-300 for lines in (due, heard))
    gain = np.sum(heard * due.conj(), axis=0) / expected
    spread = np.linalg.norm((heard - gain * due) * due, axis=0) / expected
    # With memory, an amplifier's distortion can be unlike the static curve's, but it is still
    # there. Behind a receiver's edge only noise is left, which is the spectrum's lowest level.
    smooth = uniform_filter1d(recorded, 5, mode="wrap")
    noise = np.quantile(smooth[abs(fft.fftfreq(size)) < 0.4], 0.15)
    is_gone = smooth - 2 * noise < _STOPPED**2 * np.minimum(
        expected, np.sum(abs(made) ** 2, axis=0)
    )
    stops = (abs(gain) + 2 * spread < _STOPPED) & is_gone
    stays = (abs(gain) - 2 * spread < _STOPPED) & is_gone
    excited, edges, slopes = np.sum(abs(sent) ** 2, axis=0), [], []
    middle = int(np.average(fft.fftfreq(size), weights=excited) * size)
    for side in (-1, 1):
        lines = np.arange(middle, side * round(_ROLL_OFF * size), side)
        # The band itself may have notches, as an echo makes them.
        last = np.flatnonzero(excited[lines] > 0.01 * excited.max()).max(initial=0)
        stop = (last + np.flatnonzero(stops[lines[last:]])[:1]).sum()
        edge = np.flatnonzero((abs(gain) + 2 * spread)[lines[:stop]] > _EDGE).max(initial=0)
        is_edge = 0 < stop <= _STEEP * edge and stays[lines[stop:]].mean() >= _STAYS
        is_edge = is_edge and expected[lines[edge:]].sum() > _HARMLESS * expected.sum()
        edges.append(float(lines[edge] / size if is_edge else side))
        slopes += [stop / edge] if is_edge else []
    is_found = len(slopes) == 2 or min(slopes, default=np.inf) <= _STEEP_ALONE
    return (edges[0], edges[1]) if is_found else None


def _bent_statically(drive: Samples, output: Samples) -> Samples | None:
    """What the device's static curve makes of the drive, unless it is as good as straight.

    It is fitted beside a long filter and a gain that moves, since either kind of memory would
    scatter bends into a straight curve.
    """
    envelope = abs(drive) / peak(drive)
    bends = np.column_stack([drive * envelope**power for power in range(1, 6)])
    at, inner = around_peak(drive, 8192), slice(FARTHEST, -FARTHEST)
    time = np.linspace(0, _GAINS, len(drive[at]))[:, None]
    gains = drive[at, None] * np.maximum(1 - abs(time - np.arange(1, _GAINS + 1)), 0)
    taps = sliding_window_view(drive[at], 2 * FARTHEST + 1)
    weights = solved(np.hstack([bends[at][inner], gains[inner], taps]).T, output[at][inner])
    bent: Samples = bends @ weights[: bends.shape[1]]
    bent -= best_gain(bent, drive) * drive
    is_straight = energy(bent) < _HARMLESS * energy(output)
    return None if is_straight else bent + best_gain(output, drive) * drive


def stated_band(
    width: float | None, rate: float | None, channel: Channel | None, is_complex: bool
) -> Edges | None:
    """The edges of the user's observation bandwidth."""
    if width is None:
        return None
    if rate is None:
        raise UnbendError("An observation bandwidth needs the sample rate. Give that too.")
    if channel and width < channel.bandwidth:
        raise UnbendError(
            f"An observation bandwidth of {width:g} Hz is narrower than the signal's "
            f"{channel.bandwidth:g} Hz. Check its units: it is the whole width, in Hz."
        )
    centre = channel.centre if channel else 0.0
    low, high = ((centre + side * width / 2) / rate for side in (-1, 1))
    return (low, high) if is_complex else (-high, high)


def is_narrow(observed: Edges | None, x: Samples, rate: float, channel: Channel | None) -> bool:
    """Whether the receiver's band ends before the adjacent channels of the signal `x` do."""
    if observed is None:
        return False
    if channel:
        centre, reach = (
            channel.centre / rate,
            (channel.bandwidth / 2 + 0.9 * channel.spacing) / rate,
        )
    else:
        centre, reach = 0.0, 1.4 * occupied_bandwidth(x, 1.0)
    # Every converter rolls off at the very edge of its band.
    return observed[0] > max(centre - reach, -0.4) or observed[1] < min(centre + reach, 0.4)


def narrow_finding(observed: Edges, sample_rate: float | None) -> Finding:
    low, high = (frequency_text(f, sample_rate) for f in np.clip(observed, -0.5, 0.5))
    text = f"The receiver passes only {low} to {high}. What lies beyond was inferred."
    return Finding("narrow feedback", "corrected", text)
