"""Getting to know the bare device, from a low level up, and what gain its limits allow."""

import numpy as np

from unbend.learning.loop.bench import Bench
from unbend.learning.loop.measurement import Measurement
from unbend.measure import TransferCurve, transfer_curve
from unbend.measure.blocks import peak, rms
from unbend.signals import Samples

SHARES = (0.35, 0.65, 1.0)
"""Of the limits. The first step is large enough to show a bench that ignores the level."""


def ramp(
    bench: Bench, x: Samples, gain: float | None, keep: int
) -> tuple[Measurement, TransferCurve]:
    """Drive the bare device harder until a limit, the wanted output or a turnover is reached."""
    top = min(bench.peak / peak(x), bench.average / rms(x))
    bare = [m for m in bench.adopted if m.x is x and m.is_bare]
    highest = max(bare, key=lambda m: rms(m.drive), default=None)
    for step, share in enumerate(SHARES, 1):
        if highest is None or rms(highest.drive) < 0.9 * share * top * rms(x):
            highest = bench.measure(share * top * x, x, "ramping up", keep + len(SHARES) - step)
        curve = transfer_curve(highest.drive[highest.known], highest.output[highest.known])
        if curve.turns_over or (gain is not None and curve.peak_output > 1.05 * gain * peak(x)):
            break
    assert highest is not None
    return highest, curve


def gain_within(curve: TransferCurve, x: Samples, gain: float, average: float) -> float:
    """`gain`, or as much of it as a drive with an RMS value of `average` reaches."""
    amplitude, rising = _amplitudes(x), np.maximum.accumulate(curve.output)
    gains = np.linspace(0, gain, 65)
    drives = [rms(np.interp(g * amplitude, rising, curve.input)) for g in gains]
    return gain if drives[-1] <= average else float(np.interp(average, drives, gains))


def level_for(curve: TransferCurve, x: Samples, output_rms: float) -> float:
    """The factor on `x` at which the AM/AM curve gives `output_rms`.

    More power than the whole curve gives takes a drive whose peaks the bench limits.
    """
    amplitude, levels = _amplitudes(x), np.linspace(0, 2 * curve.input[-1] / peak(x), 129)
    outputs = [rms(curve(level * amplitude)) for level in levels]
    return float(np.interp(output_rms, np.maximum.accumulate(outputs), levels))


def _amplitudes(x: Samples) -> Samples:
    """A thousand or so that are distributed as those of `x`."""
    step = 1 + len(x) // 1024
    return np.sort(np.abs(x))[step // 2 :: step]
