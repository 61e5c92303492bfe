"""The arithmetic that a program does per sample, by the rules of OpenDPD's DPD Arena."""

from dataclasses import dataclass

from unbend.graph.program import Program

# A smooth function is one first-order table look-up; the limiter also compares with its threshold.
_MULTIPLIES_AND_ADDS = {
    "sqrt": (1, 1),
    "reciprocal": (1, 1),
    "tanh": (1, 1),
    "exp": (1, 1),
    "limit": (1, 2),
}


@dataclass(frozen=True)
class Cost:
    """Learned real values (a complex one counts two), and real operations per sample."""

    parameters: int
    multiplies: int
    adds: int

    @property
    def operations(self) -> int:
        return self.multiplies + self.adds


def count(program: Program, parameters: int) -> Cost:
    """Delays, signs and sign tests are free; a sum of n terms takes n - 1 adds."""
    # The power takes two squares and their sum. A state subtracts, shifts, compares and adds.
    states = len(program.inputs) - len(program.given)
    multiplies, adds = 2 * bool(states), bool(states) + 3 * states
    for step in program.steps:
        own_multiplies, own_adds = _MULTIPLIES_AND_ADDS.get(step.op, (0, 0))
        multiplies += own_multiplies + sum(len(operands) == 2 for _, operands in step.products)
        adds += own_adds + max(len(step.products) - 1, 0)
    return Cost(parameters, multiplies, adds)
