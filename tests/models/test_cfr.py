import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import unbend
from unbend import Channel, UnbendError
from unbend.measure import aclr, demodulate, evm_percent, nmse_db, papr_db
from unbend.models.cfr import Cfr
from unbend.waveforms import ofdm, reduce_crest

APART = Channel.of([(-0.08, 0.08), (0.06, 0.04)])
X = ofdm(16384, 1, 0.2).samples


@pytest.fixture(scope="module")
def model():
    return unbend.cfr(X, papr_db=7)


@given(st.integers(0, 99), st.floats(0.3, 0.9), st.integers(1, 5), st.integers(1, 3))
def test_the_graph_computes_the_equation(seed, threshold, taps, stages):
    rng = np.random.default_rng(seed)
    half, steps = rng.uniform(-1, 1, (taps, 2)) @ [1, 1j], rng.uniform(0, 1, stages)
    half[0], v = half[0].real, X[:2048]
    for step in steps:
        excess = v * np.maximum(1 - threshold / np.abs(v), 0)
        pulse = zip(range(1 - taps, taps), [*half[:0:-1].conj(), *half], strict=True)
        v = v - step * sum(tap * np.roll(excess, lag) for lag, tap in pulse)
    reducer = Cfr(threshold, tuple((tap.real, tap.imag) for tap in half), tuple(steps), 1.0)
    assert nmse_db(reducer(X[:2048]), v) < -100


@pytest.mark.parametrize(
    "channel", [Channel(0.2), Channel(0.3, 4), Channel(0.1, centre=0.1), APART]
)
def test_the_papr_is_reached_without_leakage_at_about_the_cost_of_clipping_offline(channel):
    waveform = ofdm(32768, 1, channel)
    x = 300 * waveform.samples
    y = unbend.cfr(x, papr_db=7, sample_rate=1, channel=channel)(x, periodic=True)
    assert 6.98 < papr_db(y) <= 7
    assert aclr(y, 1, channel).worst_of_all_db < -65
    offline = demodulate(reduce_crest(waveform, 7).samples, waveform).evm_percent
    assert demodulate(y, waveform).evm_percent < 1.15 * offline


def test_an_evm_is_spent_in_place_of_reaching_a_papr():
    model = unbend.cfr(X, evm_percent=3)
    assert 2.98 < evm_percent(model(X, periodic=True), X, 1, model.channel) <= 3


def test_a_real_passband_signal_is_reduced_within_its_band():
    waveform = ofdm(32768, 1, 0.04).at_carrier(0.11)
    y = unbend.cfr(waveform.samples, papr_db=9.5)(waveform.samples, periodic=True)
    assert papr_db(y) <= 9.5
    assert aclr(y, 1, waveform.channel).worst_db < -55


def test_a_goal_that_is_met_already_changes_nothing():
    assert nmse_db(unbend.cfr(X, papr_db=20)(X), X) < -100


def test_it_streams_is_counted_and_is_saved(model, tmp_path):
    stream = model.stream()
    blocks = [stream.push(block) for block in np.array_split(X, 37)]
    assert np.array_equal(np.concatenate([*blocks, stream.flush()]), model(X))
    assert model.cost.multiplies > 3 * 2 * len(model.cfr.pulse)
    model.save(tmp_path / "model.json")
    assert json.loads((tmp_path / "model.json").read_text())["version"] == 2
    assert np.array_equal(unbend.load(tmp_path / "model.json")(X), model(X))


@pytest.mark.parametrize(
    "damage", [{"threshold": 0}, {"pulse": []}, {"steps": [1.0] * 99}, {"steps": [1e30]}, {"x": 1}]
)
def test_a_damaged_file_is_refused(model, tmp_path, damage):
    model.save(path := tmp_path / "model.json")
    content = json.loads(path.read_text())
    path.write_text(json.dumps(content | {"cfr": content["cfr"] | damage}))
    with pytest.raises(UnbendError, match="not a usable model file"):
        unbend.load(path)


def test_the_command_reduces_anyones_waveform(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("tx.npy", X)
    outcome = run("cfr", "tx.npy", "out.npy", "--papr", 7.5, "--save-model", "m.json", "--json")
    stated, y = json.loads(outcome.out), np.load("out.npy")
    assert stated["papr_db"] == pytest.approx(papr_db(y)) == pytest.approx(7.5, abs=0.02)
    assert stated["evm_percent"] == pytest.approx(evm_percent(y, X, 1, Channel(0.2)), rel=0.02)
    assert np.array_equal(unbend.load("m.json")(X, periodic=True), y)
    np.save("loud.npy", 1.1 * X)
    assert "far more EVM" in run("apply", "m.json", "loud.npy", "no.npy").err
    assert "0 % of its samples" in run("apply", "m.json", "tx.npy", "again.npy").out
    for options, cause in (
        ("", "one goal"),
        ("--papr 1", "below 3 dB"),
        ("--max-evm -1", "positive"),
    ):
        assert cause in run("cfr", "tx.npy", "no.npy", *options.split()).err
    assert "also an input" in run("cfr", "tx.npy", "tx.npy", "--papr", 7).err
