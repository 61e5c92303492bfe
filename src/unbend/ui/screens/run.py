"""The screen for one run: its report, and what there is to take away."""

import io
import shlex
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from nicegui import ui

from unbend.ui.desk import Desk
from unbend.ui.screens import inputs
from unbend.ui.screens.form import Form
from unbend.ui.screens.layout import address, box, frame, panel
from unbend.ui.workspace import Run

_FORMATS = ("npy", "wv", "csv", "mat", "cf32")


def show(desk: Desk, name: str) -> None:
    frame(desk, "/runs")
    if (run := desk.workspace.run(name)) is None:
        with panel("There is no such run"):
            ui.link("See all runs", "/runs")
        return
    report = run.file("report.html")
    with panel(run.name):
        ui.label(run.command).classes("command")
        if report is None:
            ui.label(
                "This run has not finished. The same command, given in the working folder, carries "
                "a loop on from its last round."
            ).classes("said")
        elif run.file("model.json"):
            _downloads(desk, run)
        if report:
            ui.link(
                "Open the report by itself, to print or save it",
                address("/report", run.name),
                new_tab=True,
            )
    if report and run.command and (step := (run.metrics.get("verdict") or {}).get("next")):
        with panel("Confirm it"):
            _another_capture(desk, run, step)
    if report:
        ui.element("iframe").props["src"] = address("/report", run.name)


def _downloads(desk: Desk, run: Run) -> None:
    side = "output" if run.metrics.get("role") == "equalizer" else "input"
    form, model = Form(desk, _as_run(desk, run, side)), f"{run.name}/model.json"
    is_drive = run.metrics.get("role", "predistorter") == "predistorter"
    kind = "drive" if is_drive else "output"

    async def applied() -> None:
        file = f"{run.name}/{kind}.{form.value('format')}"
        words = ["apply", model, signal.argument, file, *form.flags(["level", "sample-type"])]
        if await form.finish(job := desk.start(f"The {kind}", words)):
            form.say(job.said)
            ui.download.file(desk.workspace.inside(Path(file)))

    async def exported(target: str) -> None:
        folder = desk.workspace.inside(Path(out := f"{run.name}/{target}"))
        words = ["export", model, f"--to={target}", f"--out={out}", *form.flags(["bits"])]
        if await form.finish(desk.start("Export", words)):
            ui.download.content(_zipped(desk, folder), f"{run.folder.name}-{target}.zip")

    async def model_file() -> None:
        ui.download.file(run.folder / "model.json")

    async def look() -> None:
        with form.refusing():
            await signal.look(side)

    with box("fields"):
        signal = inputs.SignalField(form, side, "Signal to run the model on")
        form.choice("format", f"The {kind}'s format", _FORMATS)
        form.choice("level", "Its level", ("learned", "as-is"), "Checked against the model's")
        form.entry("bits", "Bits in C and Verilog", "16")
        sample_type = form.entry("sample-type", "Sample type of raw files", "cf32")
        sample_type.visible = bool(sample_type.value)
    with box("buttons"):
        form.button(f"Download the {kind}", applied, main=True)
        form.button("Model", model_file)
        form.button("C", lambda: exported("c"))
        form.button("Verilog", lambda: exported("verilog"))
    form.outcome()
    signal.file.on_value_change(look)
    ui.timer(0, look, once=True)


def _another_capture(desk: Desk, run: Run, step: dict[str, Any]) -> None:
    """Fit again, with the recording of the drive that an unconfirmed run has written."""
    form = Form(desk, {})
    play, drive = (f"{run.name}/{Path(step[key]).name}" for key in ("play", "drive"))

    async def download() -> None:
        ui.download.file(desk.workspace.inside(Path(play)))

    async def look() -> None:
        with form.refusing():
            await recording.look("output")

    async def add() -> None:
        words = shlex.split(run.command)[2:]
        files = [*(word for word in words if not word.startswith("-")), drive, recording.argument]
        for file in files:
            desk.workspace.checked(file)
        known = tuple(f"--{name}=" for name in (*inputs.READING, *inputs.LEARNING, "role"))
        await form.make_run("fit", [*files, *(word for word in words if word.startswith(known))])

    ui.label(
        f"Play the next drive at {step['level_db']:+.2f} dB from your signal's mean power, record "
        "the output with the receiver set as before, and add that recording."
    ).classes("said")
    inputs.uploader(form, lambda name: recording.offer(name))
    with box("fields"):
        recording = inputs.SignalField(form, "recording", "Recording of the next drive")
    with box("buttons"):
        form.button("Download the next drive", download)
        form.button("Add a capture", add, main=True)
    form.outcome()
    recording.file.on_value_change(look)


def _as_run(desk: Desk, run: Run, side: str) -> dict[str, str | None]:
    """The file, signal and sample type that the page's command for this run had, if any."""
    with suppress(ValueError, IndexError):
        words = shlex.split(run.command)
        argument = words[2 + (side == "output")]
        file = max((f for f in desk.workspace.files() if argument.startswith(f)), key=len)
        flags = dict(word[2:].split("=", 1) for word in words if word.startswith("--"))
        signal = argument[len(file) + 1 :]
        return {side: file, f"{side}-signal": signal, "sample-type": flags.get("sample-type")}
    return {}


def _zipped(desk: Desk, folder: Path) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for path in filter(Path.is_file, sorted(folder.glob("[!.]*"))):
            archive.write(desk.workspace.inside(path), path.name)
    return buffer.getvalue()
