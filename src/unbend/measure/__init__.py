"""The figures by which a signal is judged. In dB, lower is better throughout."""

from unbend.measure.band import estimate_channel, occupied_bandwidth
from unbend.measure.demodulation import Demodulated, demodulate
from unbend.measure.envelope import Ccdf, ccdf, papr_db, power_db
from unbend.measure.error import evm_percent, nmse_db
from unbend.measure.leakage import Aclr, aclr
from unbend.measure.transfer import TransferCurve, transfer_curve
from unbend.measure.welch import Spectrum, spectrum

__all__ = [
    "Aclr",
    "Ccdf",
    "Demodulated",
    "Spectrum",
    "TransferCurve",
    "aclr",
    "ccdf",
    "demodulate",
    "estimate_channel",
    "evm_percent",
    "nmse_db",
    "occupied_bandwidth",
    "papr_db",
    "power_db",
    "spectrum",
    "transfer_curve",
]
