"""A fitted model, in its user's units."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from unbend.captures import Receiver
from unbend.errors import UnbendError
from unbend.files import PathLike
from unbend.graph.counting import Cost, count
from unbend.graph.expression import ZERO, Complex, Real, coefficient, limiter, source
from unbend.graph.program import Program, schedule
from unbend.graph.stream import Processor, Stream
from unbend.measure.blocks import rms
from unbend.models.equation import Equation, Role
from unbend.models.structure import Structure, Weights
from unbend.signals import Channel, Samples, Signal

# Float32 rounds a limited sample up by a few parts in 1e7.
_LIMITER_MARGIN = 1 - 2e-6
_TOO_LOUD_RMS, _TOO_LOUD_PEAK = 2.0, 2.5


@dataclass(frozen=True, eq=False)
class Model:
    """A structure with its values. Call it on samples in the units of the capture's files.

        v = limit(receiver.undo(x) / input_limit)
        y = output_scale * structure(v),  and a predistorter's |y| is limited to `peak`

    Args:
        coefficients: The learned values by name. Those of the structure that are absent are zero.
        input_limit: Input magnitudes are limited to this, the edge of what was learned.
        input_rms: The level of the input that it was learned for.
        input_spectrum_db: That input's spectrum in equal bins, from the lowest frequency up.
        peak: A predistorter's highest output magnitude.
        gain: The device's output for each unit of a predistorter's input.
        receiver: The receiver state that an equalizer undoes first.
        modulator: Whether a predistorter also cancels I/Q imbalance and carrier leakage.
    """

    structure: Structure
    coefficients: Mapping[str, float]
    role: Role
    is_complex: bool
    input_limit: float
    output_scale: float
    input_rms: float
    input_spectrum_db: tuple[float, ...] = (0.0,)
    sample_rate: float | None = None
    channel: Channel | None = None
    peak: float | None = None
    gain: float | None = None
    receiver: Receiver | None = None
    modulator: bool = False

    def __call__(self, x: ArrayLike | Signal, *, periodic: bool = False) -> Samples:
        """The output for `x`: as long as `x`, not delayed, in single precision.

        Beyond its ends `x` is taken as zero or, if `periodic`, as repeating.
        """
        if isinstance(x, Signal):
            self.check_rate(x.sample_rate)
            x = x.samples
        samples, level = self._processor.admit(x)
        self._check_level(samples, level)
        return self._processor.run(samples, periodic)

    def limited(self, x: Samples) -> Samples:
        """Like calling the model, but a level that it would refuse is limited."""
        return self._processor.run(self._processor.admit(x)[0])

    def with_values(self, structure: Structure, values: Mapping[str, float] | None) -> "Model":
        """The same scaling and limits around another structure. None sets every value to zero."""
        if values is None:
            values = dict.fromkeys(replace(self.equation, structure=structure).starts(), 0.0)
        return replace(self, structure=structure, coefficients=values)

    def stream(self) -> Stream:
        """A processor of one block after another. It limits what `model(x)` would refuse."""
        return Stream(self._processor)

    def save(self, path: PathLike) -> None:
        """Write the model file, whole or not at all."""
        from unbend.models.file import save

        save(self, path)

    @cached_property
    def cost(self) -> Cost:
        """Real coefficients, and the operations per sample with scaling and limiters included."""
        return count(self.program, len(self.coefficients))

    @property
    def equation(self) -> Equation:
        silent = self.role == "predistorter" and not self.modulator
        return Equation(self.structure, self.is_complex, silent, self.modulator)

    @cached_property
    def program(self) -> Program:
        """Everything from input to output. Its coefficients have their values in `values`."""
        y = self._unscaled
        rest = self.equation.rest(self.coefficients)
        if rest.re or rest.im:
            # Taking off the very float that silence gives leaves exactly zero.
            y = y.delay(0) + Complex(*self._channels("rest"))
        if self.peak is None:
            y = y * coefficient("output scale")
        else:
            if self.output_scale != self.peak:
                y = y * coefficient("output scale")
            y = limiter(y.delay(0), coefficient("output peak"))
        return schedule(self.equation.parts(y))

    @cached_property
    def values(self) -> dict[str, float]:
        """The learned coefficients, and the scaling around them."""
        values = {**self.coefficients, **self._input_values, "output scale": self.output_scale}
        if self.peak is not None:
            values["output scale"] /= self.peak
            values["output peak"] = self.peak * _LIMITER_MARGIN
        rest = self.equation.rest(self.coefficients)
        if rest.re or rest.im:
            unscaled = self._processor_of(self.equation.parts(self._unscaled), values)
            (resting,) = unscaled.run(np.zeros(1))
            values |= {"rest I": -float(resting.real), "rest Q": -float(resting.imag)}
        return values

    def attention(self, x: Samples) -> list[Samples]:
        """The weight of each expert at each sample of `x`. Empty in a family without experts."""
        weights = self.structure.attention(self._input, Weights(self.is_complex, self.coefficients))
        return [self._processor_of([weight], self.values).run(x) for weight in weights]

    def typical_input(self, length: int, seed: int = 0) -> Samples:
        """Gaussian noise with the spectrum and level of the input that was learned."""
        rng = np.random.default_rng(seed)
        bins = len(self.input_spectrum_db)
        frequency = np.fft.fftfreq(length) + 0.5 if self.is_complex else 2 * np.fft.rfftfreq(length)
        shape_db = np.interp(frequency, (np.arange(bins) + 0.5) / bins, self.input_spectrum_db)
        lines = 10 ** (shape_db / 20) * (rng.normal(size=(len(frequency), 2)) @ [1, 1j])
        noise = np.fft.ifft(lines) if self.is_complex else np.fft.irfft(lines, length)
        return noise * (self.input_rms / rms(noise))

    @cached_property
    def full_scale(self) -> float:
        """The input magnitude, in the user's units, at which the input limiter sets in."""
        if self.receiver is None:
            return self.input_limit
        return self.input_limit * abs(self.receiver.gain) + abs(self.receiver.dc)

    def check_rate(self, sample_rate: float | None) -> None:
        """Refuse a signal at another sample rate."""
        if sample_rate and self.sample_rate and abs(sample_rate / self.sample_rate - 1) > 1e-6:
            raise UnbendError(
                f"The signal's sample rate is {sample_rate / 1e6:.9g} MS/s, but the model's taps "
                f"were learned at {self.sample_rate / 1e6:.9g} MS/s. Resample the signal, or fit "
                "a model at its rate."
            )

    def _check_level(self, samples: Samples, level: float) -> None:
        if level > _TOO_LOUD_RMS * self.input_rms and (
            np.abs(samples).max() > _TOO_LOUD_PEAK * self.full_scale
        ):
            raise UnbendError(
                f"The signal's level is {20 * math.log10(level / self.input_rms):.0f} dB above the "
                f"level that the model learned (RMS {level:.4g} against {self.input_rms:.4g}). "
                "Scale it to the units of the capture."
            )

    def _channels(self, name: str) -> tuple[Real, Real]:
        return coefficient(f"{name} I"), coefficient(f"{name} Q") if self.is_complex else ZERO

    @cached_property
    def _input(self) -> Complex:
        x = source(self.is_complex)
        if self.receiver is None:
            return limiter((x * coefficient("input scale")).delay(0))
        from_i, from_q, offset = (
            Complex(*self._channels(f"input {part}")) for part in ("I to", "Q to", "offset")
        )
        return limiter((from_i * x.re + from_q * x.im + offset).delay(0))

    @cached_property
    def _input_values(self) -> dict[str, float]:
        if self.receiver is None:
            return {"input scale": 1 / self.input_limit}
        step = self.full_scale
        probe = np.array([0, step, 1j * step] if self.is_complex else [0, step, 0])
        offset, *moved = self.receiver.undo(probe) / self.input_limit
        columns = {"offset": offset, "I to": (moved[0] - offset) / step}
        columns["Q to"] = (moved[1] - offset) / step
        return {
            f"input {part} {channel}": float(number)
            for part, value in columns.items()
            for channel, number in (("I", value.real), ("Q", value.imag))
        }

    @cached_property
    def _unscaled(self) -> Complex:
        return self.equation.build(self._input, Weights(self.is_complex, self.coefficients))

    def _processor_of(self, signals: list[Real], values: Mapping[str, float]) -> Processor:
        return Processor(schedule(signals), values, self.is_complex, self.full_scale)

    @cached_property
    def _processor(self) -> Processor:
        return Processor(self.program, self.values, self.is_complex, self.full_scale)
