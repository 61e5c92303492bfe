"""What the memory polynomials share: a weighted sum of terms x[n-l] f(x[n-m])."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

from unbend.graph.expression import ONE, Complex, Real, constant, relu, total
from unbend.models.structure import Structure, Weights


class Monomial(NamedTuple):
    """x[n - lag] * |x[n - envelope_lag]| ** power, or the conjugate of that.

    With a `knot`, only what the envelope has above it is raised to the power. A `signed` term, for
    real samples, raises the sample itself to an odd power, which gives even-order distortion.
    """

    lag: int
    envelope_lag: int
    power: int
    conjugate: bool = False
    knot: float = 0.0
    signed: bool = False

    @property
    def name(self) -> str:
        """The term as text, which also names its coefficient."""
        sample = f"x{'*' * self.conjugate}[{self.lag}]"
        base = f"x[{self.envelope_lag}]" if self.signed else f"|x[{self.envelope_lag}]|"
        base = f"({base}-{self.knot:.4g})+" if self.knot else base
        return f"{sample}{base}^{self.power}" if self.power else sample


def with_signed(terms: Iterable[Monomial]) -> Iterator[Monomial]:
    """`terms`, and for each plain power a signed one: the same if odd, and else the one below."""
    plain = list(terms)
    yield from plain
    bent = (term for term in plain if term.power and not (term.knot or term.conjugate))
    yield from dict.fromkeys(m._replace(power=(m.power - 1) | 1, signed=True) for m in bent)


@dataclass(frozen=True)
class Polynomial(Structure):
    """A family that is linear in its coefficients, one for each monomial."""

    @abstractmethod
    def monomials(self) -> Iterator[Monomial]: ...

    def build(self, x: Complex, w: Weights) -> Complex:
        @cache
        def envelope(power: int) -> Real:
            return (ONE, x.envelope, x.power)[power] if power < 3 else envelope(power - 2) * x.power

        @cache
        def shape(power: int, knot: float, signed: bool) -> Real:
            if signed:
                return x.re * envelope(power - 1)
            if not knot:
                return envelope(power)
            if power == 1:
                return relu(x.envelope - constant(knot))
            return shape(power - 1, knot, False) * shape(1, knot, False)

        # A term is formed once and then delayed to each of its lags.
        @cache
        def basis(m: Monomial) -> Complex:
            gain = shape(m.power, m.knot, m.signed).delay(m.envelope_lag)
            return (x.conjugate if m.conjugate else x) * gain

        # A search keeps a few of a thousand terms, and the others need not be formed.
        weights = ((w.complex(name), m) for name, m in self._named)
        return total(
            weight * basis(m._replace(lag=0, envelope_lag=m.envelope_lag - m.lag)).delay(m.lag)
            for weight, m in weights
            if weight.re or weight.im
        )

    @cached_property
    def _named(self) -> list[tuple[str, Monomial]]:
        return [(m.name, m) for m in self.monomials()]
