"""A run's files change together, no measurement is written over, and no traceback is shown."""

import errno
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import unbend
from unbend.files import together
from unbend.report.fitting import FILES

QUICK = ("--model", "mpm", "--budget", "12")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x = unbend.waveforms.ofdm(4096, 100e6, 20e6).samples
    np.save("tx.npy", x)
    np.save("rx.npy", unbend.plants.amplifier(seed=7)(x))


def contents(folder="."):
    files = (path for path in Path(folder).iterdir() if path.is_file())
    return {path.name: path.read_bytes() for path in files}


@pytest.mark.parametrize("failure", [OSError(errno.EIO, "I/O error"), KeyboardInterrupt()])
@pytest.mark.parametrize("moves", range(5))
def test_a_failure_at_any_move_leaves_the_old_files(monkeypatch, failure, moves):
    before, move, calls = contents(), Path.replace, iter(range(99))

    def failing(source, destination):
        if next(calls) == moves:
            raise failure
        return move(source, destination)

    monkeypatch.setattr(Path, "replace", failing)
    with pytest.raises((unbend.UnbendError, KeyboardInterrupt)), together(".") as staging:
        for name in ("tx.npy", "rx.npy", "new.npy"):
            (staging.folder / name).write_text("new")
    assert contents() == before
    assert len(list(Path().iterdir())) == 2


@pytest.mark.parametrize(
    "arguments",
    [
        ("fit", "tx.npy", "rx.npy", *QUICK),
        ("compare", "tx.npy", "rx.npy", "--models", "mpm", "--taps", "1", "--workers", "1"),
        ("export", "model.json", "--to", "fixed"),
    ],
    ids=lambda arguments: arguments[0],
)
def test_a_disk_that_fills_at_the_report_changes_no_file(run, monkeypatch, arguments):
    unbend.fit(unbend.read_capture("tx.npy", "rx.npy"), unbend.MPM(1, 2)).model.save("model.json")
    Path("out").mkdir()
    for name in ("model.json", "metrics.json", "report.html", "trials.csv", "design.json"):
        Path("out", name).write_text("old")
    before, write = contents("out"), Path.write_text

    def filling(path, *text, **options):
        if path.suffix == ".html":
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, *text, **options)

    monkeypatch.setattr(Path, "write_text", filling)
    done = run(*arguments, "--out", "out")
    assert done.status == 1
    assert ".html: No space left" in done.err
    assert ".unbend-" not in done.err
    assert contents("out") == before


def test_a_loops_result_is_moved_aside_once_and_a_fits_is_replaced(run):
    loop = ("loop", "tx.npy", "--plant", "rapp", "--measurements", "8", *QUICK, "--out", "run")
    run(*loop)
    measured = {name: contents("run")[name] for name in FILES}
    done = run("fit", "tx.npy", "rx.npy", *QUICK, "--out", "run", "--json")
    assert str(Path("run/replaced-1")) in done.err
    assert json.loads(done.out)
    assert contents("run/replaced-1") == measured
    assert contents("run")["model.json"] != measured["model.json"]
    assert run("fit", "tx.npy", "rx.npy", "--model", "mpm", "--budget", 8, "--out", "run").err == ""
    assert not Path("run/replaced-2").exists()
    run(*loop)
    assert contents("run")["model.json"] == measured["model.json"]


WRITERS = {
    "simulate": lambda n: ("simulate", "tx.npy", "rx.npy", "--seed", n),
    "generate": lambda n: ("generate", "rx.npy", "--length", 8192, "--seed", n),
    "apply": lambda n: ("apply", "model.json", "tx.npy", "rx.npy", *["--periodic"] * n),
}


@pytest.mark.parametrize("command", WRITERS)
def test_a_command_replaces_its_own_file_and_keeps_a_recording(run, command):
    unbend.fit(unbend.read_capture("tx.npy", "rx.npy"), unbend.MPM(3, 2)).model.save("model.json")
    recording = np.load("rx.npy")
    assert "replaced-1" in run(*WRITERS[command](0)).err
    np.testing.assert_array_equal(np.load("replaced-1/rx.npy"), recording)
    assert run(*WRITERS[command](1)).err == ""
    np.save("rx.npy", 2 * recording)
    assert "replaced-2" in run(*WRITERS[command](0)).err
    np.testing.assert_array_equal(np.load("replaced-2/rx.npy"), 2 * recording)


def test_a_converted_recording_is_a_recording_with_both_its_files(run):
    run("convert", "rx.npy", "kept.sigmf-meta")
    assert run("convert", "rx.npy", "kept.sigmf-meta").err == ""
    assert "replaced-1" in run("convert", "tx.npy", "kept.sigmf-meta").err
    kept = unbend.read_signal("replaced-1/kept.sigmf-meta").samples
    np.testing.assert_allclose(kept, np.load("rx.npy"), atol=1e-6)


def test_a_report_replaces_no_signal(run):
    np.save("other.npy", np.ones(3))
    before = contents()
    assert run("inspect", "tx.npy", "rx.npy", "--report", "other.npy").status == 1
    assert contents() == before


@pytest.mark.skipif(sys.platform != "linux", reason="other systems take only Unicode names")
@pytest.mark.parametrize(
    "arguments",
    [
        ("fit", "tx.npy", "{}.npy", *QUICK, "--out", "{}"),
        ("inspect", "tx.npy", "{}.npy", "--report", "{}.html"),
        ("measure", "{}.npy", "--report", "{}.html"),
        ("convert", "{}.npy", "{}.csv"),
        ("generate", "{}.npz", "--length", "8192", "--json"),
        ("compare", "tx.npy", "{}.npy", "--models", "mpm", "--taps", "1", "--workers", "1"),
    ],
    ids=lambda arguments: arguments[0],
)
def test_any_name_of_a_file_will_do(run, arguments):
    name = "gr\udcfcn $^$ [b]"
    Path("rx.npy").rename(f"{name}.npy")
    assert run(*(argument.format(name) for argument in arguments)).status == 0


@pytest.mark.parametrize(
    "arguments",
    [
        ("convert", "tx.npy", "{}.npy"),
        ("convert", "{}.npy", "out.npy"),
        ("fit", "tx.npy", "rx.npy", "--out", "{}"),
    ],
)
def test_too_long_a_name_is_a_message(run, arguments):
    done = run(*(argument.format("a" * 300) for argument in arguments))
    assert (done.status, done.err.count("\n")) == (1, 1)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("option", ["--json", "--no-json"])
@pytest.mark.parametrize("output", ["full", "unread"])
def test_an_output_that_takes_nothing_is_no_traceback(output, option):
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "unbend", "simulate", "tx.npy", "out.npy"]
    with open("/dev/full" if output == "full" else writing, "w") as stdout:  # noqa: PTH123
        done = subprocess.run(
            command + [option] * (option == "--json"), stdout=stdout, stderr=subprocess.PIPE
        )
    assert done.returncode == 1
    assert done.stderr.count(b"\n") <= 1
    assert Path("out.npy").exists()
