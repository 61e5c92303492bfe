"""Static gains as look-up tables.

The terms c x[n-l] f(|x[n-m]|) of a polynomial or a spline that share both lags are x[n-l] times one
gain, which depends on |x[n-m]| alone. A table of that gain takes one multiplier, to interpolate,
however many terms it holds.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from unbend.graph.fixed.tables import FUNCTIONS
from unbend.graph.program import Operand, Product, Program, Step
from unbend.graph.rewriting import rebuilt
from unbend.signals import Samples

GAINS, TABLES = "gains", "tables"
"""Tags: a gain and its argument, and once it is a table, that and its nodes."""
_FEWEST_TERMS = 3  # a table and its product take two multipliers


class _Term(NamedTuple):
    """`sign * coefficient * shape` within a gain. A term that is linear has no shape."""

    coefficient: int
    shape: Operand | None
    sign: int


@dataclass(frozen=True)
class Gain:
    """A step of `steps` as a function of its `argument`, or of the square root of that."""

    steps: Sequence[Step]
    step: int
    argument: int
    is_rooted: bool

    def __call__(self, at: Samples, values: Mapping[str, float]) -> Samples:
        @cache
        def value(index: int) -> Samples:
            op, products, label = self.steps[index]
            if index == self.argument:
                return at**2 if self.is_rooted else at
            if self.steps[index].is_stored:
                return np.full_like(at, values[label] if isinstance(label, str) else label)
            terms = (sign * math.prod(value(i) for i, _ in pair) for sign, pair in products)
            total = np.zeros_like(at) + sum(terms)
            return FUNCTIONS[op](total) if op in FUNCTIONS else total

        return value(self.step)


def with_gains(program: Program) -> tuple[Program, list[Gain]]:
    """The program with each such gain as a sum of its own, and the gains in the tag's order."""
    steps, origins = list(program.steps), _origins(program)
    gains, tagged, known = [], [], dict[tuple[_Term, ...], int]()

    def gain(terms: tuple[_Term, ...]) -> int:
        shapes = [term.shape for term in terms if term.shape]
        chains = [[Operand(i, delay + s.delay) for i, delay in origins[s.step]] for s in shapes]
        argument = common = next(o for o in chains[0] if all(o in chain for chain in chains))
        # Over the power, the envelope would rise too steeply from zero for straight segments.
        for root in _cone(steps, [shape.step for shape in shapes], common.step):
            if steps[root].op == "sqrt" and steps[root].reads == [common.step]:
                argument = Operand(root, common.delay - origins[root][1].delay)
        products = (Product(s, (Operand(c, 0), f) if f else (Operand(c, 0),)) for c, f, s in terms)
        steps.extend([Step("sum", tuple(products)), Step("sum", (Product(1, (argument,)),))])
        tagged.append([len(steps) - 2, len(steps) - 1])
        gains.append(Gain(steps, len(steps) - 2, common.step, argument != common))
        return len(steps) - 2

    for index, step in enumerate(program.steps):
        products = dict(enumerate(step.products))
        for sample, members in _groups(program, origins, step):
            terms = sorted(members.values(), key=lambda term: term.coefficient)
            sign = terms[0].sign  # so that I and Q of a complex product find the same two gains
            key = tuple(term._replace(sign=sign * term.sign) for term in terms)
            if key not in known:
                known[key] = gain(key)
            for number in members:
                del products[number]
            products[min(members)] = Product(sign, (Operand(known[key], 0), sample))
        steps[index] = step._replace(products=tuple(products.values()))
    return rebuilt(replace(program, tags={**program.tags, GAINS: tagged}), steps)[0], gains


def with_tables(program: Program, segments: int) -> tuple[Program, list[int]]:
    """The program with its gains as tables, and each step's origin. A node's is its gain."""
    steps, tags = list(program.steps), dict(program.tags)
    origins, tables = [*range(len(steps))], []
    for number, (gain, argument) in enumerate(tags.pop(GAINS, ())):
        steps[gain] = Step("table", steps[argument].products)
        tables.append([gain, *range(len(steps), len(steps) + segments + 1)])
        steps += (Step("coefficient", label=f"table {number}[{n}]") for n in range(segments + 1))
        origins += [gain] * (segments + 1)
    tabulated, kept = rebuilt(replace(program, tags={**tags, TABLES: tables}), steps)
    return tabulated, [origins[index] for index in kept]


def _origins(program: Program) -> list[list[Operand]]:
    """For each step, itself and then every single earlier value that it is a function of."""
    origins: list[list[Operand]] = []
    for index, step in enumerate(program.steps):
        read = (o for _, pair in step.products for o in pair if not program.is_static[o.step])
        chains = [[Operand(i, delay + o.delay) for i, delay in origins[o.step]] for o in read]
        common = [o for o in chains[0] if all(o in chain for chain in chains)] if chains else []
        origins.append([Operand(index, 0), *common])
    return origins


def _cone(steps: Sequence[Step], ends: Sequence[int], start: int) -> set[int]:
    """The steps on the way from `start` to `ends`."""
    inner = {end for end in ends if end != start}
    return inner.union(*(_cone(steps, steps[index].reads, start) for index in inner))


def _groups(
    program: Program, origins: list[list[Operand]], step: Step
) -> list[tuple[Operand, dict[int, _Term]]]:
    """Each sample in `step` that a gain is worth making for, and its terms by their numbers."""
    steps, linear = program.steps, dict[Operand, dict[int, _Term]]()
    groups: dict[tuple[Operand, Operand], dict[int, _Term]] = defaultdict(dict)
    for number, (sign, operands) in enumerate(step.products):
        if len(operands) < 2 or steps[operands[0].step].op != "coefficient":
            continue
        (coefficient, _), (basis, lag) = operands
        linear[operands[1]] = {number: _Term(coefficient, None, sign)}
        match steps[basis]:
            case ("sum", [(own, [x, f])], _) if not any(program.is_static[i] for i, _ in (x, f)):
                sample, shape = (Operand(i, delay + lag) for i, delay in (x, f))
                root, late = origins[shape.step][-1]
                term = _Term(coefficient, shape, sign * own)
                groups[sample, Operand(root, late + shape.delay)][number] = term
    found, taken = [], set[int]()
    for (sample, _), members in sorted(groups.items(), key=lambda group: -len(group[1])):
        free = {n: term for n, term in (members | linear.get(sample, {})).items() if n not in taken}
        if len(free) >= _FEWEST_TERMS:
            found.append((sample, free))
            taken.update(free)
    return found
