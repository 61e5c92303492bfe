"""The tanh layers that the neural families share."""

from collections.abc import Mapping, Sequence

from unbend.graph.expression import Real, tanh
from unbend.models.structure import Weights


def tanh_layers(
    inputs: Mapping[str, Real], hidden: Sequence[int], w: Weights, letter: str = "h"
) -> dict[str, Real]:
    """The last of the layers h = tanh(W inputs + bias), each neuron under its name."""
    layer = dict(inputs)
    for depth, width in enumerate(hidden, start=1):
        spread = len(layer) ** -0.5
        layer = {
            name: tanh(
                sum(
                    (w.real(f"{name} <- {source}", 0, spread) * v for source, v in layer.items()),
                    w.real(f"{name} bias", 0, 0.5),
                )
            )
            for name in (f"{letter}{depth}[{j}]" for j in range(width))
        }
    return layer
