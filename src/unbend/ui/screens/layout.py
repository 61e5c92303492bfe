"""The frame around every screen, with the jobs that are running, and its boxes and figures."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlencode

from nicegui import ui

from unbend.report.figure import Plot
from unbend.ui.desk import Desk
from unbend.ui.jobs import Job

POLL_S = 0.25
_SCREENS = {"/": "Fit a capture", "/loop": "Close a loop", "/runs": "Runs"}


def frame(desk: Desk, current: str) -> None:
    ui.colors(primary="#0067a3", negative="#a3001b")
    with ui.header().classes("bar"):
        with ui.element("nav"):
            text("b", "Unbend")
            for path, name in _SCREENS.items():
                ui.link(name, path).props("aria-current=page" * (path == current))
            ui.label(str(desk.workspace.root)).classes("folder")
        jobs = ui.element()
    shown: list[tuple[Job, bool]] = []
    tab = ui.context.client.id

    def follow() -> None:
        states = ((job, job.status is None) for job in desk.jobs if not job.seen)
        if shown != (now := [(job, runs) for job, runs in states if runs or job.watcher != tab]):
            shown[:] = now
            with jobs.clear():
                for job, is_running in shown:
                    (_progress if is_running else _ended)(job)

    follow()
    ui.timer(POLL_S, follow)


def _progress(job: Job) -> None:
    with box("job"):
        ui.label().bind_text_from(job, "stage", lambda stage: f"{job.title}: {stage}")
        ui.linear_progress(show_value=False).bind_value_from(job, "fraction")
        name = "Stop, RF off" if job.drives_rf else "Cancel"
        ui.button(name, on_click=job.stop, color="negative").props("no-caps unelevated")


def _ended(job: Job) -> None:
    """A job whose screen was left. It may have to say that RF is still on."""
    with box("job"):
        ui.label(f"{job.title}: {job.outcome}").classes("refusal" * job.has_failed)
        if job.run and job.status == 0:
            ui.link("Open it", address("/run", job.run.name))
        dismiss = ui.button("Dismiss", on_click=lambda: setattr(job, "seen", True))
        dismiss.props("no-caps outline")


def box(kind: str) -> ui.element:
    return ui.element().classes(kind)


def text(tag: str, content: str) -> ui.label:
    """An element whose content stays text."""
    label = ui.label(content)
    label.tag = tag
    return label


@contextmanager
def panel(title: str) -> Iterator[ui.element]:
    with ui.element("section").classes("panel") as section:
        text("h2", title)
        yield section


def scroll_to(element: ui.element) -> None:
    element.client.run_javascript(
        f"getHtmlElement({element.id})?.scrollIntoView({{block: 'center'}})"
    )


def address(path: str, run_name: str) -> str:
    return f"{path}?{urlencode({'name': run_name})}"


class Figure:
    """A place for a plot. Drawing another there keeps the zoom."""

    def __init__(self) -> None:
        with ui.element("figure") as self._figure:
            self._plot, self._caption = box("plot"), text("figcaption", "").classes("said")
        self._figure.visible = False

    def draw(self, plot: Plot | None) -> None:
        self._figure.visible = plot is not None
        if plot is not None:
            self._caption.text = plot.caption
            spec = json.dumps(plot.spec())
            self._figure.client.run_javascript(f"showPlot({self._plot.id}, {spec})")
