"""An equation's error on a problem, and the normal equations that lower it."""

import copy
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from unbend.graph.cores import on_all_cores
from unbend.graph.derivatives import derivatives
from unbend.graph.expression import Complex
from unbend.graph.floating import Loaded, Machine
from unbend.graph.ports import lanes
from unbend.graph.program import schedule
from unbend.learning.records import BLOCK, Problem, Span, Spans, cut, length
from unbend.models.network import Equation
from unbend.signals import Samples

Values = dict[str, float]
Matrix = NDArray[np.float64]

_SAMPLES_FOR_EACH, _WIDEST_STRIDE = 12, 4


def _reals(rows: Samples, count: int, dtype: type = np.float32) -> Samples:
    """As `count` rows of real numbers, in each of which the outputs follow one another."""
    return rows.view(np.float32).reshape(count, -1).astype(dtype, copy=False)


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
        self._signals = equation.signals({*names, *held})
        self.lanes = [
            (self._signals[n].re, self._signals[n].im)[q] for n, q in lanes(equation.outputs)
        ]
        self._forward = Machine(schedule(equation.inputs, equation.named(self._signals)))
        self.history, self.latency = self._forward.history, self._forward.latency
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
        ports = range(len(self._signals))
        other._forward = self._forward.only(ports, kept)
        other._jacobian = self._jacobian.only(
            [r * len(ports) + p for r in rows for p in ports], kept
        )
        return other

    def named(self, vector: Matrix) -> Values:
        return dict(zip(self.names, vector.tolist(), strict=True))

    @cached_property
    def derivatives(self) -> list[tuple[Complex, ...]]:
        """For each coefficient, the derivative of each output."""
        columns = (
            (derivatives(y.re, self.names), derivatives(y.im, self.names)) for y in self._signals
        )
        return list(zip(*(map(Complex, *parts) for parts in columns), strict=True))

    @cached_property
    def _jacobian(self) -> Machine:
        named = (self.equation.named(row, f"{n} ") for n, row in enumerate(self.derivatives))
        return Machine(schedule(self.equation.inputs, {k: v for d in named for k, v in d.items()}))

    def _weighted(self, rows: Samples, span: Span) -> Samples:
        rows = span.weighted(rows)
        if self.problem.emphasis is not None:
            rows = np.fft.fft(rows, norm="ortho")
            rows *= self.problem.emphasis(np.fft.fftfreq(len(span.at))).astype(np.float32)
        return rows

    def _residual(self, loaded: Loaded, span: Span) -> Samples:
        output = self._forward.run(loaded, span.record.source, span.at.start, span.at.stop)
        return self._weighted(span.of(span.record.target) - output, span)

    def energy(self, spans: Spans) -> float:
        if spans not in self._energies:
            parts = ((s.record.weight, s.of(s.record.target)) for s in cut(spans, 16 * BLOCK))
            self._energies[spans] = sum(w * float(np.vdot(p, p).real) for w, p in parts) or 1.0
        return self._energies[spans]

    def error(self, values: Mapping[str, float], spans: Spans) -> float:
        """The weighted error over `spans`, relative to the target's energy there."""
        loaded = self._forward.load(values)
        size = 16 * BLOCK if self.problem.emphasis is None else BLOCK
        with np.errstate(all="ignore"):  # a wild trial step is rejected by its infinite error
            rows = (self._residual(loaded, span) for span in cut(spans, size))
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
        size, dtype = len(self.names), np.float64 if precise else np.float32
        spare = length(spans) // (_SAMPLES_FOR_EACH * (used or size))
        stride = 1 if precise else min(max(spare, 1), _WIDEST_STRIDE)

        def add_up(blocks: Spans) -> tuple[Matrix, Matrix, float]:
            gradient, error, kept = np.zeros(size), 0.0, []
            room: Samples = np.empty((size * len(self._signals), BLOCK), self._jacobian.output_type)
            for span in blocks:
                at, source = span.at, span.record.source
                rows = self._jacobian.run(loaded_jacobian, source, at.start, at.stop, room)
                rows = self._weighted(rows, span)
                (residual,) = _reals(self._residual(loaded, span), 1, dtype)
                gradient += _reals(rows, size, dtype) @ residual
                error += float(residual @ residual)
                kept.append(rows[:, ::stride].copy())
            rows = _reals(np.hstack(kept), size, dtype)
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

    def batch_gradient(
        self, values: Mapping[str, float], source: Samples, target: Samples, weights: Samples
    ) -> Matrix:
        """The sum of each derivative times the weighted residual, over all these samples."""
        size = source.shape[-1]
        output = self._forward.run(self._forward.load(values), source, 0, size)
        rows = self._jacobian.run(self._jacobian.load(values), source, 0, size)
        residual = _reals((target - output) * weights, 1)[0]
        return (_reals(rows, len(self.names)) @ residual).astype(float)
