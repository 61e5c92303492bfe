"""The demonstration: a virtual amplifier, linearized from one capture and then run again."""

from dataclasses import replace

import numpy as np

from unbend.learning.fitting import fit
from unbend.learning.result import Result, measured
from unbend.learning.solvers.solution import Progress
from unbend.plants import amplifier
from unbend.signals import Capture
from unbend.waveforms import ofdm

_LENGTH, _SAMPLE_RATE, _BANDWIDTH, _BUDGET = 1 << 15, 122.88e6, 20e6, 100


def linearize_amplifier(seed: int, progress: Progress) -> Result:
    """Fit a predistorter, and measure it on a waveform that it has not seen."""
    device = amplifier(seed=seed)
    known, fresh = (ofdm(_LENGTH, _SAMPLE_RATE, _BANDWIDTH, seed=2 * seed + n) for n in (0, 1))
    capture = Capture(known.samples, device(known.samples), _SAMPLE_RATE, known.channel)
    result = fit(capture, budget=_BUDGET, seed=seed, progress=progress)

    x = fresh.samples
    drive = result.model(x)
    linearized, level = device(drive), 1.0
    for _ in range(6):
        level *= float(np.linalg.norm(linearized) / np.linalg.norm(device(level * x)))
    evidence = measured(x, drive, device(x), device(level * x), linearized)
    return replace(result, assess=lambda: evidence)
