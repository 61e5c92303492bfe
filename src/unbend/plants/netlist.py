"""The circuit of a class AB or a Doherty amplifier, as differential equations.

Time is in radians of the carrier. The supply is 1, and so is a transistor's best load.

    source - R - L - gate         drain - choke - bias node - feed, with R across it - supply
    gate - Cgd - drain            bias node - decoupling capacitor - ground
    main drain - L - peaking drain            (with the drains' capacitors, an impedance inverter)
    last drain - L - C - load
"""

from typing import NamedTuple

from unbend.plants.runge_kutta import Equations, Value, Values

SATURATED_CURRENT, TURN_ON = 3.0, 0.1
"""A channel's current tends to the first, and sets in over about so much gate voltage."""
LOSS = 0.005
"""The series resistance of the drain chokes and of the inverter."""


class Elements(NamedTuple):
    """The netlist's values. Each gate has an inductance of 1 and a mean capacitance near 1."""

    gate_resistance: float
    gate_varactor: float
    feedback_capacitance: float
    knee: float
    choke: float
    drain_capacitance: float
    drain_varactor: float
    feed: float
    feed_resistance: float
    feed_damping: float
    decoupling: float
    output_inductance: float
    output_capacitance: float
    load: float


def _sigmoid(v: Value) -> Value:
    return v / (1 + v * v).sqrt()


def equations(states: Values, inputs: Values, constants: Values) -> Equations:
    """The outputs are the load's voltage, the main drain's squared swing, and the dissipation.

    Args:
        states: The currents in the feed and the load, and the voltages on their capacitors. Then
            for each transistor its gate's current and voltage and its choke's current and drain's
            voltage, and last the inverter's current.
        inputs: The threshold that traps raise, the share of the current that heat leaves, and
            each transistor's source.
    """
    e = Elements(*constants)  # type: ignore[arg-type]
    feed, bias, load, blocked, *rest = states
    threshold, share, *sources = inputs
    transistors = [rest[4 * n : 4 * n + 4] for n in range(len(sources))]
    charging = feed + (1 - bias) / e.feed_damping - sum(choke for _, _, choke, _ in transistors)
    drains = [drain for *_, drain in transistors]
    slopes = [
        (1 - bias - e.feed_resistance * feed) / e.feed,
        charging / e.decoupling,
        (drains[-1] - blocked - e.load * load) / e.output_inductance,
        load / e.output_capacitance,
    ]
    inverter = rest[4 * len(sources) :]
    leaving = [inverter[0], load - inverter[0]] if inverter else [load]
    heating = []
    for source, out, (into_gate, gate, choke, drain) in zip(
        sources, leaving, transistors, strict=True
    ):
        above = gate - threshold
        on = 0.5 * (above + (above * above + TURN_ON**2).sqrt())
        channel = SATURATED_CURRENT * share * _sigmoid(0.75 * on) * _sigmoid(drain / e.knee)
        into_drain, across = choke - channel - out, e.feedback_capacitance
        at_gate = 1 + across + e.gate_varactor * _sigmoid(2.5 * gate)
        at_drain = e.drain_capacitance + across + e.drain_varactor * _sigmoid(2 - 2 * drain)
        determinant = at_gate * at_drain - across * across
        slopes += [
            source - gate - e.gate_resistance * into_gate,
            (at_drain * into_gate + across * into_drain) / determinant,
            (bias - drain - LOSS * choke) / e.choke,
            (at_gate * into_drain + across * into_gate) / determinant,
        ]
        heating.append(channel * drain)
    slopes += [drains[0] - drains[-1] - LOSS * current for current in inverter]
    swing = drains[0] - bias
    return slopes, [e.load * load, swing * swing, sum(heating[1:], heating[0])]
