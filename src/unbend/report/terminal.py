"""Tables, JSON and progress in the terminal."""

import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import pydantic_core
import rich.box
import rich.console
import rich.progress
import rich.table

from unbend.report.table import Table

PROGRESS_LINES, PROGRESS_PREFIX = "UNBEND_PROGRESS", "progress:"
"""With this variable set, progress is a line on stderr for a program to read, and no bar."""


def show(*parts: str | Table) -> None:
    """Print paragraphs and tables. Brackets in the text are text, not Rich markup."""
    console = rich.console.Console(markup=False, highlight=False, emoji=False)
    for part in parts:
        if isinstance(part, str):
            console.print(part, soft_wrap=True)
            continue
        table = rich.table.Table(
            *part.columns, box=rich.box.SIMPLE_HEAD, show_header=bool(part.columns), show_edge=False
        )
        for row in part.rows:
            table.add_row(*row)
        for column in table.columns:
            column.overflow = "fold"
        console.print(part.title, style="bold")
        console.print(table)
        console.print(f"{part.note}\n" if part.note else "")


def tell(*notes: str) -> None:
    """Print to stderr what the user must not miss, even where stdout is for a program."""
    for note in notes:
        print(f"unbend: {note}", file=sys.stderr)


def as_json(figures: object) -> str:
    """Dictionaries, dataclasses and NumPy values as strict JSON, with null for NaN and infinity."""
    text = pydantic_core.to_json(figures, inf_nan_mode="null", fallback=lambda v: v.tolist())
    return json.dumps(json.loads(text), indent=2)


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None]]:
    """Yield a `progress(stage, fraction done)` callback that draws a bar on a terminal's stderr."""
    if os.environ.get(PROGRESS_LINES):
        yield lambda stage, done: print(f"{PROGRESS_PREFIX} {done:.3f} {stage}", file=sys.stderr)
        return
    console = rich.console.Console(stderr=True)
    with rich.progress.Progress(
        rich.progress.BarColumn(),
        rich.progress.TimeElapsedColumn(),
        rich.progress.TextColumn("{task.description}", markup=False),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    ) as bar:
        task = bar.add_task("", total=1)
        yield lambda stage, done: bar.update(task, description=stage, completed=done)
