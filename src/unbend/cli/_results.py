"""Writing and showing the results of a run."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from unbend.errors import UnbendError
from unbend.files import Staging, refuse_overwriting, sparing, together

if TYPE_CHECKING:
    from unbend.cli._options import Names
    from unbend.learning.result import Result


def check_folder(out: Path, inputs: Iterable[str | Path | None]) -> None:
    """Refuse, before any work is done, a folder whose files would overwrite an input."""
    from unbend.formats import source_files
    from unbend.report.fitting import FILES

    if any(place.exists() and not place.is_dir() for place in (out, *out.parents)):
        raise UnbendError(f"{out} cannot be a folder: a file is in the way. Choose another --out.")
    sources = [file for path in inputs if path is not None for file in source_files(path)]
    refuse_overwriting(sources, [out / name for name in FILES])


def run_folder(out: Path, command: str) -> AbstractContextManager[Staging]:
    """Replace a run's files together. Those of a closed loop cost measurements, and are kept."""
    if not (out / "rounds").is_dir():
        return together(out)
    return sparing(out, None if command == "loop" else command)


def with_waveform(result: "Result", sent: str, sample_type: str | None) -> "Result":
    """`result` with the symbols of the file that was sent, if a recipe lies beside that."""
    from dataclasses import replace

    from unbend.formats import locate, read_signal
    from unbend.waveforms.recipe import recipe_of

    recipe = recipe_of(locate(sent)[0], lambda: read_signal(sent, sample_type=sample_type).samples)
    return replace(result, waveform=recipe.make()) if recipe else result


def publish(
    result: "Result",
    out: Path,
    title: str,
    json: bool,
    command: str,
    captures: "Sequence[Names]" = (),
) -> None:
    """With the files of a fit's `captures`, the drive that would confirm it is written too."""
    from unbend.cli._next_step import with_next_step
    from unbend.report import fitting
    from unbend.report.terminal import as_json, show, tell
    from unbend.report.verdict import verdict

    with run_folder(out, command) as run:
        result = with_next_step(result, captures, out, run.folder) if captures else result
        fitting.write(run.folder, result, title)
    tell(*run.notes)
    if json:
        print(as_json(result.metrics))
    else:
        found, wrote = verdict(result), f"Wrote {', '.join(fitting.FILES)} to {out}"
        show(*fitting.summary(result), wrote, f"{found.name}: {found.reason}", *found.advice)
