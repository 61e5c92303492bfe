"""Rohde & Schwarz vector signal generators."""

import tempfile
from pathlib import Path

from unbend.errors import UnbendError
from unbend.formats import write_signal
from unbend.instruments.interfaces import Level, require_close
from unbend.instruments.scpi import ScpiGenerator
from unbend.signals import Samples, Signal

_FILE = "'/var/user/unbend.wv'"


class RohdeGenerator(ScpiGenerator):
    """R&S SMW, SMBV and SGT.

    The level is that of the RMS value in the file's header. Only the first path is used.
    """

    identity = r"Rohde ?& ?Schwarz, ?(SMW|SMBV|SGT)"
    output, shortest = "OUTP1", 512

    def prepare_output(self) -> None:
        scpi, frequency = self.scpi, self.setup.frequency
        scpi.set("*CLS")
        scpi.set("SOUR1:IQ:DPD:STAT 0", "SOUR1:FREQ:OFFS 0", optional=True)
        # Levelling from the table does not react to the drive's envelope.
        scpi.set(f"SOUR1:FREQ {frequency:.15g}", "SOUR1:POW:ALC OFFT")
        require_close(self.name, "a frequency", scpi.number("SOUR1:FREQ?"), frequency)

    def load(self, samples: Samples, rms_dbm: float) -> Level:
        scpi, rate = self.scpi, self.setup.sample_rate
        with tempfile.TemporaryDirectory() as folder:
            content = write_signal(
                Path(folder, "drive.wv"), Signal(samples, rate)
            ).path.read_bytes()
        scpi.set("SOUR1:BB:ARB:STAT 0")
        scpi.upload(f"MMEM:DATA {_FILE},", content)
        # The level comes first: the last one, under this file's peaks, may be out of range.
        scpi.set(f"SOUR1:POW:POW {rms_dbm:.2f}", f"SOUR1:BB:ARB:WAV:SEL {_FILE}")
        scpi.set("SOUR1:BB:ARB:SEQ AUTO", "SOUR1:BB:ARB:STAT 1", "SOUR1:IQ:STAT 1")
        scpi.wait("loading the drive")
        require_close(self.name, "a sample rate", scpi.number("SOUR1:BB:ARB:CLOC?"), rate)
        require_close(self.name, "a length", scpi.number("SOUR1:BB:ARB:WAV:POIN?"), len(samples))
        # POW:POW is at the connector. The other two include the user's offset.
        level = scpi.number("SOUR1:POW:POW?")
        peak = level + scpi.number("SOUR1:POW:PEP?") - scpi.number("SOUR1:POW?")
        if peak > (limit := scpi.number("SOUR1:POW:LIM?")):
            raise UnbendError(
                f"{self.name} is limited to {limit:g} dBm, and the drive peaks at {peak:.1f} dBm. "
                "Lower the level, or raise that limit on the generator."
            )
        return Level(level, peak)
