"""One round of a closed loop."""

from dataclasses import dataclass

from unbend.captures import Finding
from unbend.measure import nmse_db
from unbend.measure.blocks import around_peak, rms
from unbend.measure.matching import matched
from unbend.signals import Samples

_COPY_DB = -100.0
"""Single precision rounds a copy to about -140 dB, and no predistorter changes so little."""


@dataclass(frozen=True, eq=False)
class Measurement:
    """A drive and its output, on the time axis of the signal `x` that they are meant for.

    Args:
        number: Counts from 1.
        known: Where the output was recorded. Elsewhere it is filled in as if it were perfect.
        findings: What alignment corrected in the recording, and what is amiss.
    """

    number: int
    x: Samples
    drive: Samples
    output: Samples
    known: slice
    findings: tuple[Finding, ...]

    @property
    def level(self) -> float:
        """The output's RMS value."""
        return rms(self.output[self.known])

    @property
    def nmse_db(self) -> float:
        """Of the output against the signal, after one gain."""
        x = self.x[self.known]
        return nmse_db(matched(self.output[self.known], x), x)

    @property
    def is_bare(self) -> bool:
        """Whether the drive is the signal itself, at some level."""
        return nmse_db(matched(self.drive, self.x), self.x) < _COPY_DB


def shared(*measurements: Measurement, most: int | None = None) -> slice:
    """The samples that were recorded in all, or `most` of them around the first one's peak."""
    start = max(m.known.start for m in measurements)
    stop = max(min(m.known.stop for m in measurements), start)
    if most is None or stop - start <= most:
        return slice(start, stop)
    inside = around_peak(measurements[0].x[start:stop], most)
    return slice(start + inside.start, start + inside.stop)
