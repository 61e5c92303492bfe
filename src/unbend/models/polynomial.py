"""What the memory polynomials share: a weighted sum of terms x[n-l] |x[n-m]|^k."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from unbend.graph.expression import ONE, Complex, Real, total
from unbend.models.structure import Structure, Weights


class Monomial(NamedTuple):
    """x[n - lag] * |x[n - envelope_lag]| ** power, or the conjugate of that."""

    lag: int
    envelope_lag: int
    power: int
    conjugate: bool = False

    @property
    def name(self) -> str:
        """The term as text, which also names its coefficient."""
        sample = f"x{'*' * self.conjugate}[{self.lag}]"
        return f"{sample}|x[{self.envelope_lag}]|^{self.power}" if self.power else sample


@dataclass(frozen=True)
class Polynomial(Structure):
    """A family that is linear in its coefficients, one for each monomial."""

    @abstractmethod
    def monomials(self) -> Iterator[Monomial]: ...

    def build(self, x: Complex, w: Weights) -> Complex:
        @cache
        def envelope(power: int) -> Real:
            return (ONE, x.envelope, x.power)[power] if power < 3 else envelope(power - 2) * x.power

        # A term is formed once and then delayed to each of its lags.
        @cache
        def basis(offset: int, power: int, conjugate: bool) -> Complex:
            return (x.conjugate if conjugate else x) * envelope(power).delay(offset)

        return total(
            w.complex(m.name) * basis(m.envelope_lag - m.lag, m.power, m.conjugate).delay(m.lag)
            for m in self.monomials()
        )
