"""Writing files so that a failure loses nothing."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from unbend.errors import UnbendError

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path of the same name, and move it to `path` once the block succeeds.

    Files that the block writes beside the scratch path (a metadata file, say) move with it.
    """
    target = Path(path)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".unbend-") as scratch:
            yield Path(scratch, target.name)
            for written in Path(scratch).iterdir():
                written.replace(target.with_name(written.name))
    except OSError as error:
        raise UnbendError(
            f"Cannot write {target}: {error.strerror or error}. Choose another place."
        ) from error


def write_text(path: PathLike, text: str) -> None:
    """Write `text` as UTF-8, whole or not at all."""
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def refuse_overwriting(inputs: Iterable[PathLike], outputs: Iterable[PathLike]) -> None:
    """Refuse if one of `outputs` is one of `inputs`, under any name or link."""
    sources = [path for path in map(Path, inputs) if path.exists()]
    for output in map(Path, outputs):
        if output.exists() and any(output.samefile(source) for source in sources):
            raise UnbendError(f"{output} is also an input. Write to another name.")
