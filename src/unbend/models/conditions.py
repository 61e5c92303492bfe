"""What a model was learned for."""

from dataclasses import dataclass, replace

import numpy as np

from unbend.errors import UnbendError
from unbend.measure.blocks import BLOCK, peak, rms
from unbend.measure.radio import RadioBand
from unbend.measure.welch import FEWEST, spectrum
from unbend.options import Role
from unbend.signals import Channel, Samples


@dataclass(frozen=True)
class Conditions:
    """Where a model sits, and the signal that it expects there.

    Args:
        gain: The device's output for each unit of a predistorter's input.
        input_rms: The input's level.
        input_spectrum_db: Its spectrum in equal bins, from the lowest frequency up.
    """

    role: Role
    sample_rate: float | None = None
    channel: Channel | None = None
    gain: float | None = None
    input_rms: float = 1.0
    input_spectrum_db: tuple[float, ...] = (0.0,)

    def with_input(self, x: Samples) -> "Conditions":
        """These conditions with the level and the spectrum of the loudest stretch of `x`."""
        loudest = max(np.array_split(x, 1 + len(x) // BLOCK), key=lambda s: s[::8].var())
        density = np.ones(1)
        if len(loudest) >= FEWEST and loudest.any():
            density = spectrum(loudest / peak(loudest), segment=min(128, len(loudest))).density
        shape_db = np.round(10 * np.log10(density / density.max() + 1e-12), 1)
        return replace(self, input_rms=rms(loudest), input_spectrum_db=tuple(shape_db.tolist()))

    def noise(self, length: int, is_complex: bool, seed: int) -> Samples:
        """Gaussian noise with the input's spectrum and level."""
        rng, bins = np.random.default_rng(seed), len(self.input_spectrum_db)
        frequency = np.fft.fftfreq(length) + 0.5 if is_complex else 2 * np.fft.rfftfreq(length)
        shape_db = np.interp(frequency, (np.arange(bins) + 0.5) / bins, self.input_spectrum_db)
        lines = 10 ** (shape_db / 20) * (rng.normal(size=(len(frequency), 2)) @ [1, 1j])
        noise = np.fft.ifft(lines) if is_complex else np.fft.irfft(lines, length)
        return noise * (self.input_rms / rms(noise))

    def radio_band(self, is_complex: bool) -> RadioBand | None:
        return RadioBand.of(self.channel, self.sample_rate, is_complex)

    def check_rate(self, sample_rate: float | None) -> None:
        """Refuse a signal at another sample rate."""
        if sample_rate and self.sample_rate and abs(sample_rate / self.sample_rate - 1) > 1e-6:
            raise UnbendError(
                f"The signal's sample rate is {sample_rate / 1e6:.9g} MS/s, but the model's taps "
                f"were learned at {self.sample_rate / 1e6:.9g} MS/s. Resample the signal, or fit "
                "a model at its rate."
            )
