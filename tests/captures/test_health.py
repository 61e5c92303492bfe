"""What cannot be corrected is named, and refused where a model would be wrong."""

import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unbend import Capture, Channel, UnbendError
from unbend.captures import align
from unbend.measure import nmse_db


@pytest.fixture(scope="module")
def x(bench):
    return bench.noise_like(12000)


@pytest.fixture(scope="module")
def y(bench, x):
    return bench.capture(x).y


def warnings(capture, **options):
    return [f.kind for f in align(capture, **options).findings if f.severity == "warning"]


def square(y, limit):
    return y.real.clip(-limit, limit) + 1j * y.imag.clip(-limit, limit)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda y: y[:100], "too few samples: 100"),
        (lambda y: 0 * y + 3, "silent"),
        (lambda y: y[::-1], "unrelated"),
        (lambda y: square(y, 0.5), "receiver clipped"),
        (lambda y: np.round(square(y, 0.5) * 254), "receiver clipped"),
        (lambda y: y.real, "Record both I and Q"),
        (lambda y: np.delete(y, np.s_[::700]), "dropped samples"),
    ],
)
def test_a_useless_output_is_refused_with_its_cause(x, y, spoil, cause):
    with pytest.raises(UnbendError, match=cause):
        align(Capture(x, spoil(y)))


def test_a_bound_on_the_magnitude_is_the_receivers_if_it_follows_the_noise(bench, x):
    def limited(v):
        return v / np.maximum(1, abs(v) / 0.6)

    assert not warnings(Capture(x, bench.record(limited(x), noise_db=-40)))
    with pytest.raises(UnbendError, match="receiver clipped"):
        align(Capture(x, limited(bench.record(x, noise_db=-40))))


def test_a_real_signal_is_clipped_by_the_receiver_if_that_follows_the_noise(bench):
    x = bench.noise_like(8000, real=True)
    assert not warnings(Capture(x, bench.record(x.clip(-0.5, 0.5))))
    assert warnings(Capture(x, x.clip(-0.5, 0.5))) == ["clipping"]
    with pytest.raises(UnbendError, match="receiver clipped"):
        align(Capture(x, bench.record(x).clip(-0.5, 0.5)))


@pytest.mark.parametrize(
    ("spoil", "first", "stop"),
    [
        (lambda y: np.delete(y, 4000), 4001, 12000),
        (lambda y: np.delete(y, np.s_[2000:4000]), 4000, 12000),
        (lambda y: np.delete(y, 11700), 0, 11700),
        (lambda y: np.delete(y, [1500, 1501, 3000, 10000]), 3001, 10000),
        (lambda y: np.insert(y, 8000, y[8000]), 0, 8000),
        (lambda y: y * (abs(np.arange(len(y)) - 9030) > 30), 0, 9000),
    ],
)
def test_around_dropped_samples_the_longest_good_stretch_is_used(x, y, spoil, first, stop):
    capture = Capture(x, spoil(y))
    aligned = align(capture)
    assert warnings(capture) == ["dropped samples"]
    assert first <= aligned.start < first + 800
    assert stop - 800 < aligned.start + len(aligned.x) <= stop
    undone = aligned.y * aligned.receiver.gain / aligned.gain
    assert nmse_db(undone, y[aligned.start :][: len(undone)]) < -100
    with pytest.raises(UnbendError):
        align(capture, correct=False)


def test_noise_is_a_warning_then_a_refusal_unless_repeats_average_it_down(bench, x):
    assert not warnings(bench.capture(x, noise_db=-35))
    assert warnings(bench.capture(x, noise_db=-20)) == ["noise"]
    with pytest.raises(UnbendError, match="too much noise"):
        align(bench.capture(x, noise_db=3))
    assert warnings(bench.capture(bench.noise_like(2000), noise_db=-6, passes=20)) == ["noise"]


def test_too_little_oversampling_is_a_warning_until_the_signal_itself_is_lost(bench, x):
    assert warnings(bench.capture(bench.noise_like(8000, width=0.5))) == ["oversampling"]
    assert warnings(bench.capture(x), channel=Channel(40e6)) == ["oversampling"]
    assert warnings(bench.capture(x, ratio=0.5)) == ["oversampling"]
    with pytest.raises(UnbendError, match="too little oversampling"):
        align(bench.capture(x, ratio=0.17))


def test_an_absurd_ratio_of_rates_is_refused(x, y):
    with pytest.raises(UnbendError, match="Check both rates"):
        align(Capture(x, y, 1e9, output_rate=1.0))


SHAPES = {
    "impulse": lambda n: 1.0 * (n == 100),
    "last sample": lambda n: 1.0 * (n == n[-1]),
    "step": lambda n: 1.0 * (n > 200),
    "alternating": lambda n: (-1.0) ** n,
    "tone": lambda n: np.exp(0.3j * n),
    "ramp": lambda n: n * (1 + 1j),
    "bits": lambda n: np.random.default_rng(0).choice([-1.0, 1.0], len(n)),
}


@pytest.mark.parametrize("sent", SHAPES)
@given(heard=st.sampled_from(list(SHAPES)), lengths=st.tuples(*[st.integers(256, 700)] * 2))
def test_degenerate_signals_give_finite_samples_or_a_refusal(sent, heard, lengths):
    x, y = (SHAPES[name](np.arange(n)) for name, n in zip((sent, heard), lengths, strict=True))
    with contextlib.suppress(UnbendError):
        aligned = align(Capture(x, y))
        assert len(aligned.x) == len(aligned.y) > 0
        assert np.isfinite(aligned.y).all()


def test_a_short_gap_in_a_long_capture_is_not_missed(bench):
    x = bench.noise_like(1 << 19)
    y = bench.device(x)
    y[123_400:123_500] = 0
    aligned = align(Capture(x, y))
    assert 123_500 <= aligned.start < 126_000
    assert aligned.start + len(aligned.x) == len(x)
