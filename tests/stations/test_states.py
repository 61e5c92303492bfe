"""Long-term memory: the recurrence, finding it in a capture, and carrying it everywhere."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import unbend
from unbend import plants
from unbend.captures import align
from unbend.graph.ports import State
from unbend.graph.states import Follower
from unbend.measure import nmse_db


@pytest.fixture(scope="module")
def result(lab):
    x = lab.traffic(0)
    capture = unbend.Capture(x, 3j * np.roll(plants.gan()(x), 9), lab.rate)
    return unbend.fit(capture, "spline", budget=150)


@given(st.integers(0, 6), st.integers(0, 11), st.integers(0, 9))
def test_a_state_follows_its_equation(attack, more, seed):
    x = np.random.default_rng(seed).normal(size=300) + 0j
    held, wanted = 0.0, []
    for power in np.minimum(abs(x) ** 2, 4):
        held += (power - held) / 2 ** (attack if power > held else attack + more)
        wanted.append(held)
    got = Follower([State(attack, attack + more)]).beside(x, 2.0)[1]
    np.testing.assert_allclose(got, wanted, atol=1e-7)


@pytest.mark.parametrize("state", [State(0, 17), State(17, 17), State(9, 14), State(3, 3)], ids=str)
def test_a_periodic_state_is_what_many_passes_leave(state, lab):
    x = lab.ofdm(0, 2048)
    settled = Follower([state]).beside(np.tile(x, 1000), 1.0)[1, -len(x) :]
    np.testing.assert_allclose(Follower([state]).beside(x, 1.0, True)[1], settled, atol=1e-5)


@pytest.mark.parametrize(("looped", "seed"), [(True, None), (True, 1), (False, 2), (False, 3)])
def test_alignment_leaves_the_devices_own_gain_and_phase(lab, looped, seed):
    x = lab.ofdm(0, 32768) if seed is None else lab.traffic(seed)
    aligned = align(unbend.Capture(x, 1j * np.roll(plants.gan(looped=looped)(x), 7), lab.rate))
    assert {finding.kind for finding in aligned.findings} <= {"delay", "phase", "idle"}


def test_a_receivers_drift_is_still_found_beside_them(lab):
    x = lab.traffic(1)
    y = plants.gan(looped=True)(x) * np.exp(2j * np.pi * 300 / lab.rate * np.arange(len(x)))
    assert align(unbend.Capture(x, y, lab.rate)).frequency_offset == pytest.approx(300, abs=3)


def test_traps_and_heat_are_found_and_cancelled_on_fresh_traffic(result, lab):
    states, x = result.model.wiring.states, lab.traffic(5)
    # The plant's are 3,000 samples of the envelope, which is 1,500 of the power, and 20,000.
    assert any(s.holds_peaks and 1000 < 2**s.release < 4500 for s in states)
    assert any(not s.holds_peaks and 10_000 < 2**s.release < 40_000 for s in states)
    y = plants.gan()(result.model(x))
    assert lab.nmse(y, x) < -48 and result.model.cost.parameters <= 150
    assert result.metrics["signals"][-1]["aclr_upper_db"] == pytest.approx(lab.aclr(y), abs=3)


@pytest.mark.parametrize("drift_db", [0, 0.3])
def test_no_states_are_taken_where_there_is_no_such_memory(lab, drift_db):
    x = lab.traffic(0)
    y = plants.amplifier("doherty")(x) * 10 ** (np.linspace(0, drift_db, len(x)) / 20)
    fitted = unbend.fit(unbend.Capture(x, y), "mpm", role="behavioral", budget=50)
    assert not fitted.model.wiring.states


def test_a_receivers_gain_step_is_not_learned_as_memory(lab):
    x = unbend.waveforms.slotted(lab.ofdm(0), [0, 0, -12, -12])
    y = plants.amplifier("rapp")(x) * np.where(np.arange(len(x)) < len(x) // 2, 1, 1.12)
    result = unbend.fit(unbend.Capture(x, y), "gmp", budget=48)
    assert not result.model.wiring.states
    assert "gain step" in [f.kind for f in result.findings if f.severity == "warning"]


def test_the_attention_sees_them_within_the_budget(lab):
    x = lab.traffic(0)[:16384]
    capture = unbend.Capture(x, plants.gan()(x))
    model = unbend.fit(capture, "agmpnn", role="behavioral", budget=47).model
    assert any(name.startswith("mu[0,peak") for name in model.coefficients)
    assert model.cost.parameters <= 47
    np.testing.assert_allclose(sum(model.attention(x)), 1, atol=1e-4)


def test_a_loop_takes_them_too(lab):
    plant, x = plants.gan(looped=True), lab.traffic(5)
    model = unbend.linearize(plant, lab.traffic(0), "spline", budget=100, measurements=14).model
    assert lab.nmse(plant(model(x, periodic=True)), x) < -48


def test_streams_loops_and_the_file_carry_them(result, lab, tmp_path):
    result.model.save(tmp_path / "model.json")
    model, x = unbend.load(tmp_path / "model.json"), lab.traffic(5)
    stream = model.stream()
    for _ in range(2):
        blocks = [*map(stream.push, np.split(x, [1, 1, 700, 9000])), stream.flush()]
        np.testing.assert_array_equal(np.concatenate(blocks), result.model(x))
    settled = model(np.tile(x, 12))[-2 * len(x) : -len(x)]
    assert nmse_db(model(x, periodic=True), settled) < -100 < nmse_db(model(x), settled)
    assert nmse_db(unbend.quantize(model)(x), model(x)) < -60


def test_a_file_with_an_impossible_state_is_refused(result, tmp_path):
    result.model.save(path := tmp_path / "model.json")
    content = json.loads(path.read_text())
    content["wiring"]["states"][0] = [3, 70]
    path.write_text(json.dumps(content))
    with pytest.raises(unbend.UnbendError, match="release"):
        unbend.load(path)


def test_a_tracker_follows_a_change_with_its_states_running_on(result, lab):
    x = np.concatenate([lab.traffic(6), lab.traffic(7)])
    plant, fresh = plants.gan(drive_db=-1), lab.traffic(5)
    tracker, drive = unbend.Tracker(result.model), result.model(x)
    y = 3 * plant(drive) / np.sign(np.vdot(x, plant(drive)))  # with no mean phase, as if aligned
    for pair in zip(np.split(drive, 16), np.split(y, 16), strict=True):
        tracker.update(*pair)
    before, after = (lab.nmse(plant(m(fresh)), fresh) for m in (result.model, tracker.model))
    assert after < before - 4


def test_a_refit_keeps_them(result, lab):
    x = lab.traffic(1)
    model = unbend.fit(unbend.Capture(x, plants.gan(looped=True)(x), lab.rate), result.model).model
    assert model.wiring == result.model.wiring
    fresh = lab.traffic(5)
    assert lab.nmse(plants.gan(looped=True)(model(fresh, periodic=True)), fresh) < -47
