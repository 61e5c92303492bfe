import re
import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import sigmf
from numpy.testing import assert_allclose, assert_array_equal

from unbend import Signal, UnbendError, read_signal, write_signal
from unbend.formats import open_signal, write_blocks
from unbend.formats.matlab import signals as matlab


@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize(
    ("suffix", "error", "rate", "load"),
    [
        (".csv", 0, None, lambda p: np.loadtxt(p, delimiter=",", skiprows=1, ndmin=2)),
        (".txt", 0, None, lambda p: np.loadtxt(p, skiprows=1, ndmin=2)),
        (".npy", 0, None, np.load),
        (".npz", 0, 983.04e6, lambda p: np.load(p)["samples"]),
        (".mat", 0, 983.04e6, lambda p: scipy.io.loadmat(p)["Y"]),
        (".sigmf", 1e-7, 983.04e6, lambda p: sigmf.fromfile(p).read_samples()),
        (".sigmf-meta", 1e-7, 983.04e6, lambda p: sigmf.fromfile(p).read_samples()),
    ],
)
def test_written_files_read_back_here_and_elsewhere(x, real, suffix, error, rate, load):
    x = x.real.copy() if real else x
    path = write_blocks("a" + suffix, lambda: np.split(x, [0, 3, 900]), len(x), 983.04e6).path
    signal = read_signal(path)
    assert (signal.sample_rate, signal.samples.dtype.kind) == (rate, x.dtype.kind)
    assert_allclose(signal.samples, x, rtol=error)
    theirs = load(path).ravel()
    assert_allclose(theirs.view(theirs.real.dtype), x.view(float), rtol=error)


@pytest.mark.parametrize("level", [1e-3, 1, 3e4])
def test_a_wv_file_never_clips_and_its_level_offsets_match_its_samples(x, level):
    rms = np.sqrt(np.mean(abs(level * x) ** 2))
    written = write_signal("a.wv", Signal(level * x, 983.04e6), reference_rms=2 * rms)
    header, body = Path("a.wv").read_bytes().split(b"{WAVEFORM-8001:#")
    stored = np.frombuffer(body[:-1], "<i2").astype(float).view(complex) / 32767
    offsets = re.search(rb"\{LEVEL OFFS:(.*?),(.*?)\}", header).groups()
    expected = -10 * np.log10([np.mean(abs(stored) ** 2), np.max(abs(stored) ** 2)])
    assert_allclose([float(offset) for offset in offsets], expected, atol=1e-3)
    assert_allclose(stored, level * x * written.scale, atol=3e-5)
    assert b"{CLOCK:983040000}" in header and b"{SAMPLES:2000}" in header
    assert "level by -6.02 dB" in written.notes[1]


def test_integers_are_scaled_down_rather_than_clipped_and_never_scaled_up(x):
    loud = write_signal("a.ci16", Signal(x * 2 / 0.9))
    assert "by 6.02 dB" in loud.notes[0]
    assert_allclose(np.fromfile("a.ci16", "<i2") / 32767, (x / 0.9).view(float), atol=2e-5)
    write_signal("a.ci16", Signal(x / 10))
    assert_allclose(read_signal("a.ci16").samples, x / 10, atol=3e-5)


@pytest.mark.parametrize(
    ("name", "level", "cause"),
    [
        ("a.ci8", 0.01, "would destroy it"),
        ("a.cf32", 1e60, "too large"),
        ("a.f32", 1, "signal is complex"),
        ("a.wv", 1, "needs a sample rate"),
        ("a.xlsx", 1, "ends in .csv"),
    ],
)
def test_what_would_lose_data_is_refused_and_the_old_file_stays(x, name, level, cause):
    Path(name).write_text("old")
    with pytest.raises(UnbendError, match=cause):
        write_signal(name, Signal(level * x))
    assert [path.read_text() for path in Path().iterdir()] == ["old"]


def test_single_precision_is_written_as_double_without_a_warning(x):
    write_signal("a.cf64", Signal(x.astype(np.complex64)))
    assert_array_equal(np.fromfile("a.cf64", "<c16"), x.astype(np.complex64))


def test_blocks_that_miss_the_stated_length_are_refused(x):
    with pytest.raises(UnbendError, match="2,000 samples, not the 2,001"):
        write_blocks("a.npy", lambda: [x], 2001, None)


def test_a_long_matlab_file_is_version_73(x, monkeypatch):
    monkeypatch.setattr(matlab, "_MAX_VERSION_5_SAMPLES", 100)
    write_signal("a.mat", Signal(x, 1e6))
    assert scipy.io.matlab.matfile_version("a.mat") == (2, 0)
    with h5py.File("a.mat") as file:
        assert_array_equal(file["Y"][0]["imag"], x.imag)


@pytest.mark.parametrize("suffix", [".cf32", ".ci16", ".npy", ".npz", ".sigmf", ".wv", ".mat"])
def test_streaming_holds_only_a_few_blocks(x, suffix, monkeypatch):
    monkeypatch.setattr(matlab, "_MAX_VERSION_5_SAMPLES", 100)
    write_signal("warm" + suffix, Signal(x, 1e6))
    block = np.tile(x, 20).astype(np.complex64)
    tracemalloc.start()
    write_blocks("a" + suffix, lambda: [block] * 100, 100 * len(block), 1e6)
    worst = max(abs(read - block).max() for read in open_signal("a" + suffix).blocks(len(block)))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert worst < 3e-5
    assert peak < 20 * block.nbytes


def test_convert_keeps_the_samples_and_states_the_level(run, x):
    np.savez("a.npz", tx=4 * x, rx=x)
    outcome = run("convert", "a.npz:tx", "b.wv", "--sample-rate", "245.76MHz")
    assert "scaled by -11.13 dB" in outcome.out
    assert run("convert", "b.wv", "c.sigmf", "--output-type", "ci32").status == 0
    signal = read_signal("c.sigmf")
    assert signal.sample_rate == 245.76e6
    assert_allclose(signal.samples, x / 0.9, atol=5e-5)


@pytest.mark.parametrize(
    ("source", "target"), [("a.mat:Y", "a.mat"), ("a.sigmf-data", "a.sigmf-meta")]
)
def test_convert_does_not_overwrite_its_input(run, x, source, target):
    before = write_signal(target, Signal(x)).path.read_bytes()
    outcome = run("convert", source, target, "--sample-rate", "1e6")
    assert (outcome.status, Path(target).read_bytes()) == (1, before)
    assert "also an input" in outcome.err
