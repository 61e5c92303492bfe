"""States: what an amplifier remembers of its input's power, for longer than any delay line.

They are computed ahead of a program, which reads each at a port of its own. So the program stays
feed-forward. The recurrence is in integers wherever it runs, and is written once, in `advanced`.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from unbend.graph.compiling import INT, POINTER, Builder, compile_once
from unbend.graph.ports import Ports, State
from unbend.signals import Samples

SLOWEST = 17
"""The longest time constant is 2 ** 17 samples. A state has as many bits below its word, so that it
still moves for a gap of one count."""
FLOAT_BITS = 30
"""The word to which a power in floating point is cut."""


class Arithmetic(NamedTuple):
    """The operations on signed integers, in some language."""

    add: Callable[[Any, Any], Any]
    subtract: Callable[[Any, Any], Any]
    shift_right: Callable[[Any, Any], Any]
    larger: Callable[[Any, Any], Any]


def advanced(held: Any, power: Any, attack: Any, release: Any, do: Arithmetic) -> Any:
    """A state after one more sample. `power` has been shifted left by `SLOWEST`."""
    gap = do.subtract(power, held)
    # The quicker rate gives the larger step upwards, and the slower one the smaller step down.
    return do.add(held, do.larger(do.shift_right(gap, attack), do.shift_right(gap, release)))


def averaging_shift(ports: int) -> int:
    """States follow the sum of the ports' powers, halved so many times."""
    return (ports - 1).bit_length()


def states_of(ports: Ports) -> list[State]:
    return [port.state for port in ports if port.state]


class Follower:
    """Some states, part-way through a signal. They start at rest."""

    def __init__(self, states: Sequence[State]) -> None:
        self._states, self._held = states, [0] * len(states)

    def beside(self, x: Samples, full_scale: float, periodic: bool = False) -> Samples:
        """The next samples `x` and, in further rows, the states. Power counts up to full scale."""
        if not self._states:
            return x
        ports = np.atleast_2d(x)
        power = np.square(np.abs(ports) / np.float64(full_scale)).sum(axis=0)
        power = np.minimum(power / 2 ** averaging_shift(len(ports)), 1)
        words = self.words((power * 2**FLOAT_BITS).astype(np.int64), periodic)
        return np.concatenate([ports, words * (full_scale**2 / 2**FLOAT_BITS)], dtype=x.dtype)

    def beside_words(self, x: Samples, ports: int, bits: int, most_power: int) -> Samples:
        """Columns of each port's I and Q in words of `bits`, and further ones for the states."""
        if not self._states:
            return x
        most = (1 << bits - 1) - 1
        power = np.square(x.astype(np.int64).clip(-most, most)).sum(axis=1)
        power >>= bits - 1 + averaging_shift(ports)
        return np.column_stack([x, *self.words(np.minimum(power, most_power))])

    def words(self, power: Samples, periodic: bool = False) -> Samples:
        """A row for each state, in the units of `power`. If `periodic`, that has always played."""
        power = np.ascontiguousarray(power, np.int64) << SLOWEST
        rows = np.empty((len(self._states), len(power)), np.int64)
        for number, (state, row) in enumerate(zip(self._states, rows, strict=True)):
            if len(power):
                start = _in_a_loop(state, power, row) if periodic else self._held[number]
                self._held[number] = _run(state, start, power, row)
        return rows >> SLOWEST


def _run(state: State, start: int, power: Samples, out: Samples) -> int:
    call = np.array([power.ctypes.data, out.ctypes.data, *state], np.int64)
    compile_once(_build)(call.ctypes.data, len(power), start)
    return int(out[-1])


def _in_a_loop(state: State, power: Samples, scratch: Samples) -> int:
    """The value that one pass brings back, by Newton's steps on a convex, falling function."""
    start, nudge = 0, max(int(power.max()) >> 12, 1 << SLOWEST)
    for _ in range(12):
        here, above = (_run(state, value, power, scratch) for value in (start, start + nudge))
        kept = min((above - here) / nudge, 1 - 2.0**-SLOWEST)
        start += (step := round((here - start) / (1 - kept)))
        if not kept or abs(step) < nudge >> 8:
            break
    return start


def _build(function: ir.Function) -> None:
    call, count, start = function.args
    code = Builder(function.append_basic_block())
    *addresses, attack, release = code.fields(call, INT(0), 4)
    power, out = (code.inttoptr(address, POINTER) for address in addresses)
    do = Arithmetic(
        code.add, code.sub, code.ashr, lambda a, b: code.intrinsic("llvm.smax.i64", INT, a, b)
    )

    def step(n: ir.Value, held: ir.Value) -> list[ir.Value]:
        held = advanced(held, code.fields(power, n, 1)[0], attack, release, do)
        code.store(held, code.gep(out, [n], source_etype=INT))
        return [held]

    code.loop(INT(0), count, step, start)
    code.ret_void()
