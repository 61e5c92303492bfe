"""Plots of a signal's spectrum, constellation, CCDF, emissions and gain. Each is a figure."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from unbend.measure import Compression, Demodulated, Emissions, ccdf, spectrum
from unbend.options import Levels
from unbend.report.page import new_figure
from unbend.signals import Channel, Samples
from unbend.waveforms.waveform import ORDERS

_MOST_POINTS = 8000
_DEEPEST_DB = -110.0


def frequency_unit(sample_rate: float | None) -> tuple[float, str]:
    """The unit, in Hz, that suits frequencies up to the sample rate, and its name."""
    if sample_rate is None or sample_rate == 1:
        return 1.0, "cycles/sample"
    units = ((1e9, "GHz"), (1e6, "MHz"), (1e3, "kHz"))
    return next((unit for unit in units if sample_rate >= 4 * unit[0]), (1.0, "Hz"))


def spectrum_plot(
    signals: Mapping[str, Samples],
    sample_rate: float | None = None,
    channel: Channel | None = None,
) -> Figure:
    """Power spectra, each relative to its own level in the band, with the channels shaded."""
    axes = new_axes()
    unit, name = frequency_unit(sample_rate)
    rate, centre = sample_rate or 1.0, channel.centre if channel else 0.0
    # A channel that is a sliver of the spectrum gets a closer look.
    zoom = channel.bandwidth if channel and rate > 16 * channel.bandwidth else None
    floors = []
    for label, samples in signals.items():
        segment = max(64, min(int(128 * rate / zoom), samples.size // 4)) if zoom else None
        # A photodiode's DC would dwarf the band.
        trace = spectrum(samples - (samples.mean() if np.isrealobj(samples) else 0), rate, segment)
        level = np.average(trace.density, weights=trace.density) if trace.density.any() else 1.0
        db = 10 * np.log10(np.maximum(trace.density / level, 1e-30))
        shown = np.abs(trace.frequency - centre) <= (4 * zoom if zoom else np.inf)
        axes.plot(trace.frequency[shown] / unit, db[shown], linewidth=0.9, label=label)
        floors.append(np.quantile(db[shown], 0.05) - 12)
    # An ideal signal's depth would squeeze the measured ones into the top of the plot.
    floor = min((floor for floor in floors if floor > _DEEPEST_DB), default=_DEEPEST_DB)
    axes.margins(x=0)
    axes.set(xlim=axes.get_xlim(), ylim=(floor, 10))
    if channel is not None:
        first, last = channel.each[0], channel.each[-1]
        gaps = [(below.high, above.low) for below, above in pairwise(channel.spans)]
        for low, high in (
            (first.low - first.width, first.low),
            *gaps,
            (last.high, last.high + last.width),
        ):
            axes.axvspan(low / unit, high / unit, color="0.5", alpha=0.12, linewidth=0)
    axes.set(xlabel=f"Frequency ({name})", ylabel="Power density (dB, 0 in the band)")
    return labelled(axes)


def constellation_plot(results: Mapping[str, Demodulated]) -> Figure:
    """Received symbols around those sent, in one panel for each result."""
    figure = new_figure(3.7 * len(results), 3.8)
    panels = figure.subplots(1, len(results), sharex=True, sharey=True, squeeze=False)[0]
    for axes, (label, result) in zip(panels, results.items(), strict=True):
        received, ideal = result.received[result.counted], np.unique(result.sent[result.counted])
        # Rounding keeps the stride from falling in step with the subcarriers.
        shown = np.linspace(0, received.size - 1, min(received.size, _MOST_POINTS)).astype(int)
        axes.plot(received[shown].real, received[shown].imag, ".", markersize=2.5, alpha=0.4, mew=0)
        if ideal.size <= max(ORDERS):
            size = min(6, 30 / ideal.size**0.5)
            axes.plot(ideal.real, ideal.imag, "+", color="black", markersize=size, mew=0.6)
        axes.set(aspect="equal", xlabel="In phase")
        axes.set_title(f"{label}: EVM {result.evm_percent:.2f} %", size=10, parse_math=False)
    panels[0].set_ylabel("Quadrature")
    return figure


def ccdf_plot(signals: Mapping[str, Samples]) -> Figure:
    """How often the power is a given number of dB above its mean, beside Gaussian noise."""
    axes = new_axes()
    curves = {label: ccdf(samples) for label, samples in signals.items()}
    for label, curve in curves.items():
        axes.plot(curve.level_db, curve.probability, label=label)
    level = np.linspace(0, max(12, *(curve.level_db[-1] for curve in curves.values())), 100)
    if all(np.iscomplexobj(samples) for samples in signals.values()):
        axes.plot(level, np.exp(-(10 ** (level / 10))), ":", color="0.4", label="Gaussian noise")
    axes.set(ylim=(1 / max(curve.count for curve in curves.values()), 1), xlim=(0, level[-1]))
    axes.set(yscale="log", xlabel="Power above the mean (dB)", ylabel="Fraction of samples above")
    return labelled(axes)


def mask_plot(emissions: Emissions) -> Figure:
    """The emissions beside their limit, with the point of least margin."""
    axes = new_axes()
    unit, name = frequency_unit(float(np.ptp(emissions.frequency)))
    # Nothing is drawn across the carriers.
    steps = np.diff(emissions.frequency)
    breaks = np.flatnonzero(steps > 2 * emissions.bandwidth.max()) + 1
    frequency, level, limit = (
        np.insert(v, breaks, np.nan)
        for v in (emissions.frequency / unit, emissions.level_db, emissions.limit_db)
    )
    axes.plot(frequency, level, linewidth=0.9, label="signal")
    axes.plot(frequency, limit, color="tab:red", label=f"mask {emissions.name}")
    label = f"least margin, {emissions.margin_db:.1f} dB"
    axes.axvline(emissions.worst_at / unit, color="0.4", linestyle=":", label=label)
    axes.set_ylim(bottom=max(axes.get_ylim()[0], emissions.limit_db.min() - 50))
    axes.set(xlabel=f"Frequency ({name})", ylabel=f"Power ({emissions.unit})")
    return labelled(axes)


def gain_plot(found: Compression, levels: Levels) -> Figure:
    """Gain and phase against output power, with the 1 dB compression point."""
    figure = new_figure()
    gain, phase = figure.subplots(2, sharex=True)
    offset, shift = levels.dbm_offset or 0.0, levels.gain_offset_db
    gain.plot(
        found.output_db + offset,
        found.gain_db + (-found.linear_gain_db if shift is None else shift),
    )
    gain.set_ylabel("Gain (dB)" if shift is not None else "Gain change (dB)")
    phase.plot(found.output_db + offset, found.phase_degrees)
    unit = "dB re a magnitude of 1" if levels.dbm_offset is None else "dBm"
    phase.set(xlabel=f"Output power ({unit})", ylabel="Phase (degrees)")
    for axes in (gain, phase):
        axes.grid(alpha=0.3)
        if found.p1db_db is not None:
            axes.axvline(found.p1db_db + offset, color="0.4", linestyle=":", label="P1dB")
    if found.p1db_db is not None:
        gain.legend(frameon=False, loc="lower left")
    return figure


def new_axes() -> Axes:
    axes = new_figure().add_subplot()
    axes.grid(alpha=0.3)
    return axes


def labelled(axes: Axes) -> Figure:
    """The figure, with its legend above the plot, where it hides no trace."""
    figure = axes.get_figure(root=True)
    assert figure is not None
    labels = axes.get_legend_handles_labels()[1]
    columns = min(3, max(66 // max(len(label) + 6 for label in labels), 1)) if labels else 1
    scale = 1 if axes.lines else 4  # the dots of a scatter plot are too small to tell apart
    legend = figure.legend(
        loc="outside upper center", ncols=columns, frameon=False, fontsize=9, markerscale=scale
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure
