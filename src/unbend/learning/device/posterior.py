"""The most probable `Device` for a capture, by Gauss-Newton steps under a Gaussian prior.

An unknown that the signal does not determine stays near zero, and the posterior says how far off it
may be. The residual is whitened, so that each frequency counts by its own noise.
"""

import numpy as np
from scipy import linalg

from unbend.learning.device.model import Device, filtered
from unbend.learning.device.stretches import SIZE, Stretches
from unbend.learning.device.unknowns import Unknowns
from unbend.signals import Samples

_DAMPINGS = (0, 10, 100, 1e3, 1e4, 1e6)
"""Multiples of the prior's precision that are added in turn, until a step gains."""
_WHITENING_RANGE = 300
"""No frequency counts over 25 dB more than another, or the blocks' edges would leak into it."""


class Posterior:
    """`point` is the estimate of the `unknowns`, and `top` the highest |u| on its curve.

    `seen` weighs each frequency of the output, and leaves out what the receiver does not pass.
    """

    def __init__(self, unknowns: Unknowns, top: float) -> None:
        self.unknowns, self.point, self.top = unknowns, unknowns.mean.copy(), top
        self.seen = np.ones(SIZE)
        self._parts = 1 + np.iscomplexobj(self.point)

    @property
    def device(self) -> Device:
        return self.unknowns.device(self.point, self.top)

    def residual(self, data: Stretches, point: Samples | None = None) -> Samples:
        point = self.point if point is None else point
        device = self.unknowns.device(point, self.top)
        z = device.bent(self.unknowns.inner(point, data.x))
        return data.y - filtered(z, device.recorded_response(SIZE))

    def step(self, data: Stretches) -> float:
        """Update the prior's variances, then the estimate. Returns the gain in log likelihood."""
        unknowns, residual = self.unknowns, self.residual(data)
        noise = data.density(filtered(residual, self.seen**0.5), 48)
        whitening = self.seen * (noise + noise.max() / _WHITENING_RANGE + 1e-9) ** -0.5
        normal, gradient = self._normal(data, filtered(residual, whitening), whitening)
        away = self.point - unknowns.mean
        away, identity = np.r_[away.real, away.imag][: len(normal)], np.eye(len(normal))
        for reconsider in (True, True, False):
            # In units of the prior's deviations, its precision is the identity.
            deviation = np.sqrt(np.tile(unknowns.variance, self._parts))
            precision = normal * np.outer(deviation, deviation) * (1 + 1e-13 * identity) + identity
            root = linalg.lapack.dtrtri(linalg.cholesky(precision, check_finite=False))[0]
            downhill = deviation * gradient - away / deviation
            change = self._joined(deviation * (root @ (downhill @ root)))
            if reconsider:
                determined = 1 - (root**2).sum(axis=1).reshape(self._parts, -1).mean(axis=0)
                unknowns.reconsider(self.point + change, determined)
        self._root = deviation[:, None] * root / self._parts**0.5

        def cost(point: Samples, residual: Samples) -> float:
            error = (abs(filtered(residual, whitening)[data.counted]) ** 2).sum(dtype=float)
            return error + (abs(point - unknowns.mean) ** 2 / unknowns.variance).sum()

        before = cost(self.point, residual)
        for damping in _DAMPINGS:
            if damping:
                factor = linalg.cho_factor(precision + damping * identity, check_finite=False)
                change = self._joined(deviation * linalg.cho_solve(factor, downhill))
            trial = self.point + change
            if (after := cost(trial, self.residual(data, trial))) < before:
                self.point = trial
                return (before - after) / data.counted.sum()
        return 0.0

    def nudges(self, count: int, share: float) -> list[Device]:
        """Devices `share` of the way from the estimate to random draws of the posterior."""
        draws = np.random.default_rng(0).normal(size=(count, len(self._root))) @ self._root.T
        return [self.unknowns.device(self.point + share * self._joined(d), self.top) for d in draws]

    def _joined(self, reals: Samples) -> Samples:
        return np.array([1, 1j]) @ reals.reshape(2, -1) if self._parts == 2 else reals

    def _normal(
        self, data: Stretches, residual: Samples, whitening: Samples
    ) -> tuple[Samples, Samples]:
        """The normal equations in the unknowns' real parts, and then their imaginary parts."""
        unknowns, device, counted = self.unknowns, self.device, data.counted
        u = unknowns.inner(self.point, data.x)
        responses = np.vstack([unknowns.input_shifts * unknowns.in_band, unknowns.skirts])
        moves = [filtered(data.x, response) for response in responses]
        if "iq" in unknowns.kinds:
            moves += [filtered(v, device.input_response(SIZE)) for v in (data.x.conj(), data.x**0)]
        (a, b), du = device.derivatives(u), np.array(moves)
        columns = [b * du.conj(), a * du][-self._parts :]
        columns += [np.roll(s * c, lag, axis=-1) for _, s, c, lag in device.branches(u)]
        seen = filtered(np.concatenate(columns), device.recorded_response(SIZE) * whitening)
        z = filtered(device.bent(u), whitening)
        main, *echoes = (np.roll(z, lag, axis=1)[counted] for lag in device.output_lags)
        echoed = echoes - np.outer(unknowns.output_likeness.astype(z.dtype), main)
        rows = np.vstack([seen[:, counted], echoed, residual[counted]], dtype=self.point.dtype)
        if self._parts == 1:
            gram = rows @ rows.T
            return gram[:-1, :-1], gram[:-1, -1]
        gram = linalg.blas.zherk(1, rows.T, trans=2)
        gram += np.triu(gram, 1).conj().T
        # What lies ahead of the curve also acts through its conjugate, in the first columns.
        plain = np.eye(len(gram) - 1, len(self.point), -len(du))
        mirrored = np.eye(*plain.shape) * (np.arange(len(self.point)) < len(du))
        parts = np.hstack([plain + mirrored, 1j * (plain - mirrored)])
        weighed = parts.conj().T @ gram[:-1]
        return (weighed[:, :-1] @ parts).real, weighed[:, -1].real
