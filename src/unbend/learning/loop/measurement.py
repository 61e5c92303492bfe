"""One round of a closed loop."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from unbend.captures import Finding
from unbend.learning.loop.wanted import Wanted
from unbend.learning.pairs import Kind, Pair
from unbend.learning.split import Split
from unbend.measure import nmse_db
from unbend.measure.blocks import around_peak, rms
from unbend.measure.matching import matched
from unbend.signals import Samples


@dataclass(frozen=True, eq=False)
class Measurement:
    """A drive and its output, on the time axis of the signal `x` that they are meant for.

    Args:
        number: Counts from 1. It is 0 where the output is predicted.
        known: Where the output was recorded. Elsewhere it is filled in as if it were perfect.
        findings: What alignment corrected in the recording, and what is amiss.
        is_probe: Whether the output holds the noise of the probe of `x`.
    """

    number: int
    x: Samples
    drive: Samples
    output: Samples
    known: slice
    findings: tuple[Finding, ...]
    is_probe: bool = False

    @cached_property
    def ports(self) -> list["Measurement"]:
        """Each port's, where the signals have a row for each."""
        rows = zip(*np.atleast_2d(self.x, self.drive, self.output), strict=True)
        return [replace(self, x=x, drive=drive, output=output) for x, drive, output in rows]

    def pair(self, wanted: Wanted, kind: Kind = "predistorted") -> Pair:
        """For a data set, in the parts of the wanted signal as far as they were recorded."""
        parts = wanted.parts
        low, high = self.known.start + parts.guard, self.known.stop - parts.guard
        training, validation, test = (
            tuple(filter(None, (range(max(s.start, low), min(s.stop, high)) for s in part)))
            for part in (parts.training, parts.validation, parts.test)
        )
        recorded = Split(training, validation or training, test, parts.guard)
        return Pair(self.drive, self.output, recorded, wanted.channels, 0, self.findings, kind=kind)

    @property
    def level(self) -> float:
        """The output's RMS value."""
        return rms(self.output[..., self.known])

    @property
    def nmse_db(self) -> float:
        """Of the worst port's output against its signal or that one's probe, after one gain."""
        sent = np.atleast_2d(self.drive if self.is_probe else self.x)[:, self.known]
        pairs = zip(np.atleast_2d(self.output)[:, self.known], sent, strict=True)
        return max(nmse_db(matched(y, x), x) for y, x in pairs)


def shared(*measurements: Measurement, most: int | None = None) -> slice:
    """The samples that were recorded in all, or `most` of them around the first one's peak."""
    start = max(m.known.start for m in measurements)
    stop = max(min(m.known.stop for m in measurements), start)
    if most is None or stop - start <= most:
        return slice(start, stop)
    inside = around_peak(measurements[0].x[..., start:stop], most)
    return slice(start + inside.start, start + inside.stop)


def is_copy(drive: Samples, x: Samples) -> bool:
    """Whether a drive is `x` at some level. No predistorter changes as little as -100 dB."""
    return nmse_db(matched(drive, x).ravel(), x.ravel()) < -100
