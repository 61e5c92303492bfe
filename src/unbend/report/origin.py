"""Where a report came from: when, by which version and command, and from which files."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime
from itertools import pairwise
from os.path import exists
from pathlib import Path

from unbend.report.table import Table

_ARGUMENTS = ContextVar[Sequence[str]]("arguments", default=())
_WRITTEN = ("--out", "--report")


@contextmanager
def commanded(arguments: Sequence[str]) -> Iterator[None]:
    """Reports that are written in this block name the command with these arguments."""
    token = _ARGUMENTS.set(arguments)
    try:
        yield
    finally:
        _ARGUMENTS.reset(token)


def arguments() -> Sequence[str]:
    """Those of the running command."""
    return _ARGUMENTS.get()


def origin_table() -> Table:
    from importlib.metadata import version

    words = arguments()
    rows = [("Written", f"{_time(datetime.now())} by Unbend {version('unbend')}")]
    for path in _inputs(words):
        status = path.stat()
        size = f"{status.st_size:,} bytes, " * path.is_file()
        changed = _time(datetime.fromtimestamp(status.st_mtime))
        rows.append(("Input", f"{path} ({size}changed {changed})"))
    command = shlex.join(["unbend", *words]) if words else "None: it was made from Python."
    return Table("Origin", (), [*rows, ("Command", command)])


def _inputs(arguments: Sequence[str]) -> list[Path]:
    """What the command names that is on the disk, as FILE or FILE:NAME, but for what it writes."""
    words = [
        part for word in arguments for part in (word.split("=", 1) if word[:2] == "--" else [word])
    ]
    named = (word for before, word in pairwise(words) if before not in _WRITTEN)
    found = (next(filter(exists, (word, word.rpartition(":")[0])), None) for word in named)
    return [*map(Path, dict.fromkeys(filter(None, found)))]


def _time(moment: datetime) -> str:
    return moment.astimezone().isoformat(" ", "minutes")
