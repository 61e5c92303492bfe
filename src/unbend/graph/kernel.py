"""The compiled loop that runs any program in float32.

It takes the signal a tile at a time. A step's sum over a whole tile stays in the processor's
vector registers while its terms are added. One small compilation serves every model, so trying
another structure costs nothing.
"""

import ctypes
import functools
import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import llvmlite.binding as llvm
from llvmlite import ir

_FEATURES = llvm.get_host_cpu_features()
TILE = 128 if _FEATURES.get("avx512f") else 64
"""Samples in a tile: as many as half the vector registers hold, or fewer."""
LINE = 16
"""Samples in a cache line, the unit in which delay lines move."""

_FLOAT, _INT, _POINTER = ir.FloatType(), ir.IntType(64), ir.PointerType()
_TILE = ir.VectorType(_FLOAT, TILE)


@dataclass(frozen=True)
class _Tile:
    """A tile of values in the function being built. Arithmetic on it emits instructions."""

    code: ir.IRBuilder
    value: ir.Value

    def _operand(self, other: "_Tile | float") -> ir.Value:
        return other.value if isinstance(other, _Tile) else _TILE(float(other))

    def _emit(self, operation: str, other: "_Tile | float") -> "_Tile":
        emit = getattr(self.code, operation)
        return _Tile(self.code, emit(self.value, self._operand(other), flags=["contract"]))

    __add__ = __radd__ = lambda self, other: self._emit("fadd", other)
    __mul__ = __rmul__ = lambda self, other: self._emit("fmul", other)

    def __sub__(self, other: "_Tile") -> "_Tile":
        return self._emit("fsub", other)

    def __truediv__(self, other: "_Tile") -> "_Tile":
        return self._emit("fdiv", other)

    def reciprocal(self) -> "_Tile":
        return _Tile(self.code, _TILE(1.0)) / self

    def sqrt(self) -> "_Tile":
        name, module = f"llvm.sqrt.v{TILE}f32", self.code.module
        root = module.globals.get(name) or ir.Function(
            module, ir.FunctionType(_TILE, [_TILE]), name
        )
        return _Tile(self.code, self.code.call(root, [self.value]))

    def where(self, test: str, bound: float, then: "_Tile | float") -> "_Tile":
        """`then` where `self test bound` holds, and `bound` elsewhere."""
        holds = self.code.fcmp_ordered(test, self.value, self._operand(bound))
        return _Tile(self.code, self.code.select(holds, self._operand(then), self._operand(bound)))

    def bound(self, test: str, bound: float) -> "_Tile":
        return self.where(test, bound, self)


def _tanh_ratio(s: _Tile) -> tuple[_Tile, _Tile]:
    """tanh(s) as p / q, by Lambert's continued fraction to the seventh order."""
    u = s.bound(">", -4.5).bound("<", 4.5)
    v = u * u
    return u * (135135 + v * (17325 + v * (378 + v))), 135135 + v * (62370 + v * (3150 + v * 28))


def _tanh(s: _Tile) -> _Tile:
    p, q = _tanh_ratio(0.5 * s)
    return 2 * p * q / (p * p + q * q)


def _exp(s: _Tile) -> _Tile:
    p, q = _tanh_ratio(0.25 * s)
    root = (q + p) / (q - p)
    return root * root


_FUNCTIONS: dict[str, Callable[[_Tile], _Tile]] = {
    "sum": lambda s: s,
    "relu": lambda s: s.bound(">", 0),
    "step": lambda s: s.where(">", 0, 1),
    "sqrt": _Tile.sqrt,
    "reciprocal": _Tile.reciprocal,
    "tanh": _tanh,
    "exp": _exp,
    "limit": lambda s: s.bound(">", 1).sqrt().reciprocal(),
}
OPS = (*_FUNCTIONS, "read", "read I", "read Q", "write", "write I", "write IQ")
"""Of a complex result, I is a "sum" into the first tile, and Q a "write IQ" that joins the two."""


class _Builder(ir.IRBuilder):
    def address(self, array: ir.Value, index: ir.Value, kind: ir.Type = _FLOAT) -> ir.Value:
        return self.gep(array, [index], source_etype=kind)

    def floats(self, array: ir.Value, index: ir.Value, count: int = TILE) -> ir.Value:
        return self.load(self.address(array, index), typ=ir.VectorType(_FLOAT, count), align=4)

    def put(self, values: ir.Value, array: ir.Value, index: ir.Value) -> None:
        self.store(values, self.address(array, index), align=4)

    def fields(self, array: ir.Value, row: ir.Value, count: int) -> list[ir.Value]:
        """One row of a table of `count` integer columns."""
        start = self.address(array, self.mul(row, _INT(count)), _INT)
        return [self.load(self.address(start, _INT(i), _INT), typ=_INT) for i in range(count)]

    def pick(self, first: ir.Value, second: ir.Value, lanes: list[int]) -> ir.Value:
        return self.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(lanes))(lanes))

    def spread(self, array: ir.Value, index: ir.Value) -> _Tile:
        """A tile filled with one value of `array`."""
        one = self.floats(array, index, 1)
        return _Tile(self, self.pick(one, one, [0] * TILE))

    def loop(
        self,
        start: ir.Value,
        stop: ir.Value,
        body: Callable[..., Sequence[ir.Value]],
        *carried: ir.Value,
    ) -> list[ir.Value]:
        """`for i in range(start, stop): carried = body(i, *carried)`"""
        before = self.block
        inside, after = (self.append_basic_block() for _ in range(2))
        self.cbranch(self.icmp_signed("<", start, stop), inside, after)
        self.position_at_end(inside)
        index, *values = phis = [self.phi(value.type) for value in (start, *carried)]
        updated, following = body(index, *values), self.add(index, _INT(1))
        last = self.block
        self.cbranch(self.icmp_signed("<", following, stop), inside, after)
        self.position_at_end(after)
        results = [self.phi(value.type) for value in carried]
        for phi, first, later in zip(
            [*phis, *results],
            [start, *carried, *carried],
            [following, *updated, *updated],
            strict=True,
        ):
            phi.add_incoming(first, before)
            phi.add_incoming(later, last)
        return results


def _build(function: ir.Function) -> None:
    call, tiles, whole = function.args
    code = _Builder(function.append_basic_block())
    *addresses, step_count, line_count, warm_up, fold, x_row, out_row = code.fields(
        call, _INT(0), 15
    )
    pointers = (code.inttoptr(address, _POINTER) for address in addresses)
    steps, reads, lines, weights, biases, work, x, out, factors = pointers

    def add_term(signals: int, read: ir.Value, *totals: ir.Value) -> list[ir.Value]:
        places, first = code.fields(reads, read, 2)[:signals], code.mul(read, _INT(2))
        factors = [_Tile(code, code.floats(work, place)) for place in places]
        return [
            (
                math.prod(factors, start=code.spread(weights, code.add(first, _INT(n))))
                + _Tile(code, total)
            ).value
            for n, total in enumerate(totals)
        ]

    def finish(op: str, total: ir.Value, place: ir.Value, row: ir.Value, tile: ir.Value) -> None:
        size = _INT(TILE if op in ("read", "write") else 2 * TILE)
        first = code.add(code.mul(row, x_row), code.mul(tile, size))
        if op in _FUNCTIONS:
            code.put(_FUNCTIONS[op](_Tile(code, total)).value, work, place)
        elif op == "read":
            code.put(code.floats(x, first), work, place)
        elif op in ("read I", "read Q"):
            both = code.floats(x, first, 2 * TILE)
            code.put(code.pick(both, both, [*range(op == "read Q", 2 * TILE, 2)]), work, place)
        else:
            if op != "write":
                i_and_q = (
                    (total, _TILE(0.0)) if op == "write I" else (code.floats(work, _INT(0)), total)
                )
                lanes = [i + part * TILE for i in range(TILE) for part in (0, 1)]
                total = code.pick(*i_and_q, lanes=lanes)
            column, first = code.sub(tile, warm_up), code.mul(row, out_row)
            with (
                code.if_then(code.icmp_signed(">=", column, _INT(0))),
                code.if_else(code.icmp_signed("<", fold, _INT(0))) as (plain, folding),
            ):
                with plain:
                    code.put(total, out, code.add(first, code.mul(column, size)))
                with folding:
                    factor = code.floats(factors, code.mul(column, size), size.constant)
                    at = code.add(first, code.mul(code.and_(column, fold), size))
                    product = code.fmul(total, factor, flags=["contract"])
                    before = code.floats(out, at, size.constant)
                    code.put(code.fadd(product, before, flags=["contract"]), out, at)

    def run_step(
        tile: ir.Value, step: ir.Value, start: ir.Value, total: ir.Value
    ) -> list[ir.Value]:
        op, place, row, paired, single, stop = code.fields(steps, step, 6)
        following = code.spread(biases, code.add(step, _INT(1))).value
        one, two = (functools.partial(add_term, signals) for signals in (1, 2))
        total, following = code.loop(start, paired, one, total, following)
        (total,) = code.loop(single, stop, two, *code.loop(paired, single, one, total))
        done = code.append_basic_block()
        switch = code.switch(op, done)
        for number, name in enumerate(OPS):
            code.position_at_end(code.append_basic_block())
            switch.add_case(_INT(number), code.block)
            finish(name, total, place, row, tile)
            code.branch(done)
        code.position_at_end(done)
        return [stop, following]

    def move_line(line: ir.Value) -> list[ir.Value]:
        (place,) = code.fields(lines, line, 1)
        code.put(code.floats(work, code.add(place, _INT(TILE)), LINE), work, place)
        return []

    def run_tile(tile: ir.Value) -> list[ir.Value]:
        first = code.spread(biases, _INT(0)).value
        code.loop(_INT(0), step_count, functools.partial(run_step, tile), _INT(0), first)
        moving = code.select(code.icmp_signed("<", tile, whole), line_count, _INT(0))
        return code.loop(_INT(0), moving, move_line)

    code.loop(_INT(0), tiles, run_tile)
    code.ret_void()


@functools.cache
def _compile() -> tuple[Callable[..., None], llvm.ExecutionEngine]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    module = ir.Module()
    _build(ir.Function(module, ir.FunctionType(ir.VoidType(), [_POINTER, _INT, _INT]), "run"))
    target = llvm.Target.from_default_triple().create_target_machine(
        llvm.get_host_cpu_name(), _FEATURES.flatten(), jit=True
    )
    engine = llvm.create_mcjit_compiler(
        llvm.parse_assembly(str(module), llvm.create_context()), target
    )
    engine.finalize_object()
    signature = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
    return signature(engine.get_function_address("run")), engine  # the engine owns the code


_COMPILING = threading.Lock()


def compiled() -> Callable[..., None]:
    """The kernel. It releases the GIL.

    It takes the address of a call, the tiles to run, and the tiles after which the delay lines move
    on. A call is 64-bit integers: the addresses of nine arrays, then six counts.

    steps: For each step its number in `OPS`, its place in `work`, its row of `x` or `out`, and
        where in `reads` three kinds end: the signals that it shares with the next step, its own
        terms of one signal, and those of two.
    reads: For each read, the places in `work` of its signals.
    lines: The places of the cache lines that hold past samples, each just before its step's tile.
    weights: For each read, its factor in its own step and in the next.
    biases: For each step, the sum of its terms that read no signal, and one spare.
    work: All tiles. The first holds the real part of a result until its pair is written.
    x, out: A row of whole tiles for each port.
    factors: When folding, one for each float of an unfolded row of results.
    counts: Steps, lines, tiles whose results are dropped, the fold, and the floats in a row of `x`
        and of `out`. Unless the fold is -1, tile n times its factors is added to tile `n & fold`.
    """
    with _COMPILING:
        return _compile()[0]
