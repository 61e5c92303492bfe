"""`apply` runs a signal at the level and in the band that was learned, or says why not."""

import json
import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import unbend
from unbend import waveforms
from unbend.measure import aclr, nmse_db
from unbend.measure.blocks import rms

RATE, LENGTH = 100e6, 8192


def ofdm(width=20e6, seed=0):
    return waveforms.ofdm(LENGTH, RATE, width, seed=seed).samples


def unwindowed():
    used = abs(np.fft.fftfreq(320)) < 0.09
    symbols = np.fft.ifft(used * 1j ** np.random.default_rng(0).integers(4, size=(24, 320)))
    return np.hstack([symbols[:, -40:], symbols]).reshape(-1)


SIGNALS = {
    "ofdm": ofdm,
    "fresh": lambda: ofdm(seed=5),
    "narrow": lambda: ofdm(5e6),
    "wide": lambda: ofdm(40e6),
    "30 MHz": lambda: ofdm(30e6),
    "shifted": lambda: ofdm() * np.exp(2j * np.pi * 0.1 * np.arange(LENGTH)),
    "unwindowed": unwindowed,
    "qam": lambda: waveforms.qam(LENGTH, RATE, 20e6).samples,
    "tones": lambda: waveforms.multitone(LENGTH, RATE, 20e6).samples,
    "tone": lambda: np.exp(0.3j * np.arange(LENGTH)),
    "real": lambda: waveforms.ofdm(LENGTH, RATE, 10e6).at_carrier(20e6).samples,
    "real elsewhere": lambda: waveforms.ofdm(LENGTH, RATE, 10e6).at_carrier(30e6).samples,
}


def device(drive, unit=1.0):
    return unbend.plants.amplifier()(drive / unit)


@cache
def learned(kind="ofdm", unit=1.0, role="predistorter"):
    x = unit * SIGNALS[kind]() / abs(SIGNALS[kind]()).max()
    capture = unbend.Capture(x, 3 * device(x, unit) + 0.2 * (role == "equalizer"), RATE)
    return unbend.fit(capture, unbend.MPM(range(-1, 3), 4), role=role).model


@pytest.fixture
def apply(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def apply(model, x, *options, source="in.npy", target="out.npy"):
        model.save("model.json")
        unbend.write_signal(source, unbend.Signal(x, RATE))
        return run("apply", "model.json", source, target, *options)

    return apply


@pytest.mark.parametrize("unit", [0.003, 0.45, 14000.0])
def test_a_generators_file_is_taken_at_the_learned_level(apply, unit):
    x = unit * ofdm(seed=5)
    done = apply(learned(unit=unit), x, source="in.wv", target="out.wv")
    # The generator plays it at the capture's level, changed as the note says.
    change_db = float(re.search(r"level by (\S+) dB", done.out)[1])
    played = unbend.read_signal("out.wv").samples
    played *= rms(unit * ofdm()) / rms(played) * 10 ** (change_db / 20)
    assert aclr(device(played, unit), RATE, unbend.Channel(20e6)).worst_db < -45
    assert "+0.0 dB from the learned level" in done.out


@pytest.mark.parametrize("gain_db", [0, -6, -12, -30])
def test_backing_off_is_allowed_and_stated(apply, gain_db):
    x = ofdm() * 10 ** (gain_db / 20)
    said = json.loads(apply(learned(), x, "--json").out)
    assert (said["input_scale"], said["limited_share"]) == (1, 0)
    assert said["level_db"] == pytest.approx(gain_db, abs=0.05)
    np.testing.assert_array_equal(np.load("out.npy"), learned()(x, periodic=True))


@pytest.mark.parametrize("gain_db", [3.5, 7, 90, -42, -90])
def test_a_level_that_is_far_off_needs_a_choice(apply, gain_db):
    model, x = learned(), ofdm() * 10 ** (gain_db / 20)
    done = apply(model, x)
    assert (done.status, Path("out.npy").exists()) == (1, False)
    assert "--level learned" in done.err
    assert "--level as-is" in done.err
    apply(model, x, "--level", "learned")
    assert nmse_db(np.load("out.npy"), model(ofdm())) < -50
    said = json.loads(apply(model, x, "--level", "as-is", "--json").out)
    assert said["limited_share"] == np.mean(abs(x) > model.full_scale)
    assert abs(np.load("out.npy")).max() <= model.peak


def test_short_bursts_are_judged_and_scaled_by_their_peaks(apply):
    x = 3 * ofdm() * (np.arange(LENGTH) < LENGTH // 10)
    assert apply(learned(), x).status == 1
    said = json.loads(apply(learned(), x, "--level", "learned", "--json").out)
    assert said["limited_share"] == 0
    assert said["input_scale"] * abs(x).max() == pytest.approx(learned().full_scale, rel=1e-4)


@pytest.mark.parametrize("level", [(), ("--level", "learned")])
@pytest.mark.parametrize("x", [np.zeros(500, complex), np.full(3, 0.3), np.full(500, 0.3j)])
def test_silence_and_a_few_samples_go_through(apply, x, level):
    assert apply(learned(), x, *level).status == 0
    assert np.load("out.npy").any() == x.any()


@pytest.mark.parametrize(
    ("taught", "given", "passes"),
    [
        *(
            ("ofdm", kind, True)
            for kind in ("fresh", "narrow", "unwindowed", "qam", "tones", "tone")
        ),
        *(("ofdm", kind, False) for kind in ("wide", "30 MHz", "shifted")),
        ("unwindowed", "fresh", True),
        ("unwindowed", "wide", False),
        ("qam", "fresh", True),
        ("tones", "tones", True),
        ("tones", "fresh", False),
        ("real", "real", True),
        ("real", "real elsewhere", False),
    ],
)
def test_only_a_band_that_was_learned_passes(apply, taught, given, passes):
    done = apply(learned(taught), SIGNALS[given](), "--level", "learned")
    assert (done.status, "where the model saw none" in done.err) == (1 - passes, not passes)


def test_an_equalizer_takes_a_noisier_recording_and_states_its_level(apply):
    model, sent = learned(role="equalizer"), ofdm(seed=5) * 0.5
    noise = np.random.default_rng(0).normal(size=(LENGTH, 2)) @ [0.1, 0.1j]
    assert apply(model, 3 * device(sent) + 0.2 + noise).status == 0
    plain = json.loads(apply(model, 3 * device(sent) + 0.2, "--json").out)
    assert plain["level_db"] == pytest.approx(
        20 * np.log10(rms(device(sent)) / rms(device(ofdm()))), abs=0.1
    )
    np.save("sent.npy", sent)
    found = json.loads(apply(model, 700 * device(sent), "--reference", "sent.npy", "--json").out)
    assert found["level_db"] == pytest.approx(plain["level_db"], abs=1)
