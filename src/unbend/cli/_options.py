"""Options that several commands share."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter, Token

from unbend.errors import UnbendError
from unbend.options import frequency_from

if TYPE_CHECKING:
    from unbend.models.model import Model
    from unbend.signals import Capture, Channel


def _hertz(_: object, tokens: Sequence[Token]) -> float:
    return frequency_from(tokens[0].value)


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
CarrierFrequency = Annotated[
    OptionalHertz,
    Parameter(help="Centre of the bandwidth, for a real passband signal. By default as the width."),
]
Carriers = Annotated[
    str,
    Parameter(
        help="Number of equally wide carriers within the bandwidth, or each carrier's width and "
        "centre, as 20MHz@-30MHz,10MHz@25MHz."
    ),
]
Frequency = Annotated[OptionalHertz, Parameter(help="The instruments' carrier, as 3.5GHz.")]
Seed = Annotated[int, Parameter(help="The same seed gives the same result.")]
Json = Annotated[bool, Parameter(negative=(), help="Print the figures as JSON.")]


def channel_from(
    bandwidth: float | None, carriers: str, centre: float | None, stated: "Channel | None" = None
) -> "Channel | None":
    """The channel that the options describe, with what they leave open as a file `stated` it."""
    from dataclasses import replace

    from unbend.signals import Channel

    if not carriers.lstrip("+-").isdecimal():
        try:
            pairs = [part.split("@") for part in carriers.split(",")]
            each = [(frequency_from(centre), frequency_from(width)) for width, centre in pairs]
        except ValueError as error:
            raise UnbendError(
                "--carriers takes a number, or each carrier's width and centre, as "
                "20MHz@-30MHz,10MHz@25MHz."
            ) from error
        if bandwidth is not None:
            raise UnbendError("These --carriers have widths of their own. Leave --bandwidth out.")
        return Channel.of((offset + (centre or 0), width) for offset, width in each)
    if bandwidth is None and int(carriers) != 1:
        raise UnbendError("--carriers needs --bandwidth, the total width of all carriers.")
    if bandwidth is not None:
        return Channel(bandwidth, int(carriers), centre or (stated.centre if stated else 0.0))
    if centre and stated is None:
        raise UnbendError("--carrier-frequency needs --bandwidth, the total width of all carriers.")
    return replace(stated, centre=centre) if centre and stated else stated


SampleType = Annotated[
    str | None,
    Parameter(help="Sample type of raw files: cf32 (the default), ci16, cu8, rf32, ci16_be, ..."),
]
Family = Annotated[str, Parameter(help="auto, or a family such as gmp, agmpnn or ann.")]
Like = Annotated[
    Path | None, Parameter(help="A model file whose structure to refit, in place of a search.")
]
Flat = Parameter(name="*")
"""Makes each field of a dataclass in `unbend.options` a flag."""


def choice_from(model: str, like: Path | None) -> "str | Model":
    """What `--model` and `--like` ask for."""
    import unbend

    if like is not None and model != "auto":
        raise UnbendError("--like takes the family from its file. Leave --model out.")
    return model if like is None else unbend.load(like)


OutputRate = Annotated[
    OptionalHertz,
    Parameter(help="The output's sample rate, where it differs and its file states none."),
]


def capture_from(
    input: str,
    output: str | None,
    sample_rate: float | None,
    output_rate: float | None,
    bandwidth: float | None,
    carriers: str,
    centre: float | None,
    sample_type: str | None,
) -> "Capture":
    """The capture in one or two files, with what the options add to it."""
    from dataclasses import replace

    from unbend.formats import read_capture

    capture = read_capture(input, output, sample_rate, sample_type=sample_type)
    if capture.sample_rate is None and (
        "@" in carriers or (bandwidth, output_rate) != (None, None)
    ):
        raise UnbendError(f"{input} states no sample rate. Give --sample-rate as well.")
    return replace(
        capture,
        channel=channel_from(bandwidth, carriers, centre, capture.channel),
        output_rate=capture.output_rate if output_rate is None else output_rate,
    )


Names = tuple[str, str | None]
Ports = Annotated[
    Literal["bands", "array"] | None,
    Parameter(help="The files hold a signal for each band or antenna, which are taken in turn."),
]


def captures_from(
    paths: Sequence[str], ports: str | None, *settings: Any
) -> "dict[Names, Capture]":
    """Each capture under the names of its input and its output, read by `capture_from`."""
    from unbend.formats import capture_names, members

    sample_type = settings[-1]
    if not ports and len(paths) <= 2 and all(members(p, sample_type) == [p] for p in paths):
        names = paths[0], paths[1] if paths[1:] else None
        try:  # as one capture first, which spares parsing a large table twice
            return {names: capture_from(*names, *settings)}
        except UnbendError:
            if len(capture_names(paths, sample_type)) < 2:
                raise
    every = capture_names(paths, sample_type, channels=bool(ports))
    if twice := [names[0] for names in every if every.count(names) > 1]:
        raise UnbendError(f"The capture of {twice[0]} is given twice. Give each once.")
    return {names: capture_from(*names, *settings) for names in every}


@contextmanager
def numbering(captures: "dict[Names, Capture]", ports: str | None) -> Iterator[None]:
    """Adds the files of the captures that a refusal names by number."""
    try:
        yield
    except UnbendError as error:
        noun, files = "Port" if ports else "Capture", dict(enumerate(captures, 1))
        named = map(int, dict.fromkeys(re.findall(rf"{noun} (\d+)", str(error), re.IGNORECASE)))
        lines = (
            f"{noun} {n} is {titled(files[n])}." for n in named if n in files and len(files) > 1
        )
        raise UnbendError(" ".join([str(error), *lines])) from error


def numbered(report: Path | None, number: int, count: int) -> Path | None:
    """Where one of `count` reports goes."""
    return report.with_stem(f"{report.stem}-{number}") if report and count > 1 else report


def titled(names: Iterable[str | None]) -> str:
    """The files' own names."""
    return " and ".join(Path(name).name for name in names if name)
