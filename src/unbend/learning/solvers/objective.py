"""An equation's error on a problem, and the normal equations that lower it."""

import copy
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import iadd
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from unbend.graph.cores import on_all_cores
from unbend.graph.derivatives import derivatives
from unbend.graph.expression import ZERO, Complex, sources
from unbend.graph.floating import Loaded, Machine, aligned_zeros, whole_tiles
from unbend.graph.kernel import TILE
from unbend.graph.ports import lanes
from unbend.graph.program import schedule
from unbend.learning.records import BLOCK, Problem, Spans, cut, length
from unbend.learning.solvers.batches import Batch, batches, emphasized
from unbend.learning.solvers.sketching import power_of_two, sketched_gram
from unbend.models.network import Equation
from unbend.signals import Samples

Values = dict[str, float]
Matrix = NDArray[np.float64]

_SAMPLES_FOR_EACH, _WIDEST_STRIDE = 12, 4
"""Up to the usual oversampling, the samples between two that are taken show little that is new."""
_COLUMNS_FOR_EACH, _FEWEST_COLUMNS = 8, 2048
"""A step from a sketch with 8 columns for each coefficient misses about an eighth of its gain."""
_MOST_IN_A_COLUMN = 64  # samples; at this many, the products cost little beside the Jacobian
_PRODUCTS_FOR_A_CORE = 2_000_000  # take as long as a batch's Python, which one core runs at a time
_MOST_KEPT = 1 << 19  # samples whose batches are kept for the next pass
Done = TypeVar("Done")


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
        self._whole = self
        self._rows: Sequence[int] = range(len(self.names))
        self._kept: Collection[str] = {*names, *held}
        self._energies: dict[Spans, float] = {}
        self._batches: dict[Spans, list[Batch]] = {}
        self._machines: dict[str | int, Machine] = {}  # Jacobians go by their strides

    def on(self, problem: Problem) -> "Objective":
        """The same objective on other samples, without laying out its programs again."""
        other = copy.copy(self)
        other.problem, other._energies, other._batches = problem, {}, {}
        return other

    def only(self, kept: Collection[str]) -> "Objective":
        """The objective of some of the coefficients, with the others at zero."""
        other = copy.copy(self)
        other._rows = [r for r, name in zip(self._rows, self.names, strict=True) if name in kept]
        other.names = [self._whole.names[row] for row in other._rows]
        other._forward = self._forward.only(range(len(self._signals)), kept)
        other._kept, other._machines = set(kept), {}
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

    @cached_property
    def _backward(self) -> Machine:
        """From the inputs and then a residual for each output, the derivatives times those."""
        ports = self.equation.inputs + self.equation.outputs
        residuals = sources(ports)[len(self.equation.inputs) :]
        pairs = zip(residuals, self._signals, strict=True)
        overlap = sum((r.re * y.re + r.im * y.im for r, y in pairs), ZERO)
        sums = derivatives(overlap, self.names, summed=True)
        return Machine(schedule(ports, dict(zip(self.names, sums, strict=True))))

    def _own_backward(self) -> Machine:
        if "backward" not in self._machines:
            self._machines["backward"] = self._whole._backward.only(self._rows, self._kept)
        return self._machines["backward"]

    def _own_jacobian(self, values: Mapping[str, float], stride: int) -> Machine:
        # Where a search asks what a wide model could add, most values are zero, and most terms.
        nonzero = {name for name in self._kept if values[name]}
        ports = len(self._signals)
        rows = [row * ports + port for row in self._rows for port in range(ports)]
        if self._whole is self and len(nonzero) < len(self._kept):
            return self._whole._jacobian.only(rows, nonzero, stride)
        if stride not in self._machines:
            self._machines[stride] = self._whole._jacobian.only(rows, self._kept, stride)
        return self._machines[stride]

    def _cut(self, spans: Spans) -> list[Batch]:
        cuts = self._batches.get(spans) or [*batches(spans, self.history, self.latency)]
        return cuts if length(spans) > _MOST_KEPT else self._batches.setdefault(spans, cuts)

    def _each(
        self, work: Callable[[Batch], Done], spans: Spans, machine: Machine
    ) -> Iterator[Done]:
        """`work` on every batch of `spans`, on as many cores as `machine` keeps busy."""
        # A batch holds on to its arrays, and a copy lets go of them.
        held, cuts = length(spans) <= _MOST_KEPT, self._cut(spans)
        products = machine.layout.terms.shape[1] * length(spans) // max(len(cuts), 1)
        most = 1 + products // _PRODUCTS_FOR_A_CORE
        return on_all_cores(lambda batch: work(batch if held else replace(batch)), cuts, most)

    def _residual(self, loaded: Loaded, batch: Batch) -> Samples:
        with np.errstate(all="ignore"):  # a wild trial step is rejected by its infinite error
            output = self._forward.run(loaded, batch.source, 0, batch.source.shape[-1])
            return emphasized((batch.target - output) * batch.weight, self.problem.emphasis)

    def _back(self, loaded: Loaded, source: Samples, residual: Samples) -> Matrix:
        """The sum of each derivative times `residual`."""
        x, machine = np.vstack([source, residual]), self._own_backward()
        reach, sums = self.history + self.latency, aligned_zeros((len(self.names), TILE))
        machine.fold(loaded, x, -reach, np.ones(whole_tiles(x.shape[-1] + 2 * reach)), sums)
        return sums.sum(axis=1).astype(float)

    def energy(self, spans: Spans) -> float:
        if spans not in self._energies:
            parts = ((s.record.weight, s.of(s.record.target)) for s in cut(spans, 16 * BLOCK))
            self._energies[spans] = sum(w * float(np.vdot(p, p).real) for w, p in parts) or 1.0
        return self._energies[spans]

    def error(self, values: Mapping[str, float], spans: Spans) -> float:
        """The weighted error over `spans`, relative to the target's energy there."""
        loaded = self._forward.load(values)
        error = sum(self._each(lambda b: _energy(self._residual(loaded, b)), spans, self._forward))
        return error / self.energy(spans) if np.isfinite(error) else np.inf

    def gradient(self, values: Mapping[str, float], spans: Spans) -> tuple[Matrix, float]:
        """The `gradient` and the `error` of the normal equations, by one backward pass."""
        forward, backward = self._forward.load(values), self._own_backward().load(values)

        def back(batch: Batch) -> Matrix:
            residual = self._residual(forward, batch)
            weighted = emphasized(residual, self.problem.emphasis) * batch.weight
            sums = self._back(backward, batch.source, weighted)
            return np.append(sums, _energy(residual))

        total = sum(
            self._each(back, spans, self._own_backward()), np.zeros(len(self.names) + 1)
        ) / self.energy(spans)
        return total[:-1], float(total[-1])

    def gram(self, values: Mapping[str, float], spans: Spans, used: int = 0) -> Matrix:
        """A Gram matrix that is good enough to shape a damped step.

        It is sketched in single precision from every few samples: enough for all coefficients, or
        for as many as will be `used`.
        """
        size, emphasis = len(self.names), self.problem.emphasis
        spare = length(spans) // (_SAMPLES_FOR_EACH * (used or size))
        stride = 1 if emphasis else power_of_two(min(spare, _WIDEST_STRIDE))
        machine = self._own_jacobian(values, stride)
        columns = max(_COLUMNS_FOR_EACH * (used or size), _FEWEST_COLUMNS) // len(self.lanes)
        columns = max(columns, length(spans) // _MOST_IN_A_COLUMN)
        gram = sketched_gram(
            machine, machine.load(values), self._cut(spans), size, columns, emphasis
        )
        return gram / self.energy(spans)

    def normal(
        self, values: Mapping[str, float], spans: Spans, precise: bool = False, used: int = 0
    ) -> Normal:
        """The normal equations at `values`: with the `gram` above or, if `precise`, exact ones."""
        if not precise:
            return Normal(self.gram(values, spans, used), *self.gradient(values, spans))
        machine, size = self._own_jacobian(values, 1), len(self.names)
        forward, loaded = self._forward.load(values), machine.load(values)

        def add_up(batch: Batch) -> Samples:
            residual = self._residual(forward, batch)
            total = np.zeros((size + 1, size + 1))
            for start in range(0, batch.length, BLOCK):
                block = slice(start, start + BLOCK)
                rows = aligned_zeros((len(residual) * (size + 1), BLOCK), machine.output_type)
                machine.fold(loaded, batch.source, start, batch.weight[0, block], rows)
                rows = emphasized(rows, self.problem.emphasis)
                rows[-len(residual) :] = residual[:, block]
                wide = rows.view(np.float32).reshape(size + 1, -1).astype(float)
                total += wide @ wide.T
            return total

        both = reduce(iadd, self._each(add_up, spans, machine), np.zeros((size + 1, size + 1)))
        both /= self.energy(spans)
        return Normal(both[:-1, :-1], both[:-1, -1], float(both[-1, -1]))

    def batch_gradient(
        self, values: Mapping[str, float], source: Samples, target: Samples, weights: Samples
    ) -> Matrix:
        """The sum of each derivative times the weighted residual, over all these samples."""
        output = self._forward.run(self._forward.load(values), source, 0, source.shape[-1])
        return self._back(self._own_backward().load(values), source, (target - output) * weights)


def _energy(rows: Samples) -> float:
    return float(np.vdot(rows, rows).real)
