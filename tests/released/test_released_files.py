"""Files that version 0.1.0 wrote, with the outputs that it gave for them. Never rewrite them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import unbend
from unbend.measure import nmse_db

FILES = Path(__file__).with_name("files")
MODELS = sorted(path.stem for path in (FILES / "models").iterdir())
DESIGNS = sorted(path.name for path in (FILES / "designs").iterdir())


def pinned(archive, name):
    with np.load(FILES / archive) as arrays:
        return arrays[name]


@pytest.mark.parametrize("name", MODELS)
def test_a_model_gives_its_output_and_is_saved_whole(name, tmp_path):
    x, y = pinned("outputs.npz", name)
    model = unbend.load(FILES / "models" / f"{name}.json")
    # Processors differ in whether they fuse a multiply and an add, which moves float32's last bits.
    assert nmse_db(model(x), y) < -100
    model.save(tmp_path / "again.json")
    released = json.loads((FILES / "models" / f"{name}.json").read_text())
    assert json.loads((tmp_path / "again.json").read_text()) == released


@pytest.mark.parametrize("name", DESIGNS)
def test_a_design_gives_the_same_bits_and_is_still_that_of_its_core(name):
    model = unbend.load(FILES / "models" / f"{name}.json")
    fixed = unbend.quantize(model, like=FILES / "designs" / name)
    assert fixed.design.mark == pinned("words.npz", f"{name} mark")
    x, y = np.hsplit(pinned("words.npz", name), 2)
    words = pinned("words.npz", f"{name} coefficients").tolist()
    assert np.array_equal(fixed.integer.run(words, x), y)
    # Coefficients are rounded together, so a last bit of a float can move some by a count or two.
    assert np.abs(fixed.run(x) - y).max() <= 8


def test_a_loop_carries_on_from_its_rounds(run, tmp_path):
    folder = shutil.copytree(FILES / "loop", tmp_path / "loop")
    released = unbend.load((folder / "model.json").rename(tmp_path / "released.json"))
    recordings = {path: path.read_bytes() for path in folder.glob("rounds/*/output.npy")}
    options = "--plant", "default", "--model", "mpm", "--budget", 12, "--measurements", 10
    assert run("loop", folder / "wanted.npy", *options, "--out", folder).status == 0
    assert all(path.read_bytes() == content for path, content in recordings.items())
    x = np.load(folder / "wanted.npy")
    assert nmse_db(unbend.load(folder / "model.json")(x), released(x)) < -60
