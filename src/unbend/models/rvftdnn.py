"""The real-valued focused time-delay neural network."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from unbend.graph.expression import Complex, total
from unbend.models.layers import tanh_layers
from unbend.models.structure import SearchSpace, Structure, Taps, Weights, lags, layers


@dataclass(frozen=True)
class RVFTDNN(Structure):
    """A dense network on the delayed I and Q samples: the attention paper's baseline.

        h1 = tanh(W1 [I[n-l], Q[n-l] for each l] + b1),  h2 = tanh(W2 h1 + b2),  ...
        [I, Q] of y[n] = W h + b

    Args:
        taps: The lags l: a count, or a list with negative lags for look-ahead.
        hidden: The width of each hidden layer.
    """

    family = "rvftdnn"
    taps: Taps = 7
    hidden: Sequence[int] = (16, 16)

    def __post_init__(self) -> None:
        self._set(taps=lags(self.taps), hidden=layers(self.hidden))

    def build(self, x: Complex, w: Weights) -> Complex:
        parts = {"I": x.re, "Q": x.im} if w.is_complex else {"x": x.re}
        inputs = {f"{n}[{lag}]": parts[n].delay(lag) for lag in lags(self.taps) for n in parts}
        # Gentle neurons on one or two inputs are all alike, and training stalls on them.
        last = tanh_layers(inputs, self.hidden, w, steepness=1 + 3 / len(inputs))
        return total(w.complex(f"y <- {name}") * h for name, h in last.items()) + w.complex(
            "y bias"
        )

    @classmethod
    def candidates(cls, space: SearchSpace) -> Iterator[Self]:
        for taps, depth in ((1, 1), (3, 1), (7, 1), (4, 2), (7, 2)):
            chosen = space.best_lags(taps)
            widths = range(1, 9 + 4 * taps)
            yield from space.largest(cls(chosen, (width,) * depth) for width in widths)
