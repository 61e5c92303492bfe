"""A report in a browser: what an engineer does with its figures."""

import csv
import json

import numpy as np
import pytest
from playwright.sync_api import expect

from unbend.report.figure import Plot
from unbend.report.page import write_page

NAME = '=1+1 <a href="x">"a" & $b$</a></script>'
DOUBLE_CLICK_MS = 400


def test_every_figure_of_a_fit_draws_offline_and_fits_a_phone(tab, fitted):
    tab.context.set_offline(True)
    tab.set_viewport_size({"width": 400, "height": 800})
    tab.goto((fitted / "old/report.html").as_uri())
    expect(tab.locator(".plot .cartesianlayer")).to_have_count(tab.locator("figure").count())
    assert tab.evaluate("document.documentElement.scrollWidth") <= 400
    last = json.loads((fitted / "old/metrics.json").read_text())["signals"][-1]
    worst = max(last["aclr_lower_db"], last["aclr_upper_db"])
    expect(tab.locator("h1 + .verdict")).to_contain_text(f"{worst:.1f} dBc")


def test_a_figure_zooms_reads_out_marks_hides_and_saves(tab, tmp_path):
    plot, x = Plot("Time (s)", "Level (dB)", x_range=(0, 10), y_range=(0, 20)), np.arange(11.0)
    plot.points(x, 2 * x, NAME)
    plot.points(x, x / 8, "other")
    write_page(tmp_path / "page.html", "Title", [plot])
    tab.goto((tmp_path / "page.html").as_uri())
    expect(tab.locator(".legendtext")).to_have_text([NAME, "other"])
    assert tab.locator(".legend a").count() == 0

    def at(x, y):
        area = tab.locator(".nsewdrag").bounding_box()
        return area["x"] + area["width"] * x / 10, area["y"] + area["height"] * (1 - y / 20)

    def saved(button):
        with tab.expect_download() as started:
            tab.locator(f".modebar-btn[data-title*='{button}' i]").click()
        return started.value.path()

    for point, text in (((3, 6), "3, 6"), ((7, 14), "7, 14Δ 4, 8")):
        tab.mouse.move(*at(*point))
        expect(tab.locator(".hovertext")).to_contain_text(f"({point[0]}, {point[1]})")
        tab.mouse.click(*at(*point))
        expect(tab.locator(".annotation-text").last).to_have_text(text)
        tab.wait_for_timeout(DOUBLE_CLICK_MS)
    tab.locator(".annotation-text-g").first.click()
    expect(tab.locator(".annotation")).to_have_count(1)

    tab.mouse.move(*at(2, 19))
    tab.mouse.down()
    tab.mouse.move(*at(4, 10), steps=3)
    tab.mouse.up()
    tab.wait_for_function("() => document.querySelector('.plot').layout.xaxis.range[0] > 1")
    assert tab.locator(".plot").evaluate("p => p.layout.xaxis.range") == pytest.approx([2, 4], 0.02)

    tab.locator(".legendtoggle").last.click()
    expect(tab.locator(".scatterlayer .trace")).to_have_count(1)
    header, *rows = csv.reader(saved("csv").read_text("utf-8").splitlines())
    assert header == ["Trace", "Time (s)", "Level (dB)"]
    assert rows == [[f"'{NAME}", f"{v:g}", f"{2 * v:g}"] for v in x]
    assert saved("png").read_bytes().startswith(b"\x89PNG")
