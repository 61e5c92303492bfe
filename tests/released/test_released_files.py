"""Files that version 0.1.0 wrote, with the outputs that it gave for them. Never rewrite them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import unbend
from unbend.measure import nmse_db
from unbend.measure.matching import matched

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


LOOP = "--model", "mpm", "--budget", 12, "--measurements", 10


@pytest.fixture
def folder(tmp_path):
    """A finished loop of eight rounds on the default amplifier."""
    return shutil.copytree(FILES / "loop", tmp_path / "loop")


def contents(folder):
    return {path: path.read_bytes() for path in folder.glob("rounds/*/*")}


def test_a_finished_loop_is_left_whole_and_not_called_new(run, folder):
    before = contents(folder)
    done = run("loop", folder / "wanted.npy", "--plant", "default", *LOOP, "--out", folder)
    assert done.status == 0 and "Nothing was measured" in done.out
    assert contents(folder) == before
    assert (folder / "model.json").read_bytes() == (FILES / "loop" / "model.json").read_bytes()


@pytest.mark.parametrize(("made", "by_hand"), [(8, False), (6, True), (2, True)])
def test_a_loop_carries_on_from_its_rounds(run, folder, tmp_path, made, by_hand):
    released = unbend.load((folder / "model.json").rename(tmp_path / "released.json"))
    for later in sorted(folder.glob("rounds/*"))[made:]:
        shutil.rmtree(later)
    before, device = contents(folder), unbend.plants.amplifier(seed=1)
    bench = () if by_hand else ("--plant", "default")
    arguments = "loop", folder / "wanted.npy", *bench, *LOOP, "--out", folder, "--json"
    while "play" in (said := json.loads(run(*arguments).out)):
        np.save(said["record"], device(np.load(said["play"])))
    assert before.items() <= contents(folder).items()
    purposes = [one["purpose"] for one in said["rounds"]]
    assert purposes[:made] == ["made earlier"] * made and made < len(purposes) <= 10
    assert purposes.count("ramping up") == (made < 4)
    x, clean = np.load(folder / "wanted.npy"), unbend.plants.amplifier(noise_db=None)
    new, old = (
        nmse_db(matched(clean(model(x)), x), x)
        for model in (unbend.load(folder / "model.json"), released)
    )
    assert new < old + 0.2
