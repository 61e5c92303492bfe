"""A device's input and output, aligned, with a row for each port if there are several."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from unbend.captures import Aligned, Finding, align
from unbend.errors import UnbendError
from unbend.graph.ports import stacked
from unbend.learning.split import Split, split
from unbend.signals import Capture, Channel, Samples

Kind = Literal["plain", "probe", "predistorted"]
_OWN_DELAY = 0.15
"""So many samples are a matching network's group delay, which differs from antenna to antenna."""


@dataclass(frozen=True, eq=False)
class Pair:
    """One capture, or one round of a loop.

    Args:
        channels: Each port's.
        number: Its place among those that the user gave, counted from 1. 0 if it is the only one.
        aligned: What aligning made of each port, where the pair comes from files.
        kind: What `x` is.
        whole: The signal to linearize, if that is known. `x` may cover only a part of it.
        start: The index in it of `x[0]`. None if it is another waveform.
    """

    x: Samples
    y: Samples
    parts: Split
    channels: Sequence[Channel | None]
    number: int = 0
    findings: Sequence[Finding] = ()
    aligned: Sequence[Aligned] = ()
    kind: Kind = "plain"
    whole: Samples | None = None
    start: int | None = 0

    @property
    def signal(self) -> Samples:
        """What to linearize for."""
        if self.whole is None or self.is_bare:
            return self.x
        if self.start is None:
            return self.whole
        return self.whole[..., self.start : self.start + self.x.shape[-1]].astype(self.x.dtype)

    @property
    def is_bare(self) -> bool:
        """Whether `y` is the bare device's output for `signal`."""
        return self.kind == "plain" and self.start is not None

    @property
    def name(self) -> str:
        return f"Capture {self.number}" * bool(self.number)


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
    return Pair(x, y, split(x, reach), channels, number, findings, each, start=start)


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
