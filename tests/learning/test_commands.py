"""`demo`, `fit`, `apply` and `loop`."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import unbend
from unbend import applying
from unbend.measure import nmse_db
from unbend.plants import amplifier

QUICK = ("--model", "gmp", "--budget", 30)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch, capture):
    monkeypatch.chdir(tmp_path)
    np.save("tx.npy", capture.x)
    np.save("rx.npy", capture.y)


@pytest.fixture(scope="module")
def model(capture):
    return unbend.fit(capture, unbend.MPM(range(-2, 4), 3)).model


def test_help_loads_no_numerics():
    code = "import sys, unbend.cli; unbend.cli.main(['--help']); print('numpy' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "fit" in done.stdout
    assert done.stdout.endswith("False\n")


def test_the_demo_measures_its_gain(run):
    _, equal, linearized = json.loads(run("demo", "--json").out)["signals"]
    assert linearized["basis"] == "measured"
    assert linearized["aclr_upper_db"] < equal["aclr_upper_db"] - 15
    assert linearized["evm_percent"] < equal["evm_percent"] / 10
    assert "simulated" in Path("unbend-demo/report.html").read_text("utf-8")


def test_fit_writes_a_model_its_figures_and_a_page(run, fresh):
    Path("rx.npy").rename("<b>rx.npy")
    done = run("fit", "tx.npy", "<b>rx.npy", "--out", "run", "--model", "AGMPNN", "--budget", 50)
    assert (done.status, done.err) == (0, "")
    assert "predicted" in done.out
    model, page = unbend.load("run/model.json"), Path("run/report.html").read_text("utf-8")
    assert json.loads(Path("run/metrics.json").read_text())["parameters"] == model.cost.parameters
    for plot in ("spectra", "AM/AM", "AM/PM", "by amplitude", "training curve", "Which expert"):
        assert plot in page
    assert "<b>rx" not in page
    np.save("fresh.npy", fresh)
    assert run("apply", "run/model.json", "fresh.npy", "drive.npy").status == 0
    np.testing.assert_array_equal(np.load("drive.npy"), model(fresh, periodic=True))


@pytest.mark.parametrize("role", ["predistorter", "equalizer", "behavioral"])
def test_real_signals_get_a_report_in_every_role(run, role):
    x = unbend.waveforms.ofdm(8192, 100e6, 10e6).at_carrier(20e6).samples
    np.save("tx.npy", x)
    np.save("rx.npy", np.tanh(x + 0.3))
    done = run(
        "fit", "tx.npy", "rx.npy", "--out", "run", "--role", role, "--model", "ann", "--json"
    )
    figures = json.loads(done.out)
    assert figures["nmse_db"] < figures["nmse_before_db"] - 15


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("fit", "tx.npy", "missing.npy", "--out", "run"), "missing.npy"),
        (("fit", "tx.npy", "rx.npy", "--out", "tx.npy"), "in the way"),
        (("fit", "tx.npy", "rx.npy", "--out", "run", "--bandwidth", "20MHz"), "--sample-rate"),
        (("apply", "model.json", "tx.npy", "tx.npy"), "also an input"),
        (("apply", "model.json", "counts.npy", "out.npy"), "above the level"),
        (("apply", "model.json", "tx.npy", "out.npy", "--sample-rate", "1GHz"), "sample rate"),
        (("apply", "model.json", "tx.npy", "out.npy", "--reference", "rx.npy"), "equalizer"),
        (("apply", "tx.npy", "rx.npy", "out.npy"), "not a usable model"),
        (("loop", "tx.npy", "--out", "run", "--plant", "rapp", "--command", "a"), "only one of"),
    ],
)
def test_a_refusal_is_a_message_and_writes_nothing(run, model, x, arguments, cause):
    model.save("model.json")
    np.save("counts.npy", 32767 * x)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    done = run(*arguments)
    assert (done.status, done.out) == (1, "")
    assert cause in done.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("periodic", [False, True])
@pytest.mark.parametrize("length", [8192, 8002])
def test_a_long_file_goes_through_in_blocks(run, model, x, monkeypatch, periodic, length):
    monkeypatch.setattr(applying, "_BLOCK", 1000)
    model.save("model.json")
    x[:length].astype("c8").tofile("long.cf32")
    run(
        "apply",
        "model.json",
        "long.cf32",
        "out.cf32",
        "--periodic" if periodic else "--no-periodic",
    )
    expected = model(x[:length].astype("c8"), periodic=periodic)
    np.testing.assert_array_equal(np.fromfile("out.cf32", "c8"), expected)


def test_a_generator_file_loops_and_states_its_level(run, model, x):
    model.save("model.json")
    said = json.loads(run("apply", "model.json", "tx.npy", "out.wv", "--json").out)
    written = unbend.read_signal("out.wv")
    assert written.sample_rate == 100e6
    assert nmse_db(written.samples / said["scale"], model(x, periodic=True)) < -80
    assert "dB" in " ".join(said["notes"])


def test_a_reference_carries_an_equalizer_over(run, capture, fresh):
    unbend.fit(capture, unbend.MPM(range(-2, 4), 5), role="equalizer").model.save("model.json")
    np.save("sent.npy", fresh)
    np.save("later.npy", -5j * np.pad(amplifier()(fresh), (123, 0)))
    run("apply", "model.json", "later.npy", "out.npy", "--reference", "sent.npy")
    assert nmse_db(np.load("out.npy")[64:8000], fresh[64:8000]) < -38
    assert "assumes" in run("apply", "model.json", "rx.npy", "out.npy", "--level", "as-is").out


def test_a_loop_on_a_virtual_plant(run):
    done = run("loop", "tx.npy", "--out", "run", "--plant", "rapp", *QUICK, "--json")
    figures = json.loads(done.out)
    assert figures["nmse_db"] < figures["nmse_before_db"] - 20
    assert len(list(Path("run/rounds").iterdir())) == len(figures["rounds"])


BENCH = """
import sys, pathlib, numpy
log = pathlib.Path("calls")
log.write_text(log.read_text() + "." if log.exists() else ".")
u = numpy.load(sys.argv[1])
if len(log.read_text()) == 3:
    pathlib.Path(sys.argv[2]).write_text("half a file")
    sys.exit("the analyzer timed out")
numpy.save(sys.argv[2], u / (1 + 0.3 * abs(u) ** 2))
"""


def test_a_failed_measurement_loses_nothing(run):
    Path("my bench.py").write_text(BENCH)
    command = shlex.join([sys.executable, "my bench.py"])
    arguments = ("loop", "tx.npy", "--out", "a; b", "--command", command, *QUICK, "--json")
    failed = run(*arguments, "--measurements", 8)
    assert failed.status == 1
    assert "timed out" in failed.err
    figures = json.loads(run(*arguments, "--measurements", 8).out)
    assert len(Path("calls").read_text()) == len(figures["rounds"]) + 1
    assert figures["nmse_db"] < -45
    assert "another drive" in run(*arguments, "--peak", 0.5).err


def test_a_loop_by_hand(run):
    arguments = ("loop", "tx.npy", "--out", "run", *QUICK, "--measurements", 8, "--json")
    device = amplifier("rapp")
    np.save(json.loads(run(*arguments).out)["record"], np.zeros(8192, complex))
    assert "silent" in run(*arguments).err
    assert not np.load("run/rounds/01.unusable1/output.npy").any()
    while "play" in (said := json.loads(run(*arguments).out)):
        np.save(said["record"], device(np.load(said["play"])))
    assert said["nmse_db"] < -42
