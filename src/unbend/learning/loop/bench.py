"""A plant under the rules of a closed loop: what may be sent, and how often."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from unbend import captures
from unbend.errors import UnbendError
from unbend.learning.result import Round
from unbend.learning.solvers.solution import Progress
from unbend.measure import nmse_db
from unbend.measure.blocks import limited, rms
from unbend.measure.matching import matched
from unbend.signals import Capture, Samples, Signal, as_samples

_MARGIN = 1 - 1e-6  # so that rounding to single precision stays below the peak


class UnusableRecording(UnbendError):
    """The plant's last answer tells nothing about it."""


@dataclass(frozen=True, eq=False)
class Measurement:
    """A drive and its output, on the wanted signal's time axis.

    Args:
        known: Where the output was recorded. Elsewhere it is filled in as if it were perfect.
        gain: The output for each unit of the wanted signal, by least squares.
    """

    drive: Samples
    output: Samples
    known: slice
    gain: float


class Bench:
    """Measures a plant. No drive leaves here above `peak`, or above `average` in RMS value."""

    def __init__(
        self,
        plant: Callable[[Samples], ArrayLike | Signal],
        wanted: Capture,
        peak: float,
        average: float,
        measurements: int,
        *,
        align: bool,
        receiver_faults: bool,
        progress: Progress,
    ) -> None:
        self.peak, self.average, self.left = peak, average, measurements
        self.rounds: list[Round] = []
        self.aligned: captures.Aligned | None = None
        self._plant, self._wanted, self._progress = plant, wanted, progress
        self._align, self._receiver_faults = align, receiver_faults

    def permitted(self, drive: Samples) -> Samples:
        """`drive` within both limits."""
        drive = limited(drive, _MARGIN * self.peak)
        return drive / max(rms(drive) / self.average, 1)

    def measure(self, drive: Samples, purpose: str, x: Samples | None = None) -> Measurement:
        """Send a drive that is meant for the signal `x`, by default the wanted one."""
        x, number = self._wanted.x if x is None else x, len(self.rounds) + 1
        self._progress(f"Measurement {number}: {purpose}", number / (number + self.left))
        drive = self.permitted(drive).astype(x.dtype)
        self.left -= 1
        answer = self._plant(drive.copy())
        if not isinstance(answer, Signal):
            answer = Signal(as_samples(answer, f"Measurement {number}"))
        recorded, rate = answer.samples, answer.sample_rate
        # Aligned to the wanted signal, which unlike the drive is the same in every round.
        try:
            aligned = captures.align(
                Capture(x, recorded, self._wanted.sample_rate, self._wanted.channel, rate),
                correct=self._align,
                receiver_faults=self._receiver_faults,
                fold_input=False,
                like=self.aligned,
            )
        except UnbendError as error:
            raise UnusableRecording(f"Measurement {number} is unusable. {error}") from error
        if len(aligned.x) < len(x) / 2:
            raise UnusableRecording(
                f"Measurement {number} covers only {len(aligned.x)} of the drive's {len(x)} "
                "samples. Record all of it."
            )
        self.aligned = aligned
        known = slice(aligned.start, aligned.start + len(aligned.x))
        output = (aligned.gain * x).astype(aligned.y.dtype)
        output[known] = aligned.y
        error_db = nmse_db(matched(aligned.y, aligned.x), aligned.x)
        self.rounds.append(Round(purpose, rms(drive), float(np.abs(drive).max()), error_db))
        return Measurement(drive, output, known, aligned.gain)
