"""A laser's rate equations in their own units, integrated in one compiled loop."""

import numba
import numpy as np

from unbend.signals import Samples

Constants = tuple[float, float, float, float, float]


@numba.njit(inline="always", error_model="numpy")
def _rates(
    carriers: float, photons: float, current: float, constants: Constants
) -> tuple[float, float]:
    lifetimes, transparency, compression, spontaneous, _ = constants
    stimulated = max(carriers - transparency, 0.0) * photons / (1 + compression * photons)
    return (
        lifetimes * (max(current, 0.0) - carriers - stimulated),
        stimulated - photons + spontaneous * carriers,
    )


# With no check for a division by zero, the runs fill the processor's vector lanes.
@numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})
def integrate(
    constants: Constants, start: tuple[float, float], currents: Samples, step: float
) -> tuple[Samples, Samples]:
    """The photons at each sample and the phase gained up to the next, by classical Runge-Kutta.

    Each column of `currents` is a run of its own, and a cubic between samples that lie `step`
    apart. Carriers and photons are `start` at the second sample, and the results reach from there
    to the last sample but two.
    """
    steps, runs = currents.shape[0] - 3, currents.shape[1]
    carriers, photons = np.full(runs, start[0]), np.full(runs, start[1])
    light, turns = np.empty((steps, runs)), np.empty((steps, runs))
    threshold, alpha, half = constants[1] + 1, constants[4], step / 2
    for k in range(steps):
        before, now, then, after = currents[k], currents[k + 1], currents[k + 2], currents[k + 3]
        lit, turned = light[k], turns[k]
        for run in range(runs):
            n, s = carriers[run], photons[run]
            midway = (9 * (now[run] + then[run]) - before[run] - after[run]) / 16
            n1, s1 = _rates(n, s, now[run], constants)
            n2, s2 = _rates(n + half * n1, s + half * s1, midway, constants)
            n3, s3 = _rates(n + half * n2, s + half * s2, midway, constants)
            n4, s4 = _rates(n + step * n3, s + step * s3, then[run], constants)
            lit[run] = s
            # The phase's rate is linear in the carriers, so its four stages reduce to this.
            turned[run] = step * alpha / 2 * (n - threshold + step / 6 * (n1 + n2 + n3))
            carriers[run] = n + step / 6 * (n1 + 2 * (n2 + n3) + n4)
            photons[run] = s + step / 6 * (s1 + 2 * (s2 + s3) + s4)
    return light, turns
