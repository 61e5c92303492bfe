import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unbend import Channel, UnbendError
from unbend.measure import aclr, nmse_db, spectrum
from unbend.waveforms import nr, ofdm, qam, to_passband


def tones(levels_db, rate, length=20_000):
    """A tone of each level at each frequency."""
    time = np.arange(length) / rate
    return sum(10 ** (db / 20) * np.exp(2j * np.pi * f * time) for f, db in levels_db.items())


@given(st.lists(st.floats(-80, -10), min_size=4, max_size=4), st.floats(-12, 6))
def test_each_adjacent_channel_reads_the_power_put_into_it(levels, exponent):
    x = tones({0.3: 0, **dict(zip((-7.1, 6.6, -14.2, 13.3), levels, strict=True))}, 40)
    found = aclr((x * 10**exponent).astype(np.complex64), 40, Channel(7))
    sides = (found.lower_db, found.upper_db, found.second_lower_db, found.second_upper_db)
    assert sides == pytest.approx(levels, abs=0.05)
    assert found.worst_db == pytest.approx(max(levels[:2]), abs=0.05)


def test_an_nr_width_is_measured_in_its_resource_blocks_only():
    x = tones({0: 0, 20e6: -50, 10.2e6: -20}, 122.88e6)
    standard = aclr(x, 122.88e6, Channel(20e6))
    assert standard.measurement_bandwidth == 106 * 12 * 15e3
    assert standard.upper_db == pytest.approx(-50, abs=0.05)
    whole = aclr(x, 122.88e6, Channel(20e6), measurement_bandwidth=20e6)
    assert whole.upper_db == pytest.approx(-20, abs=0.05)


def test_each_side_refers_to_its_outermost_carrier_and_opendpd_to_the_strongest():
    x = tones({-2: -40, -1: -3, 0: 0, 1: -10, 2: -40}, 10)
    standard, peer = (aclr(x, 10, Channel(3, 3), definition=d) for d in ("3gpp", "opendpd"))
    assert (standard.lower_db, standard.upper_db) == pytest.approx((-37, -30), abs=0.01)
    assert (peer.lower_db, peer.upper_db) == pytest.approx((-40, -40), abs=0.01)


def test_a_cubic_amplifier_under_gaussian_drive_leaks_as_theory_says():
    # The third-order term has power 2 c^2, and a flat band puts 1/6 of it on each side.
    rng, band = np.random.default_rng(0), np.abs(np.fft.fftfreq(1 << 18)) < 0.1
    x = np.fft.ifft(rng.normal(size=(band.size, 2)) @ [1, 1j] * band)
    x, c = x / x.std(), 0.05
    expected = 10 * np.log10(2 * c**2 / 6 / ((1 - 2 * c) ** 2 + 2 * c**2 * 2 / 3))
    y = x * (1 - c * np.abs(x) ** 2)
    found = aclr(y, 1, Channel(0.2), measurement_bandwidth=0.2 * 0.99)
    assert found.lower_db == pytest.approx(expected, abs=0.3)


def test_it_agrees_with_opendpd_under_its_definition():
    k, f = np.arange(1 << 17), np.fft.fftfreq(1 << 17, 1 / 800e6)
    occupied = (np.abs(f) < 100e6) & (np.abs(f % 20e6 - 10e6) < 9e6)
    x = np.fft.ifft(np.exp(2j * np.pi * (k**3 % 1000003) / 1000003) * occupied * (1 + f / 400e6))
    x /= np.sqrt(np.mean(np.abs(x) ** 2))
    y = x * (1 - 0.04 * np.abs(x) ** 2)
    found = aclr(y, 800e6, Channel(200e6, 10), definition="opendpd")
    # From ACLR(nperseg=2560) and NMSE in utils.metrics of OpenDPD 2.4.2.
    assert (found.lower_db, found.upper_db) == pytest.approx((-30.318, -28.785), abs=0.05)
    assert nmse_db(y, x) == pytest.approx(-20.26548, abs=1e-4)


def test_it_agrees_with_opendpd_on_a_measured_amplifier(data):
    y = np.loadtxt(data / "opendpd/APA_200MHz/train_output.csv", delimiter=",", skiprows=1)
    found = aclr(y @ [1, 1j], 983.04e6, Channel(200e6, 5), definition="opendpd")
    assert (found.lower_db, found.upper_db) == pytest.approx((-27.299, -27.342), abs=0.05)


@pytest.mark.parametrize(
    "make",
    [
        lambda: nr(100e6),
        lambda: nr(200e6, carriers=5),
        lambda: ofdm(30_000, 1, 1 / 8),
        lambda: qam(30_000, 1, 1 / 4),
    ],
)
def test_4000_samples_cut_from_a_clean_signal_read_beyond_80_db(make):
    waveform = make()
    cut = waveform.samples[777:4777].astype(np.complex64)
    assert aclr(cut, waveform.sample_rate, waveform.channel).worst_db < -80


def test_a_few_hundred_samples_still_read_beyond_45_db():
    waveform = ofdm(30_000, 1, 0.2)
    assert aclr(waveform.samples[777:1077], 1, waveform.channel).worst_db < -45


def test_distortion_far_from_the_middle_of_a_short_record_counts():
    x = ofdm(4000, 1, 0.125).samples
    burst = np.hanning(300) * np.exp(2j * np.pi * 0.125 * np.arange(300))
    y = x + 0.1 * np.pad(burst, (700, 3000))
    floor = 1e-3 * np.random.default_rng(0).normal(size=4000)
    assert aclr(y + floor, 1, Channel(0.125)).upper_db == pytest.approx(nmse_db(y, x), abs=1.5)


def test_channels_beyond_the_sample_rate_read_none():
    x = tones({0: 0, 1: -30}, 3)
    assert aclr(x, 3, Channel(1)).upper_db == pytest.approx(-30, abs=0.01)
    assert aclr(x, 3, Channel(1)).second_upper_db is None
    assert aclr(x, 3, Channel(1.1)).worst_db is None


def test_a_real_signal_is_measured_around_its_carrier():
    x = to_passband(tones({0: 0, -1: -35, 1: -45}, 20), 20, 2.2)
    found = aclr(x, 20, Channel(1), centre=2.2)
    assert (found.lower_db, found.upper_db) == pytest.approx((-35, -45), abs=0.01)
    assert found.second_lower_db is None


@pytest.mark.parametrize(
    ("samples", "bandwidth", "cause"),
    [
        (np.zeros(999), 0.1, "silent"),
        ([], 0.1, "empty"),
        (np.ones(5), 0.1, "too few"),
        ([np.nan] * 99, 0.1, "NaN"),
        (np.ones(999), 20e6, "does not fit"),
    ],
)
def test_refusals_name_the_cause(samples, bandwidth, cause):
    with pytest.raises(UnbendError, match=cause):
        aclr(samples, 1, Channel(bandwidth))


def test_memory_stays_far_below_the_samples_own():
    x = np.tile(ofdm(10_000, 1, 0.2).samples.astype(np.complex64), 300)
    tracemalloc.start()
    aclr(x, 1, Channel(0.2))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < x.nbytes / 4


@pytest.mark.parametrize("length", [63, 5000])
@pytest.mark.parametrize("real", [False, True])
def test_the_spectrum_adds_up_to_the_power_at_the_right_frequency(length, real):
    x = tones({20: 0}, 100, length)
    found = spectrum(x.real if real else x, 100)
    assert found.density.sum() * found.step == pytest.approx(0.5 if real else 1, rel=1e-3)
    assert found.frequency[found.density.argmax()] == pytest.approx(20, abs=found.step)
    assert found.frequency[0] == pytest.approx(0 if real else -50, abs=found.step)


def test_measuring_loads_neither_scipy_nor_plotly():
    code = "import sys, unbend.measure; sys.exit(bool({'scipy', 'plotly'} & {*sys.modules}))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
