"""Each fault of a bench is taken out, so that a model is as good as on a clean capture."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unbend import Capture
from unbend.captures import align, undo_all
from unbend.measure import nmse_db

LENGTH = 8192
EVERYTHING = {
    "delay": -2100.4, "passes": 3.3, "ratio": 1.536, "ppm": 20, "frequency": 0.02, "wander": 0.2,
    "image": 0.05j, "dc": 0.1, "mirrored": True, "gain": 1e-3j,
}  # fmt: skip
ANY_SIGNAL = [
    ({"delay": 3.37}, "delay"),
    ({"delay": -4000.6}, "delay"),
    ({"delay": 1000.2, "passes": 3.4}, "repeats"),
    ({"ratio": 1.2288, "delay": 11.3}, "sample rate"),
    ({"ratio": 0.9}, "sample rate"),
    ({"ppm": -150}, "clock drift"),
    ({"slip": 0.2}, "clock drift"),
    ({"dc": 20, "gain": -3e4}, "dc"),
]
COMPLEX_ONLY = [
    ({"frequency": 5e-8}, "frequency"),
    ({"frequency": -0.31, "dc": 0.1}, "frequency"),
    ({"ratio": 4, "frequency": 1.0, "real": True, "dc": 0.3, "delay": 4.4}, "frequency"),
    ({"ratio": 4, "frequency": -1.1, "real": True}, "mirror"),
    ({"wander": 1.0}, "phase drift"),
    ({"mirrored": True}, "mirror"),
    ({"image": 0.03 - 0.04j}, "image"),
    (EVERYTHING, "repeats"),
]


@pytest.fixture(scope="module")
def x(bench):
    return bench.noise_like(LENGTH)


@pytest.fixture(scope="module")
def clean_db(bench):
    inputs = {real: bench.noise_like(LENGTH, real=real) for real in (False, True)}
    return {real: bench.held_out_db(x, bench.capture(x).y) for real, x in inputs.items()}


def kinds(aligned):
    return {finding.kind for finding in aligned.findings}


@pytest.mark.parametrize(
    ("real", "faults", "kind"),
    [(real, *case) for real in (False, True) for case in ANY_SIGNAL]
    + [(False, *case) for case in COMPLEX_ONLY],
    ids=str,
)
def test_a_fault_is_named_and_costs_under_1_db(bench, clean_db, real, faults, kind):
    x = bench.noise_like(LENGTH, real=real)
    aligned = align(bench.capture(x, **faults))
    assert kind in kinds(aligned)
    assert np.array_equal(aligned.x, x[aligned.start :][: len(aligned.y)])
    assert len(aligned.y) > LENGTH - 150
    assert aligned.y.dtype == x.dtype
    assert bench.held_out_db(aligned.x, aligned.y) < clean_db[real] + 1


def test_all_faults_at_once_are_measured_without_bias_from_the_device(bench, x):
    aligned = align(bench.capture(x, **EVERYTHING))
    clean = align(bench.capture(x))
    assert aligned.delay - clean.lag == pytest.approx(-2100.4 * (1 + 20e-6), abs=0.005)
    assert aligned.clock_offset_ppm == pytest.approx(20, abs=0.2)
    # The wander has a slope of its own, of at most 0.2 rad in a fifth of the recording.
    assert aligned.frequency_offset == pytest.approx(2e6, abs=600)
    assert aligned.receiver.mirrored
    assert aligned.receiver.image == pytest.approx(0.05j, abs=1e-4)
    assert aligned.receiver.dc == pytest.approx(1e-4 * bench.device(x).std(), rel=0.005)
    assert aligned.gain == pytest.approx(1e-3 * clean.gain, rel=0.005)
    assert np.vdot(aligned.x, aligned.y) / np.vdot(aligned.x, aligned.x) == pytest.approx(
        aligned.gain
    )


@given(
    delay=st.floats(-1000, 1000),
    frequency=st.floats(-0.45, 0.45),
    passes=st.floats(0.5, 3),
    ratio=st.sampled_from([1, 1.25, 2]),
    mirrored=st.booleans(),
    gain=st.sampled_from([1e-9, 1j, -3e9]),
)
def test_any_mixture_of_faults_leaves_the_devices_own_output(bench, **faults):
    x = bench.noise_like(2048)
    y = x / np.sqrt(1 + abs(x) ** 2)
    heard = bench.record(y, noise_db=-70, dc=0.05, **faults)
    aligned = align(Capture(x, heard, 1.0, output_rate=faults["ratio"]))
    expected = y[aligned.start :][: len(aligned.y)]
    assert nmse_db(aligned.y / abs(faults["gain"]), expected) < -58


@pytest.mark.parametrize("ratio", [1, 0.97, 3.7])
def test_interpolation_is_good_to_80_db_over_nine_tenths_of_the_band(bench, ratio):
    x = bench.noise_like(4096)
    aligned = align(Capture(x, bench.record(x, delay=0.5, ratio=ratio), 1.0, output_rate=ratio))
    time = np.arange(round(4096 * ratio)) / ratio - aligned.delay
    for frequency in (-0.45, 0.03, 0.45):
        tone = undo_all(aligned.receiver.gain * np.exp(2j * np.pi * frequency * time), aligned)
        error = tone - np.exp(2j * np.pi * frequency * np.arange(4096))
        assert abs(error[70:-70]).max() < 1e-4


@pytest.mark.parametrize("period", [1500, 4096])
def test_repeats_in_the_input_are_folded_and_reveal_the_noise(bench, period):
    once = bench.noise_like(period)
    y = bench.record(bench.device(once), passes=10.3, delay=9, noise_db=-35)
    capture = Capture(np.resize(once, len(y)), y)
    aligned = align(capture)
    assert np.array_equal(aligned.x, once)
    assert aligned.repeats == 10
    assert aligned.noise_floor_db == pytest.approx(-35, abs=0.2)
    undone = aligned.y / aligned.gain * aligned.receiver.gain
    assert nmse_db(undone, bench.device(once)) == pytest.approx(-45, abs=0.5)
    assert len(align(capture, fold_input=False).x) >= len(y) - 9


def test_a_short_recording_is_found_in_a_long_waveform(bench):
    x = bench.noise_like(200_000)
    y = bench.device(x)[150_000:155_000]
    aligned = align(Capture(x, y.conj() * np.exp(0.3j * np.arange(5000))))
    assert (aligned.start, len(aligned.x)) == (150_000, 5000)


def test_one_burst_is_found_in_a_long_recording(bench, x):
    y = 1e-4 * bench.noise_like(100_000, width=1)
    y[70_000 : 70_000 + LENGTH] += bench.device(x)
    aligned = align(Capture(x, y))
    assert (aligned.delay, aligned.start, len(aligned.x), aligned.repeats) == (70_000, 0, LENGTH, 1)


def test_idle_gaps_bias_nothing(bench, x):
    bursts = x * np.convolve(np.arange(LENGTH) % 2048 < 600, np.hanning(41) / 20, "same")
    y = bursts / np.sqrt(1 + abs(bursts) ** 2)
    aligned = align(Capture(bursts, bench.record(y, delay=-700.3, frequency=1e-3, dc=0.1)))
    assert kinds(aligned) == {"delay", "frequency", "dc", "idle"}
    assert nmse_db(aligned.y, y) == pytest.approx(-55, abs=0.5)


@pytest.mark.parametrize("ratio", [2, 1.25])
def test_an_unstated_simple_ratio_of_rates_is_found(bench, x, ratio):
    aligned = align(Capture(x, bench.capture(x, ratio=ratio, passes=1.5).y))
    assert aligned.recording.ratio == ratio


def test_a_biased_real_signal_keeps_its_bias(bench):
    swing = bench.noise_like(LENGTH, real=True)
    aligned = align(Capture(6 + swing, bench.record(5 - 2 * swing, delay=2.5, noise_db=-80)))
    assert aligned.receiver.gain == pytest.approx(-2, rel=1e-4)
    assert aligned.receiver.dc == pytest.approx(17, rel=1e-4)
    assert abs(aligned.y / 2 - aligned.x).max() < 1e-3


def test_the_transmitters_faults_can_be_left_in(bench, x):
    capture = bench.capture(x, dc=0.1, image=0.05)
    aligned = align(capture, receiver_faults=False)
    assert (aligned.receiver.dc, aligned.receiver.image) == (0, 0)
    assert np.allclose(abs(aligned.y), abs(capture.y))


def test_undo_all_corrects_every_pass_and_averages_none(bench, x):
    y = bench.record(x, passes=3, delay=300.4, frequency=0.1, mirrored=True, dc=0.2, gain=40j)
    whole = undo_all(y, align(Capture(x, y)))
    assert nmse_db(whole, np.tile(x, 3)) == pytest.approx(-55, abs=0.3)


def test_undo_all_invents_nothing_where_nothing_was_recorded(x):
    y = np.append(np.zeros(100), 2 * x[:-100])
    assert np.allclose(undo_all(y, align(Capture(x, y))), np.append(x[:-100], np.zeros(100)))


@pytest.mark.parametrize("delays", [(7, 12), (7, 3.4), (7.5, 20.1)])
def test_later_measurements_are_aligned_like_the_first(bench, delays):
    x = bench.noise_like(2000)
    first = align(bench.capture(x / 4, delay=delays[0], noise_db=-25))
    later = align(bench.capture(x, delay=delays[1]), like=first)
    assert later.delay - first.delay == pytest.approx(delays[1] - delays[0], abs=0.02)
    assert len(first.x) >= 2000 - 15
