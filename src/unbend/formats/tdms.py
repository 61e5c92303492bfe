"""NI TDMS files: LabVIEW's channels, and the waveforms of NI's RF instruments."""

from pathlib import Path
from typing import Any

from unbend.errors import UnbendError
from unbend.formats.columns import signals_of
from unbend.formats.limits import MAX_ENTRIES, parsing, require_at_most
from unbend.formats.rates import with_rates
from unbend.formats.source import Source, as_complex, as_floats, grouped
from unbend.signals import Samples

try:
    from nptdms import TdmsFile
except ImportError as error:
    raise UnbendError("reading TDMS needs npTDMS. Install Unbend's extra `tdms`.") from error


def read(path: Path) -> list[Source]:
    with parsing("TDMS file"), path.open("rb") as raw, TdmsFile.open(raw) as file:
        if file.file_status.incomplete_final_segment:
            raise UnbendError("the file is truncated: its last segment is cut off. Save it again.")
        channels = {g: [c for c in g.channels() if c.dtype.kind in "iufc"] for g in file.groups()}
        require_at_most(sum(map(len, channels.values())), MAX_ENTRIES, "channels")
        groups = {
            g.name: signals_of([_source(path, c, file.properties | g.properties) for c in found])
            for g, found in channels.items()
            if any(map(len, found))
        }
    return grouped(groups) if len(groups) != 1 else next(iter(groups.values()))


def _source(path: Path, channel: Any, inherited: dict[str, Any]) -> Source:
    stated = inherited | channel.properties
    step = 2 if str(stated.get("NI_RF_WaveformType")).startswith("InterleavedIQ") else 1

    def fetch(start: int, stop: int) -> Samples:
        with parsing("TDMS file"), path.open("rb") as raw, TdmsFile.open(raw) as file:
            stored = file[channel.group_name][channel.name]
            values = as_floats(stored.read_data(step * start, step * (stop - start)))
        return values if step == 1 else as_complex(values[::2], values[1::2])

    is_complex = step == 2 or channel.dtype.kind == "c"
    # LabVIEW writes an increment of 1 for samples that have no timing.
    settings = {k: v for k, v in stated.items() if isinstance(v, int | float) and v != 1}
    return with_rates([Source(channel.name, len(channel) // step, is_complex, fetch)], settings)[0]
