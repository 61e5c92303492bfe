import re

import numpy as np
import pytest

import unbend
from unbend.measure import nmse_db

pytest.importorskip("amaranth")

ICARUS = ["iverilog", "vvp"]


def test_verilog_gives_the_same_bits_under_gaps_and_back_pressure(model, make, tmp_path):
    unbend.export(model, "verilog", tmp_path, 16 if model.is_complex else 13, vectors=400)
    result = make(tmp_path, "test", needs=ICARUS)
    assert result.returncode == 0 and "PASS: 400 samples" in result.stdout, result.stdout


def test_the_bench_notices_one_wrong_bit(draw, make, tmp_path):
    unbend.export(draw(unbend.MPM(1, 1)), "verilog", tmp_path, 24, vectors=100)
    *lines, last = (tmp_path / "output.hex").read_text().split()
    (tmp_path / "output.hex").write_text("\n".join([*lines, f"{int(last, 16) ^ 1:x}\n"]))
    result = make(tmp_path, "test", needs=ICARUS)
    assert result.returncode and "FAIL: sample 99 is" in result.stdout


def test_a_retrained_model_runs_on_the_core_that_was_built(draw, changed, make, tmp_path):
    first = draw(unbend.RVFTDNN([-1, 2], (3,)))
    first = changed(first, output_scale=first.peak)
    rng = np.random.default_rng(5)
    moved = {name: value + 0.05 * rng.normal() for name, value in first.coefficients.items()}
    second = changed(first, coefficients=moved, input_limit=1.1, output_scale=0.72, peak=0.8)
    old, new = tmp_path / "old", tmp_path / "new"
    built = unbend.export(first, "verilog", old, 14, name="dpd", vectors=200).fixed
    fixed = unbend.export(second, "verilog", new, like=old, vectors=200).fixed
    assert (new / "dpd_core.v").read_bytes() == (old / "dpd_core.v").read_bytes()
    assert fixed.words != built.words and fixed.output_lsb == built.output_lsb
    x = second.typical_input(2000, seed=1)
    assert nmse_db(fixed(x), second(x)) < -50 and not fixed(np.zeros(9)).any()
    unbend.export(first, "csv", old, 12, name="dpd")
    with pytest.raises(unbend.UnbendError, match="does not belong"):
        unbend.export(second, "verilog", tmp_path / "stale", like=old)
    assert "PASS" in make(new, "test", needs=ICARUS).stdout


def test_yosys_maps_the_core_with_its_multipliers_in_dsp_blocks(draw, make, tmp_path):
    model = draw(unbend.MPM(2, 1), "behavioral", is_complex=False)
    unbend.export(model, "verilog", tmp_path, 10, vectors=64)
    result = make(tmp_path, "synth", needs=["yosys"])
    assert result.returncode == 0, result.stdout
    blocks = int(re.search(r"DSP48E1 +(\d+)|(\d+) +DSP48E1", result.stdout).expand(r"\1\2"))
    assert 0 < blocks <= model.cost.multiplies and "LDCE" not in result.stdout
