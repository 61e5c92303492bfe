"""What is expected of a port's weights before any data is seen, and how the data revises that."""

from collections.abc import Mapping

import numpy as np
from scipy import linalg

from unbend.learning.amplifier.path import Path
from unbend.signals import Samples

_DEVIATIONS = {
    # At first, at least and at most. A spline's pieces are small, so their weights may be large.
    "curve": (1, 3e-3, 100),
    "input": (3e-3, 2e-4, 0.02),
    "state": (0.1, 1e-5, 10),
    "band": (0.1, 1e-5, 10),
    "supply": (0.02, 1e-5, 0.1),
    "matching": (0.2, 1e-5, 1),
    "crosstalk": (0.05, 1e-5, 1),
    "drive": (0.02, 1e-5, 0.3),
    "skirts": (0.3, 1e-5, 3),
    # These are fixed, so that their standard errors tell whether they are there at all.
    "modulator": (0.02, 0.02, 0.02),
    "receiver": (0.05, 0.05, 0.05),
}
_MATCH = np.outer((1, 0.05, 10), (0.1, 0.055, 0.017))
"""The same for the slope, the bend and the twist of H, for each width from the centre."""
_PROOF = 9
"""Most of a filter's taps are zero, so one must stand three times above its noise to stay. Looser
ones would fit what the model misses within the band, at the price of any gain outside it."""
_PROBED_INPUT, _PROBED_PROOF = (0.03, 2e-4, 0.3), 3
"""A probe shows that gain, so the taps may then be as large as a steep filter's."""
_UNDER_TONES = 0.01
"""Under a few tones, memory is one more function of the envelope, and would replace the curve."""


class Prior:
    """Each weight is normal around zero, with a variance that it shares with those like it."""

    def __init__(self, path: Path, earlier: "Prior | None" = None) -> None:
        sizes = {name: len(weights) for name, weights in path.weights.items()}
        limits = np.hstack([_deviations(path, *term) for term in sizes.items()])
        self.variance, self._least, self._most = limits**2
        self._alike = linalg.block_diag(*(_alike(*term) for term in sizes.items()))
        self._names = np.repeat([*sizes], [*sizes.values()])
        self._proof = _PROBED_PROOF if path.band.is_probed else _PROOF
        if earlier:
            kept = np.isin(earlier._names, self._names)
            self.variance[np.isin(self._names, earlier._names)] = earlier.variance[kept]

    def named(self, vector: Samples) -> Mapping[str, Samples]:
        return {name: vector[self._names == name] for name in dict.fromkeys(self._names.tolist())}

    def revise(self, weights: Samples, determined: Samples) -> None:
        """MacKay's update: the variances under which the data is more likely.

        `determined` is how far the data, and not the prior, set each weight, from 0 to 1.
        """
        squares = self._alike @ (abs(weights) ** 2 + 1e-3 * self.variance)
        proof = np.where(np.isin(self._names, ("input", "output")), self._proof, 1)
        likely = squares / (self._alike @ (proof * determined + 1e-3))
        self.variance = np.clip(likely, self._least, self._most)


def _deviations(path: Path, name: str, size: int) -> Samples:
    if name == "match":
        return _MATCH
    if name == "input" and path.band.is_probed:
        return np.outer(_PROBED_INPUT, np.ones(size))
    if name == "output":
        # G is seen wherever there is distortion, and may hold a receiver's steep filter.
        far = abs(path.behind.lags) * min(1, 4 * path.band.width)
        # Tones repeat, so that a far tap could stand in for any other term.
        most = 0.9 / np.hypot(3, far) / (1 + far**2 * path.band.has_few_lines)
        return np.array([most, np.minimum(0.004 / (4 + far**2), most), most])
    limits = np.outer(_DEVIATIONS[name.split()[0]], np.ones(size))
    if "memory" in name and path.band.has_few_lines:
        limits *= _UNDER_TONES
    if name == "curve":  # The gain and its third-order term are always there. One in |u| is rare.
        limits[:2, :3] = (1, 0.1, 1), (0.3, 1e-4, 0.1)
    return limits


def _alike(name: str, size: int) -> Samples:
    """Neighbouring taps and knots are of a size, and so are all weights of any other term."""
    if name not in ("input", "output", "curve"):
        return np.eye(size) if name == "match" else np.ones((size, size))
    alike = np.exp(-0.5 * ((np.arange(size)[:, None] - np.arange(size)) / 1.5) ** 2) + 1e-3
    return linalg.block_diag(np.eye(3), alike[3:, 3:]) if name == "curve" else alike
