"""Each format against files that another library, or a transcription of its layout, wrote."""

import io
import json
import tarfile
import wave
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.io.wavfile
import sigmf
from numpy.testing import assert_allclose, assert_array_equal

from unbend import UnbendError, read_capture, read_signal
from unbend.formats import open_signal


def numbers(x, number):
    """I and Q in turn, with 1 at an integer type's full scale."""
    number, values = np.dtype(number), x.view(float)
    full_scale = 1 if number.kind == "f" else 2 ** (8 * number.itemsize - 1)
    if number.kind != "f":
        values = np.rint(values * full_scale) + (number.kind == "u") * full_scale
    return values.astype(number)


@pytest.mark.parametrize(
    ("name", "declared", "number", "error"),
    [
        ("rx", None, "<f4", 1e-7),
        ("rx.dat", None, "<f4", 1e-7),
        ("rx.CS16", None, "<i2", 3e-5),
        ("rx.cu8", None, "u1", 6e-3),
        ("rx.bin", "int16", "<i2", 3e-5),
        ("rx.bin", "ci16_be", ">i2", 3e-5),
        ("rx.bin", "ci8", "i1", 6e-3),
        ("rx.bin", "ci32", "<i4", 1e-9),
        ("rx.bin", "complex128", "<f8", 0),
    ],
)
def test_raw_samples(x, name, declared, number, error):
    numbers(x, number).tofile(name)
    assert_allclose(read_signal(name, sample_type=declared).samples, x, atol=error)


@pytest.mark.parametrize(
    ("number", "declared", "likely"),
    [
        ("<i2", "cf32", "ci16"),
        ("<i2", "cf64", "ci16"),
        ("<i2", "ci8", "ci16"),
        (">i2", "ci16", "ci16_be"),
        ("<f4", "ci16", "cf32"),
        ("<f4", "ci32", "cf32"),
        ("<f4", "cf64", "cf32"),
        (">f4", "cf32", "cf32_be"),
        ("<f8", "cf32", "cf64"),
        ("<f8", "ci16", "cf64"),
        ("i1", "ci16", "ci8"),
        ("u1", "ci8", "cu8"),
        ("i1", "cu8", "ci8"),
    ],
)
def test_a_sample_type_that_does_not_fit_is_named(x, number, declared, likely):
    numbers(x, number).tofile("rx.bin")
    with pytest.raises(UnbendError, match=f"sample type {declared} .* looks like {likely} "):
        read_signal("rx.bin", sample_type=declared)


@pytest.mark.parametrize("declared", ["cf32", "cf64", "ci32", "ci16", "cu16", "ci8", "cu8"])
def test_unusual_signals_are_not_mistaken_for_another_type(x, declared):
    rng, n = np.random.default_rng(1), np.arange(2000)
    symbols = rng.choice([-1, 1], (2000, 2)) @ [1, 1j]
    for signal in [
        *(x * level for level in (1, 0.3, 0.03, 0.003, 1e-4, 0)),
        *(level * np.exp(2j * np.pi * n * f) for f in (0.25, 0.0123) for level in (0.99, 0.5)),
        *(level * symbols + 0.01 * x for level in (0.25, 0.5, 0.7)),
        rng.uniform(-0.99, 0.99, (2000, 2)) @ [1, 1j],
        np.clip(5 * x.view(float), -0.99, 0.99).view(complex),
        np.round(x * 2048) / 2048,
        x.real + 0j,
        x / 10 + 0.5,
        x * (n % 500 < 50),
    ]:
        numbers(signal, f"{declared[1]}{int(declared[2:]) // 8}").tofile("rx.bin")
        assert_allclose(read_signal("rx.bin", sample_type=declared).samples, signal, atol=6e-3)


@pytest.mark.parametrize(
    "arrange",
    [
        lambda x: x[None, :, None],
        lambda x: x.astype(">c16"),
        lambda x: np.c_[x.real, x.imag],
        lambda x: np.array([x.real, x.imag]),
        lambda x: np.asfortranarray(np.c_[x.real, x.imag]),
        lambda x: np.asfortranarray([x.real, x.imag]),
    ],
)
def test_arrays_of_any_layout(x, arrange):
    np.save("a.npy", arrange(x))
    np.savez("b.npz", signal=arrange(x))
    np.savez_compressed("c.npz", signal=arrange(x), note="text")
    scipy.io.savemat("d.mat", {"signal": arrange(x)})
    for name in ("a.npy", "b.npz", "c.npz", "d.mat"):
        assert_array_equal(open_signal(name).read(5, 1500), x[5:1500])


def test_objects_are_never_unpickled():
    np.save("a.npy", np.array([{}, 1]))
    with pytest.raises(UnbendError, match="Python objects"):
        read_signal("a.npy")


def save_version_73(path, variables):
    def put(group, members):
        for name, value in members.items():
            if isinstance(value, dict):
                put(group.create_group(name), value)
                continue
            value = np.atleast_2d(value).T.copy()
            if value.dtype.kind == "c":
                value = value.view([("real", float), ("imag", float)])
            group.create_dataset(name, data=value, compression="gzip")

    with h5py.File(path, "w", userblock_size=512) as file:
        put(file, variables)
    with Path(path).open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


@pytest.fixture(params=["4", "6", "7", "7.3"])
def save_mat(request):
    if request.param == "7.3":
        return save_version_73
    options = {"format": "4"} if request.param == "4" else {"do_compression": request.param == "7"}
    return lambda path, variables: scipy.io.savemat(path, variables, **options)


def test_keysight_recordings_in_every_matlab_version(x, save_mat):
    save_mat("a.mat", {"Y": x[:, None], "XDelta": 1 / 983.04e6, "InputZoom": 1, "XStart": 0})
    signal = read_signal("a.mat")
    assert signal.sample_rate == 983.04e6
    assert_array_equal(signal.samples, x)


def test_matlab_variables_are_told_apart_by_name_or_column(x, y, save_mat):
    save_mat("a.mat", {"rx": y, "txI": x.real, "txQ": x.imag, "fs_tx": 1e6, "fs_rx": 2e6})
    capture = read_capture("a.mat")
    assert_array_equal([capture.x, capture.y], [x, y])
    assert (capture.sample_rate, capture.output_rate) == (1e6, 2e6)
    save_mat("b.mat", {"both": np.c_[y, x]})
    assert_array_equal(read_signal("b.mat:both:2").samples, x)


def test_signals_inside_structs_and_cells(x, y):
    cells = np.array([x, y[:300]], object)
    scipy.io.savemat("a.mat", {"run": {"tx": x, "fs": 5e6, "note": "hot"}, "cells": cells})
    save_version_73("b.mat", {"run": {"tx": x, "fs": 5e6}})
    for name in ("a.mat:run.tx", "b.mat"):
        assert_array_equal(read_signal(name).samples, x)
        assert read_signal(name).sample_rate == 5e6
    assert_array_equal(read_signal("a.mat:cells.2").samples, y[:300])


def test_rohde_schwarz_matlab_export(x):
    fields = {"Format": "polar", "Ch1_Clock_Hz": 3e6, "Ch1_ChannelName": "IQ Analyzer"}
    scipy.io.savemat("a.mat", {"Ch1_Data": np.c_[abs(x), np.angle(x)], **fields}, format="4")
    signal = read_signal("a.mat:IQ Analyzer")
    assert signal.sample_rate == 3e6
    assert_allclose(signal.samples, x)


def save_sigmf(stem, values, datatype, **fields):
    values.tofile(f"{stem}.sigmf-data")
    fields = {"core:datatype": datatype, "core:sample_rate": 2e6} | fields
    recording = sigmf.SigMFFile(data_file=f"{stem}.sigmf-data", global_info=fields)
    recording.add_capture(0)
    recording.tofile(stem)
    return recording


@pytest.mark.parametrize("kind", "cr")
@pytest.mark.parametrize(
    "name",
    ["i8", "u8"]
    + [f"{n}_{order}e" for n in ("f32", "f64", "i32", "i16", "u32", "u16") for order in "lb"],
)
def test_every_sigmf_sample_type(x, kind, name):
    bits = int(name[1:].split("_")[0])
    signal = x if kind == "c" else x.real.copy()
    values = numbers(signal, f"{'>' if name.endswith('be') else '<'}{name[0]}{bits // 8}")
    recording = save_sigmf("a", values, kind + name)
    read = read_signal("a.sigmf-meta")
    assert read.sample_rate == 2e6
    assert_allclose(read.samples, recording.read_samples(), atol=2e-7)
    assert_allclose(read.samples, signal, atol=max(2.0 ** (1 - bits), 1e-7))


@pytest.mark.parametrize("suffix", [".sigmf", ".sigmf.gz", ".sigmf.xz", ".sigmf.zip"])
def test_sigmf_archives_are_read_in_place(x, y, suffix):
    recording = save_sigmf("a", np.c_[x, y], "cf64_le", **{"core:num_channels": 2})
    recording.archive("b" + suffix)
    before = sorted(Path().rglob("*"))
    assert_array_equal(read_signal(f"b{suffix}:2").samples, y)
    assert sorted(Path().rglob("*")) == before


def test_a_sigmf_dataset_may_have_a_header_but_must_lie_beside_its_metadata(x):
    Path("a.bin").write_bytes(b"head" + x.tobytes() + b"end")
    fields = {"core:datatype": "cf64_le", "core:dataset": "a.bin", "core:trailing_bytes": 3}
    meta = json.dumps({"global": fields, "captures": [{"core:header_bytes": 4}]})
    Path("a.sigmf-meta").write_text(meta)
    assert_array_equal(read_signal("a.sigmf-meta").samples, x)
    Path("a.sigmf-meta").write_text(meta.replace("a.bin", "../a.bin"))
    with pytest.raises(UnbendError, match="same folder"):
        read_signal("a.sigmf-meta")


def save_iq_tar(values, length, form, channels=1, scale=1):
    fields = {"Samples": length, "Clock": "3.2e+007", "Format": form, "DataType": values.dtype}
    fields |= {"ScalingFactor": scale, "NumberOfChannels": channels, "DataFilename": "data"}
    xml = "".join(f"<{tag}>{value}</{tag}>" for tag, value in fields.items())
    with tarfile.open("a.iq.tar", "w") as archive:
        for name, content in {"a.xml": f"<R>{xml}</R>".encode(), "data": values.tobytes()}.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def test_iq_tar_channels_scaling_and_forms(x, y):
    save_iq_tar(numbers(np.c_[x, y], "<i2"), len(x), "complex", channels=2, scale=2**-14)
    assert_allclose(read_signal("a.iq.tar:2").samples, 2 * y, atol=1e-4)
    save_iq_tar(np.c_[abs(x), np.angle(x)], len(x), "polar", scale=3)
    assert_allclose(read_signal("a.iq.tar").samples, 3 * x)
    save_iq_tar(x.real, len(x), "real")
    assert_array_equal(read_signal("a.iq.tar").samples, x.real)
    save_iq_tar(x.real, 10**12, "real")
    with pytest.raises(UnbendError, match="truncated"):
        read_signal("a.iq.tar")


def test_the_segments_of_a_wv_file_are_listed_and_have_their_own_clocks(x):
    tags = "{TYPE:SMU-MWV}{CLOCK:2e6}{MWV_SEGMENT_LENGTH:1500,500}{MWV_SEGMENT_CLOCK:2e6,1e6}"
    tags += "{MWV_SEGMENT1_COMMENT:burst}{EMPTYTAG-4:#}}{}{WAVEFORM-8001:#"
    Path("a.wv").write_bytes(tags.encode() + numbers(x, "<i2").tobytes() + b"}")
    with pytest.raises(UnbendError, match=r"a.wv:1 .*1,500.*\n.*a.wv:2 .*500.*burst"):
        read_signal("a.wv")
    signal = read_signal("a.wv:burst")
    assert signal.sample_rate == 1e6
    assert_allclose(signal.samples, x[1500:], atol=6e-5)


@pytest.mark.parametrize("number", ["u1", "<i2", "<i4", "<f4", "<f8"])
def test_two_wav_channels_are_i_and_q(x, number):
    scipy.io.wavfile.write("a.wav", 48000, numbers(x, number).reshape(-1, 2))
    signal, right = read_signal("a.wav"), read_signal("a.wav:2")
    assert signal.sample_rate == right.sample_rate == 48000
    assert_allclose(signal.samples, x, atol=6e-3 if number == "u1" else 3e-5)
    assert_array_equal(right.samples, signal.samples.imag)


def test_24_bit_wav(x):
    with wave.open("a.wav", "wb") as file:
        file.setparams((2, 3, 96000, 0, "NONE", ""))
        file.writeframes(numbers(x, "<i4").view(np.uint8).reshape(-1, 4)[:, 1:].tobytes())
    assert_allclose(read_signal("a.wav").samples, x, atol=2e-7)
