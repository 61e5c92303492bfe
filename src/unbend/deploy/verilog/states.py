"""A program's states in hardware, ahead of its pipeline."""

from functools import partial, reduce
from operator import add, sub

from amaranth import hdl

from unbend.deploy.quantization.fixed_model import FixedModel
from unbend.deploy.verilog.multipliers import Multipliers
from unbend.deploy.verilog.timing import Clocking, Timed, Value, load
from unbend.graph.states import SLOWEST, Arithmetic, advanced, averaging_shift


def with_states(
    clocking: Clocking,
    multipliers: Multipliers,
    fixed: FixedModel,
    lanes: list[Timed],
    valid: Timed,
    clear: Timed,
) -> list[Timed]:
    """The `lanes`, which are those of each sample in a beat, with its states after each sample.

    A state's loop closes within one clock, so with several samples a clock it is the longest path.
    """
    clocking.name, bits, top = "state", fixed.bits, fixed.most_power
    most = (1 << bits - 1) - 1

    def squared(lane: Timed) -> Timed:
        word = clocking.computed(
            lambda v: hdl.Mux(v < -most, -most, hdl.Mux(v > most, most, v)),
            lane,
            shape=range(-most, most + 1),
        )
        return multipliers.product(word, word)

    def power(sample: list[Timed]) -> Timed:
        total = reduce(partial(clocking.computed, add), map(squared, sample))
        total = total.map(lambda v: v[bits - 1 + averaging_shift(fixed.model.wiring.count) :])
        return clocking.computed(lambda v: hdl.Mux(v > top, top, v), total, shape=bits - 1)

    def larger(a: Value, b: Value) -> Value:
        return clocking.wire(hdl.Mux(a > b, a, b))

    each = sum(1 + port.is_complex for port in fixed.model.program.given)
    samples = [lanes[n : n + each] for n in range(0, len(lanes), each)]
    powers = [*map(power, samples)]
    clock, shape = max(one.clock for one in powers), hdl.signed(bits + SLOWEST)
    when = clocking.at(valid, clock)
    when = when & clocking.phase(clock) if clocking.period > 1 else when
    do = Arithmetic(add, lambda a, b: clocking.wire(sub(a, b)), lambda a, n: a >> n, larger)
    for attack, release in fixed.model.wiring.states:
        held = register = hdl.Signal(shape, name="state")
        for sample, word in zip(samples, powers, strict=True):
            after = advanced(
                held, clocking.at(word, clock).shift_left(SLOWEST), attack, release, do
            )
            held = clocking.wire(hdl.Mux(clocking.at(clear, clock), 0, after), shape)
            sample.append(clocking.registered(Timed(held.shift_right(SLOWEST), clock, 1)))
        load(clocking.module, register, held, when)
    return [lane for sample in samples for lane in sample]
