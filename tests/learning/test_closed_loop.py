import numpy as np
import pytest

import unbend
from unbend.learning.loop.wanted import Wanted, variants
from unbend.learning.split import Split, split
from unbend.measure import nmse_db
from unbend.measure.matching import in_step
from unbend.plants import amplifier

SMALL = unbend.GMP(range(-1, 5), 7, 1, 2)


def error_db(y, x):
    return nmse_db((y * np.vdot(y, x) / np.vdot(y, y))[64:-64], x[64:-64])


def rms(samples):
    return np.sqrt(np.mean(np.abs(samples) ** 2))


class Watched:
    def __init__(self, device):
        self.device, self.drives = device, []

    def __call__(self, drive):
        self.drives.append(drive.copy())
        return self.device(drive)


@pytest.mark.parametrize("method", ["ilc", "ila"])
def test_any_delay_gain_and_phase_are_handled(x, fresh, method):
    device, rng = amplifier(), np.random.default_rng(0)

    def bench(drive):
        ramp = np.exp(-2j * np.pi * np.fft.fftfreq(len(x)) * rng.uniform(-300, 300))
        y = device(np.tile(drive, 2))[len(x) :]
        return 2e-3 * np.exp(6j * rng.random()) * np.fft.ifft(np.fft.fft(y) * ramp)

    result = unbend.linearize(bench, x, SMALL, method=method)
    y = device(result.model(fresh))
    assert error_db(y, fresh) < -43
    assert 2e-3 * rms(y) == pytest.approx(result.model.gain * rms(fresh), rel=0.01)
    assert result.metrics["nmse_basis"] == "measured"
    # Behind a bench of unknown delay, the device's own group delay is no error.
    y, test = in_step(device(result.model(x)), x), np.concatenate(split(x).test)
    assert result.metrics["nmse_db"] == pytest.approx(error_db(y[test], x[test]), abs=1)


@pytest.mark.parametrize(
    ("name", "drive_db"), [("default", 6), ("saleh", 5), ("rapp", 0), ("wiener-hammerstein", 0)]
)
def test_the_drive_ramps_up_and_keeps_its_limits(x, fresh, name, drive_db):
    plant = Watched(amplifier(name, drive_db=drive_db))
    model = unbend.linearize(plant, x, "gmp", budget=80, align=name != "wiener-hammerstein").model
    assert len(plant.drives) <= 30
    assert rms(plant.drives[0]) < 0.5 * rms(x)
    for drive in plant.drives:
        assert len(drive) == len(x)
        assert np.abs(drive).max() <= np.abs(x).max()
        assert rms(drive) <= 2**0.5 * rms(x) * (1 + 1e-6)
    assert error_db(plant.device(model(fresh)), fresh) < error_db(plant.device(fresh), fresh) - 18


@pytest.mark.parametrize(("duty", "sent"), [(1, 4096), (0.3, 8192)])
def test_a_long_signal_is_cut_unless_it_is_a_burst(x, monkeypatch, duty, sent):
    monkeypatch.setattr("unbend.learning.loop.wanted._LONGEST", 4096)
    plant, burst = Watched(amplifier()), x * (np.arange(len(x)) < duty * len(x))
    unbend.linearize(plant, burst, unbend.MPM(2, 3), measurements=8)
    assert {len(drive) for drive in plant.drives} == {sent}


@pytest.mark.parametrize(("phase_sensitive", "count"), [(False, 1), (True, 3)])
def test_added_signals_are_new_but_as_safe_to_send(x, phase_sensitive, count):
    training = range(100, 2000), range(3000, 7000)
    wanted = Wanted(x, Split(training, (), (), 64))
    added = variants(wanted, 500, phase_sensitive)
    assert len(added) == count and not variants(wanted, 100, phase_sensitive)
    for samples, parts, *_ in added:
        span = parts.training
        assert nmse_db(samples, x) > 0
        np.testing.assert_allclose(abs(np.fft.fft(samples)), abs(np.fft.fft(x)), atol=1e-9)
        np.testing.assert_allclose(
            np.sort(abs(samples[np.concatenate(span)])), np.sort(abs(x[np.concatenate(training)]))
        )


def test_a_budget_of_500_acts_as_the_default_does(x):
    plants = Watched(amplifier()), Watched(amplifier())
    default, given = (
        unbend.linearize(plant, x[:4096], "gmp", budget=budget).model
        for plant, budget in zip(plants, (None, 500), strict=True)
    )
    assert default.coefficients == given.coefficients
    assert any(error_db(drive, x[4095::-1].conj()) < -15 for drive in plants[0].drives)


def test_a_given_gain_and_limits_are_kept(x):
    plant = Watched(amplifier(noise_db=None))
    result = unbend.linearize(plant, x, SMALL, gain=0.8, peak=0.9, average=0.33, measurements=10)
    assert len(plant.drives) == len(result.rounds) <= 10
    assert max(np.abs(drive).max() for drive in plant.drives) <= 0.9
    assert max(map(rms, plant.drives)) <= 0.33 * (1 + 1e-6)
    assert rms(plant.device(result.model(x))) == pytest.approx(0.8 * rms(x), rel=0.02)


def test_the_model_ends_below_the_feedbacks_noise(x, fresh):
    model = unbend.linearize(amplifier(noise_db=-25), x, "gmp", budget=60).model
    assert error_db(amplifier(noise_db=None)(model(fresh)), fresh) < -38


def test_a_spoilt_measurement_is_backed_away_from(x, fresh):
    device = amplifier()
    plant = Watched(lambda u: device(u) + (len(plant.drives) == 6) * 0.3 * np.roll(u, 2) * abs(u))
    model = unbend.linearize(plant, x, SMALL).model
    assert error_db(device(model(fresh)), fresh) < -43


def test_a_real_signal_gets_a_real_predistorter():
    x = unbend.waveforms.ofdm(8192, 100e6, 10e6).at_carrier(20e6).samples

    def device(u):
        return np.tanh(u + 0.3) - np.tanh(0.3)

    model = unbend.linearize(device, x, unbend.ANN((4,))).model
    assert model(x).dtype == np.float32
    # With no noise, four neurons follow so smooth an inverse to a part in a thousand.
    assert error_db(device(model(x)), x) < -60


@pytest.mark.parametrize(
    ("device", "cause"),
    [
        (np.zeros_like, "silen"),
        (lambda u: u * np.nan, "NaN"),
        (lambda u: np.random.default_rng(0).normal(size=(len(u), 2)) @ [1, 1j], "Measurement 1"),
        (lambda u: u[:1000], "covers only"),
    ],
)
def test_dead_feedback_stops_the_loop_in_back_off(x, device, cause):
    plant = Watched(device)
    with pytest.raises(unbend.UnbendError, match=cause):
        unbend.linearize(plant, x)
    assert len(plant.drives) == 1


@pytest.mark.parametrize(
    "options", [{"model": "gru"}, {"measurements": 3}, {"method": "x"}, {"peak": -1}]
)
def test_bad_options_cost_no_measurement(x, options):
    plant = Watched(amplifier())
    with pytest.raises(unbend.UnbendError):
        unbend.linearize(plant, x, **options)
    assert not plant.drives


def looped(name):
    device = amplifier(name, noise_db=None)
    return lambda drive: device(np.tile(drive, 2))[len(drive) :]


def aclr_db(y):
    return unbend.measure.aclr(y, 100e6, unbend.Channel(20e6)).worst_db


@pytest.mark.parametrize(
    ("width", "options"),
    [(30e6, {}), (24e6, {"observation_bandwidth": 24e6, "measurements": 8})],
)
def test_narrow_feedback_is_learned_through_and_gives_no_aclr(x, fresh, width, options):
    device, noise = looped("default"), amplifier(drive_db=-100, noise_db=-65)
    passed = 1 / np.sqrt(1 + (np.fft.fftfreq(len(x), 1 / 100e6) / (width / 2)) ** 40)

    def plant(drive):
        return np.fft.ifft(np.fft.fft(device(drive)) * passed) + noise(0 * drive)

    result = unbend.linearize(plant, x, "gmp", budget=80, sample_rate=100e6, **options)
    assert aclr_db(device(result.model(fresh, periodic=True))) < -55
    for figures in result.metrics["signals"]:
        assert figures["aclr_upper_db"] is None and "did not see" in figures["aclr_note"]


@pytest.mark.parametrize("name", ["wiener-hammerstein", "echo"])
def test_the_drive_converges_through_group_delay_and_echoes(x, name):
    plant = Watched(looped(name))
    unbend.linearize(plant, x, unbend.MPM(1, 2), measurements=8)
    assert min(aclr_db(plant.device(drive)) for drive in plant.drives[:6]) < -55


def test_the_default_model_holds_at_lower_power(x, fresh):
    device = looped("doherty")
    model = unbend.linearize(device, x, budget=40, measurements=8).model
    for back_off in (0.5, 0.25):
        assert aclr_db(device(model(back_off * fresh, periodic=True))) < -55
