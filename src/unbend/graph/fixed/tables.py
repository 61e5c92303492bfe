"""The smooth functions in integers, as tables with linear interpolation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

from unbend.signals import Samples

Words = NDArray[np.int64]

FUNCTIONS: dict[str, Callable[[Samples], Samples]] = {
    "relu": lambda s: np.maximum(s, 0),
    "step": lambda s: (s > 0).astype(float),
    "sqrt": lambda s: np.sqrt(np.maximum(s, 0)),
    "reciprocal": lambda s: 1 / np.maximum(s, 1e-30),
    "tanh": np.tanh,
    "exp": lambda s: np.exp(np.minimum(s, 0)),
    "limit": lambda s: np.maximum(s, 1) ** -0.5,
}
HALF_POWERS = {"sqrt": 1, "reciprocal": -2, "limit": -1}
"""These functions are s ** (n / 2): four times the argument only shifts the result by n bits."""

WORST_ERROR = 2
"""In units of the result's last place, with every rounding included."""
LIMITER_GUARD = 5
"""`limit` stays this many units below 1 / sqrt(s), so rounding cannot undo the limiting."""

_GUARD_BITS = 2
_INTERPOLATION_ERROR = 0.75


@dataclass(frozen=True)
class Curve:
    """A function of an argument word.

    a = argument - origin,  of `width` bits
    e = the pairs of leading zeros in a, at most `pairs`
    m = (a << 2 e) >> dropped,  split into an index i and `fraction` low bits f
    t = nodes[i] + ((nodes[i + 1] - nodes[i]) * f >> fraction)
    result = t / 2 ** (shift + half_power * e) - guard,  rounded halves upwards, and saturated
    """

    nodes: tuple[int, ...]
    origin: int
    width: int
    fraction: int
    shift: int
    low: int
    high: int
    pairs: int = 0
    dropped: int = 0
    half_power: int = 0
    guard: int = 0

    @cached_property
    def thresholds(self) -> list[int]:
        """`e` counts those that `a` is below."""
        return [1 << (self.width - 2 * pair) for pair in range(1, self.pairs + 1)]


@dataclass(frozen=True, kw_only=True)
class LoadedCurve(Curve):
    """A curve whose nodes are the coefficients from `address` on."""

    address: int

    @property
    def segments(self) -> int:
        return 1 << self.width - self.fraction

    def loaded(self, words: Sequence[int]) -> Curve:
        return replace(self, nodes=tuple(words[self.address :][: self.segments + 1]))


@cache
def tabulate(
    op: str, argument: tuple[int, int, int], result: tuple[int, int, int], bits: int
) -> Curve:
    """The curve of `op` between two kinds of word, each as its exponent, lowest and highest."""
    (unit, first, last), (exponent, low, high) = argument, result
    if op not in HALF_POWERS:
        width, gain = (last - first).bit_length(), 2.0 ** (_GUARD_BITS - exponent)
        nodes = _nodes(lambda u: gain * FUNCTIONS[op]((first + u * 2**width) * 2.0**unit), 0)
        fraction = width - (len(nodes) - 1).bit_length() + 1
        return Curve(nodes, first, width, fraction, _GUARD_BITS, low, high)
    half_power, width = HALF_POWERS[op], last.bit_length()
    pairs = (width - max(first, 1).bit_length()) // 2
    shift, kept = _GUARD_BITS + max(-half_power * pairs, 0), min(width, bits + 5)
    gain = 2.0 ** (shift - exponent + (unit + width) * half_power / 2)
    nodes = _nodes(lambda u: gain * u ** (half_power / 2), 1 / 4)
    fraction = kept - (len(nodes) - 1).bit_length() + 1
    guard = LIMITER_GUARD * (op == "limit")
    return Curve(
        nodes, 0, width, fraction, shift, low, high, pairs, width - kept, half_power, guard
    )


def _nodes(function: Callable[[Samples], Samples], start: float) -> tuple[int, ...]:
    """The fewest equal segments over 0 to 1 that follow `function` from `start` on."""
    segments = 4
    while True:
        u = np.arange(start * segments, segments + 1) / segments
        ends = function(u)
        sag = function(u[1:] - 0.5 / segments) - (ends[:-1] + ends[1:]) / 2
        if np.abs(sag).max() / 2 <= _INTERPOLATION_ERROR * 2**_GUARD_BITS:
            break
        segments *= 2
    # Moving each chord halfway towards the curve halves its error.
    sag = np.pad(sag, 1, "edge")
    nodes = np.rint(ends + (sag[:-1] + sag[1:]) / 4).astype(np.int64)
    return (0,) * int(start * segments) + tuple(nodes.tolist())
