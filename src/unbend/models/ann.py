"""The memoryless neural compensator of Najarro and Kim."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from unbend.graph.expression import Complex
from unbend.models.rvftdnn import RVFTDNN
from unbend.models.structure import SearchSpace, Structure, Weights, layers


@dataclass(frozen=True)
class ANN(Structure):
    """A tanh network on one sample, equation 11 of the radio-over-fiber paper.

        y = tanh(x IW + b1) HW + b2

    On complex samples it takes and gives I and Q.

    Args:
        hidden: The width of each hidden layer. The paper's network is 1-3-1.
    """

    family = "ann"
    hidden: Sequence[int] = (3,)

    def __post_init__(self) -> None:
        self._set(hidden=layers(self.hidden))

    def build(self, x: Complex, w: Weights) -> Complex:
        return RVFTDNN(taps=1, hidden=self.hidden).build(x, w)

    @classmethod
    def candidates(cls, space: SearchSpace) -> Iterator[Self]:
        for widest in (3, 6, 12, 24):
            yield from space.largest(cls((width,)) for width in range(1, widest + 1))
