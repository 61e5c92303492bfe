"""Normal equations from correlations, for equations that are linear in their coefficients.

The terms of a memory polynomial are a few base signals at many lags. The product of two terms
depends only on their bases and the difference of their lags, apart from the ends of the data, so
the cross-correlations of the bases hold the whole matrix.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from unbend.graph.cores import on_all_cores
from unbend.graph.expression import ONE, Node, Real
from unbend.graph.floating import Machine
from unbend.graph.ports import lanes, to_lanes
from unbend.graph.program import schedule
from unbend.learning.records import Span, Spans
from unbend.learning.solvers.batches import Batch, batches
from unbend.learning.solvers.objective import Matrix, Normal, Objective

_BATCH = 1 << 14  # samples; with fewer, the way back from the spectra takes most of the time


def linear_normal(objective: Objective, spans: Spans) -> Normal:
    """The exact normal equations of a linear equation, at zero."""
    equation, channels = objective.equation, len(objective.lanes)
    bases: dict[Node | None, int] = {}
    columns = []  # sign, base and lag of each coefficient's term in each channel
    for outputs in objective.derivatives:
        for part in ((outputs[n].re, outputs[n].im)[q] for n, q in lanes(equation.outputs)):
            sign, taps = part.factor if part else (0, ())
            node, lag = taps[0] if taps else (None, 0)
            columns.append((sign, bases.setdefault(node, len(bases)) if sign else 0, lag))
    masked = any(span.record.counted is not None for span in spans)
    if masked or objective.problem.emphasis is not None or len(bases) > len(columns) / 3:
        return objective.normal(dict.fromkeys(objective.names, 0.0), spans, precise=True)
    columns += [(1, len(bases) + channel, 0) for channel in range(channels)]  # the target
    sign, base, lag = np.array(columns).reshape(-1, channels, 3).T
    first, reach = lag.min(), int(np.ptp(lag))
    lag = lag - first
    signals = {str(row): Real.of(node) if node else ONE for node, row in bases.items()}
    machine = Machine(schedule(equation.inputs, signals))
    loaded = machine.load({})

    def signals_of(piece: Span) -> tuple[Matrix, Matrix]:
        record, span = piece.record, piece.at
        start, stop = span.start - first - reach, span.stop - first
        rows = np.zeros((len(bases) + channels, stop - start + 2 * reach))
        inside = rows[:, reach : reach + stop - start]
        inside[: len(bases)] = machine.run(loaded, record.source, start, stop)
        target = to_lanes(piece.of(record.target), equation.outputs)
        inside[len(bases) :, span.start - start : span.stop - start] = target.T
        rows *= record.weight**0.5
        # A correlation also counts the rows in which the lags slide past either end.
        ends = np.r_[reach : 2 * reach, rows.shape[1] - reach : rows.shape[1]]
        surplus = np.hstack(rows[base[..., None], ends - lag[..., None]] * sign[..., None])
        return rows[:, reach:], surplus

    def correlate(batch: Batch) -> tuple[Matrix, Matrix]:
        # The zeros that end each span's rows keep it apart from the next.
        rows, surplus = map(np.hstack, zip(*map(signals_of, batch.spans), strict=True))
        return _correlations(rows, reach), surplus @ surplus.T

    correlations, gram = np.zeros(()), np.zeros((sign.shape[1],) * 2)
    for some, surplus in on_all_cores(correlate, [*batches(spans, reach, reach, _BATCH)]):
        correlations = correlations + some
        gram -= surplus
    both_ways = np.concatenate([correlations[:0:-1].transpose(0, 2, 1), correlations])
    for s, b, at in zip(sign, base, lag, strict=True):
        # both_ways[reach + at[i] - at[j], b[i], b[j]], by a flat index, which is far quicker.
        count = len(correlations[0])
        block = both_ways.take((((reach + at) * count + b) * count)[:, None] + (b - at * count**2))
        block *= s
        block *= s[:, None]
        gram += block
    gram /= objective.energy(spans)
    return Normal(gram[:-1, :-1], gram[:-1, -1], gram[-1, -1])


def _correlations(rows: Matrix, reach: int) -> Matrix:
    """c[d, a, b] = sum over n of rows[a, n] rows[b, n + d], for d from 0 to `reach`."""
    size = 1 << (3 * reach + 64).bit_length()
    hop = size - reach
    padded = np.pad(rows, ((0, 0), (0, -rows.shape[1] % hop + reach)))
    segments = sliding_window_view(padded, size, axis=1)[:, ::hop]
    later = np.ascontiguousarray(np.fft.rfft(segments).transpose(2, 1, 0))
    earlier = np.conj(np.fft.rfft(segments[..., :hop], size).transpose(2, 0, 1), order="C")
    return np.fft.irfft(earlier @ later, size, axis=0)[: reach + 1]
