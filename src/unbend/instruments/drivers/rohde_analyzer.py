"""Rohde & Schwarz signal and spectrum analysers."""

import math

import numpy as np

from unbend.instruments.interfaces import Analyzer, Overload, require_close
from unbend.instruments.scpi import ScpiInstrument
from unbend.signals import Signal

_CHANNEL = "'Unbend'"
_OVERLOADS = 0b1101
"""RF overload, IF overload, and the input disconnected for its protection."""
_ROOT_MILLIWATTS = math.sqrt(1000 / 50)
"""For each volt: they are RMS volts into 50 ohms."""


class RohdeAnalyzer(ScpiInstrument, Analyzer):
    """R&S FSW and FSV, in an I/Q analyser channel of its own."""

    identity = r"Rohde ?& ?Schwarz, ?FS[WV]"

    def prepare_input(self) -> None:
        scpi, setup = self.scpi, self.setup
        scpi.set("*CLS")
        exists = _CHANNEL.strip("'") in scpi.text("INST:LIST?")
        scpi.set(f"INST:SEL {_CHANNEL}" if exists else f"INST:CRE:NEW IQ,{_CHANNEL}")
        scpi.set("INIT:CONT OFF", f"FREQ:CENT {setup.frequency:.15g}")
        if setup.reference_dbm is not None:
            scpi.set(f"DISP:WIND:TRAC:Y:RLEV {setup.reference_dbm:.2f}")
        scpi.set(f"TRAC:IQ:SRAT {setup.analyzer_rate:.15g}")
        scpi.set("FORM REAL,32", "TRAC:IQ:DATA:FORM IQP")
        self._rate = scpi.number("TRAC:IQ:SRAT?")

    def record(self, seconds: float) -> Signal:
        scpi, length = self.scpi, math.ceil(seconds * self._rate)
        scpi.set(f"TRAC:IQ:RLEN {length}")
        scpi.number("STAT:QUES:POW?")  # which clears what was latched before
        scpi.set("INIT:IMM")
        scpi.wait("recording")
        for register in ("STAT:QUES:POW?", "STAT:QUES:POW:COND?"):
            if int(scpi.number(register)) & _OVERLOADS:
                raise Overload(self.name)
        volts = scpi.floats("TRAC:IQ:DATA:MEM?")
        require_close(self.name, "a record length", len(volts) / 2, length)
        return Signal(_ROOT_MILLIWATTS * volts.view(np.complex64), self._rate)
