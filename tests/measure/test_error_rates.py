import json
import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import erfc

import unbend
from unbend import measure, waveforms

PAM = waveforms.pam(8192, 4.0, 1.0)


def tail(distance):
    return erfc(distance / math.sqrt(2)) / 2


@given(st.sampled_from([2, 4, 8, 16]), st.integers(2, 8), st.floats(0.05, 1), st.integers(0, 99))
def test_pam_has_its_levels_on_the_samples(order, per_symbol, rolloff, seed):
    made = waveforms.pam(256 * per_symbol, per_symbol, 1, order=order, rolloff=rolloff, seed=seed)
    levels = made.samples[::per_symbol] / made.samples[::per_symbol].max() * (order - 1)
    np.testing.assert_allclose(np.sort(levels), np.repeat(range(1 - order, order, 2), 256 // order))
    assert measure.demodulate(2 - np.roll(made.samples, 5), made).evm_percent < 1e-6


@pytest.mark.parametrize(
    ("made", "side", "sigma"),
    [(waveforms.pam(80_000, 2, 1), 4, 0.2), (waveforms.qam(80_000, 2, 1.2, order=64), 8, 0.07)],
)
def test_error_rates_follow_the_textbook(made, side, sigma):
    clean = measure.demodulate(made.samples, made)
    noise = np.random.default_rng(0).normal(size=(*clean.sent.shape, 2)) @ [sigma, 1j * sigma]
    errors = measure.error_rates(replace(clean, received=clean.sent + noise), made.modulation)
    half_step = np.abs(clean.sent.real).min()
    per_axis = 2 * (1 - 1 / side) * tail(half_step / sigma)
    axes = 1 if np.isrealobj(made.samples) else 2
    assert errors.ser == pytest.approx(1 - (1 - per_axis) ** axes, rel=0.1)
    # With Gray coding, a neighbour differs by one bit.
    assert errors.ber == pytest.approx(per_axis / math.log2(side), rel=0.1)


def test_bits_are_counted_by_the_gray_code():
    clean = measure.demodulate(PAM.samples, PAM)
    top = replace(clean, received=np.full_like(clean.sent, 9))  # 00, 01, 11 and 10 all become 10
    assert measure.error_rates(top, PAM.modulation) == measure.ErrorRates(2048, 1536, 4096, 2048)


def test_no_errors_give_the_rule_of_three():
    assert measure.ErrorRates(500, 0, 1000, 0).ber_bound == pytest.approx(3 / 1000, rel=0.01)


def test_an_eye_closes_by_the_echo():
    assert measure.eye(PAM.samples, PAM).openings == pytest.approx((1, 1, 1))
    echoes = PAM.samples + 0.05 * (np.roll(PAM.samples, 4) + np.roll(PAM.samples, -4))
    assert measure.eye(echoes, PAM).openings == pytest.approx([1 - 6 * 0.05] * 3, abs=0.02)
    with pytest.raises(unbend.UnbendError, match="constellation"):
        measure.eye(PAM.samples, waveforms.ofdm(8192, 4, 1))


@pytest.fixture
def figures(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def figures(command):
        outcome = run(*command.split(), "--json")
        assert outcome.status == 0, outcome.err
        return json.loads(outcome.out)

    figures("generate tx.npy --modulation PAM4 --symbol-rate 10GHz --length 16384")
    return figures


def test_repeats_add_to_the_count_and_are_not_averaged(figures):
    x = np.tile(np.load("tx.npy"), 4)
    np.save("rx.npy", x + 0.2 * np.random.default_rng(0).normal(size=len(x)))
    np.save("one.npy", np.load("rx.npy")[:16384])
    one, four = (
        figures(f"measure {n}.npy --reference tx.npy --report r.html") for n in ("one", "rx")
    )
    assert four["errors"]["symbols"] == pytest.approx(4 * 4096, rel=0.02)
    assert four["errors"]["ber"] == pytest.approx(one["errors"]["ber"], rel=0.25)
    assert one["errors"]["bit_errors"] > 100 and four["limits"] == []


def test_a_sweep_follows_thermal_noise_and_shows_the_equalizer_s_gain(figures):
    link = "--plant mzm --depth 1.2 --fiber-km 0"
    figures("generate seen.npy --modulation PAM4 --symbol-rate 10GHz --length 16384 --seed 1")
    figures(f"simulate seen.npy rx.npy {link}")
    figures("fit seen.npy rx.npy --role equalizer --model gmp --budget 24 --out run")
    command = f"sweep tx.npy --equalizer run/model.json {link} --report r.html --powers 5 -22 -19"
    low, middle, high = figures(command)["points"]
    assert high["equalized"]["evm_percent"] < high["bare"]["evm_percent"] / 4
    # Where thermal noise rules, 3 dB less light doubles the error.
    noise = (
        math.sqrt(p["bare"]["evm_percent"] ** 2 - high["bare"]["evm_percent"] ** 2)
        for p in (low, middle)
    )
    assert next(noise) / next(noise) == pytest.approx(2, rel=0.1)
    assert low["bare"]["errors"]["bit_errors"] > 0 == high["equalized"]["errors"]["bit_errors"]

    figures(f"simulate tx.npy near.npy {link}")
    np.save("dark.npy", np.random.default_rng(0).normal(size=16384))
    dark, near = figures("sweep tx.npy near.npy dark.npy --powers 7 -40")["points"]
    assert near["bare"]["evm_percent"] == pytest.approx(high["bare"]["evm_percent"], rel=0.1)
    assert dark["bare"] is None


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("generate a.npy --modulation PAM4", "--symbol-rate"),
        ("generate a.npy --modulation PAM3 --symbol-rate 1GHz", "PAM order"),
        ("generate a.npy --kind pam --symbol-rate 1GHz --papr 3", "crest"),
        ("sweep tx.npy", "--plant"),
        ("sweep tx.npy tx.npy", "--powers"),
        ("sweep tx.npy --plant mzm --powers 30", "delivers"),
    ],
)
def test_refusals_name_the_cause(figures, run, command, cause):
    assert cause in run(*command.split()).err
