"""Keeping every round of a closed loop on disk, so that the loop can stop and resume."""

from collections.abc import Callable
from itertools import count
from pathlib import Path

from unbend.errors import UnbendError
from unbend.files import PathLike
from unbend.formats import read_signal, target_files, write_signal
from unbend.measure import nmse_db
from unbend.signals import Samples, Signal

_SAME_DB = -60

Measure = Callable[[Path, Path], None]
"""Plays the drive in the first file, and records the output to the second."""


class AwaitingRecording(UnbendError):
    """The loop needs a recording that its user has to make."""

    def __init__(self, drive: Path, recording: Path, notes: tuple[str, ...]) -> None:
        super().__init__(" ".join([f"Play {drive} and record the output as {recording}.", *notes]))
        self.drive, self.recording, self.notes = drive, recording, notes


class Journal:
    """A plant whose drives and recordings are files in `folder`.

    `linearize` is repeatable, so running it again replays the rounds that are on disk and carries
    on from the first that is missing.

    Args:
        measure: Makes a recording. Without it, a missing one raises `AwaitingRecording`.
        level: The RMS value to which a change of the generator's level is referred.
        drive_suffix: The format of the drive files, such as ".wv".
        recording_suffix: The format of the recordings.
    """

    def __init__(
        self,
        folder: PathLike,
        measure: Measure | None,
        sample_rate: float | None = None,
        level: float | None = None,
        drive_suffix: str = ".npy",
        recording_suffix: str = ".npy",
    ) -> None:
        self._folder, self._measure, self._sample_rate = Path(folder), measure, sample_rate
        self._suffixes = drive_suffix, recording_suffix
        self._level, self._count = level, 0
        target_files(f"drive{drive_suffix}")

    @property
    def _round(self) -> Path:
        return self._folder / f"{self._count:02d}"

    def set_aside(self) -> Path:
        """Rename the last round's folder, so that the round is measured again."""
        names = (self._round.with_suffix(f".unusable{n}") for n in count(1))
        return self._round.rename(next(name for name in names if not name.exists()))

    def __call__(self, drive: Samples) -> Signal:
        self._count += 1
        folder, (drive_suffix, recording_suffix) = self._round, self._suffixes
        played, recorded = folder / f"drive{drive_suffix}", folder / f"output{recording_suffix}"
        exact, pending = folder / "sent.npy", folder / "unfinished"
        if recorded.exists() and not pending.exists():
            sent = read_signal(exact).samples
            if len(sent) != len(drive) or nmse_db(drive, sent) > _SAME_DB:
                raise UnbendError(
                    f"{recorded} was recorded for another drive: the signal or the options have "
                    f"changed. Use the earlier ones, another folder, or remove the rounds from "
                    f"{folder} on."
                )
        else:
            write_signal(exact, Signal(drive))
            signal = Signal(drive, self._sample_rate)
            written = write_signal(played, signal, reference_rms=self._level)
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
            if not recorded.exists():
                raise UnbendError(f"The measurement ended without writing {recorded}.")
        output = read_signal(recorded)
        pending.unlink(missing_ok=True)
        return output
