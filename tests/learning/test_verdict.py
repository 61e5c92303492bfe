"""A verdict needs captures that excited the drive's band. The plant's whole output is the judge."""

import json
import shlex
from pathlib import Path

import numpy as np
import pytest
from yardstick_cases import CircuitCase, filtered
from yardstick_features import Radio

import unbend
from unbend.learning.evaluation.verdict import worst_aclr_db
from unbend.measure.blocks import rms
from unbend.plants import amplifier
from unbend.report.verdict import verdict

RATE, CHANNEL, SPEC = 100e6, unbend.Channel(20e6), unbend.Spec(aclr_db=-45, evm_percent=3.5)
SMALL = unbend.GMP(range(-1, 5), 7, 1, 2)


def looped(device):
    return lambda drive: device(np.tile(drive, 2))[len(drive) :]


def captured(plant, sent):
    return unbend.Capture(sent, plant(sent), RATE)


def aclr_db(y):
    """Of the whole loop by its spectral lines, as an analyser would average it."""
    offset, power = np.fft.fftfreq(len(y), 20e6 / RATE), abs(np.fft.fft(y)) ** 2
    low, own, high = (power[abs(offset - c) <= 0.477].sum() for c in (-1, 0, 1))
    return 10 * np.log10(max(low, high) / own)


def test_one_probe_linearizes_a_doherty_and_predicts_it():
    case = CircuitCase(1002)
    x = case.signal(fresh=False)
    sent = unbend.probe(x)
    result = unbend.fit(unbend.Capture(sent, case.bench(8)(sent), case.rate), budget=120)
    alone, _, linearized = result.metrics["signals"]
    true_db = case.aclr_db(case.plant(result.model(x, periodic=True)))
    assert true_db < -50 and worst_aclr_db(linearized) == pytest.approx(true_db, abs=2)
    assert result.model.channel == CHANNEL
    # The bare device's figures are those of the signal, which was never played.
    assert alone["basis"] == "predicted"
    assert worst_aclr_db(alone) == pytest.approx(case.aclr_db(case.plant(x)), abs=0.3)
    assert result.metrics["verdict"]["state"] is None and result.next_drive is None


@pytest.mark.parametrize("is_probed", [False, True])
def test_a_filter_ahead_of_the_amplifier_gives_no_false_pass(x, is_probed):
    device, passed = looped(amplifier("rapp")), 1 + (np.fft.fftfreq(len(x)) / 0.14) ** 16

    def plant(drive):
        return device(filtered(drive, passed**-0.5))

    capture = captured(plant, unbend.probe(x) if is_probed else x)
    result = unbend.fit(capture, "gmp", budget=40, spec=SPEC)
    state, true_db = verdict(result).state, aclr_db(plant(result.model(x, periodic=True)))
    assert state == "unconfirmed" or (is_probed and true_db < SPEC.aclr_db)


def test_the_printed_command_confirms_a_plain_capture(run, x, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plant = looped(amplifier())
    for name, samples in {"my tx.wv": x, "rx.csv": plant(x)}.items():
        unbend.write_signal(name, unbend.Signal(samples, RATE))
    words = "fit", "my tx.wv", "rx.csv", "--model=gmp", "--budget=40", "--out", "run"
    done, found = run(*words), json.loads(Path("run/metrics.json").read_text())["verdict"]
    step, (best_db, worst_db) = found["next"], found["aclr_range_db"]
    assert "UNCONFIRMED" in done.out and step["command"] in done.out
    assert "UNCONFIRMED" in Path("run/report.html").read_text("utf-8")
    drive = unbend.read_signal(step["play"]).samples
    assert 20 * np.log10(rms(drive) / rms(x)) == pytest.approx(step["level_db"], abs=0.01)
    assert best_db < aclr_db(looped(amplifier(noise_db=None))(drive)) < worst_db
    unbend.write_signal(step["record"], unbend.Signal(plant(drive), RATE))

    # Another try with the first capture alone leaves the drive that was recorded as it is.
    assert run(*words, "--seed=1", "--peak=0.9").status == 0
    np.testing.assert_array_equal(unbend.read_signal(step["play"]).samples, drive)
    figures = json.loads(run(*shlex.split(step["command"])[1:], "--json").out)
    assert figures["verdict"]["state"] is None and "each" not in figures


def test_a_notebook_shows_the_range_and_what_to_do(capture):
    result = unbend.fit(capture, "mpm", budget=20)
    shown, span = result._repr_html_(), result.metrics["verdict"]["aclr_range_db"]
    assert (
        "UNCONFIRMED" in shown and "{} to {} dBc".format(*span) in shown and "next_drive" in shown
    )
    np.testing.assert_array_equal(result.next_drive, result.model(capture.x, periodic=True))


@pytest.mark.parametrize("kinds", ["drive", "drive probe", "probe plain drive"])
def test_any_mix_of_captures_is_learned_for_the_wanted_signal(x, fresh, capture, kinds):
    plant = looped(amplifier())
    drive = unbend.fit(capture, SMALL).model(x, periodic=True)
    sent = {"plain": x, "probe": unbend.probe(x), "drive": drive}
    captures = [captured(plant, sent[kind]) for kind in kinds.split()]
    result = unbend.fit(captures, "gmp", budget=60, wanted=fresh)
    y = looped(amplifier(noise_db=None))(result.model(fresh, periodic=True))
    assert aclr_db(y) < -60 and rms(y) == pytest.approx(result.model.gain * rms(fresh), rel=0.01)
    assert result.model.peak <= 1.0001 * max(abs(one.x).max() for one in captures)
    assert "each" not in result.metrics and result.model.channel == CHANNEL


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (lambda x: 32767 * x, {}, "Scale it"),
        (lambda x: x.real, {}, "both complex"),
        (lambda x: x[:100], {}, "500 samples"),
        (lambda x: [x, x], {}, "one wanted signal"),
        (lambda x: unbend.Signal(x, 50e6), {}, "50 MS/s"),
        (lambda x: x, {"role": "equalizer"}, "for a predistorter"),
    ],
)
def test_a_wanted_signal_that_does_not_suit_is_refused(capture, change, options, cause):
    with pytest.raises(unbend.UnbendError, match=cause):
        unbend.fit(capture, wanted=change(capture.x), **options)


@pytest.mark.parametrize("feature", ["ports", "passband", "narrow"])
def test_a_probe_combines(feature):
    radio = Radio((feature,), length=4096)
    result = radio.fit("gmp", budget=60 * (1 + (feature == "ports")), probe=True)
    ours, bare = radio.beside_bare(result.model, radio.signal(2))
    assert (ours < bare - 15).all()
    assert (verdict(result).state == "unconfirmed") == (feature == "narrow")


@pytest.mark.parametrize("probe", [False, True])
def test_four_measurements_make_a_loop(x, probe):
    device, drives = looped(amplifier()), []
    result = unbend.linearize(
        lambda drive: drives.append(drive) or device(drive), x, SMALL, measurements=4, probe=probe
    )
    assert len(drives) == 4 and (aclr_db(drives[2]) > -30) == probe
    assert aclr_db(device(result.model(x, periodic=True))) < -55
    bases = [signal["basis"] for signal in result.metrics["signals"]]
    assert bases == ["predicted" if probe else "measured", "predicted", "measured"]
    assert not result.metrics["verdict"]["simulated"]


def test_a_loop_stops_when_a_round_gains_little_and_says_what_sets_its_figure(x):
    result = unbend.linearize(amplifier(noise_db=-40), x, SMALL, sample_rate=RATE)
    learning = [one.nmse_db for one in result.rounds if one.purpose == "learning the drive"]
    assert len(learning) == 2 and learning[0] - learning[1] < 0.3
    assert [one["aclr_set_by_noise"] for one in result.metrics["signals"]] == [False, False, True]
    assert "simulated" in verdict(result).reason and "noise" in str(verdict(result).figures)


@pytest.mark.parametrize("cut", [0, 1001])
def test_a_measured_figure_is_that_of_the_looped_drive(x, cut):
    device, outputs = looped(amplifier(noise_db=-70)), []
    result = unbend.linearize(
        lambda drive: outputs.append(device(drive)) or outputs[-1],
        x[cut:],
        SMALL,
        sample_rate=RATE,
        channel=CHANNEL,
        measurements=5,
    )
    said = worst_aclr_db(result.metrics["signals"][-1])
    assert said == pytest.approx(aclr_db(outputs[-1]), abs=1)
    assert ("do not join" in str(result.findings)) == bool(cut)


@pytest.mark.parametrize("cut", [0, 1001])
def test_apply_wraps_a_signal_whose_ends_join(run, capture, cut, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (model := unbend.fit(capture, SMALL).model).save("model.json")
    np.save("x.npy", x := capture.x[cut:])
    assert run("apply", "model.json", "x.npy", "drive.npy").status == 0
    np.testing.assert_array_equal(np.load("drive.npy"), model(x, periodic=not cut))
