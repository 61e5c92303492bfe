"""What every registered family keeps to, with no line here that names one."""

import copy
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import unbend
from unbend.models.structure import FAMILIES


@pytest.fixture(params=FAMILIES, scope="module")
def structure(request):
    default = FAMILIES[request.param]()
    return replace(default, taps=[-3, 0, 5]) if hasattr(default, "taps") else default


@pytest.fixture(scope="module")
def model(structure, draw):
    return draw(structure, "predistorter", sample_rate=1e6)


@given(st.lists(st.integers(0, 700), max_size=6))
def test_a_stream_equals_one_call(model, noise, cuts):
    x, stream = noise(700), model.stream()
    for _ in range(2):  # a flush starts afresh
        blocks = [stream.push(x[a:b]) for a, b in pairwise([0, *sorted(cuts), len(x)])]
        assert sum(map(len, blocks)) == len(x) - stream.latency
        np.testing.assert_array_equal(np.concatenate([*blocks, stream.flush()]), model(x))


def test_a_stream_takes_long_and_short_blocks_and_can_be_copied_midway(model, noise):
    x, stream = noise(12_000), model.stream()
    blocks = [stream.push(x[a:b]) for a, b in pairwise([0, 1, 5000, 5003, 5300])]
    with pytest.raises(unbend.UnbendError, match="NaN"):
        stream.push(np.array([0, np.nan]))
    stream = copy.deepcopy(stream)
    blocks += [stream.push(x[5300:5400]), stream.push(x[5400:]), stream.flush()]
    np.testing.assert_array_equal(np.concatenate(blocks), model(x))


def test_blocks_on_several_cores_join_exactly(model, noise):
    x, stream = noise(300_001), model.stream()
    blocks = [stream.push(block) for block in np.array_split(x, 7)]
    np.testing.assert_array_equal(np.concatenate([*blocks, stream.flush()]), model(x))


@pytest.mark.parametrize("length", [1, 3, 200])
def test_periodic_is_the_middle_of_many_repeats(model, noise, length):
    x = noise(length)
    middle = model(np.tile(x, 41))[20 * length : 21 * length]
    np.testing.assert_array_equal(model(x, periodic=True), middle)


def test_a_copy_outlives_its_original(structure, draw, noise):
    model, x = draw(structure), noise(100)
    expected, copied = model(x), copy.deepcopy(model)
    model._processor._loaded._arrays[-2][:] = 0
    np.testing.assert_array_equal(copied(x), expected)


def test_silence_gives_silence(model):
    assert not model(np.zeros(50)).any()
    assert model(np.zeros(0)).shape == (0,)


@given(st.floats(-3, 300))
def test_no_level_gets_past_the_peak(model, noise, decades):
    drive = model.stream().push(noise(500) * 10**decades)
    assert np.abs(drive.astype(complex)).max() <= model.peak


def test_a_signal_in_other_units_or_at_another_rate_is_refused(model, noise):
    with pytest.raises(unbend.UnbendError, match="above the level"):
        model(32767 * noise(500))
    with pytest.raises(unbend.UnbendError, match="sample rate"):
        model(unbend.Signal(noise(500), 2e6))
    with pytest.raises(unbend.UnbendError, match="NaN"):
        model(np.array([0, np.nan]))


def test_real_in_gives_real_out(structure, draw, noise):
    model = draw(structure, is_complex=False)
    assert model(noise(100, False)).dtype == np.float32
    with pytest.raises(unbend.UnbendError, match="complex"):
        model(noise(100))


def test_the_file_gives_the_same_output(model, noise, tmp_path):
    model.save(tmp_path / "model.json")
    loaded, x = unbend.load(tmp_path / "model.json"), noise(500)
    np.testing.assert_array_equal(loaded(x), model(x))
    assert (loaded.structure, loaded.cost) == (model.structure, model.cost)


@pytest.mark.parametrize("family", FAMILIES)
def test_distort_correct_recover(family):
    amplifier = unbend.plants.amplifier("saleh", drive_db=-4)
    seen, x = (unbend.waveforms.ofdm(4096, 100e6, 20e6, seed=seed).samples for seed in (0, 1))
    model = unbend.fit(unbend.Capture(seen, amplifier(seen)), family, budget=40).model
    assert model.cost.parameters <= 40
    before, after = (unbend.measure.evm_percent(amplifier(u), x) for u in (x, model(x)))
    assert after < before / 3
    assert unbend.measure.nmse_db(unbend.quantize(model)(x), model(x)) < -55
