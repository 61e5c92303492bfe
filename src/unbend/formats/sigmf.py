"""SigMF recordings: a `.sigmf-meta` and `.sigmf-data` pair, an archive or a collection of them."""

import hashlib
import json
import tarfile
import tempfile
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from unbend.errors import UnbendError
from unbend.formats import raw
from unbend.formats.archives import tar_members, zip_members
from unbend.formats.binary import SampleType, Stretch, interleaved
from unbend.formats.limits import MAX_ENTRIES, parsing, require_at_most
from unbend.formats.plausibility import require_fit
from unbend.formats.source import Source, chained, grouped, stated_rate
from unbend.formats.writing import Waveform, Written

META, DATA, COLLECTION = ".sigmf-meta", ".sigmf-data", ".sigmf-collection"
_MAX_HASHED_BYTES = 2**28  # Hashing more would hold up a stream for seconds.
_Runs = list[tuple[str, list[Stretch]]]


def read(path: Path) -> list[Source]:
    def beside(name: str) -> Stretch | None:
        return Stretch.whole(path.parent / name) if (path.parent / name).is_file() else None

    recordings = {stem: _recording(stem, beside) for stem in _stems(path)}
    return grouped(recordings) if path.suffix.lower() == COLLECTION else recordings[path.stem]


def read_archive(path: Path) -> list[Source]:
    members = zip_members(path) if path.suffix.lower() == ".zip" else tar_members(path)
    folders: dict[str, dict[str, Stretch]] = {}
    for name, member in members.items():
        folders.setdefault(name.rpartition("/")[0], {})[name.rpartition("/")[2]] = member
    metas = [(n, f) for f in folders.values() for n in f if n.endswith(META) and n[:2] != "._"]
    if not metas:
        raise UnbendError(f"the archive has no {META} file, so it is no SigMF archive.")
    return grouped({Path(n).stem: _recording(Path(n).stem, folder.get) for n, folder in metas})


def files(path: Path) -> list[Path]:
    """`path`, and the metadata and data files of the recordings that it stands for."""
    found = [path]
    for meta in (path.with_name(stem + META) for stem in _stems(path)):
        described = Stretch.whole(meta).json() if meta.is_file() else {"global": {}}
        found += [meta, path.parent / _dataset_name(meta.stem, described)]
    return [*dict.fromkeys(found)]


def _stems(path: Path) -> list[str]:
    if path.suffix.lower() != COLLECTION:
        return [path.stem]
    with parsing("SigMF collection"):
        _refuse_extensions(fields := Stretch.whole(path).json()["collection"])
        names = [s["name"] if isinstance(s, dict) else s[0] for s in fields["core:streams"]]
        require_at_most(len(names), MAX_ENTRIES, "recordings")
        return [path.with_name(name).name.removesuffix(META) for name in names]


def _refuse_extensions(fields: dict[str, Any]) -> None:
    for extension in fields.get("core:extensions") or []:
        if isinstance(extension, dict) and extension.get("optional") is False:
            cause = f"it requires the SigMF extension {extension['name']!r:.60}, which is not read"
            raise UnbendError(f'{cause}. If that leaves the samples alone, set "optional" to true.')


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
    dataset, records = needed(_dataset_name(stem, meta)), {}
    with parsing("SigMF metadata"):
        _refuse_extensions(fields := meta["global"])
        stored = SampleType.named(fields["core:datatype"])
        channels, rate = int(fields.get("core:num_channels", 1)), fields.get("core:sample_rate")
        rate = None if rate is None else stated_rate(rate)
        data = dataset.part(0, dataset.size - int(fields.get("core:trailing_bytes", 0)))
        for number, (alias, run) in enumerate(_runs(meta, data, stored.size * channels, rate), 1):
            require_fit(run[0], stored)
            split = zip(*(interleaved(piece, stored, channels) for piece in run), strict=True)
            signals = [replace(chained(pieces), sample_rate=rate, alias=alias) for pieces in split]
            records[str(number)] = signals
    digest = str(fields.get("core:sha512") or "").lower()
    if digest and _sha512(dataset) not in (None, digest):
        raise UnbendError("its data do not match its SHA-512: truncated or damaged. Copy it again.")
    return grouped(records) if len(records) != 1 else records["1"]


def _runs(meta: dict[str, Any], data: Stretch, frame: int, rate: float | None) -> _Runs:
    """The runs of segments with no gap or retuning, and what parts each from the one before."""
    captures, offset = meta.get("captures") or [{}], int(meta["global"].get("core:offset", 0))
    require_at_most(len(captures), MAX_ENTRIES, "segments")
    starts = [int(capture.get("core:sample_start", offset)) for capture in captures]
    stops = [*starts[1:], offset + data.size]
    runs, at, done, before = _Runs(), 0, offset, dict[str, float]()
    for capture, start, stop in zip(captures, starts, stops, strict=True):
        if (at := at + int(capture.get("core:header_bytes", 0))) >= data.size:
            break  # The specification says to ignore segments past the data.
        now = {"a gap": float(capture.get("core:global_index", start)) - start}
        if "core:frequency" in capture:
            now["retuning"] = float(capture["core:frequency"])
        if rate and "core:datetime" in capture:
            date = datetime.fromisoformat(capture["core:datetime"])
            now["a pause"] = date.timestamp() - start / rate
        # Dates may be given in whole seconds.
        causes = [k for k, v in now.items() if abs(v - before.get(k, v)) > (k == "a pause")]
        if causes or not runs:
            runs.append((f"after {causes[0]}" if causes else "", []))
        size = min((stop - done) * frame, data.size - at)
        runs[-1][1].append(data.part(at, size))
        at, done, before = at + size, stop, before | now
    return runs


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
        "core:num_channels": waveform.channels > 1 and waveform.channels,
        "core:sha512": _sha512(Stretch.whole(path.with_suffix(DATA))),
    }
    stated = {key: value for key, value in fields.items() if value}
    meta = {"global": stated, "captures": [{"core:sample_start": 0}], "annotations": []}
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
