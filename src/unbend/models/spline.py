"""Tables over the envelope, which follow a kink that no polynomial can."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from unbend.models.gmp import GMP
from unbend.models.polynomial import Monomial
from unbend.models.structure import SearchSpace, Taps, lags, size


@dataclass(frozen=True)
class Spline(GMP):
    """A generalized memory polynomial whose gains are splines of the envelope.

        y[n] = GMP(x)[n]
             + sum over l, j of  s[l,j] x[n-l] max(0, |x[n-l]| - j / knots)^degree
             + sum over l, m, j of  t[l,m,j] x[n-l] max(0, |x[n-l-m]| - j / cross_knots)^degree
             + sum over m, k of  e[m,k] x[n] |x[n-m]|^k

    Each pair of lags is one look-up table in hardware. Arguments not listed are those of `GMP`.

    Args:
        knots: The equal segments of each table in the first sum. j runs from 1 to `knots` - 1.
        cross_knots: The same in the second sum.
        degree: 1 joins straight pieces, and 2 parabolas.
        envelope_taps: Further lags m of the envelope, for a supply that sags. k is 1 or 2.
    """

    family = "spline"
    taps: Taps = (-1, 0, 1)
    orders: int = 3
    cross: int | tuple[int, ...] = 0
    knots: int = 8
    cross_knots: int = 1
    degree: int = 2
    envelope_taps: Taps = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(
            knots=size(self.knots, "knots", 64),
            cross_knots=size(self.cross_knots, "cross_knots", 64),
            degree=size(self.degree, "degree", 3),
            envelope_taps=lags(self.envelope_taps, "envelope_taps", least=0),
        )

    def monomials(self) -> Iterator[Monomial]:
        tables = [(0, self.knots), *((m, self.cross_knots) for m in self._offsets)]
        pieces = (
            Monomial(n, n + m, self.degree, knot=j / count)
            for n in lags(self.taps)
            for m, count in tables
            for j in range(1, count)
        )
        sag = (Monomial(0, m, k) for m in lags(self.envelope_taps, least=0) for k in (1, 2))
        return iter(dict.fromkeys([*super().monomials(), *pieces, *sag]))

    def widened(self, space: SearchSpace) -> Self:
        wide, taps = super().widened(space), sorted({*space.within(-3, 4), *space.best_lags(4)})
        return replace(
            wide,
            taps=taps,
            orders=3,
            cross=tuple(m for m in (-2, -1, 1, 2) if taps[0] + m >= space.window.start),
            cross_orders=2,
            knots=20,
            cross_knots=5,
            envelope_taps=[m for m in (3, 4, 6, 8, 12) if m in space.window],
        )
