"""The fields that several screens have: files and their signals, the channel, the model, a spec."""

from collections.abc import Callable
from itertools import count
from pathlib import Path

from nicegui import events, run, ui

from unbend.errors import UnbendError
from unbend.files import sparing
from unbend.formats import Source
from unbend.measure.masks import MASKS
from unbend.models.structure import FAMILIES
from unbend.ui.screens.form import Form
from unbend.ui.screens.layout import box
from unbend.ui.workspace import UPLOADS

READING = ("sample-rate", "bandwidth", "carriers", "carrier-frequency", "sample-type")
LEARNING = ("model", "budget", "operations", "spec", "max-aclr", "max-evm", "mask", "dbm-offset")
_SPECS = ("nr-bs", "nr-bs-64qam", "nr-bs-fr2", "nr-ue", "nr-ue-64qam", "wifi")


class SignalField:
    """A file, and one of its signals where it has several."""

    def __init__(self, form: Form, name: str, label: str) -> None:
        self._form, self._name, self.signals = form, name, dict[str, Source]()
        self.file = form.choice(name, label, form.desk.workspace.files(), "None")
        self._picked = form.typed.get(f"{name}-signal")
        self.signal = form.choice(f"{name}-signal", f"Signal in the {name}'s file", ())
        self.signal.visible = False
        form.files.append(self.file)

    def offer(self, name: str | None = None) -> None:
        """List the files afresh, and choose `name`."""
        files = {"": "None"} | {file: file for file in self._form.desk.workspace.files()}
        self.file.set_options(files, value=name if name in files else self.file.value)

    async def look(self, role: str, other: "SignalField | None" = None) -> None:
        """List the file's signals. Choose one that has this role, and that `other` has not."""
        name, workspace = self.file.value, self._form.desk.workspace
        self.signals, self.signal.visible = {}, False
        if not name:
            return
        sample_type = self._form.typed.get("sample-type") or None
        found = await run.io_bound(workspace.signals, name, sample_type)
        if not found or name != self.file.value:
            return
        options = {
            key: f"{key} ({s.length:,} {'complex' if s.is_complex else 'real'})"
            for key, s in found.items()
        }
        taken = other.signal.value if other and other.file.value == name else None
        suited = min(found, key=lambda key: (found[key].role != role, key == taken))
        chosen = self._picked if self._picked in found else suited
        self.signal.set_options(options, value=chosen)
        self.signals, self.signal.visible, self._picked = found, len(found) > 1, None

    @property
    def argument(self) -> str:
        """As a command takes it."""
        if not self.file.value:
            raise UnbendError(f"Choose a file for the {self._name}.")
        # A file's only signal needs no name, unlike one of its columns.
        first = next(iter(self.signals.values()), None)
        only = first and len(self.signals) == 1 + len(first.parts)
        plain = not first or (only and self.signals.get(self.signal.value) is first)
        name = self.file.value + ("" if plain else f":{self.signal.value}")
        self._form.desk.workspace.checked(name)
        return name


def uploader(form: Form, arrived: Callable[[str], None]) -> None:
    """A place to drop files. A file of the same name is moved aside, never written over."""
    workspace, most = form.desk.workspace, form.desk.most_upload_bytes

    def tell(text: str, kind: str) -> None:
        note.classes(replace=kind).text = text

    async def keep(event: events.UploadEventArguments) -> None:
        name = event.file.name
        upload.run_method("removeUploadedFiles")
        try:
            if not (name.isprintable() and name[:1] not in ("", ".")):
                raise UnbendError(f"{name!r} is no name for a recording. Rename the file.")
            with sparing(workspace.inside(Path(UPLOADS)), None, name) as staging:
                await event.file.save(staging.folder / name)
        except UnbendError as error:
            tell(str(error), "refusal")
        else:
            tell(" ".join([f"Saved {UPLOADS}/{name}.", *staging.notes]), "said")
            arrived(f"{UPLOADS}/{name}")

    def too_large() -> None:
        tell(f"Uploads end at {most / 1e6:g} MB. Copy the file to the working folder.", "refusal")

    upload = ui.upload(
        label="Drop recordings here, or press +",
        multiple=True,
        auto_upload=True,
        max_file_size=most,
        on_upload=keep,
        on_rejected=too_large,
    ).props("flat bordered")
    note = ui.label().classes("said")


def example_names(form: Form) -> tuple[str, str]:
    """Unused names for an example's input and output."""
    folder = form.desk.workspace.inside(Path(UPLOADS))
    number = next(n for n in count(1) if not any(folder.glob(f"example-{n}-*")))
    return f"{UPLOADS}/example-{number}-in.npz", f"{UPLOADS}/example-{number}-out.npz"


def generate_command(name: str) -> list[str]:
    return ["generate", name, "--bandwidth=20MHz", "--length=32768"]


def reading_fields(form: Form) -> None:
    with box("fields"):
        form.entry("sample-rate", "Sample rate", "from the file, or as 122.88MHz")
        form.entry("bandwidth", "Bandwidth", "from the spectrum, or as 20MHz")
        form.entry("carriers", "Carriers", "1")
        form.entry("carrier-frequency", "Centre of a passband signal", "none")
        form.entry("sample-type", "Sample type of raw files", "cf32, ci16, ...")


def learning_fields(form: Form) -> None:
    form.choice("model", "Model", FAMILIES, "The best of all families")
    form.entry("budget", "Budget of real coefficients", "500")
    form.entry("operations", "Most operations per sample", "any")
    form.choice("spec", "Spec to meet", _SPECS, "None, or the limits below")
    form.entry("max-aclr", "Highest ACLR (dBc)", "as -45")
    form.entry("max-evm", "Highest EVM (%)", "as 3.5")
    form.choice("mask", "Emission mask", MASKS, "None, or the spec's")
    form.entry("dbm-offset", "Output in dBm at a magnitude of 1", "unknown")
