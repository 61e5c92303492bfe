import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unbend import UnbendError
from unbend.plants import Laser, LightCurrent, read_light_current, self_heating_curve

MA = np.arange(10.0, 42, 2)
MW = 0.25 * (MA - 8)


def table(folder, header, *columns, separator=","):
    path = folder / "curve.csv"
    np.savetxt(path, np.column_stack(columns), delimiter=separator, header=header, comments="")
    return path


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        ("Current (mA),Voltage (V),Power (mW)", (MA, MA / 9, MW)),
        ("P [W],I [A]", (MW / 1e3, MA / 1e3)),
        ("I_mA,L_uW", (MA, MW * 1e3)),
        ("I / mA,P / µW,Slope (mW/mA)", (MA, MW * 1e3, MA * 0)),
        ("Monitor current (uA),LD CURRENT (MA),Light (dBm)", (MW, MA, 10 * np.log10(MW))),
        ("Electrical power (mW),Current (mA),Optical power (mW)", (MA * 2, MA, MW)),
        ("current,power\nA,W", (MA / 1e3, MW / 1e3)),
        ("Current (m A),Power (m W)", (MA, MW)),
        ("power,current", (MW, MA)),
        ("", (MA, MW)),
        ("", (np.append(MA[::-1], MA), np.append(MW[::-1] + 0.1, MW - 0.1))),
    ],
)
def test_columns_and_units_come_from_the_header(tmp_path, header, columns):
    curve = read_light_current(table(tmp_path, header, *columns))
    np.testing.assert_allclose([curve.current, curve.power], [MA / 1e3, MW / 1e3])


@pytest.mark.parametrize(
    ("header", "columns", "cause"),
    [
        ("I (mA),P (mW)", (MA[:3], MW[:3]), "too few points"),
        ("", (MA, MA / 9, MW), "unnamed columns"),
        ("I (mA),V (V)", (MA, MW), "is the power"),
        ("I (mA),P 20C (mW),P 80C (mW)", (MA, MW, MW), "is the power"),
        ("I (mA),Power (a.u.)", (MA, MW), "unit of the power"),
        ("", (MA / 1e3, MW / 1e3), "unit of the current"),
        ("I (mA),P (mW)", (MA, MW - 5), "negative"),
        ("I (mA),P (mW)", (MA, MW[::-1]), "does not rise"),
    ],
)
def test_an_unusable_table_is_refused_with_its_cause(tmp_path, header, columns, cause):
    with pytest.raises(UnbendError, match=cause):
        read_light_current(table(tmp_path, header, *columns))


@pytest.mark.parametrize("pick", ["2,3=mW", "source (a), Detector=mW", "2=A,4", "2,monitor_uw"])
def test_columns_and_units_can_be_picked(tmp_path, pick):
    header = "Source (V),Source (A),Detector (V),Monitor_uW"
    path = table(tmp_path, header, MA / 9, MA / 1e3, MW, MW * 1e3)
    curve = read_light_current(f"{path}:{pick}")
    np.testing.assert_allclose([curve.current, curve.power], [MA / 1e3, MW / 1e3])
    for unclear in ("", ":2,3", ":Source,4", ":2", ":2,9"):
        with pytest.raises(UnbendError, match=r"curve.csv:COLUMN=mA,"):
            read_light_current(f"{path}{unclear}")


@given(st.floats(2e-3, 20e-3), st.integers(5, 200), st.sampled_from([0, 25e-3]))
def test_the_threshold_of_an_ideal_laser_is_found_on_any_grid(threshold, points, first):
    current = np.linspace(first, 60e-3, points)
    curve = LightCurrent(current, 0.3 * np.maximum(current - threshold, 0))
    assert curve.threshold == pytest.approx(threshold)
    assert curve(0.0) == 0


def test_the_built_in_curve_starts_as_its_cold_laser_and_rolls_over():
    curve = self_heating_curve()
    assert curve.threshold == pytest.approx(0.6e-3, rel=0.1)
    assert (curve(1.1e-3) - curve(1e-3)) / 1e-4 == pytest.approx(0.55, rel=0.07)
    assert curve(15e-3) < 0.9 * curve(curve.rollover)


def test_a_measured_vcsel_is_biased_midway_to_its_rollover(data):
    laser = Laser(read_light_current(data / "rof" / "LIV_4.0um_Temp20_130233.txt"))
    assert laser.curve.threshold == pytest.approx(0.45e-3, abs=0.05e-3)
    assert laser.operating_current == pytest.approx(5.1e-3, abs=0.2e-3)
    assert laser.curve(4.1e-3) == pytest.approx(1.83603e-3)
