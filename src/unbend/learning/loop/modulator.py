"""Telling the transmitter's carrier leakage and image from the receiver's.

Alignment finds only their sum. The transmitter's pass through the amplifier, though, and are
compressed and mixed with the signal there. That leaves products at two and three times the drive's
phase, which neither the amplifier alone nor the receiver makes.
"""

from dataclasses import dataclass

import numpy as np

from unbend.captures import Finding
from unbend.learning.loop.forward import ForwardModel, terms
from unbend.learning.loop.measurement import Measurement, shared
from unbend.measure.blocks import decibels, rms
from unbend.signals import Samples

_SAMPLES = 1 << 15
_INNER = slice(48, -48)
"""At the ends, the model's taps wrap around and the device may start from rest."""
_BLOCKS = 32
"""The scatter between so many blocks gives standard errors that hold for coloured errors."""
_SIGMAS = 4.0
_NEGLIGIBLE_DB = -60.0
"""An impairment below this adds under 0.1 % of EVM."""
_UNDECIDED_DB = -45.0
"""An impairment that may hide above this, with 0.6 % of EVM, is worth a warning."""


@dataclass(frozen=True)
class Modulator:
    """A transmitter that makes  u + image conj(u) + leakage  of a drive u."""

    image: complex = 0
    leakage: complex = 0

    def __call__(self, drive: Samples) -> Samples:
        return drive + self.image * drive.conj() + self.leakage

    def undo(self, wanted: Samples) -> Samples:
        """The drive of which it makes `wanted`."""
        wanted = wanted - self.leakage
        return (wanted - self.image * wanted.conj()) / (1 - abs(self.image) ** 2)


def find_modulator(bare: Measurement) -> tuple[Modulator, list[Finding]]:
    """The transmitter's significant impairments, from a measurement in compression."""
    at = shared(bare, most=_SAMPLES)
    drive, output = bare.drive[at].astype(complex), bare.output[at].astype(complex)
    directions = np.array([drive.conj(), np.full(len(drive), rms(drive))])
    sizes, spreads = _step(drive, output, directions)
    significant = (abs(sizes) > _SIGMAS * spreads) & (abs(sizes) > 10 ** (_NEGLIGIBLE_DB / 20))
    if significant.any():
        sizes += _step(drive + sizes @ directions, output, directions)[0]
    findings, removed = [], {finding.kind for finding in bare.findings}
    names = {"image": "An image", "dc": "Carrier leakage"}
    for (kind, name), size, spread, real in zip(
        names.items(), sizes, spreads, significant, strict=True
    ):
        if real:
            text = (
                f"{name} at {2 * decibels(abs(size)):.1f} dB is the transmitter's, not the "
                "receiver's, and the model cancels it."
            )
            findings.append(Finding(f"transmitter {kind}", "corrected", text))
        elif kind in removed and 2 * decibels(_SIGMAS * spread) > _UNDECIDED_DB:
            text = (
                f"{name} may be the transmitter's: the device is too linear to tell. If it is, "
                "the EVM is higher than shown. Set faults to transmitter to cancel it."
            )
            findings.append(Finding(f"transmitter {kind}", "warning", text))
    image, leakage = (sizes * significant).tolist()
    return Modulator(image, leakage * rms(drive)), findings


def _step(drive: Samples, output: Samples, directions: Samples) -> tuple[Samples, Samples]:
    """A Gauss-Newton step on how much of each direction to add to the drive, and its errors."""
    model, small = ForwardModel.fitted(drive, output), 1e-4
    still = model(drive)
    moves = [unit * direction for direction in directions for unit in (1, 1j)]
    slopes = [(model(drive + small * move) - still) / small for move in moves]
    # What the amplifier or the receiver could have made is taken out of both sides.
    others = np.vstack([terms(drive, model.top), np.ones(len(drive)), output.conj()])[:, _INNER]
    rows = np.array([*slopes, output])[:, _INNER]
    gram = others.conj() @ others.T
    gram += np.diag(1e-10 * gram.diagonal())
    rows -= np.linalg.solve(gram, others.conj() @ rows.T).T @ others
    basis, left = rows[:-1], rows[-1]
    inverse = np.linalg.pinv((basis.conj() @ basis.T).real)
    parts = inverse @ (basis.conj() @ left).real
    scores = inverse @ (basis.conj() * (left - parts @ basis)).real
    sums = np.array([block.sum(axis=1) for block in np.array_split(scores, _BLOCKS, axis=1)])
    return parts.view(complex), np.sqrt(np.sum(sums**2, axis=0).reshape(-1, 2).sum(axis=1))
