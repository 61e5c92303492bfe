"""A bench that records a known amplifier with known faults, and an independent judge."""

from dataclasses import dataclass

import numpy as np
import pytest
import scipy.linalg
import scipy.signal

from unbend import Capture


def _noise_like(length, width=0.2, seed=0, real=False):
    """Band-limited noise of peak 1 that loops without a seam."""
    rng = np.random.default_rng(seed)
    lines = rng.normal(size=(length, 2)) @ [1, 1j] * (abs(np.fft.fftfreq(length)) < width / 2)
    x = np.fft.ifft(lines).real if real else np.fft.ifft(lines)
    return x / abs(x).max()


def _device(x):
    """The steady response of a compressing device with memory to a looped input."""
    v = x + 0.08 * np.roll(x, 1) - 0.03 * np.roll(x, 2)
    if np.isrealobj(x):
        return np.tanh(v) + 0.05 * v**2
    power = abs(v) ** 2
    w = v / np.sqrt(1 + power) * np.exp(0.4j * power / (1 + power))
    return w + (0.05 - 0.04j) * np.roll(w, 1)


def _record(
    y, *, delay=0.0, passes=1.0, ratio=1.0, ppm=0.0, frequency=0.0, wander=0.0, slip=0.0,
    image=0.0, dc=0.0, mirrored=False, gain=1.0, noise_db=-55.0, real=False, seed=1,
):  # fmt: skip
    """What a receiver makes of the looped `y`: sixteen-fold upsampling, then a local polynomial."""
    n = np.arange(round(len(y) * passes * ratio))
    swing = np.sin(2 * np.pi * 1.3 * n / len(n))
    time = 16 * (n / ratio / (1 + 1e-6 * ppm) - delay + slip * swing)
    fine, below, around = scipy.signal.resample(y, 16 * len(y)), np.floor(time), range(-2, 4)
    heard = sum(
        fine.take(below.astype(int) + k, mode="wrap")
        * np.prod([(time - below - j) / (k - j) for j in around if j != k], axis=0)
        for k in around
    )
    noise = np.random.default_rng(seed).normal(size=(2, len(n))) * y.std() * 10 ** (noise_db / 20)
    if np.isrealobj(y):
        return gain * (heard + noise[0] + dc * y.std())
    heard = heard * np.exp(1j * (2 * np.pi * frequency * n / ratio + wander * swing))
    heard = gain * (heard + [1, 1j] @ noise / np.sqrt(2))
    heard = heard + image * heard.conj() + dc * abs(gain) * y.std()
    return heard.real if real else heard.conj() if mirrored else heard


def _held_out_db(x, y):
    """NMSE on the last 30 % of a 512-parameter GMP from y back to x, fitted on the rest."""
    x, y = (v.astype(np.result_type(v, float)) / abs(v).max() for v in (x, y))

    def terms(rows):
        lagged = {lag: y[rows - lag] for lag in range(-8, 32)}
        level = {
            lag: abs(lagged[lag]) if np.iscomplexobj(y) else lagged[lag] for lag in range(-4, 14)
        }
        aligned = [lagged[lag] * level[lag] ** k for k in range(1, 7) for lag in level]
        crossed = [
            lagged[lag] * level[lag + m] ** k
            for k in (1, 2, 3)
            for m in (-2, -1, 1, 2)
            for lag in range(-2, 7)
        ]
        return np.array([*lagged.values(), *aligned, *crossed])

    split = int(0.7 * len(y))
    train, test = np.arange(max(32, split - 40000), split), np.arange(split, len(y) - 32)
    basis = terms(train)
    norms = np.linalg.norm(basis, axis=1)
    basis /= norms[:, None]
    gram = scipy.linalg.blas.zherk(1, basis.T, trans=2) + 1e-9 * np.eye(len(basis))
    weights = scipy.linalg.solve(gram, basis.conj() @ x[train], assume_a="pos") / norms
    return 10 * np.log10(
        np.sum(abs(weights @ terms(test) - x[test]) ** 2) / np.sum(abs(x[test]) ** 2)
    )


@dataclass(frozen=True)
class Bench:
    noise_like = staticmethod(_noise_like)
    device = staticmethod(_device)
    record = staticmethod(_record)
    held_out_db = staticmethod(_held_out_db)

    def capture(self, x, **faults):
        """The device's response to `x` at 100 MS/s, recorded with these faults."""
        y = _record(_device(x), **faults)
        return Capture(x, y, 100e6, output_rate=100e6 * faults.get("ratio", 1))


@pytest.fixture(scope="session")
def bench():
    return Bench()
