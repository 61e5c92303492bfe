"""The compiled loop that runs any program in float32.

It takes the signal a tile at a time. A step's sum over a whole tile stays in the processor's
vector registers while its terms are added. One small compilation serves every model, so trying
another structure costs nothing.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

from llvmlite import ir

from unbend.graph.compiling import FEATURES, INT, POINTER, Builder, compile_once

TILE = 128 if FEATURES.get("avx512f") else 64
"""Samples in a tile: as many as half the vector registers hold, or fewer."""
LINE = 16
"""Samples in a cache line, the unit in which delay lines move."""

_FLOAT = ir.FloatType()
_TILE = ir.VectorType(_FLOAT, TILE)


@dataclass(frozen=True)
class _Tile:
    """A tile of values in the function being built. Arithmetic on it emits instructions."""

    code: Builder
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
        return _Tile(self.code, self.code.intrinsic(f"llvm.sqrt.v{TILE}f32", _TILE, self.value))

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


class _Builder(Builder):
    def floats(self, array: ir.Value, index: ir.Value, count: int = TILE) -> ir.Value:
        return self.get(array, index, _FLOAT, count)

    def spread(self, array: ir.Value, index: ir.Value) -> _Tile:
        """A tile filled with one value of `array`."""
        one = self.floats(array, index, 1)
        return _Tile(self, self.pick(one, one, [0] * TILE))


def _build(function: ir.Function) -> None:
    call, tiles, whole = function.args
    code = _Builder(function.append_basic_block())
    *addresses, step_count, line_count, warm_up, fold, x_row, out_row = code.fields(
        call, INT(0), 15
    )
    pointers = (code.inttoptr(address, POINTER) for address in addresses)
    steps, reads, lines, weights, biases, work, x, out, factors = pointers

    def add_term(signals: int, read: ir.Value, *totals: ir.Value) -> list[ir.Value]:
        places, first = code.fields(reads, read, 2)[:signals], code.mul(read, INT(2))
        factors = [_Tile(code, code.floats(work, place)) for place in places]
        return [
            (
                math.prod(factors, start=code.spread(weights, code.add(first, INT(n))))
                + _Tile(code, total)
            ).value
            for n, total in enumerate(totals)
        ]

    def finish(op: str, total: ir.Value, place: ir.Value, row: ir.Value, tile: ir.Value) -> None:
        size = INT(TILE if op in ("read", "write") else 2 * TILE)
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
                    (total, _TILE(0.0)) if op == "write I" else (code.floats(work, INT(0)), total)
                )
                lanes = [i + part * TILE for i in range(TILE) for part in (0, 1)]
                total = code.pick(*i_and_q, lanes=lanes)
            column, first = code.sub(tile, warm_up), code.mul(row, out_row)
            with (
                code.if_then(code.icmp_signed(">=", column, INT(0))),
                code.if_else(code.icmp_signed("<", fold, INT(0))) as (plain, folding),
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
        following = code.spread(biases, code.add(step, INT(1))).value
        one, two = (functools.partial(add_term, signals) for signals in (1, 2))
        total, following = code.loop(start, paired, one, total, following)
        (total,) = code.loop(single, stop, two, *code.loop(paired, single, one, total))
        done = code.append_basic_block()
        switch = code.switch(op, done)
        for number, name in enumerate(OPS):
            code.position_at_end(code.append_basic_block())
            switch.add_case(INT(number), code.block)
            finish(name, total, place, row, tile)
            code.branch(done)
        code.position_at_end(done)
        return [stop, following]

    def move_line(line: ir.Value) -> list[ir.Value]:
        (place,) = code.fields(lines, line, 1)
        code.put(code.floats(work, code.add(place, INT(TILE)), LINE), work, place)
        return []

    def run_tile(tile: ir.Value) -> list[ir.Value]:
        first = code.spread(biases, INT(0)).value
        code.loop(INT(0), step_count, functools.partial(run_step, tile), INT(0), first)
        moving = code.select(code.icmp_signed("<", tile, whole), line_count, INT(0))
        return code.loop(INT(0), moving, move_line)

    code.loop(INT(0), tiles, run_tile)
    code.ret_void()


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
    return compile_once(_build)
