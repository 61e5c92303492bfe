"""The pipeline behind AXI4-Stream ports, with coefficients that can be reloaded."""

from amaranth import hdl
from amaranth.back import verilog

from unbend.deploy.codegen import address_bits, lane_bits
from unbend.deploy.quantization.fixed_model import FixedModel
from unbend.deploy.verilog.pipeline import Pipeline, Value, load
from unbend.graph.ports import lanes


def core(fixed: FixedModel) -> tuple[str, int]:
    """The Verilog, and the clocks from a sample's arrival to that of its result."""
    lane, program = lane_bits(fixed), fixed.integer.program
    counts = {"s": len(lanes(program.inputs)), "m": len(program.results)}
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
    running = port["aresetn"]

    warm_up = program.memory + 1
    silence = hdl.Signal(range(warm_up + 1), init=warm_up, name="silence")
    settling = silence.any()
    m.d.sync += silence.eq(hdl.Mux(running, silence - settling, warm_up))

    # A result that the sink refuses waits in `spare`, so that the whole pipeline's clock enable
    # comes from a register and not from the sink's tready.
    enable = hdl.Signal(init=1, name="enable")
    m.d.sync += enable.eq(~running | ~port["m_axis_tvalid"] | port["m_axis_tready"])
    m.d.comb += port["s_axis_tready"].eq(enable & ~settling)

    data = hdl.Mux(settling, 0, port["s_axis_tdata"])
    samples = [data[lane * n :][:lane].as_signed() for n in range(counts["s"])]
    coefficients = _coefficients(m, fixed, port)
    offered = port["s_axis_tvalid"]
    pipeline = Pipeline(m, fixed.integer, samples, coefficients, settling | offered, enable)

    valid, last = (hdl.Signal(pipeline.clocks, name=name) for name in ("valid", "last"))
    shifted = hdl.Mux(running, hdl.Cat(offered & ~settling, valid), 0)
    load(m, valid, shifted, enable | ~running)
    load(m, last, hdl.Cat(port["s_axis_tlast"], last), enable)
    extended = (word | hdl.Const(0, hdl.signed(lane)) for word in pipeline.results)
    beat = hdl.Cat(*extended, last[-1])
    spare = load(m, hdl.Signal(len(beat), name="spare"), beat, enable)
    m.d.comb += [
        port["m_axis_tvalid"].eq(~enable | valid[-1]),
        hdl.Cat(port["m_axis_tdata"], port["m_axis_tlast"]).eq(hdl.Mux(enable, beat, spare)),
    ]
    name, ports = f"{fixed.design.name}_core", [*port.values()]
    text = verilog.convert(m, name, ports=ports, emit_src=False, strip_internal_attrs=True)
    return text, pipeline.clocks


def _coefficients(m: hdl.Module, fixed: FixedModel, port: dict[str, Value]) -> list[Value]:
    """Two banks, so that a half-written set of coefficients is never in use."""
    active = []
    for address, word in enumerate(fixed.words):
        stage = fixed.integer.stages[fixed.integer.coefficients[address]]
        written, used = (
            hdl.Signal(range(stage.low, stage.high + 1), init=word, name=f"{bank}{address}")
            for bank in ("written", "coefficient")
        )
        load(m, written, port["coef_data"], port["coef_write"] & (port["coef_address"] == address))
        active.append(load(m, used, written, port["coef_commit"]))
    return active
