"""The generalized memory polynomial."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from unbend.graph.expression import Complex
from unbend.models.polynomial import Monomial, Polynomial
from unbend.models.structure import Survey, Taps, Weights, lags, size


@dataclass(frozen=True)
class GMP(Polynomial):
    """Generalized memory polynomial: envelopes also lag and lead the samples that they weigh.

        y[n] = sum over l, k of  a[l,k] x[n-l] |x[n-l]|^k
             + sum over l, m, k of  b[l,m,k] x[n-l] |x[n-l-m]|^k
             + sum over l of  c[l] x[n-l]  +  sum over l of  d[l] conj(x[n-l])  +  e

    Args:
        taps: The lags l of the first two sums.
        orders: In the first sum, k runs from 0 to `orders` - 1.
        cross: m runs from -`cross` to `cross`, without 0.
        cross_orders: In the second sum, k runs from 1 to `cross_orders`.
        linear_taps: Further lags with a linear term only.
        conjugate_taps: The lags of the conjugate terms, for I/Q imbalance.
        constant: Whether there is an e.
    """

    family = "gmp"
    sparse = True
    taps: Taps = 7
    orders: int = 5
    cross: int = 1
    cross_orders: int = 2
    linear_taps: Taps = 0
    conjugate_taps: Taps = 0
    constant: bool = False

    def __post_init__(self) -> None:
        self._set(
            taps=lags(self.taps),
            orders=size(self.orders, "orders", 16),
            cross=size(self.cross, "cross", 32, least=0),
            cross_orders=size(self.cross_orders, "cross_orders", 16),
            linear_taps=lags(self.linear_taps, "linear_taps", least=0),
            conjugate_taps=lags(self.conjugate_taps, "conjugate_taps", least=0),
        )

    def monomials(self) -> Iterator[Monomial]:
        taps = lags(self.taps)
        for n in taps:
            yield from (Monomial(n, n, k) for k in range(self.orders))
            for m in range(-self.cross, self.cross + 1):
                yield from (Monomial(n, n + m, k + 1) for k in range(self.cross_orders) if m)
        yield from (Monomial(n, n, 0) for n in lags(self.linear_taps, least=0) if n not in taps)
        yield from (Monomial(n, n, 0, True) for n in lags(self.conjugate_taps, least=0))

    def build(self, x: Complex, w: Weights) -> Complex:
        y = super().build(x, w)
        return y + w.complex("constant") if self.constant else y

    @classmethod
    def candidates(cls, survey: Survey) -> Iterator[Self]:
        window = survey.window
        yield cls(
            taps=[lag for lag in window if -6 <= lag <= 20],
            orders=9,
            cross=4 if len(window) > 1 else 0,
            cross_orders=3,
            linear_taps=window,
            conjugate_taps=[lag for lag in window if abs(lag) <= 16 and survey.is_complex],
            constant=True,
        )
