"""A structure's equation under the rules of its role. Training and running both start here."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from unbend.graph.expression import Complex, Real, source
from unbend.models.structure import Start, Structure, Weights

Role = Literal["predistorter", "equalizer", "behavioral"]


@dataclass(frozen=True)
class Equation:
    """A structure, on complex or real signals.

    Args:
        silent: Whether silence in must give silence out.
        modulator: Whether to end with y + image * conj(y) + leakage, the inverse of a
            transmitter's I/Q imbalance and carrier leakage.
    """

    structure: Structure
    is_complex: bool
    silent: bool = False
    modulator: bool = False

    def build(self, x: Complex, w: Weights) -> Complex:
        y = self.structure.build(x, w)
        if not self.modulator:
            return y
        y = y.delay(0)
        image = w.complex("image") * y.conjugate if self.is_complex else Complex()
        return y + image + w.complex("leakage")

    def parts(self, y: Complex) -> list[Real]:
        """The channels of a signal."""
        return [y.re, y.im] if self.is_complex else [y.re]

    def rest(self, kept: Collection[str]) -> Complex:
        """What must be taken off the output to keep it silent."""
        return self.build(Complex(), Weights(self.is_complex, kept)) if self.silent else Complex()

    def outputs(self, kept: Collection[str]) -> list[Real]:
        """The output's channels, with the coefficients `kept` and all others at zero."""
        y = self.build(source(self.is_complex), Weights(self.is_complex, kept))
        return [a - b for a, b in zip(self.parts(y), self.parts(self.rest(kept)), strict=True)]

    def starts(self) -> dict[str, Start]:
        """Every coefficient's name, and how it starts."""
        weights = Weights(self.is_complex)
        self.build(source(self.is_complex), weights)
        return weights.starts
