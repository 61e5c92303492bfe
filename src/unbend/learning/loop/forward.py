"""A small model of a device, quick enough to fit in every round, that tells what to expect."""

from dataclasses import dataclass

import numpy as np

from unbend.measure.blocks import peak
from unbend.signals import Samples

_POWERS = {-3: 1, -2: 1, -1: 3, 0: 6, 1: 3, 2: 3, 3: 1, 4: 1, 5: 1, 6: 1}
"""For each lag, how many powers of the envelope it gets."""
_RIDGE = 1e-6
"""Keeps the response tame at the frequencies that the drive did not excite."""


@dataclass(frozen=True, eq=False)
class ForwardModel:
    """A memory polynomial whose gain is held above the amplitude `top`."""

    weights: Samples
    top: float

    @classmethod
    def fitted(cls, drive: Samples, output: Samples) -> "ForwardModel":
        top = peak(drive)
        basis = _terms(drive, top)
        gram = basis.conj() @ basis.T
        gram += np.diag(_RIDGE * gram.diagonal())
        return cls(np.linalg.solve(gram, basis.conj() @ output), top)

    def __call__(self, drive: Samples) -> Samples:
        return self.weights @ _terms(drive, self.top)


def _terms(drive: Samples, top: float) -> Samples:
    """The model's terms, one in each row."""
    v = drive.astype(np.result_type(drive, float)) / top
    # A real signal's curve may differ between its two polarities.
    envelope = np.minimum(np.abs(v), 1) if np.iscomplexobj(v) else np.clip(v, -1, 1)
    powers = [v]
    while len(powers) < max(_POWERS.values()):
        powers.append(powers[-1] * envelope)
    return np.array([np.roll(p, lag) for lag, count in _POWERS.items() for p in powers[:count]])
