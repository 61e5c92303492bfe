"""Telling a receiver that clips from a device that saturates.

Samples of a clipped receiver pile up at exactly one value. Those of a saturated device do not,
since noise is added after it, except in a simulation that has no noise anywhere.
"""

from collections.abc import Iterator

import numpy as np

from unbend.captures.result import Finding
from unbend.captures.sync.regression import Regression
from unbend.errors import UnbendError
from unbend.measure.blocks import BLOCK
from unbend.signals import Samples

MOST_CLIPPED = 5e-4


def clipping(
    raw: Samples, rows: Samples, regression: Regression, refuse: bool
) -> Iterator[Finding]:
    """Refuse or warn of clipping in `raw`, of which `rows` are the regression's excerpts."""
    looked = raw[:: len(raw) // (4 * BLOCK) | 1]
    parts = (looked.real, looked.imag) if np.iscomplexobj(raw) else (looked,)
    clipped = np.any([_piled(sign * part) for part in parts for sign in (1, -1)], axis=0)
    if np.iscomplexobj(rows) and not clipped.any():
        # A bound on the magnitude is the amplifier's, unless white noise plainly came before it.
        level = abs(looked)
        clipped = _piled(np.minimum(level, (1 - 1e-6) * level.max()))
        if clipped.mean() <= MOST_CLIPPED or not _noisy_within(rows, regression, white=True):
            return
    if not clipped.any():
        return
    text = f"{100 * clipped.mean():.2g} % of the output's samples lie flat at its full scale"
    remedy = "Attenuate the feedback or raise the receiver's reference level, and record again."
    if (
        refuse
        and clipped.mean() > MOST_CLIPPED
        and (np.iscomplexobj(rows) or _noisy_within(rows, regression))
    ):
        raise UnbendError(
            f"The receiver clipped: {text}, and a model would take that for the device. {remedy}"
        )
    yield Finding("clipping", "warning", f"The receiver may have clipped: {text}. {remedy}")


def _piled(values: Samples) -> Samples:
    """The samples at the highest value, if they far outnumber those at each of the next few."""
    rail = values == values.max()
    if rail.sum() >= 4 and values.max() != 0:
        below = np.unique(values[~rail], return_counts=True)[1][-4:]
        if below.size and rail.sum() >= 3 + 3 * below.max():
            return rail
    return np.zeros_like(rail)


def _noisy_within(rows: Samples, regression: Regression, white: bool = False) -> bool:
    """Whether the output is noisy well within its limits, and if asked, with white noise."""
    values = rows.reshape(-1) - (0 if np.iscomplexobj(rows) else (rows.max() + rows.min()) / 2)
    within = np.flatnonzero(abs(values) < 0.7 * abs(values).max())[:8192]
    basis = np.column_stack([regression.basis[:, within].T, np.ones(len(within))])
    left = values[within] - basis @ np.linalg.lstsq(basis, values[within])[0]
    energy = np.vdot(left, left).real
    coloured = abs(np.vdot(left[:-1], left[1:])) > 0.2 * energy
    return bool(energy > 1e-7 * len(within) * values.var() and not (white and coloured))
