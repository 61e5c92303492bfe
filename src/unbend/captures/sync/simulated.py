"""Recognising a simulated device, whose output follows from its input without noise or delay.

Any correction could only harm such an output, however well the estimates are made.
"""

from itertools import combinations, combinations_with_replacement

import numpy as np
from scipy.linalg import lstsq, qr

from unbend.captures.sync.recording import REACH, Recording
from unbend.captures.sync.regression import FARTHEST, Term, is_biased, term_values
from unbend.captures.sync.stimulus import Stimulus, thinned
from unbend.signals import Samples

_EXACT = 1e-10  # -100 dB, which no bench reaches
_INTERPOLATED = 1e-8  # what the interpolator allows
_SHORT = 4  # more lags than these imitate any fraction of a sample that closely
_BEYOND = FARTHEST + 1
_ROWS = 768


def _terms_at(lag: int) -> list[Term]:
    powers = range(9 if lag == 0 else 7 if -2 <= lag <= 7 else 1)
    crosses = (-2, -1, 1, 2) if 0 <= lag <= 3 else ()
    return [Term(lag, p) for p in powers] + [Term(lag, p, c) for p in (1, 2, 4) for c in crosses]


_TERMS = tuple(term for lag in range(-FARTHEST, FARTHEST + 1) for term in _terms_at(lag))


def static_offset(x: Stimulus, y: Samples) -> float | None:
    """If each output sample is one function of the input sample, the DC offset in it."""
    at = thinned(np.arange(len(x)), 8192)
    sent, heard = (v[at].astype(np.result_type(v, float)) for v in (x.samples, y))
    level = sent
    if np.iscomplexobj(sent):
        level, heard = abs(sent), heard * np.exp(-1j * np.angle(sent))
    order = level.argsort()
    level, heard = level[order], heard[order]
    width = level[2:] - level[:-2]
    between = np.divide(level[1:-1] - level[:-2], width, out=np.zeros_like(width), where=width > 0)
    errors = abs(heard[1:-1] - heard[:-2] - between * (heard[2:] - heard[:-2]))
    errors /= y[at].std() or 1
    # The samples thin out towards the peak, where a curve bends away from its chords.
    if np.median(errors) > 3e-5 or np.quantile(errors, 0.9) > 1e-3 or (errors > 0.1).sum() > 2:
        return None
    if np.iscomplexobj(sent):
        return 0.0
    if level[0] <= 0 <= level[-1]:
        offset = float(np.interp(0, level, heard))
        return offset if abs(offset) > 1e-3 * heard.std() else 0.0
    slope, offset = np.polyfit(level, heard, 1)
    # What zero would give is unknown. An offset matters only if it hides the sign of the gain.
    return float(offset) if offset / (slope * level.mean() or 1) < -0.9 else 0.0


def exact_offset(x: Stimulus, y: Samples, corrected: Recording | None) -> float | None:
    """If a memory polynomial gives `y` exactly and `corrected` is no simpler, the DC offset."""
    is_complex = np.iscomplexobj(x.samples)
    at = thinned(np.arange(FARTHEST + 2, len(x) - FARTHEST - 2), _ROWS)
    if len(at) < 1.5 * len(_TERMS) or np.iscomplexobj(y) != is_complex:
        return None
    heard = y[at].astype(np.result_type(y, float))
    constant, volterra = np.ones((len(at), 0 if is_complex else 1)), _volterra(x, at)
    basis = np.hstack([constant, term_values(x, at, 1, _TERMS).T, volterra])
    # Only causal columns count as lags, so a tap ahead puts a device beyond every lag.
    causal = [term.lag if term.lag >= 0 else _BEYOND for term in _TERMS]
    lags = np.array([0] * constant.shape[1] + causal + [3] * volterra.shape[1])
    basis, lags = basis[:, lags.argsort(kind="stable")], np.sort(lags)
    if (left := _nested(basis, heard))[-1] > _EXACT:
        basis = np.hstack([basis, _distorted_echo(x, at, basis, heard)])
        if _nested(basis, heard)[-1] > _EXACT:
            return None
    if corrected is not None and (delay := float(corrected.delay(len(x) // 2))):
        # A late device needs fewer lags once its delay is removed.
        rounding = 1e3 * np.finfo(corrected.dtype).eps ** 2 + 1e-24
        inner = (at + delay >= REACH) & (at + delay < len(x) - REACH)
        moved = _nested(basis[inner, : len(lags)], corrected.excerpts(at[inner], 1)[:, 0])
        before, exactly, nearly = (
            lags[fits].min(initial=_BEYOND)
            for fits in (left < rounding, moved < rounding, moved < _INTERPOLATED)
        )
        if exactly < before or (nearly <= _SHORT * bool(delay % 1) and before > 2 * _SHORT):
            return None
    if is_complex or (is_biased(x) and _nested(basis[:, 1:], heard)[-1] < _EXACT):
        return 0.0
    offset = float(lstsq(basis, heard, lapack_driver="gelsy", cond=1e-12)[0][0])
    return offset if abs(offset) > 1e-4 * heard.std() else 0.0


def _volterra(x: Stimulus, at: Samples) -> Samples:
    """Further columns: the products of two and three recent samples that are no `Term`."""
    recent = x.excerpts(at - 3, 4).T / np.sqrt(x.power + abs(x.mean) ** 2)
    if np.iscomplexobj(recent):
        triples = [
            (*pair, c) for pair in combinations_with_replacement(range(4), 2) for c in range(4)
        ]
        mixed = [(a, b, c) for a, b, c in triples if c not in (a, b) or abs(a - b) == 3]
        return np.array([recent[a] * recent[b] * recent[c].conj() for a, b, c in mixed]).T
    lags = [*combinations(range(4), 3), (0, 3), (0, 0, 3), (0, 3, 3)]
    return np.array([recent[list(factors)].prod(axis=0) for factors in lags]).T


def _distorted_echo(x: Stimulus, at: Samples, basis: Samples, heard: Samples) -> Samples:
    """Further columns: the powers of the input at the lag where they help most."""
    span = qr(basis, mode="economic", check_finite=False)[0]
    left = heard - span @ (span.conj().T @ heard)
    cubes = term_values(x, at, 1, tuple(Term(lag, 2) for lag in range(-FARTHEST, FARTHEST + 1))).T
    cubes = cubes - span @ (span.conj().T @ cubes)
    gains = abs(left.conj() @ cubes) / (np.linalg.norm(cubes, axis=0) + 1e-9)
    echo = tuple(Term(int(gains.argmax()) - FARTHEST, power) for power in range(1, 7))
    return term_values(x, at, 1, echo).T


def _nested(basis: Samples, values: Samples) -> Samples:
    """The part of the power that the first column leaves, the first two, and so on."""
    parts = qr(np.column_stack([basis, values]), mode="r", check_finite=False)[0][:, -1]
    left = np.cumsum(abs(parts[::-1]) ** 2)[::-1] / (len(values) * values.var() or 1)
    return np.append(left, np.ones(basis.shape[1]))[1 : basis.shape[1] + 1]
