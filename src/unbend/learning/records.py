"""A regression between scaled signals, over any number of records."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from unbend.signals import Samples

BLOCK = 1024
"""Samples whose derivatives are held at a time."""


@dataclass(frozen=True, eq=False)
class Record:
    """The samples at a model's input ports, and those wanted at its output ports.

    Args:
        training: Where the coefficients are fitted.
        validation: Where choices are made.
        weight: Of its squared errors, beside those of other records.
        counted: 1 for each sample that counts and 0 for each that does not. None counts all.
    """

    source: Samples
    target: Samples
    training: tuple[range, ...]
    validation: tuple[range, ...] = ()
    weight: float = 1.0
    counted: Samples | None = None


@dataclass(frozen=True)
class Span:
    """A stretch of one record."""

    record: Record
    at: range

    def of(self, samples: Samples) -> Samples:
        return samples[..., self.at.start : self.at.stop]

    def weighted(self, rows: Samples) -> Samples:
        """Rows over this stretch, scaled so that their plain products are the weighted ones."""
        if self.record.counted is not None:
            rows = rows * self.of(self.record.counted)
        return rows if self.record.weight == 1 else rows * self.record.weight**0.5


Spans = tuple[Span, ...]


def cut(spans: Spans, size: int) -> Spans:
    """`spans` in pieces of at most `size` samples."""
    return tuple(
        Span(s.record, s.at[i : i + size]) for s in spans for i in range(0, len(s.at), size)
    )


def length(spans: Spans) -> int:
    return sum(len(span.at) for span in spans)


@dataclass(frozen=True, eq=False)
class Problem:
    """Find f with f(source) close to target in every record.

    Args:
        emphasis: The error's amplitude weight at frequencies given in cycles per sample.
    """

    records: tuple[Record, ...]
    emphasis: Callable[[Samples], Samples] | None = None

    @cached_property
    def training(self) -> Spans:
        return tuple(Span(record, at) for record in self.records for at in record.training)

    @cached_property
    def validation(self) -> Spans:
        return tuple(Span(record, at) for record in self.records for at in record.validation)

    def thinned(self, most: int) -> "Problem":
        """With about `most` samples in each part: the highest peaks, and an even spread."""

        def thin(spans: Spans) -> Spans:
            if length(spans) <= most:
                return spans
            size = BLOCK * max(most // (32 * BLOCK), 1)
            pieces, count = cut(spans, size), max(most // size, 2)
            peaks = np.array([np.abs(piece.of(piece.record.source)).max() for piece in pieces])
            order = np.argsort(-peaks, kind="stable")
            highest, rest = order[: count // 3], order[count // 3 :]
            loud = np.sort(rest[: max(np.count_nonzero(peaks[rest] > 0.1 * peaks.max()), count)])
            spread = loud[np.linspace(0, len(loud) - 1, count - len(highest)).astype(int)]
            return tuple(pieces[i] for i in np.union1d(highest, spread))

        def within(record: Record) -> dict[str, Any]:
            return {n: tuple(s.at for s in kept if s.record is record) for n, kept in parts.items()}

        parts = {"training": thin(self.training), "validation": thin(self.validation)}
        return replace(self, records=tuple(replace(r, **within(r)) for r in self.records))
