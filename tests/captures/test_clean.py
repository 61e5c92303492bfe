"""Whatever a user could fit is accepted whole, and a simulated device is left as it is."""

import numpy as np
import pytest

import unbend
from unbend import Capture, UnbendError, waveforms
from unbend.captures import align
from unbend.measure import nmse_db


def white(n, seed=0):
    return np.random.default_rng(seed).normal(size=(n, 2)) @ [0.2, 0.2j]


def noisy(y, snr_db):
    noise = white(len(y), 9) if np.iscomplexobj(y) else white(len(y), 9).real
    return y + noise * y.std() / noise.std() * 10 ** (-snr_db / 20)


def late(x, lag):
    return np.pad(x, 64)[64 - lag :][: len(x)]


def tones(n, *frequencies):
    return sum(np.sin(2 * np.pi * f * np.arange(n) + k * k) for k, f in enumerate(frequencies))


def qam(n, rate, seed):
    return waveforms.qam(n, rate, 1.25, symbol_rate=1.0, rolloff=0.25, seed=seed).samples


def qam64(n, seed):
    return (np.random.default_rng(seed).integers(8, size=(n, 2)) - 3.5) @ [0.2, 0.2j]


INPUTS = {
    "gaussian": white,
    "real gaussian": lambda n, seed: white(n, seed).real,
    "uniform": lambda n, seed: np.random.default_rng(seed).uniform(-1, 1, (n, 2)) @ [0.7, 0.7j],
    "real uniform": lambda n, seed: np.random.default_rng(seed).uniform(-1, 1, n),
    "biased": lambda n, seed: 0.6 + white(n, seed).real / 2,
    "symbols": lambda n, seed: qam64(n, seed),
    "qam 2x": lambda n, seed: qam(n, 2.0, seed),
    "qam 8x": lambda n, seed: qam(n, 8.0, seed),
    "ofdm 2x": lambda n, seed: waveforms.ofdm(8192, 2e6, 1e6, seed=seed).samples[:n],
    "ofdm 5x": lambda n, seed: waveforms.ofdm(8192, 5e6, 1e6, seed=seed).samples[:n],
    "ofdm 30x": lambda n, seed: waveforms.ofdm(32768, 30e6, 1e6, seed=seed).samples[:n],
}  # fmt: skip
DEVICES = {
    "wire": lambda x: x,
    "multiple": lambda x: -3 * x,
    "late main tap": lambda x: 0.2 * x + 0.5 * late(x, 1) + late(x, 2) - 0.3 * late(x, 3),
    "polynomial": lambda x: (
        0.4 * x + late(x - 0.2 * x * abs(x) ** 2, 1) + late(0.2 * x + 0.05 * x * abs(x) ** 4, 3)
    ),
    "echoes": lambda x: x + 0.7 * late(x, 40) - 0.5 * late(x, -33),
    "distorted echo": lambda x: (v := x - 0.2 * x * abs(x) ** 2) + 0.6 * late(v, 17),
    "precursor": lambda x: x + 0.8 * late(x, -1),
    "volterra": lambda x: x + 0.4 * late(x, 1) - 0.3 * x * late(x, 1) * late(x, 2).conj(),
    "dense filter": lambda x: np.convolve(x, white(24, 5).real)[: len(x)],
    "hard limiter": lambda x: x / np.maximum(1, abs(x) / np.quantile(abs(x), 0.2)),
    "soft limiter": lambda x: (
        x / np.hypot(0.1, abs(x)) * (np.exp(2j * abs(x)) if np.iscomplexobj(x) else 1)
    ),
}
SWEEPS = {
    "ramp": lambda n: np.linspace(-1, 1, n),
    "ramp from a bias": lambda n: np.linspace(0.3, 1, n),
    "sine": lambda n: tones(n, 0.01),
    "slow sine": lambda n: tones(n, 1.3 / n),
    "two tones": lambda n: tones(n, 0.05, 0.06),
    "multitone": lambda n: tones(n, *(0.0317 * np.arange(1, 9))) / 3,
}


def assert_untouched(x, y, correct):
    aligned = align(Capture(x, y), correct=correct)
    assert np.array_equal(aligned.x, x), aligned.findings
    assert nmse_db(aligned.y * aligned.receiver.gain / aligned.gain, y) < -170, aligned.findings
    assert not any(finding.kind.startswith("gain") for finding in aligned.findings)


@pytest.mark.parametrize("length", [600, 2000])
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", INPUTS)
def test_a_simulated_device_is_left_as_it_is(kind, device, length):
    x = INPUTS[kind](length, 0)
    for correct in (False, True):
        assert_untouched(x, DEVICES[device](x), correct)


@pytest.mark.parametrize("kind", ["qam 2x", "ofdm 2x", "ofdm 5x"])
def test_a_filter_ahead_of_the_nonlinearity_keeps_its_group_delay(kind):
    x = INPUTS[kind](2000, 0)
    v = x + 0.2 * late(x, 1) - 0.1 * late(x, 2)
    assert_untouched(x, v / np.hypot(1, abs(v) / x.std() / 2), correct=True)


@pytest.mark.parametrize("device", ["wire", "polynomial", "echoes"])
@pytest.mark.parametrize("kind", INPUTS)
def test_ten_decibels_of_signal_to_noise_are_enough(kind, device):
    x = INPUTS[kind](2000, 0)
    y = noisy(DEVICES[device](x), 10)
    assert_untouched(x, y, correct=False)
    aligned = align(Capture(x, y))
    assert len(aligned.x) > 1900
    assert aligned.recording.phase.constant
    assert aligned.recording.delay.constant


@pytest.mark.parametrize("length", [600, 5000])
@pytest.mark.parametrize("kind", SWEEPS)
def test_sweeps_and_tones_are_accepted(kind, length):
    x = SWEEPS[kind](length)
    y = np.tanh(2 * x)
    assert_untouched(x, y, correct=True)
    assert_untouched(x, y, correct=False)
    assert_untouched(x, noisy(y, 30), correct=False)
    aligned = align(Capture(x, noisy(y, 30)))
    assert len(aligned.x) > 0.9 * length
    assert abs(aligned.delay) < 0.2


@pytest.mark.parametrize("device", ["wire", "polynomial"])
def test_an_offset_on_a_real_output_is_removed_exactly(device):
    x = white(3000).real
    y = DEVICES[device](x)
    assert nmse_db(align(Capture(x, y + 5)).y, y) < -100
    assert_untouched(x, y + 5, correct=False)


@pytest.mark.parametrize("correct", [False, True])
@pytest.mark.parametrize("length", [600, 6000])
@pytest.mark.parametrize("kind", INPUTS)
def test_unrelated_signals_are_refused(kind, length, correct):
    with pytest.raises(UnbendError):
        align(Capture(INPUTS[kind](length, 0), INPUTS[kind](length, 1)), correct=correct)


@pytest.mark.parametrize("cyclic", [False, True])
@pytest.mark.parametrize("snr_db", [50, 300])
def test_a_linearized_plant_has_its_fractional_delay_removed(bench, snr_db, cyclic):
    x, earlier = bench.noise_like(4096), None
    for delay in (0.3, 0.3, 7.6, -2.25, 0):
        padded = np.pad(x, (0, 0 if cyclic else 4096))
        turn = np.exp(-2j * np.pi * delay * np.fft.fftfreq(len(padded)))
        y = noisy(np.fft.ifft(np.fft.fft(padded) * turn)[:4096], snr_db)
        earlier = align(Capture(x, y), like=earlier)
        assert earlier.delay == pytest.approx(delay, abs=0.005)
        assert len(earlier.x) > 3900
        assert_untouched(x, y, correct=False)


def test_a_peak_limited_drive_is_an_input_like_any_other(bench):
    x = 1.6 * bench.noise_like(6000)
    drive = x * (1 + abs(x) ** 2) / np.maximum(1, abs(x) * (1 + abs(x) ** 2))
    y = noisy(bench.device(drive), 60)
    assert_untouched(drive, y, correct=False)
    assert len(align(Capture(drive, y)).x) > 5900


@pytest.mark.parametrize(
    ("seed", "snr_db", "delay"), [(0, 40, 0), (1, 27, 700), (2, 20, 0), (3, 10, 90)]
)
def test_a_narrow_real_passband_has_no_dropped_samples(seed, snr_db, delay):
    x = waveforms.ofdm(1 << 17, 25.6e9, 200e6, subcarriers=64, seed=seed).at_carrier(2.2e9).samples
    y = noisy(x + 0.1 * x**2, snr_db)
    assert_untouched(x, y, correct=False)
    aligned = align(Capture(x, np.roll(y, delay)))
    assert len(aligned.x) >= len(x) - delay - 64
    assert aligned.delay == pytest.approx(delay, abs=0.05)
    if snr_db > 20:
        cut = align(Capture(x, np.delete(y, np.s_[100_000:100_300])))
        assert 85_000 < len(cut.x) <= 100_000


def test_only_noise_in_the_signals_band_is_cause_for_refusal():
    x = waveforms.ofdm(1 << 16, 25.6e9, 200e6, subcarriers=64).at_carrier(2.2e9).samples
    # The band is a 64th of the whole, so 3 dB overall are 21 dB within it.
    assert len(align(Capture(x, noisy(x, 3))).x) > 0.99 * len(x)
    with pytest.raises(UnbendError, match="too much noise"):
        align(Capture(white(8000), noisy(white(8000), 3)))


@pytest.mark.parametrize("correct", [False, True])
@pytest.mark.parametrize(
    ("gain_db", "kind", "words"),
    [
        (lambda t: 0.5 * t, "gain drift", "drifts over 0.4"),
        (lambda t: 0.3 * np.sin(9 * t), "gain drift", "drifts over 0."),
        (lambda t: -1.0 * (t > 0.7), "gain step", "dB near its sample 1"),
        (lambda t: 0.2 * (t > 0.3), "gain step", "steps by +0.2 dB"),
    ],
)
def test_a_change_of_gain_is_named(bench, gain_db, kind, words, correct):
    x = bench.noise_like(20000)
    y = bench.capture(x).y * 10 ** (gain_db(np.linspace(0, 1, len(x))) / 20)
    found = [f for f in align(Capture(x, y), correct=correct).findings if f.severity == "warning"]
    assert kind in [finding.kind for finding in found]
    assert any(words in finding.message for finding in found), found


@pytest.mark.parametrize("at", range(9000, 9500, 100))
def test_a_step_inside_an_excerpt_is_no_drift(at):
    x = unbend.waveforms.ofdm(32768, 100e6, 20e6).samples
    y = unbend.plants.amplifier()(x) * np.where(np.arange(len(x)) < at, 1, 0.9)
    assert "gain step" in [finding.kind for finding in align(Capture(x, y)).findings]
