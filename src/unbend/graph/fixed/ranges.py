"""What a calibration signal shows of a program: each step's range, each coefficient's effect."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from unbend.graph.derivatives import derivatives
from unbend.graph.expression import Node, Real, Tap, Term
from unbend.graph.fixed.tables import FUNCTIONS
from unbend.graph.floating import Machine
from unbend.graph.ports import Port
from unbend.graph.program import Operand, Product, Program, Step, schedule
from unbend.graph.states import Follower, states_of
from unbend.signals import Samples

_BLOCK = 1 << 12


def sums(program: Program, values: Mapping[str, float], x: Samples) -> Iterator[Samples]:
    """For each block of `x`, a row for each step: what its function is applied to."""
    probes = [
        Step("sum", step.products or (Product(1, (Operand(index, 0),)),))
        for index, step in enumerate(program.steps)
    ]
    ports = tuple(Port(str(index), False) for index in range(len(probes)))
    return _blocks(Program((*program.steps, *probes), program.inputs, ports, 0, {}), values, x)


def applied(step: Step, total: Samples) -> Samples:
    """The step's value, from its sum."""
    return FUNCTIONS[step.op](total.astype(float)) if step.op in FUNCTIONS else total


def magnitudes(
    program: Program, values: Mapping[str, float], signals: Sequence[Samples]
) -> list[float]:
    """The largest magnitude that each step reaches. A ReLU counts what it cuts off, too."""
    blocks = (block for x in signals for block in sums(program, values, x))
    ends = np.hstack([np.stack((b.min(axis=1), b.max(axis=1)), axis=1) for b in blocks])
    return [
        float(np.abs(end if step.op == "relu" else applied(step, end)).max())
        for step, end in zip(program.steps, ends, strict=True)
    ]


def sensitivity(
    program: Program, values: Mapping[str, float], x: Samples, about_silence: bool
) -> Samples:
    """The matrix H for which coefficient errors d add d' H d to the results' squared error.

    Args:
        about_silence: Whether what the errors do to silence is taken off the results anyway.
    """
    nodes: list[Node] = []
    for op, products, label in program.steps:
        terms = (Term(s, tuple(Tap(nodes[i], d) for i, d in operands)) for s, operands in products)
        assert op != "table"
        nodes.append(Node(op, tuple(terms), label))
    names = [str(step.label) for step in program.steps if step.op == "coefficient"]
    results = nodes[program.results.start :]
    flat = (d for node in results for d in derivatives(Real.of(node), names))
    jacobian = schedule(program.inputs, {str(row): d for row, d in enumerate(flat)})
    resting = next(_blocks(jacobian, values, 0 * x[..., :1])) if about_silence else 0
    gram = np.zeros((len(names), len(names)))
    for block in _blocks(jacobian, values, x):
        for rows in np.split((block - resting).astype(float), len(results)):
            gram += rows @ rows.T
    return gram


def _blocks(program: Program, values: Mapping[str, float], x: Samples) -> Iterator[Samples]:
    machine, x = Machine(program), Follower(states_of(program.inputs)).beside(x, 1.0, periodic=True)
    loaded = machine.load(values)
    for start in range(0, x.shape[-1], _BLOCK):
        yield machine.run(loaded, x, start, min(start + _BLOCK, x.shape[-1]))
