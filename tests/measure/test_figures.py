import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unbend import Channel, UnbendError, read_signal
from unbend.measure import (
    Aclr,
    ccdf,
    estimate_channel,
    evm_percent,
    nmse_db,
    occupied_bandwidth,
    papr_db,
)
from unbend.measure.limits import aclr_limits, evm_limits
from unbend.waveforms import multitone, nr, ofdm, qam

NOISE = np.random.default_rng(0).normal(size=(200_000, 2)) @ [1, 1j] / np.sqrt(2)


@given(st.floats(1e-6, 10), st.floats(-25, 25))
def test_nmse_is_the_relative_error_at_any_scale(error, exponent):
    x = NOISE[:1000] * 10**exponent
    assert nmse_db(x * (1 + error), x) == pytest.approx(20 * np.log10(error), abs=1e-6)


def test_a_perfect_match_stays_finite():
    assert nmse_db(NOISE, NOISE) == -300


@given(st.complex_numbers(min_magnitude=1e-3, max_magnitude=1e3))
def test_evm_ignores_gain_and_what_lies_outside_the_channel(gain):
    x = ofdm(8000, 1, 0.2).samples
    y = gain * (x / x.std() + 0.1 * NOISE[:8000])
    assert evm_percent(y, x) == pytest.approx(10, rel=0.03)
    assert evm_percent(y, x, 1, Channel(0.2)) == pytest.approx(10 * 0.2**0.5, rel=0.05)
    assert evm_percent(gain * x, x, 1, Channel(0.2)) < 1e-9


def test_signals_that_cannot_be_compared_are_refused():
    with pytest.raises(UnbendError, match="Align them"):
        nmse_db(NOISE[:10], NOISE[:11])
    with pytest.raises(UnbendError, match="nothing of its reference"):
        evm_percent(np.zeros(10), NOISE[:10])


def test_papr_of_a_sine_and_of_tones_in_phase():
    assert papr_db(np.cos(2 * np.pi * np.arange(100) / 20)) == pytest.approx(3.0103, abs=1e-4)
    assert papr_db(multitone(4096, 1, 0.2, tones=10, phases="equal").samples) == pytest.approx(10)


@pytest.mark.parametrize("probability", [0.1, 0.01, 0.001])
def test_the_ccdf_of_gaussian_noise_is_exponential(probability):
    expected = 10 * np.log10(-np.log(probability))
    assert ccdf(NOISE).level_at(probability) == pytest.approx(expected, abs=0.1)


def test_the_ccdf_gives_no_level_that_too_few_samples_reach():
    assert ccdf(NOISE[:1000]).level_at(1e-3) is None
    assert ccdf(np.exp(1j * np.arange(1000))).level_at(0.1) == 0


def test_a_flat_band_occupies_99_percent_of_its_width():
    x = np.fft.ifft(np.fft.fft(NOISE) * (np.abs(np.fft.fftfreq(NOISE.size) - 0.1) < 0.15))
    assert occupied_bandwidth(x, 100) == pytest.approx(0.99 * 30, rel=0.003)


@pytest.mark.parametrize(("bandwidth", "carriers"), [(20e6, 1), (90e6, 1), (40e6, 2), (50e6, 5)])
def test_nr_channels_are_recognised_through_distortion(bandwidth, carriers):
    waveform = nr(bandwidth, carriers=carriers)
    x = waveform.samples
    y = 1000 * x / np.sqrt(1 + 4 * np.abs(x) ** 2) + 50
    assert estimate_channel(y, waveform.sample_rate) == waveform.channel


@given(st.integers(0, 999), st.integers(4000, 30_000), st.floats(0.08, 0.4))
def test_one_carrier_is_found_with_its_guard_bands(seed, length, bandwidth):
    found = estimate_channel(ofdm(length, 1, bandwidth, seed=seed).samples, 1)
    assert (found.bandwidth, found.carriers) == (pytest.approx(bandwidth, rel=0.07), 1)


@pytest.mark.parametrize("rolloff", [0.22, 0.5, 1])
def test_a_gentle_roll_off_lies_within_the_channel_found(rolloff):
    x = qam(40_000, 1, 0.3, rolloff=rolloff, symbol_rate=0.125).samples
    assert estimate_channel(x, 1).bandwidth == pytest.approx(0.125 * (1 + rolloff), rel=0.03)


@pytest.mark.parametrize(("used", "null", "size"), [(26, 0, 64), (58, 1, 128), (122, 1, 256)])
def test_a_dc_null_is_no_second_carrier(used, null, size):
    # Wi-Fi's layouts of subcarriers, with a shoulder that fills the guard bands.
    subcarrier = abs(np.fft.fftfreq(32768)) * 5 * size
    level = np.where((subcarrier > null + 0.5) & (subcarrier < used + 0.5), 1, 0.05)
    x = np.fft.ifft(NOISE[:32768] * level * (subcarrier < size / 2))
    found = estimate_channel(x, 5.0)
    assert found.carriers == 1
    assert 0.98 < found.bandwidth < 1.08


def test_wide_nr_carriers_are_two_despite_their_narrow_gap():
    offset = abs(abs(np.fft.fftfreq(131072, 1 / 983.04e6)) - 50e6)
    x = np.fft.ifft(NOISE[:131072] * (offset < 98.28e6 / 2))
    assert estimate_channel(x, 983.04e6) == Channel(200e6, 2)


def test_no_channel_is_made_up():
    x, time = ofdm(20_000, 1, 0.2).samples, np.arange(20_000)
    for signal in (NOISE, x.real, np.exp(0.01j * time), 0 * x, x[:50]):
        assert estimate_channel(signal, 1) is None


@pytest.mark.parametrize(
    ("path", "bandwidth", "carriers"),
    [
        ("opendpd/APA_200MHz/train_input.csv", 200 / 983.04, 5),
        ("opendpd/DPA_200MHz/train_output.csv", 200 / 800, 10),
        ("brno/nosync.mat:Sig_Tx", 1.5 / 8, 1),
        ("rof/RX_15_6MHz", 0.1875 / 0.9, 1),
    ],
)
def test_measured_channels_are_found_without_a_sample_rate(data, path, bandwidth, carriers):
    found = estimate_channel(read_signal(data / path).samples, 1.0)
    assert (found.bandwidth, found.carriers) == (pytest.approx(bandwidth, rel=0.02), carriers)


def test_a_base_station_answers_for_the_second_channel_too():
    station, handset = aclr_limits(lambda _: Aclr(-50, -46, -44, None))
    (evm,) = evm_limits(3.4, 256, "3gpp")
    assert (station.value, station.within) == (-44, False)
    assert (handset.value, handset.within) == (-46, True)
    assert (evm.limit, evm.within) == (3.5, True)
    assert aclr_limits(lambda _: Aclr(None, None)) == []
