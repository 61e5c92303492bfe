import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import unbend
from unbend import measure
from unbend.cli import main
from unbend.measure.radio import RadioBand, within
from unbend.waveforms import from_passband, ofdm

RATE = 16e9
ENVELOPE = ofdm(32768, RATE, 800e6, subcarriers=64)
RADIO = ENVELOPE.at_carrier(2.2e9)


def bent(x):
    return x + 0.3 * x**2 - 0.3 * x**3


@settings(max_examples=10)
@given(st.floats(0.6e9, 7.4e9))
def test_the_carrier_is_read_off_the_spectrum(carrier):
    found = measure.estimate_channel(ENVELOPE.at_carrier(carrier).samples, RATE)
    assert found.centre == pytest.approx(carrier, abs=0.015 * 800e6)
    assert found.bandwidth == pytest.approx(800e6, rel=0.05)


def test_evm_at_a_carrier_is_that_of_the_envelope():
    y = bent(np.roll(RADIO.samples, 1) + RADIO.samples)
    envelopes = (from_passband(s, RATE, RADIO.carrier) for s in (y, RADIO.samples))
    expected = measure.evm_percent(*envelopes, RATE, ENVELOPE.channel)
    assert measure.evm_percent(y, RADIO.samples, RATE, RADIO.channel) == pytest.approx(expected)


@given(st.integers(4000, 9000), st.floats(1.7e9, 7e9))
def test_the_radio_band_keeps_the_envelope_and_drops_the_second_order(length, carrier):
    made = ofdm(length, RATE, 800e6, subcarriers=64)
    x = made.at_carrier(carrier).samples
    band = RadioBand.of(made.at_carrier(carrier).channel, RATE, is_complex=False)
    np.testing.assert_allclose(within(band, x), x, atol=1e-9)
    assert np.mean(abs(band.down(x)) ** 2) == pytest.approx(2 * np.mean(x**2))
    if carrier < RATE / 4:  # Above that, the second harmonic aliases.
        np.testing.assert_allclose(within(band, x**2), 0, atol=1e-9)


@pytest.mark.parametrize(
    "options", ["", "--bandwidth 800MHz", "--bandwidth 800MHz --carrier-frequency 2.2GHz"]
)
def test_fit_and_measure_agree(options, tmp_path, monkeypatch, capsys):
    def figures(command):
        assert main(f"{command} --sample-rate 16GHz {options} --json".split()) == 0
        return json.loads(capsys.readouterr().out)

    monkeypatch.chdir(tmp_path)
    np.save("tx.npy", RADIO.samples)
    np.save("rx.npy", bent(RADIO.samples))
    measured = figures("measure rx.npy --reference tx.npy")
    alone = figures("fit tx.npy rx.npy --out run --model mpm --budget 12")["signals"][0]
    assert unbend.load("run/model.json").channel.centre == pytest.approx(2.2e9, rel=0.005)
    assert alone["evm_percent"] == pytest.approx(measured["evm_percent"], rel=0.02)
    assert alone["aclr_upper_db"] == pytest.approx(measured["aclr"]["upper_db"], abs=0.2)
    assert alone["nmse_db"] == pytest.approx(measured["nmse_db"], abs=0.2)
