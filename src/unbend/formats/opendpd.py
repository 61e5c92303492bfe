"""OpenDPD's data set folders: `spec.json` with six split CSV files or with a single one."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from unbend.errors import UnbendError
from unbend.formats.binary import Stretch
from unbend.formats.limits import naming, parsing
from unbend.formats.source import ROLES, Role, Source, chained, stated_rate
from unbend.formats.text import signals as text
from unbend.signals import Channel

_SPLITS = ("train", "val", "test")


def is_data_set(folder: Path) -> bool:
    return any((folder / name).is_file() for name in ("spec.json", "train_input.csv"))


def read(folder: Path) -> list[Source]:
    if not is_data_set(folder):
        raise UnbendError("this folder is no OpenDPD data set. Name the input and output files.")
    with naming("spec.json"):
        spec = Stretch.whole(folder / "spec.json").json() if (folder / "spec.json").exists() else {}
    if spec.get("dataset_format") == "single_csv":
        signals = _read_member(folder, str(spec.get("csv_filename", "data.csv")))
    else:
        signals = [_joined(folder, role) for role in ROLES]
    rate = stated_rate(spec["input_signal_fs"]) if "input_signal_fs" in spec else None
    return [replace(signal, sample_rate=rate, channel=_channel(spec)) for signal in signals]


def _read_member(folder: Path, name: str) -> list[Source]:
    if Path(name).is_absolute() or ".." in Path(name).parts or not (folder / name).is_file():
        raise UnbendError(f"the data set lacks its file {name!r:.80}. Copy the whole folder.")
    with naming(name):
        return text.read(folder / name)


def _joined(folder: Path, role: Role) -> Source:
    """The splits are consecutive stretches of one recording."""
    splits = [_read_member(folder, f"{split}_{role}.csv") for split in _SPLITS]
    if any(len(signals) != 1 or not signals[0].is_complex for signals in splits):
        raise UnbendError(f"each {role} file must hold the columns I and Q. Copy them again.")
    return replace(chained([split for (split,) in splits]), name=role, role=role, table=())


def _channel(spec: dict[str, Any]) -> Channel | None:
    if spec.get("bw_main_ch") is None:
        return None
    with naming("spec.json"), parsing("description of a channel"):
        return Channel(float(spec["bw_main_ch"]), round(float(spec.get("n_sub_ch") or 1)))
