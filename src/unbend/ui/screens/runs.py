"""The screen that lists the runs, and lays their spectra over each other."""

from nicegui import events, ui

from unbend.learning.evaluation.verdict import worst_aclr_db
from unbend.report.overlay import overlay
from unbend.ui.desk import Desk
from unbend.ui.screens.layout import Figure, address, frame, panel
from unbend.ui.workspace import Run

_COLUMNS = ("Run", "When", "Model", "Coefficients", "Power", "ACLR dBc", "EVM %", "Basis")


def show(desk: Desk) -> None:
    frame(desk, "/runs")
    runs = {run.name: run for run in desk.workspace.runs()}

    def compare(event: events.TableSelectionEventArguments) -> None:
        chosen = (runs[name] for row in event.selection if (name := row.get("Run")) in runs)
        plot = overlay({run.name: file for run in chosen if (file := run.file("report.html"))})
        figure.draw(plot)

    with panel("Runs"):
        if not runs:
            ui.label("There is none yet. Fit a capture, or close a loop.").classes("said")
            return
        ui.label("Click a run to open it. Tick several to compare them.").classes("said")
        table = ui.table(
            columns=[
                {"name": name, "label": name, "field": name, "sortable": True, "align": "left"}
                for name in _COLUMNS
            ],
            rows=[dict(zip(_COLUMNS, _row(run), strict=False)) for run in runs.values()],
            row_key="Run",
            selection="multiple",
            on_select=compare,
        ).props("flat dense hide-bottom")
        table.on(
            "rowClick",
            lambda e: ui.navigate.to(address("/run", e.args[1]["Run"])),
            [[], ["Run"], []],
        )
        figure = Figure()


def _row(run: Run) -> tuple[object, ...]:
    start = run.name, f"{run.time:%Y-%m-%d %H:%M}"
    try:
        figures, last = run.metrics, run.metrics["signals"][-1]
        aclr, dbm = worst_aclr_db(last), figures.get("power", {}).get("output_dbm")
        power = f"{last['power_db']:.2f} dB" if dbm is None else f"{dbm:.2f} dBm"
        basis = last["basis"] if last.get("confirmed", True) else "unconfirmed"
        return (
            *(*start, f"{figures['family']} {figures['role']}", figures["parameters"], power),
            *(aclr and round(aclr, 1), round(last["evm_percent"], 2), basis),
        )
    except (LookupError, TypeError):  # It is no fit or loop, or has not got that far.
        return *start, "" if run.file("report.html") else "unfinished"
