"""The compiled loop that runs any program in float32.

It takes the signal a tile at a time. A step's sum over a whole tile stays in the processor's
vector registers while its terms are added. One small compilation serves every model, so trying
another structure costs nothing.
"""

import ctypes
import functools
import threading
from collections.abc import Callable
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
        self, start: ir.Value, stop: ir.Value, carried: ir.Value, body: Callable[..., ir.Value]
    ) -> ir.Value:
        """`for i in range(start, stop): carried = body(i, carried)`"""
        before = self.block
        head, inside, after = (self.append_basic_block() for _ in range(3))
        self.branch(head)
        self.position_at_end(head)
        index, value = self.phi(_INT), self.phi(carried.type)
        index.add_incoming(start, before)
        value.add_incoming(carried, before)
        self.cbranch(self.icmp_signed("<", index, stop), inside, after)
        self.position_at_end(inside)
        value.add_incoming(body(index, value), self.block)
        index.add_incoming(self.add(index, _INT(1)), self.block)
        self.branch(head)
        self.position_at_end(after)
        return value


def _build(function: ir.Function) -> None:
    steps, reads, lines, weights, biases, work, x, out = function.args[:8]
    step_count, line_count, tiles, warm_up, x_row, out_row = function.args[8:]
    code = _Builder(function.append_basic_block())

    def add_term(signals: int, term: ir.Value, total: ir.Value) -> ir.Value:
        product = code.spread(weights, term)
        for place in code.fields(reads, term, 2)[:signals]:
            product *= _Tile(code, code.floats(work, place))
        return (product + _Tile(code, total)).value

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
            # Tiles that only fill the delay lines land on the first result, which overwrites them.
            column = code.sub(tile, warm_up)
            column = code.select(code.icmp_signed(">", column, _INT(0)), column, _INT(0))
            code.put(total, out, code.add(code.mul(row, out_row), code.mul(column, size)))

    def run_step(tile: ir.Value, step: ir.Value, start: ir.Value) -> ir.Value:
        op, place, row, middle, stop = code.fields(steps, step, 5)
        total = code.spread(biases, step).value
        total = code.loop(start, middle, total, functools.partial(add_term, 1))
        total = code.loop(middle, stop, total, functools.partial(add_term, 2))
        done = code.append_basic_block()
        switch = code.switch(op, done)
        for number, name in enumerate(OPS):
            code.position_at_end(code.append_basic_block())
            switch.add_case(_INT(number), code.block)
            finish(name, total, place, row, tile)
            code.branch(done)
        code.position_at_end(done)
        return stop

    def move_line(line: ir.Value, nothing: ir.Value) -> ir.Value:
        (place,) = code.fields(lines, line, 1)
        code.put(code.floats(work, code.add(place, _INT(TILE)), LINE), work, place)
        return nothing

    def run_tile(tile: ir.Value, nothing: ir.Value) -> ir.Value:
        code.loop(_INT(0), step_count, _INT(0), functools.partial(run_step, tile))
        return code.loop(_INT(0), line_count, nothing, move_line)

    code.loop(_INT(0), tiles, _INT(0), run_tile)
    code.ret_void()


@functools.cache
def _compile() -> tuple[Callable[..., None], llvm.ExecutionEngine]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    module = ir.Module()
    _build(ir.Function(module, ir.FunctionType(ir.VoidType(), [_POINTER] * 8 + [_INT] * 6), "run"))
    target = llvm.Target.from_default_triple().create_target_machine(
        llvm.get_host_cpu_name(), _FEATURES.flatten(), jit=True
    )
    engine = llvm.create_mcjit_compiler(
        llvm.parse_assembly(str(module), llvm.create_context()), target
    )
    engine.finalize_object()
    signature = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 8, *[ctypes.c_int64] * 6)
    return signature(engine.get_function_address("run")), engine  # the engine owns the code


_COMPILING = threading.Lock()


def compiled() -> Callable[..., None]:
    """The kernel. It releases the GIL, and takes the addresses of eight arrays, then six counts.

    steps: For each step its number in `OPS`, its place in `work`, its row of `x` or `out`, and
        where in `reads` its terms of one signal, and then those of two, end.
    reads: For each term, the places in `work` of its signals.
    lines: The places of the cache lines that hold past samples, each just before its step's tile.
    weights: For each term, its sign times its stored factor.
    biases: For each step, the sum of its terms that read no signal.
    work: All tiles. The first holds the real part of a result until its pair is written.
    x, out: A row of whole tiles for each port.
    counts: Steps, lines, tiles, tiles whose results are dropped, floats in a row of `x` and `out`.
    """
    with _COMPILING:
        return _compile()[0]
