"""The working folder: its recordings, and the run folders that the commands wrote there."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from unbend import formats
from unbend.errors import UnbendError
from unbend.formats import Source

UPLOADS, RUNS = "files", "runs"
COMMAND = "command.txt"
_OF_A_RUN = ("report.html", "metrics.json", "rounds", COMMAND)
_NO_SIGNALS = (".json", ".html", ".md", ".py", ".ipynb", ".pdf", ".png", ".sigmf-data")


@dataclass(frozen=True)
class Run:
    """A folder that a command wrote. Its `name` is its path within the working folder."""

    name: str
    folder: Path

    def file(self, name: str) -> Path | None:
        """One of its files, if that is there and is no link to another place."""
        path = self.folder / name
        return path if path.is_file() and path.resolve().is_relative_to(self.folder) else None

    @cached_property
    def command(self) -> str:
        """What the page ran for it. A report also names the command that wrote it."""
        path = self.file(COMMAND)
        return path.read_text("utf-8", "replace").strip() if path else ""

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """Empty if it has none that can be read."""
        try:
            found = json.loads(path.read_bytes()) if (path := self.file("metrics.json")) else {}
        except (OSError, ValueError):
            return {}
        return found if isinstance(found, dict) else {}

    @property
    def time(self) -> datetime:
        """When it was last worked on. An export does not count."""
        return datetime.fromtimestamp((self.file("report.html") or self.folder).stat().st_mtime)

    def last_recording(self) -> Path | None:
        """Of the latest round of a loop that is whole."""
        found = self.folder.glob("rounds/*/output.*")
        whole = (path for path in found if not path.with_name("unfinished").exists())
        return max(whole, key=lambda path: (len(path.parent.name), path), default=None)


@dataclass(frozen=True)
class Workspace:
    """Names are paths within `root`, which is resolved, as a command that runs there takes them."""

    root: Path

    def inside(self, path: Path) -> Path:
        """`path` without its links, unless they lead out of the working folder."""
        if not (real := (self.root / path).resolve()).is_relative_to(self.root):
            raise UnbendError(f"{path} lies outside the working folder. Copy it there.")
        return real

    def files(self) -> list[str]:
        """What may hold signals, in the folder and one below it, apart from the runs."""
        folders = [self.root, *(path for path in self._folders(self.root) if not _is_run(path))]
        found = (path for folder in folders for path in self._entries(folder) if _is_readable(path))
        return [self._name(path) for path in found if path.suffix.lower() not in _NO_SIGNALS]

    def checked(self, name: str) -> str:
        """The full path of FILE or FILE:SIGNAL, once all that reading it touches lies inside."""
        for file in formats.source_files(path := f"{self.root}/{name}"):
            self.inside(file)
        return path

    def signals(self, name: str, sample_type: str | None) -> dict[str, Source]:
        """A file's signals, and the columns of its only one, each by what picks it."""
        found = formats.list_signals(self.checked(name), sample_type=sample_type)
        names = [source.name for source in found]
        picked = {
            s.name if s.name.isprintable() and s.name and names.count(s.name) == 1 else str(n): s
            for n, s in enumerate(found, 1)
        }
        return picked | {part.name: part for part in found[0].parts if len(found) == 1}

    def runs(self) -> list[Run]:
        """Those in the folder and one below it, the newest first."""
        near = list(self._folders(self.root))
        below = (path for folder in near if not _is_run(folder) for path in self._folders(folder))
        found = (Run(self._name(path), path.resolve()) for path in (*near, *below) if _is_run(path))
        return sorted(found, key=lambda run: run.time, reverse=True)

    def run(self, name: str) -> Run | None:
        return next((run for run in self.runs() if run.name == name), None)

    def new_run(self, kind: str) -> Run:
        """An empty folder, numbered after the last."""
        runs = self.inside(Path(RUNS))
        taken = (re.match(r"\d+", path.name) for path in runs.glob("*"))
        name = f"{1 + max((int(match[0]) for match in taken if match), default=0):03d}-{kind}"
        (runs / name).mkdir(parents=True)
        return Run(f"{RUNS}/{name}", runs / name)

    def _entries(self, folder: Path) -> Iterator[Path]:
        for path in sorted(folder.glob("[!.]*")):
            if path.name.isprintable() and path.resolve().is_relative_to(self.root):
                yield path

    def _folders(self, folder: Path) -> Iterator[Path]:
        return filter(Path.is_dir, self._entries(folder))

    def _name(self, path: Path) -> str:
        """A command would take a leading - for an option, and ~ for the home folder."""
        name = path.relative_to(self.root).as_posix()
        return f"./{name}" if name[0] in "-~" else name


def _is_readable(path: Path) -> bool:
    """A file, or the folder of an OpenDPD data set."""
    return path.is_file() or (path / "spec.json").is_file()


def _is_run(folder: Path) -> bool:
    return folder.name != UPLOADS and any(any(folder.glob(name)) for name in _OF_A_RUN)
