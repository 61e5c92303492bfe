import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unbend import read_capture
from unbend.captures import align
from unbend.measure import transfer_curve
from unbend.waveforms import multitone, ofdm

DRIVE = ofdm(30_000, 1, 0.2).samples
REAL_DRIVE = ofdm(30_000, 1, 0.1).at_carrier(0.11).samples
NOISE = np.random.default_rng(0).normal(size=(30_000, 2)) @ [1, 1j]


def rapp(x):
    return x / (1 + np.abs(x / 0.6) ** 4) ** 0.25


@given(st.floats(-6, 6), st.floats(-6, 6))
def test_a_memoryless_device_is_traced_exactly_in_any_units(into, out):
    y = rapp(DRIVE) * np.exp(0.5j * np.abs(DRIVE) ** 2)
    curve = transfer_curve(DRIVE * 10**into, y * 10**out)
    amplitude = curve.input / 10**into
    assert curve.output / 10**out == pytest.approx(rapp(amplitude), abs=0.002)
    assert curve.phase == pytest.approx(0.5 * amplitude**2, abs=0.005)
    assert curve.input_at_peak == curve.input[-1] == pytest.approx(10**into)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("device", [rapp, lambda x: x / np.maximum(1, np.abs(x) / 0.6)])
def test_noise_and_an_echo_move_the_top_by_under_3_percent(seed, device):
    x = ofdm(30_000, 1, 0.2, seed=seed).samples
    curve = transfer_curve(x, device(x) + 0.05 * np.roll(device(x), 1000) + 0.005 * NOISE)
    assert curve.peak_output == pytest.approx(device(1.0), rel=0.03)
    assert curve.input_at_peak == curve.input[-1]


@pytest.mark.parametrize("glitch", [0, 3])
def test_a_glitch_on_the_highest_sample_does_not_bend_the_top(glitch):
    y = rapp(DRIVE) + 0.003 * NOISE
    y[np.abs(DRIVE).argmax()] *= glitch
    curve = transfer_curve(DRIVE, y)
    assert curve.peak_output == pytest.approx(rapp(1.0), rel=0.03)
    assert curve.input_at_peak == curve.input[-1]


@pytest.mark.parametrize(("x", "noise"), [(DRIVE, NOISE), (REAL_DRIVE, NOISE.real)])
def test_a_curve_that_folds_over_peaks_at_its_maximum(x, noise):
    curve = transfer_curve(x, np.sin(2.5 * np.abs(x)) * np.sign(x) + 0.02 * noise)
    assert curve.peak_output == pytest.approx(1, rel=0.01)
    assert curve.input_at_peak == pytest.approx(np.pi / 5, abs=0.03)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_real_device_is_limited_by_its_weaker_polarity_whatever_its_offset(sign):
    y = 3 + sign * np.maximum(REAL_DRIVE, -0.6) + 0.005 * NOISE.real
    assert transfer_curve(REAL_DRIVE, y).peak_output == pytest.approx(0.6, rel=0.02)


def test_few_distinct_amplitudes_are_enough():
    for x in (np.exp(1j * np.arange(999)), multitone(1000, 1, 0.5).samples, np.sign(NOISE.real)):
        curve = transfer_curve(x, 2 * x)
        assert curve.output == pytest.approx(2 * curve.input, abs=0.01)


@pytest.mark.parametrize(("dbm", "folds"), [(5, False), (15, True)])
def test_the_measured_modulator_folds_over_only_when_driven_hard(data, dbm, folds):
    aligned = align(read_capture(data / f"rof/TX_{dbm}_6MHz", data / f"rof/RX_{dbm}_6MHz"))
    curve = transfer_curve(aligned.x, aligned.y)
    assert (curve.input_at_peak < 0.5 * curve.input[-1]) == folds
    assert curve.peak_output == pytest.approx(np.abs(aligned.y).max(), rel=0.04)
