from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from unbend import UnbendError, read_capture, read_signal
from unbend.formats import read_table

IQ = [0.5 - 0.25j, -1.5 + 2j, 0.125 + 0.75j]


def saved(text, name="signal.csv", encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))
    return name


@pytest.mark.parametrize(
    "text",
    [
        "0.5,-0.25\n-1.5,2\n0.125,0.75",
        "I,Q\r\n0.5,-0.25\r\n-1.5,2\r\n0.125,0.75\r\n",
        "I,Q\r0.5,-0.25\r-1.5,2\r0.125,0.75\r",
        "\ufeff0.5, -0.25\n-1.5, +2\n.125, 7.5E-1\n",
        "Q,I\n-0.25,0.5\n2,-1.5\n0.75,0.125\n",
        "Imag;Real\n-0,25;0,5\n2;-1,5\n0,75;0,125\n",
        "In-phase (V)\tQuadrature (V)\n0,5\t-0,25\n-1,5\t2\n0,125\t0,75\n",
        "   0.5   -0.25 \n  -1.5    2 \n\n 0.125\t0.75 \n",
        "0,5 -0,25\n-1,5 2\n0,125 0,75\n",
        "a|b\n0.5|-0.25\n-1.5|2\n0.125|0.75\n",
        '"I","Q"\n"0,5","-0,25"\n"-1,5","2"\n"0,125","0,75"\n',
        "PA output\n0.5,-0.25\n-1.5,2\n0.125,0.75\nEnd of data\n",
        "Bench 3,\n2024,\n,\nI,Q\nV,V\n0.5,-0.25\n,\n-1.5,2\n0.125,0.75\n,\n",
        "0.5,-0.25,\n-1.5,2,\n0.125,0.75,\n",
        ";;\n;I;Q\n;0.5;-0.25\n;-1.5;2\n;0.125;0.75\n",
        ",I,Q\n0,0.5,-0.25\n1,-1.5,2\n2,0.125,0.75\n",
        ",0,1\n0,0.5,-0.25\n1,-1.5,2\n2,0.125,0.75\n",
        "# made by hand\n0.5,-0.25\n% a remark\n-1.5,2 # peak\n0.125,0.75\n",
        "I,Q\n0.5,-0.25\nI,Q\n-1.5,2\n0.125,0.75\n",
        "I,Q,Magnitude,Phase\n0.5,-0.25,1,2\n-1.5,2,3,1\n0.125,0.75,2,2\n",
        "0.5,\u22120.25\n\u22121.5,2\n0.125,0.75\n",
        "When,I,Q,Note\n2024-01-01 10:00,0.5,-0.25,ok\n2024-01-01 10:01,-1.5,2,ok\n"
        "2024-01-01 10:02,0.125,0.75,ok\n",
        "0.5-0.25i\n-1.5+2i\n0.125+0.75i\n",
        " (5e-01-2.5e-01j)\n (-1.5+2j)\n (0.125+0.75j)\n",
        "   0.5000 - 0.2500i\n  -1.5000 + 2.0000i\n   0.1250 + 0.7500i\n",
        "Signal\n0,5-0,25i\n-1,5+2i\n0,125+0,75i\n",
    ],
)
def test_every_usual_way_to_save_i_and_q_reads_alike(text):
    assert_array_equal(read_signal(saved(text)).samples, IQ)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_units_are_understood_in_the_encodings_of_spreadsheets(encoding):
    text = "Time (\u00b5s)\tMag\tPhase (\u00b0)\r\n0\t2\t0\r\n0.5\t1\t3\r\n1\t1\t-2\r\n"
    signal = read_signal(saved(text, "a.txt", encoding))
    assert signal.sample_rate == 2e6
    assert_allclose(signal.samples, [2, 1, 1] * np.exp(1j * np.deg2rad([0, 3, -2])))


@pytest.mark.parametrize(
    ("header", "size", "angle"),
    [
        ("magnitude,phase", np.abs, np.angle),
        ("Amplitude,Angle", np.abs, lambda x: np.angle(x, deg=True)),
        ("abs,Phase [rad]", np.abs, lambda x: np.unwrap(np.angle(x))),
        ("Mag (dB),Phase (deg)", lambda x: 20 * np.log10(abs(x)), lambda x: np.angle(x, deg=True)),
        ("POWER_W,PHASE_DEG", lambda x: abs(x) ** 2, lambda x: np.angle(x, deg=True)),
    ],
)
def test_magnitude_and_phase(x, header, size, angle):
    np.savetxt("a.csv", np.c_[size(x), angle(x)], delimiter=",", header=header)
    assert_allclose(read_signal("a.csv").samples, x)


def test_a_time_column_gives_the_rate_that_its_digits_allow(x):
    times = np.arange(len(x)) / 983.04e6
    np.savetxt("a.csv", np.c_[times, x.real], "%.6e", ",", header="time,value", comments="")
    signal = read_signal("a.csv")
    assert signal.sample_rate == 983.04e6
    assert_allclose(signal.samples, x.real, atol=1e-6)


@pytest.mark.parametrize(
    "line", ["Sample rate: 2.5 MHz", "# fs = 2.5e6", "XDelta,4E-07", "SAMPLING_RATE (MS/s),2.5"]
)
def test_a_rate_stated_above_the_numbers_is_read(line):
    signal = read_signal(saved(f"{line}\n0.5,-0.25\n-1.5,2\n0.125,0.75\n"))
    assert signal.sample_rate == 2.5e6
    assert_array_equal(signal.samples, IQ)


@pytest.mark.parametrize(
    ("header", "order"),
    [
        ("", [0, 1, 2, 3]),
        ("I1,Q1,I2,Q2", [0, 1, 2, 3]),
        ("I_out,Q_out,I_in,Q_in", [2, 3, 0, 1]),
        ("IOUT,QOUT,IIN,QIN", [2, 3, 0, 1]),
        ("rxRe,txRe,rxIm,txIm", [2, 0, 3, 1]),
        ("y_real,y_imag,x_real,x_imag", [2, 3, 0, 1]),
    ],
)
def test_four_columns_are_a_capture(x, y, header, order):
    columns = np.c_[x.real, x.imag, y.real, y.imag][:, order]
    np.savetxt("a.csv", columns, delimiter=",", header=header, comments="")
    capture = read_capture("a.csv")
    assert_array_equal([capture.x, capture.y], [x, y])


def test_two_columns_are_a_real_capture_only_if_the_header_or_the_user_says_so():
    capture = read_capture(saved("Output,Input\n2.5,1\n-4,-2\n"))
    assert_array_equal([capture.x, capture.y], [[1, -2], [2.5, -4]])
    with pytest.raises(UnbendError, match=r"pass signal.csv:1 signal.csv:2"):
        read_capture(saved("2.5,1\n-4,-2\n"))
    assert_array_equal(read_capture("signal.csv:2", "signal.csv:1").x, [1, -2])


def test_the_signals_of_a_table_may_differ_in_length():
    capture = read_capture(saved("1.5,2,3,4\n5,6,7,8\n,,9,10\n,,11,12\n"))
    assert (len(capture.x), len(capture.y)) == (2, 4)


@pytest.mark.parametrize("separator", [";", "\t", "; "])
def test_a_rohde_schwarz_export_is_read_as_its_header_block_says(separator):
    text = "DataImportExport_MandatoryData;\nFormat;polar\nCh1_ChannelName;Probe\nCh1_Samples;2\n"
    text += "Ch1_Clock[Hz];3,2E+007\nDataImportExport_EndHeaderSection;\nProbe_I;Probe_Q\n2;0,5\n"
    with pytest.raises(UnbendError, match="promises 2 samples"):
        read_signal(saved(text.replace(";", separator)))
    signal = read_signal(saved((text + "3;-1,5\n").replace(";", separator)) + ":Probe")
    assert signal.sample_rate == 32e6
    assert_allclose(signal.samples, [2 * np.exp(0.5j), 3 * np.exp(-1.5j)])


def test_an_idle_start_does_not_hide_the_decimal_mark():
    assert read_signal(saved("0;0\n" * 40000 + "0,5;-0,25\n")).samples[-1] == IQ[0]


def test_one_column_with_decimal_commas_is_real():
    assert_array_equal(read_signal(saved("0,5\n-0,25\n1,05\n")).samples, [0.5, -0.25, 1.05])


@pytest.mark.parametrize("separator", [",", " "])
def test_a_row_vector_is_a_signal(x, separator):
    np.savetxt("a.txt", [x.real, x.imag], delimiter=separator)
    assert_array_equal(read_signal("a.txt").samples, x)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("I,Q\n1.5,2\n3,oops\n5,6\n", "line 3 holds 'oops'"),
        ("1.5,oops\n3,4.5\n5,6\n", "line 1 holds 'oops'"),
        ("I,Q\noops,2\n3,4.5\n5,6\n", "line 2 holds 'oops'"),
        ("1.5,2\n#DIV/0!,4\n5,6\n", "line 2 holds '#DIV/0!'"),
        ("I,Q\n1.5,\n3,\n", "column 'Q' is empty"),
        ("I_in,Q_in,I_out\n1.5,2,3\n", "I_out lacks its other half"),
        ("1.5,2\nOverload\n5,6\n7,8\n", "line 2 holds 'Overload'"),
        ("1.5,2\n3,4\n5,6\nTotal,12\n", "line 4 holds 'Total'"),
        ("1.5,2\nNaN,4\n5,6\n", "line 2 holds a NaN"),
        ("1.5,2\n3,\n5,6\n", "empty cell"),
        ("1.5,2\n3,4,5\n5,6\n", "line 2 has 3 columns"),
        ("1.5 2\n3\n5 6\n", "line 2 has 1 columns"),
        ("1.5,2,3,4\n5,6,7,8\n9,1", "truncated"),
        ('1.5\t2\n-2.5\t"\n3\t4\n', "empty cell"),
        ("I,Q\n", "no rows of numbers"),
        ("1,234;987\n-12,005;640\n", "thousands separator"),
        ("0,5,-0,25\n-1,5,2,0\n", "separators or decimal marks"),
        ("0,1\n0.5,0.25\n0.1,0.2\n", "header or a sample"),
        ("mag,phase\n1,10\n1,12\n1,13\n", "degrees or in radians"),
        ("mag,phase\n-10,1\n-12,2\n", r"add \(dB\)"),
        ("t (ns),v\n0,1.5\n1,1\n2,1\n3,1\n9,1\n10,2\n", "jumps after sample 4"),
        ("Time,CH1,CH2\n0,1.5,2\n1,3,4\n", "holds 2 signals"),
    ],
)
def test_a_damaged_or_ambiguous_table_is_refused_with_the_cause(text, cause):
    with pytest.raises(UnbendError, match=cause):
        read_signal(saved(text))


@pytest.mark.parametrize("row", ["0.5,0.25\n", "  0.5   0.25\n"])
def test_a_fault_deep_in_a_long_file_is_placed_exactly(row):
    with pytest.raises(UnbendError, match="line 20002 holds a NaN"):
        read_signal(saved("I Q\n" + row * 20000 + row.replace("0.5", "inf") + row))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)
@given(
    st.lists(st.floats(-1e30, 1e30), min_size=12, max_size=12),
    st.sampled_from([2, 3, 4]),
    st.sampled_from([",.", ";.", ";,", "\t.", "\t,", " .", " ,", "|."]),
    st.sampled_from(["{:.17e}", "{:26.17E}"]),
    st.sampled_from(["\n", "\r\n", "\n\n"]),
)
def test_a_table_reads_back_to_the_last_bit(numbers, width, marks, form, newline):
    rows = np.reshape(numbers, (-1, width))
    lines = [marks[0].join(form.format(v).replace(".", marks[1]) for v in row) for row in rows]
    names, values = read_table(saved(newline.join([marks[0].join("abcd"[:width]), *lines])))
    assert names == [*"abcd"[:width]]
    assert_array_equal(values, rows)
