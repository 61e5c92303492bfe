"""The generalized memory polynomial."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from unbend.graph.expression import Complex
from unbend.models.polynomial import Monomial, Polynomial, with_signed
from unbend.models.structure import SearchSpace, Taps, Weights, lags, size


@dataclass(frozen=True)
class GMP(Polynomial):
    """Generalized memory polynomial: envelopes also lag and lead the samples that they weigh.

        y[n] = sum over l, k of  a[l,k] x[n-l] |x[n-l]|^k
             + sum over l, m, k of  b[l,m,k] x[n-l] |x[n-l-m]|^k
             + sum over l of  c[l] x[n-l]  +  sum over l of  d[l] conj(x[n-l])  +  e

    Args:
        taps: The lags l of the first two sums.
        orders: In the first sum, k runs from 0 to `orders` - 1.
        cross: The offsets m: a list, or a count for -`cross` to `cross`. 0 is left out.
        cross_orders: In the second sum, k runs from 1 to `cross_orders`.
        linear_taps: Further lags with a linear term only.
        conjugate_taps: The lags of the conjugate terms, for I/Q imbalance.
        constant: Whether there is an e.
        signed: For real samples, adds the even orders: x[n-l-m]^k beside |x[n-l-m]|^k for odd k.
    """

    family = "gmp"
    automatic = "always"
    taps: Taps = 7
    orders: int = 5
    cross: int | Sequence[int] = 1
    cross_orders: int = 2
    linear_taps: Taps = 0
    conjugate_taps: Taps = 0
    constant: bool = False
    signed: bool = False

    def __post_init__(self) -> None:
        self._set(
            taps=lags(self.taps),
            orders=size(self.orders, "orders", 16),
            cross=self._offsets,
            cross_orders=size(self.cross_orders, "cross_orders", 16),
            linear_taps=lags(self.linear_taps, "linear_taps", least=0),
            conjugate_taps=lags(self.conjugate_taps, "conjugate_taps", least=0),
        )

    @property
    def _offsets(self) -> tuple[int, ...]:
        if isinstance(self.cross, Collection):
            return tuple(filter(None, lags(self.cross, "cross", least=0)))
        reach = size(self.cross, "cross", 32, least=0)
        return (*range(-reach, 0), *range(1, reach + 1))

    def monomials(self) -> Iterator[Monomial]:
        return with_signed(self._unsigned()) if self.signed else self._unsigned()

    def _unsigned(self) -> Iterator[Monomial]:
        taps = lags(self.taps)
        for n in taps:
            yield from (Monomial(n, n, k) for k in range(self.orders))
            for m in self._offsets:
                yield from (Monomial(n, n + m, k + 1) for k in range(self.cross_orders))
        yield from (Monomial(n, n, 0) for n in lags(self.linear_taps, least=0) if n not in taps)
        yield from (Monomial(n, n, 0, True) for n in lags(self.conjugate_taps, least=0))

    def build(self, x: Complex, w: Weights) -> Complex:
        y = super().build(x, w)
        return y + w.complex("constant") if self.constant else y

    @classmethod
    def candidates(cls, space: SearchSpace) -> Iterator[Self]:
        yield cls(taps=1, orders=1, cross=0)

    def widened(self, space: SearchSpace) -> Self:
        taps = sorted({*space.within(-5, 16), *space.best_lags(8)})
        return type(self)(
            taps=taps,
            orders=9,
            cross=[m for m in range(-4, 5) if taps[0] + m >= space.window.start],
            cross_orders=3,
            linear_taps=space.window,
            conjugate_taps=space.within(-20, 20) if space.conjugates else 0,
            constant=space.phase_sensitive,
            signed=space.phase_sensitive and not space.is_complex,
        )
