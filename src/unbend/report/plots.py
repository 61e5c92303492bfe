"""Plots of a signal's spectrum, level, constellation, CCDF, emissions and gain."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import count, pairwise

import numpy as np

from unbend.measure import Compression, Demodulated, Emissions, ccdf, spectrum
from unbend.measure.blocks import FLOOR_DB
from unbend.options import Levels
from unbend.report.figure import Plot, spread
from unbend.signals import Channel, Samples
from unbend.waveforms.waveform import ORDERS

DENSITY = "Power density (dB, 0 in the band)"
_UNITS = ((1e9, "GHz"), (1e6, "MHz"), (1e3, "kHz"), (1.0, "Hz"))
HERTZ = {f"Frequency ({name})": unit for unit, name in _UNITS}
"""What one unit is worth on an axis with this label."""
_DEEPEST_DB = -110.0
_FLOOR = 0.05
"""A spectrum's floor is the density under which this part of its bins lie."""
_MOST_BINS = 4096


def frequency_unit(sample_rate: float | None) -> tuple[float, str]:
    """The unit, in Hz, that suits frequencies up to the sample rate, and its name."""
    if sample_rate is None or sample_rate == 1:
        return 1.0, "cycles/sample"
    return next((unit for unit in _UNITS if sample_rate >= 4 * unit[0]), _UNITS[-1])


def power_unit(dbm_offset: float | None) -> str:
    return "dB re a magnitude of 1" if dbm_offset is None else "dBm"


def spectrum_plot(
    signals: Mapping[str, Samples],
    sample_rate: float | None,
    channel: Channel | None,
    caption: str,
    *,
    predicted: Collection[str] = (),
    most_noise_db: float = 0.0,
    aclr_limit_db: float | None = None,
    second_channels: bool = False,
) -> Plot:
    """Power spectra, each relative to its own level in the band, with the channels shaded.

    Those that are `predicted` get the noise floor of the first, which is measured in their units.
    Its lowest density may be distortion, so `most_noise_db` bounds the noise against its power.
    The limit is drawn over the first adjacent channels, and perhaps the `second_channels`.
    """
    unit, name = frequency_unit(sample_rate)
    plot = Plot(f"Frequency ({name})", DENSITY, caption)
    rate, centre = sample_rate or 1.0, channel.centre if channel else 0.0
    # A channel that is a sliver of the spectrum gets a closer look.
    zoom = channel.bandwidth if channel and rate > 16 * channel.bandwidth else None
    floors, noise, noiseless = [], None, []
    for style, (label, samples) in enumerate(signals.items()):
        segment = max(64, min(int(128 * rate / zoom), samples.size // 4)) if zoom else None
        # A photodiode's DC would dwarf the band.
        trace = spectrum(
            samples - samples.mean() if np.isrealobj(samples) else samples, rate, segment
        )
        level = np.average(trace.density, weights=trace.density) if trace.density.any() else 1.0
        shown = np.abs(trace.frequency - centre) <= (4 * zoom if zoom else np.inf)
        frequency, density = trace.frequency[shown] / unit, trace.density[shown]
        own = np.quantile(density, _FLOOR)
        if noise is None:
            noise = min(own, trace.density.mean() * 10 ** (most_noise_db / 10))
        if label in predicted and own < noise / 2:
            noiseless.append((frequency, _db(density / level), f"{label}, no noise", style))
            density = density + (noise - own)
        plot.line(frequency, _db(density / level), label, style)
        floors.append(np.quantile(_db(density / level), _FLOOR) - 12)
        low, high = plot.x_range or (np.inf, -np.inf)
        plot.x_range = min(low, frequency[0]), max(high, frequency[-1])
    for curve in noiseless:
        plot.line(*curve, visible="legendonly", line={"dash": "dot"})
    if noiseless:
        plot.caption += " Predictions are drawn with the measured noise floor added."
    # An ideal signal's depth would squeeze the measured ones into the top of the plot.
    floor = min((floor for floor in floors if floor > _DEEPEST_DB), default=_DEEPEST_DB)
    plot.y_range = min(floor, (aclr_limit_db or 0) - 5), 10
    if channel is not None:
        bands = [(low / unit, high / unit, nth) for low, high, nth in _adjacent(channel)]
        for low, high, nth in bands:
            plot.shade(low, high, opacity=0.14 / nth)
        plot.caption += " The first and second adjacent channels are shaded."
        if aclr_limit_db is not None:
            held = (band for band in bands if band[2] == 1 or second_channels)
            edges = np.ravel([(low, high, np.nan) for low, high, _ in held])
            plot.line(edges, edges * 0 + aclr_limit_db, "ACLR limit", "limit")
    return plot


def _adjacent(channel: Channel) -> Iterator[tuple[float, float, int]]:
    """The edges of each band beside the carriers, and whether it is the first or the second."""
    first, last = channel.each[0], channel.each[-1]
    for below, above in pairwise(channel.spans):
        yield below.high, above.low, 1
    for nth in (1, 2):
        yield first.low - nth * first.width, first.low - (nth - 1) * first.width, nth
        yield last.high + (nth - 1) * last.width, last.high + nth * last.width, nth


def _db(power: Samples) -> Samples:
    return 10 * np.log10(np.maximum(power, 10 ** (FLOOR_DB / 10)))


def level_plot(
    plot: Plot, signals: Mapping[str, Samples], reference: float = 1.0, start: int = 0
) -> Plot:
    """Add each signal's mean power in a few hundred blocks, down to 60 dB below its highest."""
    for label, samples in signals.items():
        parts = np.array_split(samples, max(1, min(400, len(samples) // 32)))
        powers = np.array([np.mean(np.square(abs(part), dtype=float)) for part in parts])
        at = start + (np.arange(len(parts)) + 0.5) * len(samples) / len(parts)
        db = _db(powers / reference)
        plot.line(at, np.maximum(db, db.max() - 60), label)
    return plot


def constellation_plot(
    results: Mapping[str, Demodulated], caption: str, styles: Iterable[int] = ()
) -> Plot:
    """Received symbols around those sent."""
    plot = Plot("In phase", "Quadrature", caption, equal=True, height=460)
    first = next(iter(results.values()))
    if (ideal := np.unique(first.sent[first.counted])).size <= max(ORDERS):
        marker = {"size": min(12, 70 / ideal.size**0.5)}
        plot.points(ideal.real, ideal.imag, "Sent", "guide", joined=False, marker=marker)
    for (label, result), style in zip(results.items(), styles or count(), strict=False):
        received = result.received[result.counted]
        plot.dots(received.real, received.imag, f"{label}: EVM {result.evm_percent:.2f} %", style)
    return plot


def ccdf_plot(signals: Mapping[str, Samples], caption: str) -> Plot:
    """How often the power is a given number of dB above its mean, beside Gaussian noise."""
    plot = Plot("Power above the mean (dB)", "Fraction of samples above", caption, log_y=True)
    curves = {label: ccdf(samples) for label, samples in signals.items()}
    for label, curve in curves.items():
        shown = spread(len(curve.level_db), 400)
        plot.line(curve.level_db[shown], curve.probability[shown], label)
    level = np.linspace(0, max(12, *(curve.level_db[-1] for curve in curves.values())), 100)
    if all(np.iscomplexobj(samples) for samples in signals.values()):
        plot.line(level, np.exp(-(10 ** (level / 10))), "Gaussian noise", "guide")
    plot.x_range, plot.y_range = (0, level[-1]), (1 / max(c.count for c in curves.values()), 1)
    return plot


def mask_plot(emissions: Emissions, basis: str = "measured") -> Plot:
    """The emissions beside their limit, with the point of least margin."""
    unit, name = frequency_unit(float(np.ptp(emissions.frequency)))
    caption = f"Emissions, each in the mask's own bandwidth at that offset ({basis})."
    plot = Plot(f"Frequency ({name})", f"Power ({emissions.unit})", caption)
    # Nothing is drawn across the carriers. Of many points, each run shows its least margin.
    steps = np.diff(emissions.frequency)
    sides = np.split(
        np.arange(steps.size + 1), np.flatnonzero(steps > 2 * emissions.bandwidth.max()) + 1
    )
    margin, run = emissions.limit_db - emissions.level_db, 1 + steps.size // _MOST_BINS
    kept = [
        [part[margin[part].argmin()] for part in np.array_split(side, -(-side.size // run))]
        for side in sides
    ]
    frequency, level, limit = (
        np.concatenate([np.append(values[side], np.nan) for side in kept])
        for values in (emissions.frequency / unit, emissions.level_db, emissions.limit_db)
    )
    plot.line(frequency, level, "Signal")
    plot.line(frequency, limit, f"Mask {emissions.name}", "limit")
    plot.mark(emissions.worst_at / unit, f"Least margin, {emissions.margin_db:.1f} dB")
    lowest = min(max(emissions.level_db.min(), emissions.limit_db.min() - 50), np.nanmin(limit))
    plot.y_range = lowest - 3, np.nanmax([level, limit]) + 3
    return plot


def gain_plots(
    curves: Mapping[str, Compression], levels: Levels, styles: Iterable[int] = ()
) -> tuple[Plot, Plot]:
    """Gain and phase against output power, with the first curve's 1 dB compression point."""
    offset, shift = levels.dbm_offset or 0.0, levels.gain_offset_db
    power, first = f"Output power ({power_unit(levels.dbm_offset)})", next(iter(curves.values()))
    against = "against the instantaneous output power."
    gain = Plot(power, "Gain change (dB)" if shift is None else "Gain (dB)", f"Gain {against}")
    phase = Plot(power, "Phase change (degrees)", f"Phase {against}")
    for (label, found), style in zip(curves.items(), styles or count(), strict=False):
        decibels = found.gain_db + (-found.linear_gain_db if shift is None else shift)
        gain.line(found.output_db + offset, decibels, label, style)
        phase.line(found.output_db + offset, found.phase_degrees, label, style)
    if first.p1db_db is not None:
        for plot in (gain, phase):
            plot.mark(first.p1db_db + offset, "P1dB")
    return gain, phase
