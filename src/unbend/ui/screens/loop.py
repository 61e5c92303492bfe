"""The screen for a closed loop, with the spectrum of each round as it is recorded."""

from pathlib import Path

from nicegui import run, ui

from unbend import formats, plants
from unbend.errors import UnbendError
from unbend.report.figure import Plot
from unbend.report.plots import spectrum_plot
from unbend.ui.desk import Desk
from unbend.ui.screens import inputs
from unbend.ui.screens.form import Form
from unbend.ui.screens.layout import POLL_S, Figure, box, frame, panel, scroll_to

_VIRTUAL, _REAL, _PLANT = "Virtual instruments", "Real instruments", "A simulated device"
_NO_PROBE = "The signal itself, for an antenna"
_WIRING = {
    "generator": ("Generator", "its host name or VISA address"),
    "analyzer": ("Analyzer", "its host name or VISA address"),
    "frequency": ("Frequency", "as 3.5GHz"),
    "level": ("Level at the amplifier's input (dBm)", "as -20"),
    "max-level": ("Most that it may ever get (dBm)", "as -18"),
    "input-loss": ("Loss ahead of the amplifier (dB)", "0"),
    "output-loss": ("Loss behind the amplifier (dB)", "0"),
    "reference-level": ("Highest peak at its output (dBm)", "the analyzer's own range"),
}


def show(desk: Desk) -> None:
    frame(desk, "/loop")
    form = Form(desk)

    async def example() -> None:
        name, _ = inputs.example_names(form)
        if await form.finish(desk.start("Example", inputs.generate_command(name))):
            wanted.offer(name)

    async def look() -> None:
        with form.refusing():
            await wanted.look("input")

    async def start() -> None:
        names = [*inputs.READING, *inputs.LEARNING, "measurements", "plant", *_WIRING]
        words = [wanted.argument, *form.flags(names), *["--no-probe"] * bool(form.value("ramp"))]
        if bench.value == _VIRTUAL:
            words += await run.io_bound(lambda: desk.virtual_flags) or []
        elif bench.value == _REAL and not form.value("generator"):
            raise UnbendError("Give the address of the generator.")
        if (wired := bench.value != _PLANT) and any(job.drives_rf for job in desk.running):
            raise UnbendError("Another loop is playing on instruments. Wait for it, or stop it.")
        await form.make_run("loop", words, drives_rf=wired)

    async def follow() -> None:
        loops = (
            job.run for job in reversed(desk.jobs) if job.run and job.run.name.endswith("loop")
        )
        if (last := next(loops, None)) and (file := last.last_recording()) and drawn != [file]:
            drawn[:] = [file]
            if plot := await run.io_bound(_round, file):
                if hint.visible and last in (job.run for job in desk.running):
                    scroll_to(section)
                hint.visible = False
                live.draw(plot)

    drawn: list[Path] = []
    with box("sides"):
        with box("stack"):
            with panel("1. The wanted signal"):
                inputs.uploader(form, lambda name: wanted.offer(name))
                with box("buttons"):
                    form.button("Take an example", example)
                with box("fields"):
                    wanted = inputs.SignalField(form, "input", "Input: the wanted signal")
                inputs.reading_fields(form)
            with panel("2. The bench"):
                with box("fields"):
                    bench = form.choice("bench", "Bench", (_VIRTUAL, _PLANT, _REAL))
                    device = form.choice("plant", "Device", (*plants.NAMES, *plants.CIRCUITS))
                    device.bind_visibility_from(bench, "value", value=_PLANT)
                    form.entry("measurements", "Most measurements", "30")
                    form.choice("ramp", "The ramp plays", [_NO_PROBE], "A probe, which radiates")
                with box("fields").bind_visibility_from(bench, "value", value=_REAL):
                    for name, texts in _WIRING.items():
                        form.entry(name, *texts)
            with panel("3. The model"):
                with box("fields"):
                    inputs.learning_fields(form)
                with box("buttons"):
                    form.button("Start the loop", start, main=True)
                form.outcome()
        with panel("Live spectrum") as section:
            section.classes("live")
            hint = ui.label("Each round appears here as it is recorded.").classes("said")
            live = Figure()
    wanted.file.on_value_change(look)
    ui.timer(0, look, once=True)
    ui.timer(POLL_S, follow)


def _round(recording: Path) -> Plot | None:
    """The spectrum of a round's recording, unless the loop has set it aside meanwhile."""
    try:
        signal = formats.read_signal(recording)
        rate = signal.sample_rate
        caption = f"Round {recording.parent.name} of {recording.parents[2].name} (measured)."
        plot = spectrum_plot({"Output": signal.samples}, rate, None, caption)
    except UnbendError:
        return None
    plot.y_range = -90, 10  # A scale that stands still shows the shoulders fall.
    return plot
