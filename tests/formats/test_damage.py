"""Truncated, corrupted and oversized files end in a refusal, and in nothing else."""

import contextlib
import io
import struct
import subprocess
import sys
import tarfile
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.io.wavfile
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from unbend import Signal, UnbendError, read_signal, write_signal
from unbend.formats import list_signals

FUZZ = settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=100)
NAMES = ["a.npy", "a.npz", "a.sigmf", "a.sigmf-meta", "a.wv", "a.cf32", "a.iqw", "a.wav"]
NAMES += ["a.iq.tar", "4.mat", "6.mat", "7.mat"]


def tar(name, members):
    with tarfile.open(name, "w", format=tarfile.USTAR_FORMAT) as archive:
        for member_name, content in members.items():
            member = tarfile.TarInfo(member_name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def sound_file(name, x):
    x = x.astype(np.complex64)
    if name.endswith(".mat"):
        extras = {} if name == "4.mat" else {"s": {"cell": np.array([1.5, "text"], object)}}
        options = {"format": "4"} if name == "4.mat" else {"do_compression": name == "7.mat"}
        scipy.io.savemat(name, {"fs": 1e6, "note": "hot", **extras, "tx": x}, **options)
    elif name == "a.wav":
        scipy.io.wavfile.write(name, 48000, x.view("f4").reshape(-1, 2))
    elif name == "a.iqw":
        x.tofile(name)
    elif name == "a.iq.tar":
        xml = f"<R><Samples>{len(x)}</Samples><Clock>1e6</Clock><Format>complex</Format>"
        xml += "<DataType>float32</DataType><DataFilename>d</DataFilename></R>"
        tar(name, {"a.xml": xml.encode(), "d": x.tobytes()})
    else:
        write_signal(name, Signal(x, 1e6))
    return Path(name).read_bytes()


def read_all(name):
    with contextlib.suppress(UnbendError):
        for signal in list_signals(name):
            samples = signal.read()
            assert samples.shape == (signal.length,) and np.isfinite(samples).all()


@pytest.mark.parametrize("name", NAMES)
def test_a_truncated_file_is_named(x, name):
    content = sound_file(name, x)
    assert len(read_signal(name).samples) == len(x)
    Path(name).write_bytes(content[: len(content) // 16 * 8 + 4])
    with pytest.raises(UnbendError, match=f"{name}.* truncated"):
        read_signal(name)


def test_sigmf_data_cut_between_samples_is_found_by_its_hash(x):
    write_signal("a.sigmf-meta", Signal(x))
    x[:-1].astype(np.complex64).tofile("a.sigmf-data")
    with pytest.raises(UnbendError, match="truncated"):
        read_signal("a.sigmf-meta")


SPLICES = st.binary(max_size=4) | st.sampled_from(
    [b"\xff" * 4, b"\0" * 4, b"-", b"9" * 12, b"e999"]
)


@pytest.mark.parametrize("name", NAMES)
def test_a_corrupted_file_is_read_or_refused(x, name):
    sound = sound_file(name, x[:12]).rstrip(b"\0") + bytes(1024 * name.endswith(("tar", "sigmf")))

    @settings(FUZZ, max_examples=FUZZ.max_examples // 2)
    @given(st.lists(st.tuples(st.integers(0, len(sound)), SPLICES, st.booleans()), max_size=3))
    def corrupt(edits):
        content = bytearray(sound)
        for at, splice, inserts in edits:
            content[at : at if inserts else at + len(splice)] = splice
        Path(name).write_bytes(content)
        read_all(name)

    corrupt()


CELLS = ["0", "1", "-2.5", "0,5", "1e999", "1e308", "3+4i", "j", "nan", '"', "", " ", "#", "\u0661"]
CELLS += ["I", "Q", "t (s)", "mag (dB)", "phase", "in", "fs", "DataImportExport_", "Ch1_Samples"]


@FUZZ
@given(st.lists(st.lists(st.sampled_from(CELLS), max_size=4), max_size=6), st.sampled_from(",;\t "))
def test_any_text_is_read_or_refused(rows, separator):
    Path("a.csv").write_text("\n".join(map(separator.join, rows)), encoding="utf-8")
    read_all("a.csv")


def oversized_files():
    """Write small files that promise far too much, and return what each refusal should say."""
    with Path("a.npy").open("wb") as file:
        header = {"descr": "<c16", "fortran_order": False, "shape": (10**12,)}
        np.lib.format.write_array_header_1_0(file, header)
    Path("a.wv").write_text("{TYPE:SMU-WV}{WAVEFORM-4000000000001:#1234}")
    Path("4.mat").write_bytes(struct.pack("<5I", 0, 2**31, 2**20, 0, 2) + b"x\0")
    start = b"MATLAB 5.0".ljust(124) + b"\0\1IM"
    packed = zlib.compress(struct.pack("<II", 14, 2**32 - 8) + bytes(1000))
    Path("7.mat").write_bytes(start + struct.pack("<II", 15, len(packed)) + packed)
    nested = b""
    for _ in range(2000):
        body = struct.pack("<9I4s", 6, 8, 1, 0, 5, 8, 1, 1, 0x10001, b"c") + nested
        nested = struct.pack("<II", 14, len(body)) + body
    Path("deep.mat").write_bytes(start + nested)
    with zipfile.ZipFile("a.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", bytes(100))
        archive.infolist()[0].file_size = 10**12
    Path("a.sigmf-meta").write_text("[" * 10**6)
    entities = "".join(f'<!ENTITY e{k + 1} "{f"&e{k};" * 10}">' for k in range(12))
    tar("a.iq.tar", {"a.xml": f'<!DOCTYPE R [<!ENTITY e0 "x">{entities}]><R>&e12;</R>'.encode()})
    for name in ("a.cf32", "a.csv"):
        with Path(name).open("wb") as file:
            file.truncate(2**33)
    refusals = dict.fromkeys(["a.npy", "a.wv", "4.mat"], "promises")
    refusals |= dict.fromkeys(["7.mat", "deep.mat", "a.npz", "a.cf32", "a.csv"], "past the limit")
    return refusals | {"a.sigmf-meta": "no JSON", "a.iq.tar": "EntitiesForbidden"}


@pytest.mark.skipif(sys.platform != "linux", reason="needs sparse files and a memory cap")
def test_files_past_the_limits_are_refused_under_a_memory_cap():
    refusals = oversized_files()
    script = """
import os, resource, sys
os.environ["OPENBLAS_NUM_THREADS"] = "1"
resource.setrlimit(resource.RLIMIT_DATA, (500_000_000,) * 2)
import unbend
for name in sys.argv[1:]:
    try:
        unbend.read_signal(name)
    except unbend.UnbendError as error:
        print(error)
"""
    command = [sys.executable, "-c", script, *refusals]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    for line, (name, cause) in zip(lines, refusals.items(), strict=True):
        assert line.startswith(name) and cause in line
