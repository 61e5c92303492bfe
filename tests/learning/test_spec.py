import json

import numpy as np
import pytest

import unbend
from unbend import Spec, UnbendError
from unbend.learning.spec.signals import hardest
from unbend.measure import papr_db
from unbend.measure.blocks import limited, rms
from unbend.plants import amplifier
from unbend.waveforms import ofdm, qam

RATE, CHANNEL, LENGTH = 80e6, unbend.Channel(20e6), 16384
SPEC = Spec(aclr_db=-45, evm_percent=3.5)
SMALL = unbend.GMP(range(-1, 4), 6, 1, 2)
X = ofdm(LENGTH, RATE, 20e6).samples


def plant(drive, name="default"):
    """The output for a looped drive, with no noise."""
    return amplifier(name, noise_db=None)(np.tile(drive, 2))[len(drive) :]


def truly(model, x, name="default"):
    """Output power in dB, ACLR and EVM in per cent, from the loop's spectral lines."""
    y, frequency = plant(model(x, periodic=True), name), np.fft.fftfreq(len(x), 1 / RATE)
    heard, sent = np.fft.fft(y), np.fft.fft(x)
    low, own, high = (np.sum(abs(heard[abs(frequency - f) < 9.54e6]) ** 2) for f in (-2e7, 0, 2e7))
    heard, sent = (lines[abs(frequency) <= 10e6] for lines in (heard, sent))
    sent = sent * np.vdot(sent, heard) / np.vdot(sent, sent)
    evm = 100 * np.linalg.norm(heard - sent) / np.linalg.norm(sent)
    return 20 * np.log10(rms(y)), 10 * np.log10(max(low, high) / own), evm


def fresh(make=ofdm, like=X):
    signals = (make(LENGTH, RATE, 20e6, seed=seed).samples for seed in range(1, 9))
    return [x * rms(like) / rms(x) for x in signals]


def loop(device=None, x=X, model=SMALL, **options):
    return unbend.linearize(
        device or amplifier(), x, model, sample_rate=RATE, channel=CHANNEL, **options
    )


def fit(model=SMALL, **options):
    return unbend.fit(unbend.Capture(X, amplifier()(X), RATE, CHANNEL), model, **options)


@pytest.fixture(scope="module", params=[loop, fit])
def learn(request):
    return request.param


@pytest.fixture(scope="module")
def result(learn):
    return learn(model="gmp", budget=60, spec=SPEC)


def test_fresh_signals_meet_the_spec_at_far_more_power_than_the_default_gain(result):
    power, leakage, evm = np.transpose([truly(result.model, x) for x in [X, *fresh()]])
    assert leakage.max() < -45
    assert evm.max() < 3.5
    # By default the waveform's own peak just reaches the device's.
    assert power.mean() > truly(fit().model, X)[0] + papr_db(X) - 7.7
    assert len(result.rounds) <= 30


def test_the_figures_count_crest_factor_reduction_and_are_true(result):
    _, leakage, evm = truly(result.model, X)
    stated, shown = result.metrics["spec"], result.metrics["signals"][-1]
    assert result.model.cfr is not None
    assert stated["own_signal"]["evm_percent"] == pytest.approx(evm, rel=0.05)
    assert shown["evm_percent"] == pytest.approx(evm, rel=0.05)
    assert stated["own_signal"]["aclr_db"] == pytest.approx(leakage, abs=1.5)
    assert stated["margin_db"] >= 0.25
    assert stated["gained_over_bare_db"] > 3 > stated["gained_by_cfr_db"] > 0.5


def test_the_bare_device_is_compared_at_the_same_power_and_nothing_is_amiss(result):
    _, equal, linearized = result.metrics["signals"]
    assert equal["power_db"] == pytest.approx(linearized["power_db"], abs=0.15)
    assert not [finding for finding in result.findings if finding.severity == "warning"]


def test_no_larger_model_is_taken_than_the_spec_needs(result):
    assert result.model.cost.parameters < max(trial.parameters for trial in result.trials)


def test_the_peak_and_average_limits_hold_throughout():
    drives, device = [], amplifier()
    result = loop(
        lambda u: drives.append(u) or device(u), spec=SPEC, peak=0.8, average=0.8 * rms(X)
    )
    drives.append(result.model(X, periodic=True))
    assert max(abs(drive).max() for drive in drives) <= 0.8
    assert 0.76 * rms(X) < rms(drives[-1]) <= max(map(rms, drives)) <= 0.8 * rms(X) * (1 + 1e-6)


def test_a_single_carrier_is_not_taken_for_noise():
    x = qam(LENGTH, RATE, 20e6).samples
    model = loop(amplifier("doherty"), x, "spline", budget=60, spec=SPEC).model
    power, leakage, evm = np.transpose([truly(model, v, "doherty") for v in fresh(qam, x)])
    assert leakage.max() < -45
    assert 2.5 < evm.max() < 3.5
    assert power.mean() > 20 * np.log10(abs(plant(x, "doherty")).max()) - 6


def test_the_hardest_signal_is_harder_than_nearly_all_fresh_ones():
    def clipped(x):
        return rms(x - limited(x, 2.2 * rms(x))) / rms(x)

    (hard,) = hardest(X, CHANNEL, RATE, -34, 1, seed=0)
    others = [clipped(ofdm(LENGTH, RATE, 20e6, seed=seed).samples) for seed in range(1, 101)]
    assert rms(hard) == pytest.approx(rms(X))
    assert np.quantile(others, 0.95) < clipped(hard) < 1.2 * max(others)


def test_a_spec_out_of_reach_is_refused_with_the_nearest(learn):
    nearest = r"-[56]\d\.\d dBc" if learn is loop else r".*, but 3\d dB below"
    with pytest.raises(UnbendError, match=rf"cannot be met. The nearest was ACLR {nearest}"):
        learn(spec=Spec(aclr_db=-80))


def test_a_spec_behind_a_narrow_receiver_holds_and_is_not_called_measured():
    device, passed = amplifier(), abs(np.fft.fftfreq(LENGTH, 1 / RATE)) / 15e6

    def narrow(drive):
        return np.fft.ifft(np.fft.fft(device(np.tile(drive, 2))[LENGTH:]) / np.hypot(1, passed**12))

    result = loop(narrow, spec=SPEC)
    assert result.metrics["spec"]["basis"] == "predicted"
    assert max(truly(result.model, x)[1] for x in [X, *fresh()]) < -45


def test_limits_on_operations_and_look_ahead_count_crest_factor_reduction():
    model = fit("gmp", spec=SPEC, operations=260, multipliers=120, lookahead=14).model
    assert model.cfr is not None
    assert model.cost.operations <= 260
    assert model.multipliers <= 120
    assert model.program.latency <= 14


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"spec": "lte"}, "no spec 'lte'"),
        ({"spec": 45}, "unbend.Spec"),
        ({"spec": SPEC, "gain": 1.0}, "sets the gain"),
        ({"spec": Spec(mask="nr-bs")}, "--dbm-offset"),
        ({"spec": SPEC, "input_evm_percent": 4}, "The signal itself"),
        ({"gain": 1.0, "back_off_db": 8}, "Give one"),
    ],
)
def test_what_can_be_refused_at_once_costs_no_measurement(options, cause):
    with pytest.raises(UnbendError, match=cause):
        loop(lambda drive: pytest.fail("It was measured."), **options)


@pytest.mark.parametrize(
    "limits", [{}, {"aclr_db": 45}, {"evm_percent": 0}, {"evm_percent": 3, "margin_db": -1}]
)
def test_limits_that_make_no_spec_are_refused(limits):
    with pytest.raises(UnbendError):
        Spec(**limits)


def test_specs_by_name():
    assert Spec.named("NR-BS") == Spec(aclr_db=-45, evm_percent=3.5, second_channels=True)
    assert Spec.named("nr-ue-64qam") == Spec(aclr_db=-30, evm_percent=8, definition="handset")
    assert Spec.named("wifi-4096qam").limits == pytest.approx({"EVM": -38, "mask": 0})


def test_a_back_off_sets_the_mean_power_below_the_devices_peak():
    power, *_ = truly(fit(back_off_db=11).model, X)
    assert power == pytest.approx(20 * np.log10(abs(plant(X)).max()) - 11, abs=0.2)


def test_the_commands_meet_a_mask_in_dbm_and_count_a_generated_waveforms_evm(
    run, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    made = run(
        "generate", "tx.npy", "--length", LENGTH, "--sample-rate", RATE, "--papr", 7.5, "--json"
    )
    earlier = json.loads(made.out)["crest_factor_reduction"]["evm_percent"]
    run("simulate", "tx.npy", "rx.npy")
    small = ("--model", "mpm", "--budget", 30, "--json")
    plain = json.loads(run("fit", "tx.npy", "rx.npy", "--out", "a", *small).out)
    assert plain["signals"][-1]["evm_percent"] == pytest.approx(earlier, rel=0.15)

    limits = ("--spec", "nr-bs-64qam", "--mask", "nr-bs", "--dbm-offset", 50)
    met = json.loads(run("loop", "tx.npy", "--plant", "default", "--out", "b", *limits, *small).out)
    run("apply", "b/model.json", "tx.npy", "drive.npy", "--periodic")
    np.save("out.npy", plant(np.load("drive.npy")))
    options = ("--reference", "tx.npy", "--mask", "nr-bs", "--dbm-offset", 50, "--json")
    found = json.loads(run("measure", "out.npy", *options).out)
    assert all(limit["within"] for limit in found["limits"])
    assert found["power"]["output_dbm"] == pytest.approx(met["power"]["output_dbm"], abs=0.1)
    assert "Power gained" in (tmp_path / "b" / "report.html").read_text()
    assert (
        "its spec again"
        in run("fit", "tx.npy", "rx.npy", "--out", "c", "--like", "b/model.json").err
    )
