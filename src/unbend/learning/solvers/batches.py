"""A problem's spans, joined into batches of even size, each of which runs as one signal."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unbend.graph.ports import excerpt
from unbend.learning.records import BLOCK, Span, Spans, length
from unbend.signals import Samples

_SHARES = 16
"""Batches to aim at, to keep as many cores busy. The machine's cores have no say in the cuts, so
they have none in the rounding."""
_SHORTEST, _LONGEST = 4 * BLOCK, 16 * BLOCK
"""Calling the kernel costs as much as a block does, and a longer batch leaves the cache."""


@dataclass(frozen=True, eq=False)
class Batch:
    """Spans in a row, each between `before` and `after` samples of its context.

    All arrays have a row for each port, and are padded to whole blocks.
    """

    spans: Spans
    before: int
    after: int

    @property
    def length(self) -> int:
        filled = length(self.spans) + len(self.spans) * (self.before + self.after)
        return -(filled // -BLOCK) * BLOCK

    @cached_property
    def source(self) -> Samples:
        return self._joined([self._around(span, span.record.source) for span in self.spans])

    @cached_property
    def target(self) -> Samples:
        return self._joined([self._around(span, span.record.target) for span in self.spans])

    @cached_property
    def weight(self) -> Samples:
        """The factor on each sample's error. The context has none."""
        ones = (span.weighted(np.ones((1, len(span.at)), np.float32)) for span in self.spans)
        return self._joined([excerpt(w, -self.before, w.shape[-1] + self.after) for w in ones])

    def _around(self, span: Span, x: Samples) -> Samples:
        return np.atleast_2d(excerpt(x, span.at.start - self.before, span.at.stop + self.after))

    def _joined(self, parts: list[Samples]) -> Samples:
        return excerpt(np.hstack(parts), 0, self.length)


def batches(spans: Spans, before: int, after: int, least: int = _SHORTEST) -> Iterator[Batch]:
    """All of `spans`, each sample once."""
    context = before + after
    size = max(min(length(spans) // _SHARES, _LONGEST), least, 8 * context) // BLOCK * BLOCK
    held: list[Span] = []
    room = size
    for span in spans:
        at = span.at
        while at:
            if room <= context:
                yield Batch(tuple(held), before, after)
                held, room = [], size
            held.append(Span(span.record, at[: room - context]))
            at, room = at[room - context :], room - context - len(held[-1].at)
    if held:
        yield Batch(tuple(held), before, after)


def emphasized(
    rows: Samples, emphasis: Callable[[Samples], Samples] | None, size: int = BLOCK
) -> Samples:
    """Each `size` samples of `rows` through a problem's emphasis, as a circular filter."""
    if emphasis is None:
        return rows
    spectra = np.fft.fft(rows.reshape(-1, size))
    spectra *= emphasis(np.fft.fftfreq(size)).astype(np.float32)
    filtered = np.fft.ifft(spectra).reshape(rows.shape)
    return filtered if np.iscomplexobj(rows) else filtered.real.copy()
