"""The pipeline behind AXI4-Stream ports, with coefficients that can be reloaded."""

from amaranth import hdl
from amaranth.back import verilog

from unbend.deploy.codegen import address_bits, lane_bits
from unbend.deploy.quantization.fixed_model import FixedModel
from unbend.deploy.verilog.coefficients import Coefficients
from unbend.deploy.verilog.multipliers import Multipliers
from unbend.deploy.verilog.pipeline import Pipeline
from unbend.deploy.verilog.resources import Core
from unbend.deploy.verilog.states import with_states
from unbend.deploy.verilog.timing import Clocking, Timed, Value
from unbend.graph.ports import lanes

_QUEUE_CLOCKS = 3  # writing the queue, reading it, and the output register


def core(fixed: FixedModel, samples_per_clock: int, clocks_per_sample: int) -> tuple[str, Core]:
    """The Verilog, and what it takes."""
    integer, lane = fixed.integer.in_phases(samples_per_clock), lane_bits(fixed)
    counts = {"s": len(lanes(integer.program.given)), "m": len(integer.program.results)}
    widths = {"aclk": 1, "aresetn": 1}
    for side, count in counts.items():
        parts = {"tdata": lane * count, "tvalid": 1, "tready": 1, "tlast": 1}
        widths |= {f"{side}_axis_{part}": width for part, width in parts.items()}
    widths |= {"coef_write": 1, "coef_commit": 1}
    widths |= {"coef_address": address_bits(fixed), "coef_data": fixed.coefficient_bits}
    port = {name: hdl.Signal(width, name=name) for name, width in widths.items()}

    m = hdl.Module()
    m.domains.sync = domain = hdl.ClockDomain(reset_less=True)
    m.d.comb += domain.clk.eq(port["aclk"])
    running, phases = port["aresetn"], hdl.Signal(clocks_per_sample, init=1, name="phases")
    m.d.sync += phases.eq(hdl.Mux(running, phases.rotate_left(1), 1))
    clocking = Clocking(m, phases)

    warm_up, room = integer.program.memory + 1, hdl.Signal(init=1, name="room")
    silence = hdl.Signal(range(warm_up + 1), init=warm_up, name="silence")
    settling = silence.any()
    m.d.sync += silence.eq(hdl.Mux(running, silence - (settling & phases[0]), warm_up))
    m.d.comb += port["s_axis_tready"].eq(room & phases[0] & ~settling)
    taken = port["s_axis_tready"] & port["s_axis_tvalid"]

    def entering(value: Value) -> Timed:
        return clocking.registered(Timed(value, 0, 1))

    data = entering(hdl.Mux(settling, 0, port["s_axis_tdata"]))
    words = (data.value[lane * n :][:lane].as_signed() for n in range(counts["s"]))
    samples = [Timed(word, data.clock, data.hold) for word in words]
    multipliers = Multipliers(clocking, f"{fixed.design.name}_multiplier")
    coefficients = Coefficients(clocking, fixed, port)
    fed = entering(settling | taken)
    if fixed.model.wiring.states:
        samples = with_states(clocking, multipliers, fixed, samples, fed, entering(settling))
    results = Pipeline(clocking, multipliers, integer, samples, coefficients, fed).results
    multipliers.connect()

    clocking.name, clocks = "queue", max(result.clock for result in (data, *results))
    extended = (clocking.wire(clocking.at(result, clocks), hdl.signed(lane)) for result in results)
    beat = hdl.Cat(*extended, clocking.at(entering(port["s_axis_tlast"]), clocks))
    under_way = hdl.Signal(clocks, name="under_way")
    m.d.sync += under_way.eq(hdl.Mux(running, hdl.Cat(taken, under_way), 0))
    m.d.sync += room.eq(_queue(clocking, port, beat, taken, under_way))

    name, ports = f"{fixed.design.name}_core", [*port.values()]
    text = verilog.convert(m, name, ports=ports, emit_src=False, strip_internal_attrs=True)
    return text, Core(
        latency_clocks=clocks + _QUEUE_CLOCKS,
        samples_per_clock=samples_per_clock,
        clocks_per_sample=clocks_per_sample,
        multipliers=len(multipliers.widths),
        multiplier_bits=max(map(max, multipliers.widths), default=0),
        memory_bits=clocking.memory_bits,
    )


def _queue(
    clocking: Clocking, port: dict[str, Value], beat: Value, taken: Value, under_way: Value
) -> Value:
    """Results wait here for the sink, so the pipeline never stops. Returns whether there is room.

    A place is set aside for each sample as it is taken.
    """
    m, running = clocking.module, port["aresetn"]
    # The count is a clock old when it is compared, and so is the answer when it is used.
    bits = ((len(under_way) + _QUEUE_CLOCKS) // clocking.period + 4).bit_length()
    queue = clocking.memory(len(beat), [0] * 2**bits)
    written, read = (hdl.Signal(bits + 1, name=name) for name in ("written", "read"))
    owed, fetched = hdl.Signal(bits + 1, name="owed"), hdl.Signal(name="fetched")
    offered, waiting = hdl.Signal(name="offered"), written != read
    moving = ~offered | port["m_axis_tready"]
    clocking.write(queue, written[:bits], beat, under_way[-1])
    out = clocking.register(clocking.read(queue, read[:bits], moving), moving)
    for register, value in (
        (written, written + under_way[-1]),
        (read, read + (waiting & moving)),
        (owed, owed + taken - (waiting & moving)),
        (fetched, hdl.Mux(moving, waiting, fetched)),
        (offered, hdl.Mux(moving, fetched, offered)),
    ):
        m.d.sync += register.eq(hdl.Mux(running, value, 0))
    m.d.comb += port["m_axis_tvalid"].eq(offered)
    m.d.comb += hdl.Cat(port["m_axis_tdata"], port["m_axis_tlast"]).eq(out)
    return owed < 2**bits - 2
