"""A laser's rate equations in their own units, integrated in one loop that LLVM compiles."""

import ctypes
import functools
from collections.abc import Callable
from dataclasses import dataclass

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir

from unbend.signals import Samples

RUNS = 16
"""Runs side by side. They fill the processor's vector lanes, which one serial run cannot."""
Constants = tuple[float, float, float, float, float]

_INT, _LANES = ir.IntType(64), ir.VectorType(ir.DoubleType(), RUNS)


@dataclass(frozen=True)
class _Runs:
    """One value of each run, in the function being built. Arithmetic on it emits instructions."""

    code: ir.IRBuilder
    value: ir.Value

    def _emit(self, operation: str, other: "_Runs | float") -> "_Runs":
        operand = other.value if isinstance(other, _Runs) else _LANES(float(other))
        emit = getattr(self.code, operation)
        return _Runs(self.code, emit(self.value, operand, flags=["contract"]))

    __add__ = __radd__ = functools.partialmethod(_emit, "fadd")
    __mul__ = __rmul__ = functools.partialmethod(_emit, "fmul")
    __sub__ = functools.partialmethod(_emit, "fsub")
    __truediv__ = functools.partialmethod(_emit, "fdiv")

    def positive(self) -> "_Runs":
        above = self.code.fcmp_ordered(">", self.value, _LANES(0.0))
        return _Runs(self.code, self.code.select(above, self.value, _LANES(0.0)))


def _step(
    n: _Runs, s: _Runs, currents: list[_Runs], constants: list[_Runs]
) -> tuple[_Runs, _Runs, _Runs]:
    """Carriers and photons after one step of classical Runge-Kutta, and the phase gained in it."""
    lifetimes, transparency, compression, spontaneous, alpha, step = constants

    def rates(n: _Runs, s: _Runs, current: _Runs) -> tuple[_Runs, _Runs]:
        stimulated = (n - transparency).positive() * s / (1 + compression * s)
        return lifetimes * (current.positive() - n - stimulated), stimulated - s + spontaneous * n

    (before, now, then, after), half, sixth = currents, 0.5 * step, step * (1 / 6)
    midway = (9 * (now + then) - before - after) * (1 / 16)
    n1, s1 = rates(n, s, now)
    n2, s2 = rates(n + half * n1, s + half * s1, midway)
    n3, s3 = rates(n + half * n2, s + half * s2, midway)
    n4, s4 = rates(n + step * n3, s + step * s3, then)
    # The phase's rate is linear in the carriers, so its four stages reduce to this.
    turn = half * alpha * (n - transparency - 1 + sixth * (n1 + n2 + n3))
    return n + sixth * (n1 + 2 * (n2 + n3) + n4), s + sixth * (s1 + 2 * (s2 + s3) + s4), turn


def _build(function: ir.Function) -> None:
    given, currents, light, turns, steps = function.args
    code = ir.IRBuilder(entry := function.append_basic_block())

    def row(array: ir.Value, index: ir.Value) -> ir.Value:
        return code.gep(array, [index], source_etype=_LANES)

    def load(array: ir.Value, index: ir.Value) -> _Runs:
        return _Runs(code, code.load(row(array, index), typ=_LANES, align=8))

    n_start, s_start, *constants = (load(given, _INT(k)) for k in range(8))
    code.branch(loop := function.append_basic_block())
    code.position_at_end(loop)
    k, n, s = code.phi(_INT), code.phi(_LANES), code.phi(_LANES)
    around = [load(currents, code.add(k, _INT(ahead))) for ahead in range(4)]
    n_next, s_next, turn = _step(_Runs(code, n), _Runs(code, s), around, constants)
    code.store(s, row(light, k), align=8)
    code.store(turn.value, row(turns, k), align=8)
    k_next = code.add(k, _INT(1))
    firsts, nexts = (_INT(0), n_start.value, s_start.value), (k_next, n_next.value, s_next.value)
    for variable, first, following in zip((k, n, s), firsts, nexts, strict=True):
        variable.add_incoming(first, entry)
        variable.add_incoming(following, loop)
    code.cbranch(code.icmp_signed("<", k_next, steps), loop, end := function.append_basic_block())
    code.position_at_end(end)
    code.ret_void()


@functools.cache
def _compiled() -> tuple[Callable[..., None], llvm.ExecutionEngine]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    module, arguments = ir.Module(), [ir.PointerType()] * 4 + [_INT]
    _build(ir.Function(module, ir.FunctionType(ir.VoidType(), arguments), "integrate"))
    target = llvm.Target.from_default_triple().create_target_machine(
        llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten(), jit=True
    )
    parsed = llvm.parse_assembly(str(module), llvm.create_context())
    (engine := llvm.create_mcjit_compiler(parsed, target)).finalize_object()
    signature = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4, ctypes.c_int64)
    return signature(engine.get_function_address("integrate")), engine  # The engine owns the code.


def integrate(
    constants: Constants, start: tuple[float, float], currents: Samples, step: float
) -> tuple[Samples, Samples]:
    """The photons at each sample, and the phase gained up to the next.

    Each of the `RUNS` columns of `currents` is a run of its own, and a cubic between samples that
    lie `step` apart. Carriers and photons are `start` at the second sample, and the results reach
    from there to the last sample but two.
    """
    given = np.outer([*start, *constants, step], np.ones(RUNS))
    currents = np.ascontiguousarray(currents, float).reshape(-1, RUNS)
    light, turns = np.empty((2, len(currents) - 3, RUNS))
    _compiled()[0](*(array.ctypes.data for array in (given, currents, light, turns)), len(light))
    return light, turns
