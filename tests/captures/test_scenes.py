"""No fault is invented on many devices, signals and benches, and those that are there are found."""

from dataclasses import dataclass

import numpy as np
import pytest

from unbend import Capture, UnbendError, plants, waveforms
from unbend.captures import align, undo_all
from unbend.measure import nmse_db

RATE = 100e6


def fir(x, taps):
    return sum(tap * np.roll(x, lag) for lag, tap in taps.items())


def shaped(x, response):
    return np.fft.ifft(np.fft.fft(x) * response(np.fft.fftfreq(len(x))))


def white(n, rng):
    return rng.normal(size=(n, 2)) @ [0.5**0.5, 0.5**0.5 * 1j]


def noise_in(n, rng, band):
    return shaped(white(n, rng), band)


def soft(x, limit=0.8):
    v = fir(x, {0: 1, 1: 0.08j, 2: -0.03})
    r = abs(v) / limit
    return fir(v / (1 + r**4) ** 0.25 * np.exp(0.3j * r**2 / (1 + r**2)), {0: 1, 1: -0.05})


def kinked(x):
    v = 1.5 * fir(x, {0: 1, 1: 0.1 - 0.06j, 2: -0.05})
    r, sag = abs(v), fir(abs(v) ** 2, {lag: 0.15 * 0.85**lag for lag in range(30)})
    dip = np.exp(-(((r - 0.5) / 0.2) ** 2))
    v = v * (1 - 0.12 * dip) * (1 - 0.04 * sag)
    return v / (1 + abs(v) ** 5) ** 0.2 * np.exp(0.35j * r**2 / (1 + r**2) - 0.1j * dip)


def link(name):
    return lambda x: plants.Link(name(), plants.Fiber(10), noisy=False).plant(RATE)(x)


DEVICES = {
    "soft": soft,
    "default": plants.amplifier(noise_db=None),
    "kinked": kinked,
    "expanding": lambda x: soft(x * (0.4 + 0.8 * np.tanh(4 * abs(x)) ** 2), 1.0),
    "turning over": lambda x: fir(x * np.sinc(0.9 * abs(x)), {0: 1, 1: 0.05j}),
    "saturated": lambda x: soft(x, 0.15),
    "echo": lambda x: fir(soft(x, 0.5), {0: 1, 17: 0.25j}),
    "filter ahead": lambda x: soft(fir(x, {0: 0.8, 1: 0.35, 3: -0.15j}), 0.5),
    "laser": link(plants.Laser),
    "mzm": link(plants.MachZehnder),
}


def ofdm(n, width, rng):
    return waveforms.ofdm(n, RATE, width * RATE, seed=int(rng.integers(1000))).samples


def unwindowed(n, width, rng):
    used = abs(np.fft.fftfreq(512)) < 0.45 * width
    symbols = np.fft.ifft(used * 1j ** rng.integers(4, size=(n // 512, 512)))
    return np.hstack([symbols[:, -36:], symbols]).reshape(-1)[:n]


def tones(count):
    def signal(n, width, rng):
        spacing = width / count * rng.uniform(0.5, 1)
        if rng.random() < 0.5:
            spacing = 2 * round(spacing * n / 2) / n
        cycles = np.outer(np.arange(n), np.arange(count) - (count - 1) / 2) * spacing
        return np.exp(2j * np.pi * (cycles + rng.random(count))).sum(axis=1)

    return signal


def am(n, width, rng):
    voice = noise_in(n, rng, lambda f: abs(f) < 0.45 * width).real
    if rng.random() < 0.5:
        voice = np.cos(2 * np.pi * round(0.2 * width * n) * np.arange(n) / n)
    return 1 + rng.uniform(0.5, 1) * voice / abs(voice).max() + 0j


def gated(levels):
    def signal(n, width, rng):
        edges = levels(np.arange(n) / n, rng)
        return ofdm(n, width, rng) * np.convolve(edges, np.hanning(65) / 32, "same")

    return signal


SIGNALS = {
    "ofdm": ofdm,
    "unwindowed": unwindowed,
    "qam": lambda n, w, rng: waveforms.qam(n, RATE, w * RATE, seed=int(rng.integers(99))).samples,
    "dc null": lambda n, w, rng: noise_in(n, rng, lambda f: abs(abs(f) - 0.24 * w) < 0.21 * w),
    "separated": lambda n, w, rng: noise_in(n, rng, lambda f: abs(abs(f) - 0.4 * w) < 0.08 * w),
    "two tones": tones(2),
    "three tones": tones(3),
    "am": am,
    "carrier": lambda n, w, rng: (x := ofdm(n, w, rng)) + rng.uniform(0.1, 1) * x.std(),
    "bursts": gated(lambda t, rng: 1.0 * (t * rng.integers(2, 6) % 1 < rng.uniform(0.3, 0.7))),
    "step": gated(lambda t, rng: np.where(t < rng.uniform(0.3, 0.7), *rng.permutation([1, 0.25]))),
}


@dataclass(frozen=True)
class Scene:
    """A capture, the output without noise and spur, and the spur's frequency if there is one."""

    name: str
    capture: Capture
    clean: np.ndarray
    snr_db: float
    spur: float | None


def scene(seed, delay=0.0):
    """Seeds in a row go through every pair of a device and a signal."""
    rng = np.random.default_rng(seed)
    device, signal = (list(kinds)[seed % len(kinds)] for kinds in (DEVICES, SIGNALS))
    n, width, snr_db = int(rng.choice([8192, 16384])), 1 / rng.uniform(3, 10), rng.uniform(32, 60)
    x = SIGNALS[signal](n, width, rng)
    x = played = x / abs(x).max()
    bench, spur = rng.choice(["plain", "narrow", "spur", "copy"]), None
    if bench == "copy":
        played = x + 0.01 * x.std() * noise_in(n, rng, lambda f: abs(f) > width / 2)
    clean = DEVICES[device](played)
    if bench == "narrow":
        corner = rng.uniform(1.2, 3) * width / 2
        clean = shaped(clean, lambda f: 1 / np.sqrt(1 + (f / corner) ** 16))
    if delay:
        clean = shaped(clean, lambda f: np.exp(-2j * np.pi * f * delay))
    level = np.sqrt(np.mean(abs(clean) ** 2))
    y = clean + level * 10 ** (-snr_db / 20) * white(n, rng)
    if bench == "spur":
        spur = rng.uniform(-0.45, 0.45)
        y += level * 10 ** (rng.uniform(-35, -20) / 20) * np.exp(2j * np.pi * spur * np.arange(n))
    name = f"{seed}: {device}, {signal}, {bench}, {1 / width:.1f}x, {snr_db:.0f} dB"
    return Scene(name, Capture(x, y, RATE), clean, snr_db, spur)


def faults(aligned):
    return [f.kind for f in aligned.findings if f.kind not in ("phase", "idle", "repeats")]


def error_db(aligned, clean):
    heard = aligned.y * aligned.receiver.gain / aligned.gain
    return nmse_db(heard, clean[aligned.start :][: len(heard)])


@pytest.mark.parametrize("seed", [*range(1000, 1110), 2104, 7319])  # with spurs at a band's edge
def test_only_a_spur_is_found_and_only_noise_is_left(seed):
    case = scene(seed)
    aligned = align(case.capture)
    found = [kind for kind in faults(aligned) if kind != "oversampling"]
    assert found == ["spur"] * (case.spur is not None), case.name
    if "tones" not in case.name and ", am," not in case.name:  # which may repeat, and be averaged
        assert len(aligned.x) == len(case.clean)
        assert error_db(aligned, case.clean) < 1 - case.snr_db, case.name


@pytest.mark.parametrize("delay", [0.4, -0.35, 12.5])
@pytest.mark.parametrize("device", ["soft", "kinked", "saturated", "turning over", "mzm"])
def test_a_real_fraction_of_a_sample_is_removed(device, delay):
    rng = np.random.default_rng(0)
    x = ofdm(8192, 0.2, rng)
    y = DEVICES[device](x) + 1e-3 * DEVICES[device](x).std() * white(8192, rng)
    late = shaped(y, lambda f: np.exp(-2j * np.pi * f * delay))
    own = align(Capture(x, y)).lag
    assert align(Capture(x, late)).delay == pytest.approx(delay + own, abs=0.01)


@pytest.mark.parametrize("step", [False, True])
def test_a_device_that_cools_after_a_step_has_no_drift_but_a_bench_may(step):
    rng, n = np.random.default_rng(1), np.arange(16384)
    x = ofdm(16384, 0.2, rng) * np.where(n < 8192, *[1, 0.25][:: 1 - 2 * step])
    heat = shaped(abs(x) ** 2, lambda f: 1 / (1 + 2j * np.pi * f * 1500)).real
    y = soft(x) * np.exp((0.4j - 0.3) * heat) + 2e-4 * white(16384, rng)
    assert faults(align(Capture(x, y))) == []
    turning = align(Capture(x, y * np.exp(2e-5j * np.pi * n)))
    assert turning.frequency_offset == pytest.approx(1e-5, rel=0.05)


@pytest.mark.parametrize(
    ("real", "length", "bench_faults"),
    [
        (False, 8192, {"delay": 40.3, "frequency": 0.01, "mirrored": True, "gain": 3j, "dc": 0.1}),
        (False, 4096, {"passes": 4.2, "ratio": 1.25}),
        (False, 300_000, {}),
        (True, 8192, {"delay": 2.5}),
    ],
)
def test_spurs_are_left_out_beside_other_faults(bench, real, length, bench_faults):
    x = bench.noise_like(length, real=real)
    y, ratio = bench.record(x, **bench_faults), bench_faults.get("ratio", 1)
    spurs = np.exp(1j * np.outer(np.arange(len(y)), [0.3123, 1.777])) @ [0.1, 0.02j] * y.std()
    y = y + (spurs.real if real else spurs)
    aligned = align(Capture(x, y, 1.0, output_rate=ratio))
    assert faults(aligned).count("spur") == 2
    assert nmse_db(aligned.y / aligned.gain, aligned.x) < -54
    assert nmse_db(undo_all(y, aligned)[100 : length - 100], x[100:-100]) < -54


def test_without_correction_a_spur_is_named_and_stays(bench):
    x = bench.noise_like(8192)
    y = bench.capture(x).y + 0.01 * np.exp(2j * np.pi * 0.17 * np.arange(8192))
    aligned = align(Capture(x, y, 100e6), correct=False)
    assert [(f.kind, f.severity) for f in aligned.findings] == [("spur", "warning")]
    assert "at 17 MHz" in aligned.findings[0].message
    assert np.array_equal(aligned.y, y)


def test_noise_behind_a_narrow_receiver_is_still_noise(bench):
    x, rng = bench.noise_like(8192), np.random.default_rng(0)
    y = shaped(soft(x) + 0.1 * white(8192, rng), lambda f: abs(f) < 0.15)
    assert faults(align(Capture(x, y))) == ["noise"]


@pytest.mark.parametrize(("km", "seed"), [(0, 0), (20, 3), (40, 0), (40, 1)])
def test_a_laser_that_rings_at_the_peaks_is_neither_broken_nor_noisy(km, seed):
    plant = plants.Link(plants.RateEquationLaser(), plants.Fiber(km), noisy=False).plant(16e9)
    x = waveforms.ofdm(32768, 16e9, 800e6, subcarriers=64, seed=seed).at_carrier(2.2e9).samples
    aligned = align(Capture(x, plant(x)))
    assert [f.message for f in aligned.findings if f.severity == "warning"] == []
    assert len(aligned.x) > 32700


@pytest.mark.parametrize("km", [0, 10, 25])
def test_two_tones_through_a_ringing_laser_are_in_step_and_have_no_spur(km):
    plant = plants.Link(plants.RateEquationLaser(), plants.Fiber(km)).plant(16e9, noise_db=-50)
    x = waveforms.multitone(16384, 16e9, 800e6).at_carrier(2.2e9).samples
    aligned = align(Capture(x, plant(x)))
    assert "spur" not in faults(aligned)
    assert abs(aligned.delay) < 1


def test_a_tone_that_a_turning_device_doubles_is_related_and_another_tone_is_not():
    n, noise = np.arange(8192), 1e-3 * white(8192, np.random.default_rng(0))
    x, other = (0.5 + 0.3 * np.cos(2 * np.pi * k * n / 8192) + 0j for k in (201, 263))
    assert faults(align(Capture(x, x * np.sinc(abs(x)) + noise))) == []
    with pytest.raises(UnbendError):
        align(Capture(x, other * np.sinc(abs(other)) + noise))
