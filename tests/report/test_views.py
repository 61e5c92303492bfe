"""Reports, plots and displays hold what the library measured."""

import html
import json
import re
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import unbend
from unbend import measure
from unbend.learning.result import TRACES, Evidence, Trace, held_out
from unbend.report import plots
from unbend.report.figure import Plot
from unbend.report.page import read_plots
from unbend.report.verdict import verdict

RATE = 122.88e6


@pytest.fixture(scope="module")
def waveform():
    return unbend.waveforms.ofdm(16384, RATE, 20e6, subcarriers=150)


@pytest.fixture(scope="module")
def capture(waveform):
    x = waveform.samples
    return unbend.Capture(x, unbend.plants.amplifier(noise_db=-45)(x), RATE, waveform.channel)


@pytest.fixture(scope="module")
def result(capture, waveform):
    return replace(unbend.fit(capture, "mpm", budget=30), waveform=waveform)


@pytest.fixture(scope="module")
def probed(capture):
    sent = unbend.probe(capture.x)
    return replace(capture, x=sent, y=unbend.plants.amplifier(noise_db=-45)(sent))


def test_each_object_has_a_short_repr_a_display_a_plot_and_a_report(result, capture, tmp_path):
    for shown in (result, result.model, capture, unbend.Signal(capture.y)):
        assert len(repr(shown)) < 120
        assert "<table" in shown._repr_html_()
        assert len(shown._repr_html_()) < 10_000
        shown.report(tmp_path / "page.html")
        first = read_plots(tmp_path / "page.html")[0]["data"][0]
        assert list(shown.plot().data[0].y) == first["y"]


def test_every_plot_is_valid_plotly_and_a_wrong_name_lists_them(result):
    with pytest.raises(unbend.UnbendError, match="no plot 'rounds'") as refusal:
        result.plot("rounds")
    names = re.findall("'(.*?)'", str(refusal.value))[1:]
    assert {"spectrum", "gain", "phase", "ccdf", "constellation", "error over time"} <= {*names}
    assert all(result.plot(name).data for name in names)


def test_predictions_lie_on_the_measured_noise_floor_and_keep_their_shoulders(result):
    def level(trace, low, high):
        offset = abs(np.array(trace.x))
        return np.mean(np.array(trace.y)[(low < offset) & (offset < high)])

    alone, backed_off, _, noiseless, *_ = result.plot("spectrum").data
    less_power = np.subtract(*(s["power_db"] for s in result.metrics["signals"][:2]))
    assert level(noiseless, 50, 60) < level(alone, 50, 60) - 10
    assert level(backed_off, 50, 60) == pytest.approx(level(alone, 50, 60) + less_power, abs=2)
    assert level(backed_off, 11, 15) == pytest.approx(level(noiseless, 11, 15), abs=0.5)


def test_the_constellation_is_that_of_the_recording(result, capture, waveform):
    stated = float(re.search(r"EVM (\S+)", result.plot("constellation").data[1].name)[1])
    assert stated == pytest.approx(measure.demodulate(capture.y, waveform).evm_percent, rel=0.1)
    other = unbend.waveforms.ofdm(16384, RATE, 20e6, subcarriers=150, seed=1)
    with pytest.raises(unbend.UnbendError, match="no plot"):
        replace(result, waveform=other).plot("constellation")


def measured(x, drive, *outputs):
    traces = tuple(Trace(name, "measured", y) for name, y in zip(TRACES, outputs, strict=True))
    return Evidence(x, traces, held_out(x, *outputs[1:]), drive)


def test_a_model_that_does_harm_fails_and_its_warnings_lead(result, capture):
    x, y = capture.x, capture.y
    warning = unbend.captures.Finding("clipping", "warning", "The receiver clips.")
    harmful = replace(result, assess=lambda: measured(x, x, y, y, y * abs(x)), findings=(warning,))
    assert (verdict(harmful).state, verdict(harmful).warnings) == ("fail", [warning.message])
    assert verdict(result).state == "unconfirmed"


def test_a_spec_gives_a_verdict_its_limit_lines_and_power_in_dbm(probed):
    spec = unbend.Spec(aclr_db=-40, mask="wifi")
    result = unbend.fit(probed, "mpm", budget=30, spec=spec, dbm_offset=40)
    found, output = verdict(result), result.evidence.traces[-1].samples
    assert found.state == "pass"
    assert found.figures[0][1] == f"{measure.power_db(output) + 40:.1f} dBm"
    (limit,) = (trace for trace in result.plot("spectrum").data if trace.name == "ACLR limit")
    assert {*limit.y} == {-40, None}
    assert {*limit.x} == {-30, -10, 10, 30, None}
    signal, mask = (np.array(trace.y, float) for trace in result.plot("mask").data)
    assert np.nanmax(signal - mask) < 0


def test_the_verdict_on_an_array_is_that_of_its_worst_port(capture):
    xs = capture.x, np.roll(capture.x, 5000)
    devices = (unbend.plants.amplifier(noise_db=db) for db in (-60, -40))
    captures = [unbend.Capture(x, pa(x), RATE) for x, pa in zip(xs, devices, strict=True)]
    result = unbend.fit(captures, ports="array", budget=40)
    outputs = [one["signals"][-1] for one in result.metrics["each"]]
    shown = {name: value for name, value, _ in verdict(result).figures}
    assert shown["EVM"] == f"{max(one['evm_percent'] for one in outputs):.2f} %"
    assert [trace.name for trace in result.model.plot().data] == ["Port 1", "Port 2"]


def test_a_report_does_not_grow_with_the_signal(result, capture, tmp_path):
    x, y = (np.tile(v.astype(np.complex64), 40) for v in (capture.x, capture.y))
    replace(result, assess=lambda: measured(x, x, y, y, x)).report(tmp_path / "long.html")
    result.report(tmp_path / "short.html")
    long, short = ((tmp_path / f"{name}.html").stat().st_size for name in ("long", "short"))
    assert long < min(1.05 * short, 3e6)


def test_a_report_names_its_version_inputs_and_command(run, capture, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("a b.npz", tx=capture.x, rx=capture.y)
    Path("out.html").touch()
    run("measure", "a b.npz:rx", "--reference=a b.npz:tx", "--report", "out.html")
    origin = html.unescape(Path("out.html").read_text("utf-8").split("<h2>Origin")[1])
    assert f"by Unbend {version('unbend')}" in origin
    assert re.findall(r"Input</td><td>(.*?) \(", origin) == ["a b.npz"]
    assert "unbend measure 'a b.npz:rx' '--reference=a b.npz:tx' --report out.html" in origin


def test_a_thinned_mask_keeps_its_least_margin():
    frequency, level = np.linspace(1e7, 5e7, 100_000), np.full(100_000, -60.0)
    level[54_321] = -20
    flat = np.ones(100_000)
    plot = plots.mask_plot(
        measure.Emissions("own", "dBr", frequency, 1e3 * flat, level, -40 * flat)
    )
    assert len(plot.traces[0]["y"]) < 5000
    assert max(filter(None, plot.traces[0]["y"])) == -20


@given(st.floats(-1e10, 1e10), st.floats(1e-3, 1e6))
def test_rounding_keeps_a_narrow_span_far_from_zero(centre, span):
    x, plot = centre + span * np.linspace(0, 1, 7), Plot("x", "y")
    plot.line(x, [1, np.nan, np.inf, 4, 5, 6, 7])
    (trace,) = json.loads(json.dumps(plot.spec(), allow_nan=False))["data"]
    np.testing.assert_allclose(trace["x"], x, rtol=1e-15, atol=1e-4 * span)
    assert trace["y"][:3] == [1, None, None]
