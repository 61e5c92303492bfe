import json
from dataclasses import replace

import numpy as np
import pytest

import unbend
from unbend import UnbendError, plants
from unbend.measure import demodulate
from unbend.report import rof as report
from unbend.studies import rof
from unbend.studies.rof_bench import Bench, Setup
from unbend.waveforms import ofdm

SHORT = Setup(training_length=1 << 16, scoring_length=1 << 17)


@pytest.fixture(scope="module")
def demo():
    return rof.reproduce(networks=False, sweeps=False)


def test_three_neurons_meet_the_published_evm_from_the_published_start(demo):
    assert demo.figures["before_percent"] == pytest.approx(4.027, abs=0.005)
    assert (
        0.5 < demo.figures["after_percent"] < 0.7 < demo.figures["plain"]["after_percent"] <= 2.605
    )
    assert demo.trial.fit.model.cost.parameters == 10


def test_in_band_every_start_and_size_ends_alike(demo):
    benches = (replace(demo.bench, setup=Setup(seed=seed)) for seed in (1, 2))
    evms = [each.trial((n,)).symbols.evm_percent for each in benches for n in (3, 10)]
    assert max(evms) < 1.1 * min(evms) < 2.605 / 2


def test_the_score_is_on_other_symbols_and_noise_than_the_training(demo):
    training, scoring = demo.bench.training, demo.bench.scoring
    for seen, fresh in ((training.drive, scoring.drive), (training.noise, scoring.noise)):
        assert abs(np.corrcoef(seen, fresh[: seen.size])[0, 1]) < 0.1


@pytest.mark.parametrize("channels", [1, 3])
def test_a_laser_that_barely_bends_shows_the_evm_floor(channels):
    bench = Bench.build(replace(SHORT, depth=0.01, floor_percent=2, channels=channels), 4)
    assert bench.uncompensated.carrier_evm_percent == pytest.approx([2] * channels, rel=0.07)


def test_a_measured_curve_meets_the_published_evm_too(data):
    curve = plants.read_light_current(data / "rof" / "LIV_4.0um_Temp20_130233.txt")
    assert Bench.build(Setup(curve), 4.027).trial().symbols.evm_percent <= 2.605


def test_the_sweeps_show_that_noise_defeats_the_compensator(monkeypatch, tmp_path):
    monkeypatch.setattr(rof, "NETWORKS", ((1,), (3,)))
    monkeypatch.setattr(rof, "FLOORS_PERCENT", (0.5, 2.4))
    monkeypatch.setattr(rof, "DRIVES_DB", (0.0,))
    monkeypatch.setattr(rof, "BIASES", (0.25,))
    result = rof.reproduce(SHORT)
    one, three = result.networks
    quiet, noisy = (point.after_percent / point.before_percent for point in result.sweep)
    assert three.evm_percent < 0.8 * one.evm_percent
    assert quiet < 2.605 / 4.027 < noisy
    assert result.biases[0].before_percent == pytest.approx(4.027, abs=0.01)
    report.write(tmp_path, result)
    page = (tmp_path / "report.html").read_text()
    assert f"<td>3.648</td><td>{one.evm_percent:.3f}</td>" in page


def test_the_command_gives_each_channel_its_evm_and_saves_the_compensator(run, tmp_path):
    options = ["--no-networks", "--no-sweeps", "--channels=2", "--depth=0.4", "--json"]
    figures = json.loads(run("reproduce", "rof", "--out", tmp_path, *options).out)
    assert not figures["calibrated"]
    assert len(figures["channels_after_percent"]) == 2
    assert max(figures["channels_after_percent"]) < min(figures["channels_before_percent"])
    assert figures == json.loads((tmp_path / "metrics.json").read_text())
    assert unbend.load(tmp_path / "model.json").role == "equalizer"


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--carrier=13GHz", "above half the sample rate"),
        ("--bias=40", "outside the rising part"),
        ("--floor=5", "No drive within this curve"),
        ("--channels=0", "number of channels"),
    ],
)
def test_an_impossible_set_up_is_refused_with_its_cause(run, tmp_path, option, cause):
    outcome = run("reproduce", "rof", "--out", tmp_path / "rof", option)
    assert outcome.status == 1
    assert cause in outcome.err
    assert not (tmp_path / "rof").exists()


def test_calibration_stays_within_a_curve_that_ends_while_rising():
    current = np.linspace(0, 40e-3, 41)
    curve = plants.LightCurrent(current, 0.2 * np.maximum(current - 10e-3, 0))
    bench = Bench.build(replace(SHORT, curve=curve, bias=15e-3), 4.027)
    assert bench.uncompensated.evm_percent == pytest.approx(4.027, abs=0.005)
    with pytest.raises(UnbendError, match="Lower the bias"):
        Bench.build(replace(SHORT, curve=curve, bias=30e-3), 4.027)


@pytest.mark.parametrize("role", ["predistorter", "equalizer"])
@pytest.mark.parametrize(
    ("transmitter", "carrier"),
    [
        (plants.Laser(bias=4e-3, depth=1.5), None),
        (plants.RateEquationLaser(), None),
        (plants.MachZehnder(), None),
        (plants.Laser(bias=4e-3, depth=0.95), 2.2e9),
        (plants.MachZehnder(), 2.2e9),
    ],
    ids=["laser", "dfb", "mzm", "real laser", "real mzm"],
)
def test_a_model_on_either_side_halves_a_links_evm(transmitter, carrier, role):
    rate = 16e9 if carrier else 2e9
    seen, fresh = (ofdm(1 << 14, rate, 400e6, subcarriers=64, seed=seed) for seed in (0, 1))
    if carrier:
        seen, fresh = seen.at_carrier(carrier), fresh.at_carrier(carrier)
    flat = plants.Photodiode(bandwidth=None)
    link = plants.Link(transmitter, plants.Fiber(5), flat, noisy=False).plant(rate)
    structure = unbend.ANN((3,)) if carrier else unbend.MPM(taps=(-1, 0, 1), orders=5)
    capture = unbend.Capture(seen.samples, link(seen.samples), sample_rate=rate)
    model = unbend.fit(capture, structure, role=role).model
    x = fresh.samples * seen.samples.std() / fresh.samples.std()
    if role == "equalizer":
        bare, corrected = link(x), model(link(x), periodic=True)
    else:
        drive = model(x, periodic=True)
        bare, corrected = link(x * drive.std() / x.std()), link(drive)
    assert demodulate(corrected, fresh).evm_percent < 0.5 * demodulate(bare, fresh).evm_percent
