"""A cascade of small corrections, for a curve that turns over."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from unbend.graph.expression import Complex, Real, total
from unbend.models.layers import tanh_layers
from unbend.models.structure import SearchSpace, Structure, Weights, size

_FIRST_BAND = 0.3
"""The filters start as low-passes of this width, in cycles per sample."""


@dataclass(frozen=True)
class Cascade(Structure):
    """An iteration towards the band-limited signal that explains x, with each round learned.

    Past a turnover, two inputs give the same output. The estimate v so far tells them apart, since
    each low-pass filter F joins a sample to its neighbours.

        v = F0(x)
        in each stage:  h = tanh layer of |v|, |x| and Re(v conj(x))
                        v = v + F(g1(h) x + g2(h) v),  with g1 and g2 real and linear in h
        y[n] = sum over l from -2 to 2 of  c[l] v[n-l]  +  g(h) v[n],  with g complex, for AM/PM

    Args:
        stages: The number of rounds.
        hidden: The neurons in each.
        reach: Each filter has real taps from -`reach` to `reach`.
    """

    family = "cascade"
    automatic = "past a turnover"
    stages: int = 2
    hidden: int = 4
    reach: int = 2

    def __post_init__(self) -> None:
        self._set(
            stages=size(self.stages, "stages", 8),
            hidden=size(self.hidden, "hidden", 32),
            reach=size(self.reach, "reach", 16, least=0),
        )

    def build(self, x: Complex, w: Weights) -> Complex:
        v = self._filter(x, w, "F0")
        for k in range(1, self.stages + 1):
            features = {"|v|": v.envelope, "|x|": x.envelope, "Re vx*": (v * x.conjugate).re}
            h = tanh_layers(features, (self.hidden,), w, f"stage {k} h")
            correction = x * _gain(h, w, f"stage {k} g1", 0.1) + v * _gain(h, w, f"stage {k} g2", 0)
            v = (v + self._filter(correction.delay(0), w, f"F{k}")).delay(0)
        last = min(self.reach, 2)
        linear = total(w.complex(f"v[{lag}]") * v.delay(lag) for lag in range(-last, last + 1))
        return linear + total(w.complex(f"g <- {name}") * neuron for name, neuron in h.items()) * v

    def _filter(self, signal: Complex, w: Weights, name: str) -> Complex:
        def low_pass(lag: int) -> float:
            angle = math.pi * _FIRST_BAND * lag
            taper = math.cos(math.pi / 2 * lag / (self.reach + 1))
            return _FIRST_BAND * taper * (math.sin(angle) / angle if lag else 1)

        taps = range(-self.reach, self.reach + 1)
        terms = (signal.delay(n) * w.real(f"{name}[{n}]", low_pass(n), 0.001) for n in taps)
        return total(terms).delay(0)

    @classmethod
    def candidates(cls, space: SearchSpace) -> Iterator[Self]:
        sizes = ((1, 2, 0), (1, 3, 1), (1, 3, 4), (2, 3, 6), (4, 5, 8), (6, 6, 8))
        yield from space.largest(
            cls(stages, hidden, min(reach, max(space.ahead - 2, 0) // (stages + 1)))
            for stages, hidden, reach in sizes
        )


def _gain(neurons: dict[str, Real], w: Weights, name: str, start: float) -> Real:
    terms = (w.real(f"{name} <- {source}", 0, 0.02) * h for source, h in neurons.items())
    return sum(terms, w.real(f"{name} bias", start, 0.01))
