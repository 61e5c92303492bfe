"""Keysight's X-series signal analysers."""

import math

import numpy as np

from unbend.errors import UnbendError
from unbend.instruments.interfaces import Analyzer, Overload, require_close
from unbend.instruments.scpi import ScpiInstrument
from unbend.measure.blocks import rms
from unbend.signals import Signal

_OVERLOADS = 0b110000
"""Input overload, and over range."""
_MIXER_DBM = -10
_USABLE = 0.8
"""The I/Q analyser samples at its bandwidth divided by this."""


class KeysightAnalyzer(ScpiInstrument, Analyzer):
    """Keysight X-series, in the I/Q analyser mode."""

    identity = r"(Keysight|Agilent) Technologies, ?N90[0-4]\d[AB]"

    def prepare_input(self) -> None:
        scpi, setup = self.scpi, self.setup
        scpi.set("*CLS", "INST:SEL BASIC", "CONF:WAV:NDEF", "INIT:CONT 0")
        scpi.set(f"FREQ:CENT {setup.frequency:.15g}")
        scpi.set(f"WAV:DIF:BAND {_USABLE * setup.analyzer_rate:.15g}")
        if setup.reference_dbm is not None:
            # It steps by 2 dB, and the lowest steps leave the mixer unprotected.
            scpi.set(f"POW:RF:ATT {max(2 * math.ceil((setup.reference_dbm - _MIXER_DBM) / 2), 6)}")
        scpi.set("FORM REAL,32", "FORM:BORD SWAP")

    def record(self, seconds: float) -> Signal:
        scpi = self.scpi
        scpi.set(f"WAV:SWE:TIME {seconds:.9g}", "INIT:WAV")
        scpi.wait("recording")
        if int(scpi.number("STAT:QUES:INT:COND?")) & _OVERLOADS:
            raise Overload(self.name)
        # Its own figures settle the rate, and whether the volts are peak or RMS.
        figures = scpi.floats("FETC:WAV1?").tolist()
        if len(figures) < 4 or not figures[0] > 0:
            raise UnbendError(f"{self.name} states no sample time. Check its mode and trigger.")
        (interval, dbm, _, length), volts = figures[:4], scpi.floats("FETC:WAV0?")
        require_close(self.name, "a record length", len(volts) / 2, length)
        samples, rate = volts.view(np.complex64), self.setup.analyzer_rate
        # The sample time came in single precision.
        rate = rate if math.isclose(rate * interval, 1, rel_tol=2e-7) else 1 / interval
        return Signal(samples * (10 ** (dbm / 20) / (rms(samples) or 1)), rate)
