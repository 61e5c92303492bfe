import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import unbend
from unbend.measure import demodulate, demodulation
from unbend.plants import amplifiers
from unbend.waveforms import fourier


@given(st.integers(200, 3000), st.integers(-99, 99), st.integers(1, 100))
def test_a_loop_in_phases_has_the_lines_of_one_fft(length, first, count):
    x = np.random.default_rng(length).normal(size=(length, 2)) @ [1, 1j]
    band, spectrum = range(first, first + count), np.zeros(length, complex)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fourier, "_LONGEST_FFT", 64)
        patch.setattr(fourier, "_RUN", 16)
        (spectrum[band],) = fourier.lines_of(x.__getitem__, length, [band])
        loop = fourier.loop_of([(band, spectrum[band])], length)
    np.testing.assert_allclose(spectrum[band], np.fft.fft(x)[band], atol=1e-9)
    np.testing.assert_allclose(loop, np.fft.ifft(spectrum), atol=1e-9)


@pytest.mark.parametrize("delay", [0.3, -7777.4])
def test_a_delay_is_found_in_more_lines_than_are_searched_at_once(monkeypatch, delay):
    waveform = unbend.waveforms.ofdm(30_000, 100e6, 20e6)
    late = np.fft.ifft(
        np.fft.fft(waveform.samples) * np.exp(-2j * np.pi * np.fft.fftfreq(30_000) * delay)
    )
    monkeypatch.setattr(demodulation, "_MOST_LINES", 500)
    assert demodulate(late.astype("c8"), waveform, equalize=False).evm_percent < 0.01


@pytest.mark.parametrize("name", amplifiers.AMPLIFIERS)
def test_an_amplifier_forgets_within_the_overlap_of_its_blocks(monkeypatch, name):
    x = unbend.waveforms.ofdm(4000, 100e6, 20e6).samples
    whole = unbend.plants.amplifier(name)(x)
    monkeypatch.setattr(amplifiers, "BLOCK", 700)
    np.testing.assert_allclose(unbend.plants.amplifier(name)(x), whole, rtol=0, atol=1e-14)
