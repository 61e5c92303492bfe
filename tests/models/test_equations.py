"""Each family against its equation, written out in NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import unbend

TAPS = st.lists(st.integers(-20, 40), min_size=1, max_size=4, unique=True)
ROOM = 100


def check(model, x, equation):
    """`equation` gets the padded signal, the real values, and the complex values by name."""
    values = model.coefficients

    def pair(name):
        return values[f"{name}.re"] + 1j * values[f"{name}.im"]

    expected = equation(np.pad(x, ROOM), values, pair if model.is_complex else values.get)
    np.testing.assert_allclose(model(x), expected[ROOM:-ROOM], atol=1e-5, rtol=1e-5)


def term(lag, power, envelope_lag=None):
    envelope_lag = lag if envelope_lag is None else envelope_lag
    return f"x[{lag}]|x[{envelope_lag}]|^{power}" if power else f"x[{lag}]"


def layers(inputs, hidden, values, letter="h"):
    for depth, width in enumerate(hidden, 1):
        names = [f"{letter}{depth}[{j}]" for j in range(width)]
        weights = np.array([[values[f"{n} <- {source}"] for source in inputs] for n in names])
        bias = np.array([[values[f"{n} bias"]] for n in names])
        inputs = dict(zip(names, np.tanh(weights @ [*inputs.values()] + bias), strict=True))
    return inputs


@given(TAPS, st.integers(1, 5), st.sampled_from([("even", 2), ("all", 1)]), st.booleans())
def test_mpm_is_equation_2(draw, noise, taps, orders, powers, is_complex):
    kind, step = powers

    def equation(x, _, c):
        return sum(
            c(term(lag, step * k)) * np.roll(x, lag) * np.abs(np.roll(x, lag)) ** (step * k)
            for lag in taps
            for k in range(orders)
        )

    model = draw(unbend.MPM(taps, orders, kind), is_complex=is_complex)
    check(model, noise(300, is_complex), equation)
    assert model.cost.parameters == (1 + is_complex) * len(taps) * orders


def offset_polynomial(x, c, b, taps, orders, prefix=""):
    return sum(
        c(prefix + term(lag, 2 * k)) * np.roll(x, lag) * (np.abs(np.roll(x, lag)) + b) ** (2 * k)
        for lag in taps
        for k in range(orders)
    )


@given(TAPS, st.integers(2, 4))
def test_aompm_is_equation_5(draw, noise, taps, orders):
    model = draw(unbend.AOMPM(taps, orders))
    check(model, noise(300), lambda x, v, c: offset_polynomial(x, c, v["b"], taps, orders))
    assert model.cost.parameters == 2 * len(taps) * orders + 1


@given(TAPS, st.integers(1, 3), st.integers(1, 4))
def test_agmpnn_is_equations_6_to_9(draw, noise, taps, orders, experts):
    def equation(x, v, c):
        b = [v[f"b[{m}]"] for m in range(experts)]
        scores = [
            v[f"nu[{m}]"]
            + sum(v[f"mu[{m},{n}]"] * np.maximum(0, np.abs(np.roll(x, n)) + b[m]) for n in taps)
            for m in range(experts)
        ]
        weights = np.exp(scores) / np.exp(scores).sum(axis=0)
        return sum(
            weights[m] * offset_polynomial(x, c, b[m], taps, orders, f"expert[{m}] ")
            for m in range(experts)
        )

    model = draw(unbend.AGMPNN(taps, orders, experts))
    check(model, noise(300), equation)
    assert model.cost.parameters == experts * (2 * len(taps) * orders + len(taps) + 2)


@given(TAPS, st.lists(st.integers(1, 5), min_size=1, max_size=3))
def test_rvftdnn_is_a_dense_network(draw, noise, taps, hidden):
    def equation(x, v, c):
        inputs = {f"I[{n}]": np.roll(x.real, n) for n in taps}
        inputs |= {f"Q[{n}]": np.roll(x.imag, n) for n in taps}
        return sum(c(f"y <- {n}") * h for n, h in layers(inputs, hidden, v).items()) + c("y bias")

    model = draw(unbend.RVFTDNN(taps, hidden))
    check(model, noise(300), equation)
    widths = [2 * len(taps), *hidden, 2]
    assert model.cost.parameters == np.dot(np.add(widths[:-1], 1), widths[1:])


def test_ann_is_the_1_3_1_network(draw, noise):
    def equation(x, v, _):
        return v["y bias"] + sum(
            v[f"y <- h1[{j}]"] * np.tanh(v[f"h1[{j}] <- x[0]"] * x + v[f"h1[{j}] bias"])
            for j in range(3)
        )

    model = draw(unbend.ANN(), is_complex=False)
    check(model, noise(300, False), equation)
    assert model.cost.parameters == 10


def test_gmp_has_lagging_leading_and_conjugate_terms(draw, noise):
    def equation(x, _, c):
        terms = [(n, k, n) for n in (-1, 2) for k in range(3)] + [(9, 0, 9)]
        terms += [(n, k, n + m) for n in (-1, 2) for m in (-2, 1) for k in (1, 2)]
        y = sum(c(term(n, k, e)) * np.roll(x, n) * np.abs(np.roll(x, e)) ** k for n, k, e in terms)
        return y + c("x*[1]") * np.roll(x, 1).conj() + c("constant")

    check(draw(unbend.GMP([-1, 2], 3, [-2, 1], 2, [2, 9], [1], True)), noise(300), equation)


@pytest.mark.parametrize("quadrature", [False, True])
def test_filter_attention(draw, noise, quadrature):
    def equation(x, v, c):
        def fir(name, signal, taps):
            return sum(c(f"{name}[{n}]") * np.roll(signal, n) for n in taps)

        z = [x, *(fir(f"z[{r}] <- x", x, (-1, 0, 4)) for r in (1, 2))]
        features = {f"|z[{r}]|": np.abs(z[r]) for r in range(3)} | {"|x[3]|": abs(np.roll(x, 3))}
        for r in (1, 2):
            turned = z[r] * x.conj()
            features |= {f"Re z[{r}]x*": turned.real, f"Im z[{r}]x*": turned.imag}
        if quadrature:
            features |= {"I": x.real, "Q": x.imag}
        h = layers(features, [3], v)
        p = sum(c(f"g[{r}] <- {n}") * h[n] * z[r] for r in range(3) for n in h)
        y = p + fir("p", p, (-2, 1)) + fir("x", x, (-1, 0, 4, 7)) + fir("x*", x.conj(), [0])
        if quadrature:
            raw = {"I[5]": x.real, "Q[5]": x.imag, "|x|[5]": abs(x)}
            h |= layers({name: np.roll(s, 5) for name, s in raw.items()}, [2], v, "d")
            y += sum(c(f"y <- {n}") * h[n] for n in h)
        return y

    sizes = [-1, 0, 4], 2, (3,), [3], [7], [-2, 1], [0]
    structure = unbend.FilterAttention(*sizes, quadrature, 2 * quadrature, [5])
    check(draw(structure), noise(300), equation)


def test_cascade(draw, noise):
    def equation(x, values, c):
        def fir(name, signal, value=values.get):
            return sum(value(f"{name}[{n}]") * np.roll(signal, n) for n in range(-2, 3))

        v = fir("F0", x)
        for k in (1, 2):
            features = {"|v|": abs(v), "|x|": abs(x), "Re vx*": (v * x.conj()).real}
            h = layers(features, [3], values, f"stage {k} h")
            g1, g2 = (
                values[f"{g} bias"] + sum(values[f"{g} <- {n}"] * h[n] for n in h)
                for g in (f"stage {k} g1", f"stage {k} g2")
            )
            v = v + fir(f"F{k}", g1 * x + g2 * v)
        return fir("v", v, c) + sum(c(f"g <- {n}") * h[n] for n in h) * v

    check(draw(unbend.Cascade(2, 3, 2)), noise(300), equation)


def test_the_cost_of_a_memory_polynomial_by_hand(draw):
    taps, orders = 7, 3
    # Scaling in (2) and out (2); the limiter's power (2, 1), look-up (1, 2) and gain (2).
    around = np.array([9, 3])
    # |x|^2 (2, 1), |x|^4 (1), and x times each (4); then one complex product for each term.
    terms = np.array([7, 1]) + np.array([4 * taps * orders, 4 * taps * orders - 2])
    cost = draw(unbend.MPM(taps, orders)).cost
    assert [cost.multiplies, cost.adds] == list(around + terms)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: unbend.MPM(0), "taps"),
        (lambda: unbend.MPM([1, 1]), "twice"),
        (lambda: unbend.MPM(10**6), "taps"),
        (lambda: unbend.MPM([10**6]), "lag"),
        (lambda: unbend.MPM(3, 2.5), "orders"),
        (lambda: unbend.MPM(3, 3, "odd"), "powers"),
        (lambda: unbend.AGMPNN(experts=0), "experts"),
        (lambda: unbend.ANN(()), "hidden"),
    ],
)
def test_impossible_sizes_are_refused(make, cause):
    with pytest.raises(unbend.UnbendError, match=cause):
        make()


@given(TAPS, st.integers(2, 9), st.integers(1, 2))
def test_a_spline_is_a_sum_of_truncated_powers(draw, noise, taps, knots, degree):
    def equation(x, _, c):
        y = (
            c(term(0, 1, 9)) * x * np.roll(abs(x), 9)
            + c(term(0, 2, 9)) * x * np.roll(abs(x), 9) ** 2
        )
        for lag in taps:
            v, later = np.roll(x, lag), np.roll(abs(x), lag + 50)
            y += v * (c(term(lag, 0)) + c(term(lag, 1, lag + 50)) * later)
            y += v * c(f"x[{lag}](|x[{lag + 50}]|-0.5)+^{degree}") * (later - 0.5).clip(0) ** degree
            for knot in np.arange(1, knots) / knots:
                piece = (abs(v) - knot).clip(0) ** degree
                y += v * c(f"x[{lag}](|x[{lag}]|-{knot:.4g})+^{degree}") * piece
        return y

    sizes = {"knots": knots, "cross_knots": 2, "degree": degree, "envelope_taps": [9]}
    check(draw(unbend.Spline(taps, 1, [50], 1, **sizes)), noise(300), equation)


def test_a_signed_polynomial_of_real_samples_has_every_order(draw, noise):
    def equation(x, c, _):
        names = ["x[0]", "x[0]x[0]^1", "x[0]|x[0]|^2", "x[0]x[0]^3", "x[0]|x[0]|^4"]
        return np.polynomial.polynomial.polyval(x, [0, *map(c.get, names)])

    check(draw(unbend.MPM(1, 3, signed=True), is_complex=False), noise(300, False), equation)
