"""Virtual power amplifiers. Each has a small-signal gain near 1, saturates, and starts at rest."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from unbend.errors import UnbendError
from unbend.measure.blocks import BLOCK, limited
from unbend.plants.plant import Plant, from_db, plant_input, simulated, white_noise
from unbend.signals import Samples
from unbend.waveforms.waveform import generator

NOISE_DB = -60.0
_MEMORY = 256
"""Samples after which each of `AMPLIFIERS` has forgotten its past. A drive runs block by block."""


def _fir(x: Samples, taps: list[complex]) -> Samples:
    return np.convolve(x, taps)[: x.size]


def _solid_state(x: Samples) -> Samples:
    """Input match, a soft limiter with AM/PM whose supply sags under load, output match."""
    v = _fir(x, [0.97, 0.06 + 0.04j, -0.03 - 0.04j])
    power = np.abs(v) ** 2
    load = power / (1 + power)
    sag = _fir(load, [0.0, 0.4, 0.3, 0.2, 0.1])
    phase = 0.6 * load - 0.12 * sag
    gain = (1 - 0.1 * sag) / (1 + (power / 0.9**2) ** 1.1) ** (1 / 2.2)
    return _fir(v * gain * np.exp(1j * phase), [0.96, 0.07 - 0.03j, -0.03 + 0.03j])


def _saleh(x: Samples) -> Samples:
    """A(r) = 2.1587 r / (1 + 1.1517 r^2), P(r) = 4.0033 r^2 / (1 + 9.104 r^2) radians."""
    # The tube's curve turns over at r = 0.93, so a drive of 1 stays below that.
    power = np.abs(0.8 * x) ** 2
    return x / (1 + 1.1517 * power) * np.exp(4.0033j * power / (1 + 9.104 * power))


def _rapp(x: Samples) -> Samples:
    """A(r) = g r / (1 + (g r / Asat)^2p)^(1/2p), P(r) = a r^q1 / (1 + (r / b)^q2) degrees."""
    r = np.abs(x) * 0.58 / 4.65
    degrees = 2560 * r**2.4 / (1 + (r / 0.114) ** 2.3)
    return x / (1 + (4.65 * r / 0.58) ** 1.62) ** (1 / 1.62) * np.exp(1j * np.radians(degrees))


def _wiener_hammerstein(x: Samples) -> Samples:
    """Ding's filter H, fifth-order polynomial and filter G."""
    from scipy.signal import lfilter

    b1, b3, b5 = 1.0108 + 0.0858j, 0.0879 - 0.1583j, -1.0992 - 0.8891j
    level = 0.45
    v = lfilter([1, 0, 0.5], [1, -0.2], level * x)
    # The polynomial's amplitude levels off at an envelope of 0.75 and then explodes, so stop there.
    v = limited(v, 0.75)
    power = np.abs(v) ** 2
    w = lfilter([1, 0, -0.1], [1, -0.4], v * (b1 + b3 * power + b5 * power**2))
    return w / (level * b1 * (1.5 / 0.8) * (0.9 / 0.6))


def _saturating(v: Samples, sharpness: float) -> Samples:
    """Rapp's limiter, whose output tends to 0.75."""
    return v / (1 + np.abs(v / 0.75) ** sharpness) ** (1 / sharpness)


def _doherty(x: Samples) -> Samples:
    """The carrier device compresses up to the knee, where the peaking device turns on."""
    from scipy.signal import lfilter

    v = _fir(x, [0.95, 0.08 + 0.05j, -0.03 - 0.04j])
    r, knee = np.abs(v), 0.33
    carrier, peaking = np.minimum(r, knee) ** 2, np.tanh(2 * np.maximum(r - knee, 0))
    droop = 0.08 * lfilter([0.2], [1, -0.8], r**2 / (1 + r**2))
    gain = (1 - carrier + 0.18 * peaking - droop) * np.exp(1j * (0.9 * carrier - 0.2 * peaking))
    return _fir(_saturating(v * gain, 5), [0.97, 0.05 - 0.04j, -0.02 + 0.03j])


def _expanding(x: Samples) -> Samples:
    """Deep class AB: the gain rises by 2 dB out of the crossover region, and then saturates."""
    v = _fir(x, [0.96, 0.05 - 0.05j, -0.01 + 0.04j])
    conducting = 1 - np.exp(-((np.abs(v) / 0.3) ** 2))
    return _saturating(v * (1 + 0.26 * conducting) * np.exp(-0.15j * conducting), 4)


def _echoing(x: Samples) -> Samples:
    """The solid-state amplifier between mismatched cables, which return weak, late copies."""
    v = _solid_state(_fir(x, [1, *[0] * 10, 0.04j]))
    return _fir(v, [1, *[0] * 22, -0.07])


AMPLIFIERS: dict[str, Callable[[Samples], Samples]] = {
    "default": _solid_state,
    "saleh": _saleh,
    "rapp": _rapp,
    "wiener-hammerstein": _wiener_hammerstein,
    "doherty": _doherty,
    "expanding": _expanding,
    "echo": _echoing,
}


def amplifier(
    name: str = "default",
    *,
    drive_db: float = 0.0,
    noise_db: float | None = NOISE_DB,
    seed: int = 0,
) -> Plant:
    """A power amplifier meant for a drive of peak 1: y = PA(d x) / d + noise.

    A real drive is a passband signal. Its envelope is distorted, and harmonics are filtered out.

    Args:
        name: One of `AMPLIFIERS`.
        drive_db: The gain d before the amplifier. Below 0 it distorts less, above 0 more.
        noise_db: Power of the white noise at the output, relative to a signal of peak 1 and 10 dB
            PAPR. It does not follow the drive. None for no noise.
        seed: Of the noise, which is fresh on each call.
    """
    if name not in AMPLIFIERS:
        raise UnbendError(f"There is no amplifier {name!r}. Choose from {', '.join(AMPLIFIERS)}.")
    drive = from_db(drive_db, "The drive level")
    rng = generator(seed)

    def plant(samples: ArrayLike) -> Samples:
        x = plant_input(samples)
        signal, out = _analytic(x), np.empty_like(x)
        for start in range(0, len(x), BLOCK):
            first = max(start - _MEMORY, 0)
            y = AMPLIFIERS[name](drive * signal[first : start + BLOCK].astype(complex)) / drive
            y = (y if np.iscomplexobj(x) else y.real)[start - first :]
            out[start : start + BLOCK] = (
                y if noise_db is None else y + white_noise(y, noise_db, rng)
            )
        return out

    return simulated(plant)


def _analytic(x: Samples) -> Samples:
    if np.iscomplexobj(x):
        return x
    from scipy.signal import hilbert

    return hilbert(x.astype(float))
