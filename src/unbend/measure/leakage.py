"""The adjacent channel leakage ratio."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from unbend.errors import UnbendError, require_positive
from unbend.measure.blocks import audible, decibels
from unbend.measure.welch import FEWEST, Spectrum, two_sided, window
from unbend.signals import Channel, Samples
from unbend.waveforms.numerology import numerologies

# Bins across one carrier. The finest resolves NR's narrowest guard band, 0.85 % of the carrier.
_FINEST, _COARSEST = 512, 32
_LONGEST_SEGMENT = 1 << 20


@dataclass(frozen=True)
class Aclr:
    """Leakage in dBc, negative. None for a channel that the sample rate does not cover.

    Args:
        lower_db: In the channel below the lowest carrier.
        upper_db: In the channel above the highest carrier.
        second_lower_db: One channel further down.
        second_upper_db: One channel further up.
        measurement_bandwidth: The width in Hz in which each power was measured.
    """

    lower_db: float | None
    upper_db: float | None
    second_lower_db: float | None = None
    second_upper_db: float | None = None
    measurement_bandwidth: float | None = None

    @property
    def worst_db(self) -> float | None:
        """The higher of the two first adjacent channels."""
        return max((db for db in (self.lower_db, self.upper_db) if db is not None), default=None)


def aclr(
    samples: ArrayLike,
    sample_rate: float,
    channel: Channel,
    *,
    definition: Literal["3gpp", "opendpd"] = "3gpp",
    measurement_bandwidth: float | None = None,
    centre: float | None = None,
) -> Aclr:
    """The power one and two carrier spacings beyond each outermost carrier, relative to it.

    Args:
        samples: The signal. It need not be periodic.
        sample_rate: In Hz.
        channel: The band that the carriers occupy.
        definition: "3gpp" measures in the widest N_RB * 12 * SCS where a carrier has an NR width,
            and otherwise in the whole spacing. "opendpd" always measures in the whole spacing,
            and refers both sides to the strongest carrier.
        measurement_bandwidth: In Hz, in place of the definition's.
        centre: The middle of the channel in Hz, in place of its own.
    """
    x = audible(samples)
    centre = channel.centre if centre is None else centre
    require_sampled(replace(channel, centre=centre), sample_rate)
    if definition not in ("3gpp", "opendpd"):
        raise UnbendError(f'The ACLR definition is "3gpp" or "opendpd", not {definition!r}.')
    spacing, width = channel.spacing, measurement_bandwidth
    if width is None:
        width = transmission_bandwidth(spacing) if definition == "3gpp" else spacing
    require_positive(width, "The measurement bandwidth")
    if width > spacing * (1 + 1e-9):
        raise UnbendError(
            f"A measurement bandwidth of {width / 1e6:g} MHz would reach into the next channel. "
            f"Keep it within the carrier spacing, {spacing / 1e6:g} MHz."
        )
    centres = centre + (np.arange(-2, channel.carriers + 2) - (channel.carriers - 1) / 2) * spacing
    lowest = 0.0 if centre and not np.iscomplexobj(x) else -sample_rate / 2
    slack = 1e-9 * sample_rate - width / 2
    covered = (centres >= lowest - slack) & (centres <= sample_rate / 2 + slack)
    powers = _band_powers(x, sample_rate, spacing, centres, width)
    low, high = (powers[2], powers[-3]) if definition == "3gpp" else (powers[2:-2].max(),) * 2
    lower, upper, second_lower, second_upper = (
        decibels(powers[index] / carrier) if covered[index] and carrier > 0 else None
        for index, carrier in ((1, low), (-2, high), (0, low), (-1, high))
    )
    return Aclr(lower, upper, second_lower, second_upper, width)


def transmission_bandwidth(spacing: float, frequency_range: int | None = None) -> float:
    """The widest N_RB * 12 * SCS of an NR carrier `spacing` Hz wide, or else `spacing` itself."""
    return max((kind.occupied for kind in numerologies(spacing, frequency_range)), default=spacing)


def require_sampled(channel: Channel, sample_rate: float) -> None:
    """Refuse a channel that the sample rate cannot hold."""
    require_positive(sample_rate, "The sample rate")
    if not abs(channel.centre) + channel.bandwidth / 2 <= sample_rate / 2 * (1 + 1e-9):
        raise UnbendError(
            f"A bandwidth of {channel.bandwidth:g} Hz around {channel.centre:g} Hz does not fit "
            f"in a sample rate of {sample_rate:g} Hz. Check both, and their units."
        )


def _band_powers(
    x: Samples, rate: float, spacing: float, centres: Samples, width: float
) -> Samples:
    def powers(spectrum: Spectrum) -> Samples:
        return np.array([spectrum.power(centre, width) for centre in centres])

    segment = min(1 << math.ceil(math.log2(_FINEST * rate / spacing)), _LONGEST_SEGMENT)
    fine = two_sided(x, rate, segment)
    sharp = powers(fine)
    # Half a segment at each end of the record barely counts, which matters if the record is
    # short. So shorten the segments for as long as their blur moves no power by more than 1 %.
    segment = longest = fine.frequency.size
    shortest = max(_COARSEST * rate / spacing, x.size / 32, FEWEST)
    while (shorter := int(segment / 2**0.5)) >= shortest:
        if not np.allclose(powers(_blurred(fine, shorter)), sharp, rtol=0.01, atol=0):
            break
        segment = shorter
    return sharp if segment == longest else powers(two_sided(x, rate, segment))


def _blurred(fine: Spectrum, segment: int) -> Spectrum:
    """What segments of this length would show of the spectrum."""
    kernel = np.abs(np.fft.fft(window(segment), fine.density.size)) ** 2
    product = np.fft.rfft(fine.density) * np.fft.rfft(kernel / kernel.sum())
    return Spectrum(fine.frequency, np.fft.irfft(product, fine.density.size))
