"""Fields that stand for a command's options, and take the refusals that they cause."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from nicegui import ui

from unbend.errors import UnbendError
from unbend.ui.desk import Desk
from unbend.ui.jobs import Job
from unbend.ui.screens.layout import POLL_S, address, scroll_to

Field = ui.input | ui.select
_LOOK = "outlined dense stack-label"


class Form:
    """Each field goes by its option's name. An empty or a hidden one leaves the default.

    The fields start from `typed`, by default from what was last typed on any screen.
    """

    def __init__(self, desk: Desk, typed: dict[str, str | None] | None = None) -> None:
        self.desk, self.typed = desk, desk.typed if typed is None else typed
        self.fields: dict[str, Field] = {}
        self.files: list[Field] = []
        self._client = ui.context.client

    def entry(self, name: str, label: str, hint: str = "") -> ui.input:
        field = ui.input(label, placeholder=hint, value=self.typed.get(name) or "")
        self._add(name, field)
        return field

    def choice(self, name: str, label: str, options: Iterable[str], unset: str = "") -> ui.select:
        """`unset` describes the default. Without it, the first option is chosen."""
        known = ({"": unset} if unset else {}) | {option: option for option in options}
        value = kept if (kept := self.typed.get(name)) in known else next(iter(known), None)
        field = ui.select(known, label=label, value=value)
        self._add(name, field)
        return field

    def _add(self, name: str, field: Field) -> None:
        def changed() -> None:
            self.typed[name], field.error = field.value, None

        self.fields[name] = field
        field.props(_LOOK).on_value_change(changed)

    def value(self, name: str) -> str:
        field = self.fields[name]
        return (
            (field.value or "").strip()
            if all(e.visible for e in field.ancestors(include_self=True))
            else ""
        )

    def flags(self, names: Iterable[str]) -> list[str]:
        return [f"--{name}={value}" for name in names if (value := self.value(name))]

    def button(self, name: str, act: Callable[[], Awaitable[None]], main: bool = False) -> None:
        async def pressed() -> None:
            button.disable()
            try:
                with self.refusing():
                    await act()
            finally:
                button.enable()

        button = ui.button(name, on_click=pressed)
        button.props(f"no-caps {'unelevated' if main else 'outline'}")

    def outcome(self) -> None:
        """The place for the last command, and for what it said."""
        self._refusal = ui.label().classes("refusal").props("role=alert")
        self._command = ui.label().classes("command")
        self._said = ui.label().classes("said")

    def say(self, text: str) -> None:
        self._said.text = text

    @contextmanager
    def refusing(self) -> Iterator[None]:
        """Clear earlier refusals, and show one that the block raises."""
        self._refusal.text = ""
        for field in self.fields.values():
            field.error = None
        try:
            yield
        except (UnbendError, OSError) as error:
            message = str(error).replace(f"{self.desk.workspace.root}/", "")
            if cause := self._cause(message):
                cause.error = message
                scroll_to(cause)
            else:
                self._refusal.text = message

    def _cause(self, message: str) -> Field | None:
        """The field that a message names first, by the surest way in which it names any."""
        shown = {name: field for name, field in self.fields.items() if field.visible}
        flags = [(rf"--{name}(?![\w-])", field) for name, field in shown.items()]
        words = [(rf"\b{name.replace('-', '[ _]')}\b", field) for name, field in shown.items()]
        values = [(rf"(?<![\w.]){re.escape(f.value)}(?!\w)", f) for f in shown.values() if f.value]
        for patterns in (
            [(rf"Give [^.]*{flag}", field) for flag, field in flags if not field.value],
            flags,
            [(word, field) for word, field in words if field.value and field not in self.files],
            [(value, field) for value, field in values if field in self.files],
            words,
            values,
        ):
            found = [(m.start(), f) for p, f in patterns if (m := re.search(p, message, re.I))]
            if found:
                return min(found, key=lambda place: place[0])[1]
        return None

    async def finish(self, job: Job) -> bool:
        """Show a job's command, wait for it, and raise its refusal. True to go on."""
        self._command.text, self._said.text = job.command, ""
        job.watcher = self._client.id
        while job.status is None:
            await asyncio.sleep(POLL_S)
        job.seen = self._client.has_socket_connection and not self._client.is_deleted
        if job.has_failed:
            raise UnbendError(job.outcome)
        self.say(job.outcome if job.was_stopped else "")
        return job.status == 0 and job.seen

    async def make_run(
        self, kind: str, words: Sequence[str], out: str = "--out={}", drives_rf: bool = False
    ) -> None:
        """Run a command into a new folder, and go to that."""
        run = self.desk.workspace.new_run(kind)
        command = [kind, *words, out.format(run.name)]
        if await self.finish(self.desk.start(run.name, command, run=run, drives_rf=drives_rf)):
            ui.navigate.to(address("/run", run.name))
