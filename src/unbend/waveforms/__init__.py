"""Test waveforms that are spectrally clean and seamless when looped."""

from unbend.waveforms.crest import reduce_crest
from unbend.waveforms.multicarrier import ofdm
from unbend.waveforms.new_radio import as_nr, nr
from unbend.waveforms.passband import from_passband, to_passband
from unbend.waveforms.pulses import pam
from unbend.waveforms.single_carrier import qam
from unbend.waveforms.tones import multitone
from unbend.waveforms.traffic import slotted
from unbend.waveforms.waveform import Waveform
from unbend.waveforms.wlan import wifi

__all__ = [
    "Waveform",
    "as_nr",
    "from_passband",
    "multitone",
    "nr",
    "ofdm",
    "pam",
    "qam",
    "reduce_crest",
    "slotted",
    "to_passband",
    "wifi",
]
