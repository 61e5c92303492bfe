"""Rohde & Schwarz `.iq.tar`: an XML description and a binary file, in a tar archive."""

from dataclasses import replace
from pathlib import Path, PurePosixPath

from defusedxml import ElementTree

from unbend.errors import UnbendError
from unbend.formats.archives import tar_members
from unbend.formats.binary import SampleType, interleaved
from unbend.formats.limits import parsing
from unbend.formats.plausibility import require_fit
from unbend.formats.rohde.channels import from_polar
from unbend.formats.source import Source, role_of, stated_rate


def read(path: Path) -> list[Source]:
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
        signals = [from_polar(signal, scale) for signal in signals]
    if len(labels) == channels:
        signals = [
            replace(signal, name=label, role=role_of(label))
            for signal, label in zip(signals, labels, strict=True)
        ]
    return [replace(signal, sample_rate=rate) for signal in signals]
