"""The multipliers, each of which serves one product on every clock of a sample's period."""

from functools import reduce
from operator import or_

from amaranth import hdl

from unbend.deploy.verilog.timing import Clocking, Timed, Value

_CLOCKS = 2  # the registers before and after the product, which lie inside a DSP block


class Multipliers:
    """Hands out products. The module `name` of core.v.jinja is the multiplier itself.

    Attributes:
        widths: After `connect`, those of each multiplier's two signed operands.
    """

    def __init__(self, clocking: Clocking, name: str) -> None:
        self._clocking, self._name = clocking, name
        self._turns: list[dict[int, tuple[Value, Value, Value]]] = []
        self.widths: list[tuple[int, int]] = []

    def product(self, *factors: Timed) -> Timed:
        """At the first clock at which the last multiplier is free, so that none is left idle."""
        clocking, period = self._clocking, self._clocking.period
        if any(_is_trivial(factor.value) for factor in factors):
            return clocking.computed(_without_multiplier, *factors)
        if not self._turns or len(self._turns[-1]) == period:
            self._turns.append({})
        clock, turns = max(factor.clock for factor in factors), self._turns[-1]
        while clock % period in turns:
            clock += 1
        a, b = sorted((_signed(clocking.at(factor, clock)) for factor in factors), key=len)
        result = hdl.Signal(hdl.signed(len(a) + len(b)), name=f"{clocking.name}_product")
        turns[clock % period] = a, b, result
        return Timed(result, clock + _CLOCKS, 1)

    def connect(self) -> None:
        clocking = self._clocking
        for turns in self._turns:
            *operands, results = zip(*turns.values(), strict=True)
            a, b = (self._in_turn(dict(zip(turns, side, strict=True))) for side in operands)
            p = hdl.Signal(hdl.signed(len(a) + len(b)), name="product")
            clocking.module.submodules += hdl.Instance(
                self._name, p_A=len(a), p_B=len(b), i_clock=hdl.ClockSignal(), i_a=a, i_b=b, o_p=p
            )
            clocking.module.d.comb += [result.eq(p) for result in results]
            self.widths.append((len(a), len(b)))

    def _in_turn(self, values: dict[int, Value]) -> Value:
        clocking, shape = self._clocking, hdl.signed(max(map(len, values.values())))
        if len(values) == 1:
            return clocking.wire(next(iter(values.values())), shape)
        gated = (hdl.Mux(clocking.phase(clock), value, 0) for clock, value in values.items())
        return clocking.wire(reduce(or_, gated), shape)


def _signed(value: Value) -> Value:
    return value if value.shape().signed else hdl.Cat(value, hdl.Const(0, 1)).as_signed()


def _is_trivial(value: Value) -> bool:
    """Whether it only gates the other factor, or shifts it."""
    if isinstance(value, hdl.Const):
        return abs(value.value).bit_count() < 2
    return value.shape() == hdl.unsigned(1)


def _without_multiplier(a: Value, b: Value) -> Value:
    a, b = (a, b) if _is_trivial(a) else (b, a)
    if not isinstance(a, hdl.Const):
        return hdl.Mux(a, b, 0)
    return (b if a.value > 0 else -b).shift_left(a.value.bit_length() - 1) if a.value else a
