"""The whole job on the local page, in a browser."""

import json
import re
import shlex
import threading
import zipfile

import numpy as np
import pytest
from playwright.sync_api import expect

import unbend
from unbend.instruments.virtual import VirtualBench

MARKUP = "<img src=x onerror=alert(1)>"


def field(tab, label):
    return tab.locator(".q-field").filter(has=tab.locator(".q-field__label", has_text=label))


def choose(tab, label, option):
    field(tab, label).click()
    tab.get_by_role("option", name=option).click()
    expect(tab.get_by_role("listbox")).to_have_count(0)


def fill(tab, label, text):
    entry = field(tab, label).locator("input")
    for _ in range(3):  # A list that has just closed takes the focus back, and with it the keys.
        if entry.input_value() != text:
            entry.fill(text)
    expect(entry).to_have_value(text)


def press(tab, name):
    tab.get_by_role("button", name=name, exact=True).click()


def download(tab, name):
    with tab.expect_download() as started:
        press(tab, name)
    return started.value.path()


def visit(tab, address):
    tab.goto(address)
    tab.wait_for_function("window.did_handshake")


def test_from_a_dropped_file_to_the_drive_and_the_code(tab, served, tmp_path, run, monkeypatch):
    x = unbend.read_signal(served.folder / "tx.npz").samples
    y = unbend.plants.amplifier()(x)
    file = tmp_path / f"{MARKUP}.npz"
    np.savez(file, noise=np.ones(64), tx=x, **{MARKUP: y})
    visit(tab, served.address)
    tab.locator("input[type=file]").set_input_files(file)
    expect(field(tab, "Signal in the input's")).to_contain_text("tx (16,384 complex)")
    choose(tab, "Output: what", f"files/{file.name}")
    choose(tab, "Signal in the output's", "tx")
    expect(field(tab, "Output: what")).to_contain_text("the same signal")
    choose(tab, "Signal in the output's", MARKUP)
    expect(tab.locator(".legendtext")).to_have_text(["input", "output"] * 2)

    with np.load(download(tab, "Download the input's probe")) as probe:
        np.testing.assert_array_equal(probe["samples"], unbend.probe(x))

    choose(tab, "Model", re.compile("^mpm$"))
    fill(tab, "Budget", "many")
    press(tab, "Fit")
    expect(field(tab, "Budget")).to_contain_text("Invalid value")
    fill(tab, "Budget", "20")
    fill(tab, "Bandwidth", "20MHz")
    press(tab, "Fit")
    expect(field(tab, "Sample rate")).to_contain_text("states no sample rate")
    assert not [*served.folder.glob("runs/*")]
    fill(tab, "Sample rate", "122.88MHz")
    fill(tab, "Highest ACLR", "-40")
    expect(tab.locator(".xtitle").first).to_have_text("Frequency (MHz)")
    press(tab, "Fit")
    expect(tab.frame_locator("iframe").locator(".verdict")).to_contain_text("UNCONFIRMED")
    assert not any(frame.locator("img[src=x]").count() for frame in tab.frames)
    with np.load(download(tab, "Download the next drive")) as played:
        np.save(again := tmp_path / "again.npy", unbend.plants.amplifier()(played["samples"]))
    tab.locator("input[type=file]").set_input_files(again)
    expect(field(tab, "Recording of the next")).to_contain_text("files/again.npy")
    press(tab, "Add a capture")
    expect(tab.frame_locator("iframe").locator(".verdict")).to_contain_text("PASS Within ACLR -40")

    command = shlex.split(tab.locator(".command").first.inner_text())
    model = unbend.load(download(tab, "Model"))
    drive = np.load(download(tab, "Download the drive"))
    np.testing.assert_array_equal(drive, model(x, periodic=True))
    with zipfile.ZipFile(download(tab, "C")) as archive:
        assert {"Makefile", "unbend_fixed.c"} <= {*archive.namelist()}
    with zipfile.ZipFile(download(tab, "Verilog")) as archive:
        assert any(name.endswith(".v") for name in archive.namelist())
    monkeypatch.chdir(served.folder)
    assert run(*command[1:-1], "--out", tmp_path / "again").status == 0
    np.testing.assert_allclose(unbend.load(tmp_path / "again/model.json")(x), model(x), atol=1e-5)

    tab.get_by_role("link", name="Runs").click()
    tab.wait_for_function("window.did_handshake")
    figures = json.loads((served.folder / "old/metrics.json").read_text())["signals"][-1]
    expect(tab.get_by_role("row", name="old")).to_contain_text(
        f"{round(figures['evm_percent'], 2)}"
    )
    for name in ("old", "runs/001-fit"):
        tab.get_by_role("row", name=name).get_by_role("checkbox").click()
        expect(tab.locator(".legendtext", has_text=f"{name}: Predistorted")).to_be_visible()
    tab.get_by_role("cell", name="old", exact=True).click()
    expect(tab.frame_locator("iframe").locator(".verdict")).to_contain_text(
        f"{figures['evm_percent']:.2f} %"
    )


def test_a_long_fit_leaves_the_page_free_and_can_be_cancelled(tab, serving, tmp_path):
    (large := tmp_path / "large.npy").write_bytes(bytes(2_100_000))
    with serving(tmp_path / "work") as served:
        visit(tab, served.address)
        press(tab, "Fit")
        expect(field(tab, "Input: what")).to_contain_text("Choose a file")
        tab.locator("input[type=file]").set_input_files(large)
        expect(tab.get_by_text("Uploads end at 2 MB")).to_be_visible()
        press(tab, "Take an example")
        expect(field(tab, "Output: what")).to_contain_text("example-1-out.npz")
        # Several times longer than the default, so that it does not end before it is cancelled.
        choose(tab, "Model", re.compile("^cascade$"))
        fill(tab, "Budget", "4000")
        press(tab, "Fit")
        expect(tab.locator(".job", has_text="001-fit")).not_to_contain_text("Starting")
        tab.get_by_role("link", name="Runs").click()
        tab.wait_for_function("window.did_handshake && location.pathname == '/runs'")
        press(tab, "Cancel")
        expect(tab.locator(".job")).to_contain_text("Cancelled")
        assert not [*served.folder.glob("runs/*")]

        tab.get_by_role("link", name="Fit a capture").click()
        expect(tab.locator(".legendtext").first).to_be_visible()
        press(tab, "Inspect only")
        expect(tab.frame_locator("iframe").get_by_text("Capture (measured)")).to_be_visible()
        tab.goto("about:blank")
    assert sorted(path.name for path in served.folder.iterdir()) == ["files", "runs"]


def test_a_loop_on_the_virtual_bench_shows_its_rounds_and_ends_in_a_report(
    tab, serving, fitted, tmp_path
):
    (tmp_path / "tx.npz").write_bytes((fitted / "tx.npz").read_bytes())
    with serving(tmp_path) as served:
        visit(tab, served.at("/loop"))
        choose(tab, "Input: the wanted", "tx.npz")
        choose(tab, "Bench", "Virtual instruments")
        choose(tab, "Model", re.compile("^mpm$"))
        fill(tab, "Budget", "20")
        fill(tab, "Most measurements", "10")
        press(tab, "Start the loop")
        expect(tab.locator(".live figcaption")).to_contain_text("Round")
        report = tab.frame_locator("iframe")
        expect(report.locator(".verdict")).to_contain_text("measured")
        expect(report.get_by_text("Each round of the loop", exact=False)).to_be_visible()
        tab.goto("about:blank")


@pytest.mark.parametrize("way_out", ["the button", "the page's end"])
def test_stopping_switches_rf_off(tab, serving, fitted, tmp_path, way_out):
    playing, recordings = threading.Event(), []

    def hang_in_the_third_recording(device, header):
        if (
            device is bench.analyzer
            and bench.generator.output
            and header.upper().startswith("INIT")
        ):
            recordings.append(len(bench.levels))
            if len({*recordings}) == 3:
                playing.set()
                return "mute"
        return None

    (tmp_path / "tx.npz").write_bytes((fitted / "tx.npz").read_bytes())
    with VirtualBench() as bench:
        bench.fault = hang_in_the_third_recording
        with serving(tmp_path) as served:
            visit(tab, served.at("/loop"))
            choose(tab, "Input: the wanted", "tx.npz")
            choose(tab, "Bench", "Real instruments")
            typed = {name.capitalize(): address for name, address in bench.addresses.items()}
            typed |= {"Frequency": "3.5GHz", "Level at": "-20", "Loss behind": "30"}
            for label, text in typed.items():
                fill(tab, label, text)
            if way_out == "the button":
                press(tab, "Start the loop")
                expect(field(tab, "Most that it may")).to_contain_text("--max-level")
            fill(tab, "Most that it may", "-18")
            press(tab, "Start the loop")
            assert playing.wait(120)
            assert bench.generator.output
            if way_out == "the button":
                press(tab, "Stop, RF off")
                expect(tab.get_by_text("Stopped. RF is off.")).to_be_visible()
                assert not bench.generator.output
            tab.goto("about:blank")
        assert not bench.generator.output
    assert (tmp_path / "runs/001-loop/rounds/02/output.npz").exists()
