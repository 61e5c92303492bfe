import numpy as np
import pytest


@pytest.fixture
def x():
    """Complex noise at four times oversampling, with a peak of 0.9."""
    spectrum = np.random.default_rng(0).normal(size=(2000, 2)) @ [1, 1j]
    samples = np.fft.ifft(spectrum * (np.abs(np.fft.fftfreq(2000)) < 0.125))
    return 0.9 * samples / np.abs(samples).max()


@pytest.fixture
def y(x):
    return x * (1 - 0.2j * np.abs(x) ** 2) / 2


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
