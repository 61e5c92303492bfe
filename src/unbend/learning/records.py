"""A regression from one scaled signal to another, with its training and validation parts."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from unbend.signals import Samples

BLOCK = 1024
"""Samples whose derivatives are held at a time."""

Spans = tuple[range, ...]


def cut(spans: Spans, length: int) -> Spans:
    """`spans` in pieces of at most `length` samples."""
    return tuple(span[i : i + length] for span in spans for i in range(0, len(span), length))


@dataclass(frozen=True, eq=False)
class Problem:
    """Find f with f(source) close to target.

    Args:
        counted: 1 per sample that counts and 0 for each that does not. None counts all.
        emphasis: The error's amplitude weight at frequencies given in cycles per sample.
    """

    source: Samples
    target: Samples
    training: Spans
    validation: Spans
    counted: Samples | None = None
    emphasis: Callable[[Samples], Samples] | None = None

    @property
    def is_complex(self) -> bool:
        return self.source.dtype.kind == "c"

    @property
    def training_length(self) -> int:
        return sum(map(len, self.training))

    def thinned(self, length: int) -> "Problem":
        """With about `length` samples in each part: the highest peaks, and an even spread."""

        def thin(spans: Spans) -> Spans:
            if sum(map(len, spans)) <= length:
                return spans
            size = BLOCK * max(length // (32 * BLOCK), 1)
            pieces, count = cut(spans, size), max(length // size, 2)
            peaks = np.array([np.abs(self.source[p.start : p.stop]).max() for p in pieces])
            order = np.argsort(-peaks, kind="stable")
            highest, rest = order[: count // 3], order[count // 3 :]
            loud = np.sort(rest[: max(np.count_nonzero(peaks[rest] > 0.1 * peaks.max()), count)])
            spread = loud[np.linspace(0, len(loud) - 1, count - len(highest)).astype(int)]
            return tuple(pieces[i] for i in np.union1d(highest, spread))

        return replace(self, training=thin(self.training), validation=thin(self.validation))
