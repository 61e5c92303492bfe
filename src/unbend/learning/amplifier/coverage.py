"""The drives whose output a capture tells."""

from typing import NamedTuple, Self

import numpy as np
from scipy.ndimage import maximum_filter1d

from unbend.learning.amplifier.model import Amplifier
from unbend.learning.amplifier.stretches import FREQUENCY, SIZE, densities
from unbend.learning.pairs import Pair
from unbend.measure.blocks import around_peak, peak
from unbend.signals import Samples

SKIRT = 3e-3
"""Below this part of the in-band density, a file need not hold what was played."""
_COVERS = {"plain": 16, "probe": 16, "predistorted": 2}
"""A capture tells the output for a drive with so many times its density. A drive's shoulders follow
from its band, as the amplifier's distortion does, so they tell of little more than themselves."""
_EXPLAINED = 0.1
"""The model must miss less than this of a drive's shoulders. A small level error does."""
_BACKED_OFF = {"plain": 0.45, "probe": 0.45, "predistorted": 0.85}
"""A capture does not confirm a drive that peaks 7 dB lower, where traps and bias differ. A drive's
capture confirms only its own level."""
_EXCERPT = 1 << 15


class Coverage(NamedTuple):
    """For each port and `FREQUENCY`, the highest density of a drive, in the layout's units.

    Args:
        lowest_peak: That of a drive which it can confirm.
        excited: That for which the capture shows the amplifier's response.
        trusted: That for which it confirms a prediction.
    """

    lowest_peak: float
    excited: Samples
    trusted: Samples

    @classmethod
    def of(cls, pair: Pair, amplifier: Amplifier) -> Self:
        layout, paths = amplifier.layout, amplifier.paths
        at = slice(None) if layout.memory.states else around_peak(pair.x, layout.step * _EXCERPT)
        x, y = pair.x[..., at], pair.y[..., at]
        sent = densities(drive := layout.inward(x))
        is_strong = sent > SKIRT * np.average(sent, 1, sent, keepdims=True)
        excited = _COVERS[pair.kind] * sent * (is_strong | (pair.kind != "plain"))
        for row, path in zip(excited, paths, strict=True):
            # A response is smooth, so this bridges the valley between a signal and a probe's noise.
            row[:] = maximum_filter1d(row, round(0.25 * path.band.width * SIZE) + 1, mode="wrap")
            low, high = path.observed or (-1, 1)
            row *= (low <= FREQUENCY) & (high >= FREQUENCY)
        trust: Samples | float = 1.0
        if pair.kind == "probe":
            # Behind an input filter less of the probe arrives, and the filter is less well known.
            trust = np.minimum([abs(path.input_response(SIZE)) for path in paths], 1) ** 3
        elif pair.kind == "predistorted":
            inner = slice(pair.parts.guard, -pair.parts.guard)
            missed = densities(layout.inward(y - amplifier(x), layout.gain)[:, inner])
            missed = np.maximum(missed - 1.5 * np.quantile(missed, 0.25, 1, keepdims=True), 0)
            outside = [path.band.outside for path in paths]
            trust = float((missed * outside).sum() <= _EXPLAINED * (sent * outside).sum())
        return cls(_BACKED_OFF[pair.kind] * peak(drive), excited, trust * excited)

    def reaches(self, drive_peak: float) -> bool:
        return drive_peak > self.lowest_peak and bool(self.trusted.any())
