"""Every figure of one signal, alone or against its reference."""

from dataclasses import asdict, dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from unbend import measure
from unbend.errors import UnbendError
from unbend.measure.band import channel_of
from unbend.measure.eye_diagram import has_eye
from unbend.measure.leakage import Definition
from unbend.measure.limits import Limit, aclr_limits, evm_limits
from unbend.measure.noise_floor import NOISE_SETS_ACLR, is_noise_limited
from unbend.measure.occupancy import has_probe
from unbend.measure.power import power_figures
from unbend.measure.radio import RadioBand, nmse_within_db
from unbend.options import Levels
from unbend.signals import Channel, Signal
from unbend.waveforms import Waveform
from unbend.waveforms.numerology import numerologies

if TYPE_CHECKING:
    from unbend.captures import Aligned

_LOWEST_FR2 = 24.25e9
_PROBABILITIES = (0.1, 0.01, 0.001, 0.0001)


@dataclass(frozen=True)
class Band:
    """The channel to measure in, and how it is known."""

    channel: Channel
    source: Literal["given", "from the file", "estimated"]


@dataclass(frozen=True, eq=False)
class Measurement:
    """What was measured. Without a sample rate, frequencies are in cycles a sample."""

    signal: Signal
    band: Band | None
    power_db: float
    papr_db: float
    ccdf_db: dict[float, float | None]
    occupied_bandwidth: float
    aclr: measure.Aclr | None
    aligned: "Aligned | None"
    nmse_db: float | None
    evm_percent: float | None
    demodulated: measure.Demodulated | None
    limits: list[Limit]
    notes: list[str]
    intermodulation: measure.Intermodulation | None
    emissions: measure.Emissions | None
    compression: measure.Compression | None
    levels: Levels
    errors: measure.ErrorRates | None
    eye: measure.Eye | None

    @property
    def power(self) -> dict[str, float | None]:
        """Output power, gain, compression and efficiency, as far as the levels are known."""
        sent_db = None
        if self.aligned:  # A recording's level is its own, though it hold part of the input only.
            sent_db = (
                self.power_db - measure.power_db(self.aligned.y) + measure.power_db(self.aligned.x)
            )
        return power_figures(self.power_db, sent_db, self.compression, self.levels)

    def figures(self) -> dict[str, Any]:
        """The figures by name, for JSON."""
        band, aclr, found = self.band, self.aclr, self.demodulated
        plain = ("power_db", "papr_db", "ccdf_db", "occupied_bandwidth", "nmse_db", "evm_percent")
        channel = {**asdict(band.channel), "source": band.source} if band else None
        leakage = {**asdict(aclr), "worst_db": aclr.worst_db} if aclr else None
        return {
            "samples": self.signal.samples.size,
            "sample_rate": self.signal.sample_rate,
            "channel": channel and {name: v for name, v in channel.items() if v != ()},
            **{name: getattr(self, name) for name in plain},
            "aclr": leakage and {name: v for name, v in leakage.items() if name != "gaps"},
            "aclr_in_gaps": aclr and [gap._asdict() for gap in aclr.gaps],
            "intermodulation": self.intermodulation,
            "mask": self.emissions and self.emissions.figures(),
            "power": self.power,
            "demodulated_evm_percent": found and found.evm_percent,
            "carrier_evm_percent": found and found.carrier_evm_percent,
            "errors": self.errors and self.errors.figures(),
            "eye_openings": self.eye and self.eye.openings,
            "limits": [{**asdict(limit), "within": limit.within} for limit in self.limits],
            "findings": self.aligned.findings if self.aligned else (),
            "notes": self.notes,
        }


def measurement(
    signal: Signal,
    band: Band | None = None,
    *,
    aligned: "Aligned | None" = None,
    waveform: Waveform | None = None,
    definition: Definition = "3gpp",
    measurement_bandwidth: float | None = None,
    mask: str | measure.Mask | None = None,
    levels: Levels = Levels(),
) -> Measurement:
    """Measure `signal`.

    Args:
        signal: The recording as it is.
        band: By default the waveform's, or else estimated from the reference or the signal.
        aligned: The signal aligned to its reference, for NMSE and EVM.
        waveform: What the reference, or else the signal itself, carries, for demodulated EVM.
        definition: Of ACLR.
        measurement_bandwidth: Of ACLR, in Hz.
        mask: An emission mask, or a standard's by name. By default a Wi-Fi waveform's own.
        levels: What the samples stand for in dBm.
    """
    notes: list[str] = []
    sent = Signal(aligned.x, aligned.sample_rate) if aligned else signal
    if band is None and waveform is not None:
        band = Band(waveform.channel, "from the file")
    tones = measure.find_tones(sent.samples, sent.sample_rate or 1)
    stated = band.channel if band else None
    if (band or not tones) and (known := channel_of(sent.samples, sent.sample_rate or 1, stated)):
        band = Band(known, band.source if band else "estimated")
    if aligned and _displaced(signal, aligned, band):
        signal = Signal(aligned.y, aligned.sample_rate)
        notes.append(
            "The receiver mirrored, shifted or offset the recording. All figures are corrected."
        )
    y, rate = signal.samples, signal.sample_rate or 1.0
    ccdf = measure.ccdf(y)

    leakage, limits = None, []
    if band is None and not tones:
        notes.append(
            "No channel was found, so there is no ACLR. Give --bandwidth, and for a signal away "
            "from 0 Hz --carrier-frequency."
        )
    elif band is not None:
        channel, frequency_range = band.channel, _frequency_range(band, waveform)

        @cache
        def leakage_by(definition: Definition) -> measure.Aclr:
            return measure.aclr(
                y,
                rate,
                channel,
                definition=definition,
                measurement_bandwidth=measurement_bandwidth,
                frequency_range=frequency_range,
            )

        leakage = leakage_by(definition)
        if frequency_range and definition != "opendpd" and measurement_bandwidth is None:
            limits += aclr_limits(leakage_by, frequency_range)
        if leakage.worst_db is None:
            notes.append("The sample rate covers no adjacent channel. Record at a higher one.")
        elif aligned and has_probe(aligned.x):
            notes.append("A probe was played, so the ACLR is mostly that of its noise.")
        elif is_noise_limited(y, rate, channel):
            notes.append(NOISE_SETS_ACLR)

    emitted = None
    if mask := mask or ("wifi" if waveform and waveform.standard == "wifi" else None):
        if band is None or signal.sample_rate is None:
            raise UnbendError("A mask needs the channel. Give --bandwidth and --sample-rate.")
        emitted = measure.emissions(y, rate, band.channel, mask, levels.dbm_offset)
        limits.append(Limit(f"Emissions over the mask {emitted.name}", -emitted.margin_db, 0, "dB"))

    found = errors = eye = None
    if waveform is not None and waveform.modulation is not None:
        received, start = (aligned.y, aligned.start) if aligned else (y, 0)
        try:
            found = measure.demodulate(received, waveform, start=start)
        except UnbendError as error:
            notes.append(f"No demodulated EVM: {error}")
        if found and aligned:
            from unbend.captures.passes import demodulate_passes

            passes = demodulate_passes(aligned, waveform) if aligned.repeats > 1 else found
            errors = measure.error_rates(passes, waveform.modulation)
            eye = measure.eye(received, waveform, start=start) if has_eye(waveform) else None
        if found and waveform.modulation.scheme == "QAM":
            worst = max(found.carrier_evm_percent)
            limits += evm_limits(worst, waveform.modulation.order, waveform.standard)
    elif aligned and waveform is None:
        notes.append(
            "Demodulated EVM needs a reference from `unbend generate` with its .recipe.json beside "
            "it, or an NR reference and --subcarrier-spacing."
        )

    nmse, evm = _errors(aligned, band) if aligned else (None, None)
    return Measurement(
        signal,
        band,
        measure.power_db(y),
        measure.papr_db(y),
        {probability: ccdf.level_at(probability) for probability in _PROBABILITIES},
        measure.occupied_bandwidth(y, rate),
        leakage,
        aligned,
        nmse,
        evm,
        found,
        limits,
        notes,
        measure.intermodulation(y, rate, tones) if len(tones) > 1 else None,
        emitted,
        measure.compression(measure.transfer_curve(aligned.x, aligned.y)) if aligned else None,
        levels,
        errors,
        eye,
    )


def _frequency_range(band: Band, waveform: Waveform | None) -> int | None:
    """Which of NR's frequency ranges the carriers belong to, if they have one of its widths."""
    if waveform and waveform.standard != "3gpp":
        return None
    kinds = numerologies(band.channel.spacing)
    if waveform and waveform.numerology and waveform.numerology in kinds:
        return waveform.numerology.frequency_range
    if 0 < band.channel.centre < _LOWEST_FR2:
        kinds = numerologies(band.channel.spacing, frequency_range=1)
    return kinds[0].frequency_range if kinds else None


def _displaced(signal: Signal, aligned: "Aligned", band: Band | None) -> bool:
    """Whether the recording's own spectrum would misstate the power in each channel."""
    return (
        aligned.receiver.mirrored
        or abs(aligned.receiver.dc) > 0.1 * 10 ** (measure.power_db(aligned.y) / 20)
        or np.iscomplexobj(signal.samples) != np.iscomplexobj(aligned.y)
        or (band is not None and abs(aligned.frequency_offset) > 0.002 * band.channel.spacing)
    )


def _errors(aligned: "Aligned", band: Band | None) -> tuple[float, float]:
    """NMSE and in-band EVM, each after one gain."""
    x, y, rate = aligned.x, aligned.y, aligned.sample_rate or 1.0
    channel = band.channel if band else None
    radio = RadioBand.of(channel, rate, np.iscomplexobj(y))
    nmse = nmse_within_db(radio, y, x) if radio else measure.nmse_db(y, x, gain=aligned.gain)
    return nmse, measure.evm_percent(y, x, rate, channel)
