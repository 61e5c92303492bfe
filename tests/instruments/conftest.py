import numpy as np
import pytest

import unbend


@pytest.fixture(scope="session")
def wanted():
    """Of an odd length, which some generators cannot play, and with a peak that is not 1."""
    x = unbend.waveforms.ofdm(4096, 30.72e6, 5e6).samples
    lines = np.delete(np.fft.fft(x), 2048)
    return unbend.Signal(0.4 * np.fft.ifft(lines), 30.72e6)
