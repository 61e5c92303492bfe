"""What each word length costs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from unbend.deploy.quantization.calibration import calibrated, worst_usable_db
from unbend.deploy.quantization.fixed_model import BITS, FixedModel
from unbend.deploy.quantization.quantizing import Formats
from unbend.deploy.quantization.stimulus import calibration_signal, loudest
from unbend.errors import UnbendError, require_positive
from unbend.measure import aclr, estimate_channel, nmse_db
from unbend.models.model import Model
from unbend.options import ExportOptions
from unbend.signals import Samples, Signal

FLOOR_DB = ExportOptions.floor_db


@dataclass(frozen=True)
class Precision:
    """A word length's figures on the calibration signal.

    Args:
        nmse_db: Of the integer output against the floating-point output.
        aclr_db: The worse side's leakage from that error alone, in dBc: the best ACLR that an
            otherwise perfect system reaches. None where the model has no channel.
        loss_db: The predicted rise of an NMSE or ACLR that is at `floor_db` in floating point,
            whichever rises more.
        fits: Whether the word length is long enough to be exported.
    """

    bits: int
    nmse_db: float
    aclr_db: float | None
    loss_db: float
    fits: bool


def precision(fixed: FixedModel, x: Samples, floor_db: float = FLOOR_DB) -> Precision:
    """The figures of `fixed` on `x`."""
    if not -200 <= floor_db < 0:
        raise UnbendError(f"The floor is a negative figure in dB, such as -50, not {floor_db}.")
    model, x = fixed.model, loudest(x)
    exact, got = model.limited(x), fixed(x)
    rate = model.sample_rate or 1.0
    channel = (model.sample_rate and model.channel) or estimate_channel(np.atleast_2d(x)[0], rate)
    error_db, leakage_db = nmse_db(got.ravel(), exact.ravel()), None
    if channel and model.is_complex:
        beyond = channel.beyond(np.fft.fftfreq(x.shape[-1], 1 / rate))
        # The gap keeps the measuring window from carrying the signal into the next channel.
        inside, inner = (beyond < -gap for gap in (0, channel.spacing / 10))
        lines = np.fft.fft(exact)
        clean = np.fft.ifft(lines * inner)
        clean *= np.linalg.norm(lines * inside) / np.linalg.norm(lines * inner)
        ports = (aclr(row, rate, channel).worst_db for row in np.atleast_2d(clean + (got - exact)))
        leakage_db = max(filter(None, ports), default=None)
    worst_db = error_db if leakage_db is None else max(error_db, leakage_db)
    loss_db = 10 * math.log10(1 + 10 ** ((worst_db - floor_db) / 10))
    return Precision(
        fixed.bits, error_db, leakage_db, loss_db, error_db <= worst_usable_db(fixed.bits)
    )


def word_lengths(
    model: Model,
    calibrate: ArrayLike | Signal | None = None,
    *,
    floor_db: float = FLOOR_DB,
    **formats: Unpack[Formats],
) -> list[Precision]:
    """The figures of every word length, shortest first.

    Args:
        floor_db: The NMSE and ACLR that the system reaches with the floating-point model.
    """
    x = calibration_signal(model, calibrate)
    calibration = calibrated(model, x, **formats)
    rows, refusal = [], None
    for bits in BITS:
        try:
            fixed = calibration.fresh(bits)
        except UnbendError as error:
            refusal = error
        else:
            rows.append(precision(fixed, x, floor_db))
    if refusal and not rows:
        raise refusal
    return rows


def shortest(rows: Sequence[Precision], max_loss_db: float) -> int:
    """The fewest bits that lose no more than `max_loss_db`."""
    require_positive(max_loss_db, "The loss")
    for row in rows:
        if row.fits and row.loss_db <= max_loss_db:
            return row.bits
    best = min(rows, key=lambda row: row.loss_db)
    raise UnbendError(
        f"No word length stays within {max_loss_db:g} dB: {best.bits} bits lose "
        f"{best.loss_db:.2g} dB. Allow more, or fit a model of lower order."
    )
