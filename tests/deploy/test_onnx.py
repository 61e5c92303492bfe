import json

import numpy as np
import pytest

import unbend
from unbend.measure import nmse_db

onnx, onnxruntime = map(pytest.importorskip, ("onnx", "onnxruntime"))


def test_onnx_runtime_gives_what_the_model_does(model, tmp_path):
    exported = unbend.export(model, "onnx", tmp_path)
    onnx.checker.check_model(exported.files[0], full_check=True)
    session = onnxruntime.InferenceSession(exported.files[0])
    kind = np.complex64 if model.is_complex else np.float32

    def run(x):
        lanes = x.astype(kind)[..., None].view(np.float32)
        return session.run(["y"], {"x": lanes})[0].view(kind)[..., 0]

    for length in (3, 1500):
        x = np.array([model.typical_input(2000, seed)[500:][:length] for seed in (3, 4)])
        for got, row in zip(run(x), x, strict=True):
            assert nmse_db(got, model(row)) < -100
    assert exported.nmse_db < -100
    if model.role == "predistorter":
        assert run(np.zeros((1, 37))).any() == model.network.equation.corrects_iq
        assert np.abs(run(1e30 * x)).max() <= model.peak


def test_the_command_replaces_only_its_own_file(draw, run, tmp_path):
    draw(unbend.MPM(2, 2)).save(tmp_path / "model.json")
    command = "export", tmp_path / "model.json", "--to", "onnx", "--out", tmp_path, "--name", "dpd"
    assert "ONNX Runtime" in run(*command).out
    assert json.loads(run(*command, "--json").out)["nmse_db"] < -100
    (tmp_path / "dpd.onnx").write_text("my notes")
    assert run(*command).status and (tmp_path / "dpd.onnx").read_text() == "my notes"
