"""The float kernel, the derivatives and the count, on graphs that are no model's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unbend.graph import expression as e
from unbend.graph.counting import count
from unbend.graph.derivatives import derivatives, is_linear
from unbend.graph.floating import Machine
from unbend.graph.ports import Port
from unbend.graph.program import schedule


def source(is_complex):
    return e.sources([Port("x", is_complex)])[0]


def program(signals, is_complex=False):
    return schedule((Port("x", is_complex),), {str(n): s for n, s in enumerate(signals)})


def run(signals, x, **values):
    machine = Machine(program(signals, np.iscomplexobj(x)))
    return machine.run(machine.load(values), x, 0, len(x))


def late(x, lag):
    return np.roll(np.pad(x, 200), lag)[200:-200]


@pytest.mark.parametrize(
    ("function", "low", "high", "exact"),
    [
        ("relu", -3, 3, lambda s: np.maximum(s, 0)),
        ("step", -3, 3, lambda s: s > 0),
        ("sqrt", 0, 9, np.sqrt),
        ("reciprocal", 0.5, 9, np.reciprocal),
        ("tanh", -40, 40, np.tanh),
        ("exp", -60, 0, np.exp),
        ("limit", 0, 100, lambda s: np.maximum(s, 1) ** -0.5),
    ],
)
def test_functions_are_true_to_a_millionth(function, low, high, exact):
    x = np.linspace(low, high, 4001, dtype=np.float32)
    (y,) = run([source(False).re.apply(function)], x)
    np.testing.assert_allclose(y, exact(x.astype(float)), rtol=0, atol=1e-6)


@given(*[st.integers(-70, 70)] * 3, st.integers(1, 400))
def test_delays_nest_and_look_ahead(a, b, c, length):
    x = np.random.default_rng(length).normal(size=length).astype(np.float32)
    s = source(False).re
    (y,) = run([e.tanh(s.delay(a) * s.delay(b)).delay(c) + s], x)
    np.testing.assert_allclose(y, np.tanh(late(x, a + c) * late(x, b + c)) + x, atol=2e-6)


@pytest.mark.parametrize("function", ["sum", "relu", "sqrt", "reciprocal", "tanh", "exp", "limit"])
def test_derivatives_match_differences(function):
    x = np.random.default_rng(0).uniform(0.6, 1.0, 200).astype(np.float32)
    s, a, b = source(False).re, e.coefficient("a"), e.coefficient("b")
    inner = s * a + s.delay(2) * b
    bent = (-inner if function == "exp" else inner).apply(function)
    y = bent * bent.delay(-1) + bent.delay(3) * a
    values = {"a": 1.3, "b": 0.9}
    for name, slope in zip(values, run(derivatives(y, list(values)), x, **values), strict=True):
        up, down = (
            run([y], x, **values | {name: values[name] + d})[0, 5:-5] for d in (0.01, -0.01)
        )
        np.testing.assert_allclose(slope[5:-5], (up - down) / 0.02, rtol=2e-3, atol=1e-4)


def test_the_envelope_has_a_finite_slope_in_silence():
    envelope = (source(True) * e.coefficient("a")).envelope
    assert not run(derivatives(envelope, ["a"]), np.zeros(8, np.complex64), a=1.0).any()


def test_linearity_is_read_off_the_graph():
    s, a, b = source(False).re, e.coefficient("a"), e.coefficient("b")
    y = [e.tanh(s * a) * b]
    assert is_linear(y, ["b"])
    assert not is_linear(y, ["a"])
    assert not is_linear([s * a * b], ["a", "b"])


def test_softmax_survives_large_scores():
    x = np.linspace(-1, 1, 101, dtype=np.float32)
    s = source(False).re
    shares = run(e.softmax([s * e.constant(500), -s * e.constant(500), s]), x)
    scores = np.array([500 * x, -500 * x, x], float)
    np.testing.assert_allclose(shares, np.exp(scores) / np.exp(scores).sum(axis=0), atol=1e-5)


def test_a_complex_filter_costs_four_multiplies_a_tap():
    x = source(True)
    y = e.total(
        e.Complex(e.coefficient(f"{lag}.re"), e.coefficient(f"{lag}.im")) * x.delay(lag)
        for lag in range(5)
    )
    cost = count(program([y], True), 10)
    assert (cost.multiplies, cost.adds) == (4 * 5, 4 * 5 - 2)


def test_a_part_of_a_machine_equals_the_whole_with_zeros():
    x = np.random.default_rng(0).normal(size=300).astype(np.float32)
    s, (a, b, c) = source(False).re, map(e.coefficient, "abc")
    rows = [e.tanh(s * a).delay(2) * b, e.relu(s * c) + s.delay(-1) * b, (s * c).apply("exp")]
    machine = Machine(program(rows))
    part = machine.only([1, 2], {"a", "b"})
    whole = machine.run(machine.load({"a": 0.5, "b": 2.0, "c": 0.0}), x, 0, 300)
    np.testing.assert_array_equal(part.run(part.load({"a": 0.5, "b": 2.0}), x, 0, 300), whole[1:])


@given(st.integers(1, 5), st.integers(-9, 9), st.integers(1, 700))
def test_a_stride_gives_every_few_results_of_the_whole(stride, start, length):
    x = np.random.default_rng(length).normal(size=(length, 2)).astype("f4").view("c8")[:, 0]
    z = (source(True).delay(-3) * source(True).delay(4).envelope).delay(0)
    machine = Machine(program([z + z.delay(7), z.delay(1) * z], True))
    whole, part = (
        machine.run(machine.load({}), x, start, length + 9),
        machine.only([0, 1], (), stride),
    )
    np.testing.assert_allclose(
        part.run(part.load({}), x, start, length + 9), whole[:, ::stride], rtol=1e-6, atol=1e-6
    )


@given(st.integers(0, 10_000))
def test_sums_that_share_their_signals_equal_their_equations(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=200).astype(np.float32)
    signals, exact = [source(False).re], [np.pad(x.astype(float), (0, 40))]
    for _ in range(8):
        reads = zip(rng.integers(-2, 0, 5) % len(signals), rng.integers(0, 3, 5), strict=True)
        terms = [(int(n), int(lag), rng.uniform(-0.5, 0.5)) for n, lag in reads]
        total = sum((signals[n].delay(lag) * e.constant(w) for n, lag, w in terms), e.ZERO)
        signals.append(total.delay(0))
        exact.append(sum(w * late(exact[n], lag) for n, lag, w in terms))
    np.testing.assert_allclose(run(signals, x), np.array(exact)[:, :200], atol=1e-5)
