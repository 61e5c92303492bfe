"""A device's input and output, aligned, with a row for each port if there are several."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unbend.captures import Aligned, Finding, align
from unbend.errors import UnbendError
from unbend.graph.ports import stacked
from unbend.learning.split import Split, split
from unbend.measure import occupied_bandwidth
from unbend.measure.blocks import around_peak, rms
from unbend.measure.welch import two_sided
from unbend.signals import Capture, Channel, Samples

_OWN_DELAY = 0.15
"""So many samples are a matching network's group delay, which differs from antenna to antenna."""
_AS_LOUD = 0.94
"""Captures within 0.5 dB of the loudest load the device as it does."""


@dataclass(frozen=True, eq=False)
class Pair:
    """One capture, or one round of a loop.

    Args:
        channels: Each port's.
        number: Its place among those that the user gave, counted from 1. 0 if it is the only one.
        aligned: What aligning made of each port, where the pair comes from files.
    """

    x: Samples
    y: Samples
    parts: Split
    channels: Sequence[Channel | None]
    number: int = 0
    findings: Sequence[Finding] = ()
    aligned: Sequence[Aligned] = ()

    @property
    def name(self) -> str:
        return f"Capture {self.number}" * bool(self.number)

    @property
    def is_predistorted(self) -> bool:
        """Whether the input has skirts, 20 to 45 dB down, that the output lacks."""
        at = around_peak(self.x, 1 << 14)
        x, y = (np.atleast_2d(s)[0, at] for s in (self.x, self.y))
        sent, heard, both = (two_sided(s, 1.0, 128).density for s in (x, y, x + y))
        level, gain = sent / sent.max(), (both - sent - heard) / (2 * sent + 1e-300)
        skirts = (level > 10**-4.5) & (level < 0.01)
        return bool(skirts.any() and np.median(abs(gain[skirts])) < 0.4 * gain[level > 0.3].mean())


def aligned_pair(
    ports: Sequence[Capture],
    channels: Sequence[Channel | None],
    number: int,
    reach: int,
    **options: Any,
) -> Pair:
    """Of the captures of ports that were sent together. `options` are those of `align`."""
    names, each = port_names(len(ports)), []
    for name, capture in zip(names, ports, strict=True):
        with naming(name):
            each.append((align_port if name else align)(capture, **options))
    start = max(one.start for one in each)
    length = min(one.start + len(one.x) for one in each) - start
    if length < min(len(one.x) for one in each) / 4:
        raise UnbendError(
            "The recordings hardly overlap on their inputs' time axis. Record all ports together, "
            "or a whole pass of the waveform at each."
        )
    x, y = (stacked([getattr(a, s)[start - a.start :][:length] for a in each]) for s in "xy")
    findings = named_findings(names, [one.findings for one in each])
    return Pair(x, y, split(x, reach), channels, number, findings, each)


def ordered(pairs: Sequence[Pair], may_be_predistorted: bool) -> tuple[list[Pair], int]:
    """The pairs, and how many at their start are of wanted signals and not of predistorted drives.

    The first is the widest of the loudest wanted signals.
    """
    if len(pairs) == 1:
        return [*pairs], 1
    wanted = [p for p in pairs if not (may_be_predistorted and p.is_predistorted)] or pairs
    loudest = max(rms(pair.x) for pair in wanted)

    def width(pair: Pair) -> float:
        # Rounded, so that of signals of one kind the first is taken.
        x = pair.x[..., around_peak(pair.x, 1 << 15)].ravel()
        return round(occupied_bandwidth(x, 1.0), 2) * (rms(pair.x) > _AS_LOUD * loudest)

    first = max(wanted, key=width)
    return sorted(pairs, key=lambda pair: (pair is not first, pair not in wanted)), len(wanted)


def align_port(capture: Capture, like: Aligned | None = None, **options: Any) -> Aligned:
    """`align`, but a small fraction of a sample is left in, for the predistorter to undo."""
    aligned = align(capture, like=like, **options)
    if like is None and 0 < abs(aligned.delay - (whole := round(aligned.delay))) < _OWN_DELAY:
        return align(capture, like=replace(aligned, delay=whole), **options)
    return aligned


def receiver_gains(each: Sequence[Aligned]) -> Samples:
    """The factor on each port that gives all one gain, since each has a receiver of its own."""
    gains = np.array([[one.gain] for one in each], np.float32)
    return gains.mean() / gains


def port_names(count: int) -> list[str]:
    """A single port needs none."""
    return [f"Port {number}" * (count > 1) for number in range(1, count + 1)]


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Tells which of several recordings a refusal is about."""
    try:
        yield
    except UnbendError as error:
        if name:
            error.args = (f"{name}: {error}",)
        raise


def named_findings(names: Sequence[str], each: Sequence[Sequence[Finding]]) -> list[Finding]:
    """The findings of several recordings. Each is put after its recording's name."""
    return [
        replace(finding, message=f"{name}: {finding.message}") if name else finding
        for name, findings in zip(names, each, strict=True)
        for finding in findings
    ]
