"""A structure's equation under the rules of its role. Training and running both start here."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from unbend.graph.expression import Complex, Real, sources
from unbend.graph.ports import Ports
from unbend.models.structure import Start, Structure, Weights
from unbend.models.wiring import PLAIN, Branch, Wiring
from unbend.options import Role


@dataclass(frozen=True)
class Equation:
    """A structure, on complex or real signals.

    Args:
        silent: Whether silence in must give silence out.
        corrects_iq: Whether to end with y + image * conj(y) + leakage, the inverse of a
            transmitter's I/Q imbalance and carrier leakage.
    """

    structure: Structure
    is_complex: bool
    silent: bool = False
    corrects_iq: bool = False
    wiring: Wiring | Branch = PLAIN

    @classmethod
    def in_role(
        cls,
        structure: Structure,
        role: Role,
        is_complex: bool,
        corrects_iq: bool,
        wiring: Wiring | Branch = PLAIN,
    ) -> Self:
        """A predistorter is silent, unless it cancels carrier leakage."""
        silent = role == "predistorter" and not corrects_iq
        return cls(structure, is_complex, silent, corrects_iq, wiring)

    @property
    def inputs(self) -> Ports:
        return self.wiring.ports(self.structure, self.is_complex)[0]

    @property
    def outputs(self) -> Ports:
        return self.wiring.ports(self.structure, self.is_complex)[1]

    def connect(self, inputs: Sequence[Complex], w: Weights) -> Sequence[Complex]:
        def corrected(y: Complex, name: str) -> Complex:
            image = w.complex(f"image{name}") * y.conjugate if self.is_complex else Complex()
            return y + image + w.complex(f"leakage{name}")

        pairs = zip(self.outputs, self.wiring.connect(self.structure, inputs, w), strict=True)
        outputs = [y if port.is_complex else Complex(y.re) for port, y in pairs]
        if not self.corrects_iq:
            return outputs
        return [corrected(y.delay(0), suffix(row)) for row, y in enumerate(outputs)]

    def named(self, signals: Iterable[Complex], prefix: str = "") -> dict[str, Real | Complex]:
        """A signal for each output, as `schedule` takes them."""
        pairs = zip(self.outputs, signals, strict=True)
        return {prefix + port.name: y if port.is_complex else y.re for port, y in pairs}

    def rest(self, kept: Collection[str]) -> Sequence[Complex]:
        """What must be taken off each output to keep it silent."""
        if not self.silent:
            return [Complex()] * len(self.outputs)
        return self.connect([Complex()] * len(self.inputs), Weights(self.is_complex, kept))

    def signals(self, kept: Collection[str]) -> list[Complex]:
        """The outputs, with the coefficients `kept` and all others at zero."""
        outputs = self.connect(sources(self.inputs), Weights(self.is_complex, kept))
        pairs = zip(outputs, self.rest(kept), strict=True)
        return [Complex(y.re - rest.re, y.im - rest.im) for y, rest in pairs]

    def starts(self) -> dict[str, Start]:
        """Every coefficient's name, and how it starts."""
        weights = Weights(self.is_complex)
        self.connect(sources(self.inputs), weights)
        return weights.starts


@dataclass(frozen=True, eq=False)
class Network:
    """An equation with its learned values by name. Those that are absent are zero."""

    equation: Equation
    coefficients: Mapping[str, float]


def suffix(row: int) -> str:
    """What tells a port's own coefficients from those of the first port."""
    return f" {row}" if row else ""
