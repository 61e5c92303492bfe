"""What an optical engineer reads: error counts, the eye, and figures against received power."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from unbend.files import PathLike
from unbend.measure import ErrorRates, Eye
from unbend.report.figure import Plot
from unbend.report.table import Table

if TYPE_CHECKING:
    from unbend.studies.sensitivity import Point, Reception

_MOST_DRAWN, _IN_A_LAYER = 600, 20


def ber_text(errors: ErrorRates) -> str:
    """The bit error rate with its counts, or its bound where there were no errors."""
    rate = f"{errors.ber:.1e}" if errors.bit_errors else f"<{errors.ber_bound:.1e}"
    return f"{rate} ({errors.bit_errors}/{errors.bits})"


def error_rows(errors: ErrorRates) -> list[tuple[str, str]]:
    symbols = f"{errors.ser:.1e} ({errors.symbol_errors}/{errors.symbols})"
    return [("Symbol error rate", symbols), ("Bit error rate", ber_text(errors))]


def eye_plot(eye: Eye) -> Plot:
    caption = (
        "Measured eye, behind the demodulator's filter. "
        f"The smallest is {max(min(eye.openings), 0):.0%} open."
    )
    plot = Plot("Time (symbols)", "Amplitude (RMS of the symbols)", caption, x_range=(-1, 1))
    drawn = np.pad(eye.traces[:_MOST_DRAWN], ((0, 0), (0, 1)), constant_values=np.nan)
    # One line does not darken where it crosses itself, so the eye is drawn in layers.
    for layer in np.array_split(drawn, -(-len(drawn) // _IN_A_LAYER)):
        time = np.tile(np.append(eye.time, np.nan), len(layer))
        opacity = min(90 / len(drawn), 0.5)
        plot.line(time, layer.ravel(), style=1, opacity=opacity, line={"width": 1})
    return plot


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
    from unbend.report.page import write_page

    power = "Received optical power (dBm)"
    caption = f"Counted bit errors, {basis}. An open triangle is the bound where there were none."
    evm = Plot(power, "EVM (%)", f"Demodulated EVM, {basis}.", log_y=True)
    ber = Plot(power, "Bit error rate", caption, log_y=True)
    powers = [point.power_dbm for point in points]
    for style, (name, curve) in enumerate(_curves(points).items()):
        errors = [one and one.errors for one in curve]
        evm.points(powers, [one.evm_percent if one else np.nan for one in curve], name)
        rates = [e.ber if e and e.bit_errors else np.nan for e in errors]
        bounds = [e.ber_bound if e and not e.bit_errors else np.nan for e in errors]
        ber.points(powers, rates, name, style)
        marker = {"symbol": "triangle-down-open"}
        ber.points(powers, bounds, f"{name}, bound", style, False, marker=marker, showlegend=False)
    counted = any(one and one.errors for curve in _curves(points).values() for one in curve)
    write_page(path, title, [evm, *[ber] * counted, sweep_table(points, basis)])
