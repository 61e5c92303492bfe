import json

import numpy as np
import pytest

from unbend import Channel, UnbendError
from unbend.formats import read_mask
from unbend.measure import compression, emissions, transfer_curve
from unbend.waveforms import ofdm, wifi

RATE = 160e6
X = ofdm(32768, RATE, 20e6).samples


def rapp(x, saturation):
    return 3 * x / (1 + np.abs(x / saturation) ** 4) ** 0.25 * np.exp(0.2j * np.abs(x) ** 2)


def with_tone(x, mhz, db):
    return x + 10 ** (db / 20) * np.exp(2e6j * np.pi * mhz / RATE * np.arange(x.size))


def test_a_rapp_curve_has_its_closed_form_p1db_and_saturation():
    found = compression(transfer_curve(X, rapp(X, 0.45)))
    assert found.linear_gain_db == pytest.approx(20 * np.log10(3), abs=0.05)
    assert found.p1db_db == pytest.approx(20 * np.log10(1.35 * (10**0.2 - 1) ** 0.25) - 1, abs=0.1)
    assert found.saturated_db == pytest.approx(20 * np.log10(1.35), abs=0.15)
    assert found.phase_degrees[-1] == pytest.approx(np.degrees(0.2), abs=0.5)


def test_what_the_drive_does_not_reach_is_not_stated():
    found = compression(transfer_curve(X, rapp(X, 2)))
    assert (found.p1db_db, found.saturated_db) == (None, None)


def test_measure_gives_dbm_gain_and_efficiency(run, tmp_path):
    y = rapp(X, 0.45)
    np.savez(tmp_path / "c.npz", x=X, y=y)
    files = (f"{tmp_path}/c.npz:y", "--reference", f"{tmp_path}/c.npz:x", "--sample-rate", RATE)
    levels = ("--dbm-offset", 40, "--input-dbm-offset", 30, "--supply-watts", 20)
    power = json.loads(run("measure", *files, *levels, "--json").out)["power"]
    out, sent = 10 * np.mean(np.abs(y) ** 2), np.mean(np.abs(X) ** 2)
    assert power["output_dbm"] == pytest.approx(10 * np.log10(out) + 30, abs=0.01)
    assert power["gain_db"] == pytest.approx(10 * np.log10(out / sent), abs=0.02)
    assert power["efficiency_percent"] == pytest.approx(100 * out / 20, rel=1e-3)
    assert power["pae_percent"] == pytest.approx(100 * (out - sent) / 20, rel=1e-3)
    assert power["saturated_dbm"] == pytest.approx(42.6, abs=0.15)
    assert "--dbm-offset" in run("measure", *files, "--supply-watts", 20).err
    assert "--dbm-offset" in run("measure", *files, "--mask", "nr-bs").err
    shown = run("measure", *files, *levels, "--mask", "NR-BS", "--report", tmp_path / "r.html").out
    assert "P1dB" in shown
    assert "beyond" in shown


@pytest.mark.parametrize(
    ("mask", "offset", "limit"),
    [
        ("nr-bs", 2.5, -10.5),
        ("nr-bs", 7, -14),
        ("lte-bs", 30, -13),
        ("nr-ue", 0.5, -13),
        ("nr-ue", 3, -10),
        ("nr-ue", 12, -13),
        ("nr-ue", 23, -25),
        ("lte-ue", 0.5, -21),
        ("lte-ue", 22, -25),
    ],
)
@pytest.mark.parametrize("side", [-1, 1])
def test_a_tone_shows_the_masks_limit_at_its_offset(mask, offset, limit, side):
    found = emissions(with_tone(X, side * (10 + offset), -50), RATE, Channel(20e6), mask, 40)
    assert found.margin_db == pytest.approx(limit + 10, abs=0.2)
    assert found.worst_at == pytest.approx(side * (10 + offset) * 1e6, abs=0.5e6)


def test_in_a_gap_a_base_stations_limits_add_up():
    channel = Channel.of([(-17e6, 20e6), (17e6, 20e6)])
    x = with_tone(ofdm(32768, RATE, channel).samples, 0, -50)
    assert emissions(x, RATE, channel, "nr-bs", 40).margin_db == pytest.approx(
        -14 + 3 + 10, abs=0.1
    )


def test_wifis_mask_is_relative_down_to_its_floor():
    x = wifi(20e6, RATE).samples
    assert emissions(x, RATE, Channel(20e6), "wifi").margin_db > 10
    in_100_khz = 10 * np.log10(np.mean(np.abs(x) ** 2) * 100e3 / (242 * 78.125e3))
    for mhz, limit in ((20, -28), (25, -34), (50, -40)):
        found = emissions(with_tone(x, mhz, in_100_khz - 30), RATE, Channel(20e6), "wifi")
        assert found.margin_db == pytest.approx(limit + 30, abs=0.5)
    quiet = emissions(with_tone(x, 50, -40), RATE, Channel(20e6), "wifi", dbm_offset=-30)
    assert quiet.margin_db == pytest.approx(-63 + 70, abs=0.1)


@pytest.mark.parametrize(
    "text",
    [
        "offset (MHz),limit (dBm),bandwidth (kHz)\n0,-10,100\n4,-20,100\n4,-25,1000\n30,-25,1000\n",
        "Mine\nBW_Hz;Offset_kHz;Limit_dBm\n1e5;0;-10\n1e5;4000;-20\n\n1e6;4000;-25\n1e6;3e4;-25\n",
    ],
)
def test_a_users_mask_is_read_from_a_table(tmp_path, text):
    (tmp_path / "mask.csv").write_text(text)
    mask = read_mask(tmp_path / "mask.csv")
    for mhz, margin in ((12, -5), (-25, -15)):
        found = emissions(with_tone(X, mhz, -50), RATE, Channel(20e6), mask, 40)
        assert found.margin_db == pytest.approx(margin, abs=0.2)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0,-10,100\n4,-20,100\n", "Name the columns"),
        ("offset MHz,dBr,bw kHz\n4,-10,100\n0,-20,100\n", "must rise"),
        ("offset MHz,dBr,bw kHz\n0,-10,0\n4,-20,0\n", "bandwidth"),
    ],
)
def test_a_table_that_is_no_mask_is_refused(tmp_path, text, cause):
    (tmp_path / "mask.csv").write_text(text)
    with pytest.raises(UnbendError, match=cause):
        read_mask(tmp_path / "mask.csv")
