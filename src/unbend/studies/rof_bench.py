"""The radio-over-fiber paper's system: OFDM, a laser's curve, a noisy photodiode, a compensator."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.optimize import brentq

from unbend.errors import UnbendError
from unbend.learning.fitting import fit
from unbend.learning.result import Result
from unbend.measure import Demodulated, demodulate
from unbend.models.ann import ANN
from unbend.plants import Laser, LightCurrent, Link, Photodiode, self_heating_curve
from unbend.plants.link import CARRIER
from unbend.plants.plant import require_between
from unbend.signals import Capture, Samples
from unbend.waveforms import Waveform, ofdm
from unbend.waveforms.multicarrier import FILL
from unbend.waveforms.passband import require_carrier
from unbend.waveforms.waveform import generator

SAMPLE_RATE = 25.6e9
CHANNEL_WIDTH = 200e6
SUBCARRIERS, QAM_ORDER = 64, 16
_DEEPEST = 1.0


@dataclass(frozen=True)
class Setup:
    """What the paper leaves open.

    Args:
        bias: In A. By default a third of the way from the threshold to the highest power.
        depth: The current's RMS swing, as a part of the bias above threshold. By default it is
            calibrated to the paper's uncompensated EVM.
        floor_percent: The EVM that the noise alone causes.
        channels: Radio channels side by side around the carrier.
    """

    curve: LightCurrent = field(default_factory=self_heating_curve)
    bias: float | None = None
    depth: float | None = None
    floor_percent: float = 0.5
    carrier: float = CARRIER
    channels: int = 1
    seed: int = 0
    training_length: int = 1 << 17
    scoring_length: int = 1 << 19

    def __post_init__(self) -> None:
        require_between(self.floor_percent, 0, 20, "The EVM floor", "%")
        require_between(self.channels, 1, 16, "The number of channels")
        require_carrier(self.carrier, SAMPLE_RATE, self.channels * CHANNEL_WIDTH)

    def bias_at(self, part: float) -> float:
        """The current `part` of the way up the rising part of the curve."""
        low = max(self.curve.threshold, float(self.curve.current[0]))
        return low + part * (self.curve.rollover - low)


@dataclass(frozen=True, eq=False)
class Burst:
    """OFDM symbols as a real drive of RMS 1, with white noise of RMS 1 for their reception."""

    waveform: Waveform
    drive: Samples
    noise: Samples

    @classmethod
    def draw(cls, setup: Setup, length: int, rng: np.random.Generator) -> "Burst":
        waveform = ofdm(
            length,
            SAMPLE_RATE,
            setup.channels * CHANNEL_WIDTH,
            order=QAM_ORDER,
            subcarriers=SUBCARRIERS,
            carriers=setup.channels,
            seed=int(rng.integers(2**62)),
        ).at_carrier(setup.carrier)
        return cls(waveform, waveform.samples / waveform.samples.std(), rng.standard_normal(length))

    def demodulate(self, samples: Samples) -> Demodulated:
        return demodulate(samples, self.waveform, equalize=False)


@dataclass(frozen=True, eq=False)
class Compensated:
    """A compensator, and its output for the symbols that it never saw."""

    fit: Result
    seconds: float
    output: Samples
    symbols: Demodulated


@dataclass(frozen=True, eq=False)
class Bench:
    """One laser at one drive and noise level. `noise` is the photocurrent's RMS noise, in A."""

    setup: Setup
    training: Burst
    scoring: Burst
    laser: Laser
    noise: float = 0.0

    @classmethod
    def build(cls, setup: Setup, evm_percent: float) -> "Bench":
        """The bench at the set-up's depth or, without one, at an uncompensated `evm_percent`."""
        rng = generator(setup.seed)
        bias = setup.bias_at(1 / 3) if setup.bias is None else setup.bias
        laser = Laser(setup.curve, bias, _DEEPEST if setup.depth is None else setup.depth)
        bursts = (Burst.draw(setup, n, rng) for n in (setup.training_length, setup.scoring_length))
        bench = cls(setup, next(bursts), next(bursts), laser)
        if setup.depth is None:
            return bench.calibrated(evm_percent)
        return bench.with_floor(setup.floor_percent)

    def calibrated(self, evm_percent: float) -> "Bench":
        """At the depth where the EVM without a compensator is `evm_percent`."""

        def at(depth: float) -> Bench:
            return self.with_laser(depth=depth).with_floor(self.setup.floor_percent)

        def excess(depth: float) -> float:
            return at(depth).uncompensated.evm_percent - evm_percent

        try:
            return at(brentq(excess, 0.01, self.deepest, xtol=1e-4))
        except ValueError as error:
            raise UnbendError(
                f"No drive within this curve gives an EVM of {evm_percent:g} % above a floor of "
                f"{self.setup.floor_percent:g} %. Lower the bias or the floor, or set the depth."
            ) from error

    @property
    def deepest(self) -> float:
        """The depth at which the drive's peak reaches the end of what the curve tells."""
        curve, bias = self.laser.curve, self.laser.operating_current
        peak = max(self.training.drive.max(), self.scoring.drive.max())
        return min(_DEEPEST, (curve.highest_current - bias) / (peak * (bias - curve.threshold)))

    def with_laser(self, **changes: float) -> "Bench":
        """With another bias or depth, and the same noise."""
        return replace(self, laser=replace(self.laser, **changes))  # type: ignore[arg-type]

    def with_floor(self, floor_percent: float) -> "Bench":
        """With white noise that alone would cause this EVM at the present drive."""
        signal = np.mean(self._photocurrent(self.scoring) * self.scoring.drive)
        occupied = FILL * CHANNEL_WIDTH * self.setup.channels / (SAMPLE_RATE / 2)
        return replace(self, noise=float(abs(signal) * floor_percent / 100 / np.sqrt(occupied)))

    @cached_property
    def capture(self) -> Capture:
        """What the compensator learns from."""
        received = self._photocurrent(self.training) + self.noise * self.training.noise
        return Capture(self.training.drive, received, SAMPLE_RATE, self.training.waveform.channel)

    @cached_property
    def received(self) -> Samples:
        """The photocurrent of fresh symbols, with fresh noise."""
        return self._photocurrent(self.scoring) + self.noise * self.scoring.noise

    @cached_property
    def uncompensated(self) -> Demodulated:
        return self.scoring.demodulate(self.received)

    def trial(self, hidden: Sequence[int] = (3,), *, in_band: bool = True) -> Compensated:
        """Train a compensator with these hidden layers, and score it.

        The paper's method is the one without `in_band`: it counts the error at all frequencies.
        """
        capture, began = self.capture, time.perf_counter()
        result = fit(
            capture,
            ANN(hidden),
            role="equalizer",
            align=False,
            blind=False,
            in_band=in_band,
            seed=self.setup.seed,
        )
        seconds = time.perf_counter() - began
        output = result.model(self.received)
        return Compensated(result, seconds, output, self.scoring.demodulate(output))

    def _photocurrent(self, burst: Burst) -> Samples:
        # The sample rate holds the harmonics already, and the compensator needs them.
        link = Link(self.laser, photodiode=Photodiode(bandwidth=None), noisy=False, oversampling=1)
        return link.plant(SAMPLE_RATE)(burst.drive)
