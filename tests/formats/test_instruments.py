"""Binary files of instruments: read with all that they hold, or refused by name."""

import json
import re
import struct
import sys
from pathlib import Path

import nptdms
import numpy as np
import pytest
import scipy.io
import soundfile
from numpy.testing import assert_allclose, assert_array_equal

import unbend
from unbend import Signal, UnbendError, read_capture, read_signal, write_signal
from unbend.formats import list_signals, open_signal, source_files


@pytest.mark.parametrize(
    ("name", "head", "cause"),
    [
        ("a.bin", b"AG10" + bytes(12), "Keysight oscilloscope"),
        ("a.bin", b"RG01" + bytes(12), "Rigol"),
        ("a.wfm", b"\xa5\xa5\0\0" + bytes(12), "Rigol"),
        ("a.wfm", b"\x0f\x0f:WFM#003" + bytes(6), "Tektronix"),
        ("a.isf", b":WFMPRE:BYT_NR 2", "Tektronix"),
        ("a.dat", b"#9000008000WAVEDESC" + bytes(5), "LeCroy"),
        ("a.trc", b"", "LeCroy"),
        ("a.raw", "Title: * amp.asc\nPlotname: Transient\n".encode("utf-16-le"), "LTspice"),
        ("a.Wfm.bin", struct.pack("<II", 4, 2000), "R&S oscilloscope"),
        ("a.bin", struct.pack("<II", 4, 2000), "header"),
        ("a.bin", struct.pack(">II", 0, 8000), "header"),
        ("a.cf32", struct.pack("<4I", 1, 2, 3, 4), "header"),
        ("a.bin", b"MyScope v1.2".ljust(64, b"\0"), "header"),
        ("a", b"#6008000", "header"),
    ],
)  # fmt: skip
@pytest.mark.parametrize("declared", [None, "rf32"])
def test_a_header_is_never_taken_for_samples(x, name, head, cause, declared):
    Path(name).write_bytes(head + x.real.astype("<f4").tobytes())
    with pytest.raises(UnbendError, match=cause):
        read_signal(name, sample_type=declared)


@pytest.mark.parametrize("head", [struct.pack("<II", 1, 2000), b"ACME DIGITIZER 3"])
def test_a_header_before_integers_is_found(x, head):
    Path("a.ci16").write_bytes(head + (x.view(float) * 30000).astype("<i2").tobytes())
    with pytest.raises(UnbendError, match="header"):
        read_signal("a.ci16")


@pytest.mark.parametrize("suffix", [".cf32", ".cf64", ".ci16", ".ci8", ".cu8"])
def test_no_header_is_seen_in_signals_that_start_oddly(x, suffix):
    n = np.arange(len(x))
    for shift in range(0, 2000, 100):
        z = np.roll(x, shift)
        for signal in (
            z,
            z.real,
            z / 4 + 0.4 + 0.4j,
            z * n / 2000,
            z * np.exp(-((n / 90 - 11) ** 2)),
        ):
            write_signal("a" + suffix, Signal(signal))
            assert_allclose(read_signal("a" + suffix).samples, signal, atol=6e-3)


def iqw_signals(x):
    noise = np.random.default_rng(3).normal(size=(len(x), 2)) @ [1, 1j] * x.std()
    n = np.arange(len(x))
    evident = [x, x + noise / 30, unbend.plants.amplifier()(x), x + 0.2, x * (n % 500 < 200)]
    evident += [unbend.waveforms.ofdm(4096, over * 1e6, 1e6).samples for over in (1.6, 3, 10, 40)]
    others = [noise, x[:100], x.real + 0j, x.real * (1 + 1j), np.tile(x, 2), 0 * x]
    others += [np.exp(2j * np.pi * f * n) + noise / 99 for f in (0, 0.001, 0.1, 0.25, 0.4, 0.5)]
    others += [x * np.exp(2j * np.pi * f * n) for f in np.linspace(-0.5, 0.5, 21)]
    return [(z, True) for z in evident] + [(z, False) for z in others]


@pytest.mark.parametrize(
    ("order", "arrange"), [("blocks", np.stack), ("interleaved", np.column_stack)]
)
def test_an_iqw_is_read_in_its_order_or_the_user_is_asked(x, order, arrange):
    for signal, is_evident in iqw_signals(x):
        arrange([signal.real, signal.imag]).astype("<f4").tofile("a.iqw")
        assert_allclose(read_signal(f"a.iqw:{order}").samples, signal, atol=2e-7)
        try:
            samples = read_signal("a.iqw").samples
        except UnbendError as error:
            assert not is_evident and re.search("(?s)a.iqw:blocks.*a.iqw:interleaved", str(error))
        else:
            assert_allclose(samples, signal, atol=2e-7)


def save_tdms(*channels):
    with nptdms.TdmsWriter("a.tdms") as file:
        file.write_segment([nptdms.ChannelObject(*channel) for channel in channels])


def test_an_ni_rf_waveform_is_interleaved(x):
    stated = {"NI_RF_WaveformType": "InterleavedIQCluster", "NI_RF_IQRate": 3e7, "dt": 1 / 3e7}
    save_tdms(("waveforms", "Channel 0", x.view(float), stated | {"NI_RF_PAPR": 11.2}))
    source = open_signal("a.tdms")
    assert source.sample_rate == pytest.approx(3e7)
    assert_array_equal(source.read(5, 900), x[5:900])
    Path("a.tdms").write_bytes(Path("a.tdms").read_bytes()[:-800])
    with pytest.raises(UnbendError, match="truncated"):
        read_signal("a.tdms")


def test_tdms_channels_go_by_their_names(x, y):
    timed = {"wf_increment": 1e-8}
    save_tdms(
        ("tx", "I", x.real, timed), ("tx", "Q", x.imag, timed), ("rx", "IQ", y), ("n", "a", ["b"])
    )
    capture = read_capture("a.tdms")
    assert capture.sample_rate == 1e8
    assert_array_equal([capture.x, capture.y], [x, y])
    save_tdms(("scope", "ai0", x.real, {"wf_increment": 1.0}), ("scope", "ai1", x.imag))
    assert [(s.name, s.sample_rate) for s in list_signals("a.tdms")] == [
        ("ai0", None),
        ("ai1", None),
    ]
    assert_array_equal(read_signal("a.tdms:ai0,ai1").samples, x)


def test_tdms_without_its_extra_names_the_extra(monkeypatch):
    Path("a.tdms").write_bytes(b"TDSm")
    monkeypatch.setitem(sys.modules, "nptdms", None)
    monkeypatch.delitem(sys.modules, "unbend.formats.tdms", raising=False)
    with pytest.raises(UnbendError, match="extra `tdms`"):
        read_signal("a.tdms")


def test_a_keysight_waveform_is_big_endian_with_no_header(x):
    written = write_signal("a.wfm", Signal(x * 2 / 0.9, 1e8))
    stored = np.fromfile("a.wfm", ">i2").astype(float).view(complex)
    assert_allclose(stored, x / 0.9 * 32767, atol=0.71)
    assert f"RMS, {np.sqrt(np.mean(abs(stored / 32768) ** 2)):.4f}" in written.notes[-1]
    assert_allclose(read_signal("a.wfm").samples, x / 0.9, atol=1e-4)
    assert "even count" in write_signal("a.wfm", Signal(x[:601])).notes[-1]
    Path("a.wfm").write_bytes(np.random.default_rng(0).bytes(8000))
    with pytest.raises(UnbendError, match="encrypted"):
        read_signal("a.wfm")


@pytest.mark.parametrize("real", [False, True])
def test_a_matlab_file_is_an_89600_recording(x, real):
    write_signal("a.mat", Signal(x.real if real else x, 128e6))
    found = scipy.io.loadmat("a.mat", squeeze_me=True)
    expected = {"InputZoom": not real, "InputCenter": 0, "XDelta": 1 / 128e6, "XDomain": 2}
    expected |= {"XStart": 0, "FreqValidMax": 50e6, "FreqValidMin": 0 if real else -50e6}
    assert {name: found[name] for name in expected} == expected


def save_wv(x, tags):
    counts = np.rint(x.view(float) * 32767).astype("<i2").tobytes()
    Path("a.wv").write_bytes(b"{TYPE:SMU-WV}{CLOCK:1e8}%b{WAVEFORM-8001:#%b}" % (tags, counts))


def test_markers_survive_convert_and_apply(run, x, y):
    bits = b"{CONTROL LIST WIDTH4-1001:#" + bytes(range(250)) * 4 + b"}"
    tags = b"{CONTROL LENGTH: 2000}{MARKER LIST 1: 0:1;100:0}{MARKER LIST 3: 0:0;7:1}" + bits
    save_wv(x, tags)
    unbend.fit(unbend.Capture(x, y, 1e8), unbend.MPM(1, 2), align=False).model.save("m.json")
    for command in (["convert"], ["apply", "m.json"]):
        Path("b.wv").unlink(missing_ok=True)
        assert run(*command, "a.wv", "b.wv").status == 0
        assert tags + b"{WAVEFORM-8001:#" in Path("b.wv").read_bytes()
    assert "no markers" in run("convert", "a.wv", "b.npz").out


def test_a_segment_has_its_own_part_of_the_markers(x):
    save_wv(x, b"{MWV_SEGMENT_LENGTH:1500,500}{MARKER LIST 1:0:0;1400:1;1600:0}")
    assert open_signal("a.wv:1").markers == b"{MARKER LIST 1: 0:0;1400:1}"
    assert open_signal("a.wv:2").markers == b"{MARKER LIST 1: 0:1;100:0}"


def save_sigmf(data, captures, stem="a", annotations=(), **fields):
    Path(f"{stem}.sigmf-data").write_bytes(bytes(data))
    fields = {"datatype": "cf64_le", "sample_rate": 1e3} | fields
    meta = {"global": {f"core:{key}": value for key, value in fields.items()}}
    meta["captures"] = [{f"core:{key}": value for key, value in c.items()} for c in captures]
    Path(f"{stem}.sigmf-meta").write_text(json.dumps(meta | {"annotations": annotations}))
    return f"{stem}.sigmf-meta"


FIRST = {"sample_start": 0, "frequency": 1e9, "datetime": "2024-01-01T00:00:00Z"}


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ({"global_index": 1501}, "a gap"),
        ({"frequency": 2e9}, "retuning"),
        ({"datetime": "2024-01-01T00:00:09.123456789Z"}, "a pause"),
    ],
)
def test_sigmf_segments_are_not_joined_across_a_break(x, second, cause):
    name = save_sigmf(x, [FIRST, {"sample_start": 1500} | second])
    with pytest.raises(UnbendError, match=f"meta:1 .*1,500.*\n.*meta:2 .*500.*after {cause}"):
        read_signal(name)
    assert_array_equal(read_signal(f"{name}:2").samples, x[1500:])


def test_sigmf_segments_with_no_break_are_one_signal(x):
    captures = [
        FIRST | {"sample_start": 100, "global_index": 7, "header_bytes": 2},
        {"sample_start": 1600, "global_index": 1507, "frequency": 1e9, "header_bytes": 4},
        {"sample_start": 9000, "frequency": 2e9},
    ]
    late = [{"core:sample_start": 2000, "core:sample_count": 999}]
    data = b"ab" + x[:1500].tobytes() + b"cdef" + x[1500:].tobytes()
    source = open_signal(save_sigmf(data, captures, annotations=late, offset=100))
    for start, stop in [(0, 2000), (1400, 1500), (1499, 1502), (1500, 1500), (1900, 2000)]:
        assert_array_equal(source.read(start, stop), x[start:stop])


def test_only_a_required_sigmf_extension_is_refused(x):
    extension = {"name": "packed", "version": "1.0.0", "optional": True}
    assert_array_equal(read_signal(save_sigmf(x, [], extensions=[extension])).samples, x)
    with pytest.raises(UnbendError, match="requires the SigMF extension 'packed'"):
        read_signal(save_sigmf(x, [], extensions=[extension | {"optional": False}]))


def test_a_sigmf_collection_holds_its_recordings(x, y):
    save_sigmf(x, [], "tx"), save_sigmf(y, [], "rx")
    streams = [{"name": "rx", "hash": ""}, ["tx", ""]]
    Path("a.sigmf-collection").write_text(json.dumps({"collection": {"core:streams": streams}}))
    capture = read_capture("a.sigmf-collection")
    assert_array_equal([capture.x, capture.y], [x, y])
    assert Path("rx.sigmf-data") in source_files("a.sigmf-collection:tx")


@pytest.mark.parametrize("size", [0, 1024, 2**32 - 1])
def test_a_wav_whose_length_field_is_short_loses_nothing(x, size):
    soundfile.write("a.wav", x.view(float).reshape(-1, 2), 48000, "PCM_16")
    content = bytearray(Path("a.wav").read_bytes())
    content[4:8], content[40:44] = struct.pack("<I", (size + 36) % 2**32), struct.pack("<I", size)
    Path("a.wav").write_bytes(content)
    assert_allclose(read_signal("a.wav").samples, x, atol=1e-4)


@pytest.mark.parametrize("form", ["WAV", "WAVEX", "RF64"])
def test_chunks_after_a_wav_s_samples_are_no_samples(x, form):
    soundfile.write("a.wav", x.view(float).reshape(-1, 2), 48000, "PCM_24", format=form)
    with Path("a.wav").open("ab") as file:
        file.write(b"LIST" + struct.pack("<I", 16) + b"INFOISFT\4\0\0\0abc\0")
    assert_allclose(read_signal("a.wav").samples, x, atol=1e-6)
