"""Writing files so that a failure loses nothing, and no measurement is written over."""

import filecmp
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from unbend.errors import UnbendError

PathLike = str | os.PathLike[str]

_MARKS = ".unbend"


@dataclass(frozen=True)
class Staging:
    """Where to write the files of a folder. Once they are in place, `notes` is for the user."""

    folder: Path
    notes: list[str] = field(default_factory=list)


@contextmanager
def together(
    folder: PathLike, keep: Callable[[Path], bool] = lambda old: False, name: str = ""
) -> Iterator[Staging]:
    """Move all that the block writes to a scratch folder into `folder`, or none of it.

    Args:
        keep: Whether a file must survive. If such a one would change, all the files that are
            replaced move to a new folder, `replaced-N`.
        name: Of the main file, for messages.
    """
    target = Path(folder)
    try:
        target.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target, prefix=".unbend-") as scratch:
            staging = Staging(Path(scratch))
            try:
                yield staging
            except UnbendError as error:
                error.args = (str(error).replace(scratch, str(target)),)
                raise
            staging.notes.extend(_commit(staging.folder, target, keep))
    except OSError as error:
        raise UnbendError(
            f"Cannot write {target / name}: {error.strerror or error}. Choose another place."
        ) from error


def _commit(scratch: Path, folder: Path, keep: Callable[[Path], bool]) -> list[str]:
    names = sorted(path.name for path in scratch.iterdir())
    old = [folder / name for name in names if os.path.lexists(folder / name)]
    if in_the_way := [path for path in old if path.is_dir()]:
        raise UnbendError(f"Cannot write {in_the_way[0]}: it is a folder. Choose another place.")
    kept = any(
        path.is_file() and keep(path) and not filecmp.cmp(path, scratch / path.name, shallow=False)
        for path in old
    )
    if len(names) == 1 and not kept:
        (scratch / names[0]).replace(folder / names[0])  # which is all or nothing by itself
        return []
    aside = next(path for n in count(1) if not (path := folder / f"replaced-{n}").exists())
    moves = [(path, aside / path.name) for path in old]
    moves += [(scratch / name, folder / name) for name in names]
    with ExitStack() as undo:
        aside.mkdir()
        undo.callback(aside.rmdir)
        for source, destination in moves:
            source.replace(destination)
            undo.callback(destination.replace, source)
        undo.pop_all()
    if not kept:
        shutil.rmtree(aside, ignore_errors=True)
        return []
    moved = ", ".join(path.name for path in old)
    return [f"Moved the earlier {moved} to {aside}, so that no measurement is lost."]


@contextmanager
def sparing(folder: PathLike, author: str | None, name: str = "") -> Iterator[Staging]:
    """Like `together`, and keep every file but those that the same `author` wrote.

    A file that has no author holds a measurement, so it is kept from everyone.
    """
    target = Path(folder)
    with together(target, lambda old: not _mark(old, author).exists(), name) as staging:
        yield staging
        written = [target / path.name for path in staging.folder.iterdir()]
        outdated = [_mark(path, author) for path in written if path.is_file()]
    # Without its mark, a file is only kept once too often.
    with suppress(OSError):
        for mark in outdated:
            mark.unlink(missing_ok=True)
        for path in written if author else ():
            (target / _MARKS).mkdir(exist_ok=True)
            _mark(path, author).touch()


def _mark(path: Path, author: str | None) -> Path:
    """The empty file which says that `author` wrote `path` as it now is."""
    status = path.stat()
    with path.open("rb") as file:
        known = (author, path.name, status.st_size, status.st_mtime_ns, file.read(1 << 16))
    return path.parent / _MARKS / hashlib.sha256(ascii(known).encode()).hexdigest()[:32]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path of the same name, and move it to `path` once the block succeeds.

    Files that the block writes beside the scratch path (a metadata file, say) move with it.
    """
    target = Path(path)
    with together(target.parent, name=target.name) as staging:
        yield staging.folder / target.name


def write_text(path: PathLike, text: str) -> None:
    """Write `text` as UTF-8, whole or not at all."""
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="backslashreplace")


def printable(name: str) -> str:
    """A file's name as text, with escapes for the bytes that are no characters."""
    return name.encode(errors="backslashreplace").decode()


def refuse_overwriting(inputs: Iterable[PathLike], outputs: Iterable[PathLike]) -> None:
    """Refuse if one of `outputs` is one of `inputs`, under any name or link."""
    sources = [path for path in map(Path, inputs) if path.exists()]
    for output in map(Path, outputs):
        if output.exists() and any(output.samefile(source) for source in sources):
            raise UnbendError(f"{output} is also an input. Write to another name.")
