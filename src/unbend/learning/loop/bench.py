"""A plant under the rules of a closed loop: what may be sent, how often, and what is believed."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from unbend.captures import Finding
from unbend.captures.probing import probe
from unbend.errors import UnbendError
from unbend.learning.agreement import LOAD_DB
from unbend.learning.loop.consistency import Comparison, compare, same_level
from unbend.learning.loop.measurement import Measurement, is_copy
from unbend.learning.loop.recorder import Answer, Recorder, UnusableRecording
from unbend.learning.pairs import naming, port_names
from unbend.learning.targets import backwards
from unbend.measure.blocks import each_rms, limited, rms
from unbend.signals import Samples

_MARGIN = 1 - 1e-6  # so that rounding to single precision stays below the peak
_REMEMBERED = 3
"""Recordings that a new one may repeat. A longer queue of buffers shows in the ramp."""
_SUSPECT_DB = 0.3
"""From here on, a gain that differs between unlike drives is checked by repeating one."""
_STEP_DB = 0.5
"""More from one round to the next is a step, and less is drift. Attenuators step by 1 dB."""
_DRIFT_DB = 0.1
"""Less drift than this in all may be an error of its estimate, and harms nothing."""


class Bench:
    """Measures a plant. No drive leaves here above `peak`, or above `average` in RMS value.

    Both have a row for each port.
    Each recording is checked against the earlier ones. One that disagrees is checked by further
    measurements, and a broken bench raises `UnusableRecording`.
    Outputs come with the gain's drift taken out.
    """

    def __init__(
        self,
        plant: Callable[[Samples], Answer],
        recorder: Recorder,
        peak: Samples,
        average: Samples,
        most: int,
    ) -> None:
        self.recorder, self.peak, self.average, self.most = recorder, peak, average, most
        self._recent: list[Measurement] = []
        self._adopted: dict[Measurement, bool] = {}
        self._plant, self._drift_db, self._unsteady = plant, 0.0, False
        self._findings: list[Finding] = []

    @property
    def left(self) -> int:
        return self.most - len(self.recorder.rounds)

    @property
    def drift(self) -> float:
        """The factor by which the gain has changed since the first measurement."""
        return 10 ** (self._drift_db / 20) if abs(self._drift_db) > _DRIFT_DB else 1.0

    @property
    def findings(self) -> tuple[Finding, ...]:
        """Of all rounds, and of the bench as a whole."""
        text = f"The gain drifted by {self._drift_db:+.2f} dB during the loop, which was followed."
        drifted = [Finding("drift between rounds", "corrected", text)] * (self.drift != 1)
        return (*self.recorder.findings, *self._findings, *drifted)

    @contextmanager
    def keeping(self, measurements: int) -> Iterator[None]:
        """Within the block, so many fewer are `left`."""
        self.most -= measurements
        yield
        self.most += measurements

    def permitted(self, drive: Samples) -> Samples:
        """`drive` within both limits."""
        drive = limited(drive, _MARGIN * self.peak)
        return drive / np.maximum(each_rms(drive) / self.average, 1)

    def measure(self, drive: Samples, x: Samples, purpose: str, keep: int = 0) -> Measurement:
        """Send a drive that is meant for the signal `x`. Checks leave `keep` measurements over."""
        new = self._send(drive, x, purpose)
        if _has_step(new) and not self._unsteady and self.left > keep:
            new = self._send(drive, x, f"{purpose}, again after a gain step")
            self._unsteady = _has_step(new)  # which is then reported, and not tried again
        return self._checked(new, purpose, keep)

    def adopt(self, drive: Samples, recording: Answer, signals: Sequence[Samples]) -> None:
        """Take in a measurement that was made before. The first is for one of `signals`."""
        known = (x for x in signals if x.shape == drive.shape)
        matches = [(np.vdot(x, drive) / (drive.size * rms(drive) * rms(x)), x) for x in known]
        alike = [(match.real, x) for match, x in matches if abs(match) > 0.5]
        if not (alike or self._adopted):
            raise UnbendError(
                "The earlier rounds were recorded for another drive: the signal has changed. Use "
                "the earlier one, or another folder."
            )
        x = max(alike, key=lambda pair: pair[0])[1] if alike else drive
        made = self.recorder.take(x, drive, recording, "made earlier")
        in_ramp = any(is_copy(drive, one) for one in (x, probe(x)))
        self._adopted[self._checked(made, "", keep=self.most)] = in_ramp

    def made(self, x: Samples, in_ramp: bool = False) -> list[Measurement]:
        """The measurements for a signal that were made before this loop began."""
        return [one for one, ramped in self._adopted.items() if one.x is x and ramped == in_ramp]

    def _send(self, drive: Samples, x: Samples, purpose: str) -> Measurement:
        self.recorder.announce(purpose, self.most)
        drive = self.permitted(drive).astype(x.dtype)
        return self.recorder.take(x, drive, self._plant(drive.copy()), purpose)

    def _checked(self, new: Measurement, purpose: str, keep: int) -> Measurement:
        if self._recent:
            seen = self._compare(new)
            port, last = seen.port, self._recent[-1]
            is_deaf = abs(seen.gain_db) > LOAD_DB and same_level(new.ports[port], last.ports[port])
            with naming(port_names(len(new.ports))[port]):
                if seen.repeats or is_deaf:
                    self._require_response(new, seen, keep)
                    new, seen = self._again(new, purpose, "stale")
                if abs(seen.gain_db) > (_STEP_DB if seen.exact else _SUSPECT_DB):
                    new, seen = self._settle_gain(new, seen, purpose, keep)
            self._drift_db += seen.mean_db * seen.exact
        self._recent = [*self._recent, new][-_REMEMBERED:]
        return replace(new, output=new.output / self.drift)

    def _again(self, old: Measurement, purpose: str, why: str) -> tuple[Measurement, Comparison]:
        text = f"Measurement {old.number} seemed {why}, and was made again."
        self._findings.append(Finding("repeated", "corrected", text))
        new = self._send(old.drive, old.x, f"{purpose}, again")
        return new, self._compare(new)

    def _compare(self, new: Measurement) -> Comparison:
        return compare(new, self._recent)

    def _require_response(self, new: Measurement, seen: Comparison, keep: int) -> None:
        """Send another signal at another level, and refuse a bench that does not follow it."""
        last = self._recent[-1]
        stale = (
            f"Measurement {new.number} repeats an earlier recording, although its drive differs: "
            "the generator is stuck on an earlier drive, or the recordings are stale. Check that "
            "each drive is loaded and playing before the receiver records, and clear its buffers."
        )
        deaf = (
            f"The output's level does not follow the drive's in measurement {new.number}. Turn the "
            "receiver's automatic gain control (AGC) and ranging off"
        )
        normalised = "make sure that the generator does not normalise each file to one level"
        if self.left < keep + 2:
            raise UnusableRecording(
                stale if seen.repeats else f"{deaf}, {normalised}, and rule out stale recordings.",
                new.number,
            )
        other, level = backwards(new.x), min(rms(last.drive), rms(new.drive)) / 2
        try:
            tested = self._send(other * (level / rms(other)), other, "testing the bench")
        except UnusableRecording as error:
            raise UnusableRecording(stale, new.number) from error
        if same_level(tested.ports[seen.port], last.ports[seen.port]):
            # An amplifier whose distortion changed has seen the level change.
            arrived = abs(new.nmse_db - last.nmse_db) > 3
            raise UnusableRecording(f"{deaf}." if arrived else f"{deaf}, and {normalised}.", 1)

    def _settle_gain(
        self, new: Measurement, seen: Comparison, purpose: str, keep: int
    ) -> tuple[Measurement, Comparison]:
        """Repeat the last drive, and refuse a gain that has stepped or that follows the level."""
        last, first = self._recent[-1], new.number

        def step(size_db: float) -> UnusableRecording:
            return UnusableRecording(
                f"There is a gain step of {size_db:+.1f} dB between measurements {last.number} "
                f"and {first}. Turn automatic gain control and ranging off, check the cables and "
                "attenuators, and restore the earlier gain or start afresh.",
                first,
            )

        if self.left <= keep:
            if _is_off(seen):
                raise step(seen.gain_db)
            text = (
                f"The gain in measurement {first} is {seen.gain_db:+.1f} dB from what was "
                "expected, and no measurement was left to rule out a gain step."
            )
            self._findings.append(Finding("gain between rounds", "warning", text))
            return new, seen
        change = compare(self._send(last.drive, last.x, "checking the gain"), [last])
        if _is_off(change):
            raise step(change.gain_db)
        if _is_off(seen) and self.left > keep:
            new, seen = self._again(new, purpose, "spoilt")
        if _is_off(seen):
            raise UnusableRecording(
                f"The gain in measurement {first} is {seen.gain_db:+.1f} dB from that for the "
                "drive before: a gain step that follows the level. Turn automatic gain control "
                "(AGC), ranging and the generator's level control off.",
                first,
            )
        return new, seen if seen.exact else change


def _is_off(seen: Comparison) -> bool:
    """Whether the gain differs by more than drift, or the device under another load, explains."""
    return abs(seen.gain_db) > (_STEP_DB if seen.exact else LOAD_DB)


def _has_step(measurement: Measurement) -> bool:
    return any(finding.kind == "gain step" for finding in measurement.findings)
