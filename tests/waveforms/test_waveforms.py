import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unbend import UnbendError
from unbend.measure import demodulate, nmse_db, papr_db
from unbend.waveforms import from_passband, multitone, nr, ofdm, qam, reduce_crest, to_passband
from unbend.waveforms.numerology import NUMEROLOGIES


def outside_db(waveform):
    """The power outside the channel when the waveform loops, which any seam would raise."""
    power = np.abs(np.fft.fft(waveform.samples)) ** 2
    frequency = np.fft.fftfreq(power.size, 1 / waveform.sample_rate)
    outside = np.abs(np.abs(frequency) - waveform.carrier) > waveform.channel.bandwidth / 2
    return 10 * np.log10(power[outside].sum() / power.sum())


def error_db(found, sent):
    return nmse_db(np.ravel(found) * np.vdot(sent, sent) / np.vdot(sent, found), np.ravel(sent))


@pytest.mark.parametrize("make", [ofdm, qam, multitone])
@given(st.integers(3000, 20_000), st.floats(0.05, 0.9), st.integers(0, 99))
def test_any_length_and_oversampling_loops_cleanly_with_a_peak_of_one(make, length, width, seed):
    waveform = make(length, 1e6, width * 1e6, seed=seed)
    assert waveform.samples.size == length
    assert 1 - 1e-12 < np.abs(waveform.samples).max() <= 1
    assert outside_db(waveform) < -200


@pytest.mark.parametrize("make", [ofdm, qam, multitone])
def test_the_seed_decides_the_waveform(make):
    first, again, other = (make(4000, 1, 0.2, seed=seed).samples for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.allclose(first, other)


@pytest.mark.parametrize("order", [4, 16, 64, 256, 1024])
def test_symbols_fill_a_square_constellation_of_unit_power(order):
    points = np.unique(qam(50_000, 1, 0.9, order=order).modulation.symbols)
    assert points.size == order
    assert np.mean(np.abs(points) ** 2) == pytest.approx(1)


@pytest.mark.parametrize(
    ("mhz", "khz", "blocks", "size", "long", "short"),
    [
        (20, 15, 106, 2048, 160, 144),
        (100, 30, 273, 4096, 352, 288),
        (40, 60, 51, 1024, 104, 72),
        (200, 120, 132, 2048, 272, 144),
    ],
)
def test_a_textbook_receiver_finds_the_nr_symbols(mhz, khz, blocks, size, long, short):
    waveform = nr(mhz * 1e6, size * khz * 1e3, subcarrier_spacing=khz * 1e3, duration=1e-3)
    sent, found, position = waveform.modulation.symbols[0], [], 0
    k = np.arange(12 * blocks) - 6 * blocks
    for symbol in range(14 * khz // 15):
        position += short if symbol % (7 * khz // 15) else long
        window = waveform.samples[position - short // 2 :][:size]
        found.append(np.fft.fft(np.roll(window, -(short // 2)))[k])
        position += size
    assert position == waveform.samples.size
    assert error_db(found, sent) < -60


def test_every_numerology_leaves_a_guard_band():
    assert all(0.79 < kind.occupied / kind.width < 0.985 for kind in NUMEROLOGIES)


def test_nr_carriers_sit_side_by_side_at_any_rate():
    waveform = nr(30e6, 100e6, carriers=3)
    power = np.abs(np.fft.fft(waveform.samples)) ** 2
    frequency = np.fft.fftfreq(power.size, 1 / 100e6)
    shares = [power[np.abs(frequency - f) < 4.4e6].sum() / power.sum() for f in (-10e6, 0, 10e6)]
    assert shares == pytest.approx([1 / 3] * 3, abs=0.01)


def test_single_carrier_pulses_are_root_raised_cosines():
    waveform, beta = qam(5000, 5, 2, rolloff=0.35, symbol_rate=1), 0.35
    t = (np.arange(5000) - 2500) / 5 + 1e-7
    pulse = np.sin(np.pi * t * (1 - beta)) + 4 * beta * t * np.cos(np.pi * t * (1 + beta))
    pulse /= np.pi * t * (1 - (4 * beta * t) ** 2)
    symbols = enumerate(waveform.modulation.symbols.ravel())
    expected = sum(symbol * np.roll(pulse, 5 * n - 2500) for n, symbol in symbols)
    assert error_db(waveform.samples, expected) < -70


def test_tones_are_equal_and_evenly_spaced_and_newmans_phases_flatten_them():
    waveform = multitone(1000, 1000, 160, tones=8, phases="newman")
    lines = np.abs(np.fft.fft(waveform.samples))
    assert lines[np.arange(-70, 71, 20)] == pytest.approx(np.linalg.norm(lines) / 8**0.5)
    assert papr_db(waveform.samples) < 3


@pytest.mark.parametrize("make", [lambda: nr(20e6, carriers=2), lambda: qam(20_000, 1, 0.2)])
def test_a_lower_crest_factor_costs_evm_and_no_leakage(make):
    waveform, costs = make(), [0]
    for target in (6.5, 5.5, 4.5):
        reduced = reduce_crest(waveform, target)
        assert target - 0.1 < papr_db(reduced.samples) <= target
        assert outside_db(reduced) < -200
        costs.append(demodulate(reduced.samples, reduced).evm_percent)
    assert costs == sorted(set(costs))


def test_8_db_of_papr_leaves_room_for_256_qam():
    reduced = reduce_crest(nr(20e6, order=256), 8)
    assert demodulate(reduced.samples, reduced).evm_percent < 2.5


def test_a_target_above_the_papr_changes_nothing():
    waveform = ofdm(4000, 1, 0.2)
    assert reduce_crest(waveform, 20).samples == pytest.approx(waveform.samples)


def test_passband_is_i_cosine_minus_q_sine_and_comes_back():
    x, angle = ofdm(8000, 20e9, 1e9).samples, 2 * np.pi * 0.11 * np.arange(8000)
    passband = to_passband(x, 20e9, 2.2e9)
    assert passband == pytest.approx(x.real * np.cos(angle) - x.imag * np.sin(angle), abs=1e-9)
    assert nmse_db(from_passband(passband + 5, 20e9, 2.2e9), x) < -200


def test_a_carrier_is_moved_to_where_it_loops():
    waveform = ofdm(8001, 20e9, 1e9).at_carrier(2.2e9)
    assert np.isrealobj(waveform.samples)
    assert waveform.carrier == pytest.approx(2.2e9, abs=20e9 / 8001 / 2)
    assert outside_db(waveform) < -200


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: to_passband([1j], 4e9, 2.2e9), "above half the sample rate"),
        (lambda: ofdm(4000, 1, 0.2).at_carrier(0.45), "above half the sample rate"),
        (lambda: ofdm(4000, 1, 0.2).at_carrier(0.05), "below half the bandwidth"),
        (lambda: ofdm(4000, 1, 2), "does not fit"),
        (lambda: ofdm(100, 1, 0.2), "at least 4"),
        (lambda: ofdm(10**12, 1, 0.2), "length"),
        (lambda: ofdm(4000, 1, 0.2, order=32), "QAM order"),
        (lambda: ofdm(4000, 1, 0.2, seed=-1), "seed"),
        (lambda: nr(33e6), "no carrier of 33 MHz"),
        (lambda: nr(100e6, subcarrier_spacing=15e3), "30kHz or 60kHz or 120kHz"),
        (lambda: nr(20e6, 100_001_000), "multiple of 2 kHz"),
        (lambda: qam(4000, 1, 0.2, symbol_rate=0.2), "needs a bandwidth"),
        (lambda: qam(4000, 1, 0.2, rolloff=0), "roll-off"),
        (lambda: multitone(100, 1, 0.2, tones=50), "separate tones"),
        (lambda: reduce_crest(multitone(1000, 1, 0.2), 1), "lowest reached was 3.0"),
    ],
)
def test_refusals_name_the_cause(make, cause):
    with pytest.raises(UnbendError, match=cause):
        make()
