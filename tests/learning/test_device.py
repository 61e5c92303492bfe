"""The device's model, against plants whose filters and curves are known."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unbend.learning.device.identification import identify
from unbend.learning.device.inversion import ideal_drive
from unbend.measure import nmse_db

SPANS = [range(64, 8128)]


def fir(x, taps):
    return sum(tap * np.roll(x, lag) for lag, tap in enumerate(taps))


def curve(u):
    return u * (1 - 0.25 * abs(u) ** 2) * np.exp(0.3j * abs(u) ** 2)


def chain(x):
    return fir(curve(fir(x, [1, 0.08j])), [1, 0, -0.05])


def noisy(y, snr_db, seed=0):
    noise = np.random.default_rng(seed).normal(size=(len(y), 2)) @ [1, 1j]
    return y + noise * y.std() / noise.std() * 10 ** (-snr_db / 20)


@pytest.fixture(scope="module")
def found(x):
    return identify(x, noisy(chain(x), 50), SPANS)


def test_it_follows_the_plant_below_the_noise_and_knows_a_regular_one(found, fresh):
    assert nmse_db(found.device(0.9 * fresh), chain(0.9 * fresh)) < -62
    assert found.irregular < 1e-4 and not found.misfit.any() and found.device.observed is None


def test_its_ideal_drive_linearizes_the_plant_within_the_stated_uncertainty(found, fresh):
    wanted = 0.7 * fresh
    drive = ideal_drive(found.device, wanted, 1.0)
    assert nmse_db(found.device(drive), wanted) < -75
    error_db = nmse_db(chain(drive), wanted)
    stated_db = 10 * np.log10(
        np.mean(abs(found.deviations(drive)) ** 2) / np.mean(abs(wanted) ** 2)
    )
    assert error_db < min(stated_db + 3, -55)


@settings(max_examples=4)
@given(st.floats(-6, 6), st.floats(-6, 6))
def test_units_do_not_matter(x, found, unit_decades, gain_decades):
    unit, gain = 10**unit_decades, 10**gain_decades
    other = identify(unit * x, unit * gain * noisy(chain(x), 50), SPANS).device
    assert nmse_db(other(unit * x) / (unit * gain), found.device(x)) < -70


@pytest.mark.parametrize("corner", [0.13, 0.2])
def test_the_distortion_shows_the_receivers_corner(x, corner):
    receiver = (1 + (np.fft.fftfreq(len(x)) / corner) ** 24) ** -0.5
    device = identify(x, noisy(np.fft.ifft(np.fft.fft(chain(x)) * receiver), 50), SPANS).device
    assert device.observed == pytest.approx((-corner, corner), abs=0.01)


def test_memory_that_differs_between_orders_is_irregular(x):
    y = curve(x) + 0.1 * np.roll(x * abs(x) ** 4, 3) - 0.1j * np.roll(x * abs(x), 1)
    assert identify(x, noisy(y, 50), SPANS).irregular > 1e-3


def test_what_the_model_misses_is_told_from_noise(x):
    # A far envelope, which no branch reaches, moves the gain.
    missed = 0.05 * x * (np.roll(abs(x), 90) ** 2 - np.mean(abs(x) ** 2))
    misfit = identify(x, noisy(curve(x) + missed, 55), SPANS).misfit.mean()
    assert 0.3 < misfit / np.mean(abs(missed) ** 2) < 1.5
