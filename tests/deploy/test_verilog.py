import re
import subprocess

import numpy as np
import pytest

import unbend
from unbend.measure import nmse_db

pytest.importorskip("amaranth")

ICARUS = ["iverilog", "vvp"]


def test_verilog_gives_the_same_bits_under_gaps_and_back_pressure(model, make, tmp_path):
    exported = unbend.export(
        model, "verilog", tmp_path, 16 if model.is_complex else 13, vectors=300
    )
    result = make(tmp_path, "test", needs=ICARUS)
    assert result.returncode == 0 and "PASS: 300 samples" in result.stdout, result.stdout
    assert exported.core.multipliers == model.multipliers
    assert exported.core.multiplier_bits <= 18


@pytest.mark.parametrize("pace", [{"samples_per_clock": 2}, {"clocks_per_sample": 3}], ids=str)
def test_a_faster_or_a_smaller_core_gives_the_plain_cores_bits(model, make, tmp_path, pace):
    exported = unbend.export(model, "verilog", tmp_path, 12, vectors=64, **pace)
    result = make(tmp_path, "test", needs=ICARUS)
    assert result.returncode == 0 and "PASS: 64 samples" in result.stdout, result.stdout
    plain = model.multipliers
    assert exported.core.multipliers == np.ceil(
        plain * (2 if "samples_per_clock" in pace else 1 / 3)
    )


@pytest.mark.parametrize("pace", ["samples_per_clock", "clocks_per_sample"])
def test_sixteen_phases_reach_across_long_delays(draw, make, tmp_path, pace):
    model = draw(unbend.MPM([-3, 0, 70], 1), sample_rate=32e6)
    core = unbend.export(model, "verilog", tmp_path / "a", 10, vectors=500, **{pace: 16}).core
    assert core.clock(32e6) == (2e6 if pace == "samples_per_clock" else 512e6)
    assert (
        unbend.export(model, "verilog", tmp_path / "b", like=tmp_path / "a", vectors=150).core
        == core
    )
    assert "PASS" in make(tmp_path / "b", "test", needs=ICARUS).stdout


@pytest.mark.parametrize("pace", [{}, {"samples_per_clock": 2}, {"clocks_per_sample": 2}], ids=str)
def test_tables_are_reloaded_like_other_coefficients(draw, make, tmp_path, pace):
    first = draw(unbend.MPM([0, 2], 4, "all"))
    second = first.with_values({name: 0.9 * value for name, value in first.coefficients.items()})
    unbend.export(first, "verilog", tmp_path / "a", tables=8, **pace)
    unbend.export(second, "verilog", tmp_path / "b", like=tmp_path / "a", vectors=100)
    result = make(tmp_path / "b", "test", needs=ICARUS)
    assert "PASS" in result.stdout, result.stdout


def test_the_header_loads_the_words_where_the_bench_does(draw, make, tmp_path):
    fixed = unbend.export(draw(unbend.MPM(2, 2)), "verilog", tmp_path, name="dpd").fixed
    (tmp_path / "host.c").write_text(
        '#include <stdio.h>\n#include "dpd_registers.h"\nuint32_t r[4 + DPD_COUNT];\n'
        "int main(void) { if (!dpd_load(r, 0)) return 1; r[0] = DPD_DESIGN; dpd_load(r, 0);\n"
        'for (int i = 2; i < 4 + DPD_COUNT; i++) printf("%d ", (int32_t)r[i]); }\n'
    )
    assert make(tmp_path, "host", "CFLAGS=-Wall -Wextra -Werror", needs=["cc"]).returncode == 0
    printed = subprocess.check_output([tmp_path / "host"], text=True)
    assert [*map(int, printed.split())] == [1, 0, *fixed.words]


@pytest.mark.parametrize(
    ("to", "options", "message"),
    [
        ("verilog", {"samples_per_clock": 17}, "from 1 to 16"),
        ("verilog", {"clocks_per_sample": 0}, "from 1 to 64"),
        ("verilog", {"samples_per_clock": 2, "clocks_per_sample": 2}, "one of them"),
        ("c", {"samples_per_clock": 2}, "Only a Verilog core"),
        ("verilog", {"tables": 48}, "power of two"),
        ("verilog", {"tables": 64}, "no gain for a table"),
        ("onnx", {"bits": 12}, "floating point"),
    ],
)
def test_options_that_cannot_be_met_are_refused(draw, tmp_path, to, options, message):
    with pytest.raises(unbend.UnbendError, match=message):
        unbend.export(draw(unbend.MPM(2, 1)), to, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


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
    core = unbend.export(model, "verilog", tmp_path, 10, vectors=64).core
    result = make(tmp_path, "synth", needs=["yosys"])
    assert result.returncode == 0, result.stdout
    blocks = int(re.search(r"DSP48E1 +(\d+)|(\d+) +DSP48E1", result.stdout).expand(r"\1\2"))
    assert 0 < blocks <= core.multipliers and "LDCE" not in result.stdout
