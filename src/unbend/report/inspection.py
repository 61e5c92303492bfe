"""The page of `unbend inspect`: a capture as it was recorded, and as it is after alignment."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from unbend.captures import Aligned
from unbend.files import PathLike
from unbend.measure import transfer_curve
from unbend.measure.blocks import FLOOR_DB, energy
from unbend.measure.welch import FEWEST
from unbend.report.findings import alignment_table, findings_table
from unbend.report.page import Plot, new_figure, write_page
from unbend.report.plots import spectrum_plot
from unbend.signals import Capture, Samples

_MOST_POINTS = 20_000
_DOTS: dict[str, Any] = {"marker": ".", "linestyle": "", "markersize": 2, "alpha": 0.3, "mew": 0}


def write_inspection(path: PathLike, name: str, capture: Capture, result: Aligned | str) -> None:
    """Write the page for a capture that was aligned, or refused with the message `result`."""
    title = f"Inspection of {name}"
    raw = _raw_plots(capture) if min(len(capture.x), len(capture.y)) >= FEWEST else []
    if isinstance(result, str):
        write_page(path, title, [f"Refused. {result}", *raw])
        return
    tables = [alignment_table(result), findings_table(result)]
    write_page(path, title, [*tables, *_aligned_plots(result, capture), *raw])


def _aligned_plots(aligned: Aligned, capture: Capture) -> list[Plot]:
    x, y = aligned.x, aligned.y / aligned.gain
    plots = _transfer_plots(x, y)
    if len(x) >= FEWEST:
        traces = {"input": x, "output": y}
        spectra = spectrum_plot(traces, aligned.sample_rate, capture.channel)
        plots.append(Plot(spectra, "Spectra after correction."))
        error = _axes("Sample of the input", "dB relative to the mean input")
        _levels(error, {"input": x, "error": y - x}, aligned.start, energy(x) / len(x))
        plots.append(_plot(error, "The error of a plain gain, along the stretch that is used."))
    recording = aligned.recording
    if recording.phase.knots.size:
        axes = _axes("Sample of the recording", "Phase (degrees)")
        axes.plot(recording.phase.knots, 360 * recording.phase.wander)
        plots.append(_plot(axes, "Phase drift that was removed, besides a steady frequency."))
    if not recording.delay.constant:
        axes = _axes("Sample of the recording", "Change of delay (input samples)")
        index = np.linspace(*recording.span(), 500)
        axes.plot(recording.time(index), recording.delay(index) - recording.delay(index[0]))
        plots.append(_plot(axes, "Clock drift that was removed."))
    return plots


def _transfer_plots(x: Samples, y: Samples) -> list[Plot]:
    shown = _shown(x)
    if not np.iscomplexobj(x):
        axes = _axes("Input", "Output / gain")
        axes.plot(x[shown], y[shown], **_DOTS)
        return [_plot(axes, "Output against input. Its thickness is memory and noise.")]
    curve = transfer_curve(x, y)
    amplitude = _axes("Input amplitude", "Output amplitude / gain")
    amplitude.plot(abs(x[shown]), abs(y[shown]), **_DOTS)
    amplitude.plot(curve.input, curve.output, color="black", linewidth=1)
    phase = _axes("Input amplitude", "Phase shift (degrees)")
    degrees = np.angle(y[shown] * x[shown].conj(), deg=True)
    phase.plot(abs(x[shown]), degrees, **_DOTS)
    phase.plot(curve.input[1:], np.degrees(curve.phase[1:]), color="black", linewidth=1)
    strong = abs(x[shown]) > 0.1 * curve.input[-1]
    limit = max(1, 1.5 * np.quantile(abs(degrees[strong]), 0.995))
    phase.set_ylim(-limit, limit)
    return [
        _plot(amplitude, "AM/AM, with its smoothed curve. Its thickness is memory and noise."),
        _plot(phase, "AM/PM, with its smoothed curve."),
    ]


def _raw_plots(capture: Capture) -> list[Plot]:
    x, y = capture.x, capture.y
    level = _axes("Sample of each file", "Power (dB, in each file's units)")
    _levels(level, {"input": x, "output": y}, 0, 1.0)
    if np.iscomplexobj(y):
        values = _axes("I", "Q")
        values.plot(y[_shown(y)].real, y[_shown(y)].imag, **_DOTS)
        values.set_aspect("equal", adjustable="datalim")
        clipped = "A saturating amplifier bounds them by a circle, a clipping receiver by a square."
    else:
        values = _axes("Output", "Samples")
        values.hist(y, 200, log=True)
        clipped = "A clipping receiver piles them up at the ends."
    plots = [
        _plot(level, "Levels as recorded, which show gaps, bursts and a late trigger."),
        _plot(values, f"The output's samples as recorded. {clipped}"),
    ]
    rates = {"input": capture.sample_rate, "output": capture.output_rate or capture.sample_rate}
    for (name, rate), samples in zip(rates.items(), (x, y), strict=True):
        plots.append(Plot(spectrum_plot({name: samples}, rate), f"The {name} as recorded."))
    return plots


def _levels(axes: Axes, signals: dict[str, Samples], start: int, reference: float) -> None:
    """Draw each signal's mean power in a few hundred blocks, down to 60 dB below the highest."""
    for label, samples in signals.items():
        parts = np.array_split(samples, max(1, min(400, len(samples) // 32)))
        powers = np.array([np.mean(np.square(abs(part), dtype=float)) for part in parts])
        powers = np.maximum(powers / reference, 10 ** (FLOOR_DB / 10))
        at = start + (np.arange(len(parts)) + 0.5) * len(samples) / len(parts)
        db = 10 * np.log10(powers)
        axes.plot(at, np.maximum(db, db.max() - 60), linewidth=0.9, label=label)
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False, fontsize=9)


def _shown(samples: Samples) -> Samples:
    """The indices of evenly spread samples and of the strongest, where trouble shows first."""
    few = min(len(samples), 200)
    spread = np.linspace(0, len(samples) - 1, min(len(samples), _MOST_POINTS)).astype(int)
    return np.union1d(spread, np.argpartition(abs(samples), -few)[-few:])


def _axes(xlabel: str, ylabel: str) -> Axes:
    axes = new_figure().add_subplot(xlabel=xlabel, ylabel=ylabel)
    axes.grid(alpha=0.3)
    axes.locator_params(axis="x", nbins=6)
    return axes


def _plot(axes: Axes, caption: str) -> Plot:
    figure = axes.get_figure(root=True)
    assert figure is not None
    return Plot(figure, caption)
