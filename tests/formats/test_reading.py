"""What holds for every format: selectors, rates, captures, and the measured files."""

import json
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from numpy.testing import assert_allclose, assert_array_equal

from unbend import Channel, Signal, UnbendError, read_capture, read_signal, write_signal
from unbend.formats import list_signals, read_table, source_files


def test_several_signals_are_listed_and_a_selector_picks_one(x, y):
    np.savez("a.npz", first=x, second=y, empty=[], taps=[1, 2, 3])
    for read in (read_signal, read_capture):
        with pytest.raises(UnbendError, match=r"a.npz:first .*2,000 complex.*\n.*a.npz:second "):
            read("a.npz")
    for selector in ("second", "SECOND", "2"):
        assert_array_equal(read_signal(f"a.npz:{selector}").samples, y)
    with pytest.raises(UnbendError, match="no signal 'third'"):
        read_signal("a.npz:third")
    assert source_files("a.npz:second") == [Path("a.npz")]


def test_a_colon_may_be_part_of_a_name(x, y):
    Path("C:").mkdir()
    np.savez("C:/run 12:30.npz", tx=x, rx=y)
    assert_array_equal(read_capture("C:/run 12:30.npz").y, y)
    assert_array_equal(read_signal("C:/run 12:30.npz:tx").samples, x)


@pytest.mark.parametrize(
    ("tx", "rx", "given", "rates"),
    [
        (None, None, None, (None, None)),
        (None, None, 3e6, (3e6, None)),
        (1e6, None, None, (1e6, None)),
        (None, 2e6, None, (2e6, None)),
        (1e6, 1e6, 1e6, (1e6, None)),
        (1e6, 2e6, None, (1e6, 2e6)),
    ],
)
def test_the_rates_of_a_capture(x, y, tx, rx, given, rates):
    write_signal("tx.mat", Signal(x, tx))
    write_signal("rx.sigmf", Signal(y, rx))
    capture = read_capture("tx.mat", "rx.sigmf", given)
    assert (capture.sample_rate, capture.output_rate) == rates


def test_a_given_rate_that_contradicts_a_file_is_refused(x):
    write_signal("a.mat", Signal(x, 1e6))
    write_signal("b.npy", Signal(x))
    for read, *paths in [
        (read_signal, "a.mat"),
        (read_capture, "a.mat", "a.mat"),
        (read_capture, "a.mat", "b.npy"),
        (read_capture, "b.npy", "a.mat"),
    ]:
        with pytest.raises(UnbendError, match=r"a.mat states a sample rate of 1 MHz, not the 2 "):
            read(*paths, sample_rate=2e6)


def test_a_declared_type_is_for_the_file_whose_name_declares_none(x, y):
    write_signal("tx.cf32", Signal(x))
    write_signal("rx.bin", Signal(y), sample_type="ci16")
    capture = read_capture("tx.cf32", "rx.bin", sample_type="ci16")
    assert_allclose([capture.x, capture.y], [x, y], atol=3e-5)


@pytest.mark.parametrize("suffix", [".csv", ".npy", ".mat", ".wv"])
def test_a_file_without_a_suffix_is_known_by_its_content(x, suffix):
    write_signal("a" + suffix, Signal(x, 1e6)).path.rename("a")
    assert_allclose(read_signal("a").samples, x, atol=3e-5)


def test_missing_empty_and_non_finite_files_are_named(x):
    Path("empty.csv").touch()
    x[7] = np.nan
    x.astype(np.complex64).tofile("nan.cf32")
    causes = {"gone.npy": "does not exist", "empty.csv": "is empty", ".": "no OpenDPD data set"}
    for name, cause in (causes | {"nan.cf32": "NaN .* at sample 7"}).items():
        with pytest.raises(UnbendError, match=f"{name}.*{cause}"):
            read_signal(name)


def test_opendpd_folders_in_both_layouts(x, y):
    spec = {"input_signal_fs": 8e8, "bw_main_ch": 2e8, "n_sub_ch": 10}
    for role, signal in {"input": x, "output": y}.items():
        for split, part in zip(
            ("train", "val", "test"), np.split(signal, [900, 1200]), strict=True
        ):
            write_signal(f"split/{split}_{role}.csv", Signal(part))
    Path("split/spec.json").write_text(json.dumps(spec))
    Path("single").mkdir()
    Path("single/spec.json").write_text(json.dumps(spec | {"dataset_format": "single_csv"}))
    columns, header = np.c_[x, y].view(float), "I_in,Q_in,I_out,Q_out"
    np.savetxt("single/data.csv", columns, delimiter=",", header=header, comments="")
    for capture in map(read_capture, ["split", "single"]):
        assert_array_equal([capture.x, capture.y], [x, y])
        assert (capture.sample_rate, capture.channel) == (8e8, Channel(2e8, 10))
    assert Path("split/val_input.csv") in source_files("split:output")


@pytest.mark.parametrize(
    ("paths", "gain_nmse_db"),
    [
        (["opendpd/APA_200MHz"], -19.7),
        (["opendpd/DPA_200MHz"], -19.8),
        (["brno/Doherty_NXP_BLF8888B_120W_B1.txt"], -25.4),
        (["brno/AmpliDoherty_666MHz_BW8_acq6.txt"], -19.4),
        (["rof/TX_15_6MHz", "rof/RX_15_6MHz"], -10.5),
        (["rof/10km_16QAM_28_3.mat:dataToSave:2", "rof/10km_16QAM_28_3.mat:dataToSave:1"], -2.0),
    ],
)
def test_measured_captures_have_their_known_distortion(data, paths, gain_nmse_db):
    capture = read_capture(*(data / path for path in paths))
    x, y = capture.x, capture.y
    coherence = abs(np.vdot(x, y)) ** 2 / (np.vdot(x, x) * np.vdot(y, y)).real
    # The published figures follow a fractional alignment, which is worth up to 0.8 dB.
    assert 10 * np.log10(1 - coherence) == pytest.approx(gain_nmse_db, abs=1)


@pytest.mark.parametrize("name", ["brno/nosync.mat", "rof/10km_16QAM_28_3.mat"])
def test_measured_matlab_files_are_ambiguous_and_equal_scipy(data, name):
    with pytest.raises(UnbendError, match="which of its signals is the input"):
        read_capture(data / name)
    variables = scipy.io.loadmat(data / name, squeeze_me=True)
    for signal in list_signals(data / name):
        variable, _, column = signal.name.partition(":")
        expected = variables[variable][:, int(column) - 1] if column else variables[variable]
        assert_array_equal(signal.read(), expected)


def test_instrument_files_have_their_known_values(data):
    folder = data / "instruments"
    fsw = read_signal(folder / "FromFSW_1ch_WithPreview.iq.tar")
    assert (len(fsw.samples), fsw.sample_rate) == (1001, 32e6)
    assert fsw.samples[0] == np.complex64(-1.9954496e-05 - 5.2645905e-06j)
    assert_array_equal(read_signal(folder / "FromFSW_1ch_asiqw.iqw").samples, fsw.samples)
    sine = read_signal(folder / "FG_Sine_0.35MHz.wv")
    assert sine.sample_rate == 35e6
    assert_allclose(sine.samples, (1 + 1j) * np.sin(2 * np.pi * np.arange(100) / 100), atol=1e-4)
    for name, expected in {
        "dummy_mwv.wv": [(1000, 200e6)] * 2,
        "MultiChannel_Mosaik.csv": [(7, 32e6), (5, 32e6), (7, 32e6)],
        "ReadGenuineMatFiles_v7.mat": [(1001, 1.1), (1001, 2.2)],
    }.items():
        assert [(s.length, s.sample_rate) for s in list_signals(folder / name)] == expected
    polar = read_signal(folder / "MultiChannel_Mosaik.csv:Kanal1").samples
    assert polar[1] == pytest.approx(2222.2222 * np.exp(2222.2222j))
    ramp = read_signal(folder / "ReadGenuineMatFiles_v7.mat:Ch2_Data").samples
    assert_array_equal(ramp, np.arange(1, 1002))


def test_a_measured_laser_curve_reads_as_a_table(data):
    names, values = read_table(data / "rof/LIV_4.0um_Temp20_130233.txt")
    assert names == ["Current (mA)", "Voltage (V)", "Power (mW)"]
    assert values[values[:, 2].argmax(), 0] == pytest.approx(10, abs=1)


def test_the_rest_of_a_saved_workspace_does_not_stand_in_the_way(x, y):
    sweep = np.linspace(0, 30, 50)
    scipy.io.savemat("a.mat", {"x": x, "y": y, "t": np.sin(sweep), "power": -sweep, "phase": sweep})
    capture = read_capture("a.mat")
    assert_array_equal([capture.x, capture.y], [x, y])
