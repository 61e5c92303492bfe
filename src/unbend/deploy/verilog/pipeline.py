"""An integer program as a hardware pipeline, in Amaranth."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from amaranth import hdl
from amaranth.lib.memory import Memory

from unbend.graph.fixed.interpreter import IntegerProgram, Stage, largest
from unbend.graph.fixed.tables import Curve
from unbend.graph.program import Operand

Value = Any  # Amaranth's operators are not annotated


def load(module: hdl.Module, register: Value, value: Value, when: Value) -> Value:
    """Clock `value` into `register`, and return that.

    Amaranth's `If` would become `always @*`, which SystemVerilog simulators leave unknown until
    one of its inputs changes.
    """
    module.d.sync += register.eq(hdl.Mux(when, value, register))
    return register


class Pipeline:
    """The arithmetic, with a register after every multiplier, adder and table.

    Every register moves while `enable` is high, whether or not it holds a sample. Only the
    model's own delay lines wait for samples, so gaps in the input change nothing. No register
    has a reset, which lets them live in shift registers and inside DSP blocks.

    Args:
        samples: The inputs' lanes.
        coefficients: A signal for each coefficient.
        valid: Whether `samples` hold a sample.

    Attributes:
        results: The outputs' lanes, `clocks` later.
    """

    def __init__(
        self,
        module: hdl.Module,
        integer: IntegerProgram,
        samples: Sequence[Value],
        coefficients: Sequence[Value],
        valid: Value,
        enable: Value,
    ) -> None:
        self._module, self._enable, self._stages = module, enable, integer.stages
        self._valid = [valid]
        self._stored = dict(zip(integer.coefficients, coefficients, strict=True))
        self._ready: dict[int, int] = {}  # the clock at which a step's word is ready
        self._taps: dict[tuple[int, int], list[Value]] = {}  # by step and clock: now, then earlier
        for index, (step, stage) in enumerate(
            zip(integer.program.steps, self._stages, strict=True)
        ):
            self._name = f"stage{index}"
            if step.is_stored:
                self._stored.setdefault(index, hdl.Const(stage.low))
                continue
            total, clock = (samples[int(step.label)], 0) if step.op == "input" else self._sum(stage)
            word, clock = self._saturated(_rounded(total, stage.shift), stage), clock + 1
            if stage.curve:
                word, clock = self._look_up(word, stage.curve, clock)
            self._ready[index], self._taps[index, clock] = clock, [word]
        last = integer.program.results
        self.clocks = max(self._ready[index] for index in last)
        self.results = [self._read(Operand(index, 0), self.clocks) for index in last]

    def _register(self, value: Value, shape: Value = None, when: Value = None) -> Value:
        register = hdl.Signal(value.shape() if shape is None else shape, name=self._name)
        return load(self._module, register, value, self._enable if when is None else when)

    def _read(self, operand: Operand, clock: int) -> Value:
        step, delay = operand
        if step in self._stored:
            return self._stored[step]
        for later in range(self._ready[step] + 1, clock + 1):
            if (step, later) not in self._taps:
                self._taps[step, later] = [self._register(self._taps[step, later - 1][0])]
        taps = self._taps[step, clock]
        while len(taps) <= delay:
            while len(self._valid) <= clock:
                self._valid.append(self._register(self._valid[-1]))
            taps.append(self._register(taps[-1], when=self._enable & self._valid[clock]))
        return taps[delay]

    def _sum(self, stage: Stage) -> tuple[Value, int]:
        """A tree of adders, each as wide as its largest possible sum."""
        read = (i for addend in stage.addends for i, _ in addend.operands)
        clock = max((self._ready.get(i, 0) for i in read), default=0)
        multiplies = any(len(addend.operands) == 2 for addend in stage.addends)
        parts = []
        for addend in stage.addends:
            if len(addend.operands) == 2:
                a, b = (self._read(operand, clock) for operand in addend.operands)
                term = self._register(a * b)
            elif addend.operands:
                term = self._read(addend.operands[0], clock + multiplies)
            else:
                term = hdl.Const(1)
            parts.append((addend.sign, _shifted(term, addend.shift), largest(addend, self._stages)))
        clock += multiplies
        while len(parts) > 1:
            level = []
            for (sign, a, m), (other, b, n) in zip(parts[::2], parts[1::2], strict=False):
                total = a + b if sign == other else a - b
                level.append((sign, self._register(total, range(-m - n, m + n + 1)), m + n))
            if len(parts) % 2:
                sign, a, m = parts[-1]
                level.append((sign, self._register(a), m))
            parts, clock = level, clock + 1
        ((sign, total, _),) = parts or [(1, hdl.Const(0), 0)]
        return (total if sign > 0 else -total), clock

    def _saturated(self, value: Value, limits: Stage | Curve) -> Value:
        low, high = limits.low, limits.high
        wire = hdl.Signal(value.shape(), name=f"{self._name}_exact")
        self._module.d.comb += wire.eq(value)
        clipped = hdl.Mux(wire < low, low, hdl.Mux(wire > high, high, wire))
        return self._register(clipped, range(low, high + 1))

    def _look_up(self, argument: Value, curve: Curve, clock: int) -> tuple[Value, int]:
        a, pairs = hdl.Signal(curve.width, name=f"{self._name}_argument"), hdl.Const(0)
        self._module.d.comb += a.eq(argument - curve.origin)
        if curve.pairs:
            for count in range(1, curve.pairs + 1):
                pairs = hdl.Mux(a[curve.width - 2 * count :].any(), pairs, count)
            a, pairs = self._register(a), self._register(pairs)
            a, clock = self._register(a << pairs.shift_left(1), curve.width), clock + 2
        index, fraction = a[curve.dropped + curve.fraction :], a[curve.dropped :][: curve.fraction]
        left = self._table(curve.nodes[:-1], index)
        slope = self._table([after - before for before, after in pairwise(curve.nodes)], index)
        rise = self._register(slope * self._register(fraction))
        value = self._register(self._register(left) + _shifted(rise, curve.fraction))
        # All but the last bit of the shift, which is then rounded away.
        shift = curve.shift - 1
        if curve.pairs:
            shift += curve.half_power * pairs
            for _ in range(4):
                shift = self._register(
                    shift, range(curve.shift + abs(curve.half_power) * curve.pairs)
                )
        value = self._register(value >> shift)
        return self._saturated(_rounded(value, 1) - curve.guard, curve), clock + 5

    def _table(self, words: Sequence[int], index: Value) -> Value:
        shape = hdl.Shape.cast(range(min(*words, 0), max(*words, 1) + 1))
        table = Memory(shape=shape, depth=len(words), init=words)
        self._module.submodules += table
        port = table.read_port()
        self._module.d.comb += [port.addr.eq(index), port.en.eq(self._enable)]
        return port.data


def _shifted(value: Value, shift: int) -> Value:
    return value.shift_right(shift) if shift > 0 else value.shift_left(-shift)


def _rounded(value: Value, shift: int) -> Value:
    return (value.shift_right(shift - 1) + 1).shift_right(1) if shift else value
