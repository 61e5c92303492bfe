"""Crest-factor reduction (CFR) by peak cancellation, ahead of a predistorter."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from unbend.errors import UnbendError
from unbend.graph.counting import Cost, count
from unbend.graph.expression import ZERO, Complex, coefficient, constant, sources, total
from unbend.graph.ports import Port
from unbend.graph.program import Program, schedule
from unbend.graph.stream import Processor
from unbend.measure.blocks import limited, peak
from unbend.signals import Channel, Samples

MOST_TAPS, MOST_STAGES = 512, 8
"""Taps count from the pulse's centre to one end."""
_NEAR_ENOUGH = 1.2
"""A pulse is long enough once its weighted error is within this factor of an endless one's."""
_HEADROOM = 1.4
"""Another signal of the same kind and power may peak 3 dB above the one at hand."""
_LINES = 1 << 14


@dataclass(frozen=True)
class Cfr:
    """In each stage  x <- x - step * pulse (*) excess(x),  with the excess over `threshold`.

    Args:
        threshold: A magnitude, in the input's units.
        pulse: Its real and imaginary part from the centre on. The other half is the conjugate.
        steps: For each stage, the gain that makes up for what the pulse filters out.
        full_scale: The highest input magnitude that integer words must hold.
    """

    threshold: float
    pulse: tuple[tuple[float, float], ...]
    steps: tuple[float, ...]
    full_scale: float

    def __post_init__(self) -> None:
        sizes = 0 < len(self.pulse) <= MOST_TAPS and 0 < len(self.steps) <= MOST_STAGES
        if not (sizes and 1e-20 <= self.threshold <= self.full_scale <= 1e3 * self.threshold):
            raise UnbendError(
                f"Crest-factor reduction takes up to {MOST_TAPS} taps and {MOST_STAGES} stages, "
                "and a threshold within 60 dB below its full scale."
            )
        if not all(abs(v) <= 1e3 for v in (*self.steps, *np.ravel(self.pulse))):
            raise UnbendError("The pulse or a step of crest-factor reduction is out of range.")

    @classmethod
    def fitted(
        cls, x: Samples, threshold: float, pulse: tuple[tuple[float, float], ...], stages: int
    ) -> Self:
        """With the steps that bring the peaks of the loop `x` nearest to the threshold."""
        one, steps = cls(threshold, pulse, (1.0,), _HEADROOM * max(peak(x), threshold)), [1.0]
        for _ in range(stages):
            excess, filtered = x - limited(x, threshold), x - one(x)
            # Where no peak is left to learn from, a stage takes the step of the one before.
            kept = np.vdot(excess, filtered).real
            learns = peak(x) > 1.001 * threshold and kept > 0
            steps.append(float(np.vdot(excess, excess).real / kept) if learns else steps[-1])
            x = x - steps[-1] * filtered
        return replace(one, steps=tuple(steps[1:]))

    def build(self, x: Complex) -> Complex:
        """The reduced signal, in units of the threshold."""
        v = (x * coefficient("cfr scale")).delay(0)
        for stage in range(len(self.steps)):
            step = coefficient(f"cfr step {stage}")
            cut = (v * (step * v.limiting - step)).delay(0)
            parts = [v, cut * constant(self.pulse[0][0])]
            for lag, (re, im) in enumerate(self.pulse[1:], start=1):
                # The two halves of the pulse share their multiplies.
                late, early = cut.delay(lag), cut.delay(-lag)
                parts.append((late + early) * (constant(re) if re else ZERO))
                turned = Complex(early.im - late.im, late.re - early.re)
                parts.append(turned * (constant(im) if im and x.im else ZERO))
            v = total(parts).delay(0)
        return v

    def values(self, unit: float = 1.0) -> dict[str, float]:
        """The coefficients of `build`, for an input that counts in multiples of `unit`."""
        steps = {f"cfr step {stage}": step for stage, step in enumerate(self.steps)}
        return {"cfr scale": unit / self.threshold, **steps}

    def __call__(self, x: Samples) -> Samples:
        """One period of the loop `x`, reduced, in its own units. Each row is one port's."""
        processor = Processor(self._program(np.iscomplexobj(x)), self.values(), self.full_scale)
        return self.threshold * np.apply_along_axis(processor.run, -1, x, periodic=True)

    def cost(self, is_complex: bool) -> tuple[Cost, int]:
        """The arithmetic per sample, and the samples of look-ahead."""
        program = self._program(is_complex)
        return count(program, 0), program.latency

    def _program(self, is_complex: bool) -> Program:
        ports = (Port("x", is_complex),)
        y = self.build(*sources(ports))
        return schedule(ports, {"y": y if is_complex else y.re})


def pulse_for(
    channel: Channel, sample_rate: float, is_complex: bool, rejection_db: float
) -> tuple[tuple[float, float], ...]:
    """The short pulse of height 1 that adds the least error.

    Error outside the carriers counts `rejection_db` more than within them, and more again by the
    number of carriers, since ACLR refers to one.
    """
    from scipy.linalg import solve_toeplitz

    frequency = np.fft.fftfreq(_LINES, 1 / sample_rate)
    inside = channel.beyond(frequency, is_complex) <= 0
    widths = [carrier.width for carrier in channel.each]
    weight = np.where(inside, 1, 10 ** (rejection_db / 10) * sum(widths) / min(widths))
    correlation = np.fft.ifft(weight)
    for taps in np.unique(np.geomspace(1, MOST_TAPS, 48).round().astype(int)).tolist():
        size = 2 * taps - 1
        half = solve_toeplitz(correlation[:size], np.eye(1, size, taps - 1)[0])[taps - 1 :]
        if half[0].real * _NEAR_ENOUGH >= np.mean(1 / weight):
            break
    # Rounding leaves the pulse of a symmetric channel real, which halves its cost.
    return tuple((tap.real, tap.imag) for tap in (np.round(half / half[0], 5) + 0.0).tolist())
