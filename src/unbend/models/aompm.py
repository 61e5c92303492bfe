"""The amplitude-offset memory polynomial."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

from unbend.graph.expression import Complex, Real, powers, total
from unbend.models.mpm import MPM
from unbend.models.structure import SearchSpace, Structure, Taps, Weights, lags, size


def offset_polynomial(x: Complex, shifted: Real, mpm: MPM, w: Weights, prefix: str) -> Complex:
    """`mpm` with `shifted` = |x| + b in place of |x|. Coefficients are named after its terms."""
    basis = [x * power for power in powers(shifted * shifted, mpm.orders)]
    return total(
        w.complex(prefix + term.name) * basis[term.power // 2].delay(term.lag)
        for term in mpm.monomials()
    )


@dataclass(frozen=True)
class AOMPM(Structure):
    """Amplitude-offset memory polynomial, equation 5 of the attention paper.

        y[n] = sum over l, k of  lambda[l,k] x[n-l] (|x[n-l]| + b)^(2k)

    Args:
        taps: The lags l: a count, or a list with negative lags for look-ahead.
        orders: k runs from 0 to `orders` - 1.
    """

    family = "aompm"
    taps: Taps = 7
    orders: int = 3

    def __post_init__(self) -> None:
        self._set(taps=lags(self.taps), orders=size(self.orders, "orders", 16))

    def build(self, x: Complex, w: Weights) -> Complex:
        shifted = x.envelope + w.real("b", -0.1, 0.1)
        return offset_polynomial(x, shifted, MPM(self.taps, self.orders), w, "")

    def special_case(self) -> tuple[Structure, Callable[[str], list[str]]]:
        return MPM(self.taps, self.orders), lambda name: [name]

    @classmethod
    def candidates(cls, space: SearchSpace) -> Iterator[Self]:
        for orders in (2, 3, 4, 5):
            if taps := (space.budget - 1) // (orders * (1 + space.is_complex)):
                yield cls(space.best_lags(taps), orders)
