"""A device as an input filter, a nonlinearity with weak memory, and an output filter.

    u = H x,    z = sum over the branches of  table(|u|) * companion(u),    y = gain G z

A predistorter sends its corrections outside the band that the capture shows. A model with many
free terms answers such a drive with anything at all. This one answers as an amplifier does, since
all that it does outside the band follows from two filters and one curve.

Signals are loops along their last axis.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import fft

from unbend.measure.blocks import limited
from unbend.signals import Samples

_KNOTS = 28
"""On the static curve. Rounding a Doherty's knee between two of them leaves about -70 dB."""
_ENVELOPE_LAGS, _TIME_CONSTANTS = (-2, -1, 1, 2, 3, 5), (3, 8, 20)
_SAMPLE_LAGS, _DISTORTION_LAGS = (-2, -1, 1, 2, 4), (-2, -1, 1, 2, 3, 5)


class Branch(NamedTuple):
    """(A weighted sum of the real `shapes`) * `companion`, delayed by `lag`."""

    kind: str
    shapes: Samples
    companion: Samples
    lag: int = 0


def filtered(x: Samples, response: Samples) -> Samples:
    """Through a response that is given at each spectral line. A real signal stays real."""
    lines = fft.fft(x)
    lines *= response
    y = fft.ifft(lines, overwrite_x=True)
    return y if np.iscomplexobj(x) else y.real


def passed(observed: tuple[float, float], size: int) -> Samples:
    """1 at the lines that a receiver passes well, and 0 from just inside its edges on.

    Fading over a fifth of the way to each edge keeps the response short.
    """
    frequency, (low, high) = fft.fftfreq(size), observed
    inside = np.minimum(frequency - low, high - frequency) / ((high - low) / 10)
    return np.sin(np.pi / 2 * inside.clip(0, 1)) ** 2


def response(lags: Samples, taps: Samples, size: int) -> Samples:
    impulse = np.zeros(size, np.complex128)
    np.add.at(impulse, lags % size, taps)
    return fft.fft(impulse)


@lru_cache(maxsize=8)
def _averages(size: int) -> Samples:
    """The responses of one-pole averages."""
    pole = np.exp(-1 / np.array(_TIME_CONSTANTS))[:, None]
    return (1 - pole) / (1 - pole * np.exp(-2j * np.pi * fft.fftfreq(size)))


def curve_shapes(r: Samples, is_complex: bool) -> Samples:
    """1, r, r² and a quadratic spline's pieces, for each polarity if `r` is a real sample."""
    knots = (np.arange(1, _KNOTS) / _KNOTS).astype(r.dtype).reshape(-1, *[1] * r.ndim)
    pieces = r - knots if is_complex else np.concatenate([-r - knots[::-2], r - knots[::2]])
    pieces = np.square(np.maximum(pieces, 0, out=pieces), out=pieces)
    return np.concatenate([[np.ones_like(r), r, r * r], pieces])


@dataclass(frozen=True, eq=False)
class Device:
    """The filters' taps and the tables' weights. Both filters have a mean gain of 1 in the band.

    Args:
        top: The highest |u| that was seen. Beyond it the output is held.
        image: With `leakage`, the transmitter's I/Q impairments, which come before H.
        observed: The band that the receiver passed, in cycles per sample, if it was too narrow.
            Beyond it G shows the receiver, and the device is taken as flat.
    """

    input_lags: Samples
    input_taps: Samples
    weights: Samples
    output_lags: Samples
    output_taps: Samples
    top: float = 1.0
    gain: float = 1.0
    image: complex = 0.0
    leakage: complex = 0.0
    observed: tuple[float, float] | None = None

    def __call__(self, x: Samples) -> Samples:
        """The device's whole output for a drive."""
        z = self.bent(self.inner(x))
        return filtered(z, self.gain * self.output_response(x.shape[-1]))

    def inner(self, x: Samples) -> Samples:
        """u"""
        x = x.astype(np.complex64 if np.iscomplexobj(self.weights) else np.float32, copy=False)
        x = x + self.image * x.conj() + self.leakage if self.image or self.leakage else x
        return filtered(x, self.input_response(x.shape[-1]))

    def bent(self, u: Samples) -> Samples:
        """z"""
        z, first = np.zeros_like(u), 0
        for _, shapes, companion, lag in self.branches(u):
            own = self.weights[first : (first := first + len(shapes))]
            z += np.roll(_table(own, shapes) * companion, lag, axis=-1)
        return z

    def branches(self, u: Samples) -> Iterator[Branch]:
        """The static curve, and then the memory that the two filters cannot express."""
        u, is_complex = limited(u, self.top), np.iscomplexobj(u)
        r = (np.abs(u) if is_complex else u) / np.float32(self.top)
        yield Branch("curve", curve_shapes(r, is_complex), u)
        power = r * r
        coarse = np.array([np.ones_like(r), r, power, power * r])  # memory is too weak to show more
        # The supply and the bias follow the envelope, but late.
        for lag in _ENVELOPE_LAGS:
            yield Branch("envelope", coarse[:-1], u * (np.roll(power, lag, axis=-1) - power))
        for average in _averages(u.shape[-1]):
            yield Branch("envelope", coarse[:-1], u * (filtered(power, average) - power))
        # The matching networks' response changes with the drive.
        for lag in _SAMPLE_LAGS:
            yield Branch("matching", coarse[1:-1], np.roll(u, lag, axis=-1) - u)
        # Each order of distortion may have a filter of its own, as in a memory polynomial.
        for lag in _DISTORTION_LAGS:
            yield Branch("orders", coarse[1:], u, lag)

    def derivatives(self, u: Samples) -> tuple[Samples, Samples]:
        """The a and b of dz = a du + b conj(du), by the static curve. For real samples b is 0."""
        is_complex = np.iscomplexobj(u)
        grid = np.linspace(0 if is_complex else -1, 1, 513)
        shapes = curve_shapes(grid, is_complex)
        gain = _table(self.weights[: len(shapes)], shapes)
        radial = np.gradient(gain * grid, grid)
        r = (np.abs(u) if is_complex else u) / self.top
        index = ((r.clip(-1, 1) - grid[0]) / (grid[1] - grid[0]) + 0.5).astype(int)
        radial, gain = radial.astype(u.dtype)[index], gain.astype(u.dtype)[index]
        if not is_complex:
            return radial, np.zeros_like(u)
        return (radial + gain) / 2, (radial - gain) / 2 * np.sign(u) ** 2

    def input_response(self, size: int) -> Samples:
        return response(self.input_lags, self.input_taps, size)

    def recorded_response(self, size: int) -> Samples:
        """G, with the receiver's filter in it."""
        return response(self.output_lags, self.output_taps, size)

    def output_response(self, size: int) -> Samples:
        """G of the device alone."""
        recorded = self.recorded_response(size)
        if self.observed is None:
            return recorded
        frequency, share = fft.fftfreq(size), passed(self.observed, size)
        delay = np.exp(-2j * np.pi * frequency * self.output_lags[abs(self.output_taps).argmax()])
        return share * recorded + (1 - share) * delay * np.sign(np.vdot(delay, share * recorded))


def _table(weights: Samples, shapes: Samples) -> Samples:
    parts = np.array([weights.real, weights.imag], shapes.dtype)
    real, imaginary = np.tensordot(parts, shapes, 1)
    return real + 1j * imaginary if np.iscomplexobj(weights) else real
