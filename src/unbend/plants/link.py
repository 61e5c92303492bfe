"""A radio-over-fiber link, from the radio signal at the central unit to the one at the antenna."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from unbend.errors import UnbendError, require_positive
from unbend.plants.optics import Fiber, Photodiode
from unbend.plants.plant import Plant, from_db, plant_input, require_between, simulated, white_noise
from unbend.plants.transmitters import Laser, Transmitter
from unbend.signals import Samples
from unbend.waveforms.passband import require_carrier
from unbend.waveforms.waveform import generator

CARRIER = 2.2e9
_SAMPLES_PER_CYCLE = 24
_BLOCK, _SHORTEST_BLOCK = 2**21, 1024
_MOST_STEPS = 2**31


@dataclass(frozen=True)
class Link:
    """Transmitter, fiber, AC-coupled photodiode and, optionally, an amplifier at the remote unit.

    Args:
        rin_db: The laser's relative intensity noise, in dB/Hz.
        noisy: False turns off shot, thermal and intensity noise.
        amplifier: A plant behind the photodiode, which `full_scale` drives to 1.
        oversampling: A real drive is simulated at this multiple of its rate or more, so that
            harmonics are filtered out instead of aliased.
    """

    transmitter: Transmitter = field(default_factory=Laser)
    fiber: Fiber = field(default_factory=Fiber)
    photodiode: Photodiode = field(default_factory=Photodiode)
    rin_db: float = -155.0
    noisy: bool = True
    amplifier: Plant | None = None
    oversampling: int = 4

    def __post_init__(self) -> None:
        require_between(self.rin_db, -400, -60, "The intensity noise", "dB/Hz")
        if not (isinstance(self.oversampling, int) and self.oversampling >= 1):
            raise UnbendError(f"The oversampling must be 1, 2, 3, ..., not {self.oversampling!r}.")

    @property
    def full_scale(self) -> float:
        """Half the photocurrent's swing as the drive goes slowly from -1 to 1, in A."""
        swing = np.ptp(self.transmitter.power(np.linspace(-1, 1, 65)))
        return float(swing / 2 * self.fiber.transmission * self.photodiode.responsivity)

    @property
    def received_power(self) -> float:
        """The light that reaches the photodiode while there is no drive, in W."""
        return float(self.transmitter.power(np.zeros(1))[0]) * self.fiber.transmission

    def plant(
        self,
        sample_rate: float | None,
        carrier: float | None = None,
        *,
        drive_db: float = 0.0,
        noise_db: float | None = None,
        seed: int = 0,
    ) -> Plant:
        """The link as a function from a looped drive of peak 1 to the photocurrent in A.

        Args:
            sample_rate: In Hz.
            carrier: In Hz. A complex drive is the envelope around it, by default 2.2 GHz. A real
                drive is the radio signal itself, and a remote amplifier gets only the band from
                half to one and a half times the carrier, where one is given.
            drive_db: A gain before the transmitter.
            noise_db: Further white noise, as for `amplifier`, with `full_scale` as the peak.
            seed: Of the noise, which is fresh on each call.
        """
        if sample_rate is None:
            raise UnbendError("A link needs the sample rate. Give it, as in --sample-rate 100MHz.")
        require_positive(sample_rate, "The sample rate")
        if carrier is not None:
            require_positive(carrier, "The carrier")
        drive, rng = from_db(drive_db, "The drive level"), generator(seed)

        def plant(samples: ArrayLike) -> Samples:
            x = plant_input(samples)
            y = self._photocurrent(x * np.float64(drive), sample_rate, carrier, rng)
            if noise_db is not None:
                y += self.full_scale * white_noise(y, noise_db, rng)
            return (self.amplifier(y / self.full_scale) if self.amplifier else y).astype(x.dtype)

        return simulated(plant)

    def _photocurrent(
        self, x: Samples, rate: float, carrier: float | None, rng: Generator
    ) -> Samples:
        if not np.iscomplexobj(x):
            if carrier is not None:
                require_carrier(carrier, rate)
            factor = max(self.oversampling, math.ceil(self.transmitter.least_rate / rate))
            y = _in_blocks(lambda v: self._passband(v, rate, carrier, factor, rng), x, factor)
            return y - y.mean()
        centre = carrier or CARRIER
        if centre <= rate / 2:
            raise UnbendError(
                f"An envelope sampled at {rate / 1e6:g} MS/s reaches below 0 Hz around a carrier "
                f"of {centre / 1e6:g} MHz. Choose a carrier above half the sample rate."
            )
        cycles = centre / rate
        if not self.transmitter.least_rate:
            # Such a transmitter cannot tell how fast the carrier is. So its harmonics are packed
            # just far enough apart, and only the fiber and photodiode see their true frequencies.
            cycles = min(cycles, 1.5)
        factor = math.ceil(max(_SAMPLES_PER_CYCLE * cycles, self.transmitter.least_rate / rate))
        return _in_blocks(lambda v: self._baseband(v, rate, centre, cycles, factor, rng), x, factor)

    def _passband(
        self, x: Samples, rate: float, carrier: float | None, factor: int, rng: Generator
    ) -> Samples:
        size = x.size * factor
        spectrum = np.fft.rfft(x, norm="forward")
        if size > x.size and x.size % 2 == 0:
            spectrum[-1] /= 2  # The Nyquist bin splits into a positive and a negative one.
        offset = np.fft.fftfreq(size, 1 / (rate * factor))
        spectrum = self._transmit(spectrum, offset, rate * factor, rng)[: spectrum.size]
        frequency = np.fft.rfftfreq(x.size, 1 / rate)
        spectrum *= self.photodiode.response(frequency)
        if self.amplifier and carrier:
            spectrum *= np.abs(frequency - carrier) < carrier / 2
        return np.fft.irfft(spectrum, x.size, norm="forward")

    def _baseband(
        self, x: Samples, rate: float, carrier: float, cycles: float, factor: int, rng: Generator
    ) -> Samples:
        """Put the envelope on a carrier of `cycles` per sample, and take it off again."""
        from scipy.fft import next_fast_len

        resolution, centre = rate / x.size, math.ceil(cycles * x.size - 1e-6)
        size = next_fast_len(factor * x.size, real=True)
        bins = np.fft.fftfreq(size, 1 / size)
        offset = bins * resolution + np.round(bins / centre) * (carrier - centre * resolution)
        band = centre + np.fft.ifftshift(np.arange(x.size) - x.size // 2)
        spectrum = np.zeros(band.max() + 1, complex)
        spectrum[band] = np.fft.fft(x, norm="forward") / 2
        spectrum = 2 * self._transmit(spectrum, offset, size * resolution, rng)[band]
        spectrum *= self.photodiode.response(carrier + (band - centre) * resolution)
        return np.fft.ifft(spectrum, norm="forward")

    def _transmit(self, spectrum: Samples, offset: Samples, rate: float, rng: Generator) -> Samples:
        """From the one-sided spectrum of the drive to that of the photocurrent.

        `offset` holds the distance of each bin of the optical spectrum from its centre, in Hz.
        """
        light = self.transmitter.emit(np.fft.irfft(spectrum, offset.size, norm="forward"), rate)
        if self.fiber.length_km or self.fiber.attenuator_db:
            response = self.fiber.response(offset, self.transmitter.wavelength)
            light = np.fft.ifft(np.fft.fft(light) * response)
        current = self.photodiode.responsivity * np.abs(light) ** 2
        if self.noisy:
            density = self.photodiode.noise_density(current) + 10 ** (self.rin_db / 10) * current**2
            current += np.sqrt(density * rate / 2) * rng.standard_normal(current.size)
        return np.fft.rfft(current, norm="forward")


def _in_blocks(looped: Plant, x: Samples, factor: int) -> Samples:
    """`looped(x)` in bounded memory, where each sample takes `factor` simulated ones."""
    block = 1 << int(math.log2(max(_BLOCK / factor, _SHORTEST_BLOCK)))
    if min(block, x.size) * factor > 8 * _BLOCK:
        raise UnbendError(
            f"Each sample would take {factor:,.0f} steps of the simulation. "
            "Raise the sample rate, or use a transmitter without memory."
        )
    if x.size * factor > _MOST_STEPS:
        raise UnbendError(
            f"A drive of {x.size:,} samples is too long for this link at this sample rate. "
            f"Use at most {_MOST_STEPS // factor:,}."
        )
    if x.size <= block:
        return looped(x)
    # A block fades in and out within its margins, so that it too is a smooth loop.
    margin, index = block // 16, np.arange(block)
    fade = np.sin(np.pi / 2 * np.minimum(np.minimum(index, block - index) * 2 / margin, 1)) ** 2
    pieces = [
        looped(fade * x[(start - margin + index) % x.size])[margin:-margin]
        for start in range(0, x.size, block - 2 * margin)
    ]
    return np.concatenate(pieces)[: x.size]
