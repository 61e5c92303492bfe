"""How quick the local page is in headless Chromium, and a picture of each of its screens.

python benchmarks/page.py [--shots FOLDER]

Prints wall times beside the processor time of the server and the browser together. On a busy
machine the second is the better guide. README's picture is page.png.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
from playwright.sync_api import expect, sync_playwright

import unbend

UNBEND = [sys.executable, "-m", "unbend"]
QUIET = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
LONG = 10_000_000


def processor_seconds():
    total = 0.0
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            total += sum(child.cpu_times()[:2]) if child.name() != "node" else 0
    return total


@contextmanager
def timed(name):
    wall, processor = time.perf_counter(), processor_seconds()
    yield
    spent = processor_seconds() - processor
    print(f"{name}: {time.perf_counter() - wall:.2f} s, processor {spent:.2f} s", flush=True)


def choose(tab, label, option):
    tab.get_by_label(label).click()
    tab.get_by_role("option", name=option, exact=True).click()
    expect(tab.get_by_role("listbox")).to_have_count(0)


def press(tab, name):
    tab.get_by_role("button", name=name, exact=True).click()


def go(tab, name):
    with tab.expect_navigation():
        tab.get_by_role("link", name=name, exact=True).click()
    tab.wait_for_function("window.did_handshake")


def speeds(tab, address, folder):
    x = unbend.waveforms.ofdm(65536, 122.88e6, 20e6).samples
    for name, samples in (("long-in", x), ("long-out", unbend.plants.amplifier()(x))):
        np.save(folder / f"{name}.npy", np.resize(samples.astype(np.complex64), LONG))
    tab.goto("about:blank")
    with timed("First paint of the form, with nothing cached"):
        tab.goto(address, wait_until="commit")
        tab.get_by_text("1. The capture").wait_for()
    tab.wait_for_function("window.did_handshake")
    choose(tab, "Input: what", "long-in.npy")
    tab.get_by_label("Output: what").click()
    with timed(f"Reading {LONG:,} pairs, loading Plotly and drawing both figures"):
        tab.get_by_role("option", name="long-out.npy").click()
        tab.locator(".legendtext").nth(3).wait_for(state="attached")
    for path in folder.glob("long-*"):
        path.unlink()


def screens(tab, address, out):
    def shot(name):
        for kind, width, height in (("narrow", 400, 2000), ("wide", 1280, 1400)):
            tab.set_viewport_size({"width": width, "height": height})
            tab.wait_for_timeout(4000)
            tab.screenshot(path=out / f"{name}-{kind}.png")

    def report():
        frame = tab.frame_locator("iframe")
        frame.locator(".plot").last.locator(".cartesianlayer").wait_for(state="attached")

    tab.goto(address)
    tab.wait_for_function("window.did_handshake")
    press(tab, "Take an example")
    expect(tab.locator(".q-field", has_text="example-1-out")).to_be_visible()
    tab.get_by_label("Budget").fill("0")
    press(tab, "Fit")
    expect(tab.locator(".q-field--error")).to_be_visible()
    shot("capture")
    choose(tab, "Model", "gmp")
    tab.get_by_label("Budget").fill("60")
    tab.get_by_label("Highest ACLR").fill("-45")
    tab.get_by_label("Highest EVM").fill("3.5")
    tab.get_by_label("Output in dBm").fill("46")
    press(tab, "Fit")
    report()
    shot("run")
    top = {"x": 0, "y": 0, "width": 1280, "height": 945}
    tab.screenshot(path=out / "page.png", clip=top, style=".folder { display: none }")
    go(tab, "Close a loop")
    tab.get_by_label("Budget").fill("80")
    for label in ("Highest ACLR", "Highest EVM", "Output in dBm"):
        tab.get_by_label(label).fill("")
    press(tab, "Start the loop")
    expect(tab.locator("figcaption")).to_contain_text("Round")
    shot("loop")
    report()
    go(tab, "Runs")
    tab.get_by_role("checkbox").first.click()
    tab.locator(".legendtext").first.wait_for()
    shot("compare")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shots", type=Path, help="take the pictures, in place of the times")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="amplifier-") as name, sync_playwright() as playwright:
        words = [*UNBEND, "ui", name, "--no-browser"]
        with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as server:
            try:
                _, address = server.stdout.readline(), server.stdout.readline().strip()
                program = shutil.which("chromium")
                tab = playwright.chromium.launch(executable_path=program, args=QUIET).new_page()
                tab.set_default_timeout(300_000)
                expect.set_options(timeout=300_000)
                if options.shots:
                    screens(tab, address, options.shots)
                else:
                    speeds(tab, address, Path(name))
            finally:
                server.terminate()
