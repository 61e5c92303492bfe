"""The page of `unbend inspect`: a capture as it was recorded, and as it is after alignment."""

from collections.abc import Callable
from functools import partial

import numpy as np

from unbend.captures import Aligned
from unbend.files import PathLike
from unbend.measure import transfer_curve
from unbend.measure.blocks import energy
from unbend.measure.welch import FEWEST
from unbend.report.figure import MOST_DOTS, Plot, spread
from unbend.report.findings import alignment_table, findings_table
from unbend.report.page import write_page
from unbend.report.plots import level_plot, spectrum_plot
from unbend.signals import Capture, Samples

_STRONGEST = 200


def write_inspection(path: PathLike, name: str, capture: Capture, result: Aligned | str) -> None:
    """Write the page for a capture that was aligned, or refused with the message `result`."""
    title = f"Inspection of {name}"
    raw = [make() for make in raw_plots(capture).values()]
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
        caption = "Spectra after correction."
        plots.append(spectrum_plot(traces, aligned.sample_rate, capture.channel, caption))
        caption = "The error of a plain gain, along the stretch that is used."
        error = Plot("Sample of the input", "dB relative to the mean input", caption)
        signals = {"input": x, "error": y - x}
        plots.append(level_plot(error, signals, energy(x) / len(x), aligned.start))
    recording = aligned.recording
    if (knots := recording.phase.knots).size:
        caption = "Phase drift that was removed, besides a steady frequency."
        plots.append(Plot("Sample of the recording", "Phase (degrees)", caption))
        shown = spread(knots.size)
        plots[-1].line(knots[shown], 360 * recording.phase.wander[shown])
    if not recording.delay.constant:
        caption = "Clock drift that was removed."
        plots.append(Plot("Sample of the recording", "Change of delay (input samples)", caption))
        index = np.linspace(*recording.span(), 500)
        plots[-1].line(recording.time(index), recording.delay(index) - recording.delay(index[0]))
    return plots


def _transfer_plots(x: Samples, y: Samples) -> list[Plot]:
    shown, thickness = _shown(x), "Its thickness is memory and noise."
    if not np.iscomplexobj(x):
        plot = Plot("Input", "Output / gain", f"Output against input. {thickness}")
        plot.dots(x[shown], y[shown])
        return [plot]
    curve, x, y = transfer_curve(x, y), x[shown], y[shown]
    amplitude = Plot("Input amplitude", "Output amplitude / gain", f"AM/AM. {thickness}")
    amplitude.dots(abs(x), abs(y), "samples")
    amplitude.line(curve.input, curve.output, "smoothed")
    degrees = np.angle(y * x.conj(), deg=True)
    limit = max(1, 1.5 * np.quantile(abs(degrees[abs(x) > 0.1 * curve.input[-1]]), 0.995))
    phase = Plot("Input amplitude", "Phase shift (degrees)", "AM/PM.", y_range=(-limit, limit))
    phase.dots(abs(x), degrees, "samples")
    phase.line(curve.input[1:], np.degrees(curve.phase[1:]), "smoothed")
    return [amplitude, phase]


def raw_plots(capture: Capture) -> dict[str, Callable[[], Plot]]:
    """The capture as it was recorded, if it is long enough for a spectrum."""
    x, y = capture.x, capture.y
    if min(len(x), len(y)) < FEWEST:
        return {}
    rate, output_rate = capture.sample_rate, capture.output_rate or capture.sample_rate
    signals = {"input": x, "output": y}
    spectra = {"spectrum": (signals, rate, capture.channel, "Spectra as recorded.")}
    if rate != output_rate:
        spectra = {
            "spectrum": ({"output": y}, output_rate, None, "The output as recorded."),
            "input spectrum": ({"input": x}, rate, capture.channel, "The input as recorded."),
        }
    return {
        **{name: partial(spectrum_plot, *given) for name, given in spectra.items()},
        "level": partial(recorded_levels, signals),
        "samples": partial(_samples_plot, y),
    }


def recorded_levels(signals: dict[str, Samples]) -> Plot:
    caption = "Levels as recorded, which show gaps, bursts and a late trigger."
    return level_plot(Plot("Sample", "Power (dB, in each file's units)", caption), signals)


def _samples_plot(y: Samples) -> Plot:
    caption = "The output's samples as recorded."
    if np.iscomplexobj(y):
        caption += (
            " A saturating amplifier bounds them by a circle, a clipping receiver by a square."
        )
        plot, shown = Plot("I", "Q", caption, equal=True), y[_shown(y)]
        plot.dots(shown.real, shown.imag)
        return plot
    caption += " A clipping receiver piles them up at the ends."
    plot, (counts, edges) = Plot("Output", "Samples", caption, log_y=True), np.histogram(y, 200)
    plot.line((edges[1:] + edges[:-1]) / 2, counts, line={"shape": "hvh"})
    return plot


def _shown(samples: Samples) -> Samples:
    """The indices of evenly spread samples and of the strongest, where trouble shows first."""
    few = min(len(samples), _STRONGEST)
    strongest = np.argpartition(abs(samples), -few)[-few:]
    return np.union1d(spread(len(samples), MOST_DOTS - few), strongest)
