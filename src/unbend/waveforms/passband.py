"""Between complex baseband and a real waveform at a carrier frequency."""

import numpy as np
from numpy.typing import ArrayLike

from unbend.errors import UnbendError, require_positive
from unbend.signals import Samples, as_samples


def require_carrier(carrier: float, sample_rate: float, bandwidth: float = 0.0) -> None:
    """Refuse a band around `carrier` that real samples at `sample_rate` cannot hold."""
    require_positive(carrier, "The carrier frequency")
    require_positive(sample_rate, "The sample rate")
    top = carrier + bandwidth / 2
    if top >= sample_rate / 2:
        verb = "is at or" if carrier >= sample_rate / 2 else "puts the edge of its band"
        raise UnbendError(
            f"The carrier at {carrier / 1e6:g} MHz {verb} above half the sample rate "
            f"({sample_rate / 2e6:g} MHz). Sample faster than {2 * top / 1e6:g} MS/s, "
            "or lower the carrier."
        )
    if carrier <= bandwidth / 2:
        raise UnbendError(
            f"The carrier at {carrier / 1e6:g} MHz is below half the bandwidth, so the band "
            f"would fold over at 0 Hz. Raise it above {bandwidth / 2e6:g} MHz."
        )


def to_passband(baseband: ArrayLike, sample_rate: float, carrier: float) -> Samples:
    """Return Re(x exp(j 2 pi f t)): real samples at the same rate, whose envelope is |x|."""
    x = as_samples(baseband)
    return (x * _oscillator(x.size, sample_rate, carrier)).real.copy()


def from_passband(passband: ArrayLike, sample_rate: float, carrier: float) -> Samples:
    """Undo `to_passband`: shift the analytic signal down by the carrier. DC is dropped."""
    x = as_samples(passband)
    if np.iscomplexobj(x) or x.size == 0:
        raise UnbendError("A passband waveform is real and not empty. Pass its real samples.")
    positive = 2 * np.fft.rfft(x)[: (x.size + 1) // 2]
    positive[0] = 0
    return np.fft.ifft(positive, x.size) * _oscillator(x.size, sample_rate, carrier).conj()


def _oscillator(length: int, sample_rate: float, carrier: float) -> Samples:
    require_carrier(carrier, sample_rate)
    return np.exp(2j * np.pi * carrier / sample_rate * np.arange(length))
