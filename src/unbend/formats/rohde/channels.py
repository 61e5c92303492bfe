"""The channel descriptions that Rohde & Schwarz puts in its CSV and MATLAB exports."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from unbend.formats.limits import truncated
from unbend.formats.source import Source, role_of
from unbend.signals import Samples


def from_polar(signal: Source, scale: float = 1.0) -> Source:
    """The signal whose magnitude and phase in radians were read as I and Q."""

    def fetch(start: int, stop: int) -> Samples:
        stored = signal.fetch(start, stop)
        return scale * stored.real * np.exp(1j * stored.imag)

    return replace(signal, fetch=fetch)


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
            signal = from_polar(signal)
        label = texts.get(f"Ch{number}_ChannelName", "")
        name = signal.name if signal.name == f"Ch{number}_Data" else f"Ch{number}"
        channels.append(replace(signal, name=name, alias=label, role=role_of(label)))
    return channels
