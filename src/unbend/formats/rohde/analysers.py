"""I/Q files of Rohde & Schwarz analysers: `.iq.tar`, `.iqw`, and channels in CSV and MATLAB."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np
from defusedxml import ElementTree

from unbend.errors import UnbendError
from unbend.formats.archives import tar_members
from unbend.formats.binary import SampleType, Stretch, interleaved
from unbend.formats.limits import parsing, truncated
from unbend.formats.plausibility import require_fit
from unbend.formats.source import Source, grouped, paired, role_of, stated_rate


def read_tar(path: Path) -> list[Source]:
    """An XML description and a binary file, in a tar archive."""
    members = {PurePosixPath(name).name: member for name, member in tar_members(path).items()}
    names = [name for name in members if name.lower().endswith(".xml") and name[:2] != "._"]
    if not names:
        raise UnbendError("the archive has no XML description, so it is no .iq.tar file.")
    with parsing("iq.tar description"):
        root = ElementTree.fromstring(members[names[0]].header())
        fields = {"NumberOfChannels": "1", "ScalingFactor": "1"}
        fields |= {field.tag: field.text.strip() for field in root if field.text}
        form, rate = fields["Format"].lower(), stated_rate(fields["Clock"])
        length, channels = int(fields["Samples"]), int(fields["NumberOfChannels"])
        scale, data_name = float(fields["ScalingFactor"]), fields["DataFilename"]
        stored = replace(SampleType.named(fields["DataType"]), is_complex=form != "real")
        labels = [label.text or "" for label in root.iterfind(".//ChannelNames/*")]
    if form not in ("complex", "real", "polar"):
        raise UnbendError(f"its format is {form!r:.40}, not complex, real or polar.")
    if data_name not in members:
        raise UnbendError(f"it is truncated or lacks {data_name!r:.80}. Copy or save it again.")
    data, size = members[data_name], length * channels * stored.size
    require_fit(data, stored)
    signals = interleaved(data.part(0, size), stored, channels, 1 if form == "polar" else scale)
    if form == "polar":
        signals = [_from_polar(signal, scale) for signal in signals]
    if len({*labels}) == len(labels) == channels:
        signals = grouped({label: [s] for label, s in zip(labels, signals, strict=True)})
    return [replace(signal, sample_rate=rate) for signal in signals]


def read_iqw(path: Path) -> list[Source]:
    """Float32 with no header: all I and then all Q, or I and Q in turn."""
    data, stored = Stretch.whole(path), SampleType.named("cf32")
    require_fit(data, stored)
    (in_turn,), half = interleaved(data, stored), data.size // 2
    i, q = (interleaved(data.part(at, half), SampleType.named("rf32"))[0] for at in (0, half))
    return [replace(in_turn, in_blocks=paired("1", i, q))]


def described(
    signals: Sequence[Source], texts: Mapping[str, str], numbers: Mapping[str, float]
) -> list[Source]:
    """Apply `Format` and each channel's `ChN_` fields to the signals, which are in their order."""
    channels = []
    for number, signal in enumerate(signals, 1):
        promised = numbers.get(f"Ch{number}_Samples", 0)
        if signal.length < promised < np.inf:
            raise truncated(int(promised), signal.length, "samples")
        if signal.is_complex and texts.get("Format", "").lower() == "polar":
            signal = _from_polar(signal)
        label = texts.get(f"Ch{number}_ChannelName", "")
        name = signal.name if signal.name == f"Ch{number}_Data" else f"Ch{number}"
        channels.append(replace(signal, name=name, alias=label, role=role_of(label)))
    return channels


def _from_polar(signal: Source, scale: float = 1.0) -> Source:
    """The signal whose magnitude and phase in radians were read as I and Q."""
    return signal.mapped(lambda stored: scale * stored.real * np.exp(1j * stored.imag))
