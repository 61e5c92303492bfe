"""The way from the user's units into a network and back: receiver, scaling and limiters."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from unbend.captures import Receiver
from unbend.graph.expression import ZERO, Complex, Real, coefficient

SILENCERS, LIMITERS = "silencers", "limiters"
"""Tags in a model's program. A silencer is a coefficient and the signal whose resting value it
cancels. A limiter is the peak, the limiting factor, their product, and the lanes that it limits."""

# Float32 rounds a limited sample up by a few parts in 1e7.
_LIMITER_MARGIN = 1 - 2e-6


@dataclass(frozen=True)
class Scaling:
    """v = limit(receiver.undo(x) / input_limit),  y = output_scale * network(v),  |y| <= peak

    Args:
        input_limit: Input magnitudes are limited to this, the edge of what was learned.
        peak: A predistorter's highest output magnitude.
    """

    input_limit: float = 1.0
    output_scale: float = 1.0
    peak: float | None = None

    def full_scale(self, receiver: Receiver | None) -> float:
        """The input magnitude, in the user's units, at which the input limiter sets in."""
        if receiver is None:
            return self.input_limit
        return self.input_limit * abs(receiver.gain) + abs(receiver.dc)

    def inward(self, x: Complex, receiver: Receiver | None) -> Complex:
        if receiver is None:
            v = x * coefficient("input scale")
        else:
            from_i, from_q, offset = (
                Complex(coefficient(f"{name} I"), coefficient(f"{name} Q") if x.im else ZERO)
                for name in ("input I to", "input Q to", "input offset")
            )
            v = from_i * x.re + from_q * x.im + offset
        v = v.delay(0)
        return v * v.limiting

    def outward(self, y: Complex, limiters: list[Sequence[Real]]) -> Complex:
        """The output in the user's units. Its limiter, if any, is added to `limiters`."""
        if self.output_scale != self.peak:
            y = y * coefficient("output scale")
        if self.peak is None:
            return y
        y, peak = y.delay(0), coefficient("output peak")
        gain = y.limiting * peak
        if parts := [part for part in (y.re, y.im) if part]:
            limiters.append((peak, y.limiting, gain, *parts))
        return y * gain

    def input_values(
        self, receiver: Receiver | None, is_complex: bool, unit: float
    ) -> dict[str, float]:
        """The coefficients of `inward`, for an input that counts in multiples of `unit`."""
        if receiver is None:
            return {"input scale": 1 / self.input_limit * unit}
        step = self.full_scale(receiver)
        probe = np.array([0, step, 1j * step] if is_complex else [0, step, 0])
        offset, *moved = receiver.undo(probe) / self.input_limit
        from_i, from_q = ((value - offset) / step * unit for value in moved)
        return {
            f"input {name} {part}": float(number)
            for name, value in {"offset": offset, "I to": from_i, "Q to": from_q}.items()
            for part, number in (("I", value.real), ("Q", value.imag))
        }

    def output_values(self, unit: float) -> dict[str, float]:
        """The coefficients of `outward`, for an output that counts in multiples of `unit`."""
        if self.peak is None:
            return {"output scale": self.output_scale / unit}
        peak = self.peak * _LIMITER_MARGIN / unit
        return {"output scale": self.output_scale / self.peak, "output peak": peak}
