from functools import cache

import numpy as np
import pytest

import unbend
from unbend import measure, plants, waveforms

RATE = 16e9
SEEN, FRESH = (
    waveforms.ofdm(32768, RATE, 800e6, subcarriers=64, seed=seed).at_carrier(2.2e9)
    for seed in (0, 1)
)


# At 40 km, the device's model misses enough of the fading to stop the search at a small size.
@cache
def over_fiber(km):
    link = plants.Link(plants.RateEquationLaser(), plants.Fiber(km), noisy=False).plant(RATE)
    return link, unbend.fit(unbend.Capture(SEEN.samples, link(SEEN.samples), RATE), budget=60)


@pytest.mark.parametrize(("km", "share"), [(20, 0.4), (40, 0.6)])
def test_a_chirped_laser_and_a_long_fiber_are_predistorted(km, share):
    link, result = over_fiber(km)
    drive = result.model(FRESH.samples, periodic=True)
    output, bare = link(drive), link(FRESH.samples)

    def in_band(y):
        return measure.spectrum(y, RATE).power(2.2e9, 800e6)

    backed_off = link(FRESH.samples * np.sqrt(in_band(output) / in_band(bare)))
    after, before = (measure.demodulate(y, FRESH).evm_percent for y in (output, backed_off))
    assert after < share * before
    assert in_band(output) > in_band(bare) / 2
    assert np.abs(drive).max() <= np.abs(SEEN.samples).max()
    assert result.metrics["nmse_db"] < result.metrics["nmse_before_db"] + 20 * np.log10(share)


@pytest.mark.parametrize("km", [20, 40])
def test_the_leakage_behind_a_long_fiber_is_predicted(km):
    link, result = over_fiber(km)
    predicted = result.metrics["signals"][-1]
    leakage = measure.aclr(link(result.model(SEEN.samples, periodic=True)), RATE, SEEN.channel)
    worst = max(predicted["aclr_lower_db"], predicted["aclr_upper_db"])
    assert worst == pytest.approx(leakage.worst_db, abs=3)


def test_a_closed_loop_leaves_the_harmonics_alone():
    link = plants.Link(plants.RateEquationLaser(), plants.Fiber(20)).plant(RATE)
    wanted = unbend.Signal(SEEN.samples, RATE)
    model = unbend.linearize(link, wanted, "gmp", budget=40, measurements=16).model
    outputs = link(model(FRESH.samples, periodic=True)), link(FRESH.samples)
    after, before = (measure.demodulate(y, FRESH).evm_percent for y in outputs)
    assert after < before / 3
