"""Columns of text are passed over, and no row of numbers is lost without a word."""

import numpy as np
import pytest

from unbend import UnbendError
from unbend.formats import read_table

ROWS = [(k + 0.5, k * k + 0.25) for k in range(50)]


def table(tmp_path, lines):
    (tmp_path / "t.csv").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return read_table(tmp_path / "t.csv")


@pytest.mark.parametrize("count", [2, 8, 50])
@pytest.mark.parametrize("separator", [",", ";", "\t", " "])
@pytest.mark.parametrize("place", [0, 1, 2])
@pytest.mark.parametrize("text", ["ok", "25C", "LD-7", "2024-01-05", "(a)"])
def test_a_column_of_text_is_passed_over(tmp_path, count, separator, place, text):
    def line(cells, extra):
        return separator.join(map(str, [*cells[:place], extra, *cells[place:]]))

    lines = [line(("current", "power"), "note"), *(line(row, text) for row in ROWS[:count])]
    names, values = table(tmp_path, lines)
    assert names == ["current", "power"]
    assert np.array_equal(values, ROWS[:count])


@pytest.mark.parametrize("noted", [0, 3, 49])
def test_a_note_in_one_row_is_passed_over(tmp_path, noted):
    lines = [f"{a},{b},{'kink here' * (k == noted)}" for k, (a, b) in enumerate(ROWS)]
    names, values = table(tmp_path, ["current,power,note", *lines])
    assert names == ["current", "power"]
    assert np.array_equal(values, ROWS)


@pytest.mark.parametrize("header", [[], ["current,power"], ["Laser 7", "current,power"]])
@pytest.mark.parametrize(
    "first",
    ["oops,0.5", "0.5,oops", "#VALUE!,1", "#NV,#NV", "#\u00a1VALOR!,2", "Err:502,Err:502",
     "####,0.5", "N/A,0.5", "overflow,overflow"],
)  # fmt: skip
def test_a_damaged_first_row_is_named(tmp_path, header, first):
    with pytest.raises(UnbendError, match=f"line {len(header) + 1} "):
        table(tmp_path, [*header, first, *(f"{a},{b}" for a, b in ROWS)])


def test_full_width_digits_are_numbers(tmp_path):
    first = "\uff11\uff0e\uff15\uff0c\uff0d\uff12\uff0e\uff15"
    _, values = table(tmp_path, ["a,b", first, *(f"{a},{b}" for a, b in ROWS)])
    assert np.array_equal(values, [(1.5, -2.5), *ROWS])
