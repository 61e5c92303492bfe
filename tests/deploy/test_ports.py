"""A family of two inputs and two outputs, which no interpreter knows, from training to Verilog."""

from dataclasses import dataclass

import numpy as np
import pytest

import unbend
from unbend.graph.expression import Complex, tanh
from unbend.graph.ports import Port
from unbend.learning.records import Problem, Record
from unbend.learning.solvers.training import train
from unbend.measure import nmse_db
from unbend.models.conditions import Conditions
from unbend.models.network import Equation, Network
from unbend.models.scaling import Scaling
from unbend.models.structure import Structure


@dataclass(frozen=True)
class Coupled(Structure):
    """Each input bends the other's output. The second ports are complex or real as asked."""

    second_input: bool
    second_output: bool
    linear: bool = False

    def ports(self, is_complex):
        inputs = Port("a", True), Port("b", self.second_input)
        return inputs, (Port("u", True), Port("v", self.second_output))

    def connect(self, inputs, w):
        a, b = inputs
        bend = b.power if self.linear else tanh(b.power * w.real("k", 1.0) + w.real("bias"))
        u = w.complex("u <- a") * a + w.complex("u <- a b") * (a * bend).delay(2)
        v = b.delay(-1) * w.real("v <- b") + Complex((a.power + bend) * w.real("v <- a"))
        return u, v

    @classmethod
    def candidates(cls, space):
        yield from ()


Coupled.family = "coupled"  # named only now, so that it stays out of the searches


def device(x, structure):
    a, b = x
    bend = abs(b) ** 2 if structure.linear else np.tanh(1.5 * abs(b) ** 2 + 0.2)
    u = 0.8j * a + (0.2 - 0.1j) * np.roll(a * bend, 2)
    v = 0.7 * np.roll(b, -1) + 0.1 * (abs(a) ** 2 + bend)
    return np.array([u, v if structure.second_output else v.real], np.complex64)


def signals(structure, seed, length=3000):
    x = np.random.default_rng(seed).uniform(-0.6, 0.6, (2, length, 2)) @ [1, 1j]
    return np.array([x[0], x[1] if structure.second_input else x[1].real], np.complex64)


def record(x, y, weight=1.0):
    return Record(x, y, (range(10, 2400),), (range(2500, 2990),), weight)


@pytest.fixture(scope="module", params=[(True, True), (False, True), (True, False)])
def model(request):
    structure = Coupled(*request.param)
    # Each record leaves an input almost idle, so only both together show the whole device.
    inputs = (signals(structure, n) * np.float32([[[1], [0.01]], [[0.3], [1]]][n]) for n in (0, 1))
    problem = Problem(tuple(record(x, device(x, structure)) for x in inputs))
    trained = train(Equation(structure, True), problem, seed=0)
    conditions = Conditions("behavioral", input_rms=0.4)
    return unbend.Model(Network(trained.equation, trained.values), Scaling(), conditions)


def test_two_records_teach_it_the_device(model):
    x = signals(model.structure, 2)
    for got, wanted in zip(model(x, periodic=True), device(x, model.structure), strict=True):
        assert nmse_db(got, wanted) < -90  # single precision, with nothing else to limit it


def test_a_stream_equals_one_call_and_a_missing_port_is_refused(model):
    x, stream = signals(model.structure, 2), model.stream()
    blocks = [stream.push(x[:, :700]), stream.push([*x[:, 700:]]), stream.flush()]
    np.testing.assert_array_equal(np.hstack(blocks), model(x))
    with pytest.raises(unbend.UnbendError, match="2 equally long"):
        model(x[0])


@pytest.mark.parametrize("role", ["behavioral", "predistorter"])
@pytest.mark.parametrize(("to", "tools"), [("c", ["cc"]), ("verilog", ["iverilog", "vvp"])])
def test_python_c_and_verilog_give_the_same_bits(model, changed, make, tmp_path, role, to, tools):
    if role == "predistorter":
        equation = Equation.in_role(model.structure, role, True, False)
        model = changed(model, equation=equation, role=role, peak=0.5)
    fixed = unbend.export(model, to, tmp_path, 18, vectors=200).fixed
    result = make(tmp_path, "test", "CFLAGS=", needs=tools)
    assert result.returncode == 0 and "PASS" in result.stdout, result.stdout
    x = signals(model.structure, 2)
    assert nmse_db(fixed(x).ravel(), model(x).ravel()) < -75  # 18 bits, less range and headroom
    if role == "predistorter":
        assert abs(fixed(9 * x)).max() <= 0.5 and not fixed(0 * x).any()


@pytest.mark.parametrize("pace", ["samples_per_clock", "clocks_per_sample"])
def test_ports_keep_their_lanes_at_another_pace(model, make, tmp_path, pace):
    unbend.export(model, "verilog", tmp_path, 12, vectors=66, **{pace: 3})
    assert "PASS: 66" in make(tmp_path, "test", needs=["iverilog", "vvp"]).stdout


def test_onnx_has_a_lane_for_each_real_signal(model, tmp_path):
    pytest.importorskip("onnxruntime")
    assert unbend.export(model, "onnx", tmp_path).nmse_db < -100


@pytest.mark.parametrize("solver", ["lm", "adam"])
@pytest.mark.parametrize("linear", [True, False])
def test_records_that_disagree_count_by_their_weights(linear, solver):
    structure = Coupled(True, True, linear)
    x = signals(structure, 0, 3000)
    y = device(x, structure)
    problem = Problem((record(x, y, weight=3.0), record(x, 0.6 * y)))
    values = train(Equation(structure, True), problem, 0, solver).values
    # The ridge may cost 0.02 dB of the disagreement, which is 1 % here. Equal weights give 0.64.
    assert values["u <- a.im"] == pytest.approx(0.8 * (3 + 0.6) / 4, abs=0.01)
