"""An integer program as a hardware pipeline, in Amaranth."""

import heapq
import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import count, pairwise
from operator import add, sub

from amaranth import hdl

from unbend.deploy.verilog.coefficients import Coefficients
from unbend.deploy.verilog.multipliers import Multipliers
from unbend.deploy.verilog.timing import Clocking, Timed, Value
from unbend.graph.fixed.interpreter import IntegerProgram, Stage, largest
from unbend.graph.fixed.tables import Curve, LoadedCurve
from unbend.graph.program import Operand


class Pipeline:
    """The arithmetic, with a register after every multiplier, adder and table.

    Everything is computed as early as it can be, whether or not there is a sample. Only the
    model's own delay lines wait for samples, so gaps in the input change nothing.

    Args:
        samples: The inputs' lanes.
        valid: Whether `samples` hold a sample.

    Attributes:
        results: The outputs' lanes.
    """

    def __init__(
        self,
        clocking: Clocking,
        multipliers: Multipliers,
        integer: IntegerProgram,
        samples: Sequence[Timed],
        coefficients: Coefficients,
        valid: Timed,
    ) -> None:
        self._clocking, self._multipliers, self._stages = clocking, multipliers, integer.stages
        self._valid, self._products = valid, dict[tuple[Operand, ...], Timed]()
        self._taps: dict[Operand, Timed] = {}
        program, self._coefficients = integer.program, coefficients
        addresses = {step: address for address, step in enumerate(integer.coefficients)}
        delays: dict[int, set[int]] = defaultdict(set)
        for read, delay in (o for s in program.steps for _, pair in s.products for o in pair):
            delays[read].add(delay)
        for index, (step, stage) in enumerate(zip(program.steps, self._stages, strict=True)):
            clocking.name = f"stage{index}"
            if step.is_stored and index not in delays:  # a table's node
                continue
            if step.is_stored:
                is_loaded = index in addresses
                word = coefficients.word(addresses[index]) if is_loaded else _constant(stage.low)
            elif step.op == "input":
                word = self._saturated(samples[int(step.label)], stage)
            else:
                sign, total = self._sum(stage)
                word = self._saturated(total, stage, stage.shift, sign)
                word = self._look_up(word, stage.curve) if stage.curve else word
            self._delay_line(index, word, sorted({0, *delays[index]}))
        self.results = [self._taps[Operand(index, 0)] for index in program.results]

    def _delay_line(self, step: int, word: Timed, delays: list[int]) -> None:
        clocking, self._taps[Operand(step, 0)] = self._clocking, word
        for before, delay in pairwise(delays):
            if word.hold < math.inf:
                last = word.clock + clocking.period - 1
                when = clocking.at(self._valid, last)
                when = when & clocking.phase(last) if clocking.period > 1 else when
                word = word.map(partial(clocking.delayed, count=delay - before, when=when))
            self._taps[Operand(step, delay)] = word

    def _product(self, operands: tuple[Operand, ...]) -> Timed:
        if len(operands) < 2:
            return self._taps[operands[0]] if operands else _constant(1)
        if (pair := tuple(sorted(operands))) not in self._products:
            self._products[pair] = self._multipliers.product(*(self._taps[o] for o in pair))
        return self._products[pair]

    def _sum(self, stage: Stage) -> tuple[int, Timed]:
        """A sign, and the adders' sum. Each takes the two earliest terms, and cannot overflow."""
        parts, order = [], count()
        for addend in stage.addends:
            most, term = largest(addend, self._stages), self._product(addend.operands)
            if addend.shift:
                term = term.map(partial(self._shifted, shift=addend.shift, most=most))
            parts.append((term.clock, next(order), addend.sign, term, most))
        heapq.heapify(parts)
        while len(parts) > 1:
            (*_, sign, a, m), (*_, other, b, n) = heapq.heappop(parts), heapq.heappop(parts)
            logic, shape = add if sign == other else sub, range(-m - n, m + n + 1)
            total = self._clocking.computed(logic, a, b, shape=shape)
            heapq.heappush(parts, (total.clock, next(order), sign, total, m + n))
        return parts[0][2:4] if parts else (1, _constant(0))

    def _shifted(self, value: Value, shift: int, most: int) -> Value:
        moved = value.shift_right(shift) if shift > 0 else value.shift_left(-shift)
        return self._clocking.wire(moved, range(-most, most + 1))

    def _saturated(
        self, total: Timed, limits: Stage | Curve, shift: int = 0, sign: int = 1, less: int = 0
    ) -> Timed:
        """`sign * total` without its last `shift` bits, and `less` less.

        The limits are compared with the unrounded sum, beside the adder that rounds it. Acting on
        that in the same clock would be the core's slowest path.
        """
        low, high, offset = limits.low, limits.high, (1 << shift >> 1) - (less << shift)
        least, most = (low << shift) - offset, (high + 1 << shift) - offset - 1

        shape = hdl.Shape.cast(range(low, high + 1))

        def judged(t: Value) -> Value:
            under, over = (t < least, t > most) if sign > 0 else (t > -least, t < -most)
            exact = (offset + t if sign > 0 else offset - t).shift_right(shift)
            return hdl.Cat(under, over, self._clocking.wire(exact, shape))

        def chosen(bits: Value) -> Value:
            return hdl.Mux(bits[0], low, hdl.Mux(bits[1], high, bits[2:]))

        return self._clocking.computed(chosen, self._clocking.computed(judged, total), shape=shape)

    def _look_up(self, argument: Timed, curve: Curve) -> Timed:
        clocking = self._clocking
        m = argument.map(lambda word: clocking.wire(word - curve.origin, curve.width))
        if curve.pairs:
            pairs = clocking.computed(partial(_zero_pairs, most=curve.pairs), m)
            m = clocking.computed(
                lambda a, e: (a << e.shift_left(1))[curve.dropped : curve.width], m, pairs
            )
        else:
            m = m.map(lambda a: a[curve.dropped :])
        left, slope = self._segment(curve, m.map(lambda bits: bits[curve.fraction :]))
        rise = self._multipliers.product(slope, m.map(lambda bits: bits[: curve.fraction]))
        value = clocking.computed(add, left, rise.map(lambda r: r.shift_right(curve.fraction)))
        if not curve.pairs:
            return self._saturated(value, curve, curve.shift, less=curve.guard)
        # All but the last bit of the shift, which is then rounded away.
        shifts = range(curve.shift + abs(curve.half_power) * curve.pairs)
        shift = clocking.computed(partial(_shift, curve), pairs, shape=shifts)
        value = clocking.computed(lambda word, bits: word >> bits, value, shift)
        return self._saturated(value, curve, 1, less=curve.guard)

    def _segment(self, curve: Curve, index: Timed) -> tuple[Timed, Timed]:
        """The node at `index`, and the rise from there to the next."""
        clocking, lefts = self._clocking, curve.nodes[:-1]
        if isinstance(curve, LoadedCurve):
            left, right = map(clocking.registered, self._coefficients.nodes(curve, index))
            return left, clocking.computed(sub, right, left)
        # A normalized argument is zero or lies past the first quarter, so that leap is never read.
        unread = len(lefts) // 4 if curve.half_power else 0
        slopes = [0] * unread + [after - before for before, after in pairwise(curve.nodes[unread:])]
        low, high = (hdl.Shape.cast(range(min(*w, 0), max(*w, 2) + 1)) for w in (lefts, slopes))
        words = [
            left % 2**low.width | slope % 2**high.width << low.width
            for left, slope in zip(lefts, slopes, strict=True)
        ]
        table = clocking.memory(low.width + high.width, words)
        read = clocking.read(table, index.value, clocking.phase(index.clock))
        # Block RAM takes most of a clock to answer.
        both = clocking.registered(Timed(read, index.clock + 1, clocking.period))
        return (
            both.map(lambda word: clocking.wire(word[: low.width], low)),
            both.map(lambda word: clocking.wire(word[low.width :], high)),
        )


def _constant(value: int) -> Timed:
    return Timed(hdl.Const(value), 0, math.inf)


def _shift(curve: Curve, pairs: Value) -> Value:
    moved = pairs.shift_left(abs(curve.half_power) - 1)
    return curve.shift - 1 + moved if curve.half_power > 0 else curve.shift - 1 - moved


def _zero_pairs(a: Value, most: int) -> Value:
    """The pairs of leading zeros, up to `most`, by a tree that halves the choice at each level."""
    level = [(a[len(a) - 2 * n - 2 :][:2].any(), hdl.Const(n)) for n in range(most)]
    level.append((hdl.Const(1), hdl.Const(most)))
    while len(level) > 1:
        twos = zip(level[::2], level[1::2], strict=False)
        joined = [(found | later, hdl.Mux(found, n, other)) for (found, n), (later, other) in twos]
        level = joined + level[2 * len(joined) :]
    return level[0][1]
