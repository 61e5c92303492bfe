"""One port of an amplifier: an input filter, a nonlinearity with memory, and an output filter.

    u = H (x + what mixes into it),    z = sum over the terms of  table(|u|) * signal,    y = G z

Two filters around one curve are the model's mean. A Doherty departs from that, since its matching
changes with the drive. Its memory is short beside the envelope's changes, though, so the departure
is a series in the envelope's derivatives. Unlike free lags, that series still holds for the wider
drive that a predistorter sends.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import fft

from unbend.measure.blocks import limited
from unbend.measure.loops import filtered, passed, response
from unbend.signals import Samples

_KNOTS = 28
"""On the static curve. Rounding a Doherty's knee between two of them leaves about -70 dB."""
_MATCHING_KNOTS, _SMOOTH_KNOTS = 10, 6
"""The matching turns at a Doherty's knee as the curve does. States and bands act more smoothly."""
_MATCH_CORNERS, _MATCHING_CORNERS = (np.inf, 4.0, 2.5), (4.0, 4.0)
"""In widths from the centre, where each derivative in H and in the terms levels off. The first in
H does not, since a delay goes on across all frequencies."""
_ENVELOPE_LAGS, _TIME_CONSTANTS = (-2, -1, 1, 2, 3, 5), (3, 8, 20)
"""Of a supply that sags and rings, in samples."""
CROSSTALK_LAGS = (-1, 0, 1)


@dataclass(frozen=True, eq=False)
class Band:
    """The wanted signal's centre and width in cycles per sample, and its share at each line.

    Args:
        has_few_lines: Whether it is a few tones, which leave most of an amplifier's memory open.
        is_probed: Whether a capture has noise around it, and so shows H there.
    """

    centre: float
    width: float
    sent: Samples
    has_few_lines: bool
    is_probed: bool

    @property
    def outside(self) -> Samples:
        """True at the lines that the wanted signal leaves empty."""
        return self.sent < 1e-3 * self.sent.max()

    def away(self, size: int) -> Samples:
        """Each spectral line's offset from the centre, in widths."""
        return (fft.fftfreq(size) - self.centre) / self.width


class Surroundings(NamedTuple):
    """What acts on a port besides its own drive, each with a row for every source.

    Args:
        states: The levels of long-term memory.
        bands: The drives of the other bands in the same amplifier.
        drives: Those of the neighbouring antennas.
    """

    states: Samples
    bands: Samples
    drives: Samples


class Term(NamedTuple):
    """(A weighted sum of the real `shapes`) * `signal`. Its kind is the name's first word."""

    name: str
    shapes: Samples
    signal: Samples


@lru_cache(maxsize=32)
def derivatives(band: Band, size: int, corners: tuple[float, ...]) -> Samples:
    """The responses of the first few, each of which levels off at its corner."""
    away = band.away(size)
    rows = [
        1j ** (n % 2) * away**n / (1 + (away / corner) ** 2) ** ((n + 1) // 2)
        for n, corner in enumerate(corners, 1)
    ]
    return np.array(rows * passed((-0.5, 0.5), size), np.complex64)


@lru_cache(maxsize=8)
def _averages(size: int) -> Samples:
    """The responses of one-pole averages."""
    pole = np.exp(-1 / np.array(_TIME_CONSTANTS))[:, None]
    return (1 - pole) / (1 - pole * np.exp(-2j * np.pi * fft.fftfreq(size)))


def _spline(r: Samples, knots: int, degree: int, is_complex: bool) -> Samples:
    """The powers of `r` and a spline's pieces, for each polarity if `r` is a real sample."""
    at = (np.arange(1, knots) / knots).astype(r.dtype).reshape(-1, *[1] * r.ndim)
    pieces = r - at if is_complex else np.concatenate([-r - at[::-2], r - at[::2]])
    pieces = np.maximum(pieces, 0, out=pieces) ** degree
    return np.concatenate([[r**power for power in range(degree + 1)], pieces])


def curve_size(is_complex: bool) -> int:
    """The number of the static curve's weights."""
    return len(_spline(np.zeros(1), _KNOTS, 2, is_complex))


def _table(weights: Samples, shapes: Samples) -> Samples:
    if not np.iscomplexobj(weights):
        return np.tensordot(weights.astype(shapes.dtype), shapes, 1)
    parts = weights.astype(np.complex64).view(np.float32).reshape(-1, 2)
    return np.tensordot(shapes, parts, (0, 0)).view(np.complex64)[..., 0]


@dataclass(frozen=True, eq=False)
class Filter:
    """1 at the lag `main`, plus other taps, each less what it adds to the mean gain in the band."""

    main: int
    lags: Samples
    in_band: Samples

    def response(self, taps: Samples, size: int) -> Samples:
        lags = self.main + np.r_[0, self.lags]
        return response(lags, np.r_[1 - self.in_band @ taps, taps], size)

    def tapped(self, x: Samples) -> Samples:
        """A row for each tap, of what it adds to the output."""
        main = np.roll(x, self.main, -1)
        pairs = zip(self.lags, self.in_band.astype(x.dtype), strict=True)
        return np.array([np.roll(main, lag, -1) - share * main for lag, share in pairs])


@dataclass(frozen=True, eq=False)
class Path:
    """A port, in units in which its drive peaks at about 1 and its mean gain is 1.

    Args:
        weights: Of each term and filter by name. Those that are absent are zero.
        top: The highest |u| that was seen. Beyond it the output is held.
        bottom: The lowest. Below it the gain is held.
        observed: The band that the receiver passed, in cycles per sample, if it was too narrow.
            Beyond it G shows the receiver, and the amplifier is taken as flat.
    """

    band: Band
    ahead: Filter
    behind: Filter
    weights: Mapping[str, Samples]
    top: float
    bottom: float
    observed: tuple[float, float] | None

    def inner(self, x: Samples, around: Surroundings) -> Samples:
        """u"""
        mixed = self.weighted(self.mixed_in(x, around))
        return filtered(x + mixed, self.input_response(x.shape[-1]))

    def mixed_in(self, x: Samples, around: Surroundings) -> Iterator[tuple[str, Samples]]:
        """The modulator's image and carrier leakage, and the crosstalk from other antennas."""
        if "modulator" in self.weights:
            yield "modulator", np.array([x.conj(), np.ones_like(x)])
        if len(around.drives):
            yield "crosstalk ahead", at_crosstalk_lags(around.drives)

    def weighted(self, groups: Iterable[tuple[str, Samples]]) -> Samples | int:
        """The sum of the named rows, each times its weight."""
        return sum(
            np.tensordot(weights.astype(rows.dtype), rows[: len(weights)], 1)
            for name, rows in groups
            if (weights := self.weights.get(name)) is not None
        )

    def bent(self, u: Samples, around: Surroundings) -> Samples:
        """z"""
        return self.summed(self.terms(u, around), u)

    def terms(self, u: Samples, around: Surroundings, with_memory: bool = True) -> Iterator[Term]:
        """The static curve, what the surroundings do to it, and the memory that no filter has."""
        u, is_complex, size = limited(u, self.top), np.iscomplexobj(u), u.shape[-1]
        r = (np.maximum(np.abs(u), np.float32(self.bottom)) if is_complex else u) / np.float32(
            self.top
        )
        yield Term("curve", _spline(r, _KNOTS, 2, is_complex), u)
        if not (with_memory or len(around.states) or len(around.bands)):
            return
        power, first, second = r * r, *derivatives(self.band, size, _MATCHING_CORNERS)
        coarse, smooth = np.array([r**0, r, power]), _spline(r, _SMOOTH_KNOTS, 2, is_complex)
        for n, state in enumerate(around.states):
            yield Term(f"state {n}", smooth, u * state)
            yield Term(f"state {n} squared", coarse, u * state * state)
        for n, other in enumerate(around.bands):
            load = np.abs(other) ** 2
            yield from (Term(f"band {n} {k}", smooth, u * load**k) for k in (1, 2, 3))
            for m, third in enumerate(around.bands[:n]):
                yield Term(f"band {n} with {m}", smooth, u * load * np.abs(third) ** 2)
            # The other band has a matching network of its own.
            for k, turned in enumerate(other.conj() * filtered(other, h) for h in (first, second)):
                for name, part in {"re": turned.real, "im": turned.imag}.items():
                    yield Term(f"band {n} {name} {k}", np.array([r**0, power, load]), u * part)
        if not with_memory:
            return
        for lag in _ENVELOPE_LAGS:
            yield Term(f"supply memory {lag}", coarse, u * (np.roll(power, lag, -1) - power))
        for n, average in enumerate(_averages(size)):
            yield Term(f"supply memory mean {n}", coarse, u * (filtered(power, average) - power))
        # The derivatives are taken along u and across it, and up to the second order.
        phase = u / np.maximum(np.abs(u), np.float32(1e-12))
        slope, bend = (filtered(u, h) * phase.conj() for h in (first, second))
        series = [slope, bend, slope.real**2]
        if is_complex:
            series += [slope.conj(), bend.conj(), slope.imag**2, slope.real * slope.imag]
        fine = _spline(r, _MATCHING_KNOTS, 1, is_complex)[1:]
        yield from (Term(f"matching memory {n}", fine, phase * v) for n, v in enumerate(series))

    def slopes(self, u: Samples, around: Surroundings) -> tuple[Samples, Samples]:
        """The a and b of dz = a du + b conj(du), for slow changes. For real samples b is 0."""
        step = np.float32(0.004 * self.top)  # small beside a knot, and large beside rounding
        r, phase = np.clip(np.abs(u), step, self.top - step), np.sign(u) + (u == 0)
        below, above = (
            self.summed(self.terms(v * phase, around, False), u) * phase.conj()
            for v in (r - step, r + step)
        )
        radial, gain = (above - below) / (2 * step), (above + below) / (2 * r)
        if not np.iscomplexobj(u):
            return radial, np.zeros_like(u)
        return (radial + gain) / 2, (radial - gain) / 2 * phase**2

    def input_response(self, size: int) -> Samples:
        """H"""
        return self.ahead.response(self.weights["input"], size) + self.matched(size) - 1

    def matched(self, size: int) -> Samples:
        """The smooth part of H, within 8.7 dB of its mean gain.

        The series is that of its logarithm. One of H itself would have nulls outside the band.
        """
        series = self.weights["match"].astype(np.complex64) @ self.match(size)
        return np.exp(np.tanh(series.real) + 1j * series.imag)

    def match(self, size: int) -> Samples:
        """The slope, the bend and the twist of H. As its taps do, they keep its mean gain."""
        sent = self.band.sent
        means = derivatives(self.band, len(sent), _MATCH_CORNERS) @ sent.astype(np.float32)
        return derivatives(self.band, size, _MATCH_CORNERS) - means[:, None]

    def recorded_response(self, size: int) -> Samples:
        """G, with the receiver's filter in it."""
        return self.behind.response(self.weights["output"], size)

    def output_response(self, size: int) -> Samples:
        """G of the amplifier alone."""
        recorded = self.recorded_response(size)
        if self.observed is None:
            return recorded
        share, flat = passed(self.observed, size), self.behind.response(0 * self.behind.lags, size)
        return share * recorded + (1 - share) * flat * np.sign(np.vdot(flat, share * recorded))

    def summed(self, terms: Iterable[Term], like: Samples) -> Samples:
        """The terms, each under its table."""
        known = (term for term in terms if term.name in self.weights)
        tables = (_table(self.weights[term.name], term.shapes) * term.signal for term in known)
        return sum(tables, np.zeros_like(like))


def at_crosstalk_lags(rows: Samples) -> Samples:
    return np.concatenate([np.roll(rows, lag, -1) for lag in CROSSTALK_LAGS])
