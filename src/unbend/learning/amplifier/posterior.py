"""The most probable weights of a port, by Gauss-Newton steps under a Gaussian prior.

A weight that the captures do not determine stays near zero, and the posterior says how far off it
may be. The residual is whitened, so that each frequency and capture counts by its own noise.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy import linalg

from unbend.graph.cores import on_all_cores
from unbend.learning.amplifier.observation import Observation
from unbend.learning.amplifier.path import Path
from unbend.learning.amplifier.prior import Prior
from unbend.learning.amplifier.stretches import FREQUENCY, MARGIN, SIZE
from unbend.measure.loops import filtered, passed
from unbend.signals import Samples

_DAMPINGS = (0, 10, 100, 1e3, 1e4, 1e6)
"""Multiples of the prior's precision that are added in turn, until a step gains."""
_WHITENING_RANGE = 300
"""No frequency counts over 25 dB more than another, or the blocks' edges would leak into it."""
_BLOCKS = 3
"""Whose derivatives a core holds at a time."""
_REVISIONS = 3
"""Of the prior in each step. They cost little beside the normal equations."""


class Posterior:
    """`path` is the estimate, and `seen` weighs the frequencies that the receiver passes."""

    def __init__(self, path: Path, data: Observation) -> None:
        """Starts from `path`, and with zero for each term of the `data` that it lacks."""
        groups, old = data.parts(1)[0].columns(path), path.weights
        sizes = {n: len(rows) for group in groups for n, rows in group.items()}
        known = ((name, size, old.get(name, old["curve"][:0])) for name, size in sizes.items())
        weights = {name: np.pad(values, (0, size - len(values))) for name, size, values in known}
        self.path = replace(path, weights=weights)
        self._prior = Prior(self.path)
        # No short filter follows a steep edge, and the other weights would bend to make up for it.
        # Every converter has one at the very end of its band.
        self.seen = np.sin(np.pi / 2 * ((0.48 - abs(FREQUENCY)) / 0.04).clip(0, 1)) ** 2
        self.seen *= passed(path.observed, SIZE) if path.observed else 1
        self._root = np.zeros((0, 0))
        self._parts = 1 + np.iscomplexobj(path.weights["curve"])

    def drop(self, name: str) -> None:
        """Leave a term out that has turned out not to be there."""
        kept = np.concatenate([np.full(len(v), n != name) for n, v in self.path.weights.items()])
        weights = {n: values for n, values in self.path.weights.items() if n != name}
        self.path, self._root = (
            replace(self.path, weights=weights),
            self._root[np.tile(kept, self._parts)],
        )
        self._prior = Prior(self.path, self._prior)

    def step(self, data: Observation) -> float:
        """Revise the prior, then the estimate. Returns the gain in log likelihood of a sample."""
        prior, blocks, residual = self._prior, data.blocks, data.residual(self.path)
        shares = data.shares(filtered(residual, self.seen))
        noise = blocks.density(filtered(residual * shares, self.seen**0.5), 48)
        whitening = self.seen * (noise + noise.max() / _WHITENING_RANGE + 1e-9) ** -0.5
        whitening = whitening.astype(np.float32)
        normal, gradient = self._normal(data, residual, whitening, shares)
        point = np.concatenate([*self.path.weights.values()])
        reals, identity = np.r_[point.real, point.imag][: len(normal)], np.eye(len(normal))
        for revise in (True,) * _REVISIONS + (False,):
            # In units of the prior's deviations, its precision is the identity.
            deviation = np.sqrt(np.tile(prior.variance, self._parts))
            precision = normal * np.outer(deviation, deviation) * (1 + 1e-13 * identity) + identity
            root = linalg.lapack.dtrtri(linalg.cholesky(precision, check_finite=False))[0]
            downhill = deviation * gradient - reals / deviation
            change = self._joined(deviation * (root @ (downhill @ root)))
            if revise:
                determined = 1 - (root**2).sum(axis=1).reshape(self._parts, -1).mean(axis=0)
                prior.revise(point + change, determined)
        self._root = deviation[:, None] * root / self._parts**0.5

        def cost(point: Samples, residual: Samples) -> float:
            error = abs(filtered(residual * shares, whitening)[blocks.counted]) ** 2
            return error.sum(dtype=float) + (abs(point) ** 2 / prior.variance).sum()

        before = cost(point, residual)
        for damping in _DAMPINGS:
            if damping:
                factor = linalg.cho_factor(precision + damping * identity, check_finite=False)
                change = self._joined(deviation * linalg.cho_solve(factor, downhill))
            trial = self._moved(change)
            if (after := cost(point + change, data.residual(trial))) < before:
                self.path = trial
                return (before - after) / blocks.counted.sum()
        return 0.0

    @property
    def deviations(self) -> Mapping[str, Samples]:
        """Each weight's standard error."""
        return self._prior.named(
            np.sqrt((self._root**2).sum(axis=1).reshape(self._parts, -1).sum(axis=0))
        )

    def samples(self, count: int, scale: float) -> list[Path]:
        """Random draws of the posterior, with their distance from the estimate scaled."""
        draws = np.random.default_rng(0).normal(size=(count, self._root.shape[1])) @ self._root.T
        return [self._moved(scale * self._joined(draw)) for draw in draws]

    def _moved(self, change: Samples) -> Path:
        weights = self.path.weights
        return replace(
            self.path, weights={n: weights[n] + v for n, v in self._prior.named(change).items()}
        )

    def _joined(self, reals: Samples) -> Samples:
        return np.array([1, 1j]) @ reals.reshape(2, -1) if self._parts == 2 else reals

    def _normal(
        self, data: Observation, residual: Samples, whitening: Samples, shares: Samples
    ) -> tuple[Samples, Samples]:
        """The normal equations in the weights' real parts, and then their imaginary parts."""
        path = self.path
        through = path.recorded_response(SIZE) * whitening

        def products(job: tuple[int, Observation]) -> tuple[int, Samples]:
            at, part = slice(job[0] * _BLOCKS, (job[0] + 1) * _BLOCKS), job[1]
            du, tables, behind = (
                np.concatenate([rows for name, rows in group.items() if name in path.weights])
                for group in part.columns(path)
            )
            # What lies ahead of the curve also acts through its conjugate: each part has a row.
            a, b = path.slopes(part.inner(path), part.around)
            direct, mirrored = a * du, b * du.conj()
            ahead = [1j * (direct - mirrored), direct + mirrored][-self._parts :]
            rows = np.concatenate(
                [
                    filtered(np.concatenate([*ahead, tables]), through),
                    filtered(np.concatenate([behind, residual[None, at]]), whitening),
                ]
            )[..., MARGIN:-MARGIN]
            rows *= shares[at] * part.blocks.counted[:, MARGIN:-MARGIN]
            reals = np.concatenate([rows.real, rows.imag][: self._parts], dtype=float)
            reals = reals.reshape(len(reals), -1)
            return len(du), reals @ reals.T

        counts, grams = zip(*on_all_cores(products, [*enumerate(data.parts(_BLOCKS))]), strict=True)
        gram, ahead = np.sum(grams, axis=0), counts[0]
        if self._parts == 2:
            (rr, ri), (ir, ii) = (np.hsplit(half, 2) for half in np.vsplit(gram, 2))
            own = np.arange(ahead, len(rr) - 1)
            row = np.r_[own, :ahead, own[ahead:], -1]
            unit = np.r_[np.ones(len(own) + ahead), np.full(len(own) - ahead, 1j), 1]
            gram = (unit.conj()[:, None] * (rr + ii + 1j * (ri - ir))[np.ix_(row, row)] * unit).real
        return gram[:-1, :-1], gram[:-1, -1]
