"""Text from scopes, analysers and simulators, in transcriptions of their layouts."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from unbend import UnbendError, read_capture, read_signal
from unbend.formats import list_signals

N = np.arange(200)
T = (N - 50) * 1e-9


def wave(t, cycles=3e7):
    return np.sin(2 * np.pi * cycles * t + 1)


A, B = wave(T), wave(T, 2e7) / 2
Z = A + 1j * B


def saved(header, row, *columns, name="a.csv"):
    rows = (row.format(*cells) for cells in zip(*columns, strict=True))
    Path(name).write_text(header + "\n".join(rows) + "\n", encoding="utf-8")
    return name


def beside(*lines):
    return [*lines, *[",,"] * (len(N) - len(lines))]


def tek(source):
    return beside(
        "Record Length,2.000000e+02,", "Sample Interval,1.000000e-09,", "Trigger Point,50,", ",,",
        f"Source,{source},", "Vertical Units,V,", "Vertical Scale,2.0e-01,", "Pt Fmt,Y,",
    )  # fmt: skip


VSA = "InputZoom,TRUE\nInputCenter,9e8\nXStart,0\nXDelta,1e-09\nXDomain,2\nXUnit,Sec\nYUnit,V\n"
RSA = "SamplingFrequency,1000000000\nNumberSamples,200\nDateTime,2020-01-01T00:00:00\n"
MSO = "Model,MSO58\n\nWaveform Type,ANALOG,,Waveform Type,ANALOG\nSample Interval,1e-09,,"
MSO += "Sample Interval,1e-09\nRecord Length,200,,Record Length,200\n,\nTIME,CH1,,TIME,CH3\n"
LECROY = "LECROYHDO9404,30152,Waveform\nSegments,1,SegmentSize,200\nSegment,TrigTime,"
LECROY += "TimeSinceSegment1\n#1,28-Dec-2020 13:34:10,0\nTime,Ampl\n"
INFINIIUM = "Revision:,0\nPoints:,200\nXDispRange:,2e-7\nXInc:,1e-9,1e-9\nYUnits:,V,V\nData:,\n"
DPO = beside('"Record Length",200,"Points"', '"Sample Interval",1e-9,"s"', '"Trigger Time",0,"s"')
EXPORTS = {
    "89600": (VSA + "Y\n", "{},{}", [A, B], {"1": Z}),
    "89600 with no Y": (VSA.replace(",", ", "), "{}, {}", [A, B], {"1": Z}),
    "89600, tabs": ((VSA + "TimeString,Sat Sep 12 10:32:5.267 2016\nY\n").replace(",", "\t"),
                    "{}\t{}", [A, B], {"1": Z}),
    "89600, real": ("XStart, 0\nXDelta, 1E-09\nXDomain, 2\nY, \n", "{}", [A], {"1": A}),
    "InfiniiVision": ("x-axis,1,3\nsecond,Volt,Volt\n-52.0E-09,,\n-51.0E-09,,\n", "{:+.4E},{},{}",
                      [T, A, B], {"CH1 Volt": A, "CH3 Volt": B}),
    "Infiniium": (INFINIIUM, "{},{}", [A, B], {"CH1": A, "CH2": B}),
    "Tektronix RSA": (RSA + "AcquisitionBandwidth,80000000\n", "{},{}", [A, B], {"1": Z}),
    "Tektronix TDS": ("", "{},{:.12f},{},", [tek("CH2"), T, A], {"CH2": A}),
    "Tektronix TDS, two": ("", "{},{:.12f},{},,{},{:.12f},{},",
                           [tek("CH1"), T, A, tek("MATH"), T, B], {"CH1": A, "MATH": B}),
    "Tektronix DPO": ("", "{},{:.6e},{},{}", [DPO, T, A, B], {"CH1": A, "CH2": B}),
    "Tektronix MSO": (MSO, "{0:.4e},{1},,{0:.4e},{2}", [T, A, B], {"CH1": A, "CH3": B}),
    "Tektronix MSO, few digits": (MSO, "{0:.1e},{1},,{0:.1e},{2}", [T, A, B], {"CH1": A, "CH3": B}),
    "Rigol DS": ("X,CH1,CH2,Start,Increment,\nSequence,Volt,Volt,-5.0e-08,1.0e-09,\n", "{},{},{},",
                 [N, A, B], {"CH1 Volt": A, "CH2 Volt": B}),
    "Rigol DHO": ("CH1V,CH2V,t0 =-5.0e-08, tInc = 1.0e-09,\n", "{},{},,", [A, B],
                  {"CH1V": A, "CH2V": B}),
    "Rigol MSO": ("Time(s),CH1V\n", "{:.6e},{}", [T, A], {"CH1V": A}),
    "R&S RTB": ("in s,C1 in V,C2 in V\n", "{:.5E},{},{}", [T, A, B], {"C1 (V)": A, "C2 (V)": B}),
    "R&S HMO": ("[s],CH1[V]\n", "{:.5E},{}", [T, A], {"CH1[V]": A}),
    "LeCroy": (LECROY, "{:.7e},{}", [T + 3.3e-13, A], {"Ampl": A}),
    "LeCroy, spaces": (LECROY.replace(",", " "), "{:.7e} {}", [T, A], {"Ampl": A}),
    "LeCroy WaveJet": ("ModelName,WJ354A\nDelta(second),1e-9\nCh1 V,Ch2 V\n", "{},{}", [A, B],
                       {"Ch1 V": A, "Ch2 V": B}),
    "PicoScope": ("Time,Channel A,Channel B\n(us),(V),(V)\n\n", "{:.5f},{},{}", [T * 1e6, A, B],
                  {"Channel A (V)": A, "Channel B (V)": B}),
    "ADS, polar": ("time\tVload[1]\n", "{:.6E}\t{} / {}", [T, abs(Z), np.angle(Z, deg=True)],
                   {"Vload[1]": Z}),
    "ADS, rectangular": ("time Vload[1]\n", "{:.6E} {} {} j{}",
                         [T, A, np.where(B < 0, "-", "+"), abs(B)], {"Vload[1]": Z}),
    "ADS, units in cells": ("time\tv\n", "{:.3f} nsec\t{:.9f}mV", [T * 1e9, A * 1e3], {"v": A}),
    "Cadence": ("/in X,/in Y,/out X,/out Y\n", "{0},{1},{0},{2}", [T, A, B], {"/in": A, "/out": B}),
    "Cadence, envelope": ("/out re(V) X,/out re(V) Y,/out im(V) X,/out im(V) Y\n",
                          "{0},{1},{0},{2}", [T, A, B], {"out": Z}),
    "ngspice wrdata": ("", " {0: .8e} {1: .9e} {0: .8e} {2: .9e} ", [T, A, B], {"2": A, "4": B}),
    "ngspice print": ("Transient\n-------\nIndex   time   v(2)\n-------\n", "{}\t{:e}\t{}\t",
                      [N, T, A], {"v(2)": A}),
    "time and volts": ("", "{},{}", [T, A], {"2": A}),
    "time, I and Q": ("", "{},{},{}", [T, A, B], {"1": Z}),
    "x and y": ("x,y\n", "{},{}", [T, A], {"y": A}),
    "a rate first": ("# comment\n1e9\n", "{},{}", [A, B], {"1": Z}),
    "a rate first, real": ("1000000000\n", "{}", [A], {"1": A}),
}  # fmt: skip


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_is_read_with_its_names_and_rate(name):
    header, row, columns, expected = EXPORTS[name]
    signals = list_signals(saved(header, row, *columns))
    assert [(s.name, s.sample_rate) for s in signals] == [(name, 1e9) for name in expected]
    for signal, samples in zip(signals, expected.values(), strict=True):
        assert_allclose(signal.read(), samples, atol=1e-8)


@pytest.mark.parametrize(
    ("header", "row", "columns", "cause"),
    [
        (VSA.replace("XDomain,2", "XDomain,1"), "{},{}", [A, B], "89600 .* of a spectrum"),
        ("MeasResult\nBASIC:WAV\n", "{},{}", [A, B], "X-series result"),
        ("Freq (Hz),dBm\n", "{},{}", [1e9 + N * 1e3, A], "a spectrum"),
        ("fs = 5 GHz\ntime,v\n", "{},{}", [T, A], r"5e\+09 Hz, .* give 1e\+09 Hz"),
        ("", "{},{}", [np.delete(T, 70), A[1:]], "jumps after sample 70"),
        ("", "{},{}", [np.tile(T, 2), np.tile(A, 2)], "jumps after sample 200"),
        ("time,v\n", "{},{:.3f} Ohm", [T, A], "line 2 holds '.* Ohm'"),
        ("Sample in Buffer,a[7:0]\n", "{},{:02x}", [N, N], "ILA export in hex, with no Radix"),
        ("77\n", "{},{}", [A, B], "empty cell"),
    ],
)
def test_what_holds_no_even_waveform_is_refused(header, row, columns, cause):
    with pytest.raises(UnbendError, match=cause):
        read_signal(saved(header, row, *columns))


@pytest.mark.parametrize("header", ["", "n,v\n", "Sample,Amplitude\n", "a,b\n", "i,value\n"])
def test_an_index_is_no_signal(header):
    signal = read_signal(saved(header, "{},{}", N, A))
    assert signal.sample_rate is None
    assert_array_equal(signal.samples, A)


def test_a_ramp_is_a_signal_if_its_name_or_the_user_says_so():
    ramp = N / 200
    assert_array_equal(read_signal(saved("I,Q\n", "{},{}", ramp, B)).samples, ramp + 1j * B)
    assert_array_equal(read_capture(saved("in,out\n", "{},{}", ramp, B)).x, ramp)
    assert_array_equal(read_signal(saved("", "{},{}", ramp, B) + ":1,2").samples, ramp + 1j * B)


def test_a_count_on_the_first_line_is_no_rate():
    signal = read_signal(saved("200\n", "{} {}", A, B))
    assert signal.sample_rate is None
    assert_array_equal(signal.samples, Z)


def test_a_matrix_may_have_a_time_column():
    np.save("a.npy", np.c_[T, A])
    assert read_signal("a.npy").sample_rate == 1e9


@pytest.mark.parametrize("pair", ["CH2,CH1", "ch2+ch1", "CH2 (V)+jCH1 (V)", "3,2"])
def test_channels_stay_apart_until_the_user_pairs_them(pair):
    name = saved("Time (ns),CH1 (V),CH2 (V)\n", "{},{},{}", N, B, A)
    with pytest.raises(UnbendError, match=r"as I and Q: a.csv:CH1 \(V\),CH2"):
        read_signal(name)
    signal = read_signal(f"{name}:{pair}")
    assert signal.sample_rate == 1e9
    assert_array_equal(signal.samples, Z)


def test_two_variables_can_be_paired():
    np.savez("a.npz", left=A, right=B, fs=5.0)
    signal = read_signal("a.npz:left,right")
    assert signal.sample_rate == 5
    assert_array_equal(signal.samples, Z)


def test_an_rto_export_has_its_header_in_another_file():
    name = saved("", "{};{}", np.r_[A, -A], np.r_[B, -B], name="run.Wfm.csv")
    assert [signal.name for signal in list_signals(name)] == ["CH1", "CH2"]
    header = "Resolution:1e-09:\nADCSampleRate:1e+10:\nSignalHardwareRecordLength:200:\n"
    Path("run.csv").write_text(header + "SignalResolution:1e-09:\nSource:Ch1:\n")
    signal = read_signal(f"{name}:2:CH2")
    assert signal.sample_rate == 1e9
    assert_array_equal(signal.samples, -B)
    with pytest.raises(UnbendError, match=r"Wfm\.csv"):
        read_signal("run.csv")


@pytest.mark.parametrize(
    ("header", "divider", "row", "first", "second"),
    [
        (VSA + "Y1\n", "Y2\n", "{},{}", [B, A], [A, B]),
        ("time\tVin\n", "\ntime\tVout\n", "{}\t{}", [T, B], [T, A]),
        (LECROY, "", "{},{}", [T, B], [T, A]),
        ("time\tV(a)\nStep Information: R=1K  (Run: 1/2)\n", "Step Information: R=2K  (Run: 2/2)\n",
         "{}\t{}", [T, B], [T, A]),
    ],
)  # fmt: skip
def test_records_that_follow_each_other_are_listed(header, divider, row, first, second):
    saved(Path(saved(header, row, *first)).read_text() + divider, row, *second)
    assert [(s.length, s.sample_rate) for s in list_signals("a.csv")] == [(200, 1e9)] * 2
    assert_array_equal(read_signal("a.csv:2").samples.real, A)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, 999), st.floats(0.01, 0.6), st.sampled_from(["time\tV(a)\n", ""]))
def test_uneven_steps_are_resampled(seed, spread, header):
    t = np.cumsum(np.random.default_rng(seed).uniform(1 - spread, 1 + spread, 300)) * 1e-9
    signal = read_signal(saved(header, "{:.9e}\t{}", t, wave(t)))
    assert signal.sample_rate == pytest.approx(1e9, rel=0.2)
    even = t[0] + np.arange(len(signal.samples)) / signal.sample_rate
    assert t[-1] - even[-1] < 1.001 / signal.sample_rate
    assert_allclose(signal.samples, wave(even), atol=2e-4)


def test_magnitude_and_phase_at_uneven_times_are_resampled_as_i_and_q():
    t = T + 3e-10 * np.sin(N**2)
    z = np.exp(2j * np.pi * 3e7 * t)
    signal = read_signal(saved("time,mag,phase\n", "{},{},{}", t, abs(z), np.angle(z)))
    even = t[0] + np.arange(len(signal.samples)) / signal.sample_rate
    assert_allclose(signal.samples, np.exp(2j * np.pi * 3e7 * even), atol=2e-4)


@pytest.mark.parametrize("rate", [983.04e6, 122.88e6, 2.5e9, 3e9])
@pytest.mark.parametrize(
    ("form", "kind"), [("{:.6e}", float), ("{:.11f}", float), ("{:.12e}", "f4")]
)
def test_rounded_times_are_not_uneven(rate, form, kind):
    times = ((N - 50) / rate).astype(kind).astype(float)
    signal = read_signal(saved("time,v\n", form + ",{}", times, A))
    assert signal.sample_rate == pytest.approx(rate, rel=2e-4)
    assert_array_equal(signal.samples, A)


COUNTS = np.round(np.array([A, B, A / 2, B / 2]) * 1000).astype(int)
WORDS = COUNTS[::2] + 1j * COUNTS[1::2]


def ila(radix, cell, counts):
    probes = ",".join(f"top_i/{name}[11:0]" for name in ("tx_i", "tx_q", "rx_i", "rx_q"))
    header = f"Sample in Buffer,Sample in Window,TRIGGER,{probes}\n"
    header += "Radix - UNSIGNED,UNSIGNED,UNSIGNED" + f",{radix}" * 4 + "\n"
    return saved(header, "{},{},{:d}" + f",{cell}" * 4, N, N, (N == 0) * 1, *counts)


@pytest.mark.parametrize(
    ("radix", "cell"),
    [("SIGNED", "{}"), ("HEX", "{:03x}"), ("BINARY", "{:012b}"), ("OCTAL", "{:o}")],
)
def test_an_ila_export_is_read_by_its_radix(radix, cell):
    capture = read_capture(ila(radix, cell, COUNTS if radix == "SIGNED" else COUNTS % 4096))
    assert_array_equal([capture.x, capture.y], WORDS)


def test_probes_of_one_name_are_told_apart_by_their_paths():
    path = Path(ila("SIGNED", "{}", COUNTS))
    path.write_text(path.read_text().replace("/tx_", "/rx/data_").replace("/rx_", "/tx/data_"))
    assert_array_equal(read_capture(path).x, WORDS[1])


def test_an_ila_s_windows_are_records_and_its_wide_buses_are_passed_over():
    header = "Sample in Buffer,Sample in Window,TRIGGER,bus[127:0],adc[11:0]\n"
    header += "Radix - UNSIGNED,UNSIGNED,UNSIGNED,HEX,SIGNED\n"
    name = saved(header, "{},{},0," + "f" * 32 + ",{}", N, N % 100, COUNTS[0])
    assert_array_equal([s.read() for s in list_signals(name)], COUNTS[0].reshape(2, 100))


@pytest.mark.parametrize(("radix", "cell"), [("UNSIGNED", "{}"), ("HEX", "{:03x}")])
def test_offset_binary_is_not_torn_apart(radix, cell):
    assert_array_equal(read_capture(ila(radix, cell, COUNTS + 2048)).x, WORDS[0] + 2048 + 2048j)


@pytest.mark.parametrize("bits", [12, 16, 32])
@pytest.mark.parametrize("name", ["a.csv", "a.npy", "ila"])
def test_signed_words_printed_as_unsigned_are_named(name, bits):
    np.save("a.npy", (stored := COUNTS % 2**bits).T)
    saved("", "{},{},{},{}", *stored)
    name = ila("UNSIGNED", "{}", stored) if name == "ila" else name
    with pytest.raises(UnbendError, match=f"(?s)signed {bits}-bit words.*:signed.*:unsigned"):
        read_capture(name)
    capture = read_capture(f"{name}:signed")
    assert_array_equal([capture.x, capture.y], WORDS)
    assert_array_equal(read_signal(f"{name}:output:unsigned").samples.real, stored[2])
