"""Test waveforms that are spectrally clean and seamless when looped."""

from unbend.waveforms.multicarrier import nr, ofdm
from unbend.waveforms.passband import from_passband, to_passband
from unbend.waveforms.waveform import Waveform

__all__ = ["Waveform", "from_passband", "nr", "ofdm", "to_passband"]
