"""What a device does to a signal is not taken for a fault of the bench."""

import numpy as np
import pytest

from unbend import Capture, UnbendError
from unbend.captures import align

DEVICES = {
    "memory": lambda x: (
        x * (1 - 0.2 * abs(x) ** 2) + np.roll(x * (0.2 + 0.1j - 0.05 * abs(x) ** 2), 1)
    ),
    "filter": lambda x: x + 0.3 * np.roll(x, 1) + 0.1j * np.roll(x, 2),
    "long echo": lambda x: x + 0.3 * np.roll(x, 40),
    "hard limiter": lambda x: x / np.maximum(1, abs(x) / 0.4),
    "limiter, 12 bits": lambda x: np.round(5000 * x / np.maximum(1, abs(x) / 0.4)),
    "folding over": lambda x: x * np.sinc(abs(x)),
    "strong AM/PM": lambda x: x * np.exp(2j * abs(x) ** 2),
}


@pytest.mark.parametrize("delay", [0, 25, -3])
@pytest.mark.parametrize("device", DEVICES)
def test_a_whole_delay_leaves_the_samples_as_they_are_but_for_one_phase(bench, device, delay):
    x = bench.noise_like(6000)
    y = DEVICES[device](x)
    aligned = align(Capture(x, np.pad(y, 25)[25 - delay :][:6000]))
    assert {finding.kind for finding in aligned.findings} <= {"delay", "phase"}
    assert (aligned.delay, aligned.start, len(aligned.x)) == (
        delay,
        max(0, -delay),
        6000 - abs(delay),
    )
    turned = aligned.y * aligned.receiver.gain / aligned.gain
    assert np.allclose(turned, y[aligned.start :][: len(turned)], rtol=1e-9, atol=0)


def test_am_pm_under_a_power_sweep_is_no_frequency_offset(bench):
    x = bench.noise_like(16384) * np.linspace(0.01, 1, 16384)
    assert align(bench.capture(x, noise_db=-30)).recording.phase.constant


def test_noise_alone_raises_no_correction(bench):
    for seed in range(20):
        x = bench.noise_like(2000, seed=seed)
        aligned = align(Capture(x, bench.record(x, noise_db=-25, seed=seed)))
        assert [finding.kind for finding in aligned.findings] == ["noise"]


def test_a_slow_sweep_has_no_delay():
    x = np.linspace(0, 1, 2000)
    assert align(Capture(x, np.tanh(x))).delay == 0


def test_two_tones_take_the_shortest_delay_that_fits(bench):
    x = np.cos(2 * np.pi * 201 * np.arange(8192) / 16384) * np.exp(
        1j * np.pi * np.arange(8192) / 8192
    )
    assert align(Capture(x, bench.record(x, delay=3.3))).delay == pytest.approx(3.3, abs=0.01)


def test_single_precision_stays_single_and_the_callers_arrays_are_not_written(bench):
    x = bench.noise_like(4096).astype(np.complex64)
    y = bench.capture(x, delay=0.4, frequency=0.1).y.astype(np.complex64)
    x.flags.writeable = y.flags.writeable = False
    assert align(Capture(x, y)).y.dtype == np.complex64


def test_without_correction_the_samples_are_as_they_were(bench):
    x = bench.noise_like(4096)
    capture = bench.capture(x, delay=5.4, gain=1j, dc=0.1)
    aligned = align(capture, correct=False)
    assert np.array_equal(aligned.y, capture.y)
    assert [(f.kind, f.severity) for f in aligned.findings] == [("delay", "warning")]
    with pytest.raises(UnbendError, match="mirrored and delayed by 400 samples"):
        align(bench.capture(x, delay=400, mirrored=True), correct=False)
