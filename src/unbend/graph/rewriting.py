"""Programs that compute the same as another, in a form that suits an interpreter or hardware."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import permutations

from unbend.graph.ports import lanes
from unbend.graph.program import Operand, Product, Program, Step

PRE_SUMS = "pre-sums"
"""The tag of each sum or difference of two operands that `three_multiplies` adds."""
_INTERPOLATED = ("sqrt", "reciprocal", "tanh", "exp", "limit", "table")


def rebuilt(program: Program, steps: Sequence[Step]) -> tuple[Program, list[int]]:
    """`program` with other `steps`, and for each step that remains its place among those.

    New steps may follow the results. They move ahead of their readers. Steps that are neither read
    nor tagged go.
    """
    used, waiting = (
        set(),
        [*program.results, *(i for tag in program.tags.values() for g in tag for i in g)],
    )
    while waiting:
        if (index := waiting.pop()) not in used:
            used.add(index)
            waiting += steps[index].reads
    place: dict[int, int] = {}

    def put(index: int) -> None:
        for read in steps[index].reads:
            if read not in place:
                put(read)
        place[index] = len(place)

    for index in [*sorted(used.difference(program.results)), *program.results]:
        if index not in place:
            put(index)
    moved = (_reading(steps[i], lambda o: Operand(place[o.step], o.delay)) for i in place)
    tags = {tag: [[place[i] for i in g] for g in groups] for tag, groups in program.tags.items()}
    return replace(program, steps=tuple(moved), tags=tags), [*place]


def _reading(step: Step, source: Callable[[Operand], Operand]) -> Step:
    products = (Product(sign, tuple(map(source, operands))) for sign, operands in step.products)
    return step._replace(products=tuple(products))


def fused(program: Program) -> Program:
    """The program with each function of a lone sum doing that sum itself, unrounded.

    That saves a store. In integers, a small sample's envelope is lost if its square is rounded.
    """
    steps = list(program.steps)
    for index, step in enumerate(steps):
        match step.products:
            case [(1, [(source, 0)])] if step.op != "sum" and steps[source].op == "sum":
                steps[index] = step._replace(products=steps[source].products)
    return rebuilt(program, steps)[0]


def three_multiplies(program: Program) -> Program:
    """The program with every complex product in Gauss's form.

    a c - b d = a (c + d) - d (a + b),   a d + b c = a (c + d) + c (b - a)
    """
    steps, added = list(program.steps), dict[Step, int]()
    # Each product is there both ways round: [a][b] holds its step, its number there and its sign.
    uses: dict[Operand, dict[Operand, list[tuple[int, int, int]]]] = defaultdict(dict)
    for index, step in enumerate(steps):
        for number, (sign, operands) in enumerate(step.products):
            for a, b in permutations(operands, 2):
                uses[a].setdefault(b, []).append((index, number, sign))
    changed: dict[tuple[int, int], Product] = {}

    def pre_sum(*terms: tuple[int, Operand]) -> tuple[int, Operand]:
        (sign, a), (other, b) = sorted(terms, key=lambda term: term[1])
        late = min((o.delay for o in (a, b) if not program.is_static[o.step]), default=0)
        a, b = (Operand(o.step, max(o.delay - late, 0)) for o in (a, b))
        step = Step("sum", (Product(1, (a,)), Product(sign * other, (b,))))
        return sign, Operand(added.setdefault(step, len(steps) + len(added)), late)

    def times(sign: int, a: Operand, *terms: tuple[int, Operand]) -> Product:
        own, b = pre_sum(*terms)
        return Product(sign * own, (a, b))

    def lone(a: Operand, b: Operand) -> tuple[int, int, int] | None:
        """The one use of a product. One that has more is computed once as it is."""
        found = uses[a].get(b, ())
        return found[0] if len(found) == 1 and found[0][:2] not in changed else None

    def rewrite(a: Operand, b: Operand, c: Operand, d: Operand) -> bool:
        ac, bd, ad, bc = lone(a, c), lone(b, d), lone(a, d), lone(b, c)
        if not (ac and bd and ad and bc and ac[0] == bd[0] != ad[0] == bc[0]):
            return False
        if len({a, b, c, d}) < 4 or ac[2] * bd[2] * ad[2] * bc[2] > 0:
            return False
        of_a, of_b, of_d = ac[2], bc[2], ac[2] * ad[2]  # the signs that give the form above
        changed[ac[:2]] = changed[ad[:2]] = times(of_a, a, (1, c), (of_d, d))
        changed[bd[:2]] = times(-of_d, d, (of_a, a), (of_b, b))
        changed[bc[:2]] = times(1, c, (of_b, b), (-of_a, a))
        return True

    # With a coefficient as `a`, all taps of a filter share the one sum c + d, at their delays.
    for a in sorted(uses, key=lambda operand: not program.is_static[operand.step]):
        for c, d in permutations(sorted(o for o in uses[a] if lone(a, o)), 2):
            any(rewrite(a, b, c, d) for b in uses[c] if b in uses[d])
    for index in {index for index, _ in changed}:
        products = enumerate(steps[index].products)
        steps[index] = steps[index]._replace(
            products=tuple(changed.get((index, n), product) for n, product in products)
        )
    tags = {**program.tags, PRE_SUMS: [[index] for index in added.values()]}
    return rebuilt(replace(program, tags=tags), [*steps, *added])[0]


def in_order_of_addition(program: Program, index: int) -> list[int]:
    """A step's products as the float kernel adds them, so that cancelling terms round alike."""

    def key(number: int) -> tuple[int, list[tuple[int, int]]]:
        _, operands = program.steps[index].products[number]
        signals = [(delay, i) for i, delay in operands if not program.steps[i].is_stored]
        return len(signals), signals if len(signals) == 1 else []

    return sorted(range(len(program.steps[index].products)), key=key)


def multipliers(program: Program) -> int:
    """How many a core needs for one sample a clock: equal products share one, a table takes one."""
    steps = program.steps

    def is_trivial(step: Step) -> bool:
        is_shift = step.op == "constant" and abs(math.frexp(float(step.label))[0]) in (0, 0.5)
        return is_shift or step.op == "step"

    pairs = {tuple(sorted(operands)) for step in steps for _, operands in step.products}
    real = sum(len(pair) == 2 and not any(is_trivial(steps[i]) for i, _ in pair) for pair in pairs)
    squares = 2 * (program.given != program.inputs)  # for the power that states follow
    return real + squares + sum(step.op in _INTERPOLATED for step in steps)


def in_phases(program: Program, count: int) -> tuple[Program, list[int]]:
    """The program that takes `count` samples at a time, and the origin of each of its steps.

    Its ports are those of the earliest sample, then those of the next, and so on. What stays the
    same from sample to sample is not repeated. The latency is still in single samples.
    """
    inner = range(program.results.start)
    order = [(i, p) for i in inner for p in range(1 if program.is_static[i] else count)]
    order += [(i, p) for p in range(count) for i in program.results]
    place = {copy: n for n, copy in enumerate(order)}

    def copied(index: int, phase: int) -> Step:
        def source(operand: Operand) -> Operand:
            is_static = program.is_static[operand.step]
            ahead, own = (0, 0) if is_static else divmod(phase - operand.delay, count)
            return Operand(place[operand.step, own], -ahead)

        step = program.steps[index]
        if step.op == "input":
            return step._replace(label=int(step.label) + phase * len(lanes(program.inputs)))
        return _reading(step, source)

    steps = tuple(copied(*copy) for copy in order)
    phased = Program(steps, program.inputs * count, program.outputs * count, program.latency, {})
    return phased, [index for index, _ in order]
