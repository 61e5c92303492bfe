"""Values in a pipeline that takes a sample every few clocks, and the registers between them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from amaranth import hdl
from amaranth.lib.memory import Memory

Value = Any  # Amaranth's operators are not annotated

_FEWEST_IN_RAM, _MOST_IN_RAM = 4, 33
"""Of a delay, in samples. Look-up tables hold 16 or 32 words, and a register follows them."""


def load(module: hdl.Module, register: Value, value: Value, when: Value) -> Value:
    """Clock `value` into `register`, and return that.

    Amaranth's `If` would become `always @*`, which SystemVerilog simulators leave unknown until
    one of its inputs changes.
    """
    module.d.sync += register.eq(value if when is None else hdl.Mux(when, value, register))
    return register


@dataclass(eq=False)
class Timed:
    """A value that is right from `clock` clocks after its sample came in, for `hold` clocks."""

    value: Value
    clock: int
    hold: float
    later: list["Timed"] = field(default_factory=list)

    def map(self, wiring: Callable[[Value], Value]) -> "Timed":
        """Some of its bits, or logic so shallow that it needs no register."""
        return Timed(wiring(self.value), self.clock, self.hold)


class Clocking:
    """Builds registers and memories. Nothing has a reset, and nothing waits for the output.

    Args:
        phases: A bit for each clock of a sample's period, of which one is high in turn.

    Attributes:
        name: Given to what is built next.
        memory_bits: In all the memories so far.
    """

    def __init__(self, module: hdl.Module, phases: Value) -> None:
        self.module, self._phases, self.period = module, phases, len(phases)
        self.name, self.memory_bits = "stage", 0

    def phase(self, clock: int) -> Value:
        """What is high at this clock of every sample. None for always."""
        return self._phases[clock % self.period] if self.period > 1 else None

    def wire(self, value: Value, shape: Value = None) -> Value:
        signal = hdl.Signal(value.shape() if shape is None else shape, name=self.name)
        self.module.d.comb += signal.eq(value)
        return signal

    def register(self, value: Value, when: Value = None, shape: Value = None) -> Value:
        signal = hdl.Signal(value.shape() if shape is None else shape, name=self.name)
        return load(self.module, signal, value, when)

    def memory(self, shape: Value, words: list[int], small: bool = False) -> Memory:
        """A `small` one stays out of block RAM, whose output is slow and whose size is fixed."""
        attributes = {"ram_style": "distributed"} if small else {}
        memory = Memory(shape=shape, depth=len(words), init=words, attrs=attributes)
        self.module.submodules += memory
        self.memory_bits += len(words) * hdl.Shape.cast(shape).width
        return memory

    def read(self, memory: Memory, address: Value, when: Value) -> Value:
        """The word at `address`, a clock later."""
        port = memory.read_port()
        self.module.d.comb += [port.addr.eq(address), port.en.eq(1 if when is None else when)]
        return port.data

    def write(self, memory: Memory, address: Value, word: Value, when: Value) -> None:
        port = memory.write_port()
        enable = 1 if when is None else when
        self.module.d.comb += [port.addr.eq(address), port.data.eq(word), port.en.eq(enable)]

    def computed(self, logic: Callable[..., Value], *inputs: Timed, shape: Value = None) -> Timed:
        """A register after `logic`, as soon as its inputs are there."""
        clock = max(each.clock for each in inputs)
        is_steady = all(each.hold == math.inf for each in inputs)
        value = logic(*(self.at(each, clock) for each in inputs))
        register = self.register(value, None if is_steady else self.phase(clock), shape)
        return Timed(register, clock + 1, math.inf if is_steady else self.period)

    def registered(self, timed: Timed) -> Timed:
        return self.computed(lambda same: same, timed)

    def at(self, timed: Timed, clock: int) -> Value:
        """The value at a later clock of the same sample."""
        copy = max((c for c in (timed, *timed.later) if c.clock <= clock), key=lambda c: c.clock)
        while clock >= copy.clock + copy.hold:
            last = copy.clock + int(copy.hold) - 1
            count = -((clock - last) // -self.period)
            count = count if self._suits_ram(copy.value, count) else 1
            value = self.delayed(copy.value, count, self.phase(last))
            copy = Timed(value, last + 1 + (count - 1) * self.period, self.period)
            timed.later.append(copy)
        return copy.value

    def delayed(self, value: Value, count: int, when: Value) -> Value:
        """`value` through `count` registers that move `when` that is high."""
        while self._suits_ram(value, count):
            depth = min(count, _MOST_IN_RAM) - 1
            ring = self.memory(value.shape(), [0] * depth, small=True)
            place = hdl.Signal(range(depth), name=f"{self.name}_place")
            load(self.module, place, hdl.Mux(place == depth - 1, 0, place + 1), when)
            self.write(ring, place, value, when)
            value, count = self.read(ring, place, when), count - depth - 1
        for _ in range(count):
            value = self.register(value, when)
        return value

    @staticmethod
    def _suits_ram(value: Value, count: int) -> bool:
        return count >= _FEWEST_IN_RAM and len(value) >= 4
