"""A graph as a causal list of steps: the form that every interpreter and exporter reads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Literal, NamedTuple

from unbend.graph.expression import Complex, Function, Leaf, Node, Real, in_order
from unbend.graph.ports import Port, Ports, external, lanes


class Operand(NamedTuple):
    """The value of an earlier step, `delay` samples ago."""

    step: int
    delay: int


class Product(NamedTuple):
    """`sign` times the product of up to two operands."""

    sign: int
    operands: tuple[Operand, ...]


class Step(NamedTuple):
    """`op` of the sum of `products`, or a leaf with the `label` of its node.

    Only a program for hardware has a "table", whose nodes are coefficients.
    """

    op: Leaf | Function | Literal["table"]
    products: tuple[Product, ...] = ()
    label: str | float = ""

    @property
    def is_stored(self) -> bool:
        """Whether this is a value that stays the same from sample to sample."""
        return self.op in ("coefficient", "constant")

    @property
    def reads(self) -> list[int]:
        """The step of each operand."""
        return [step for _, operands in self.products for step, _ in operands]


@dataclass(frozen=True, eq=False)
class Program:
    """Steps to run, in order, once for each input sample.

    The last steps are the results, one for each lane of `outputs`. They belong to the input sample
    `latency` samples back. Before its first sample the input is taken as zero, which need not leave
    zeros in the delay lines: `memory` samples of silence bring them to that state.

    Under each of its `tags` lie groups of steps that play a known part, such as a limiter's.
    """

    steps: tuple[Step, ...]
    inputs: Ports
    outputs: Ports
    latency: int
    tags: Mapping[str, Sequence[Sequence[int]]]

    @property
    def given(self) -> Ports:
        """The inputs without the states."""
        return external(self.inputs)

    @cached_property
    def results(self) -> range:
        return range(len(self.steps))[-len(lanes(self.outputs)) :]

    @cached_property
    def is_static(self) -> list[bool]:
        """For each step, whether it is stored or merely adds stored values up."""
        static: list[bool] = []
        for step in self.steps:
            adds = step.op == "sum" and all(len(operands) < 2 for _, operands in step.products)
            static.append(step.is_stored or (adds and all(static[i] for i in step.reads)))
        return static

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
    def reach(self) -> list[int]:
        """For each step, how many input samples before the newest one can reach it."""
        reach: list[int] = []
        for step in self.steps:
            paths = (reach[i] + delay for _, operands in step.products for i, delay in operands)
            reach.append(max(paths, default=0))
        return reach

    @cached_property
    def memory(self) -> int:
        """How many input samples before the newest one can reach a result."""
        return max(self.reach)


def schedule(
    inputs: Ports,
    outputs: Mapping[str, Real | Complex],
    tags: Mapping[str, Sequence[Sequence[Real]]] | None = None,
) -> Program:
    """The program that computes the named `outputs`, with equal steps merged.

    Each node runs as late as its readers allow, which gathers the delay lines near the input.
    """
    ports = tuple(Port(name, isinstance(y, Complex)) for name, y in outputs.items())
    parts = ((y.re, y.im) if isinstance(y, Complex) else (y,) for y in outputs.values())
    signals = [signal for part in parts for signal in part]
    results = [Node("sum", signal.terms) for signal in signals]
    nodes = in_order(signals)
    time = dict.fromkeys(results, 0)
    for node in reversed(nodes + results):
        now = time[node]
        for _, factors in node.terms:
            for read, lag in factors:
                if read not in time or now + lag < time[read]:
                    time[read] = now + lag
    leaves = [node for node in nodes if node.op == "input"]
    latency = max([0, *(-time[node] for node in leaves)])
    time.update(dict.fromkeys(leaves, -latency))

    position: dict[Node, int] = {}

    operand = cache(Operand)  # a Jacobian has many terms, and few distinct operands

    def step(node: Node) -> Step:
        now, products = time[node], []
        for sign, factors in node.terms:
            read = [
                operand(position[n], now + lag - time[n] if n.terms or n.op == "input" else 0)
                for n, lag in factors
            ]
            products.append(Product(sign, tuple(read)))
        return Step(node.op, tuple(products), node.label)

    steps: dict[Step, int] = {}
    for node in nodes:
        position[node] = steps.setdefault(step(node), len(steps))
    tagged = {
        tag: [[position[signal.factor.factors[0].node] for signal in group] for group in groups]
        for tag, groups in (tags or {}).items()
    }
    return Program((*steps, *map(step, results)), inputs, ports, latency, tagged)
