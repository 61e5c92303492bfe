"""The amplifiers that are circuits, against ngspice and against circuit theory."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import resample

import unbend
from unbend.measure import nmse_db
from unbend.measure.blocks import rms
from unbend.plants import CIRCUITS, Circuit
from unbend.plants.circuits import CYCLES
from unbend.plants.netlist import LOSS, SATURATED_CURRENT, TURN_ON

TRANSISTOR = """
Bs{n} s{n} 0 V = {bias} + {amplitude} * ({wave})
Rg{n} s{n} a{n} {gate_resistance}
Lg{n} a{n} g{n} 1
Cg{n} g{n} 0 Q = 'v(g{n}) + {gate_varactor} / 2.5 * root(2.5 * v(g{n}))'
Cf{n} g{n} d{n} {feedback_capacitance}
Cd{n} d{n} 0 Q = '{drain_capacitance} * v(d{n}) - {drain_varactor} / 2 * root(2 - 2 * v(d{n}))'
Bd{n} d{n} 0 I = {most} * sigmoid(0.375 * (v(g{n}) + sqrt(v(g{n}) * v(g{n}) + {turn_on})))
+ * sigmoid(v(d{n}) / {knee})
Lc{n} bias c{n} {choke}
Rc{n} c{n} d{n} {loss}
"""
DOHERTY = """A Doherty, with a second of time for each radian of its carrier
.func root(w) {{sqrt(1 + w * w)}}
.func sigmoid(w) {{w / root(w)}}
Vs supply 0 1
Lf supply f {feed}
Rf f bias {feed_resistance}
Rd supply bias {feed_damping}
Cb bias 0 {decoupling}
Li d0 i 1
Ri i d1 {loss}
Lo d1 o {output_inductance}
Co o load {output_capacitance}
Rl load 0 {load}
{transistors}
.control
set filetype=ascii
tran {step} {stop} 0 {step}
linearize v(load)
wrdata load.txt v(load)
quit
.endc
.end
"""


def test_a_doherty_agrees_with_ngspice_on_the_same_netlist(make, tmp_path):
    circuit, length, steps = Circuit(doherty=True, reflection=0.1 + 0.1j), 32, 400
    tones = {-3: 0.3, -1: 0.25j, 2: -0.2, 4: 0.25 * np.exp(1j)}
    x = sum(a * np.exp(2j * np.pi * k * np.arange(length) / length) for k, a in tones.items())
    values = circuit.elements | {"loss": LOSS, "most": SATURATED_CURRENT, "turn_on": TURN_ON**2}

    def wave(delay):
        time = f"(time - {2 * np.pi * delay})"
        return " + ".join(
            f"{abs(a)} * cos({1 + k / (CYCLES * length)} * {time} + {np.angle(a)})"
            for k, a in tones.items()
        )

    transistors = "".join(
        TRANSISTOR.format(n=n, bias=bias, amplitude=amplitude, wave=wave(delay), **values)
        for n, (bias, amplitude, delay) in enumerate(circuit.sources)
    )
    period = 2 * np.pi * CYCLES * length
    times = {"step": 2 * np.pi / steps, "stop": 2 * period}
    (tmp_path / "pa.cir").write_text(DOHERTY.format(transistors=transistors, **values, **times))
    (tmp_path / "Makefile").write_text("all:\n\tngspice -b pa.cir\n")
    make(tmp_path, needs=["ngspice"])
    count = steps * CYCLES * length
    load = np.loadtxt(tmp_path / "load.txt")[count : 2 * count, 1]
    envelope = resample(2 * load * np.exp(-2j * np.pi * np.arange(count) / steps), length)
    y = circuit.plant(noise_db=None)(x)
    assert nmse_db(y, envelope) < -50
    assert nmse_db(y, x * np.vdot(x, y) / np.vdot(x, x)) > -20  # so it is far from linear


@pytest.mark.parametrize("reflection", [0, 0.2, -0.2, 0.2j, -0.2j])
def test_the_small_signal_gain_is_that_of_nodal_analysis(reflection):
    circuit = Circuit(
        bias=0.3, gate_varactor=0, drain_varactor=0, feedback=0, reflection=reflection
    )
    e = circuit.elements

    def channel(gate, drain):
        on = 0.375 * (gate + np.hypot(gate, TURN_ON))
        return SATURATED_CURRENT * on / np.hypot(1, on) * drain / np.hypot(e["knee"], drain)

    drain = 1 - channel(0.3, 1) * (LOSS + e["feed_resistance"])
    gm = (channel(0.3 + 1e-6, drain) - channel(0.3, drain)) / 1e-6
    gds = (channel(0.3, drain + 1e-6) - channel(0.3, drain)) / 1e-6
    load = (1 + reflection) / (1 - reflection)
    bias = 1 / (1j * e["decoupling"] + 1 / e["feed_damping"] + 1 / (1j * e["feed"]))
    tank = 1j * e["drain_capacitance"] + 1 / (1j * e["choke"] + LOSS + bias) + gds
    expected = circuit.drive * gm / (tank + 1 / load) * load.real / load
    gain = circuit.plant(noise_db=None)(np.full(64, 1e-3 + 0j)).mean() / 1e-3
    assert gain == pytest.approx(expected, rel=3e-3)


def test_traps_lower_the_gain_after_a_burst_and_let_go():
    circuit = replace(CIRCUITS["gan-circuit"], heat=0)
    x = np.where(np.arange(16384) < 500, 1, 0.05) + 0j
    gain = abs(circuit.plant(noise_db=None)(x)) / 0.05
    soon, later, last = gain[[700, 700 + 2500, 16000]]
    assert soon < 0.8 * last
    assert (last - later) / (last - soon) == pytest.approx(np.exp(-1), abs=0.1)


@pytest.mark.parametrize("name", CIRCUITS)
def test_a_circuit_is_a_loop_that_turns_with_its_drive(name, run, tmp_path):
    x = unbend.waveforms.ofdm(1500, 100e6, 20e6).samples
    np.save(tmp_path / "x.npy", 1j * np.roll(x, 333))
    assert not run("simulate", tmp_path / "x.npy", tmp_path / "y.npy", "--plant", name).status
    y = CIRCUITS[name].plant(noise_db=None)(x)
    assert nmse_db(np.load(tmp_path / "y.npy"), 1j * np.roll(y, 333)) < -55
    assert 0.7 < rms(y) / rms(x) < 1.4


@pytest.mark.parametrize("values", [{"knee": 0}, {"reflection": 0.9}, {"drive": np.nan}])
def test_values_out_of_range_are_refused(values):
    with pytest.raises(unbend.UnbendError, match=next(iter(values))):
        Circuit(**values)
