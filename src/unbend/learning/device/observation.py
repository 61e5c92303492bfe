"""Finding the band that a receiver passes, where that is narrower than the distortion."""

import numpy as np

from unbend.learning.device.model import Device
from unbend.learning.device.stretches import FREQUENCY, SIZE
from unbend.signals import Samples

_STOPPED = 0.25
"""No amplifier's own response falls 12 dB so near its band. A receiver's filter does."""
_EDGE = 0.5**0.5


def observed_band(device: Device, sent: Samples) -> tuple[float, float] | None:
    """The -3 dB edges in cycles per sample, if the recorded response stops on either side.

    `sent` is the input's density at each `FREQUENCY`. The distortion serves as the test signal.
    """
    level, middle = (
        abs(device.recorded_response(SIZE)),
        int(np.average(FREQUENCY, weights=sent) * SIZE),
    )
    edges = []
    for side in (-1, 1):
        lines = np.arange(middle, side * (SIZE // 2), side)
        # The band itself may have notches, as an echo makes them.
        last = np.flatnonzero(sent[lines] > 0.01 * sent.max()).max(initial=0)
        stopped = last + np.flatnonzero(level[lines[last:]] < _STOPPED)
        passed = np.flatnonzero(level[lines[: stopped[0]]] > _EDGE) if stopped.size else stopped
        edges.append(lines[passed[-1]] / SIZE if passed.size else float(side))
    return None if edges == [-1, 1] else (float(edges[0]), float(edges[1]))
