"""Where in the spectrum a signal lies."""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from unbend.errors import UnbendError
from unbend.measure.blocks import audible
from unbend.measure.occupancy import without_probe
from unbend.measure.welch import Spectrum, spectrum
from unbend.signals import Carrier, Channel, Samples, as_samples
from unbend.waveforms.multicarrier import FILL
from unbend.waveforms.numerology import NUMEROLOGIES

_MOST_CARRIERS = 32
_WIDEST_GUARD = 0.245
"""The widest notch between contiguous carriers, as a part of their width."""


def occupied_bandwidth(samples: ArrayLike, sample_rate: float, fraction: float = 0.99) -> float:
    """The width in Hz that holds `fraction` of the power, with equal parts left on each side."""
    if not 0 < fraction < 1:
        raise UnbendError(f"The fraction of the power must lie between 0 and 1, not {fraction}.")
    x = audible(samples)
    fine = spectrum(x, sample_rate, _segment(x.size, 1 << 14))
    edges, below = fine.integral(fine.density)
    low, high = np.interp(np.array([1 - fraction, 1 + fraction]) / 2 * below[-1], below, edges)
    return float(high - low)


def estimate_channel(samples: ArrayLike, sample_rate: float) -> Channel | None:
    """The channel that a signal appears to be made for, guard bands included.

    A real signal's lies at its carrier. None for a real one that reaches down to 0 Hz, or for one
    with no clear band. A probe's noise does not count.
    """
    x = as_samples(samples)
    if x.size < 256:
        return None
    fine = spectrum(without_probe(_excerpt(x)), sample_rate, _segment(x.size, 1 << 13))
    if not fine.density.any():
        return None
    if len(blocks := _blocks(fine)) < 2:
        found = _contiguous(fine, sample_rate)
        return found if found and found.reach <= sample_rate else None
    cuts = [-math.inf, *((a.high + b.low) / 2 for a, b in pairwise(blocks)), math.inf]
    carriers: list[Carrier] = []
    for low, high in pairwise(cuts):
        own = fine.density * ((low <= fine.frequency) & (fine.frequency < high))
        if (found := _contiguous(Spectrum(fine.frequency, own), sample_rate)) is None:
            return None
        carriers += found.each
    apart = all(a.high <= b.low + fine.step for a, b in pairwise(carriers))
    return channel if apart and (channel := Channel.of(carriers)).reach <= sample_rate else None


def _level(fine: Spectrum) -> Samples:
    """The density, relative to that below which half of the power lies."""
    ranked = np.sort(fine.density)
    return fine.density / ranked[np.searchsorted(np.cumsum(ranked), ranked.sum() / 2)]


def _blocks(fine: Spectrum) -> list[Carrier]:
    """The stretches that hold signal, parted where a gap is wider than any two guard bands."""
    level = _level(fine)
    edges, below = fine.integral(level)
    # A carrier may be 10 dB weaker than the others. Distortion is weaker still.
    runs = _runs(level > 0.1).tolist()
    while len(runs) > 1:
        starts, stops = np.transpose(runs)
        widths = stops - starts
        parting = (starts[1:] - stops[:-1]) / np.maximum(widths[1:], widths[:-1])
        if parting[n := int(parting.argmin())] >= _WIDEST_GUARD:
            break
        runs[n : n + 2] = [[runs[n][0], runs[n + 1][1]]]
    return [
        Carrier.between(float(edges[start]), float(edges[stop]))
        for start, stop in runs
        if below[stop] - below[start] > 0.01 * below[-1]
    ]


def _runs(above: Samples) -> Samples:
    """The start and stop of each run of true values."""
    return np.flatnonzero(np.diff(np.concatenate([[False], above, [False]]))).reshape(-1, 2)


def _contiguous(fine: Spectrum, sample_rate: float) -> Channel | None:
    """The equal carriers that one block holds."""
    level = _level(fine)
    low, high = _edges(fine, level, 0.3)
    width = high - low
    centre, room = (low + high) / 2, sample_rate
    if fine.frequency[0] >= 0:
        room = 2 * min(centre, sample_rate / 2 - centre)
    elif abs(centre) <= 0.05 * width:  # by a frequency error, or a spectrum that slopes
        centre = 0.0
    if not 12 * fine.step < width < FILL * room:
        return None
    if width / FILL < (skirt := _skirt(fine, level, width)) < room:
        return Channel(skirt, centre=centre)
    carriers, gap = _carriers(fine, level, (low + high) / 2, width)
    spacing = (width + gap) / carriers
    widths = [(kind.width, kind.width) for kind in NUMEROLOGIES]
    if carriers > 2 or (carriers == 2 and _is_guard_band(gap, spacing)):
        return Channel(min(carriers * _snapped(spacing, widths, spacing), room), carriers, centre)
    # A waveform that was filtered to its channel ends there, whatever it holds in the guard bands.
    # Wi-Fi's are the widest, at a fifth of the band between them.
    end = float(np.ptp(_edges(fine, level, 1e-6))) - 4 * fine.step
    usual = _snapped(end, widths, end) if width / FILL < end < 1.25 * width else width / FILL
    known = [(w, kind.width) for kind in NUMEROLOGIES for w in (kind.occupied, FILL * kind.width)]
    return Channel(min(_snapped(width, known, usual), room), centre=centre)


def channel_of(samples: Samples, sample_rate: float, stated: Channel | None) -> Channel | None:
    """The channel that was `stated`, with what that leaves open read off the spectrum."""
    if stated and (stated.centre or np.iscomplexobj(samples)):
        return stated
    seen = estimate_channel(samples, sample_rate)
    return replace(stated, centre=seen.centre) if stated and seen else stated or seen


def _excerpt(x: Samples) -> Samples:
    """The loudest stretch of up to a million samples, without the receiver's DC offset."""
    stretches = np.array_split(x, 1 + (x.size >> 20))
    loudest = max(stretches, key=lambda stretch: stretch[::16].var())
    return loudest - loudest.mean()


def _segment(length: int, longest: int) -> int:
    return min(longest, max(64, 1 << (length // 8).bit_length()))


def _edges(fine: Spectrum, level: Samples, threshold: float) -> tuple[float, float]:
    """The outermost crossings of `threshold`. Spurs with under 1 % of the power do not count."""
    starts, stops = _runs(level > threshold).T
    edges, below = fine.integral(level)
    power = np.cumsum(below[stops] - below[starts])
    first, last = np.searchsorted(power, (0.01 * power[-1], 0.99 * power[-1]))
    return float(edges[starts[first]]), float(edges[stops[last]])


def _skirt(fine: Spectrum, level: Samples, width: float) -> float:
    """The width at which a gentle roll-off, such as a root-raised cosine, would reach zero.

    Zero if the edges are steep, or if what lies beyond them is distortion or noise.
    """
    span = max(1, round(0.02 * width / fine.step))
    smooth = np.convolve(level, np.ones(span) / span, "same")
    smooth /= min(smooth.max(), 1)
    widths = [np.ptp(_edges(fine, smooth, 0.25**n)) for n in range(1, 9)]
    # Each 6 dB down a filter's skirt adds less width than the last, and down a shoulder more.
    steps = np.diff(widths)
    steepening = np.logical_and.accumulate(
        steps <= np.append(width / 3, steps[:-1] + 2 * fine.step)
    )
    last = int(steepening.sum())
    blur = 4 * fine.step
    return float(widths[last] + steps[last - 1] - blur) if last > 1 else 0.0


def _carriers(fine: Spectrum, level: Samples, centre: float, width: float) -> tuple[int, float]:
    """The number of equal carriers, and the gap between two, that explains the notches best."""
    edges, depth = fine.integral(0.5 - np.minimum(level, 1))
    best, found = 1.0, (1, 0.0)
    for count in range(2, _MOST_CARRIERS + 1):
        gaps = np.linspace(0.01, 0.25, 97)[:, None] * width / count
        notches = centre + (np.arange(1, count) - count / 2) * (width + gaps) / count
        each = np.interp(notches + gaps / 2, edges, depth)
        each -= np.interp(notches - gaps / 2, edges, depth)
        scores = np.where((each > 0).all(axis=1), each.sum(axis=1), 0)
        if scores.max() > best:
            best, found = scores.max(), (count, float(gaps[scores.argmax(), 0]))
    # Gaps wider than the widest tried lie between tones or separate bands, not between carriers.
    return found if found[1] < _WIDEST_GUARD * width / found[0] else (1, 0.0)


def _is_guard_band(gap: float, spacing: float) -> bool:
    """Whether a notch at the centre parts two carriers, or is the DC null of one."""
    # The DC nulls of Wi-Fi take up to 5 % of half a channel, and most guard bands 8 % or more.
    # Wide NR carriers lie closer, so they are known by their spacing.
    guards = [k.width - k.occupied for k in NUMEROLOGIES if abs(k.width / spacing - 1) < 0.01]
    return gap > min(0.06 * spacing, 0.7 * min(guards, default=spacing))


def _snapped(width: float, known: list[tuple[float, float]], otherwise: float) -> float:
    """The standard spacing whose known width is within 1.5 % of `width`."""
    nearest, spacing = min(known, key=lambda pair: abs(pair[0] - width))
    return spacing if abs(nearest / width - 1) < 0.015 else otherwise
