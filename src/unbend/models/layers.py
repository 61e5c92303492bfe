"""The tanh layers that the neural families share."""

from collections.abc import Mapping, Sequence

from unbend.graph.expression import Real, tanh
from unbend.models.structure import Weights


def tanh_layers(
    inputs: Mapping[str, Real],
    hidden: Sequence[int],
    w: Weights,
    letter: str = "h",
    steepness: float = 1,
) -> dict[str, Real]:
    """The last of the layers h = tanh(W inputs + bias), each neuron under its name.

    `steepness` scales the random start of the first layer.
    """
    layer = dict(inputs)
    for depth, width in enumerate(hidden, start=1):
        scale = steepness if depth == 1 else 1
        spread = scale * len(layer) ** -0.5
        layer = {
            name: tanh(
                sum(
                    (w.real(f"{name} <- {source}", 0, spread) * v for source, v in layer.items()),
                    w.real(f"{name} bias", 0, 0.5 * scale),
                )
            )
            for name in (f"{letter}{depth}[{j}]" for j in range(width))
        }
    return layer
