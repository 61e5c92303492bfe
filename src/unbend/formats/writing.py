"""Writing a signal in the format that a path's suffix names, whole or not at all."""

import importlib
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from unbend.errors import UnbendError
from unbend.files import PathLike, replacing
from unbend.formats import raw
from unbend.formats.text import signals as text
from unbend.formats.waveform import Waveform, Written
from unbend.signals import Samples, Signal, require_positive

_SIGMF_PAIR = (".sigmf-meta", ".sigmf-data")
_WRITERS = {
    ".npy": "npy.write",
    ".npz": "npy.write_archive",
    ".mat": "matlab.signals.write",
    ".wv": "rohde.wv.write",
    ".sigmf": "sigmf.write_archive",
    **dict.fromkeys(_SIGMF_PAIR, "sigmf.write"),
    **dict.fromkeys(text.SUFFIXES, "text.signals.write"),
    **dict.fromkeys(raw.UNTYPED_SUFFIXES, "raw.write"),
}
_BLOCK = 2**20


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
    samples = signal.samples
    return write_blocks(
        path,
        lambda: (samples[start : start + _BLOCK] for start in range(0, len(samples), _BLOCK)),
        len(samples),
        signal.sample_rate,
        sample_type=sample_type,
        reference_rms=reference_rms,
    )


def write_blocks(
    path: PathLike,
    blocks: Callable[[], Iterable[Samples]],
    length: int,
    sample_rate: float | None,
    *,
    sample_type: str | None = None,
    reference_rms: float | None = None,
) -> Written:
    """Like `write_signal`, for `length` samples that need not fit in memory.

    `blocks` is called twice for integer formats, which must know the peak before they begin.
    """
    target = Path(path)
    writer = _writer(target)
    if length < 1:
        raise UnbendError(f"There are no samples to write to {target}.")
    if sample_rate is not None:
        require_positive(sample_rate, "The sample rate")
    if sample_type and not writer.startswith(("raw", "sigmf")):
        raise UnbendError(f"{target.suffix} files have a sample type of their own. Leave it out.")
    module, function = writer.rsplit(".", 1)
    write = getattr(importlib.import_module(f"{__package__}.{module}"), function)
    waveform = Waveform(blocks, int(length), sample_rate, sample_type, reference_rms)
    with replacing(target) as scratch:
        return replace(write(scratch, waveform), path=target)


def target_files(path: PathLike) -> list[Path]:
    """The files that writing to `path` replaces. A format that cannot be written is refused."""
    target = Path(path)
    if _writer(target) == "sigmf.write":
        return [target.with_suffix(suffix) for suffix in _SIGMF_PAIR]
    return [target]


def _writer(target: Path) -> str:
    writer = "raw.write" if raw.suffix_type(target) else _WRITERS.get(target.suffix.lower())
    if writer is None or target.is_dir():
        raise UnbendError(
            f"Cannot write {target}. Name a file that ends in .csv, .npy, .npz, .mat, .sigmf, "
            ".sigmf-meta or .wv, or in a raw sample type such as .cf32 or .ci16."
        )
    return writer
