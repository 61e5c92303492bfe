"""Differential equations, integrated by classical Runge-Kutta in one loop that LLVM compiles."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from llvmlite import ir

from unbend.graph.compiling import INT, POINTER, Builder, compile_once
from unbend.signals import Samples

RUNS = 16
"""Runs side by side. They fill the processor's vector lanes, which one serial run cannot."""
_DOUBLE = ir.DoubleType()
_LANES = ir.VectorType(_DOUBLE, RUNS)


@dataclass(frozen=True)
class Value:
    """One value of each run, in the function being built. Arithmetic on it emits instructions."""

    code: Builder
    value: ir.Value

    def _emit(self, operation: str, other: "Value | float") -> "Value":
        operand = other.value if isinstance(other, Value) else _LANES(float(other))
        emit = getattr(self.code, operation)
        return Value(self.code, emit(self.value, operand, flags=["contract"]))

    __add__ = __radd__ = functools.partialmethod(_emit, "fadd")
    __mul__ = __rmul__ = functools.partialmethod(_emit, "fmul")
    __sub__ = functools.partialmethod(_emit, "fsub")
    __truediv__ = functools.partialmethod(_emit, "fdiv")

    def __rsub__(self, other: float) -> "Value":
        return self * -1 + other

    def positive(self) -> "Value":
        above = self.code.fcmp_ordered(">", self.value, _LANES(0.0))
        return Value(self.code, self.code.select(above, self.value, _LANES(0.0)))

    def sqrt(self) -> "Value":
        return Value(self.code, self.code.intrinsic(f"llvm.sqrt.v{RUNS}f64", _LANES, self.value))


Values = Sequence[Value]
Equations = tuple[Values, Values]
"""d states / dt, and the outputs to record."""
System = Callable[[Values, Values, Values], Equations]
"""Takes the states, the inputs and the constants."""


def integrate(
    system: System,
    constants: Sequence[float],
    states: Samples,
    inputs: Samples,
    step: float,
    outputs: int,
) -> Samples:
    """The system's outputs, as (outputs, samples, `RUNS`).

    Args:
        states: As (states, `RUNS`), at the second sample. They are advanced in place to the last
            sample but one, where inputs that overlap these by three samples carry on.
        inputs: As (inputs, samples, `RUNS`), with a cubic between samples that lie `step` apart.
            The outputs reach from the second sample to the last but two.
    """
    given = np.outer([step, *constants], np.ones(RUNS))
    inputs = np.ascontiguousarray(inputs, float)
    recorded = np.empty((outputs, inputs.shape[1] - 3, RUNS))
    call = np.array([array.ctypes.data for array in (given, states, inputs, recorded)], np.int64)
    build = _builder(system, len(given), len(states), len(inputs))
    compile_once(build)(call.ctypes.data, inputs.shape[1], recorded.shape[1])
    return recorded


def _step(
    system: System, states: Values, around: Sequence[Values], step: Value, constants: Values
) -> tuple[Values, Values]:
    """The states after one step, and the outputs before it. `around` has four input samples."""
    _, now, then, _ = around
    midway = [(9 * (b + c) - a - d) * (1 / 16) for a, b, c, d in zip(*around, strict=True)]
    first, outputs = system(states, now, constants)
    stages = [first]
    for share, inputs in ((0.5, midway), (0.5, midway), (1, then)):
        moved = [s + share * step * slope for s, slope in zip(states, stages[-1], strict=True)]
        stages.append(system(moved, inputs, constants)[0])
    each = zip(states, *stages, strict=True)
    return [s + step * (1 / 6) * (a + 2 * (b + c) + d) for s, a, b, c, d in each], outputs


@functools.cache
def _builder(system: System, *counts: int) -> Callable[[ir.Function], None]:
    given_count, state_count, input_count = counts

    def build(function: ir.Function) -> None:
        call, samples, steps = function.args
        code = Builder(function.append_basic_block())
        given, held, inputs, recorded = (
            code.inttoptr(address, POINTER) for address in code.fields(call, INT(0), 4)
        )

        def place(row: int, length: ir.Value, index: ir.Value) -> ir.Value:
            return code.mul(code.add(code.mul(INT(row), length), index), INT(RUNS))

        def load(array: ir.Value, at: ir.Value) -> Value:
            return Value(code, code.get(array, at, _DOUBLE, RUNS))

        step, *constants = (load(given, INT(n * RUNS)) for n in range(given_count))

        def advance(k: ir.Value, *states: ir.Value) -> list[ir.Value]:
            around = [
                [load(inputs, place(n, samples, at)) for n in range(input_count)]
                for at in (code.add(k, INT(ahead)) for ahead in range(4))
            ]
            later, outputs = _step(
                system, [Value(code, s) for s in states], around, step, constants
            )
            for n, output in enumerate(outputs):
                code.put(output.value, recorded, place(n, steps, k))
            return [state.value for state in later]

        starts = (load(held, INT(n * RUNS)).value for n in range(state_count))
        for n, state in enumerate(code.loop(INT(0), steps, advance, *starts)):
            code.put(state, held, INT(n * RUNS))
        code.ret_void()

    return build
