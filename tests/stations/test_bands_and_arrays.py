"""Bands and antennas, from recordings and in closed loop, through the commands and the exports."""

import json

import numpy as np
import pytest

import unbend
from unbend import formats, plants
from unbend.measure import nmse_db


def recorded(plant, x, rate):
    """Each port has a receiver with its own delay, gain and phase."""
    pairs = enumerate(zip(x, plant(x), strict=True))
    return [unbend.Capture(a, np.roll(b, 3 * n) * (1 + 2j * n), rate) for n, (a, b) in pairs]


@pytest.fixture(scope="module")
def bands(lab):
    x = lab.rows(2) * np.float32([[1], [0.7]])
    return unbend.fit(recorded(plants.bands(), x, lab.rate), ports="bands", budget=200)


def test_two_bands_are_clean_on_fresh_signals_and_about_as_predicted(bands, lab):
    x = lab.rows(2, 9) * np.float32([[1], [0.7]])
    y = plants.bands(noise_db=None)(
        bands.model([unbend.Signal(row, lab.rate) for row in x], periodic=True)
    )
    assert max(map(lab.aclr, y)) < -60 and bands.model.cost.parameters <= 200
    predicted = [row["signals"][-1]["aclr_upper_db"] for row in bands.metrics["each"]]
    # One capture supports no figure much below -70 dBc, so the truth is cut off there.
    assert predicted == pytest.approx([max(lab.aclr(row), -70) for row in y], abs=5)


def test_each_band_keeps_its_own_peak_and_its_silence(bands, lab):
    x = lab.rows(2, 9)
    assert (abs(bands.model.limited(5 * x)).max(axis=1) <= [1, 0.71]).all()
    assert not bands.model(x * [[1], [0]])[1].any()


def test_three_bands_in_another_family(lab):
    captures = recorded(plants.bands(), lab.rows(3), lab.rate)
    model, x = unbend.fit(captures, "mpm", ports="bands", budget=180).model, lab.rows(3, 9)
    assert max(map(lab.aclr, plants.bands()(model(x)))) < -55


def test_a_loop_cancels_the_crosstalk_of_four_antennas_within_its_limits(lab):
    plant, drives = plants.array(), []
    result = unbend.linearize(
        lambda drive: drives.append(drive) or plant(drive),
        [*lab.rows(4)],
        ports="array",
        budget=600,
    )
    x = lab.rows(4, 9)
    assert max(map(lab.nmse, plant(result.model(x)), x)) < -45
    assert np.abs(drives).max() <= 1 and len(result.rounds) == len(drives)
    # Two antennas away, the crosstalk is -40 dB. Three away there is none.
    assert result.model.wiring.neighbours == ((1, 2), (0, 2, 3), (0, 1, 3), (1, 2))


def test_antennas_with_no_crosstalk_get_no_couplings(lab):
    captures = recorded(plants.array(crosstalk_db=-200), lab.rows(2), lab.rate)
    result = unbend.fit(captures, ports="array", role="behavioral", budget=100)
    assert result.model.wiring.neighbours == ((), ()) and result.metrics["nmse_db"] < -50


def test_a_beam_is_one_port(lab):
    x, plant = lab.ofdm(0, 8192), plants.beam()
    model = unbend.fit(unbend.Capture(x, plant(x)), "gmp", budget=40).model
    assert lab.aclr(plant(model(lab.ofdm(9)))) < -50


def test_the_commands_take_a_file_with_a_channel_for_each_port(lab, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    formats.write_channels("x.npz", lab.rows(2)[:, :8192], lab.rate)
    formats.write_channels("new.wv", lab.rows(2, 9), lab.rate)
    for line in (
        "simulate x.npz y.mat --plant array",
        "inspect x.npz y.mat --ports array",
        "fit x.npz y.mat --ports array --budget 160 --out a",
        "fit x.npz y.mat --ports array --like a/model.json --out b",
        "loop x.npz --plant array --ports array --budget 160 --out c",
        "export c/model.json --to csv --out tables --calibrate x.npz",
    ):
        assert not (done := run(*line.split())).status, done.err
    assert "Port 2" in (tmp_path / "c/report.html").read_text()
    for folder in "abc":
        assert not run("apply", f"{folder}/model.json", "new.wv", "drive.sigmf").status
        run("simulate", "drive.sigmf", "out.csv", "--plant", "array")
        done = run("measure", "out.csv", "--reference", "new.wv", "--ports", "array", "--json")
        assert [port["nmse_db"] < -42 for port in json.loads(done.out)] == [True, True]
    assert "2 equally long" in run("apply", "a/model.json", "new-1.wv", "drive.npy").err


@pytest.mark.parametrize("suffix", ["npy", "npz", "mat", "csv", "txt", "sigmf-meta", "cf32"])
@pytest.mark.parametrize("count", [2, 11])
def test_channels_are_read_as_they_were_written(tmp_path, suffix, count):
    x = (np.random.default_rng(0).normal(size=(count, 300, 2)) @ [1, 1j]).astype(np.complex64)
    formats.write_channels(path := tmp_path / f"x.{suffix}", x, 1e6)
    np.testing.assert_allclose(formats.read_rows([path])[0], x, rtol=1e-6)


@pytest.mark.parametrize(("to", "tools"), [("c", ["cc"]), ("verilog", ["iverilog", "vvp"])])
def test_hardware_gives_the_same_bits(lab, make, tmp_path, to, tools):
    x = lab.rows(2)[:, :4096] * np.float32([[1], [0.7]])
    model = unbend.fit(recorded(plants.array(), x, lab.rate), ports="array", budget=32).model
    fixed = unbend.export(model, to, tmp_path, vectors=100).fixed
    assert "PASS" in make(tmp_path, "test", "CFLAGS=", needs=tools).stdout
    assert nmse_db(fixed(x).ravel(), model(x).ravel()) < -65


def test_onnx_has_every_port(bands, tmp_path):
    pytest.importorskip("onnxruntime")
    assert unbend.export(bands.model, "onnx", tmp_path).nmse_db < -90


@pytest.mark.parametrize(
    ("count", "keywords", "cause"),
    [
        (1, {"ports": "bands"}, "2 to 3 signals"),
        (4, {"ports": "bands"}, "2 to 3 signals"),
        (2, {"ports": "beams"}, "bands, array"),
        (2, {"ports": "array", "budget": 20}, "for all 2 ports"),
        (2, {"ports": "array", "lookahead": 0}, "single port"),
        (2, {"ports": "array", "gain": 20}, "saturation"),
    ],
)
def test_what_cannot_be_done_is_refused(lab, count, keywords, cause):
    x = lab.rows(count)[:, :2048]
    with pytest.raises(unbend.UnbendError, match=cause):
        unbend.fit([unbend.Capture(row, plants.amplifier()(row)) for row in x], **keywords)


def test_one_signal_at_every_antenna_is_warned_of(lab):
    x = lab.ofdm(0, 4096) * np.array([[1], [1j]])
    result = unbend.fit(recorded(plants.array(), x, lab.rate), ports="array", budget=40)
    assert "alike" in [finding.kind for finding in result.findings]


def test_a_stuck_port_stops_the_loop_by_name(lab):
    plant, x = plants.array(), lab.rows(2)[:, :4096]
    with pytest.raises(unbend.UnbendError, match="Port 2"):
        unbend.linearize(lambda drive: [plant(drive)[0], x[1]], x, ports="array", budget=40)


def test_the_demo_measures_its_model_on_fresh_signals(run, tmp_path):
    rows = json.loads(run("demo", "bands", "--out", tmp_path, "--json").out)["each"]
    assert [row["signals"][-1]["basis"] for row in rows] == ["measured"] * 2
    assert all(row["signals"][-1]["aclr_lower_db"] < -60 for row in rows)
