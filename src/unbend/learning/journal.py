"""Keeping every round of a closed loop on disk, so that the loop can stop and resume."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from unbend.errors import UnbendError
from unbend.files import PathLike
from unbend.formats import read_signal, target_files, write_signal
from unbend.signals import Samples, Signal

Measure = Callable[[Path, Path], None]
"""Plays the drive in the first file, and records the output to the second."""


class AwaitingRecording(UnbendError):
    """The loop needs a recording that its user has to make."""


class Journal:
    """A plant whose drives and recordings are files in `folder`.

    `linearize` is repeatable, so running it again replays the rounds that are on disk and carries
    on from the first that is missing.

    Args:
        measure: Makes a recording. Without it, a missing one raises `AwaitingRecording`.
        drive_suffix: The format of the drive files, such as ".wv".
        recording_suffix: The format of the recordings.
    """

    def __init__(
        self,
        folder: PathLike,
        measure: Measure | None,
        sample_rate: float | None = None,
        drive_suffix: str = ".npy",
        recording_suffix: str = ".npy",
        sample_type: str | None = None,
    ) -> None:
        self._folder, self._measure, self._sample_rate = Path(folder), measure, sample_rate
        self._suffixes, self._sample_type = (drive_suffix, recording_suffix), sample_type
        self._count = 0
        target_files(f"drive{drive_suffix}")

    def __call__(self, drive: Samples) -> Signal:
        self._count += 1
        folder = self._folder / f"{self._count:02d}"
        played, recorded = (
            folder / f"drive{self._suffixes[0]}",
            folder / f"output{self._suffixes[1]}",
        )
        exact, pending = folder / "sent.npy", folder / "unfinished"
        if recorded.exists() and not pending.exists():
            sent = read_signal(exact).samples
            if len(sent) != len(drive) or np.linalg.norm(sent - drive) > 1e-3 * np.linalg.norm(
                sent
            ):
                raise UnbendError(
                    f"{recorded} was recorded for another drive: the signal or the options have "
                    f"changed. Use the earlier ones, another folder, or remove the rounds from "
                    f"{folder} on."
                )
        else:
            write_signal(exact, Signal(drive))
            notes = write_signal(played, Signal(drive, self._sample_rate)).notes
            if self._measure is None:
                pending.unlink(missing_ok=True)
                raise AwaitingRecording(
                    " ".join([f"Play {played} and record the output as {recorded}.", *notes])
                )
            pending.touch()  # a measurement that is cut short may leave half a recording
            recorded.unlink(missing_ok=True)
            self._measure(played, recorded)
            if not recorded.exists():
                raise UnbendError(f"The measurement ended without writing {recorded}.")
        output = read_signal(recorded, sample_type=self._sample_type)
        pending.unlink(missing_ok=True)
        return output
