"""One model of a device at several powers."""

import json
from dataclasses import replace

import numpy as np
import pytest

import unbend
from unbend import plants

DOHERTY, CLEAN = plants.amplifier("doherty"), plants.amplifier("doherty", noise_db=None)


@pytest.fixture(scope="module")
def captures(lab):
    """At -6, 0 and -12 dB, each with a delay and a phase of its own."""
    made = []
    for n, level in enumerate([0.5, 1, 0.25]):
        x = level * lab.ofdm(n, 8192)
        late = np.exp(-2j * np.pi * np.fft.fftfreq(len(x)) * 7.4 * n + 2j * n)
        made.append(unbend.Capture(x, np.fft.ifft(np.fft.fft(DOHERTY(x)) * late), lab.rate))
    return made


def worst_aclr(model, lab):
    levels = 10 ** (np.arange(-12, 1, 3) / 20)
    return max(lab.aclr(CLEAN(model(level * lab.ofdm(9), periodic=True))) for level in levels)


def test_a_folder_gives_one_model_and_a_later_capture_refits_it(captures, lab, run, tmp_path):
    (folder := tmp_path / "bench").mkdir()
    for name, capture in zip(("6dB", "0dB"), captures, strict=False):
        np.save(folder / f"tx_{name}.npy", capture.x)
        np.save(folder / f"rx_{name}.npy", capture.y)
    np.savez(later := tmp_path / "later.npz", x=captures[2].x, y=captures[2].y)
    common = "--sample-rate", lab.rate, "--json", "--out"
    first = run("fit", folder, "--model", "spline", "--budget", 60, *common, tmp_path / "a")
    assert [row["name"] for row in json.loads(first.out)["each"]] == ["Capture 1", "Capture 2"]
    second = run("fit", folder, later, "--like", tmp_path / "a/model.json", *common, tmp_path / "b")
    powers = [row["signals"][-1]["power_db"] for row in json.loads(second.out)["each"]]
    sent = [unbend.measure.power_db(captures[n].x) for n in (1, 0, 2)]
    assert np.diff(powers) == pytest.approx(np.diff(sent), abs=0.1)
    assert "Capture 3" in (tmp_path / "b/report.html").read_text()
    assert all(worst_aclr(unbend.load(tmp_path / n / "model.json"), lab) < -52 for n in "ab")
    assert len(json.loads(run("inspect", folder, later, "--json").out)) == 3
    np.save(folder / "rx_6dB.npy", 2 * captures[0].y)
    assert "2 is tx_6dB.npy and rx_6dB.npy" in run("fit", folder, *common, tmp_path / "c").err
    (folder / "rx_6dB.npy").unlink()
    assert "tx_6dB.npy has no partner" in run("fit", folder, *common, tmp_path / "c").err


def test_a_quiet_capture_is_not_drowned(lab):
    # A plain gain cannot fit both, and by energy the loud one would count a hundred to one.
    loud, quiet = lab.ofdm(0, 4096), 0.1 * lab.ofdm(1, 4096)
    pairs = [unbend.Capture(x, x * (1 - 0.4 * abs(x) ** 2)) for x in (loud, quiet)]
    model = unbend.fit(pairs, unbend.MPM(1, 1), role="behavioral").model
    own = [np.vdot(c.x, c.y).real / np.vdot(c.x, c.x).real for c in pairs]
    assert abs(model(np.array([0.1 + 0j]))[0] / 0.1) == pytest.approx(np.mean(own), abs=0.01)


def test_a_capture_that_was_driven_less_than_its_file_says_is_named_and_does_no_harm(lab):
    a, b = lab.ofdm(0, 8192), lab.ofdm(1, 8192)
    b = b * a.std() / b.std()
    pairs = [unbend.Capture(a, DOHERTY(a)), unbend.Capture(b, DOHERTY(0.95 * b) / 0.95)]
    result = unbend.fit(pairs, "spline", budget=60)
    assert any("Capture 2: It drove the device -0.4" in f.message for f in result.findings)
    assert lab.aclr(CLEAN(result.model(a, periodic=True))) < -55


@pytest.mark.parametrize("odd", [0, 1])
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda c: replace(c, sample_rate=100e6), "sample rate of 100"),
        (lambda c: replace(c, y=c.y * 1.5), "units or its attenuation"),
        (lambda c: replace(c, x=c.x * 2047, y=c.y * 2047), "other units"),
        (lambda c: replace(c, y=plants.amplifier("saleh")(c.x)), "another device"),
        (lambda c: replace(c, y=0 * c.y), "output"),
    ],
)
def test_the_capture_that_differs_is_named(captures, odd, change, cause):
    mixed = [change(c) if n == odd else c for n, c in enumerate(captures)]
    with pytest.raises(unbend.UnbendError, match=f"^Capture {odd + 1}.*{cause}"):
        unbend.fit(mixed, unbend.MPM(2, 2))


def test_a_loop_learns_and_measures_each_signal(captures, lab):
    signals = [capture.x for capture in captures]
    result = unbend.linearize(DOHERTY, signals, "spline", sample_rate=lab.rate, budget=60)
    assert worst_aclr(result.model, lab) < -52 and len(result.rounds) <= 30
    for row, x in zip(result.metrics["each"], signals, strict=True):
        true_db = lab.aclr(DOHERTY(result.model(x)))
        assert row["signals"][-1]["aclr_upper_db"] == pytest.approx(true_db, abs=2)
    with pytest.raises(unbend.UnbendError, match="6 measurements"):
        unbend.linearize(DOHERTY, signals, measurements=5)


def test_two_measured_amplifiers_are_told_apart_and_two_stretches_of_one_are_not(data):
    first, other = (unbend.read_capture(data / f"opendpd/{n}PA_200MHz") for n in "AD")
    captures = [
        unbend.Capture(*(s[at : at + 8000] / abs(s).max() for s in (c.x, c.y)))
        for c, at in ((first, 0), (first, 8000), (other, 0))
    ]
    assert len(unbend.fit(captures[:2], unbend.MPM(2, 2), role="behavioral").metrics["each"]) == 2
    with pytest.raises(unbend.UnbendError, match=r"^Capture 3.*another device"):
        unbend.fit(captures, unbend.MPM(2, 2))
