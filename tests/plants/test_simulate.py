import json

import numpy as np
import pytest

from unbend import Signal, plants, read_signal, write_signal
from unbend.waveforms import ofdm

X = ofdm(2048, 500e6, 100e6).samples


@pytest.fixture
def drive(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_signal("x.npz", Signal(X, 500e6))
    return "x.npz"


@pytest.mark.parametrize("name", ["default", "mzm"])
def test_simulate_writes_what_the_named_plant_puts_out(run, drive, name):
    assert run("simulate", drive, "y.npz", "--plant", name, "--drive-db=-3").status == 0
    written = read_signal("y.npz")
    np.testing.assert_allclose(written.samples, plants.by_name(name, 500e6, drive_db=-3)(X))
    assert written.sample_rate == 500e6


def test_simulate_builds_a_link_around_a_measured_curve(run, drive, tmp_path):
    rows = "".join(f"{ma};{0.25 * max(ma - 8, 0)}\n" for ma in range(0, 41, 2))
    (tmp_path / "li.csv").write_text("I (mA);P (mW)\n" + rows)
    options = ["--plant=laser", "--curve=li.csv", "--bias=20", "--depth=0.5", "--fiber-km=50"]
    figures = json.loads(run("simulate", drive, "y.npz", *options, "--json").out)
    assert (figures["threshold_ma"], figures["received_mw"]) == pytest.approx((8, 0.3))
    assert figures["output_peak"] == pytest.approx(0.8 * 0.5 * 0.3e-3, rel=0.1)


def test_counts_are_refused_until_their_full_scale_is_given(run, drive):
    write_signal("counts.npz", Signal(X * 32767, 500e6))
    assert "--full-scale" in run("simulate", "counts.npz", "y.npz").err
    assert run("simulate", "counts.npz", "y.npz", "--full-scale=32767").status == 0
    np.testing.assert_allclose(read_signal("y.npz").samples, plants.amplifier()(X))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["x.npz"], "also an input"),
        (["y.npz", "--plant=tube"], "no plant 'tube'"),
        (["y.npz", "--fiber-km=5"], "is an amplifier"),
        (["y.npz", "--plant=laser", "--bias=50"], "outside the rising part"),
        (["y.npz", "--plant=laser", "--curve=absent.csv"], "absent.csv"),
        (["y.npz", "--plant=mzm", "--curve=li.csv"], "--plant laser"),
    ],
)
def test_a_refusal_names_its_cause_and_writes_nothing(run, drive, tmp_path, arguments, cause):
    outcome = run("simulate", drive, *arguments)
    assert outcome.status == 1
    assert cause in outcome.err
    assert [path.name for path in tmp_path.iterdir()] == [drive]
