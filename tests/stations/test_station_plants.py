"""The virtual base stations, against closed forms and a simulation at the carrier frequencies."""

import numpy as np
import pytest
from scipy.signal import resample

import unbend
from unbend import plants
from unbend.measure import nmse_db
from unbend.plants.stations import shared_gain

FS = 122.88e6


def ofdm(seed, length=2048):
    return unbend.waveforms.ofdm(length, FS, 20e6, seed=seed).samples.astype(complex)


@pytest.mark.parametrize("carriers", [(-21, 20), (-29, -8, 31)])
def test_bands_equal_one_amplifier_on_their_sum_at_a_far_higher_rate(carriers):
    x, factor = np.array([ofdm(n, 1024) for n in range(len(carriers))]), 256
    x *= np.hanning(1024)

    def matched(rows, echo):
        echoes = echo * 1j ** np.arange(len(rows))[:, None]
        return rows + echoes * (np.roll(rows, 1, 1) - 0.6 * rows - 0.4 * np.roll(rows, 2, 1))

    turns = np.exp(2j * np.pi * np.outer(carriers, np.arange(1024 * factor)) / factor)
    share = len(carriers) ** -0.5
    whole = share * (resample(matched(x, 0.06 + 0.04j), 1024 * factor, axis=1) * turns).sum(axis=0)
    bent = whole * shared_gain(abs(whole) ** 2)
    y = matched(resample(bent * turns.conj(), 1024, axis=1) / share, 0.05 - 0.03j)
    # The envelopes' own rate aliases the highest orders, which are that weak.
    assert nmse_db(plants.bands(noise_db=None)(x).ravel(), y.ravel()) < -70


def test_a_faint_tone_reaches_other_antennas_by_the_product_of_both_couplings():
    x = np.zeros((4, 64), complex)
    x[0] = 1e-4
    ahead, behind = 0.1 * np.exp(0.7j), 0.1 * np.exp(-2j)
    wanted = [1 + ahead * behind, ahead + behind, ahead * behind, 0]
    np.testing.assert_allclose(plants.array(noise_db=None)(x)[:, -1] / 1e-4, wanted, atol=1e-4)


def test_a_beam_of_one_is_its_amplifier_and_a_wider_one_lies_between_its_elements():
    x = ofdm(0)
    weakest, one, hardest = (
        plants.amplifier(drive_db=db, noise_db=None)(x) for db in (-1.5, 0, 1.5)
    )
    np.testing.assert_allclose(plants.beam(1, noise_db=None)(x), one)
    assert hardest.std() < plants.beam(noise_db=None)(x).std() < weakest.std()


def test_traps_let_go_and_heat_fades_as_the_equations_say():
    x = np.r_[np.full(4000, 0.8), np.full(6000, 1e-4)].astype(complex)
    gain = plants.gan(trap_samples=1000, heat_samples=3000, noise_db=None)(x)[4100:] / 1e-4
    n = np.arange(101, 6001)
    q = 1e-4 + 0.7999 * 0.999**n
    h = 0.64 * (1 - (1 - 1 / 3000) ** 4000) * (1 - 1 / 3000) ** n
    wanted = (1 - 0.12 * q) * (1 - 0.3 * h) * np.exp(0.07j * q - 0.2j * h)
    np.testing.assert_allclose(gain, wanted, atol=1e-4)


def test_a_looped_gan_is_one_that_has_played_many_passes():
    x, settings = ofdm(0), {"trap_samples": 500, "heat_samples": 2000, "noise_db": None}
    last = plants.gan(**settings)(np.tile(x, 12))[-len(x) :]
    assert nmse_db(plants.gan(looped=True, **settings)(x)[64:], last[64:]) < -90


def test_slots_have_their_levels_and_leak_nothing():
    x = ofdm(0, 8192)
    slots = unbend.waveforms.slotted(x, [0, -20])
    np.testing.assert_allclose(slots[[2000, 6000]] / x[[2000, 6000]], [1, 0.1], rtol=1e-6)
    assert unbend.measure.aclr(slots, FS, unbend.Channel(20e6)).worst_db < -70


@pytest.mark.parametrize("drive", [ofdm(0), [ofdm(0)] * 4, [ofdm(0), ofdm(0)[1:]]])
def test_other_than_two_or_three_equally_long_bands_are_refused(drive):
    with pytest.raises(unbend.UnbendError, match=r"ports|bands|equally long"):
        plants.bands()(drive)
