import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from unbend import UnbendError, plants
from unbend.measure import aclr
from unbend.plants.amplifiers import AMPLIFIERS
from unbend.waveforms import ofdm

WAVEFORM = ofdm(16384, 100e6, 20e6)
R = np.linspace(0.01, 1, 50)


def clean(name, drive_db=0):
    return plants.amplifier(name, drive_db=drive_db, noise_db=None)


def leakage(plant):
    return aclr(plant(WAVEFORM.samples), 100e6, WAVEFORM.channel).worst_db


def test_the_default_amplifier_leaks_about_30_db_and_more_when_driven_harder():
    low, nominal, high = (leakage(clean("default", db)) for db in (-6, 0, 3))
    assert low + 6 < nominal < high - 3
    assert nominal == pytest.approx(-30, abs=3)


def test_the_default_amplifier_has_nonlinear_memory():
    def gain_just_after(level):
        probe = np.array([level] * 8 + [0, 0, 1e-4], complex)
        return (clean("default")(probe) - clean("default")(probe * (probe != 1e-4)))[-1]

    assert abs(gain_just_after(1)) < 0.99 * abs(gain_just_after(0))


def test_saleh_follows_its_published_curves():
    r = 0.8 * R
    expected = 2.1587 * r / (1 + 1.1517 * r**2) * np.exp(4.0033j * r**2 / (1 + 9.1040 * r**2))
    np.testing.assert_allclose(clean("saleh")(R + 0j) * 0.8 * 2.1587, expected)


def test_rapp_follows_its_published_curves():
    r, y = R * 0.58 / 4.65, 0.58 * clean("rapp")(R + 0j)
    np.testing.assert_allclose(abs(y), 4.65 * r / (1 + (4.65 * r / 0.58) ** 1.62) ** (1 / 1.62))
    np.testing.assert_allclose(np.angle(y, deg=True), 2560 * r**2.4 / (1 + (r / 0.114) ** 2.3))


def test_wiener_hammerstein_follows_its_published_blocks_below_saturation():
    x = 0.8 * WAVEFORM.samples
    v = lfilter([1, 0, 0.5], [1, -0.2], 0.45 * x)
    w = v * np.polyval([-1.0992 - 0.8891j, 0.0879 - 0.1583j, 1.0108 + 0.0858j], abs(v) ** 2)
    ratio = lfilter([1, 0, -0.1], [1, -0.4], w) / clean("wiener-hammerstein")(x)
    np.testing.assert_allclose(ratio, ratio[0])


@given(st.sampled_from(list(AMPLIFIERS)), st.floats(0, 6))
def test_every_amplifier_saturates(name, decades):
    assert abs(clean(name)(WAVEFORM.samples[:512] * 10**decades)).max() < 1.2


def test_a_real_drive_is_distorted_as_its_envelope():
    turns = np.exp(2j * np.pi * np.arange(16384) / 4)
    radio = clean("rapp")((WAVEFORM.samples * turns).real)
    np.testing.assert_allclose(radio, (clean("rapp")(WAVEFORM.samples) * turns).real, atol=1e-9)


@pytest.mark.parametrize("dtype", [np.complex64, np.float32])
def test_noise_stays_at_its_level_whatever_the_drive(dtype):
    noise = plants.amplifier(noise_db=-40)(np.zeros(20_000, dtype))
    assert np.var(noise) == pytest.approx(0.1 * 1e-4, rel=0.05)


@pytest.mark.parametrize("name", plants.NAMES)
@pytest.mark.parametrize("dtype", [np.complex64, np.float64])
def test_a_plant_keeps_length_and_type_and_draws_fresh_noise_from_its_seed(name, dtype):
    x = (0.5 * np.cos(np.arange(101))).astype(dtype)
    plant, twin = (plants.by_name(name, 1e9, seed=3) for _ in range(2))
    first = plant(x)
    assert (first.shape, first.dtype) == (x.shape, x.dtype)
    np.testing.assert_array_equal(first, twin(x))
    assert (first != plant(x)).mean() > 0.9


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: plants.by_name("tube"), "Choose from default, saleh"),
        (lambda: plants.amplifier(drive_db=float("nan")), "drive level"),
        (lambda: plants.amplifier()([]), "no samples"),
        (lambda: plants.amplifier()([np.nan]), "NaN"),
    ],
)
def test_bad_input_is_refused_with_its_cause(attempt, cause):
    with pytest.raises(UnbendError, match=cause):
        attempt()
