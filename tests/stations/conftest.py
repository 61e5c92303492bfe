from types import SimpleNamespace

import numpy as np
import pytest

import unbend
from unbend.measure.matching import in_step, matched

FS = 122.88e6


def ofdm(seed, length=16384):
    return unbend.waveforms.ofdm(length, FS, 20e6, seed=seed).samples


@pytest.fixture(scope="session")
def lab():
    """Signals, and figures for a plant's output."""
    return SimpleNamespace(
        rate=FS,
        ofdm=ofdm,
        rows=lambda count, seed=0: np.array([ofdm(seed + n) for n in range(count)]),
        traffic=lambda seed: unbend.waveforms.slotted(
            ofdm(seed, 32768),
            np.random.default_rng(seed).permutation([0, 0, 0, -3, -6, -6, -12, -20]),
        ),
        aclr=lambda y: unbend.measure.aclr(y, FS, unbend.Channel(20e6)).worst_db,
        nmse=lambda y, x: unbend.measure.nmse_db(matched(in_step(y, x), x), x),
    )
