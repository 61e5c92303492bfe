"""What an optical engineer reads: error counts, the eye, and figures against received power."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from unbend.files import PathLike
from unbend.measure import ErrorRates, Eye
from unbend.report.table import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from unbend.studies.sensitivity import Point, Reception

_MOST_DRAWN = 1500


def ber_text(errors: ErrorRates) -> str:
    """The bit error rate with its counts, or its bound where there were no errors."""
    rate = f"{errors.ber:.1e}" if errors.bit_errors else f"<{errors.ber_bound:.1e}"
    return f"{rate} ({errors.bit_errors}/{errors.bits})"


def error_rows(errors: ErrorRates) -> list[tuple[str, str]]:
    symbols = f"{errors.ser:.1e} ({errors.symbol_errors}/{errors.symbols})"
    return [("Symbol error rate", symbols), ("Bit error rate", ber_text(errors))]


def eye_plot(eye: Eye) -> "Figure":
    from unbend.report.plots import new_axes

    axes, drawn = new_axes(), eye.traces[:_MOST_DRAWN]
    axes.plot(eye.time, drawn.T, color="C0", alpha=min(60 / len(drawn), 0.5), linewidth=0.8)
    axes.set(xlabel="Time (symbols)", ylabel="Amplitude (RMS of the symbols)", xlim=(-1, 1))
    axes.set_title(f"The smallest eye is {max(min(eye.openings), 0):.0%} open", size=10)
    return axes.figure  # type: ignore[return-value]


def _curves(points: "Sequence[Point]") -> "dict[str, list[Reception | None]]":
    curves = {"Bare": [p.bare for p in points], "Equalized": [p.equalized for p in points]}
    return {name: curve for name, curve in curves.items() if name == "Bare" or any(curve)}


def sweep_figures(points: "Sequence[Point]") -> list[dict[str, Any]]:
    """The figures by name, for JSON."""

    def named(one: "Reception | None") -> dict[str, Any] | None:
        if one is None:
            return None
        return {"evm_percent": one.evm_percent, "errors": one.errors and one.errors.figures()}

    return [
        {"power_dbm": p.power_dbm, "bare": named(p.bare), "equalized": named(p.equalized)}
        for p in points
    ]


def sweep_table(points: "Sequence[Point]", basis: str) -> Table:
    def cells(one: "Reception | None") -> tuple[str, str]:
        if one is None:
            return "-", "no signal found"
        return f"{one.evm_percent:.2f}", ber_text(one.errors) if one.errors else "-"

    curves = _curves(points)
    columns = [
        "dBm",
        *(f"{name}\n{figure}" for name in curves for figure in ("EVM %", "BER (errors/bits)")),
    ]
    rows = [
        [f"{point.power_dbm:g}", *(cell for one in row for cell in cells(one))]
        for point, *row in zip(points, *curves.values(), strict=True)
    ]
    note = "With no errors, the bit error rate is below the figure given with 95 % confidence."
    return Table(f"Against received optical power, {basis}", columns, rows, note)


def write_sweep(path: PathLike, title: str, points: "Sequence[Point]", basis: str) -> None:
    """Write the table, and EVM and BER against power, as one HTML page."""
    from unbend.report.page import Plot, write_page
    from unbend.report.plots import labelled, new_axes

    evm, ber = new_axes(), new_axes()
    powers = np.array([point.power_dbm for point in points])
    for number, (name, curve) in enumerate(_curves(points).items()):
        color, errors = f"C{number}", [one and one.errors for one in curve]
        percents = [one.evm_percent if one else np.nan for one in curve]
        evm.semilogy(powers, percents, "o-", color=color, label=name)
        rates = [e.ber if e and e.bit_errors else np.nan for e in errors]
        bounds = [e.ber_bound if e and not e.bit_errors else np.nan for e in errors]
        ber.semilogy(powers, rates, "o-", color=color, label=name)
        ber.semilogy(powers, bounds, "v", color=color, fillstyle="none")
    evm.set(xlabel="Received optical power (dBm)", ylabel="EVM (%)")
    evm.yaxis.set_major_formatter("{x:g}")
    evm.yaxis.set_minor_formatter(lambda x, _: f"{x:g}" if f"{x:e}"[0] in "2357" else "")
    ber.set(xlabel="Received optical power (dBm)", ylabel="Bit error rate")
    plots = [Plot(labelled(evm), f"Demodulated EVM, {basis}.")]
    if any(one and one.errors for curve in _curves(points).values() for one in curve):
        caption = f"Counted bit errors, {basis}. A triangle is the bound where there were none."
        plots.append(Plot(labelled(ber), caption))
    write_page(path, title, [*plots, sweep_table(points, basis)])
