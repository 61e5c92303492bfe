"""The compiled loop that runs any integer program, a tile at a time like the one for floats.

Words are stored in 32 bits and computed in 64.
"""

from collections.abc import Callable
from functools import partial

from llvmlite import ir

from unbend.graph.compiling import FEATURES, INT, POINTER, Builder, compile_once

TILE = 64 if FEATURES.get("avx512f") else 32
"""Samples in a tile. Their sums take a quarter or half of the vector registers."""
LINE = 16
"""Words in a cache line, the unit in which delay lines move."""
CURVE_FIELDS = (
    *("origin", "width", "pairs", "dropped", "fraction"),
    *("shift", "half_power", "guard", "low", "high"),
)

_WORD, _TILE = ir.IntType(32), ir.VectorType(INT, TILE)
_PART = 8  # samples that go through a curve together, so that its many values stay in registers


class _Builder(Builder):
    def words(self, array: ir.Value, index: ir.Value) -> ir.Value:
        return self.sext(self.get(array, index, _WORD, TILE), _TILE)

    def keep(self, values: ir.Value, array: ir.Value, index: ir.Value) -> None:
        self.put(self.trunc(values, ir.VectorType(_WORD, values.type.count)), array, index)

    def spread(self, value: ir.Value, count: int = TILE) -> ir.Value:
        one = self.insert_element(ir.VectorType(INT, 1)(None), value, INT(0))
        return self.pick(one, one, [0] * count)

    def lanewise(self, name: str, value: ir.Value, other: ir.Value) -> ir.Value:
        return self.intrinsic(f"llvm.{name}.v{value.type.count}i64", value.type, value, other)

    def clipped(self, value: ir.Value, low: ir.Value, high: ir.Value) -> ir.Value:
        return self.lanewise("smin", self.lanewise("smax", value, low), high)

    def narrow(self, value: ir.Value) -> ir.Value:
        """`value`, which fits 32 bits. Saying so selects the quick multiplication."""
        half = value.type(32)
        return self.ashr(self.shl(value, half), half)

    def curve(self, argument: ir.Value, nodes: ir.Value, *fields: ir.Value) -> ir.Value:
        """As `tables.Curve` defines it."""
        origin, width, pairs, dropped, fraction, shift, half_power, guard, low, high = fields
        kind, a = argument.type, self.sub(argument, origin)
        zeros = self.sub(self.lanewise("ctlz", a, ir.IntType(1)(0)), self.sub(kind(64), width))
        e = self.lanewise("smin", self.lshr(zeros, kind(1)), pairs)
        m = self.lshr(self.shl(a, self.add(e, e)), dropped)
        index = self.lshr(m, fraction)
        both = kind(None)
        for lane in map(INT, range(_PART)):
            place = self.gep(nodes, [self.extract_element(index, lane)], source_etype=INT)
            both = self.insert_element(both, self.load(place, typ=INT), lane)
        left, slope = self.ashr(both, kind(32)), self.narrow(both)
        rise = self.mul(slope, self.sub(m, self.shl(index, fraction)))
        t = self.add(left, self.ashr(rise, fraction))
        shift = self.add(shift, self.mul(self.narrow(half_power), self.narrow(e)))
        t = self.ashr(self.add(t, self.lshr(self.shl(kind(1), shift), kind(1))), shift)
        return self.clipped(self.sub(t, guard), low, high)


def _build(function: ir.Function) -> None:
    call, tiles, warm_up = function.args
    code = _Builder(function.append_basic_block())
    *addresses, stage_count, line_count, x_row, out_row = code.fields(call, INT(0), 12)
    pointers = (code.inttoptr(address, POINTER) for address in addresses)
    stages, addends, lines, curves, nodes, work, x, out = pointers

    def add(kind: int, addend: ir.Value, total: ir.Value) -> list[ir.Value]:
        place, other, shift, sign = code.fields(addends, addend, 4)
        factor = code.words(work, other) if kind else code.narrow(code.spread(other))
        term = code.mul(code.words(work, place), factor)
        term = (code.shl if kind == 2 else code.ashr)(term, code.spread(shift))
        return [code.add(total, code.xor(term, code.spread(sign)))]

    def look_up(curve: ir.Value, word: ir.Value, place: ir.Value) -> None:
        first, *fields = code.fields(curves, curve, 1 + len(CURVE_FIELDS))
        table = code.gep(nodes, [first], source_etype=INT)
        fields = [code.spread(field, _PART) for field in fields]
        code.put(word, work, INT(0))

        def part(number: ir.Value) -> list[ir.Value]:
            start = code.mul(number, INT(_PART))
            result = code.curve(code.get(work, start, INT, _PART), table, *fields)
            code.keep(result, work, code.add(place, start))
            return []

        code.loop(INT(0), INT(TILE // _PART), part)

    def run_stage(tile: ir.Value, stage: ir.Value, start: ir.Value) -> list[ir.Value]:
        place, bias, shift, low, high, curve, source, target, *ends = code.fields(stages, stage, 11)
        with code.if_then(code.icmp_signed(">=", source, INT(0))):
            first = code.add(code.mul(source, x_row), code.mul(tile, INT(TILE)))
            code.put(code.get(x, first, _WORD, TILE), work, place)
        total = code.spread(bias)
        for kind, stop in enumerate(ends):
            (total,), start = code.loop(start, stop, partial(add, kind), total), stop
        word = code.clipped(code.ashr(total, code.spread(shift)), *map(code.spread, (low, high)))
        with code.if_else(code.icmp_signed("<", curve, INT(0))) as (plain, curved):
            with plain:
                code.keep(word, work, place)
            with curved:
                look_up(curve, word, place)
        column = code.mul(code.sub(tile, warm_up), INT(TILE))
        with code.if_then(code.icmp_signed(">=", code.or_(target, column), INT(0))):
            first = code.add(code.mul(target, out_row), column)
            code.put(code.get(work, place, _WORD, TILE), out, first)
        return [start]

    def move_line(line: ir.Value) -> list[ir.Value]:
        (place,) = code.fields(lines, line, 1)
        code.put(code.get(work, code.add(place, INT(TILE)), _WORD, LINE), work, place)
        return []

    def run_tile(tile: ir.Value) -> list[ir.Value]:
        code.loop(INT(0), stage_count, partial(run_stage, tile), INT(0))
        return code.loop(INT(0), line_count, move_line)

    code.loop(INT(0), tiles, run_tile)
    code.ret_void()


def compiled() -> Callable[[int, int, int], None]:
    """The kernel. It takes the address of a call, the tiles to run, and how many of them to drop.

    A call is 64-bit integers: the addresses of eight arrays, then the numbers of stages and lines,
    and the words in a row of `x` and of `out`.

    stages: For each its place in `work`, bias, shift, limits, curve, row of `x` and row of `out`
        (each of the three may be -1), and where in `addends` three kinds end: a signal times a
        word, two signals, and two signals shifted to the left.
    addends: For each the place of a signal, a word or another place, the shift, and 0 or, to add
        the one's complement, -1.
    lines: The places of the cache lines that hold past samples, each just before its stage's tile.
    curves: For each its start in `nodes`, and its `CURVE_FIELDS`.
    nodes: Each in the upper half of 64 bits, with the rise to the next in the lower.
    work: All tiles, after two that hold a curve's arguments.
    x, out: A row of whole tiles for each lane.
    """
    return compile_once(_build)
