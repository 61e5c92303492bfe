"""A real browser, and `unbend ui` as a user starts it."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import pytest

import unbend
from unbend.cli import main

PATIENCE_MS = 90_000
QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
QUIET += ["--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    """For each module, since Playwright holds the thread's event loop while it runs."""
    if (program := shutil.which("chromium") or shutil.which("chromium-browser")) is None:
        missing = pytest.fail if os.environ.get("UNBEND_REQUIRE_TOOLS") else pytest.skip
        missing("Chromium is not installed")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def tab(browser):
    """A fresh tab. A script's error fails the test, and so does a request to another host."""
    faults = []

    def check(request):
        if request.url.startswith("http") and urlsplit(request.url).hostname != "127.0.0.1":
            faults.append(request.url)

    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        context.set_default_timeout(PATIENCE_MS)
        context.on("request", check)
        context.on("weberror", lambda error: faults.append(error.error))
        yield context.new_page()
    assert faults == []


@pytest.fixture(scope="session")
def fitted(tmp_path_factory):
    """A folder with a capture, and the run that the command line fitted to it."""
    folder = tmp_path_factory.mktemp("fitted")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert main(["generate", "tx.npz", "--length", "16384", "--subcarriers", "150"]) == 0
        x = unbend.read_signal("tx.npz")
        y = unbend.Signal(unbend.plants.amplifier()(unbend.probe(x.samples)), x.sample_rate)
        unbend.write_signal("rx.npz", y)
        assert main(["fit", "tx.npz", "rx.npz", "--model=mpm", "--budget=30", "--out", "old"]) == 0
    return folder


@dataclass
class Served:
    folder: Path
    address: str
    process: subprocess.Popen

    def at(self, path):
        return self.address.replace("/?", f"{path}{'&' if '?' in path else '?'}")


@pytest.fixture(scope="session")
def serving():
    @contextmanager
    def serving(folder):
        pytest.importorskip("nicegui")
        words = [sys.executable, "-m", "unbend", "ui", folder, "--no-browser", "--max-upload-mb=2"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(words, **pipes) as process:
            try:
                process.stdout.readline()
                yield Served(folder, process.stdout.readline().strip(), process)
            finally:
                process.send_signal(signal.SIGTERM)
                _, complaints = process.communicate()
                print(complaints)
        assert (process.returncode, complaints) == (0, "")

    return serving


@pytest.fixture(scope="module")
def served(serving, fitted, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served") / "work"
    with serving(shutil.copytree(fitted, folder)) as served:
        yield served
