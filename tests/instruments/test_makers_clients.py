"""The makers' own software drives the virtual instruments, so that they do not just echo ours."""

import importlib.util
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from unbend.instruments import Level
from unbend.instruments.virtual import VirtualBench
from unbend.instruments.virtual.scpi import Device
from unbend.measure import nmse_db, papr_db
from unbend.measure.matching import matched


def installed(package):
    if (spec := importlib.util.find_spec(package)) is None:
        pytest.skip(f"{package} is not installed")
    return Path(spec.origin).parent


@pytest.mark.parametrize(("package", "role"), [("RsSmw", "generator"), ("RsFsw", "analyzer")])
def test_every_header_that_is_accepted_is_in_the_makers_package(package, role):
    documented = set()
    for file in (installed(package) / "Implementations").rglob("*.py"):
        documented.update(re.findall(rb"``(\S+)`` \\n", file.read_bytes()))
    accepted = set(getattr(VirtualBench(), role).handlers) - set(Device().handlers)
    unknown = {h for h in accepted if h.rstrip("?").encode() not in documented}
    assert unknown <= {"MMEMory:DATA"}  # which the package sends, but does not list


# The packages leave files and sockets to the garbage collector, and compile with warnings.
@pytest.mark.filterwarnings("ignore")
def test_rohde_and_schwarz_clients_play_and_record(wanted, tmp_path):
    smw_package, fsw_package = pytest.importorskip("RsSmw"), pytest.importorskip("RsFsw")
    x, options = wanted.samples, "SelectVisa=socket"
    with (
        VirtualBench(plant=lambda u: u) as bench,
        closing(smw_package.RsSmw(bench.addresses["generator"], options=options)) as smw,
        closing(fsw_package.RsFsw(bench.addresses["analyzer"], options=options)) as fsw,
    ):
        file = str(tmp_path / "a.wv")
        smw.arb_files.create_waveform_file_from_samples([*x.real], [*x.imag], file, 30.72e6, False)
        smw.arb_files.send_waveform_file_to_instrument(file, "/var/user/a.wv")
        smw.source.frequency.cw.set_value(2e9)
        smw.source.bb.arbitrary.waveform.set_select("/var/user/a.wv")
        smw.source.bb.arbitrary.trigger.set_sequence(smw_package.enums.DmTrigMode.AUTO)
        smw.source.bb.arbitrary.set_state(True)
        smw.source.iq.set_state(True)
        smw.source.power.set_power(-25)
        smw.output.state.set_value(True)
        assert smw.source.power.get_pep() == pytest.approx(-25 + papr_db(x), abs=0.01)
        assert bench.levels[-1].rms_dbm == pytest.approx(-25, abs=0.01)
        assert nmse_db(matched(bench.generator.wave().samples, x), x) < -70
        fsw.instrument.create.new.set(fsw_package.enums.ChannelType.IqAnalyzer, "IQ")
        fsw.initiate.continuous.set(False)
        fsw.sense.frequency.center.set(2e9)
        fsw.applications.iqAnalyzer.trace.iq.symbolRate.set(30.72e6)
        fsw.applications.iqAnalyzer.trace.iq.rlength.set(len(x))
        fsw.initiate.immediate()
        fsw.utilities.query_opc()
        i, q = np.reshape(fsw.trace.iq.data.memoryAll.get(), (2, -1))
    assert Level.of((i + 1j * q) * (1000 / 50) ** 0.5).rms_dbm == pytest.approx(-15, abs=0.01)
    assert nmse_db(*(abs(np.fft.fft(v / np.linalg.norm(v))) for v in (i + 1j * q, x))) < -40


PYARBTOOLS = """
import sys, numpy, pyarbtools
mxg = pyarbtools.instruments.VSG("127.0.0.1", port=int(sys.argv[1]))
mxg.configure(cf=2e9, amp=-25, fs=30.72e6)
mxg.play(mxg.download_wfm(numpy.load(sys.argv[2]), "a"))
"""


def test_a_keysight_engineers_client_plays(wanted, tmp_path):
    installed("pyarbtools"), installed("_tkinter")
    np.save(tmp_path / "x.npy", wanted.samples)
    with VirtualBench("keysight") as bench:
        port = bench.addresses["generator"].split("::")[2]
        # It is under the GPL, and so stays in a process of its own.
        subprocess.run([sys.executable, "-c", PYARBTOOLS, port, tmp_path / "x.npy"], check=True)
    x, wave = np.tile(wanted.samples, 2), bench.generator.wave()
    assert nmse_db(matched(wave.samples, x), x) < -70 and wave[1:] == (30.72e6, 2e9)
    assert bench.levels[-1].rms_dbm == pytest.approx(-25, abs=0.01) and not bench.generator.errors
