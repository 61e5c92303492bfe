"""The attention-guided memory polynomial network."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Self

from unbend.graph.expression import Complex, Real, relu, softmax, total
from unbend.models.aompm import offset_polynomial
from unbend.models.mpm import MPM
from unbend.models.structure import SearchSpace, Structure, Taps, Weights, lags, size


@dataclass(frozen=True)
class AGMPNN(Structure):
    """A softmax mixture of amplitude-offset polynomials, equations 6 to 9 of the attention paper.

        score[m] = sum over l of  mu[m,l] max(0, |x[n-l]| + b[m])  +  nu[m]
        y[n] = sum over m of  softmax(score)[m]
               * sum over l, k of  lambda[m,l,k] x[n-l] (|x[n-l]| + b[m])^(2k)

    The paper's nu[m,l] add up to the one nu[m] stored here.

    Args:
        taps: The lags l: a count, or a list with negative lags for look-ahead.
        orders: k runs from 0 to `orders` - 1.
        experts: The number of polynomials m.
    """

    family = "agmpnn"
    taps: Taps = 7
    orders: int = 3
    experts: int = 3

    def __post_init__(self) -> None:
        self._set(
            taps=lags(self.taps),
            orders=size(self.orders, "orders", 16),
            experts=size(self.experts, "experts", 32),
        )

    def _shifted(self, x: Complex, w: Weights, m: int) -> Real:
        # The experts start spread over the amplitudes.
        return (x.envelope + w.real(f"b[{m}]", -0.6 * m / self.experts, 0.02)).delay(0)

    def attention(self, x: Complex, w: Weights) -> list[Real]:
        return self.attention_beside(x, {}, w)

    def attention_beside(self, x: Complex, sides: Mapping[str, Real], w: Weights) -> list[Real]:
        def score(m: int) -> Real:
            rectified = relu(self._shifted(x, w, m))
            centre = min(lags(self.taps), key=abs)
            slopes = (
                w.real(f"mu[{m},{lag}]", 3.0 * m * (lag == centre), 0.3) * rectified.delay(lag)
                for lag in lags(self.taps)
            )
            beside = (w.real(f"mu[{m},{name}]", 0, 0.1) * side for name, side in sides.items())
            return sum((*slopes, *beside), w.real(f"nu[{m}]", -0.3 * m, 0.05))

        return softmax([score(m) for m in range(self.experts)])

    def build(self, x: Complex, w: Weights) -> Complex:
        return self.build_beside(x, {}, w)

    def build_beside(self, x: Complex, sides: Mapping[str, Real], w: Weights) -> Complex:
        mpm = MPM(self.taps, self.orders)
        return total(
            offset_polynomial(x, self._shifted(x, w, m), mpm, w, f"expert[{m}] ") * weight
            for m, weight in enumerate(self.attention_beside(x, sides, w))
        )

    def special_case(self) -> tuple[Structure, Callable[[str], list[str]]]:
        experts = range(self.experts)
        return MPM(self.taps, self.orders), lambda name: [f"expert[{m}] {name}" for m in experts]

    @classmethod
    def candidates(cls, space: SearchSpace) -> Iterator[Self]:
        for orders, experts in ((2, 2), (3, 2), (2, 3), (3, 3), (1, 3), (2, 4)):
            taps = (space.budget // experts - 2) // (orders * (1 + space.is_complex) + 1)
            if taps > 0:
                yield cls(space.best_lags(taps), orders, experts)
