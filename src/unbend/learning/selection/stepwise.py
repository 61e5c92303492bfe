"""Which coefficients to keep: stepwise regression on v @ gram @ v - 2 gradient @ v."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from unbend.learning.solvers.objective import Matrix

Indices = NDArray[np.intp]


def beyond(gram: Matrix, gradient: Matrix, kept: Indices) -> tuple[Matrix, Matrix]:
    """What the `kept` coefficients explain of all others, and the gradient that they leave.

    The first is the top of a Cholesky factor F with `kept` as its pivots: gram - F.T @ F remains.
    """
    whitening = np.linalg.inv(np.linalg.cholesky(gram[np.ix_(kept, kept)]))
    factor = whitening @ gram[kept]
    return factor, gradient - (whitening @ gradient[kept]) @ factor


def grow(gram: Matrix, gradient: Matrix, kept: Indices, size: int) -> Indices:
    """`kept`, and then one by one whichever coefficient lowers the quadratic most, up to `size`."""
    top, left = beyond(gram, gradient, kept)
    more = max(min(size, len(gram)) - len(kept), 0)
    factor = np.vstack([top, np.zeros((more, len(gram)))])
    novelty = gram.diagonal() - np.einsum("ij,ij->j", top, top)
    floor = 1e-12 * gram.diagonal() + 1e-300
    chosen = list(kept)
    while (count := len(chosen)) < len(factor):
        gain = np.where(novelty > floor, left**2 / np.maximum(novelty, floor), 0)
        gain[chosen] = 0
        best = gain.argmax()
        if gain[best] <= 0:
            break
        pivot = np.sqrt(novelty[best])
        factor[count] = (gram[best] - factor[:count, best] @ factor[:count]) / pivot
        left = left - factor[count] * (left[best] / pivot)
        novelty -= factor[count] ** 2
        chosen.append(best)
    return np.array(chosen, np.intp)


def shrink(gram: Matrix, gradient: Matrix, kept: Indices) -> Iterator[tuple[Indices, Matrix]]:
    """`kept` and its best values, again and again, each time without the one missed least."""
    inverse = np.linalg.inv(gram[np.ix_(kept, kept)])
    values, variance = inverse @ gradient[kept], inverse.diagonal().copy()
    factor, alive = np.zeros_like(inverse), np.ones(len(kept), bool)
    for count in range(len(kept)):
        yield kept[alive], values[alive]
        variance = np.maximum(variance, 1e-14 * np.abs(inverse.diagonal()))
        worst = np.where(alive, values**2 / variance, np.inf).argmin()
        pivot = np.sqrt(variance[worst])
        factor[count] = (inverse[worst] - factor[:count, worst] @ factor[:count]) / pivot
        # A covariance cannot exceed its two deviations, though rounding may say so in a matrix that
        # is all but singular. Unchecked, that would grow from step to step.
        factor[count] = factor[count].clip(-np.sqrt(variance), np.sqrt(variance))
        values = values - factor[count] * (values[worst] / pivot)
        variance -= factor[count] ** 2
        alive[worst] = False
