"""An equation's error on a problem, and the normal equations that lower it."""

import copy
import gc
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from unbend.graph.cores import on_all_cores
from unbend.graph.derivatives import derivatives
from unbend.graph.expression import Real
from unbend.graph.floating import Loaded, Machine
from unbend.graph.program import schedule
from unbend.learning.records import BLOCK, Problem, Spans, cut
from unbend.models.equation import Equation
from unbend.signals import Samples

Values = dict[str, float]
Matrix = NDArray[np.float64]

_SAMPLES_FOR_EACH, _WIDEST_STRIDE = 12, 4


def _reals(rows: Samples, dtype: type) -> Samples:
    return rows.view(np.float32).astype(dtype, copy=False)


@contextmanager
def _no_collection() -> Iterator[None]:
    """A Jacobian is a million tuples with no cycles, which the collector would keep scanning."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@dataclass(frozen=True)
class Normal:
    """The error after a step d is about `error - 2 gradient @ d + d @ gram @ d`.

    All three are relative to the target's energy. `gradient` points downhill.
    """

    gram: Matrix
    gradient: Matrix
    error: float

    def after(self, steps: Matrix) -> Matrix:
        """The error after a step, or after each row of `steps`."""
        return self.error + np.einsum("...i,...i", steps @ self.gram - 2 * self.gradient, steps)

    def moved(self, step: Matrix) -> "Normal":
        """The same quadratic, seen from the end of a step."""
        return Normal(self.gram, self.gradient - self.gram @ step, float(self.after(step)))

    def only(self, kept: NDArray[np.intp]) -> "Normal":
        """With all other coefficients held."""
        return Normal(self.gram[np.ix_(kept, kept)], self.gradient[kept], self.error)


class Objective:
    """The normalised squared error of an equation, as a function of the coefficients `names`.

    Those in `held` keep their values, and all others are zero.
    """

    def __init__(
        self,
        equation: Equation,
        problem: Problem,
        names: Collection[str],
        held: Collection[str] = (),
    ) -> None:
        self.equation, self.problem, self.names = equation, problem, list(names)
        self.outputs = equation.outputs({*names, *held})
        self._forward = self._machine(self.outputs)
        self._energies: dict[Spans, float] = {}

    def on(self, problem: Problem) -> "Objective":
        """The same objective on other samples, without laying out its programs again."""
        other = copy.copy(self)
        other.problem, other._energies = problem, {}
        return other

    def only(self, kept: Collection[str]) -> "Objective":
        """The objective of some of the coefficients, with the others at zero."""
        other = copy.copy(self)
        rows = [row for row, name in enumerate(self.names) if name in kept]
        other.names = [self.names[row] for row in rows]
        other._forward = self._forward.only([0], kept)
        other._jacobian = self._jacobian.only(rows, kept)
        return other

    def named(self, vector: Matrix) -> Values:
        return dict(zip(self.names, vector.tolist(), strict=True))

    def _machine(self, signals: Sequence[Real]) -> Machine:
        return Machine(schedule(signals), self.problem.is_complex, self.problem.is_complex)

    @cached_property
    def derivatives(self) -> list[tuple[Real, ...]]:
        """For each coefficient, the derivative of each output channel."""
        return list(zip(*(derivatives(part, self.names) for part in self.outputs), strict=True))

    @cached_property
    def _jacobian(self) -> Machine:
        with _no_collection():
            return self._machine([part for parts in self.derivatives for part in parts])

    def weigh(self, rows: Samples, span: range) -> Samples:
        """Rows of samples, changed so that their plain products are the weighted ones."""
        if self.problem.counted is not None:
            rows = rows * self.problem.counted[span.start : span.stop]
        if self.problem.emphasis is not None:
            rows = np.fft.fft(rows, norm="ortho")
            rows *= self.problem.emphasis(np.fft.fftfreq(len(span))).astype(np.float32)
        return rows

    def residual(self, loaded: Loaded, span: range) -> Samples:
        (output,) = self._forward.run(loaded, self.problem.source, span.start, span.stop)
        return self.problem.target[span.start : span.stop] - output

    def energy(self, spans: Spans) -> float:
        if spans not in self._energies:
            target = self.problem.target
            parts = (target[s.start : s.stop] for s in cut(spans, 16 * BLOCK))
            self._energies[spans] = sum(float(np.vdot(p, p).real) for p in parts) or 1.0
        return self._energies[spans]

    def error(self, values: Mapping[str, float], spans: Spans) -> float:
        """The weighted error over `spans`, relative to the target's energy there."""
        loaded = self._forward.load(values)
        size = 16 * BLOCK if self.problem.emphasis is None else BLOCK
        with np.errstate(all="ignore"):  # a wild trial step is rejected by its infinite error
            rows = (self.weigh(self.residual(loaded, s), s) for s in cut(spans, size))
            error = sum(float(np.vdot(row, row).real) for row in rows) / self.energy(spans)
        return error if np.isfinite(error) else np.inf

    def normal(
        self, values: Mapping[str, float], spans: Spans, precise: bool = False, used: int = 0
    ) -> Normal:
        """The normal equations at `values`, added up block by block.

        The gradient comes from every sample. Unless `precise`, the Gram matrix only shapes a
        damped step, so it is taken in single precision and from every few samples: enough for
        all coefficients, or for as many as will be `used`.
        """
        loaded, loaded_jacobian = self._forward.load(values), self._jacobian.load(values)
        source, size = self.problem.source, len(self.names)
        dtype = np.float64 if precise else np.float32
        spare = sum(map(len, spans)) // (_SAMPLES_FOR_EACH * (used or size))
        stride = 1 if precise else min(max(spare, 1), _WIDEST_STRIDE)

        def add_up(blocks: Spans) -> tuple[Matrix, Matrix, float]:
            gradient, error, kept = np.zeros(size), 0.0, []
            room = np.empty(size * BLOCK, source.dtype)
            for span in blocks:
                rows = self._jacobian.run(loaded_jacobian, source, span.start, span.stop, room)
                rows = self.weigh(rows, span)
                residual = _reals(self.weigh(self.residual(loaded, span), span), dtype)
                gradient += _reals(rows, dtype) @ residual
                error += float(residual @ residual)
                kept.append(rows[:, ::stride].copy())
            rows = _reals(np.hstack(kept), dtype)
            return stride * (rows @ rows.T), gradient, error

        # The shares do not depend on the number of cores, so neither does the rounding.
        blocks = cut(spans, BLOCK)
        count = 2 * -(len(blocks) // -(8 * stride))
        shares = [blocks[i::count] for i in range(min(count, len(blocks)))]
        gram, gradient, error = np.zeros((size, size)), np.zeros(size), 0.0
        for part in on_all_cores(add_up, shares):
            gram += part[0]
            gradient, error = gradient + part[1], error + part[2]
        energy = self.energy(spans)
        return Normal(gram / energy, gradient / energy, error / energy)

    def batch_gradient(self, values: Mapping[str, float], batch: NDArray[np.intp]) -> Matrix:
        """The gradient of `normal` over short segments, one row of sample indices each.

        They run as one signal, each with its context.
        """
        problem, before, after = self.problem, self._forward.history, self._forward.latency
        around = batch[:, :1] + np.arange(-before, batch.shape[1] + after)
        known = (around >= 0) & (around < len(problem.source))
        joined = (problem.source.take(around, mode="clip") * known).ravel()
        output = self._forward.run(self._forward.load(values), joined, 0, len(joined))
        inside = np.s_[:, before : before + batch.shape[1]]
        residual = np.zeros(around.shape, joined.dtype)
        residual[inside] = problem.target[batch] - output.reshape(around.shape)[inside]
        if problem.counted is not None:
            residual[inside] *= problem.counted[batch]
        rows = self._jacobian.run(self._jacobian.load(values), joined, 0, len(joined))
        level = self.energy(problem.training) * batch.size / problem.training_length
        return (rows.view(np.float32) @ residual.ravel().view(np.float32)).astype(float) / level
