import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import unbend
from unbend.captures import Receiver

VERSION_1 = {
    "format": "unbend-model",
    "version": 1,
    "family": "mpm",
    "structure": {"taps": [-1, 0], "orders": 2, "powers": "even"},
    "role": "predistorter",
    "is_complex": True,
    "sample_rate": 1e8,
    "channel": {"bandwidth": 2e7, "carriers": 1},
    "input_limit": 2.0,
    "input_rms": 0.5,
    "output_scale": 3.0,
    "peak": 3.0,
    "gain": 10.0,
    "receiver": None,
    "modulator": False,
    "parameters": 3,
    "coefficients": {"x[0].re": 0.5, "x[-1].im": 0.25, "x[0]|x[0]|^2.re": 0.125},
    "input_spectrum_db": [0.0],
}


def load(folder, content):
    (folder / "model.json").write_text(json.dumps(content))
    return unbend.load(folder / "model.json")


def test_version_1_keeps_its_meaning(tmp_path, noise):
    x = noise(100)
    v = x / 2
    expected = 3 * (0.5 * v + 0.25j * np.append(v[1:], 0) + 0.125 * v * np.abs(v) ** 2)
    model = load(tmp_path, VERSION_1)
    np.testing.assert_allclose(model(x), expected, rtol=1e-5)
    model.save(tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text()) == VERSION_1


def test_only_a_model_that_uses_a_new_field_is_version_2(tmp_path):
    passband = VERSION_1 | {"version": 2, "channel": VERSION_1["channel"] | {"centre": 3e7}}
    model = load(tmp_path, passband)
    assert model.channel == unbend.Channel(2e7, centre=3e7)
    model.save(tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text()) == passband


def test_an_equalizer_keeps_its_receiver(draw, noise, tmp_path):
    receiver, x = Receiver(True, 0.01j, 0.02, 2 - 1j), noise(100)
    draw(unbend.MPM(), "equalizer", receiver=receiver).save(tmp_path / "model.json")
    plain = draw(unbend.MPM(), "equalizer")(receiver.undo(x))
    np.testing.assert_allclose(unbend.load(tmp_path / "model.json")(x)[6:], plain[6:], atol=1e-5)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 3}, "upgrade"),
        ({"format": "other"}, "format"),
        ({"family": "gru"}, "gru"),
        ({"structure": {"taps": 10**6}}, "taps"),
        ({"structure": {"layers": 2}}, "sizes"),
        ({"family": "agmpnn", "structure": {"taps": 256, "orders": 16}}, "20,000"),
        ({"peak": None}, "peak"),
        ({"peak": -1.0}, "peak"),
        ({"parameters": 4}, "3 of 4"),
        ({"coefficients": {"x[5].re": 1.0}}, r"x\[5\]"),
        ({"coefficients": {"x[0].re": float("nan")}}, "finite"),
        ({"extra": 1}, "extra"),
    ],
)
def test_a_damaged_file_is_refused_with_the_cause(tmp_path, change, cause):
    with pytest.raises(unbend.UnbendError, match=cause):
        load(tmp_path, VERSION_1 | change)


@pytest.mark.parametrize("content", [b"", b"\x80\x04K.", b"[" * 10**5, b" " * (9 << 20)], ids=len)
def test_other_files_are_refused(tmp_path, content):
    (tmp_path / "model.json").write_bytes(content)
    with pytest.raises(unbend.UnbendError, match="not a usable model file"):
        unbend.load(tmp_path / "model.json")


ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=4,
)


@settings(max_examples=150)
@given(st.sampled_from([*VERSION_1, *VERSION_1["structure"]]), ANYTHING)
def test_any_value_is_refused_or_runs_safely(tmp_path_factory, noise, key, value):
    change = (
        {key: value} if key in VERSION_1 else {"structure": VERSION_1["structure"] | {key: value}}
    )
    try:
        model = load(tmp_path_factory.getbasetemp(), VERSION_1 | change)
    except unbend.UnbendError:
        return
    assert np.abs(model.stream().push(noise(50, model.is_complex))).max() <= model.peak
