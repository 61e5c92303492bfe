"""The figures by which a signal is judged. In dB, lower is better throughout."""

from unbend.measure.band import estimate_channel, occupied_bandwidth
from unbend.measure.decisions import ErrorRates, error_rates
from unbend.measure.demodulation import Demodulated, demodulate
from unbend.measure.emission import Emissions, emissions
from unbend.measure.envelope import Ccdf, ccdf, papr_db, power_db
from unbend.measure.error import evm_percent, nmse_db
from unbend.measure.eye_diagram import Eye, eye
from unbend.measure.leakage import Aclr, aclr
from unbend.measure.masks import Mask, Segment
from unbend.measure.power import Compression, compression
from unbend.measure.spec import Spec
from unbend.measure.tones import Intermodulation, find_tones, intermodulation
from unbend.measure.transfer import TransferCurve, transfer_curve
from unbend.measure.welch import Spectrum, spectrum

__all__ = [
    "Aclr",
    "Ccdf",
    "Compression",
    "Demodulated",
    "Emissions",
    "ErrorRates",
    "Eye",
    "Intermodulation",
    "Mask",
    "Segment",
    "Spec",
    "Spectrum",
    "TransferCurve",
    "aclr",
    "ccdf",
    "compression",
    "demodulate",
    "emissions",
    "error_rates",
    "estimate_channel",
    "evm_percent",
    "eye",
    "find_tones",
    "intermodulation",
    "nmse_db",
    "occupied_bandwidth",
    "papr_db",
    "power_db",
    "spectrum",
    "transfer_curve",
]
