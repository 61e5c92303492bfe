import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import unbend
from unbend import Channel, UnbendError
from unbend.measure import (
    aclr,
    demodulate,
    estimate_channel,
    evm_percent,
    find_tones,
    intermodulation,
)
from unbend.waveforms import multitone, nr, ofdm, qam

RATE = 400e6
APART = Channel.of([(25e6, 10e6), (-10e6, 20e6)])


def tones(levels_db, length=40_000):
    """A tone of each level at each frequency in MHz."""
    time = np.arange(length) / RATE
    return sum(10 ** (db / 20) * np.exp(2e6j * np.pi * f * time) for f, db in levels_db.items())


@given(st.floats(1, 1e9), st.integers(1, 9), st.floats(-1, 1))
def test_equal_carriers_side_by_side_are_the_plain_channel(width, count, offset):
    plain = Channel(width, count, offset * width)
    again = Channel.of(plain.each)
    assert not again.layout
    assert np.allclose(again.each, plain.each, rtol=0, atol=1e-9 * width)


@pytest.mark.parametrize(
    "carriers",
    [[], [(0, 20), (5, 20)], [(0, -1)], [(0, 1), (5, 0)], [(np.nan, 1)], [3], [(1, 2, 3)]],
)
def test_carriers_that_make_no_channel_are_refused(carriers):
    with pytest.raises(UnbendError):
        Channel.of(carriers)


def test_each_side_is_as_wide_as_its_own_carrier_and_refers_to_it():
    x = tones({-10: 0, 25: -6, -38: -40, 38: -50, 44: -60, -58: -70})
    found = aclr(x, RATE, APART)
    sides = (found.lower_db, found.upper_db, found.second_lower_db, found.second_upper_db)
    assert sides == pytest.approx((-40, -44, -70, -54), abs=0.05)


@pytest.mark.parametrize(
    ("own", "other", "gap", "expected"),
    [
        (20, 20, 4, []),
        (20, 20, 5, [(2.5, True)]),
        (20, 20, 10, [(2.5, True), (7.5, True)]),
        (20, 20, 15, [(2.5, False), (7.5, True)]),
        (20, 20, 20, [(2.5, False), (7.5, False)]),
        (20, 40, 44, [(2.5, True), (7.5, True)]),
        (20, 40, 45, [(2.5, False), (7.5, True)]),
        (40, 20, 29, [(10, True)]),
        (40, 20, 49, [(10, False), (30, True)]),
        (40, 40, 60, [(10, False), (30, True)]),
        (40, 40, 80, [(10, False), (30, False)]),
    ],
)
def test_a_gap_has_the_channels_of_3gpps_table(own, other, gap, expected):
    channel = Channel.of([(-own * 0.5e6, own * 1e6), ((gap + other / 2) * 1e6, other * 1e6)])
    x = tones({-own / 2: 0, gap + other / 2: -3} | {at: -40 for at, _ in expected})
    found = aclr(x, RATE, channel).gaps
    for at, cumulative in expected:
        db = -40 - cumulative * 10 * np.log10(1 + 10**-0.3)
        wanted = pytest.approx(
            (at * 1e6, 4.5e6 if own == 20 else 19.08e6, db, cumulative), abs=0.05
        )
        assert any(tuple(leakage) == wanted for leakage in found)
    assert bool(found) == bool(expected)


def test_leakage_in_a_gap_can_be_the_worst():
    found = aclr(tones({-10: 0, 25: 0, 2.5: -30, -30: -50}), RATE, APART)
    assert found.worst_db == pytest.approx(-30, abs=0.05)


def test_a_handsets_carriers_count_as_one():
    x = tones({-10: 0, 10: 0, 25: -30, 55: -30, 59.8: 0, -45: -40})
    found = aclr(x, RATE, Channel(40e6, 2), definition="handset")
    assert (found.lower_db, found.upper_db) == pytest.approx((-43.01, -30), abs=0.05)
    assert found.measurement_bandwidth == pytest.approx(20e6 + 19.095e6)


def test_the_handsets_limit_stands_beside_the_handsets_figure(run, tmp_path):
    waveform = nr(20e6, carriers=2)
    y = unbend.plants.amplifier()(waveform.samples)
    np.save(tmp_path / "y.npy", y)
    options = ("--sample-rate", waveform.sample_rate, "--bandwidth", "20MHz", "--carriers", 2)
    station, handset = json.loads(run("measure", tmp_path / "y.npy", *options, "--json").out)[
        "limits"
    ]
    power = np.abs(np.fft.fft(y)) ** 2
    frequency = np.fft.fftfreq(y.size, 1 / waveform.sample_rate)
    low, own, high = (power[np.abs(frequency - f) < 19.375e6 / 2].sum() for f in (-20e6, 0, 20e6))
    assert handset["value"] == pytest.approx(10 * np.log10(max(low, high) / own), abs=0.2)
    assert handset["value"] < station["value"] - 1.5


@pytest.mark.parametrize(
    "make",
    [lambda c: nr(c, 245.76e6), lambda c: ofdm(60_000, 240e6, c), lambda c: qam(60_000, 240e6, c)],
)
@pytest.mark.parametrize("channel", [APART, Channel(20e6, centre=-30e6)])
def test_any_carriers_are_generated_demodulated_and_found(make, channel):
    waveform = make(channel)
    x, rate = waveform.samples, waveform.sample_rate
    assert aclr(x, rate, channel).worst_of_all_db < -90
    assert max(demodulate(np.roll(x, 7), waveform).carrier_evm_percent) < 0.02
    assert np.array(estimate_channel(x, rate).each) == pytest.approx(
        np.array(channel.each), abs=0.8e6
    )


def test_error_in_a_gap_is_no_evm():
    x = tones({-10: 0, 25: 0})
    assert evm_percent(x + tones({10: -20}), x, RATE, APART) < 0.1


def test_the_commands_take_a_list_of_carriers_and_a_model_keeps_it(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("generate", "tx.npy", "--carriers", "20MHz@-10MHz, 10MHz@25MHz", "--length", 16384)
    run("simulate", "tx.npy", "rx.npy")
    measured = json.loads(run("measure", "rx.npy", "--reference", "tx.npy", "--json").out)
    assert len(measured["aclr_in_gaps"]) == 4
    assert len(measured["carrier_evm_percent"]) == 2
    assert (
        run("fit", "tx.npy", "rx.npy", "--out", "dpd", "--model", "mpm", "--budget", 20).status == 0
    )
    assert unbend.load("dpd/model.json").channel == APART
    assert "width and centre" in run("measure", "rx.npy", "--carriers", "20MHz,10MHz").err


@given(st.floats(-150, 100), st.floats(0.5, 15), st.floats(0.001, 0.03))
def test_a_polynomial_gives_two_tones_the_textbook_products(low, spacing, c):
    x = tones({low: 0, low + spacing: 0}, 20_000)
    found = intermodulation(x * (1 - c * np.abs(x) ** 2 + c**2 * np.abs(x) ** 4), RATE)
    tone = 1 - 3 * c + 10 * c**2
    im3, im5 = (20 * np.log10(v / tone) for v in (c - 5 * c**2, c**2))
    assert (found.im3_lower_db, found.im3_upper_db) == pytest.approx((im3, im3), abs=0.1)
    assert c < 0.01 or (found.im5_lower_db, found.im5_upper_db) == pytest.approx(
        (im5, im5), abs=0.1
    )


def test_tones_get_im3_in_place_of_a_guessed_aclr(run, tmp_path):
    x = multitone(8192, 1, 0.1).samples
    np.save(tmp_path / "y.npy", unbend.plants.amplifier()(x))
    found = json.loads(run("measure", tmp_path / "y.npy", "--json").out)
    assert found["aclr"] is None
    assert -40 < found["intermodulation"]["im3_upper_db"] < -10


@pytest.mark.parametrize("make", [ofdm, qam])
@pytest.mark.parametrize("leakage", [0, 0.2])
def test_a_modulated_signal_has_no_tones(make, leakage):
    assert find_tones(make(8192, 1, 0.05).samples + leakage, 1) == ()
