import ctypes
import subprocess

import numpy as np
import pytest

import unbend
from unbend.deploy.codegen import comment
from unbend.measure import nmse_db


def test_c_passes_its_own_test_without_a_warning_or_a_sanitizer_report(model, make, tmp_path):
    unbend.export(model, "c", tmp_path, vectors=3000)
    result = make(tmp_path, "sanitize", needs=["cc"])
    assert result.returncode == 0 and result.stdout.count("PASS") == 2, result.stdout


@pytest.mark.parametrize("bits", [10, 24])
def test_optimized_c_equals_the_model_from_the_first_sample(draw, make, tmp_path, bits):
    model = draw(unbend.RVFTDNN([-2, 0, 20], (3,)))
    fixed = unbend.export(model, "c", tmp_path, bits, name="dpd").fixed
    assert make(tmp_path, "test", needs=["cc"]).returncode == 0
    sources = [tmp_path / f"dpd_{kind}.c" for kind in ("float", "fixed")]
    subprocess.run(
        ["cc", "-O2", "-shared", "-fPIC", *sources, "-o", tmp_path / "dpd.so"], check=True
    )
    library = ctypes.CDLL(str(tmp_path / "dpd.so"))

    def process(kind, x):
        state, out = ctypes.create_string_buffer(1 << 16), np.empty_like(x)
        library[f"dpd_{kind}_init"](state, None)
        library[f"dpd_{kind}_process"](state, x.ctypes, out.ctypes, ctypes.c_size_t(len(x)))
        return out

    x = model.typical_input(100_000).astype(np.complex64)
    got = process("float", np.pad(x, (0, 2)))[2:]
    assert nmse_db(got[:30], model(x)[:30]) < -100 and nmse_db(got, model(x)) < -100
    assert not process("float", np.zeros(300, np.complex64)).any()
    wild = process("float", np.array([np.nan, np.inf, -3e38j, 50] * 10, np.complex64))
    assert np.abs(wild).max() <= model.peak
    words = fixed.encode(2 * x).astype(np.int16 if bits <= 16 else np.int32)
    assert np.array_equal(process("fixed", words), fixed.run(words))


@pytest.mark.parametrize("kind", ["float", "fixed"])
def test_the_test_program_notices_one_wrong_sample(draw, make, tmp_path, kind):
    unbend.export(draw(unbend.MPM(1, 1)), "c", tmp_path, vectors=100)
    golden = tmp_path / f"golden_{kind}.txt"
    table = np.loadtxt(golden)
    table[-1, -1] += 1
    np.savetxt(golden, table)
    result = make(tmp_path, "test", "CFLAGS=", needs=["cc"])
    assert result.returncode and f"FAIL: {kind}" in result.stdout


def test_text_cannot_leave_a_comment():
    cleaned = comment('x*[0] */ #error "out" \\\n??/ `define \r\u2028 // /*')
    assert cleaned.startswith("x*[0] ") and not set(cleaned) & set('/\\\n\r\u2028?`"#')


@pytest.mark.parametrize("name", ["", "2x", "a b", "a;b", "../a", "a\n", "$(shell x)", "é"])
def test_a_name_must_be_an_identifier(draw, tmp_path, name):
    with pytest.raises(unbend.UnbendError, match="cannot name"):
        unbend.export(draw(unbend.MPM(1, 1)), "c", tmp_path / "out", name=name)
    assert not (tmp_path / "out").exists()
