"""The amplifier's model, against plants whose filters and curves are known."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unbend.learning.amplifier.identification import DRAW_SCALE, identify
from unbend.learning.amplifier.layout import Layout
from unbend.learning.narrow_feedback import observed_band
from unbend.learning.records import Record
from unbend.measure import nmse_db
from unbend.measure.matching import best_gain
from unbend.plants import CIRCUITS, Circuit

SPANS = (range(64, 8128),)


def fir(x, taps):
    return sum(tap * np.roll(x, lag) for lag, tap in enumerate(taps))


def curve(u):
    return u * (1 - 0.25 * abs(u) ** 2) * np.exp(0.3j * abs(u) ** 2)


def chain(x):
    return fir(curve(fir(x, [1, 0.08j])), [1, 0, -0.05])


def noisy(y, snr_db, seed=0):
    noise = np.random.default_rng(seed).normal(size=(len(y), 2)) @ [1, 1j]
    return y + noise * y.std() / noise.std() * 10 ** (-snr_db / 20)


def estimated(x, y):
    layout = Layout(abs(x).max(), abs(best_gain(y, x)))
    return identify([Record(layout.inward(x), layout.inward(y, layout.gain), SPANS)], layout)


@pytest.fixture(scope="module")
def estimate(x):
    return estimated(x, noisy(chain(x), 50))


def test_it_follows_the_plant_below_the_noise(estimate, fresh):
    assert nmse_db(estimate.amplifier(0.9 * fresh), chain(0.9 * fresh)) < -62
    assert not estimate.misfit.any()


def test_its_ideal_drive_linearizes_the_plant_within_the_stated_uncertainty(estimate, fresh):
    wanted = 0.7 * fresh
    drive = estimate.amplifier.drive_for(wanted, 1.0)
    output = estimate.amplifier(drive)
    assert nmse_db(output, wanted) < -75
    deviations = np.array([draw(drive) - output for draw in estimate.draws]) / DRAW_SCALE
    stated_db = 10 * np.log10(np.mean(abs(deviations) ** 2) / np.mean(abs(wanted) ** 2))
    assert nmse_db(chain(drive), wanted) < min(stated_db + 3, -55)


def test_it_follows_a_doherty_circuit_under_a_drive_that_it_has_not_seen(x, fresh):
    plant = CIRCUITS["doherty-circuit"].plant(noise_db=None)
    amplifier = estimated(x, noisy(plant(x), 55)).amplifier
    wanted = 0.7 * fresh * np.sign(best_gain(plant(x), x))
    assert nmse_db(plant(amplifier.drive_for(wanted, 1.0)), wanted) < -42


@settings(max_examples=3)
@given(st.floats(-6, 6), st.floats(-6, 6))
def test_units_do_not_matter(x, estimate, unit_decades, gain_decades):
    unit, gain = 10**unit_decades, 10**gain_decades
    other = estimated(unit * x, unit * gain * noisy(chain(x), 50)).amplifier
    assert nmse_db(other(unit * x) / (unit * gain), estimate.amplifier(x)) < -70


@pytest.mark.parametrize("corner", [0.13, 0.2])
def test_the_distortion_shows_the_receivers_corner(x, corner):
    receiver = (1 + (np.fft.fftfreq(len(x)) / corner) ** 24) ** -0.5
    observed = observed_band(x, noisy(np.fft.ifft(np.fft.fft(chain(x)) * receiver), 50), x)
    assert observed == pytest.approx((-corner, corner), abs=0.01)


@settings(max_examples=12)
@given(st.floats(0, 0.3), st.floats(0, 6.3), st.floats(2, 8), st.floats(35, 60))
def test_no_doherty_is_taken_for_a_narrow_receiver(x, mismatch, phase, q, snr_db):
    circuit = Circuit(doherty=True, input_q=q, reflection=mismatch * np.exp(1j * phase))
    assert observed_band(x, noisy(circuit.plant(noise_db=None)(x), snr_db), x) is None


def test_what_the_model_misses_is_told_from_noise(x):
    # A far envelope, which no term reaches, moves the gain.
    missed = 0.05 * x * (np.roll(abs(x), 90) ** 2 - np.mean(abs(x) ** 2))
    estimate = estimated(x, noisy(curve(x) + missed, 55))
    misfit = estimate.misfit.mean() * estimate.amplifier.layout.gain**2
    assert 0.3 < misfit / np.mean(abs(missed) ** 2) < 1.5
