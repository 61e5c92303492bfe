"""Samples together with their physical metadata."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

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


@dataclass(frozen=True)
class Channel:
    """The band that a signal occupies.

    Args:
        bandwidth: Total width of all carriers, in Hz.
        carriers: Number of equally wide carriers side by side.
        centre: The middle of the band in Hz: the carrier of a real passband signal.
    """

    bandwidth: float
    carriers: int = 1
    centre: float = 0.0

    def __post_init__(self) -> None:
        require_positive(self.bandwidth, "The bandwidth")
        if not (isinstance(self.carriers, Integral) and 1 <= self.carriers <= 1024):
            raise UnbendError(f"The carriers must number 1 to 1024, not {self.carriers!r}.")
        if not (isinstance(self.centre, Real) and math.isfinite(self.centre)):
            raise UnbendError(f"The carrier frequency must be a number, not {self.centre!r}.")

    @property
    def spacing(self) -> float:
        """The width of one carrier, in Hz."""
        return self.bandwidth / self.carriers

    def offset(self, frequency: Samples, is_complex: bool) -> Samples:
        """How far each frequency lies from the centre. A real signal has the band's mirror too."""
        return np.abs((frequency if is_complex else np.abs(frequency)) - self.centre)


@dataclass(frozen=True, eq=False)
class Signal:
    """One recording or waveform in its file's units, with its sample rate in Hz if known."""

    samples: Samples
    sample_rate: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "samples", as_samples(self.samples))
        if self.sample_rate is not None:
            require_positive(self.sample_rate, "The sample rate")


@dataclass(frozen=True, eq=False)
class Capture:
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
