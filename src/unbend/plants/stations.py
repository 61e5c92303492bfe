"""Virtual transmitters as base stations have them: GaN with long memory, bands, and arrays.

A plant with several ports takes and returns an array with a row for each.
"""

from collections.abc import Callable
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from unbend.errors import UnbendError, whole_number
from unbend.graph.ports import Port, admitted
from unbend.plants.amplifiers import AMPLIFIERS, NOISE_DB
from unbend.plants.plant import Plant, envelope_plant, from_db, plant_input, require_between
from unbend.plants.slow_effects import heated, trapped
from unbend.signals import Samples

_PHASES = 8
"""Of one carrier against another. Their mean is exact for products up to the 15th order."""


def gan(
    *,
    trap_samples: float = 3000.0,
    heat_samples: float = 20_000.0,
    looped: bool = False,
    drive_db: float = 0.0,
    noise_db: float | None = NOISE_DB,
    seed: int = 0,
) -> Plant:
    """The Doherty amplifier in GaN, whose gain and phase follow trapped charge q and heat h.

        q[n] = q[n-1] + (|x[n]| - q[n-1]) / (4 if |x[n]| > q[n-1] else trap_samples)
        h[n] = h[n-1] + (|x[n]|² - h[n-1]) / heat_samples
        y = (1 - 0.3 h) exp(-0.2j h) PA(x (1 - 0.12 q) exp(0.07j q))

    Args:
        looped: Whether the drive has been playing in a loop, so that q and h do not start at 0.
    """
    require_between(trap_samples, 4, 1e6, "The traps' time constant", "samples")
    require_between(heat_samples, 4, 1e6, "The thermal time constant", "samples")

    def device(x: Samples) -> Samples:
        q = trapped(np.abs(x), trap_samples, looped)
        h = heated(np.abs(x) ** 2, heat_samples, looped)
        y = AMPLIFIERS["doherty"](x * (1 - 0.12 * q) * np.exp(0.07j * q))
        return y * (1 - 0.3 * h) * np.exp(-0.2j * h)

    return envelope_plant(device, plant_input, drive_db, noise_db, seed)


def shared_gain(power: Samples) -> Samples:
    """The complex gain of the amplifier in `bands`, for the power of its whole input."""
    return np.exp(0.45j * power / (1 + power)) / (1 + (power / 1.2) ** 2) ** 0.25


def bands(*, drive_db: float = 0.0, noise_db: float | None = NOISE_DB, seed: int = 0) -> Plant:
    """One amplifier for two or three bands that lie far apart, each with its own matching.

    A band's output is the part of the amplifier's that turns with its carrier. The other products
    fall between the bands, and are filtered out.
    """

    def matching(x: Samples, band: int, echo: complex) -> Samples:
        echo *= 1j**band
        return np.convolve(x, [1 - 0.6 * echo, echo, -0.4 * echo])[: len(x)]

    def device(x: Samples) -> Samples:
        count = whole_number(len(x), "The number of bands", 3, 2)
        share = count**-0.5  # so that the amplifier's mean load is that of one band alone
        u = share * np.array([matching(row, n, 0.06 + 0.04j) for n, row in enumerate(x)])
        z, circle = np.zeros_like(u), np.exp(2j * np.pi * np.arange(_PHASES) / _PHASES)
        for others in product(circle, repeat=count - 1):
            carriers = np.array([1, *others])
            whole = carriers @ u
            z += np.outer(carriers.conj(), whole * shared_gain(np.abs(whole) ** 2))
        z /= share * _PHASES ** (count - 1)
        return np.array([matching(row, n, 0.05 - 0.03j) for n, row in enumerate(z)])

    return envelope_plant(device, _rows, drive_db, noise_db, seed)


def array(
    *,
    crosstalk_db: float = -20.0,
    drive_db: float = 0.0,
    noise_db: float | None = NOISE_DB,
    seed: int = 0,
) -> Plant:
    """A row of amplifiers, one for each row of the drive, which differ by up to 0.5 dB in drive.

        y = (1 + c exp(-2j) N) PA((1 + c exp(0.7j) N) x),   where N adds up a port's neighbours

    So there is crosstalk c ahead of the amplifiers, which they distort, and as much behind them.
    """
    coupling = from_db(crosstalk_db, "The crosstalk")

    def coupled(x: Samples, phase: float) -> Samples:
        padded = np.pad(x, ((1, 1), (0, 0)))
        return x + coupling * np.exp(1j * phase) * (padded[:-2] + padded[2:])

    def device(x: Samples) -> Samples:
        return coupled(_amplified(coupled(x, 0.7), 0.5), -2.0)

    return envelope_plant(device, _rows, drive_db, noise_db, seed)


def beam(
    elements: int = 16, *, drive_db: float = 0.0, noise_db: float | None = NOISE_DB, seed: int = 0
) -> Plant:
    """An analog array, seen from its beam: the mean of amplifiers 1.5 dB either way in drive."""
    whole_number(elements, "The number of elements", 1024)

    def device(x: Samples) -> Samples:
        return _amplified(np.broadcast_to(x, (elements, len(x))), 1.5).mean(axis=0)

    return envelope_plant(device, plant_input, drive_db, noise_db, seed)


def _amplified(x: Samples, spread_db: float) -> Samples:
    """Each row through the default amplifier, at a drive of its own and the same gain."""
    drives = 10 ** (spread_db / 20 * np.sin(2.4 * np.arange(len(x))))
    return np.array([AMPLIFIERS["default"](d * row) / d for d, row in zip(drives, x, strict=True)])


def _rows(samples: ArrayLike) -> Samples:
    count = len(samples) if isinstance(samples, list | tuple | np.ndarray) else 0
    if count < 2 or np.ndim(samples[0]) != 1:  # type: ignore[index]
        raise UnbendError("This plant has several ports. Pass a signal for each, as [x1, x2].")
    return admitted(samples, (Port("x", True),) * count)


STATIONS: dict[str, Callable[..., Plant]] = {
    "gan": gan,
    "beam": beam,
    "bands": bands,
    "array": array,
}
