"""`unbend loop`'s folder, and the user's program."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import unbend
from unbend.plants.command import run_measurement, words_of
from unbend.plants.journal import Journal

LOOP = "loop", "x.npy", "--out", "run", "--model", "mpm", "--budget", 12, "--measurements", 8


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, x):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", x)


def test_a_finished_loop_is_not_passed_off_as_a_new_one(run):
    assert "measured on the device" in run(*LOOP, "--plant", "saleh").out
    again = run(*LOOP, "--plant", "saleh")
    assert "Nothing was measured" in again.out and "on the device" not in again.out
    for other in (("--plant", "rapp"), ("--command", "false"), ()):
        assert "another bench" in run(*LOOP, *other).err
    assert "finished" in run(*LOOP, "--plant", "saleh", "--peak", 0.9).err
    Path("run/model.json").unlink()
    assert "all 8 rounds were replayed" in run(*LOOP, "--plant", "saleh", "--json").out


def test_an_unfinished_loop_is_not_resumed_for_another_bench(run):
    assert "Cannot run" in run(*LOOP, "--command", "./mistyped").err
    todo = json.loads(run(*LOOP, "--json").out)
    np.save(todo["record"], unbend.plants.amplifier()(np.load(todo["play"])))
    assert "another bench: recordings made by hand" in run(*LOOP, "--plant", "default").err


def test_a_second_loop_in_the_folder_is_refused(run):
    with Journal("run/rounds", "the first", None):
        assert "Another loop is running" in run(*LOOP, "--plant", "rapp").err
    assert run(*LOOP, "--plant", "rapp").status == 0


def test_all_rounds_under_gain_control_are_set_aside(run):
    device = unbend.plants.amplifier()
    while (done := run(*LOOP, "--json")).status == 0:
        todo = json.loads(done.out)
        y = device(np.load(todo["play"]))
        np.save(todo["record"], y / y.std())
    assert "automatic gain control" in done.err
    assert {path.suffix for path in Path("run/rounds").iterdir()} == {".unusable1"}


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (r"C:\Py\python.exe D:\new\bench.py", [r"C:\Py\python.exe", r"D:\new\bench.py"]),
        (r'"C:\Program Files\b.exe" \\host\a #1', [r"C:\Program Files\b.exe", r"\\host\a", "#1"]),
        (r"python my\ bench.py 'a b'", ["python", "my bench.py", "a b"]),
    ],
)
def test_commands_are_split_as_typed(command, words):
    assert words_of(command) == words


SLOW = """
import pathlib, time
try:
    print("RF on")
    pathlib.Path("on").touch()
    time.sleep(60)
finally:
    time.sleep(0.3)
    pathlib.Path("off").touch()
"""
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")


@posix
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_stopped_loop_lets_the_program_switch_rf_off(name):
    command = shlex.join([sys.executable, "-c", SLOW])
    with subprocess.Popen(
        [sys.executable, "-m", "unbend", *map(str, LOOP), "--command", command],
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as loop:
        while not Path("on").exists() and loop.poll() is None:
            time.sleep(0.05)
        for _ in range(2):  # as an impatient user does
            os.killpg(loop.pid, getattr(signal, name))
            time.sleep(0.1)
        assert b"RF on" in loop.communicate(timeout=60)[1]
    assert loop.returncode == 130 and Path("off").exists()


@posix
@pytest.mark.parametrize(("grace", "said"), [(30, "time limit"), (0.01, "RF MAY STILL BE ON")])
def test_a_program_that_hangs_is_stopped(monkeypatch, grace, said):
    monkeypatch.setattr("unbend.plants.command.GRACE", grace)
    shown, command = [], [sys.executable, "-S", "-c", SLOW]
    with pytest.raises(unbend.UnbendError, match=said):
        run_measurement(command, Path("a"), Path("b"), timeout=1.5, show=shown.append)
    assert shown[0] == "RF on" and Path("off").exists() == (grace > 1)
