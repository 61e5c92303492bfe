"""Getting to know the bare device, from a low level up."""

import numpy as np

from unbend.learning.loop.bench import Bench
from unbend.learning.loop.measurement import Measurement
from unbend.measure import transfer_curve
from unbend.measure.blocks import each_rms, peak, rms
from unbend.signals import Samples

_SHARES = (0.35, 0.65, 1.0)
"""Of the limits. The first step is large enough to show a bench that ignores the level."""


def ramp(bench: Bench, x: Samples, gain: float | None, keep: int) -> Measurement:
    """Drive the bare device harder until a limit, the wanted output or a turnover is reached."""
    top = min(1 / peak(x / bench.peak), float(np.min(bench.average / each_rms(x))))
    bare = [made for made in bench.made(x) if made.is_bare]
    highest = max(bare, key=lambda made: rms(made.drive), default=None)
    for step, share in enumerate(_SHARES, 1):
        if highest is None or rms(highest.drive) < 0.9 * share * top * rms(x):
            highest = bench.measure(share * top * x, x, "ramping up", keep + len(_SHARES) - step)
        curves = {transfer_curve(p.drive[p.known], p.output[p.known]): p.x for p in highest.ports}
        if any(curve.turns_over for curve in curves):
            break
        if gain and all(c.peak_output > 1.05 * gain * peak(own) for c, own in curves.items()):
            break
    assert highest is not None
    return highest
