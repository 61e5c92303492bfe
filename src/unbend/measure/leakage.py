"""The adjacent channel leakage ratio."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike

from unbend.errors import UnbendError, require_positive
from unbend.measure.blocks import audible, decibels
from unbend.measure.welch import FEWEST, Spectrum, two_sided, window
from unbend.signals import Carrier, Channel, Samples
from unbend.waveforms.numerology import numerologies

# Bins across one carrier. The finest resolves NR's narrowest guard band, 0.85 % of the carrier.
_FINEST, _COARSEST = 512, 32
_LONGEST_SEGMENT = 1 << 20
_NARROWEST_GAP = 0.2
"""A gap under this part of a carrier's width is a guard band. NR's own channels start here."""

Definition = Literal["3gpp", "handset", "opendpd"]
_GAP_CHANNELS = {1: (20e6, 5e6, 20e6, 2), 2: (100e6, 50e6, 200e6, 1)}
"""By frequency range (TS 38.104, 6.6.3.2 and 9.7.3.3): the widest carrier that counts as narrow,
the channel that is measured in a gap beside a narrow and a wide one, and how many of those."""


class GapLeakage(NamedTuple):
    """Leakage in dBc into a channel between two carriers.

    If `cumulative` it is the CACLR, which refers to both of them, and else to the nearer one.
    """

    centre: float
    width: float
    db: float
    cumulative: bool


@dataclass(frozen=True)
class Aclr:
    """Leakage in dBc, negative. None for a channel that the sample rate does not cover.

    Args:
        lower_db: In the channel below the lowest carrier.
        upper_db: In the channel above the highest carrier.
        second_lower_db: One channel further down.
        second_upper_db: One channel further up.
        measurement_bandwidth: The width in Hz in which each power was measured, if in one.
        gaps: In the channels between carriers that lie apart.
    """

    lower_db: float | None
    upper_db: float | None
    second_lower_db: float | None = None
    second_upper_db: float | None = None
    measurement_bandwidth: float | None = None
    gaps: tuple[GapLeakage, ...] = ()

    @property
    def worst_db(self) -> float | None:
        """The highest of the two first adjacent channels and those in the gaps."""
        return _highest(self.lower_db, self.upper_db, self.gap_db)

    @property
    def gap_db(self) -> float | None:
        """The highest of the channels in the gaps."""
        return _highest(*(gap.db for gap in self.gaps))

    @property
    def worst_of_all_db(self) -> float | None:
        """The highest of all channels, the second adjacent ones included."""
        return _highest(self.worst_db, self.second_lower_db, self.second_upper_db)


class _Probe(NamedTuple):
    """A channel to measure, and the carriers whose power it refers to."""

    channel: Carrier
    carriers: Sequence[Carrier]
    cumulative: bool = False


def aclr(
    samples: ArrayLike,
    sample_rate: float,
    channel: Channel,
    *,
    definition: Definition = "3gpp",
    measurement_bandwidth: float | None = None,
    centre: float | None = None,
    frequency_range: int | None = None,
) -> Aclr:
    """The power one and two widths beyond each outermost carrier, and in the gaps, relative to it.

    Args:
        samples: The signal. It need not be periodic.
        sample_rate: In Hz.
        channel: The band that the carriers occupy.
        definition: "3gpp" is a base station's. It measures in the widest N_RB * 12 * SCS where a
            carrier has an NR width, and otherwise in the whole width. "handset" takes contiguous
            carriers as one, and refers to all of them. "opendpd" always measures in the whole
            width, and refers both sides to the strongest carrier.
        measurement_bandwidth: In Hz, in place of the definition's.
        centre: The middle of the channel in Hz, in place of its own.
        frequency_range: NR's, 1 or 2, for the widths that both have. By default 1.
    """
    x = audible(samples)
    channel = channel if centre is None else replace(channel, centre=centre)
    require_sampled(channel, sample_rate)
    if definition not in get_args(Definition):
        raise UnbendError(
            f"The ACLR definition is one of {', '.join(get_args(Definition))}, not {definition!r}."
        )
    blocks, guards = channel.blocks, {}
    if definition == "handset":
        pairs = zip(channel.spans, blocks, strict=True)
        guards = {span.width: _handset_guard(block, frequency_range) for span, block in pairs}
        blocks = [[span] for span in channel.spans]
    carriers = [carrier for block in blocks for carrier in block]
    outer, gaps = _probes(blocks, definition == "3gpp", frequency_range)
    if measurement_bandwidth is not None:
        _require_within(measurement_bandwidth, min(carrier.width for carrier in carriers))

    def measured(band: Carrier) -> Carrier:
        width = band.width - guards.get(band.width, 0)
        if definition == "3gpp":
            width = transmission_bandwidth(width, frequency_range)
        return Carrier(band.centre, min(measurement_bandwidth or width, band.width))

    bands = [*carriers, *(probe.channel for probe in (*outer, *gaps))]
    powers = _band_powers(x, sample_rate, min(b.width for b in bands), list(map(measured, bands)))
    power = dict(zip(bands, powers.tolist(), strict=True))
    lowest = 0.0 if channel.centre and not np.iscomplexobj(x) else -sample_rate / 2

    def leakage(probe: _Probe) -> float | None:
        own = [power[carrier] for carrier in (probe.carriers if definition == "3gpp" else carriers)]
        reference = max(own) if definition == "opendpd" else sum(own)
        band, slack = measured(probe.channel), 1e-9 * sample_rate
        covered = lowest - slack <= band.low and band.high <= sample_rate / 2 + slack
        return decibels(power[probe.channel] / reference) if covered and reference > 0 else None

    lower, upper, second_lower, second_upper = map(leakage, outer)
    widths = {measured(carrier).width for carrier in carriers}
    between = tuple(
        GapLeakage(*measured(probe.channel), db, probe.cumulative)
        for probe in gaps
        if (db := leakage(probe)) is not None
    )
    width = widths.pop() if len(widths) == 1 else None
    return Aclr(lower, upper, second_lower, second_upper, width, between)


def _probes(
    blocks: list[list[Carrier]], as_nr: bool, frequency_range: int | None
) -> tuple[list[_Probe], list[_Probe]]:
    """The first and second adjacent channels, and those in the gaps: NR's, if `as_nr`."""
    low, high = blocks[0][0], blocks[-1][-1]
    outer = [
        _Probe(Carrier(carrier.centre + side * n * carrier.width, carrier.width), [carrier])
        for n in (1, 2)
        for side, carrier in ((-1, low), (1, high))
    ]
    gaps: dict[tuple[float, ...], _Probe] = {}
    for below, above in pairwise(blocks):
        for pair in ((below[-1], above[0]), (above[0], below[-1])):
            for probe in _in_gap(*pair, as_nr, frequency_range):
                # Both sides' channels may coincide, to within rounding.
                place = np.round(np.array(probe.channel) / low.width, 6).tolist()
                gaps[*place, 0 if probe.cumulative else pair[0].centre] = probe
    return outer, sorted(gaps.values())


def _in_gap(
    own: Carrier, other: Carrier, as_nr: bool, frequency_range: int | None
) -> Iterator[_Probe]:
    """The channels beside `own`. Those that the other carrier's would overlap are cumulative."""
    side = math.copysign(1, other.centre - own.centre)
    gap = abs(other.centre - own.centre) - (own.width + other.width) / 2

    def beside(carrier: Carrier) -> tuple[float, int]:
        kinds = numerologies(carrier.width, frequency_range)
        if not (as_nr and kinds):
            return min(carrier.width, gap), 1
        narrowest, narrow, wide, count = _GAP_CHANNELS[kinds[0].frequency_range]
        return narrow if carrier.width <= narrowest else wide, count

    (width, count), theirs, slack = beside(own), math.prod(beside(other)), 1e-9 * gap
    for n in range(1, count + 1):
        if n * width <= gap + slack and width >= _NARROWEST_GAP * own.width:
            cumulative = gap + slack < n * width + theirs
            centre = own.centre + side * (own.width / 2 + (n - 0.5) * width)
            yield _Probe(Carrier(centre, width), [own, other] if cumulative else [own], cumulative)


def _handset_guard(block: list[Carrier], frequency_range: int | None) -> float:
    """What a handset's measurement leaves out of a block: the guard bands at its two ends."""
    guards = []
    for end in (block[0], block[-1]):
        kinds = numerologies(end.width, frequency_range)
        used = max((k.occupied + k.subcarrier_spacing for k in kinds), default=end.width)
        guards.append((end.width - used) / 2)
    return sum(guards)


def _require_within(width: float, spacing: float) -> None:
    require_positive(width, "The measurement bandwidth")
    if width > spacing * (1 + 1e-9):
        raise UnbendError(
            f"A measurement bandwidth of {width / 1e6:g} MHz would reach into the next channel. "
            f"Keep it within the carrier spacing, {spacing / 1e6:g} MHz."
        )


def _highest(*figures: float | None) -> float | None:
    return max((db for db in figures if db is not None), default=None)


def transmission_bandwidth(spacing: float, frequency_range: int | None = None) -> float:
    """The widest N_RB * 12 * SCS of an NR carrier `spacing` Hz wide, or else `spacing` itself."""
    return max((kind.occupied for kind in numerologies(spacing, frequency_range)), default=spacing)


def require_sampled(channel: Channel, sample_rate: float) -> None:
    """Refuse a channel that the sample rate cannot hold."""
    require_positive(sample_rate, "The sample rate")
    if not channel.reach <= sample_rate * (1 + 1e-9):
        raise UnbendError(
            f"A bandwidth of {channel.bandwidth:g} Hz around {channel.centre:g} Hz does not fit "
            f"in a sample rate of {sample_rate:g} Hz. Check both, and their units."
        )


def _band_powers(x: Samples, rate: float, spacing: float, bands: list[Carrier]) -> Samples:
    def powers(spectrum: Spectrum) -> Samples:
        return np.array([spectrum.power(*band) for band in bands])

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
