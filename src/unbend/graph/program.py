"""A graph as a causal list of steps: the form that every interpreter and exporter reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from unbend.graph.expression import Function, Leaf, Node, Real, Term, in_order


class Operand(NamedTuple):
    """The value of an earlier step, `delay` samples ago."""

    step: int
    delay: int


class Product(NamedTuple):
    """`sign` times the product of up to two operands."""

    sign: int
    operands: tuple[Operand, ...]


class Step(NamedTuple):
    """`op` of the sum of `products`, or a leaf with the `label` of its node."""

    op: Leaf | Function
    products: tuple[Product, ...] = ()
    label: str | float = ""

    @property
    def is_stored(self) -> bool:
        """Whether this is a value that stays the same from sample to sample."""
        return self.op in ("coefficient", "constant")


@dataclass(frozen=True, eq=False)
class Program:
    """Steps to run, in order, once for each input sample.

    The last `outputs` steps are the results. They belong to the input sample `latency` samples
    back. Before its first sample the input is taken as zero, which need not leave zeros in the
    delay lines: `memory` samples of silence bring them to that state.
    """

    steps: tuple[Step, ...]
    outputs: int
    latency: int

    @cached_property
    def delay_lines(self) -> list[int]:
        """For each step, how many of its past values are kept."""
        lengths = [0] * len(self.steps)
        for step in self.steps:
            for _, operands in step.products:
                for index, delay in operands:
                    lengths[index] = max(lengths[index], delay)
        return lengths

    @cached_property
    def memory(self) -> int:
        """How many input samples before the newest one can reach a result."""
        reach: list[int] = []
        for step in self.steps:
            paths = (reach[i] + delay for _, operands in step.products for i, delay in operands)
            reach.append(max(paths, default=0))
        return max(reach)


def schedule(signals: Sequence[Real]) -> Program:
    """The program that computes `signals`, with equal steps merged.

    Each node runs as late as its readers allow, which gathers the delay lines near the input.
    """
    results = [Node("sum", signal.terms) for signal in signals]
    nodes = in_order(signals)
    time = dict.fromkeys(results, 0)
    for node in reversed(nodes + results):
        for _, factors in node.terms:
            for read, lag in factors:
                due = time[node] + lag
                time[read] = min(time.get(read, due), due)
    inputs = [node for node in nodes if node.op == "input"]
    latency = max([0, *(-time[node] for node in inputs)])
    time.update(dict.fromkeys(inputs, -latency))

    position: dict[Node, int] = {}

    def product(term: Term, now: int) -> Product:
        operands = [
            Operand(position[n], now + lag - time[n] if n.terms or n.op == "input" else 0)
            for n, lag in term.factors
        ]
        return Product(term.sign, tuple(operands))

    def step(node: Node) -> Step:
        return Step(node.op, tuple(product(term, time[node]) for term in node.terms), node.label)

    steps: dict[Step, int] = {}
    for node in nodes:
        position[node] = steps.setdefault(step(node), len(steps))
    return Program((*steps, *map(step, results)), len(results), latency)
