"""The memory polynomial."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, Self

from unbend.errors import UnbendError
from unbend.models.polynomial import Monomial, Polynomial, with_signed
from unbend.models.structure import SearchSpace, Taps, lags, size


@dataclass(frozen=True)
class MPM(Polynomial):
    """Memory polynomial, equation 2 of the attention paper.

        y[n] = sum over l, k of  lambda[l,k] x[n-l] |x[n-l]|^(2k)

    Args:
        taps: The lags l: a count, or a list with negative lags for look-ahead.
        orders: k runs from 0 to `orders` - 1.
        powers: "all" puts k in place of 2k, which suits Doherty amplifiers.
        signed: For real samples, adds the even orders x^2, x^4, ... below the highest odd one.
    """

    family = "mpm"
    taps: Taps = 7
    orders: int = 3
    powers: Literal["even", "all"] = "even"
    signed: bool = False

    def __post_init__(self) -> None:
        self._set(taps=lags(self.taps), orders=size(self.orders, "orders", 16))
        if self.powers not in ("even", "all"):
            raise UnbendError(f'powers must be "even" or "all", not {self.powers!r}.')

    def monomials(self) -> Iterator[Monomial]:
        stride = 2 if self.powers == "even" else 1
        terms = (Monomial(n, n, stride * k) for n in lags(self.taps) for k in range(self.orders))
        return with_signed(terms) if self.signed else terms

    @classmethod
    def candidates(cls, space: SearchSpace) -> Iterator[Self]:
        signed = space.phase_sensitive and not space.is_complex
        for orders in (1, 2, 3, 4, 5, 7, 9):
            for one in (cls(1, orders, "even", signed), cls(1, orders, "all", signed))[:orders]:
                if taps := space.budget // (1 + space.is_complex) // len([*one.monomials()]):
                    yield replace(one, taps=space.best_lags(taps))
