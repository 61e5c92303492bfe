"""What the captures show of one port, and what lies between that port and their files."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from unbend.learning.amplifier.layout import Layout
from unbend.learning.amplifier.path import Path, Surroundings, at_crosstalk_lags
from unbend.learning.amplifier.stretches import SIZE, Stretches
from unbend.measure.loops import filtered
from unbend.signals import Samples

Groups = Iterator[tuple[str, Samples]]
Columns = dict[str, Samples]


@dataclass(frozen=True, eq=False)
class Observation:
    """Blocks of a port's drive `x` and its recording `y`.

    Each capture but the first may have a drive level, a gain and a delay of its own.

    Args:
        heard: The recordings of the neighbouring antennas, which couple into this one's.
        x: Within the band only, if the files may be filtered copies of what was played.
        skirts: Then a row for the rest of the drive, which says nothing of H, and rows for its
            parts, each with a gain of its own.
        receiver_faults: Whether each recording may have an image and a DC offset of its own.
    """

    blocks: Stretches
    x: Samples
    y: Samples
    around: Surroundings
    heard: Samples
    skirts: Samples
    captures: int
    receiver_faults: bool

    @classmethod
    def of(
        cls, blocks: Stretches, layout: Layout, port: int, skirts: Samples, receiver_faults: bool
    ) -> Self:
        """`skirts` are the responses that pick them out."""
        x, neighbours = blocks.source[port], [*layout.neighbours[port]] * (layout.kind == "array")
        parts = np.reshape([filtered(x, one) for one in skirts], (-1, *x.shape)).astype(x.dtype)
        around, captures = layout.around(port, blocks.source), blocks.capture.max() + 1
        rest = around, blocks.target[neighbours], parts, captures, receiver_faults
        return cls(blocks, x - parts[:1].sum(axis=0), blocks.target[port], *rest)

    def parts(self, size: int) -> list["Observation"]:
        """The same in pieces of `size` blocks."""

        def part(at: slice) -> Observation:
            source, target, *each = self.blocks
            return replace(
                self,
                blocks=Stretches(source[:, at], target[:, at], *(one[at] for one in each)),
                x=self.x[at],
                y=self.y[at],
                around=Surroundings(*(rows[:, at] for rows in self.around)),
                heard=self.heard[:, at],
                skirts=self.skirts[:, at],
            )

        return [part(slice(first, first + size)) for first in range(0, len(self.x), size)]

    def inner(self, path: Path) -> Samples:
        u = path.inner(self.x + path.weighted(self._as_played()), self.around)
        return u + self.skirts[:1].sum(axis=0) + path.weighted([("skirts", self.skirts[1:])])

    def residual(self, path: Path) -> Samples:
        y = filtered(path.bent(self.inner(path), self.around), path.recorded_response(SIZE))
        return (self.y - y - path.weighted(self._as_recorded(path, y))) * self.blocks.known

    def shares(self, residual: Samples) -> Samples:
        """The factor on each block that gives all captures' residuals one power."""
        capture, counted = self.blocks.capture, self.blocks.counted
        energies = np.bincount(capture, (abs(residual) ** 2 * counted).sum(axis=1))
        power = energies / np.bincount(capture, counted.sum(axis=1)) + 1e-12
        return np.sqrt(power[0] / power[capture, None]).astype(np.float32)

    def columns(self, path: Path) -> tuple[Columns, Columns, Columns]:
        """For each weight by name, what it adds: to u, to z, or to the recording."""
        u, through = self.inner(path), path.input_response(SIZE)
        mixed = *self._as_played(), *path.mixed_in(self.x, self.around)
        ahead = {name: filtered(rows, through) for name, rows in mixed}
        smooth = path.match(SIZE) * path.matched(SIZE)
        if len(self.skirts) > 1:
            ahead["skirts"] = self.skirts[1:]
        ahead["match"] = np.array([filtered(self.x, h) for h in smooth])
        ahead["input"] = path.ahead.tapped(self.x)
        terms = [*path.terms(u, self.around)]
        z = path.summed(terms, u)
        behind = dict(self._as_recorded(path, filtered(z, path.recorded_response(SIZE))))
        behind["output"] = path.behind.tapped(z)
        return ahead, {term.name: term.shapes * term.signal for term in terms}, behind

    def _as_played(self) -> Groups:
        if self.captures > 1:
            yield "drive", self._each(self.x)[1:]

    def _as_recorded(self, path: Path, y: Samples) -> Groups:
        if len(self.heard):
            yield "crosstalk behind", at_crosstalk_lags(self.heard)
        if self.captures > 1:
            slope = filtered(y, 1j * np.fft.fftfreq(SIZE) / path.band.width)
            yield "receiver gain", self._each(y)[1:]
            yield "receiver delay", self._each(slope)[1:]
        if self.receiver_faults:
            yield "receiver offset", self._each(np.ones_like(y))
            if np.iscomplexobj(y):
                yield "receiver image", self._each(y.conj())

    def _each(self, rows: Samples) -> Samples:
        """For each capture, `rows` in its own blocks and zero in the others."""
        return rows * (np.arange(self.captures)[:, None] == self.blocks.capture)[..., None]
