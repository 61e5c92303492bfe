"""The screen for one capture: choose it, look at it, inspect it and fit it."""

from pathlib import Path
from typing import get_args

from nicegui import run, ui

from unbend import formats
from unbend.captures.probing import RADIATES
from unbend.errors import UnbendError
from unbend.formats.writing import PLAYED
from unbend.options import Role, frequency_from
from unbend.report.figure import Plot
from unbend.report.inspection import raw_plots
from unbend.ui.desk import Desk
from unbend.ui.screens import inputs
from unbend.ui.screens.form import Form
from unbend.ui.screens.layout import Figure, box, frame, panel
from unbend.ui.workspace import UPLOADS

_PREVIEWED = ("spectrum", "level")


def show(desk: Desk) -> None:
    frame(desk, "/")
    form = Form(desk)

    def arrived(name: str) -> None:
        for side in (sent, received):
            side.offer()
        if empty := next((side for side in (sent, received) if not side.file.value), None):
            empty.offer(name)

    async def example() -> None:
        x, y = inputs.example_names(form)
        played = x.replace("-in.", "-probe.")
        commands = inputs.generate_command(x), ["probe", x, played], ["simulate", played, y]
        if await form.finish(desk.start("Example", *commands)):
            sent.offer(x)
            received.offer(y)

    async def probe() -> None:
        name = Path(sent.argument and sent.file.value)
        suffix = name.suffix if name.suffix.lower() in PLAYED else ".npz"
        file = f"{UPLOADS}/{name.stem}-probe{suffix}"
        words = ["probe", sent.argument, file, *form.flags(["sample-rate", "sample-type"])]
        if await form.finish(desk.start("Probe", words)):
            form.say(f"Play it, and choose its recording as the output. {RADIATES}")
            ui.download.file(desk.workspace.inside(Path(file)))

    async def look(side: inputs.SignalField, role: str) -> None:
        with form.refusing():
            await side.look(role, sent if side is received else None)
            if (
                side is sent
                and not received.file.value
                and any(source.role == "output" for source in sent.signals.values())
            ):
                received.offer(sent.file.value)
            await preview()

    def pair() -> tuple[str, str]:
        if sent.argument == received.argument:
            raise UnbendError("The output is the same signal as the input. Choose another.")
        return sent.argument, received.argument

    async def preview() -> None:
        def chosen() -> tuple[str, ...]:
            ready = sent.signals and received.signals
            stated = map(form.value, ("sample-rate", "sample-type"))
            return (*pair(), *stated) if ready else ()

        plots: list[Plot] | None = None
        if [*(names := chosen())] == drawn:
            return
        drawn[:] = names
        if names:
            plots = await run.io_bound(_plots, desk, *names)
        if [*names] == drawn:
            hint.visible = not plots
            for number, figure in enumerate(figures):
                figure.draw(plots[number] if plots else None)

    async def picked() -> None:
        with form.refusing():
            await preview()

    async def look_at_both() -> None:
        await look(sent, "input")
        await look(received, "output")

    async def inspect() -> None:
        words = [*pair(), *form.flags(inputs.READING)]
        await form.make_run("inspect", words, "--report={}/report.html")

    async def fit() -> None:
        flags = form.flags([*inputs.READING, "role", *inputs.LEARNING])
        await form.make_run("fit", [*pair(), *flags])

    drawn: list[str] = []
    with box("sides"):
        with box("stack"):
            with panel("1. The capture"):
                inputs.uploader(form, arrived)
                with box("buttons"):
                    form.button("Take an example", example)
                    form.button("Download the input's probe", probe)
                with box("fields"):
                    sent = inputs.SignalField(form, "input", "Input: what was sent")
                    received = inputs.SignalField(form, "output", "Output: what was recorded")
                inputs.reading_fields(form)
            with panel("2. The model"):
                with box("fields"):
                    form.choice("role", "Role", get_args(Role)[1:], "predistorter")
                    inputs.learning_fields(form)
                with box("buttons"):
                    form.button("Fit", fit, main=True)
                    form.button("Inspect only", inspect)
                form.outcome()
        with panel("As recorded"):
            hint = ui.label("Choose an input and an output, or take an example.").classes("said")
            figures = [Figure() for _ in _PREVIEWED]
    for side, role in ((sent, "input"), (received, "output")):
        side.file.on_value_change(lambda side=side, role=role: look(side, role))
        side.signal.on_value_change(picked)
    form.fields["sample-type"].on_value_change(look_at_both)
    form.fields["sample-rate"].on("blur", picked)
    ui.timer(0, look_at_both, once=True)


def _plots(desk: Desk, sent: str, received: str, sample_rate: str, sample_type: str) -> list[Plot]:
    x, y = map(desk.workspace.checked, (sent, received))
    try:
        rate = frequency_from(sample_rate) if sample_rate else None
    except ValueError as error:
        raise UnbendError(f"The sample rate {error}") from error
    makers = raw_plots(formats.read_capture(x, y, rate, sample_type=sample_type or None))
    return [makers[name]() for name in _PREVIEWED if makers]
