"""Putting a loop's recordings on the time axis of their signals, and keeping the log of rounds."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from unbend import captures
from unbend.captures import Finding
from unbend.errors import UnbendError
from unbend.graph.ports import stacked
from unbend.learning.loop.measurement import Measurement
from unbend.learning.pairs import align_port, named_findings, naming, port_names, receiver_gains
from unbend.learning.result import Round
from unbend.learning.solvers.solution import Progress
from unbend.measure.blocks import each_rms, peak
from unbend.measure.matching import exact_lag
from unbend.measure.radio import RadioBand, within
from unbend.signals import Capture, Samples, Signal, as_samples

Answer = ArrayLike | Signal | Sequence[Signal]
"""A plant's recording, or one for each port."""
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
        ports: Sequence[Capture],
        *,
        align: bool,
        receiver_faults: bool,
        progress: Progress,
        band: RadioBand | None,
    ) -> None:
        self.rounds: list[Round] = []
        self._ports, self._progress, self._band = ports, progress, band
        self._align, self._receiver_faults = align, receiver_faults
        self._last: Sequence[captures.Aligned | None] = [None] * len(ports)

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

    def take(self, x: Samples, drive: Samples, answer: Answer, purpose: str) -> Measurement:
        """The next measurement, from the plant's `answer` to a `drive` that is meant for `x`."""
        number, names, each = len(self.rounds) + 1, port_names(len(self._ports)), []
        answers: Any = answer if x.ndim > 1 else [answer]
        if not isinstance(answers, list | tuple | np.ndarray) or len(answers) != len(names):
            text = f"The plant must return a recording for each of its {len(names)} ports."
            raise UnusableRecording(text, number)
        for port, (name, own, heard) in enumerate(
            zip(names, np.atleast_2d(x), answers, strict=True)
        ):
            with naming(name):
                each.append(self._aligned(port, own, heard, number))
        self._last = each
        if number == 1:
            self._gains = receiver_gains(each)
        rows = np.atleast_2d(x) * np.array([[one.gain] for one in each])
        rows = rows.astype(each[0].y.dtype)
        for row, one in zip(rows, each, strict=True):
            row[one.start : one.start + len(one.y)] = one.y
        output = stacked(rows * self._gains)
        if self._band:  # A passband signal's harmonics are no error, nor is its carrier's phase.
            output = within(self._band, self._band.in_phase(output, x))
        known = slice(max(a.start for a in each), min(a.start + len(a.y) for a in each))
        own_findings = [[f for f in one.findings if f.kind != "probe"] for one in each]
        is_probe = any(f.kind == "probe" for one in each for f in one.findings)
        findings = tuple(named_findings(names, own_findings))
        new = Measurement(number, x, within(self._band, drive), output, known, findings, is_probe)
        level = float(each_rms(drive).max())
        self.rounds.append(Round(purpose, level, peak(drive), new.nmse_db, findings))
        return new

    def _aligned(self, port: int, x: Samples, answer: Any, number: int) -> captures.Aligned:
        """To the wanted signal, which unlike the drive is the same in every round."""
        try:
            if not isinstance(answer, Signal):
                answer = Signal(as_samples(answer, "The recording"))
            align = partial(
                align_port if len(self._ports) > 1 else captures.align,
                replace(self._ports[port], x=x, y=answer.samples, output_rate=answer.sample_rate),
                correct=self._align,
                receiver_faults=self._receiver_faults,
                fold_input=False,
            )
            aligned = align(like=self._last[port])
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
        return aligned


def _own_delay(aligned: captures.Aligned) -> float:
    """What alignment left to the device. For a simulation that it leaves alone, it states none."""
    cross = np.fft.fft(aligned.y[:8192]) * np.fft.fft(aligned.x[:8192]).conj()
    return aligned.lag - aligned.delay or exact_lag(cross, 2)
