"""Each part of a fiber link against its closed form."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import constants
from scipy.integrate import solve_ivp
from scipy.special import jv

from unbend import UnbendError
from unbend.measure import demodulate, nmse_db
from unbend.plants import (
    Fiber,
    Laser,
    LightCurrent,
    Link,
    MachZehnder,
    Photodiode,
    RateEquationLaser,
    amplifier,
)
from unbend.waveforms import ofdm

RATE, SIZE = 160e9, 1600
TIME = np.arange(SIZE) / RATE
BINS = np.arange(1, 150)  # 0.1 GHz apart
FLAT = Photodiode(responsivity=1.0, bandwidth=None)
CURRENTS = np.linspace(0, 0.1, 101)
STRAIGHT = Laser(LightCurrent(CURRENTS, 0.2 * np.maximum(CURRENTS - 0.01, 0)), bias=0.05, depth=1)


def quiet(transmitter, fiber_km=0, **parts):
    return Link(transmitter, Fiber(fiber_km), **{"photodiode": FLAT, "noisy": False, **parts})


def response(link):
    """The small-signal response at BINS, from a weak comb of tones."""
    comb = np.zeros(SIZE // 2 + 1, complex)
    comb[BINS] = 1e-6 * np.exp(2j * np.pi * np.random.default_rng(0).random(BINS.size))
    return np.fft.rfft(link.plant(RATE)(np.fft.irfft(comb)))[BINS] / comb[BINS]


def amplitudes(y):
    return np.abs(np.fft.rfft(y)) * 2 / y.size


def test_a_straight_laser_has_the_gain_of_its_slope_and_the_photodiode_blocks_dc():
    x = 0.5 * np.cos(2 * np.pi * 2.2e9 * TIME)
    y = quiet(STRAIGHT, photodiode=Photodiode(0.8, None)).plant(RATE)(x)
    np.testing.assert_allclose(y, 0.8 * 0.2 * (0.05 - 0.01) * x, atol=1e-12)


def test_each_db_of_optical_loss_costs_two_of_radio_power():
    lossy = replace(quiet(STRAIGHT), fiber=Fiber(25, dispersion_ps_per_nm_km=0))
    ratio = response(lossy) / response(quiet(STRAIGHT))
    np.testing.assert_allclose(20 * np.log10(abs(ratio)), -10, atol=1e-4)


def test_the_photodiode_is_3_db_down_and_45_degrees_late_at_its_bandwidth():
    slow = quiet(STRAIGHT, photodiode=Photodiode(1.0, 5e9))
    ratio = response(slow) / response(quiet(STRAIGHT))
    assert ratio[BINS == 50][0] == pytest.approx(np.exp(-1j * np.pi / 4) / np.sqrt(2), abs=1e-5)


def dispersion_angle(frequency, km):
    return np.pi * 17e-6 * km * 1e3 * 1550e-9**2 * frequency**2 / constants.c


def test_dispersion_fades_a_chirp_free_link_by_a_cosine():
    ratio = response(quiet(MachZehnder(), 50)) / response(quiet(MachZehnder()))
    np.testing.assert_allclose(ratio, 0.1 * np.cos(dispersion_angle(BINS * 1e8, 50)), atol=1e-5)


def test_a_millimetre_wave_envelope_vanishes_at_the_first_fading_notch():
    notch = np.sqrt(constants.c / (2 * 17e-6 * 5e3 * 1550e-9**2))
    link, x = quiet(MachZehnder(), 5), np.full(64, 0.01 + 0j)
    assert 27e9 < notch < 28e9
    assert abs(link.plant(1e8, notch)(x)).max() < 1e-4 * abs(link.plant(1e8, 1e9)(x)).max()


def test_a_mach_zehnder_at_quadrature_makes_odd_harmonics_by_bessel_functions():
    y = quiet(MachZehnder(depth=1)).plant(RATE)(np.cos(2 * np.pi * 2e9 * TIME))
    expected = [10e-3 * jv(n, np.pi / 2) * (n % 2) for n in range(1, 6)]
    np.testing.assert_allclose(amplitudes(y)[20:101:20], expected, atol=1e-12)


@pytest.mark.parametrize("envelope", [False, True])
def test_the_third_order_intercept_of_a_mach_zehnder_is_root_8_v_pi_over_pi(envelope):
    tones = 0.01 * (np.exp(2j * np.pi * 2.2e9 * TIME) + np.exp(2j * np.pi * 2.3e9 * TIME))
    y = quiet(MachZehnder(depth=1)).plant(RATE, 100e9 if envelope else None)(
        tones if envelope else tones.real
    )
    lines = abs(np.fft.fft(y))
    intercept_in_v_pi = 0.01 / 2 * np.sqrt(lines[23] / lines[24])
    assert intercept_in_v_pi == pytest.approx(np.sqrt(8) / np.pi, rel=1e-3)


def test_harmonics_above_half_the_sample_rate_do_not_alias():
    x = np.cos(2 * np.pi * 50e9 * TIME)
    lines = amplitudes(quiet(MachZehnder()).plant(RATE)(x))
    assert lines[100] < 1e-6 * lines[500]  # The third harmonic would fold to 10 GHz.


@pytest.mark.parametrize("envelope", [False, True])
@pytest.mark.parametrize(
    ("temperature", "rin_db", "density"),
    [
        (0, -400, 2 * constants.e * 8e-3),
        (1e5, -400, 2 * constants.e * 8e-3 + 4 * constants.k * 1e5 / 50),
        (0, -140, 2 * constants.e * 8e-3 + 1e-14 * 8e-3**2),
    ],
    ids=["shot", "thermal", "intensity"],
)
def test_noise_has_its_textbook_density(temperature, rin_db, density, envelope):
    link = Link(STRAIGHT, photodiode=replace(FLAT, temperature=temperature), rin_db=rin_db)
    y = link.plant(1e9)(np.zeros(10_000, complex if envelope else float))
    # An envelope covers 1 GHz and has twice the power of its radio signal, a real signal 0.5 GHz.
    assert np.var(y) / density == pytest.approx(2e9 if envelope else 0.5e9, rel=0.05)


@pytest.mark.parametrize("transmitter", [Laser(), MachZehnder(), RateEquationLaser()])
def test_an_envelope_meets_the_same_link_as_its_radio_signal(transmitter):
    spectrum = np.zeros(50, complex)
    spectrum[[-3, -1, 0, 2]] = 0.2 * np.exp(1j * np.arange(4) ** 2)
    envelope = np.fft.ifft(spectrum, norm="forward")  # 1 GS/s
    wide = np.zeros(4001, complex)
    band = 200 + np.fft.fftfreq(50, 1 / 50).round().astype(int)  # around 4 GHz
    wide[band] = spectrum / 2
    link = quiet(transmitter, 20, photodiode=Photodiode())
    radio = link.plant(RATE)(np.fft.irfft(wide, norm="forward"))
    expected = np.fft.ifft(2 * np.fft.rfft(radio, norm="forward")[band], norm="forward")
    error = link.plant(1e9, 4e9)(envelope) - expected
    assert np.linalg.norm(error) < 1e-3 * np.linalg.norm(expected)


@pytest.mark.parametrize(("rate", "carrier", "repeats"), [(1e8, None, 40), (1e10, 2.2e9, 270)])
def test_a_drive_of_several_blocks_comes_out_as_its_period_does(rate, carrier, repeats):
    waveform = ofdm(2000, rate, rate / 5)
    x = (waveform.at_carrier(carrier) if carrier else waveform).samples
    plant = quiet(Laser(), 10).plant(rate)
    assert nmse_db(plant(np.tile(x, repeats)), np.tile(plant(x), repeats)) < -80


def test_each_radio_channel_has_its_own_evm_and_the_middle_one_the_worst():
    waveform = ofdm(1 << 16, 8e9, 600e6, order=16, subcarriers=64, carriers=3).at_carrier(2.2e9)
    received = quiet(MachZehnder(depth=0.5)).plant(8e9)(waveform.samples)
    low, middle, high = demodulate(received, waveform).carrier_evm_percent
    assert middle > max(low, high)
    # Of a Gaussian phase of variance s, a sine makes distortion of s^2 / 6, half of it in band.
    variance = np.var(0.5 * np.pi / 2 * waveform.samples)
    assert np.mean([low, middle, high]) == pytest.approx(100 * variance / 12**0.5, rel=0.15)


def test_a_remote_amplifier_gets_the_photocurrent_scaled_to_its_drive():
    x = 0.9 * np.exp(2j * np.pi * np.arange(64) / 16) * np.cos(2 * np.pi * np.arange(64) / 64)
    pa = amplifier("rapp", noise_db=None)
    np.testing.assert_allclose(quiet(STRAIGHT, amplifier=pa).plant(1e8)(x), pa(x), atol=1e-9)


def test_rate_equations_start_to_lase_at_the_threshold_current():
    laser = RateEquationLaser(bias=60e-3, depth=1)
    assert laser.threshold == pytest.approx(33.5e-3, abs=0.05e-3)
    dark, low, high = (abs(laser.emit(np.full(64, x), RATE)[-1]) ** 2 for x in (-1.1, -0.5, 0))
    slope = 0.4 * constants.h * constants.c / (2 * constants.e * 1550e-9)
    assert dark < 1e-2 * high
    assert high == pytest.approx(slope * (60e-3 - laser.threshold), rel=0.01)
    assert low == pytest.approx(high / 2, rel=0.01)


@pytest.mark.parametrize("bias", [45e-3, 70e-3, 120e-3])
def test_rate_equations_resonate_at_the_relaxation_frequency(bias):
    laser = RateEquationLaser(bias=bias, compression=0)
    photons = 0.4 * 3e-12 * (bias - laser.threshold) / (constants.e * 1.5e-16)
    relaxation = np.sqrt(8.5e7 * 2.5e-20 * photons / 3e-12) / (2 * np.pi)
    assert BINS[abs(response(quiet(laser))).argmax()] * 1e8 == pytest.approx(relaxation, rel=0.02)


def test_chirp_shifts_the_fading_by_its_transient_and_adiabatic_parts():
    laser, frequency = RateEquationLaser(), BINS * 1e8
    photons = 0.4 * 3e-12 * (laser.bias - laser.threshold) / (constants.e * 1.5e-16)
    corner = 1e-23 * photons / 3e-12 / (2 * np.pi)
    angle = dispersion_angle(frequency, 25)
    expected = np.cos(angle) - 5 * np.sin(angle) * (1 - 1j * corner / frequency)
    ratio = response(quiet(laser, 25)) / response(quiet(laser)) / 10**-0.5
    np.testing.assert_allclose(ratio, expected, atol=0.02, rtol=0.03)


def test_a_long_drive_has_no_seams_where_its_stretches_join():
    laser, period = RateEquationLaser(), 0.8 * np.sin(2 * np.pi * 2e9 * TIME)
    long = laser.emit(np.tile(period, 30), RATE)
    np.testing.assert_allclose(long, np.tile(laser.emit(period, RATE), 30), atol=1e-6)


def test_large_signals_follow_the_rate_equations_as_scipy_solves_them():
    laser = RateEquationLaser()

    def rates(t, state):
        n, s = state
        current = 0.07 + 0.9 * (0.07 - laser.threshold) * np.sin(2 * np.pi * 2e9 * t)
        emission = 8.5e7 * 2.5e-20 * (n - 1e24) * s / (1 + 1e-23 * s)
        return [
            current / (constants.e * 1.5e-16) - n / 1e-9 - emission,
            0.4 * emission - s / 3e-12 + 0.4 * 3e-5 * n / 1e-9,
        ]

    photons = solve_ivp(rates, (0, 1e-8), [1.4e24, 2e21], t_eval=TIME, rtol=1e-7).y[1]
    expected = photons * 1.5e-16 * 0.4 * constants.h * constants.c / (1550e-9 * 2 * 0.4 * 3e-12)
    power = abs(laser.emit(np.sin(2 * np.pi * 2e9 * TIME), RATE)) ** 2
    np.testing.assert_allclose(power[800:], expected[800:], atol=1e-3 * expected.max())


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: Link().plant(4e9, 2.2e9)(np.zeros(8)), "above half the sample rate"),
        (lambda: Link().plant(5e9)(np.zeros(8, complex)), "below 0 Hz"),
        (lambda: Link().plant(None), "needs the sample rate"),
        (
            lambda: Link(RateEquationLaser()).plant(1e6)(np.zeros(9999, complex)),
            "Raise the sample rate",
        ),
        (lambda: Link(RateEquationLaser()).plant(1e8)(np.zeros(1 << 21)), "too long"),
        (lambda: RateEquationLaser().emit(np.zeros(8), 1e9), "138.9 GS/s"),
        (lambda: Laser(bias=30e-3), "outside the rising part"),
        (lambda: Laser(bias=0.1e-3), "outside the rising part"),
        (lambda: Laser(depth=0), "modulation depth"),
        (lambda: RateEquationLaser(bias=20e-3), "above its threshold"),
        (lambda: MachZehnder(bias=5), "bias"),
        (lambda: Fiber(-1), "length"),
        (lambda: quiet(STRAIGHT).plant(RATE)(np.full(8, 2.0)), "curve ends at 100 mA"),
    ],
)
def test_what_cannot_be_simulated_is_refused_with_its_cause(attempt, cause):
    with pytest.raises(UnbendError, match=cause):
        attempt()
