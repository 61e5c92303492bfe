"""A loop on a bench with a fault ends in the right model, or in a refusal that names the fault."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import unbend
from unbend.measure import evm_percent, nmse_db
from unbend.measure.blocks import rms
from unbend.measure.matching import in_step, matched
from unbend.plants import amplifier
from unbend.plants.amplifiers import AMPLIFIERS

SMALL = unbend.GMP(range(-1, 5), 7, 1, 2)
CLEAN = amplifier(noise_db=None)


def loop(x, fault, **options):
    """`fault(device, drives)` gives the recording, from all drives that were sent so far."""
    device, drives = amplifier(), []

    def plant(drive):
        drives.append(drive)
        return fault(device, drives)

    return unbend.linearize(plant, x, SMALL, **options), drives


def true_db(model, x):
    return nmse_db(matched(in_step(CLEAN(model(x)), x), x)[64:-64], x[64:-64])


@pytest.fixture(scope="module")
def healthy(x):
    return loop(x, lambda pa, sent: pa(sent[-1]))[0]


def modulator(image, leakage):
    return lambda u: u + image * u.conj() + leakage


def stuck(number):
    return lambda pa, sent: pa(sent[:number][-1])


def stepped(number, db):
    return lambda pa, sent: pa(sent[-1]) * 10 ** (db / 20 * (len(sent) >= number))


def ranging(pa, sent):
    y = pa(sent[-1])
    return y / (2 if rms(y) > 0.2 else 1)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        *((stuck(number), "stuck") for number in (1, 2, 3, 4)),
        (lambda pa, sent: pa(sent[-2:][0]), "stale"),
        (lambda pa, sent: (y := pa(sent[-1])) / rms(y), r"\(AGC\) and ranging off\.$"),
        (lambda pa, sent: pa(sent[-1] / abs(sent[-1]).max()), "normalise"),
        (lambda pa, sent: pa(0.3 * sent[-1] / rms(sent[-1])), "normalise"),
        (ranging, "follows the level"),
        (stepped(2, -10), "gain step of -10.0 dB"),
        (stepped(4, 6), r"gain step of \+6.0 dB"),
        (stepped(5, -10), "gain step of -10.0 dB"),
        (stepped(7, -1), "gain step of -1.0 dB"),
    ],
)
def test_a_lasting_fault_is_named(x, fault, cause):
    with pytest.raises(unbend.UnbendError, match=cause):
        loop(x, fault)


def test_a_receiver_that_loses_gain_does_not_raise_the_drive(x):
    levels = []

    def fault(pa, sent):
        levels.append(rms(sent[-1]))
        return stepped(5, -10)(pa, sent)

    with pytest.raises(unbend.UnbendError):
        loop(x, fault)
    assert max(levels[4:]) < 1.05 * levels[3]


@pytest.mark.parametrize("number", [2, 4, -2, -1])
def test_one_stale_recording_is_made_again(x, healthy, number):
    number %= len(healthy.rounds) + 1
    result, _ = loop(x, lambda pa, sent: pa(sent[-1 - (len(sent) == number)]))
    assert f"Measurement {number} seemed stale" in str(result.findings)
    assert true_db(result.model, x) < true_db(healthy.model, x) + 0.5
    assert result.metrics["nmse_db"] == pytest.approx(healthy.metrics["nmse_db"], abs=1)


def test_a_stale_recording_of_all_but_the_same_drive_does_no_harm(x, healthy):
    result, _ = loop(x, lambda pa, sent: pa(sent[-1 - (len(sent) == 5)]))
    assert true_db(result.model, x) < true_db(healthy.model, x) + 0.5


def test_a_step_within_a_round_is_measured_again_and_reported(x, healthy):
    step = np.where(np.arange(len(x)) < 4000, 1, 0.9)
    result, _ = loop(x, lambda pa, sent: pa(sent[-1]) * (step if len(sent) == 4 else 1))
    assert any(f.message.startswith("Measurement 4: The output's gain") for f in result.findings)
    assert "gain step" in [f["kind"] for f in result.metrics["rounds"][3]["findings"]]
    assert true_db(result.model, x) < true_db(healthy.model, x) + 0.5


@pytest.mark.parametrize("db_per_round", [-0.1, 0.1])
def test_slow_drift_is_followed(x, healthy, db_per_round):
    result, sent = loop(x, lambda pa, sent: pa(sent[-1]) * 10 ** (db_per_round * len(sent) / 20))
    assert "drifted" in str(result.findings)
    # Drift is not seen between unlike drives, so the gain may be 0.2 dB too high for the peaks.
    assert true_db(result.model, x) < true_db(healthy.model, x) + 2
    now = rms(CLEAN(result.model(x))) * 10 ** (db_per_round * len(sent) / 20)
    assert now == pytest.approx(result.model.gain * rms(x), rel=0.03)


@settings(max_examples=4)
@example(name="wiener-hammerstein", drive_db=-9, noise_db=-53)
@given(
    st.sampled_from(list(AMPLIFIERS)),
    st.floats(-15, 5),
    st.floats(-80, -30),
)
def test_a_sound_bench_is_believed_with_the_fewest_measurements(x, name, drive_db, noise_db):
    plant = amplifier(name, drive_db=drive_db, noise_db=noise_db)
    result = unbend.linearize(plant, x, SMALL, measurements=8)
    assert "stale" not in str(result.findings) and "drifted" not in str(result.findings)
    assert "passes only" not in str(result.findings)
    assert not result.model.network.equation.corrects_iq


@pytest.mark.parametrize("turning", [False, True])
@pytest.mark.parametrize("sent", [(0.02j, 0.006), (0, 0)], ids=["both", "receiver"])
def test_the_transmitters_leakage_and_image_are_told_from_the_receivers(x, sent, turning):
    rng, sender, receiver = np.random.default_rng(0), modulator(*sent), modulator(0.015, -0.008j)

    def fault(pa, drives):
        return receiver(pa(sender(drives[-1])) * np.exp(6j * rng.random() * turning))

    result, _ = loop(x, fault, sample_rate=100e6)
    true = evm_percent(CLEAN(sender(result.model(x))), x, 100e6, result.model.channel)
    # Left in, either would give 2 %.
    assert true < 0.4
    assert result.metrics["signals"][-1]["evm_percent"] == pytest.approx(true, abs=0.2)
    assert result.model.network.equation.corrects_iq == any(sent)


@pytest.mark.parametrize("method", ["ilc", "ila"])
def test_the_model_keeps_the_average_limit(x, method):
    def expanding(u):
        return CLEAN(u * (0.3 + 0.9 * abs(u) ** 2 / (0.25 + abs(u) ** 2)))

    result = unbend.linearize(expanding, x, "gmp", budget=40, method=method, average=rms(x))
    drive = result.model(x)
    assert 0.95 * rms(x) < rms(drive) <= rms(x)
    assert rms(expanding(drive)) == pytest.approx(result.model.gain * rms(x), rel=0.02)
    assert "average limit" in str(result.findings)


@pytest.mark.parametrize(
    "name",
    [
        "wiener-hammerstein",
        *(pytest.param(n, marks=pytest.mark.exhaustive) for n in ("default", "echo")),
    ],
)
def test_eight_measurements_come_within_1_db_of_thirty(x, name):
    few, many = (
        unbend.linearize(amplifier(name), x, SMALL, measurements=most).model for most in (8, 30)
    )
    device, channel = amplifier(name, seed=1), unbend.Channel(20e6)
    few_db, many_db = (unbend.measure.aclr(device(m(x)), 100e6, channel) for m in (few, many))
    assert few_db.worst_db < many_db.worst_db + 1
