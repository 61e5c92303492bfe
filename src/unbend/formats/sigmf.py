"""SigMF recordings: a `.sigmf-meta` and `.sigmf-data` pair, or an archive of such pairs."""

import hashlib
import json
import tarfile
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from unbend.errors import UnbendError
from unbend.formats import raw
from unbend.formats.archives import tar_members, zip_members
from unbend.formats.binary import SampleType, Stretch, interleaved
from unbend.formats.limits import parsing, truncated
from unbend.formats.plausibility import require_fit
from unbend.formats.source import Source, role_of, stated_rate
from unbend.formats.waveform import Waveform, Written

META, DATA = ".sigmf-meta", ".sigmf-data"
_MAX_HASHED_BYTES = 2**28  # Hashing more would hold up a stream for seconds.


def read(path: Path) -> list[Source]:
    def beside(name: str) -> Stretch | None:
        return Stretch.whole(path.parent / name) if (path.parent / name).is_file() else None

    return _recording(path.stem, beside)


def read_archive(path: Path) -> list[Source]:
    members = zip_members(path) if path.suffix.lower() == ".zip" else tar_members(path)
    by_path = {PurePosixPath(name): member for name, member in members.items()}
    metas = [meta for meta in by_path if meta.suffix == META and not meta.name.startswith("._")]
    if not metas:
        raise UnbendError(f"the archive has no {META} file, so it is no SigMF archive.")

    def signals(meta: PurePosixPath) -> list[Source]:
        channels = _recording(meta.stem, lambda name: by_path.get(meta.parent / name))
        if len(channels) == 1:
            return [replace(channels[0], name=meta.stem, role=role_of(meta.stem))]
        return [replace(channel, name=f"{meta.stem}:{channel.name}") for channel in channels]

    return [signal for meta in metas for signal in signals(meta)]


def files(path: Path) -> list[Path]:
    """The metadata and the data file of the recording that `path` is part of."""
    meta = path.with_suffix(META)
    described = Stretch.whole(meta).json() if meta.is_file() else {"global": {}}
    return [meta, path.parent / _dataset_name(path.stem, described)]


def _dataset_name(stem: str, meta: dict[str, Any]) -> str:
    with parsing("SigMF metadata"):
        name = meta["global"].get("core:dataset", stem + DATA)
        if Path(name).name != name or not name.isprintable():
            raise UnbendError(f"its core:dataset, {name!r:.80}, must be a file in the same folder.")
    return str(name)


def _recording(stem: str, find: Callable[[str], Stretch | None]) -> list[Source]:
    def needed(name: str) -> Stretch:
        if (found := find(name)) is None:
            raise UnbendError(f"{name} is missing. Keep both files of a recording in one folder.")
        return found

    meta = needed(stem + META).json()
    dataset = needed(_dataset_name(stem, meta))
    with parsing("SigMF metadata"):
        fields, captures = meta["global"], meta.get("captures") or [{}]
        stored = SampleType.named(fields["core:datatype"])
        channels = int(fields.get("core:num_channels", 1))
        header, *more_headers = (int(capture.get("core:header_bytes", 0)) for capture in captures)
        trailer = int(fields.get("core:trailing_bytes", 0))
        digest = str(fields.get("core:sha512") or "").lower()
        needed_samples = max(
            int(span.get("core:sample_start", 0)) + int(span.get("core:sample_count", 0))
            for span in [*captures, *(meta.get("annotations") or [])]
        ) - int(fields.get("core:offset", 0))
    if any(more_headers):
        raise UnbendError("its samples are interrupted by headers. Save them as one capture.")
    data = dataset.part(header, dataset.size - header - trailer)
    require_fit(data, stored)
    signals = interleaved(data, stored, channels)
    if signals[0].length < needed_samples:
        raise truncated(needed_samples, signals[0].length, "samples")
    if digest and _sha512(dataset) not in (None, digest):
        raise UnbendError("its data do not match its SHA-512: truncated or damaged. Copy it again.")
    rate = (
        None if fields.get("core:sample_rate") is None else stated_rate(fields["core:sample_rate"])
    )
    return [replace(signal, sample_rate=rate) for signal in signals]


def _sha512(data: Stretch) -> str | None:
    if data.size > _MAX_HASHED_BYTES:
        return None
    digest = hashlib.sha512()
    for start in range(0, data.size, 2**22):
        digest.update(data.read(np.uint8, start, min(start + 2**22, data.size)).data)
    return digest.hexdigest()


def write(path: Path, waveform: Waveform) -> Written:
    stored = SampleType.named(waveform.sample_type or "cf32")
    if stored.number.kind != "f" and stored.number.itemsize == 8:
        raise UnbendError("SigMF has no 64-bit integers. Use ci32 or cf64.")
    written, stored = raw.write_samples(path.with_suffix(DATA), waveform, stored, adapt=True)
    little = stored.number.itemsize > 1 and not str(stored).endswith("_be")
    fields = {
        "core:datatype": f"{stored}_le" if little else str(stored),
        "core:version": "1.2.0",
        "core:recorder": "Unbend",
        "core:sample_rate": waveform.sample_rate and float(waveform.sample_rate),
        "core:sha512": _sha512(Stretch.whole(path.with_suffix(DATA))),
    }
    meta = {
        "global": {key: value for key, value in fields.items() if value},
        "captures": [{"core:sample_start": 0}],
        "annotations": [],
    }
    path.with_suffix(META).write_text(json.dumps(meta, indent=2) + "\n", encoding="utf-8")
    return written


def write_archive(path: Path, waveform: Waveform) -> Written:
    with tempfile.TemporaryDirectory(dir=path.parent) as folder, tarfile.open(path, "w") as archive:
        written = write(Path(folder, path.name), waveform)
        for name in (path.stem + META, path.stem + DATA):
            member = tarfile.TarInfo(f"{path.stem}/{name}")
            member.size = Path(folder, name).stat().st_size
            with Path(folder, name).open("rb") as file:
                archive.addfile(member, file)
    return written
