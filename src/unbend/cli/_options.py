"""Options that several commands share."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter, Token

from unbend.errors import UnbendError

if TYPE_CHECKING:
    from unbend.signals import Channel

_PREFIXES = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9}


def _hertz(_: object, tokens: Sequence[Token]) -> float:
    text = tokens[0].value
    match = re.fullmatch(
        r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?) *([kmg]?)(?:hz|s/s|sps)?", text.lower()
    )
    if match is None:
        raise ValueError(f"{text!r} is no frequency. Write it as 983.04e6 or 983.04MHz.")
    return float(f"{float(match[1]) * _PREFIXES[match[2]]:.15g}")


Hertz = Annotated[float, Parameter(converter=_hertz)]
OptionalHertz = Annotated[float | None, Parameter(converter=_hertz)]
SampleRate = Annotated[
    OptionalHertz,
    Parameter(help="Sample rate where the files state none, as 983.04e6 or 983.04MHz."),
]
Bandwidth = Annotated[
    OptionalHertz,
    Parameter(help="Total width of all carriers. By default, read from the files or the spectrum."),
]
Carriers = Annotated[int, Parameter(help="Number of equally wide carriers within the bandwidth.")]
Seed = Annotated[int, Parameter(help="The same seed gives the same result.")]
Json = Annotated[bool, Parameter(negative=(), help="Print the figures as JSON.")]


def channel_from(bandwidth: float | None, carriers: int) -> "Channel | None":
    """The channel that `--bandwidth` and `--carriers` describe."""
    from unbend.signals import Channel

    if bandwidth is None and carriers != 1:
        raise UnbendError("--carriers needs --bandwidth, the total width of all carriers.")
    return None if bandwidth is None else Channel(bandwidth, carriers)


SampleType = Annotated[
    str | None,
    Parameter(help="Sample type of raw files: cf32 (the default), ci16, cu8, rf32, ci16_be, ..."),
]
