"""Files that releases wrote, with the outputs that they gave for them. Never rewrite them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import unbend
from unbend.measure import nmse_db
from unbend.measure.matching import matched
from unbend.ui.workspace import Workspace

FILES = Path(__file__).with_name("files")
"""Those of commit da30858, and beside them those of 5dc3d34."""
LATER = FILES.with_name("files-2")
MODELS, DESIGNS = (
    [
        pytest.param(files, path.stem, id=f"{files.name}-{path.stem}")
        for files in (FILES, LATER)
        for path in sorted((files / kind).iterdir())
    ]
    for kind in ("models", "designs")
)


def pinned(archive, name):
    with np.load(archive) as arrays:
        return arrays[name]


@pytest.mark.parametrize(("files", "name"), MODELS)
def test_a_model_gives_its_output_and_is_saved_whole(files, name, tmp_path):
    x, y = pinned(files / "outputs.npz", name)
    model = unbend.load(files / "models" / f"{name}.json")
    # Processors differ in whether they fuse a multiply and an add, which moves float32's last bits.
    assert nmse_db(model(x).ravel(), y.ravel()) < -100
    model.save(tmp_path / "again.json")
    released = json.loads((files / "models" / f"{name}.json").read_text())
    assert json.loads((tmp_path / "again.json").read_text()) == released


@pytest.mark.parametrize(("files", "name"), DESIGNS)
def test_a_design_gives_the_same_bits_and_is_still_that_of_its_core(files, name):
    model = unbend.load(files / "models" / f"{name}.json")
    fixed = unbend.quantize(model, like=files / "designs" / name)
    assert fixed.design.mark == pinned(files / "words.npz", f"{name} mark")
    x, y = np.hsplit(pinned(files / "words.npz", name), 2)
    words = pinned(files / "words.npz", f"{name} coefficients").tolist()
    assert np.array_equal(fixed.integer.run(words, fixed.with_states(x)), y)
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


LATER_LOOPS = {
    "loop": (["wanted"], "default", "--budget 12 --measurements 10"),
    "loop-of-two-signals": (["wanted", "half"], "default", "--budget 12 --measurements 14"),
    "loop-of-two-bands": (
        ["wanted", "other"],
        "bands",
        "--ports bands --budget 24 --measurements 10",
    ),
}


@pytest.mark.parametrize("name", LATER_LOOPS)
def test_a_loop_with_a_manifest_is_left_finished_or_carries_on(run, tmp_path, monkeypatch, name):
    monkeypatch.chdir(folder := shutil.copytree(LATER / name, tmp_path / name))
    signals, plant, options = LATER_LOOPS[name]
    files = [f"{signal}.npy" for signal in signals]
    arguments = "loop", *files, "--plant", plant, "--model", "mpm", *options.split(), "--out", "."
    assert "Nothing was measured" in run(*arguments).out
    released = json.loads(Path("metrics.json").read_text())
    Path("model.json").unlink()
    for later in sorted(folder.glob("rounds/*"))[5:]:
        shutil.rmtree(later)
    before = contents(folder)
    said = json.loads(run(*arguments, "--json").out)
    assert before.items() <= contents(folder).items()
    purposes = [one["purpose"] for one in said["rounds"]]
    assert purposes[:5] == ["made earlier"] * 5 and "ramping up" not in purposes
    assert said["signals"][-1]["nmse_db"] < released["signals"][-1]["nmse_db"] + 1
    Path("model.json").unlink()
    assert "replayed" in run(*arguments, "--json").out


def test_the_page_lists_a_released_run_with_its_figures():
    runs = Workspace(LATER.resolve()).runs()
    assert {run.name for run in runs} == set(LATER_LOOPS)
    assert all(run.metrics["role"] == "predistorter" and run.last_recording() for run in runs)
