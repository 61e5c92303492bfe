from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unbend import Channel, UnbendError
from unbend.measure import demodulate
from unbend.waveforms import as_nr, multitone, nr, ofdm, qam

WAVEFORMS = {
    "ofdm": ofdm(40_000, 1, 0.2, subcarriers=64, order=16),
    "nr": nr(10e6, subcarrier_spacing=15e3, order=1024),
    "qam": qam(40_000, 1, 0.2, order=4),
    "passband": ofdm(40_000, 20e9, 1e9, subcarriers=64, order=16).at_carrier(2.2e9),
}


def noise(length):
    return np.random.default_rng(1).normal(size=(length, 2)) @ [1, 1j] / np.sqrt(2)


@pytest.mark.parametrize("name", WAVEFORMS)
@given(delay=st.floats(-20_000, 20_000))
def test_gain_and_any_delay_leave_the_symbols_as_sent(name, delay):
    x = WAVEFORMS[name].samples
    y = np.fft.ifft(np.fft.fft(x) * np.exp(-2j * np.pi * np.fft.fftfreq(x.size) * delay))
    found = demodulate(-300 * (y if np.iscomplexobj(x) else y.real), WAVEFORMS[name])
    assert found.evm_percent < 0.01
    assert np.abs(found.received - WAVEFORMS[name].modulation.symbols).max() < 1e-3


@pytest.mark.parametrize("equalize", [True, False])
def test_evm_is_the_noise_within_the_subcarriers_although_few_symbols_train_the_gains(equalize):
    waveform = WAVEFORMS["nr"]
    y = waveform.samples / waveform.samples.std() + 0.1 * noise(waveform.samples.size)
    expected = 10 * np.sqrt(52 * 12 * 15e3 / waveform.sample_rate)
    found = demodulate(y, waveform, equalize=equalize)
    assert found.evm_percent == pytest.approx(expected, rel=0.025)


def test_the_equalizer_removes_an_echo_within_the_prefix():
    waveform = WAVEFORMS["nr"]
    y = waveform.samples + 0.1 * np.roll(waveform.samples, 30)
    assert demodulate(y, waveform).evm_percent < 0.1
    assert demodulate(y, waveform, equalize=False).evm_percent == pytest.approx(10, rel=0.05)


def test_each_carrier_has_an_evm_of_its_own():
    waveform = ofdm(30_000, 1, 0.3, carriers=3)
    above = np.fft.ifft(np.fft.fft(noise(30_000)) * (np.fft.fftfreq(30_000) > 0.05))
    low, middle, high = demodulate(waveform.samples + 0.03 * above, waveform).carrier_evm_percent
    assert max(low, middle) < 0.01 < 1 < high


@pytest.mark.parametrize("name", WAVEFORMS)
@pytest.mark.parametrize("start", [3000, 25_000])
def test_part_of_the_loop_gives_the_symbols_that_it_holds_whole(name, start):
    waveform = WAVEFORMS[name]
    found = demodulate(2 * np.roll(waveform.samples, -start)[:18_000], waveform, start=start)
    part = found.sent.size / waveform.modulation.symbols.size
    assert found.evm_percent < 0.01
    assert 0.6 < part / (18_000 / waveform.samples.size) <= 1


def test_another_generators_nr_with_empty_subcarriers_is_demodulated():
    grid = np.zeros((14, 4096), complex)
    grid[:, np.arange(-306, 200)] = np.sign(noise(14 * 506).reshape(14, -1))
    symbols = zip(np.fft.ifft(grid), [352] + [288] * 13, strict=True)
    x = np.concatenate([np.append(symbol[-prefix:], symbol) for symbol, prefix in symbols])
    channel = nr(20e6).channel
    found = demodulate(x / x.std() + 0.1 * noise(x.size), as_nr(x, 122.88e6, channel, 30e3))
    assert found.evm_percent == pytest.approx(10 * np.sqrt(506 / 4096), rel=0.03)
    for wrong, spacing in ((x, 15e3), (np.roll(x, 1000), 30e3)):
        with pytest.raises(UnbendError, match="no cyclic prefixes"):
            as_nr(wrong, 122.88e6, channel, spacing)
    with pytest.raises(UnbendError, match="whole half subframes"):
        as_nr(x[:-5], 122.88e6, channel, 30e3)


@pytest.mark.parametrize("clipped", [False, True])
def test_only_the_allocated_elements_of_another_generators_nr_count(clipped):
    rng, grid = np.random.default_rng(0), np.zeros((28, 256), complex)
    blocks = np.repeat(rng.random((28, 11)) < 0.3, 12, axis=1)
    blocks[2, 1::2] = False
    grid[:, np.arange(-66, 66)] = blocks * np.sign(noise(28 * 132).reshape(28, -1))
    symbols = zip(np.fft.ifft(grid), ([22] + [18] * 13) * 2, strict=True)
    x = np.concatenate([np.append(symbol[-prefix:], symbol) for symbol, prefix in symbols])
    x += clipped * 0.03 / 16 * np.flip(noise(x.size))
    found = demodulate(x + 0.1 / 16 * noise(x.size), as_nr(x, 7.68e6, Channel(5e6), 30e3))
    assert np.array_equal(found.counted[0], blocks)
    assert found.evm_percent == pytest.approx(10, rel=0.05)


def test_the_silence_of_tdd_does_not_count():
    waveform = nr(5e6, 7.68e6, test_model="TM3.1", duplex="tdd", duration=5e-3)
    on = waveform.samples[:28_000].std()
    found = demodulate(waveform.samples + 0.05 * on * noise(38_400), waveform)
    assert found.evm_percent == pytest.approx(5 * np.sqrt(132 / 256), rel=0.03)


@pytest.mark.parametrize("delay", [-8, 8])
def test_the_worse_edge_of_the_evm_window_counts(delay):
    # The prefix has 18 samples, so this echo stays within it only for an FFT from its middle.
    waveform = nr(5e6, 7.68e6, duration=5e-3)
    y = waveform.samples + 0.2 * np.roll(waveform.samples, delay)
    middle = replace(waveform.modulation.modem, window=0.0)
    lenient = replace(waveform, modulation=replace(waveform.modulation, modems=(middle,)))
    # At an edge, 3 samples of 256 hold the echo of another symbol in place of this one's.
    assert demodulate(y, waveform).evm_percent == pytest.approx(20 * np.sqrt(2 * 3 / 256), rel=0.2)
    assert demodulate(y, lenient).evm_percent < 1.2


def test_refusals_name_the_cause():
    waveform = WAVEFORMS["nr"]
    with pytest.raises(UnbendError, match="two whole symbols"):
        demodulate(waveform.samples[:5000], waveform)
    with pytest.raises(UnbendError, match="Align"):
        demodulate(np.tile(waveform.samples, 2), waveform)
    with pytest.raises(UnbendError, match="no symbols"):
        demodulate(np.ones(1000), multitone(1000, 1, 0.2))
