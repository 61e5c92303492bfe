"""A signal on its way into a file, and the account of what was written."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from unbend.errors import UnbendError
from unbend.formats.source import as_floats
from unbend.signals import Samples, as_samples


@dataclass(frozen=True)
class Written:
    """What a file now holds.

    Args:
        notes: What its user must know, such as a change of level.
        scale: The file reads back as the signal times this.
    """

    path: Path
    notes: tuple[str, ...] = ()
    scale: float = 1.0


@dataclass(frozen=True)
class Waveform:
    """Blocks of samples that can be gone through more than once.

    Args:
        sample_type: The type asked for, for formats that offer a choice.
        reference_rms: RMS of the signal that this one replaces on a generator.
    """

    blocks: Callable[[], Iterable[Samples]]
    length: int
    sample_rate: float | None
    sample_type: str | None = None
    reference_rms: float | None = None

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
        for block in self:
            envelope = np.abs(block).astype(np.float64)
            if (top := float(envelope.max())) > 0:
                envelope /= top
                peak = max(peak, top)
                root_energy = math.hypot(root_energy, top * math.sqrt(envelope @ envelope))
        return peak, root_energy / math.sqrt(self.length)

    def rate_note(self) -> tuple[str, ...]:
        """The reminder for a format that has no place for the sample rate."""
        if self.sample_rate is None:
            return ()
        return (f"This format stores no sample rate. It is {self.sample_rate / 1e6:.12g} MHz.",)
