import pytest

import unbend


@pytest.fixture(scope="session")
def x():
    """A waveform of peak 1 that fills a fifth of the band."""
    return unbend.waveforms.ofdm(8192, 100e6, 20e6).samples


@pytest.fixture(scope="session")
def fresh():
    return unbend.waveforms.ofdm(8192, 100e6, 20e6, seed=1).samples


@pytest.fixture(scope="session")
def capture(x):
    return unbend.Capture(x, unbend.plants.amplifier()(x), 100e6)
