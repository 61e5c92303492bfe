"""Samples together with their physical metadata."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from numbers import Integral, Real
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from unbend.display import Shown
from unbend.errors import UnbendError, require_positive

Samples = NDArray[Any]
"""A one-dimensional array of real or complex floating-point samples."""


def as_samples(values: ArrayLike, name: str = "the signal") -> Samples:
    """Return `values` as a finite one-dimensional floating-point array, copied only if need be."""
    try:
        samples = np.asarray(values)
    except ValueError as error:
        raise UnbendError(f"{name} is not an array of numbers: {error}") from error
    if samples.dtype.kind not in "iufc":
        raise UnbendError(f"{name} holds {samples.dtype} values. Pass an array of numbers.")
    if samples.ndim != 1:
        if samples.size not in samples.shape:
            raise UnbendError(
                f"{name} has shape {samples.shape}. Pass one sample after another, "
                "with I and Q joined as I + 1j * Q."
            )
        samples = samples.reshape(-1)
    if samples.dtype.kind in "iu" or samples.dtype == np.float16:
        samples = samples.astype(np.float64)
    if not np.isfinite(samples).all():
        bad = np.flatnonzero(~np.isfinite(samples))
        raise UnbendError(
            f"{name} holds {bad.size} NaN or infinite values, the first at sample {bad[0]}. "
            "Record it again, or cut that stretch out."
        )
    return samples


_TOUCHING = 1e-9
"""Edges this close, as a part of the bandwidth, differ by rounding only."""
_RASTER = 0.04
"""A raster leaves contiguous carriers apart, or overlapping, by up to this part of their width."""


class Carrier(NamedTuple):
    """A band by its centre and its width, in Hz."""

    centre: float
    width: float

    @classmethod
    def between(cls, low: float, high: float) -> Self:
        return cls((low + high) / 2, high - low)

    @property
    def low(self) -> float:
        return self.centre - self.width / 2

    @property
    def high(self) -> float:
        return self.centre + self.width / 2


@dataclass(frozen=True)
class Channel:
    """The band that a signal occupies. `Channel.of` makes one from any carriers.

    Args:
        bandwidth: From the lowest carrier's edge to the highest's, in Hz.
        carriers: How many. Without a layout they are equally wide, and side by side.
        centre: The middle of the band in Hz: the carrier of a real passband signal.
        layout: Each carrier's offset from the centre and its width, from the lowest up.
    """

    bandwidth: float
    carriers: int = 1
    centre: float = 0.0
    layout: tuple[tuple[float, float], ...] = ()

    def __post_init__(self) -> None:
        require_positive(self.bandwidth, "The bandwidth")
        if not (isinstance(self.carriers, Integral) and 1 <= self.carriers <= 1024):
            raise UnbendError(f"The carriers must number 1 to 1024, not {self.carriers!r}.")
        if not (isinstance(self.centre, Real) and math.isfinite(self.centre)):
            raise UnbendError(f"The carrier frequency must be a number, not {self.centre!r}.")
        if self.layout:
            self._check_layout()

    @classmethod
    def of(cls, carriers: Iterable[tuple[float, float]]) -> Self:
        """The channel of these carriers, each a centre and a width in Hz."""
        try:
            each = sorted(Carrier(*map(float, pair)) for pair in carriers)
            span = Carrier.between(min(c.low for c in each), max(c.high for c in each))
        except (TypeError, ValueError) as error:
            raise UnbendError("Give each carrier as its centre and its width, in Hz.") from error
        plain = cls(span.width, len(each), span.centre)
        if np.allclose(plain.each, each, rtol=0, atol=_TOUCHING * span.width):
            return plain
        return replace(plain, layout=tuple((c.centre - span.centre, c.width) for c in each))

    @property
    def each(self) -> tuple[Carrier, ...]:
        """The carriers, from the lowest up."""
        middle = (self.carriers - 1) / 2
        even = (((n - middle) * self.spacing, self.spacing) for n in range(self.carriers))
        return tuple(Carrier(self.centre + offset, width) for offset, width in self.layout or even)

    @property
    def blocks(self) -> list[list[Carrier]]:
        """The carriers in groups, with a gap between one group and the next."""
        groups = [[self.each[0]]]
        for below, carrier in pairwise(self.each):
            if carrier.low - below.high > _RASTER * min(below.width, carrier.width):
                groups.append([])
            groups[-1].append(carrier)
        return groups

    @property
    def spans(self) -> list[Carrier]:
        """Each block as one band."""
        return [Carrier.between(block[0].low, block[-1].high) for block in self.blocks]

    @property
    def spacing(self) -> float:
        """The width of one carrier, or of the widest, in Hz."""
        return max((width for _, width in self.layout), default=self.bandwidth / self.carriers)

    @property
    def reach(self) -> float:
        """The width of the band around 0 Hz that holds all carriers: the lowest sample rate."""
        return self.bandwidth + 2 * abs(self.centre)

    def scaled(self, factor: float) -> Self:
        """The channel of the same samples, played `factor` times as fast."""
        layout = tuple((offset * factor, width * factor) for offset, width in self.layout)
        return type(self)(self.bandwidth * factor, self.carriers, self.centre * factor, layout)

    def beyond(self, frequency: Samples, is_complex: bool = True) -> Samples:
        """How far each frequency lies outside the nearest block of carriers. Negative within it."""
        frequency = frequency if is_complex else np.abs(frequency)
        return np.min([np.abs(frequency - c.centre) - c.width / 2 for c in self.spans], axis=0)

    def _check_layout(self) -> None:
        each, slack = self.each, _TOUCHING * self.bandwidth
        for carrier in each:
            require_positive(carrier.width, "A carrier's width")
        if any(a.high - b.low > _RASTER * min(a.width, b.width) for a, b in pairwise(each)):
            raise UnbendError("Two carriers overlap. Check their centres and widths.")
        span = Carrier.between(each[0].low, each[-1].high)
        whole = np.allclose(span, (self.centre, self.bandwidth), rtol=_TOUCHING, atol=slack)
        if len(each) != self.carriers or not whole:
            raise UnbendError("The layout does not fill the bandwidth. Use Channel.of(carriers).")


def as_channel(bandwidth: float | Channel, carriers: int = 1) -> Channel:
    """The channel itself, or that of so many equal carriers within a bandwidth."""
    if not isinstance(bandwidth, Channel):
        return Channel(bandwidth, carriers)
    if carriers != 1:
        raise UnbendError("A channel states its own carriers. Leave their number out.")
    return bandwidth


@dataclass(frozen=True, eq=False)
class Signal(Shown):
    """One recording or waveform in its file's units, with its sample rate in Hz if known."""

    samples: Samples
    sample_rate: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "samples", as_samples(self.samples))
        if self.sample_rate is not None:
            require_positive(self.sample_rate, "The sample rate")

    def __repr__(self) -> str:
        return f"<Signal: {_described(self.samples, self.sample_rate)}>"


@dataclass(frozen=True, eq=False)
class Capture(Shown):
    """A device's input `x` and its recorded output `y`, as they came off the bench.

    Args:
        x: What was sent.
        y: What was received. Its length, delay and scale may differ from those of `x`.
        sample_rate: Of `x`, in Hz.
        channel: The band that `x` occupies, where the files state it.
        output_rate: Of `y`, in Hz, where it differs from `sample_rate`.
    """

    x: Samples
    y: Samples
    sample_rate: float | None = None
    channel: Channel | None = None
    output_rate: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "x", as_samples(self.x, "The input"))
        object.__setattr__(self, "y", as_samples(self.y, "The output"))
        for rate in (self.sample_rate, self.output_rate):
            if rate is not None:
                require_positive(rate, "The sample rate")

    def __repr__(self) -> str:
        output = _described(self.y, self.output_rate or self.sample_rate)
        return f"<Capture: {_described(self.x, self.sample_rate)} in, {output} out>"


def _described(samples: Samples, rate: float | None) -> str:
    kind = "complex" if np.iscomplexobj(samples) else "real"
    return f"{samples.size:,} {kind} samples" + (f" at {rate / 1e6:.9g} MS/s" if rate else "")
