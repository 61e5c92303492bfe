"""Putting a loop's recordings on the time axis of their signals, and keeping the log of rounds."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from unbend import captures
from unbend.captures import Finding
from unbend.errors import UnbendError
from unbend.learning.loop.measurement import Measurement
from unbend.learning.result import Round
from unbend.learning.solvers.solution import Progress
from unbend.measure.blocks import peak, rms
from unbend.measure.matching import exact_lag
from unbend.measure.radio import RadioBand, within
from unbend.signals import Capture, Samples, Signal, as_samples

_OWN_DELAY = 0.08
"""The most samples of group delay that are left to the device. Alignment holds its delay still
while the lag moves by under 0.1."""


class UnusableRecording(UnbendError):
    """The plant's answers from measurement number `first` on tell nothing about it."""

    def __init__(self, message: str, first: int) -> None:
        super().__init__(message)
        self.first = first


class Recorder:
    """Aligns each recording as it did the one before. The options are those of `captures.align`."""

    def __init__(
        self,
        wanted: Capture,
        *,
        align: bool,
        receiver_faults: bool,
        progress: Progress,
        band: RadioBand | None = None,
        aligner: Callable[..., captures.Aligned] = captures.align,
    ) -> None:
        self.rounds: list[Round] = []
        self._wanted, self._progress = wanted, progress
        self._align, self._receiver_faults = align, receiver_faults
        self._aligner = aligner
        self._last: captures.Aligned | None = None
        self.band = band

    @property
    def findings(self) -> list[Finding]:
        """One of each kind, in its latest words. Those that only some rounds had say which."""
        latest: dict[tuple[str, str], Finding] = {}
        numbers: dict[tuple[str, str], list[int]] = {}
        for number, one in enumerate(self.rounds, 1):
            for finding in one.findings:
                latest[finding.kind, finding.severity] = finding
                numbers.setdefault((finding.kind, finding.severity), []).append(number)

        def placed(finding: Finding, among: list[int]) -> Finding:
            if len(among) == len(self.rounds):
                return finding
            where = f"Measurement{'s' * (len(among) > 1)} {', '.join(map(str, among))}"
            return replace(finding, message=f"{where}: {finding.message}")

        return [placed(latest[key], sorted(set(among))) for key, among in numbers.items()]

    def announce(self, purpose: str, most: int) -> None:
        number = len(self.rounds) + 1
        self._progress(f"Measurement {number}: {purpose}", number / (most + 1))

    def take(
        self, x: Samples, drive: Samples, answer: ArrayLike | Signal, purpose: str
    ) -> Measurement:
        """The next measurement, from the plant's `answer` to a `drive` that is meant for `x`."""
        number = len(self.rounds) + 1
        try:
            if not isinstance(answer, Signal):
                answer = Signal(as_samples(answer, "The recording"))
            # Aligned to the wanted signal, which unlike the drive is the same in every round.
            align = partial(
                self._aligner,
                replace(self._wanted, x=x, y=answer.samples, output_rate=answer.sample_rate),
                correct=self._align,
                receiver_faults=self._receiver_faults,
                fold_input=False,
            )
            aligned = align(like=self._last)
            # A group delay that every alignment put back would be an error that no drive removes.
            if number == 1 and self._align and abs(own := _own_delay(aligned)) > _OWN_DELAY:
                lag = aligned.delay + own
                aligned = align(like=replace(aligned, delay=lag, lag=lag))
        except UnbendError as error:
            stale = " If the recording is stale, it shows an earlier drive." * (number > 1)
            raise UnusableRecording(
                f"Measurement {number} is unusable. {error}{stale}", number
            ) from error
        if len(aligned.x) < len(x) / 2:
            raise UnusableRecording(
                f"Measurement {number} covers only {len(aligned.x)} of the drive's {len(x)} "
                "samples. Record all of it.",
                number,
            )
        self._last = aligned
        known = slice(aligned.start, aligned.start + len(aligned.x))
        output = (aligned.gain * x).astype(aligned.y.dtype)
        output[known] = aligned.y
        output = within(self.band, output)  # A passband signal's harmonics are no error.
        new = Measurement(number, x, within(self.band, drive), output, known, aligned.findings)
        self.rounds.append(Round(purpose, rms(drive), peak(drive), new.nmse_db, new.findings))
        return new


def _own_delay(aligned: captures.Aligned) -> float:
    """What alignment left to the device. For a simulation that it leaves alone, it states none."""
    cross = np.fft.fft(aligned.y[:8192]) * np.fft.fft(aligned.x[:8192]).conj()
    return aligned.lag - aligned.delay or exact_lag(cross, 2)
