"""How signals, captures, models, results and comparisons show themselves."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, singledispatch

import numpy as np

from unbend import measure
from unbend.captures.result import frequency_text
from unbend.errors import UnbendError
from unbend.files import PathLike
from unbend.graph.ports import stacked
from unbend.learning.result import Result
from unbend.models.model import Model
from unbend.report import comparison as compared
from unbend.report import fitting, fitting_plots, inspection, plots
from unbend.report.figure import Plot
from unbend.report.page import Verdict, fragment, write_page
from unbend.report.table import Table
from unbend.report.verdict import channels_table, verdict
from unbend.signals import Capture, Samples, Signal
from unbend.studies.comparison import Comparison

Maker = Callable[[], Plot | None]


@dataclass(frozen=True)
class View:
    """A summary, plots by name that are made on demand, and the details that end a report."""

    title: str
    summary: Sequence[str | Table | Verdict]
    plots: Mapping[str, Maker]
    details: Callable[[], Sequence[Table | Plot]] = tuple

    def plot(self, name: str | None) -> Plot:
        make = self.plots.get(next(iter(self.plots), "") if name is None else name.lower())
        if plot := make and make():
            return plot
        known = ", ".join(repr(key) for key, other in self.plots.items() if other())
        raise UnbendError(f"There is no plot {name!r} of this. Choose from {known}.")

    def write(self, path: PathLike, title: str | None) -> None:
        made = [*filter(None, (make() for make in self.plots.values()))]
        # The verdict or the main table, and the main figure, share the first screen.
        lead = [*self.summary[:1], *made[:1]]
        write_page(
            path, title or self.title, [*lead, *self.summary[1:], *made[1:], *self.details()]
        )

    def html(self) -> str:
        return fragment(self.summary)


@singledispatch
def view(shown: object) -> View:
    raise TypeError(f"A {type(shown).__name__} has no view.")


@view.register
def _(result: Result) -> View:
    def details() -> list[Table]:
        return [*filter(None, [channels_table(result)]), fitting.structure_table(result.model)]

    makers = {name: partial(plot, result) for name, plot in fitting_plots.PLOTS.items()}
    summary: list[Table | Verdict] = [verdict(result), *fitting.summary(result)]
    return View(f"Unbend: {result.model.role}", summary, makers, details)


@view.register
def _(model: Model) -> View:
    rows = [
        ("Cost", f"{model.cost.parameters} real coefficients, {model.cost.operations} operations"),
        ("Look-ahead", f"{model.program.latency} samples"),
        ("Sample rate", frequency_text(1, rate) if (rate := model.sample_rate) else "unknown"),
        ("Input", f"RMS {model.conditions.input_rms:.4g}, limited to {model.full_scale:.4g}"),
    ]
    tables = [Table(model.role.capitalize(), (), rows), fitting.structure_table(model)]
    return View(f"Unbend: {model.role}", tables, {"am/am": partial(_static_curve, model)})


@view.register
def _(capture: Capture) -> View:
    rates = capture.sample_rate, capture.output_rate or capture.sample_rate
    table = _signals_table({"Input": (capture.x, rates[0]), "Output": (capture.y, rates[1])})
    return View("Unbend: a capture", [table], inspection.raw_plots(capture))


@view.register
def _(signal: Signal) -> View:
    named, rate = {"signal": signal.samples}, signal.sample_rate
    makers: dict[str, Maker] = {
        "spectrum": partial(plots.spectrum_plot, named, rate, None, "The spectrum."),
        "level": partial(inspection.recorded_levels, named),
        "ccdf": partial(plots.ccdf_plot, named, "The distribution of the power (CCDF)."),
    }
    return View("Unbend: a signal", [_signals_table({"Signal": (signal.samples, rate)})], makers)


@view.register
def _(comparison: Comparison) -> View:
    summary, makers = compared.summary(comparison), compared.plots(comparison)
    return View("Models compared", summary, makers, partial(compared.crossings, comparison))


def _signals_table(signals: Mapping[str, tuple[Samples, float | None]]) -> Table:
    def levels(x: Samples) -> tuple[str, str]:
        return (
            (f"{measure.power_db(x):z.2f}", f"{measure.papr_db(x):.2f}") if x.any() else ("-", "-")
        )

    rows = [
        (
            name,
            f"{x.size:,} {'complex' if np.iscomplexobj(x) else 'real'}",
            frequency_text(1, rate) if rate else "unknown",
            *levels(x),
        )
        for name, (x, rate) in signals.items()
    ]
    return Table("As recorded", ("", "Samples", "Sample rate", "Power dB", "PAPR dB"), rows)


def _static_curve(model: Model) -> Plot:
    caption = "The model's output for an input that rises slowly to the highest that it learned."
    plot = Plot("Input amplitude", "Output amplitude", caption)
    # So slow a ramp, up and down again, that the model's memory plays no part.
    ramp = (1 - abs(np.linspace(-1, 1, 1 << 14))) * model.full_scale
    ports = stacked([ramp.astype(complex if p.is_complex else float) for p in model.program.given])
    outputs, rising = np.atleast_2d(model.limited(ports)), slice(0, ramp.size // 2, 32)
    for number, output in enumerate(outputs, 1):
        plot.line(ramp[rising], abs(output[rising]), f"Port {number}" * (len(outputs) > 1))
    return plot
