"""Writing a signal in the format that a path's suffix names, whole or not at all."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from pkgutil import resolve_name

import numpy as np

from unbend.errors import UnbendError, require_positive
from unbend.files import PathLike, replacing
from unbend.formats.binary import SampleType
from unbend.formats.source import as_floats
from unbend.signals import Samples, Signal, as_samples

_SIGMF_PAIR = (".sigmf-meta", ".sigmf-data")
_WRITERS = {
    ".npy": "npy:write",
    ".npz": "npy:write_archive",
    ".mat": "matlab.signals:write",
    ".wv": "rohde.wv:write",
    ".sigmf": "sigmf:write_archive",
    **dict.fromkeys(_SIGMF_PAIR, "sigmf:write"),
    **dict.fromkeys((".csv", ".tsv", ".txt"), "text.signals:write"),
    **dict.fromkeys(("", ".bin", ".raw", ".iq", ".dat"), "raw:write"),
}
PLAYED = (".wv", ".wfm", ".csv", ".mat", ".npy", ".sigmf", ".cf32")
"""Formats for which a signal to play is written as its input was, with no further settings."""
_BLOCK = 2**20


@dataclass(frozen=True)
class Written:
    """What a file now holds."""

    path: Path
    notes: tuple[str, ...] = ()  # What its user must know, such as a change of level.
    scale: float = 1.0  # The file reads back as the signal times this.


@dataclass(frozen=True)
class Waveform:
    """Blocks of samples that can be gone through more than once, and `write_blocks`' options."""

    blocks: Callable[[], Iterable[Samples]]
    length: int
    sample_rate: float | None
    sample_type: str | None
    reference_rms: float | None
    markers: bytes
    channels: int = 1  # Whose samples take turns.

    def __iter__(self) -> Iterator[Samples]:
        count, dtype = 0, None
        for block in self.blocks():
            if len(samples := as_floats(as_samples(block))):
                dtype = dtype or samples.dtype
                if (samples.dtype.kind == "c") != (dtype.kind == "c"):
                    raise UnbendError("Some blocks are real and some complex. Pass one kind.")
                count += len(samples)
                yield samples.astype(dtype, copy=False)
        if count != self.length:
            raise UnbendError(f"The blocks hold {count:,} samples, not the {self.length:,} stated.")

    @cached_property
    def levels(self) -> tuple[float, float]:
        """The peak and the RMS of the envelope. Finding them takes one pass over the blocks."""
        peak = root_energy = 0.0
        for envelope in (np.abs(block).astype(np.float64) for block in self):
            if (top := float(envelope.max())) > 0:
                peak, envelope = max(peak, top), envelope / top
                root_energy = math.hypot(root_energy, top * math.sqrt(envelope @ envelope))
        return peak, root_energy / math.sqrt(self.length)

    def rate_note(self) -> tuple[str, ...]:
        """The reminder for a format that has no place for the sample rate."""
        megahertz = f"{(self.sample_rate or 0) / 1e6:.12g} MHz"
        return (f"This format stores no sample rate. It is {megahertz}.",) * bool(self.sample_rate)


def write_signal(
    path: PathLike,
    signal: Signal,
    *,
    sample_type: str | None = None,
    reference_rms: float | None = None,
) -> Written:
    """Write a signal. The result's notes state any change of level.

    Args:
        path: Its suffix names the format.
        signal: The samples and their rate.
        sample_type: For raw and SigMF files, such as `ci16`.
        reference_rms: RMS of the signal that this one replaces. The notes on a `.wv` file then
            say how far to change the generator's level.
    """
    if not isinstance(signal, Signal):
        raise UnbendError("Pass the samples as unbend.Signal(samples, sample_rate).")
    blocks = partial(np.split, signal.samples, range(_BLOCK, len(signal.samples), _BLOCK))
    write = partial(write_blocks, sample_type=sample_type, reference_rms=reference_rms)
    return write(path, blocks, len(signal.samples), signal.sample_rate)


def write_blocks(
    path: PathLike,
    blocks: Callable[[], Iterable[Samples]],
    length: int,
    sample_rate: float | None,
    *,
    sample_type: str | None = None,
    reference_rms: float | None = None,
    markers: bytes = b"",
) -> Written:
    """Like `write_signal`, for `length` samples that need not fit in memory.

    `blocks` is called twice for integer formats, which must know the peak before they begin.
    `markers` are those of a `Source` of the same length.
    """
    writer = _writer(target := Path(path))
    if length < 1:
        raise UnbendError(f"There are no samples to write to {target}.")
    if sample_rate is not None:
        require_positive(sample_rate, "The sample rate")
    if sample_type and not writer.startswith(("raw", "sigmf")):
        raise UnbendError(f"{target.suffix} files have a sample type of their own. Leave it out.")
    waveform = Waveform(blocks, int(length), sample_rate, sample_type, reference_rms, markers)
    lost = ("This format stores no markers.",) if markers and "wv" not in writer else ()
    with replacing(target) as scratch:
        written = resolve_name(f"{__package__}.{writer}")(scratch, waveform)
    return Written(target, written.notes + lost, written.scale)


def target_files(path: PathLike) -> list[Path]:
    """The files that writing to `path` replaces. A format that cannot be written is refused."""
    is_pair = _writer(target := Path(path)) == "sigmf:write"
    return [target.with_suffix(suffix) for suffix in _SIGMF_PAIR] if is_pair else [target]


def _writer(target: Path) -> str:
    writer = "raw:write" if SampleType.of_file(target) else _WRITERS.get(target.suffix.lower())
    if writer is None or target.is_dir():
        raise UnbendError(
            f"Cannot write {target}. Name a file that ends in .csv, .npy, .npz, .mat, .sigmf, "
            ".sigmf-meta, .wv or .wfm, or in a raw sample type such as .cf32 or .ci16."
        )
    return writer
