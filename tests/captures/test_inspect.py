"""`unbend inspect`, as a user runs it."""

import json

import numpy as np
import pytest


@pytest.fixture
def files(bench, tmp_path):
    def files(real=False, **faults):
        x = bench.noise_like(4096, real=real)
        np.save(tmp_path / "tx.npy", x)
        np.save(tmp_path / "rx.npy", bench.record(x, **faults))
        return tmp_path / "tx.npy", tmp_path / "rx.npy"

    return files


def test_json_holds_the_figures_of_the_bench(run, files):
    pair = files(delay=-20.25, frequency=0.01, ratio=1.7, mirrored=True, gain=0.1, passes=4)
    outcome = run("inspect", *pair, "--sample-rate", "100MHz", "--output-rate", "170MHz", "--json")
    figures = json.loads(outcome.out)
    assert figures["delay_samples"] == pytest.approx(-20.25, abs=0.01)
    assert figures["frequency_offset_hz"] == pytest.approx(1e6, abs=5)
    assert figures["gain_db"] == pytest.approx(-20, abs=0.01)
    assert (figures["mirrored"], figures["repeats"]) == (True, 4)


@pytest.mark.parametrize(("real", "plots"), [(False, 9), (True, 7)])
def test_the_report_has_the_findings_and_plots(run, files, tmp_path, real, plots):
    pair = files(real, delay=12, wander=0.3, ppm=50)
    outcome = run("inspect", *pair, "--report", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "samples late" in outcome.out
    assert "samples late" in page
    assert page.count("<figure>") == plots


def test_a_refused_capture_still_gets_its_plots(run, files, tmp_path):
    outcome = run("inspect", *files(noise_db=30), "--report", tmp_path / "page.html")
    assert (outcome.status, outcome.out) == (1, "")
    assert "unrelated" in outcome.err
    assert (tmp_path / "page.html").read_text().count("<figure>") == 3


def test_the_report_never_replaces_an_input(run, files):
    sent, heard = files()
    before = heard.read_bytes()
    assert run("inspect", sent, heard, "--report", heard).status == 1
    assert heard.read_bytes() == before
