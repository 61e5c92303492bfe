"""Keeping every round of a closed loop on disk, so that the loop can stop and resume."""

import hashlib
import math
from collections.abc import Callable
from datetime import datetime
from itertools import count, takewhile
from pathlib import Path
from typing import Final, Literal, Self

import filelock
import pydantic

from unbend.captures import Finding
from unbend.errors import UnbendError
from unbend.files import PathLike, write_text
from unbend.formats import read_channels, read_rows, read_signal, target_files, write_channels
from unbend.measure import nmse_db
from unbend.signals import Samples, Signal

_SAME_DB = -60
_VERSION: Final = 3

Measure = Callable[[Path, Path], None]
"""Plays the drive in the first file, and records the output to the second."""


class AwaitingRecording(UnbendError):
    """The loop needs a recording that its user has to make."""

    def __init__(self, drive: Path, recording: Path, notes: tuple[str, ...]) -> None:
        super().__init__(" ".join([f"Play {drive} and record the output as {recording}.", *notes]))
        self.drive, self.recording, self.notes = drive, recording, notes


class Manifest(pydantic.BaseModel):
    """What a folder of rounds is of.

    Args:
        version: Of the loop that chose the drives. Release 0.1.0, which kept no manifest, is 0.
        bench: What made the recordings, in words, and whether that was `simulated`.
        earlier: So many rounds are of a loop that chose other drives, and cannot be replayed.
        finished: When the loop ended, and `request` for what.
        result: A digest of the model file that it wrote, which `fit` may since have replaced.
    """

    version: Literal[0, 1, 2, 3] = _VERSION
    bench: str
    simulated: bool = False
    earlier: int = 0
    finished: str | None = None
    request: str | None = None
    result: str | None = None

    def migrated(self, made: int) -> Self:
        """For a folder of `made` rounds. Those of an earlier version are taken as they are."""
        earlier = min(self.earlier, made) if self.version == _VERSION else made
        return self.model_copy(update={"version": _VERSION, "earlier": earlier})


def fingerprint(samples: Samples, *settings: object) -> str:
    """A text that changes with the samples and with any setting."""
    return hashlib.sha256(samples.tobytes() + repr(settings).encode()).hexdigest()


def _digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


class Journal:
    """A plant whose drives and recordings are files in `folder`. Use it in a `with` block.

    `linearize` is repeatable, so running it again replays the rounds that are on disk and carries
    on from the first that is missing. The manifest and the lock lie beside the folder.

    Args:
        bench: What measures, in words. Rounds that another bench made are refused.
        measure: Makes a recording. Without it, a missing one raises `AwaitingRecording`.
        level: The RMS value to which a change of the generator's level is referred.
        drive_suffix: The format of the drive files, such as ".wv".
        recording_suffix: The format of the recordings.

    Attributes:
        max_rms: The bench's own limit, for `linearize`.
        is_simulated: Tells after a measurement whether the bench is a virtual one.
    """

    def __init__(
        self,
        folder: PathLike,
        bench: str,
        measure: Measure | None,
        sample_rate: float | None = None,
        level: float | None = None,
        drive_suffix: str = ".npy",
        recording_suffix: str = ".npy",
    ) -> None:
        self._folder, self._measure, self._sample_rate = Path(folder), measure, sample_rate
        self._drive, self._recording = f"drive{drive_suffix}", f"output{recording_suffix}"
        self._manifest, self._path = Manifest(bench=bench), self._folder.with_suffix(".json")
        self._lock = filelock.FileLock(self._folder.with_suffix(".lock"), blocking=False)
        self._level, self._count, self._measured, self._released = level, 0, 0, False
        self.max_rms = math.inf
        self.is_simulated: Callable[[], bool] = lambda: False
        target_files(self._drive)

    def __enter__(self) -> Self:
        try:
            self._lock.acquire()
        except filelock.Timeout as error:
            raise UnbendError(
                f"Another loop is running in {self._folder.parent}. Wait for it, or stop it."
            ) from error
        except OSError as error:
            raise UnbendError(f"Cannot write to {self._folder.parent}: {error}.") from error
        try:
            self._open()
        except BaseException:
            self._lock.release()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self._lock.release()

    def _open(self) -> None:
        if not any(self._folder.glob("[0-9][0-9]/output.*")):
            return
        made = len(list(takewhile(self._is_recorded, count(1))))
        stored, self._released = Manifest(version=0, bench=self._manifest.bench), True
        try:
            if self._path.exists():
                stored, self._released = (
                    Manifest.model_validate_json(self._path.read_bytes()),
                    False,
                )
        except (OSError, pydantic.ValidationError) as error:
            raise UnbendError(
                f"{self._path} is damaged or of a later version. Remove it to carry on."
            ) from error
        if stored.bench == self._manifest.bench:
            self._manifest = stored.migrated(made)
        elif made or stored.finished:
            raise UnbendError(
                f"{self._folder} was measured on another bench: {stored.bench}. It cannot be "
                f"resumed with {self._manifest.bench}. Choose another folder or, if the bench is "
                f"the same, remove {self._path}."
            )

    def finished(self, request: str, result: Path) -> str | None:
        """What to tell the user if the loop has ended and its `result` is still there."""
        ended, folder = self._manifest.finished, self._folder.parent
        if not (result.exists() and (ended or self._released)):
            return None
        if self._manifest.result not in (None, _digest(result)):
            return None
        if ended and request != self._manifest.request:
            raise UnbendError(
                f"{folder} holds a finished loop for another drive: the signal or the options "
                "have changed. Choose another folder."
            )
        return (
            f"Nothing was measured: {folder} holds an earlier loop that finished"
            f"{f' on {ended}' if ended else ''}, and its model is {result}. To measure again, "
            "choose another folder."
        )

    def finish(self, request: str, result: Path) -> None:
        self._manifest.finished = self._manifest.finished or f"{datetime.now():%Y-%m-%d %H:%M}"
        self._manifest.request, self._manifest.result = request, _digest(result)
        self._save()

    def earlier(self) -> list[tuple[Samples, Signal | list[Signal]]]:
        """The drives and recordings to take as they are. Further rounds follow them."""
        self._count = self._manifest.earlier
        folders = [*map(self._round, range(1, self._count + 1))]
        drives = [read_rows([folder / "sent.npy"])[0] for folder in folders]
        return [(d, self._read(f, d)) for f, d in zip(folders, drives, strict=True)]

    def _read(self, folder: Path, drive: Samples) -> Signal | list[Signal]:
        recorded = folder / self._recording
        return read_signal(recorded) if drive.ndim == 1 else read_channels([recorded])

    @property
    def simulated(self) -> bool:
        return self._manifest.simulated

    @property
    def findings(self) -> list[Finding]:
        """Which rounds were not measured now, where the user may think that they were."""
        replayed = self._count - self._measured
        if not replayed or (self._measure is None and not self._manifest.finished):
            return []
        if not self._measured:
            text = f"Nothing was measured: all {replayed} rounds were replayed from an earlier run."
            return [Finding("replayed", "warning", text)]
        text = f"The loop was resumed: {replayed} of its rounds are from an earlier run."
        return [Finding("replayed", "corrected", text)]

    def set_aside(self, first: int) -> list[Path]:
        """Rename the folders of the rounds from `first` on, so that they are measured again."""
        moved = []
        for folder in takewhile(Path.exists, map(self._round, count(first))):
            names = (folder.with_suffix(f".unusable{n}") for n in count(1))
            moved.append(folder.rename(next(name for name in names if not name.exists())))
        return moved

    def _round(self, number: int) -> Path:
        return self._folder / f"{number:02d}"

    def _is_recorded(self, number: int) -> bool:
        folder = self._round(number)
        if (folder / "unfinished").exists():
            return False
        found = [path.name for path in folder.glob("output.*")]
        if found and self._recording not in found and self._round(number + 1).exists():
            raise UnbendError(
                f"{folder} holds {found[0]}, not {self._recording}. Give the earlier format."
            )
        return self._recording in found

    def _save(self) -> None:
        write_text(self._path, self._manifest.model_dump_json(indent=2) + "\n")

    def __call__(self, drive: Samples) -> Signal | list[Signal]:
        """The recording of a drive, or of each port if that has a row for each."""
        self._count += 1
        folder = self._round(self._count)
        played, recorded = folder / self._drive, folder / self._recording
        exact, pending = folder / "sent.npy", folder / "unfinished"
        if self._is_recorded(self._count):
            sent, _ = read_rows([exact])
            if sent.shape != drive.shape or nmse_db(drive.ravel(), sent.ravel()) > _SAME_DB:
                raise UnbendError(
                    f"{recorded} was recorded for another drive: the signal or the options have "
                    f"changed. Use the earlier ones, another folder, or remove the rounds from "
                    f"{folder} on."
                )
        else:
            self._manifest.finished = None
            self._save()
            write_channels(exact, drive, None)
            written = write_channels(played, drive, self._sample_rate, self._level)
            if self._measure is None:
                pending.unlink(missing_ok=True)
                raise AwaitingRecording(played, recorded, written.notes)
            if written.scale != 1 or played.suffix.lower() == ".wv":
                raise UnbendError(
                    f"A {played.suffix} file does not keep the drive's level, which the loop ramps "
                    "up to protect the device. Have the command convert a .npy, .csv or .cf32 file."
                )
            pending.touch()  # a measurement that is cut short may leave half a recording
            recorded.unlink(missing_ok=True)
            self._measure(played, recorded)
            self._measured += 1
            self._manifest.simulated = self.is_simulated()
            if not recorded.exists():
                raise UnbendError(f"The measurement ended without writing {recorded}.")
        output = self._read(folder, drive)
        pending.unlink(missing_ok=True)
        return output
