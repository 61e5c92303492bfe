"""Keysight's X-series vector signal generators."""

import numpy as np

from unbend.errors import UnbendError
from unbend.instruments.interfaces import Level, require_close
from unbend.instruments.scpi import ScpiGenerator
from unbend.measure.blocks import decibels, rms
from unbend.signals import Samples

_FILE = '"WFM1:UNBEND"'
_FULL_SCALE = 32767
_LEAST_RMS = 0.1
"""The lower end of the power search's working range."""


class KeysightGenerator(ScpiGenerator):
    """Keysight EXG and MXG.

    With levelling off, a power search sets the level by the RMS value in the waveform's header.
    """

    identity = r"(Keysight|Agilent) Technologies, ?N51(72B|82[AB])"
    shortest, granularity = 60, 2

    def prepare_output(self) -> None:
        scpi, frequency = self.scpi, self.setup.frequency
        scpi.set("*CLS")
        # These would come between the level that is set and that at the connector.
        scpi.set("POW:REF:STAT 0", "POW:OFFS 0", optional=True)
        scpi.set(f"FREQ {frequency:.15g}", "POW:ALC 0", "POW:ALC:SEAR:REF RMS", "POW:ALC:SEAR ON")
        require_close(self.name, "a frequency", scpi.number("FREQ?"), frequency)

    def load(self, samples: Samples, rms_dbm: float) -> Level:
        scpi, rate, size = self.scpi, self.setup.sample_rate, rms(samples)
        if size < _LEAST_RMS:
            raise UnbendError(
                f"{self.name} cannot level a drive whose peaks are over 20 dB above its mean. "
                "Shorten the signal's idle time."
            )
        words = np.rint(samples.view(float) * _FULL_SCALE).astype(">i2")
        scpi.set("OUTP:MOD 0", "RAD:ARB:STAT 0")
        scpi.upload(f"MMEM:DATA {_FILE},", words.tobytes())
        # Selecting a waveform takes the rate and the scaling from its header, so they follow.
        scpi.set(f"RAD:ARB:HEAD:RMS {_FILE},{size:.6f}", f"RAD:ARB:WAV {_FILE}")
        scpi.set(f"RAD:ARB:SCL:RATE {rate:.15g}", "RAD:ARB:RSC 70", f"POW {rms_dbm:.2f} dBm")
        scpi.set("RAD:ARB:STAT 1", "OUTP:MOD 1")
        scpi.wait("loading the drive")
        require_close(self.name, "a sample rate", scpi.number("RAD:ARB:SCL:RATE?"), rate)
        # It plays as much louder as the header understates the RMS value.
        declared = scpi.number(f"RAD:ARB:HEAD:RMS? {_FILE}")
        peak = scpi.number("POW?") - 2 * decibels(declared)
        return Level(peak + 2 * decibels(size), peak)
