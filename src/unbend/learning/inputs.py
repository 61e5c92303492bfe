"""What each capture's input is: a wanted signal, its probe, or a predistorted drive."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import fft

from unbend.captures import Finding
from unbend.learning.pairs import Kind, Pair
from unbend.learning.regression import left
from unbend.measure import nmse_db, occupied_bandwidth
from unbend.measure.blocks import around_peak, energy, rms
from unbend.measure.loops import filtered, resized
from unbend.measure.matching import matched
from unbend.measure.occupancy import has_probe, in_band
from unbend.measure.welch import two_sided
from unbend.signals import Samples

_AS_LOUD = 0.94
"""Captures within 0.5 dB of the loudest load the device as it does."""
_LOOKED_AT = 1 << 14


def sorted_out(
    pairs: Sequence[Pair], inputs: Sequence[Samples], wanted: Samples | None
) -> tuple[list[Pair], int]:
    """The pairs with their kinds, and how many at their start have a signal to linearize.

    The first is the widest of the loudest.

    Args:
        inputs: What the user gave as sent.
        wanted: The one signal to linearize, if the user gave it.
    """
    pairs = [_with_kind(pair, x, inputs[0]) for pair, x in zip(pairs, inputs, strict=True)]
    shown = [pair for pair in pairs if pair.kind != "predistorted"] or pairs[:1]
    first, *others = leading(shown)
    rest = [pair for pair in pairs if pair not in shown]
    given = inputs[pairs.index(first)]
    if wanted is None and (first.kind == "predistorted" or has_probe(given)):
        name = "a probe" if first.kind == "probe" else "predistorted"
        told = Finding("wanted", "corrected", f"The input is {name}. Its in-band part is wanted.")
        first = replace(first, findings=(*first.findings, told))
    elif wanted is not None and not np.array_equal(given, wanted):
        first = replace(first, whole=wanted, start=None)
    return [first, *others, *rest], len(shown) if wanted is None else 1


def leading(pairs: Sequence[Pair]) -> list[Pair]:
    """With the widest of the loudest signals first."""
    loudest = max(rms(pair.signal) for pair in pairs)

    def width(pair: Pair) -> float:
        # Rounded, so that of signals of one kind the first is taken.
        x = pair.signal[..., around_peak(pair.signal, 2 * _LOOKED_AT)].ravel()
        return round(occupied_bandwidth(x, 1.0), 2) * (rms(pair.signal) > _AS_LOUD * loudest)

    first = max(pairs, key=width) if pairs[1:] else pairs[0]
    return sorted(pairs, key=lambda pair: pair is not first)


def _with_kind(pair: Pair, given: Samples, first: Samples) -> Pair:
    is_probe = has_probe(given)
    if _cancels(pair) or (not is_probe and _is_drive_for(given, first)):
        return replace(pair, kind="predistorted", whole=in_band(given))
    # Aligning takes the probe as the input, where that was played.
    is_as_given = np.array_equal(given[..., pair.start :][..., : pair.x.shape[-1]], pair.x)
    kind: Kind = "plain" if is_as_given and not is_probe else "probe"
    return replace(pair, kind=kind, whole=in_band(given) if is_probe else given)


def _cancels(pair: Pair) -> bool:
    """Whether the input has skirts that are distortion, and that the output lacks."""
    at = around_peak(pair.x, _LOOKED_AT)
    x, y = (np.atleast_2d(s)[0, at] for s in (pair.x, pair.y))
    sent, heard, both = (_density(s) for s in (x, y, x + y))
    level, gain = sent / sent.max(), (both - sent - heard) / (2 * sent + 1e-300)
    skirts = (level > 10**-4.5) & (level < 0.01)
    if not (skirts.any() and np.median(abs(gain[skirts])) < 0.4 * gain[level > 0.3].mean()):
        return False
    # Behind a filter, the output also lacks a probe's noise, and a waveform's own skirts.
    own = in_band(x)
    bent = np.array([own * abs(own) ** power for power in (1, 2, 4)])
    around = filtered(
        np.vstack([bent, x]) * np.hanning(len(x)), resized(fft.ifftshift(skirts), len(x))
    )
    return energy(left(around[:-1], around[-1])) < 0.85 * energy(around[-1])


def _is_drive_for(x: Samples, other: Samples) -> bool:
    """Whether `x` is the `other` waveform, but with 6 dB more outside its band."""
    if x.shape != other.shape:
        return False
    x, other = (np.atleast_2d(s)[0, around_peak(other, _LOOKED_AT)] for s in (x, other))
    own, theirs = _density(x := matched(x, other)), _density(other)
    outside = theirs < 1e-3 * theirs.max()
    return nmse_db(x, other) < -3 and own[outside].sum() > 4 * theirs[outside].sum()


def _density(x: Samples) -> Samples:
    """Without a carrier, beside which its own sidebands would look like skirts."""
    return two_sided(x - x.mean(), 1.0, 128).density
