import csv
import json
import sys

import numpy as np
import pytest
from scipy.io import loadmat

import unbend
from unbend.measure import nmse_db
from unbend.models.network import Equation


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def delayed(x, lag):
    return np.pad(x, 50)[50 - int(lag) :][: len(x)]


@pytest.fixture
def gmp(draw):
    structure = unbend.GMP([-1, 2], 3, 1, 2, [5], [0], constant=True)
    model = draw(structure, "behavioral", unit=2.0, sample_rate=100e6)
    return model.with_values(dict([*model.coefficients.items()][3:]))


def test_the_csv_look_up_tables_rebuild_the_model(gmp, tmp_path):
    unbend.export(gmp, "csv", tmp_path, entries=1024)
    settings = {row["name"]: row["value"] for row in rows_of(tmp_path / "settings.csv")}
    assert (settings["family"], settings["taps"]) == ("gmp", "-1 2")
    x = gmp.typical_input(500) / 2
    y = complex(float(settings["offset_real"]), float(settings["offset_imag"]))
    for table in np.loadtxt(tmp_path / "lookup.csv", delimiter=",", skiprows=1).reshape(
        -1, 1024, 6
    ):
        (lag, envelope_lag, conjugate), magnitude = table[0, :3], table[:, 3]
        gain = np.interp(np.abs(delayed(x, envelope_lag)), magnitude, table[:, 4:] @ [1, 1j])
        y = y + gain * delayed(x.conj() if conjugate else x, lag)
    assert nmse_db(y, gmp(x)) < -100


def test_the_terms_of_the_mat_file_rebuild_the_model(gmp, tmp_path):
    unbend.export(gmp, "mat", tmp_path)
    content = loadmat(tmp_path / "unbend.mat", simplify_cells=True)
    settings, terms = content["settings"], content["terms"]
    x = gmp.typical_input(500) / 2
    v = x / settings["input_limit"]
    columns = (terms[name] for name in ("lag", "envelope_lag", "power", "conjugate", "value"))
    y = settings["output_scale"] * sum(
        value * delayed(v.conj() if conjugate else v, lag) * np.abs(delayed(v, at)) ** power
        for lag, at, power, conjugate, value in zip(*columns, strict=True)
    )
    assert nmse_db(y + settings["offset_real"] + 1j * settings["offset_imag"], gmp(x)) < -100
    assert content["lookup"]["gain"].shape == (len(content["lookup"]["lag"]), 256)


def test_every_coefficient_is_listed_by_name_with_its_word(model, tmp_path):
    unbend.export(model, "csv", tmp_path, 20)
    unbend.export(model, "mat", tmp_path, 20)
    listed = {}
    for row in rows_of(tmp_path / "coefficients.csv"):
        real, imag = float(row["real"]), float(row["imag"])
        listed |= {row["name"]: real, f"{row['name']}.re": real, f"{row['name']}.im": imag}
    assert {name: listed[name] for name in model.coefficients} == model.coefficients
    words = loadmat(tmp_path / "unbend.mat", simplify_cells=True)["words"]
    for name, word, exponent in zip(words["name"], words["word"], words["exponent"], strict=True):
        assert word * 2**exponent == pytest.approx(
            model.coefficients.get(name, word * 2**exponent), abs=1e-2
        )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"coefficients": {"x[0].re": 90.0}}, r"coefficient 'x\[0\].re' overflows"),
        ({"output_scale": 9.0}, "overflows"),
        ({"peak": 2.0}, "overflows"),
        ({"input_limit": 2.0}, "input overflows"),
        ({"equation": Equation(unbend.MPM(2, 1), True, True)}, "another structure"),
        ({"role": "behavioral", "peak": None}, "another structure or role"),
    ],
)
def test_like_refuses_what_the_design_cannot_hold(draw, changed, tmp_path, change, message):
    model = draw(unbend.MPM(2, 2))
    unbend.export(model, "csv", tmp_path / "old")
    change = change | {"coefficients": {**model.coefficients, **change.get("coefficients", {})}}
    with pytest.raises(unbend.UnbendError, match=message):
        unbend.export(changed(model, **change), "c", tmp_path / "new", like=tmp_path / "old")
    assert not (tmp_path / "new").exists()


def test_like_has_room_for_a_coefficient_that_was_tiny_by_chance(draw, tmp_path):
    model = draw(unbend.MPM(2, 2))
    first = model.with_values({**model.coefficients, "x[1].im": 1e-7})
    unbend.export(first, "csv", tmp_path)
    x = model.typical_input(1000)
    assert nmse_db(unbend.quantize(model, like=tmp_path)(x), model(x)) < -60


def test_the_command_finds_the_shortest_word_length(draw, run, tmp_path):
    model = draw(unbend.MPM(2, 2))
    model.save(tmp_path / "model.json")
    np.save(tmp_path / "x.npy", model.typical_input(3000))
    result = run(
        *("export", tmp_path / "model.json", "--to", "fixed", "--out", tmp_path / "out", "--json"),
        *("--max-loss-db", 0.2, "--floor-db", -40, "--calibrate", tmp_path / "x.npy"),
    )
    figures = json.loads(result.out)
    losses = {row["bits"]: row["loss_db"] for row in figures["word_lengths"]}
    assert losses[figures["bits"]] <= 0.2 < losses[figures["bits"] - 1]
    assert "<figure>" in (tmp_path / "out" / "word-lengths.html").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--out old --like old", "also an input"),
        ("--out new --like old --bits 12", "has bits = 16"),
        ("--out new --like old --name other", "is named unbend"),
        ("--out new --like missing", "folder of an earlier export"),
        ("--out new --bits 12 --max-loss-db 1", "Leave out --bits"),
        ("--out new --floor-db 50", "negative"),
        ("--out .", "not from an earlier export"),
        ("--out model.json", "Cannot write"),
    ],
)
def test_the_command_refuses_in_a_sentence(draw, run, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    draw(unbend.MPM(1, 2)).save("model.json")
    (tmp_path / "words.csv").write_text("the user's own")
    assert "16 bits" in run("export", "model.json", "--to", "csv", "--out", "old").out
    result = run("export", "model.json", "--to", "csv", *options.split())
    assert result.status == 1 and message in result.err
    assert not (tmp_path / "new").exists()


def test_without_amaranth_the_message_names_the_extra(draw, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "amaranth", None)
    with pytest.raises(unbend.UnbendError, match=r"\[verilog\]"):
        unbend.export(draw(unbend.MPM(1, 1)), "verilog", tmp_path)
