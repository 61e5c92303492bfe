import numpy as np
import pytest

import unbend
from unbend.measure import nmse_db
from unbend.plants import amplifier


@pytest.fixture(
    scope="module", params=[unbend.MPM(range(-1, 4), 5, "all"), unbend.AGMPNN(4, 2, 2)], ids=str
)
def model(request, x):
    capture = unbend.Capture(x, amplifier(drive_db=-3)(x))
    return unbend.fit(capture, request.param, align=False, gain=0.7).model


def error_db(device, model, x):
    return nmse_db(device(model(x))[32:-32], model.gain * x[32:-32])


def test_it_follows_a_drift_that_a_frozen_model_cannot(model, fresh):
    tracker = unbend.Tracker(model, memory=4000)
    for block in range(30):
        drift = min(block / 20, 1)
        hotter = amplifier(drive_db=-3 + 1.5 * drift, seed=block)

        def device(u, hotter=hotter, drift=drift):
            return (1 - 0.04 * drift) * np.exp(0.1j * drift) * hotter(u)

        drive = tracker.model(unbend.waveforms.ofdm(4096, 100e6, 20e6, seed=block).samples)
        tracker.update(drive, device(drive))
    assert error_db(device, model, fresh) > -22
    assert error_db(device, tracker.model, fresh) < -40


@pytest.mark.parametrize("level", [0, 0.5, 0.8])
def test_it_stays_put_through_silence_and_low_power(model, fresh, level):
    tracker, device = unbend.Tracker(model, memory=2000), amplifier(drive_db=-3, noise_db=-50)
    for block in np.tile(fresh, 10).reshape(-1, 2048):
        drive = tracker.model(level * block)
        tracker.update(drive, device(drive))
    assert error_db(device, tracker.model, fresh) < error_db(device, model, fresh) + 1


def test_it_follows_a_lasting_move_to_lower_power(model, fresh):
    tracker, warm = unbend.Tracker(model, memory=2000), amplifier(drive_db=-3)

    def cooler(u):
        return 1.04 * np.exp(0.05j) * warm(u)

    for number, block in enumerate(np.tile(fresh, 8).reshape(-1, 1024)):
        drive = tracker.model(0.4 * block)
        if tracker.update(drive, cooler(drive)) is not model:
            assert number > 0  # one block is no lasting move
    assert error_db(cooler, model, 0.4 * fresh) > -25
    assert error_db(cooler, tracker.model, 0.4 * fresh) < -45


@pytest.mark.parametrize(("keywords", "most_db"), [({}, 1.5), ({"max_rise_db": 3}, 3)])
def test_fading_feedback_raises_the_drive_only_so_far(model, fresh, keywords, most_db):
    tracker, device = unbend.Tracker(model, 4000, **keywords), amplifier(drive_db=-3)
    for number, block in enumerate(np.tile(fresh, 12).reshape(-1, 4096)):
        drive = tracker.model(block)
        tracker.update(drive, device(drive) * 10 ** (-0.3 * number / 20))
    rises_db = [
        20 * np.log10(np.linalg.norm(tracker.model(x)) / np.linalg.norm(model(x)))
        for x in (fresh, 0.3 * fresh, np.full(256, 0.3 + 0j))
    ]
    assert most_db - 0.5 < max(rises_db) <= most_db
    assert tracker.at_limit


def test_unrelated_blocks_change_nothing(model, x, fresh):
    assert unbend.Tracker(model).update(x, fresh) is model


def test_blocks_that_cannot_be_used_are_refused(model, x):
    with pytest.raises(unbend.UnbendError, match="Align"):
        unbend.Tracker(model).update(x, x[1:])
    with pytest.raises(unbend.UnbendError, match="too short"):
        unbend.Tracker(model).update(x[:8], x[:8])
