"""A small memory polynomial, which keeps the device's own response out of the estimates."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy import fft

from unbend.captures.sync.stimulus import Stimulus
from unbend.signals import Samples

FLOOR = 1e-11
"""The smallest part of the power that the normal equations can tell from nothing."""


@dataclass(frozen=True)
class Term:
    """x[n - lag] e[n - lag - cross]^power, where e is the envelope, or x itself if x is real."""

    lag: int
    power: int = 0
    cross: int = 0


TERMS = (
    *(Term(lag) for lag in range(-6, 11)),
    *(Term(lag, power) for lag in range(-2, 4) for power in (1, 2)),
    *(Term(0, power) for power in (3, 4, 5, 6)),
    *(Term(0, 2, cross) for cross in (-2, -1, 1, 2)),
)
FARTHEST = 48
ECHOES = tuple(Term(lag) for lag in range(-FARTHEST, FARTHEST + 1) if Term(lag) not in TERMS)


def memoryless(term: Term) -> bool:
    return term.lag == term.cross == 0


def every(term: Term) -> bool:
    return True


@dataclass(frozen=True, eq=False)
class Regression:
    """Least squares on excerpts of the input. Its methods take the output's excerpts, in rows."""

    terms: tuple[Term, ...]
    basis: Samples
    gram: Samples
    _constants: dict[Callable[[Term], bool], Samples] = field(default_factory=dict)

    @classmethod
    def on(
        cls, x: Stimulus, starts: Samples, length: int, terms: tuple[Term, ...] = TERMS
    ) -> "Regression":
        flat = term_values(x, starts, length, terms, x.mean if is_biased(x) else 0)
        parts = np.array_split(flat, 1 + flat.shape[1] // 4096, axis=1)
        return cls(terms, flat, np.sum([part.conj() @ part.T for part in parts], axis=0))

    def predict(self, rows: Samples, using: Callable[[Term], bool] = every) -> Samples:
        """The part of `rows` that the chosen terms explain."""
        chosen = np.flatnonzero([using(term) for term in self.terms])
        gram = self.gram[np.ix_(chosen, chosen)]
        gram = gram + np.diag(1e-12 * gram.diagonal() + 1e-30)
        correlations = (self.basis @ rows.reshape(-1).conj()).conj()
        weights = np.zeros_like(correlations)
        weights[chosen] = np.linalg.solve(gram, correlations[chosen])
        return (weights @ self.basis).reshape(rows.shape)

    def residual(self, rows: Samples, using: Callable[[Term], bool] = every) -> Samples:
        """What the chosen terms and a constant leave."""
        if using not in self._constants:
            ones = np.ones(rows.size, self.basis.dtype)
            self._constants[using] = ones - self.predict(ones, using)
        left = rows - self.predict(rows, using)
        constant = self._constants[using].reshape(rows.shape)
        return left - constant * np.vdot(constant, left) / (np.vdot(constant, constant).real + 1e-9)

    def unexplained(self, rows: Samples, using: Callable[[Term], bool] = every) -> float:
        """The part of the power that the chosen terms and a constant leave."""
        free, left = rows.size - sum(map(using, self.terms)), self.residual(rows, using)
        return max(FLOOR, float(np.vdot(left, left).real / free / (rows.var() or 1)))


def term_values(
    x: Stimulus, starts: Samples, length: int, terms: tuple[Term, ...], bias: complex = 0
) -> Samples:
    """One row for each term, in which the excerpts follow each other."""
    pad = max(abs(term.lag) + abs(term.cross) for term in terms)
    sent = x.excerpts(starts - pad, length + 2 * pad) - bias
    sent /= abs(sent).max() or 1
    envelope = abs(sent) if np.iscomplexobj(sent) else sent
    powers = [np.ones_like(envelope)]
    for _ in range(max(term.power for term in terms)):
        powers.append(powers[-1] * envelope)
    basis = np.empty((len(terms), len(starts), length), sent.dtype)
    for row, term in zip(basis, terms, strict=True):
        here, there = pad - term.lag, pad - term.lag - term.cross
        factor = powers[term.power][:, there : there + length]
        np.multiply(sent[:, here : here + length], factor, out=row)
    return basis.reshape(len(terms), -1)


def is_biased(x: Stimulus) -> bool:
    """Whether a real input swings about a bias, so that its response to zero is unknown."""
    return not np.iscomplexobj(x.samples) and abs(x.mean) ** 2 > x.power


def timing_errors(predicted: Samples, left: Samples) -> tuple[Samples, Samples, Samples]:
    """For each row the delay, phase in cycles and weight that best account for what is `left`."""
    # Mirroring each row joins its ends, so that the spectral derivative does not ring.
    length = predicted.shape[1]
    lines = fft.fft(np.hstack([predicted, predicted[:, ::-1]]))
    slope = fft.ifft(lines * (2j * np.pi * fft.fftfreq(2 * length)))[:, :length]
    slope[:, [0, -1]] = 0

    def along(direction: Samples, values: Samples) -> tuple[Samples, Samples]:
        energy = np.vecdot(direction, direction).real
        energy = energy + 1e-9 * energy.mean() + 1e-300
        return np.vecdot(direction, values) / energy, energy

    # An off-centre signal turns as it is delayed, so the two are solved for together.
    turn = along(predicted, slope)[0]
    advance, weights = along(slope - turn[:, None] * predicted, left)
    phases = (along(predicted, left)[0] - advance.real * turn).imag / (2 * np.pi)
    return -advance.real, phases, weights
