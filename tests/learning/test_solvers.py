import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import least_squares

import unbend
from unbend.graph import cores
from unbend.learning.records import Problem, Record
from unbend.learning.selection.stepwise import grow, shrink
from unbend.learning.solvers.adam import adam
from unbend.learning.solvers.batches import batches
from unbend.learning.solvers.correlations import linear_normal
from unbend.learning.solvers.objective import Objective
from unbend.learning.solvers.training import train
from unbend.models.network import Equation


def white(length, seed=0):
    return (np.random.default_rng(seed).uniform(-0.7, 0.7, (length, 2)) @ [1, 1j]).astype("c8")


@given(st.lists(st.integers(-30, 30), min_size=4, max_size=8, unique=True), st.integers(0, 99))
def test_normal_equations_equal_those_of_the_whole_matrix(taps, start):
    x, y, spans = white(3000), white(3000, 1), (range(start, 1500), range(1700, 3000))
    equation = Equation(unbend.MPM(taps, 3), True)
    problem = Problem((Record(x, y, spans),))
    objective = Objective(equation, problem, equation.starts())
    padded = np.pad(x.astype(complex), 30)
    terms = [np.roll(padded * abs(padded) ** k, n)[30:-30] for n in sorted(taps) for k in (0, 2, 4)]
    matrix = np.array([t * unit for t in terms for unit in (1, 1j)])[:, np.r_[spans[0], spans[1]]]
    target = y[np.r_[spans[0], spans[1]]]
    energy = np.vdot(target, target).real
    zeros, both = dict.fromkeys(objective.names, 0.0), problem.training
    for normal in (linear_normal(objective, both), objective.normal(zeros, both, precise=True)):
        np.testing.assert_allclose(normal.gram, (matrix.conj() @ matrix.T).real / energy, atol=1e-6)
        np.testing.assert_allclose(
            normal.gradient, (matrix.conj() @ target).real / energy, atol=1e-6
        )


def test_least_squares_recovers_known_coefficients():
    x = white(4000)
    y = 0.9 * x + (0.1 - 0.2j) * np.roll(x * abs(x) ** 2, 3) + 0.05j * np.roll(x, -2)
    problem = Problem((Record(x, y.astype("c8"), (range(10, 3000),), (range(3100, 3900),)),))
    values = train(Equation(unbend.MPM([-2, 0, 3], 2), True), problem, seed=0).values
    known = {"x[0].re": 0.9, "x[3]|x[3]|^2.re": 0.1, "x[3]|x[3]|^2.im": -0.2, "x[-2].im": 0.05}
    assert values == pytest.approx(dict.fromkeys(values, 0) | known, abs=1e-5)


def test_levenberg_marquardt_gets_as_low_as_minpack():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 3000)
    y = 0.6 * np.tanh(3 * x - 1) + 0.4 * np.tanh(2 * x + 1) + 1e-3 * rng.normal(size=3000)

    def residual(p):
        return p[0] * np.tanh(p[1] * x + p[2]) + p[3] * np.tanh(p[4] * x + p[5]) + p[6] - y

    best = least_squares(residual, [0.6, 3, -1, 0.4, 2, 1, 0], method="lm").fun[2500:]
    problem = Problem(
        (Record(x.astype("f4"), y.astype("f4"), (range(2500),), (range(2500, 3000),)),)
    )
    trained = train(Equation(unbend.ANN((2,)), False), problem, seed=0)
    lowest_db = 10 * np.log10(best @ best / (y[2500:] @ y[2500:]))
    assert trained.validation_db == pytest.approx(lowest_db, abs=0.1)


def test_adam_finds_the_minimum_that_least_squares_does():
    x = white(4000)
    y = 0.9 * x + (0.1 - 0.2j) * np.roll(x * abs(x) ** 2, 1) + 0.01 * white(4000, 1)
    problem = Problem((Record(x, y.astype("c8"), (range(10, 3000),), (range(3100, 3900),)),))
    equation = Equation(unbend.MPM(2, 2), True)
    start = dict.fromkeys(equation.starts(), 0.0)
    trained = adam(Objective(equation, problem, start), start, np.random.default_rng(0))
    assert trained.validation_db == pytest.approx(
        train(equation, problem, 0).validation_db, abs=0.1
    )


def test_adam_trains_a_network_in_20_to_30_epochs(capture):
    result = unbend.fit(capture, unbend.RVFTDNN(3, (6,)), solver="adam")
    assert 20 <= result.steps <= 30
    assert result.metrics["nmse_db"] < result.metrics["nmse_before_db"] - 6


@given(st.integers(0, 1000))
def test_stepwise_selection_agrees_with_trying_everything(seed):
    rng = np.random.default_rng(seed)
    matrix, target = rng.normal(size=(30, 7)) @ rng.normal(size=(7, 7)), rng.normal(size=30)
    gram, gradient = matrix.T @ matrix, matrix.T @ target

    def error(columns):
        return np.linalg.lstsq(matrix[:, list(columns)], target)[1][0]

    added = grow(gram, gradient, np.array([0, 1]), 3)[-1]
    assert added == min(range(2, 7), key=lambda new: error([0, 1, new]))
    _, (kept, values), *_ = shrink(gram, gradient, np.arange(7))
    assert error(kept) == pytest.approx(min(error(np.delete(range(7), i)) for i in range(7)))
    np.testing.assert_allclose(values, np.linalg.lstsq(matrix[:, kept], target)[0], atol=1e-6)


def weighted_objective(structure, is_complex, emphasis=None, length=30_000):
    """Two records, one of them with a weight and with gaps, and random values."""
    rng = np.random.default_rng(0)
    x, y = (white(length, n) if is_complex else white(length, n).real.copy() for n in (0, 1))
    counted = (rng.random(length) < 0.8).astype("f4")
    spans = (range(3, length // 2), range(length // 2 + 7, length))
    records = Record(x, y, spans), Record(y, x, spans[:1], weight=3.0, counted=counted)
    equation = Equation(structure, is_complex)
    values = {name: 0.3 * rng.normal() for name in equation.starts()}
    return Objective(equation, Problem(records, emphasis), values), values


@pytest.mark.parametrize("emphasis", [None, lambda f: 1 + 3 * (abs(f) > 0.2)])
@pytest.mark.parametrize("is_complex", [True, False])
@pytest.mark.parametrize(
    "structure",
    [unbend.FilterAttention([-2, 0, 5], 1, (2,), output_taps=[-1, 3]), unbend.AGMPNN(3, 2, 2)],
)
def test_backward_pass_and_sketch_agree_with_the_whole_jacobian(structure, is_complex, emphasis):
    objective, values = weighted_objective(structure, is_complex, emphasis)
    spans = objective.problem.training
    exact, quick = (objective.normal(values, spans, precise) for precise in (True, False))
    assert quick.error == pytest.approx(exact.error, rel=1e-5)
    np.testing.assert_allclose(quick.gradient, exact.gradient, rtol=1e-3, atol=1e-5)
    assert np.linalg.norm(quick.gram - exact.gram) < 0.15 * np.linalg.norm(exact.gram)
    name = objective.names[0]
    up, down = (objective.error(values | {name: values[name] + d}, spans) for d in (0.001, -0.001))
    assert (down - up) / 0.004 == pytest.approx(quick.gradient[0], rel=0.01, abs=1e-4)


def test_sixteen_cores_have_work_and_give_the_bits_of_one(monkeypatch):
    found = []
    for count in (1, 16):
        monkeypatch.setattr(cores, "core_count", lambda count=count: count)
        objective, values = weighted_objective(unbend.RVFTDNN(9, (16,)), True, length=44_000)
        with cores.single_threaded_blas():
            found.append(objective.normal(values, objective.problem.training))
    assert len([*batches(objective.problem.training, 8, 0)]) >= 16
    np.testing.assert_equal(*map(vars, found))
