"""A Gram matrix from a sketch of the Jacobian.

Samples are added to each other with random signs before any products are taken. The cross terms
cancel on average, and unlike in a subset of the samples, no rare peak is missed.
"""

from collections.abc import Callable
from functools import cache
from itertools import combinations_with_replacement

import numpy as np
from numpy.typing import NDArray

from unbend.graph.cores import each_on_all_cores
from unbend.graph.floating import Loaded, Machine, aligned_zeros
from unbend.graph.kernel import LINE, TILE
from unbend.learning.solvers.batches import Batch, emphasized
from unbend.signals import Samples

_MOST_HELD = 1 << 23  # values of the sketch at a time
_SQUARE = 160  # rows of the matrix in one core's share; BLAS slows down on fewer


def sketched_gram(
    jacobian: Machine,
    loaded: Loaded,
    batches: list[Batch],
    size: int,
    columns: int,
    emphasis: Callable[[Samples], Samples] | None,
) -> NDArray[np.float64]:
    """J J' for `size` coefficients, from about `columns` sums of the samples in `batches`."""
    count, longest = jacobian.layout.output_rows, max(batch.length for batch in batches)
    width = power_of_two(
        min(max(3 * columns // (2 * len(batches)), TILE), longest // jacobian.stride)
    )
    # A circular filter may follow the sums if the sign holds over each stretch that is added.
    signs = _signs(longest).repeat(width if emphasis else 1)

    def fill(job: tuple[Batch, Samples]) -> None:
        batch, room = job
        factors = batch.weight[0, :: jacobian.stride]
        jacobian.fold(loaded, batch.source, 0, factors * signs[: len(factors)], room)
        if emphasis:
            room[...] = emphasized(room, emphasis, width)

    gram, most = np.zeros((size, size)), max(_MOST_HELD // (count * width), 1)
    while batches:
        some, batches = batches[:most], batches[most:]
        # Without the spare columns, rows would lie a power of two apart and share a cache set.
        rows = aligned_zeros((count, len(some) * width + LINE), jacobian.output_type)
        rooms = np.hsplit(rows[:, :-LINE], len(some))
        each_on_all_cores(fill, [*zip(some, rooms, strict=True)])
        _add_products(gram, rows.view(np.float32).reshape(size, -1))
    return gram * jacobian.stride


def power_of_two(most: int) -> int:
    """The highest one up to `most`, and at least 1."""
    return 1 << max(most, 1).bit_length() - 1


@cache
def _signs(count: int) -> Samples:
    return np.random.default_rng(0).choice(np.array([-1, 1], np.float32), count)


def _add_products(gram: NDArray[np.float64], rows: Samples) -> None:
    edges = np.linspace(0, len(rows), max(len(rows) // _SQUARE, 1) + 1).astype(int)

    def add(square: tuple[slice, slice]) -> None:
        a, b = square
        gram[a, b] += rows[a] @ rows[b].T
        gram[b, a] = gram[a, b].T

    each_on_all_cores(add, [*combinations_with_replacement(map(slice, edges, edges[1:]), 2)])
