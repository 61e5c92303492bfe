"""Fewer multipliers, and several samples at a time."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import unbend
from unbend.graph.floating import Machine
from unbend.graph.rewriting import multipliers, three_multiplies
from unbend.graph.states import Follower
from unbend.measure import nmse_db


def test_three_multiplies_give_what_four_do(model):
    x, machine = model.typical_input(500), Machine(three_multiplies(model.program))
    rows = Follower(model.wiring.states).beside(np.pad(x, (0, 64)), model.full_scale)
    (y,) = machine.run(machine.load(model.values()), rows, 0, len(x))
    assert nmse_db(y, model(x)) < -100


def test_each_complex_tap_takes_three_multipliers(draw):
    few, many = (unbend.quantize(draw(unbend.MPM(taps, 1))).integer.program for taps in (2, 9))
    assert multipliers(many) - multipliers(few) == 3 * 7
    assert sum(not static for static in many.is_static) == sum(not s for s in few.is_static)


@pytest.fixture(scope="module")
def fixed(draw):
    return unbend.quantize(draw(unbend.RVFTDNN([-2, 0, 19], (2,))), 12)


@given(st.integers(1, 16))
def test_phases_give_the_words_of_one_sample_at_a_time(fixed, count):
    words = fixed.encode(fixed.model.typical_input(40 * count))
    phased = fixed.integer.in_phases(count).run(fixed.words, words.reshape(40, -1))
    assert np.array_equal(phased.reshape(-1, 2), fixed.run(words))


@pytest.mark.parametrize("is_complex", [True, False])
@pytest.mark.parametrize(
    "structure",
    [unbend.MPM([-1, 0, 3], 5, "all"), unbend.MPM(2, 5), unbend.GMP(2, 5, 1, 4)],
    ids=str,
)
def test_tables_save_multipliers_and_gain_12_db_for_each_doubling(draw, structure, is_complex):
    model = draw(structure, is_complex=is_complex)
    x = model.typical_input(3000, seed=5)
    plain, coarse, fine = (unbend.quantize(model, 24, tables=n) for n in (None, 32, 128))
    assert multipliers(fine.integer.program) < 0.8 * multipliers(plain.integer.program)
    assert nmse_db(fine(x), model(x)) < min(nmse_db(coarse(x), model(x)) - 20, -60)
    assert not fine(0 * x).any() and np.abs(fine(9 * x)).max() <= model.peak


@pytest.mark.parametrize("degree", [1, 2])
def test_a_spline_in_tables_takes_five_multipliers_a_lag_whatever_its_knots(draw, degree):
    counts = set()
    for taps, knots in ((1, 4), (1, 12), (3, 7)):
        model = draw(unbend.Spline(taps, knots=knots, degree=degree))
        fixed, x = unbend.quantize(model, tables=256), model.typical_input(3000, seed=5)
        assert nmse_db(fixed(x), model(x)) < -60
        counts.add(multipliers(fixed.integer.program) - 5 * taps)
    assert len(counts) == 1


@pytest.mark.parametrize(("bits", "segments"), [(16, 32), (8, 1024)])
def test_c_reads_the_same_tables(draw, make, tmp_path, bits, segments):
    unbend.export(draw(unbend.MPM(2, 4, "all")), "c", tmp_path, bits, tables=segments, vectors=300)
    result = make(tmp_path, "test", "CFLAGS=", needs=["cc"])
    assert result.returncode == 0 and result.stdout.count("PASS") == 2, result.stdout
