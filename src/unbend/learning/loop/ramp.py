"""Getting to know the bare device, from a low level up."""

import numpy as np

from unbend.learning.loop.bench import Bench
from unbend.learning.loop.measurement import Measurement
from unbend.measure import transfer_curve
from unbend.measure.blocks import each_rms, peak, rms
from unbend.signals import Samples

SHARES = (0.35, 0.65, 1.0)
"""Of the limits. The first step is large enough to show a bench that ignores the level."""


def ramp(
    bench: Bench, x: Samples, sent: Samples, gain: float | None, keep: int
) -> list[Measurement]:
    """Drive the bare device harder until a limit, the wanted output or a turnover is reached.

    `sent` is the signal `x` or its probe. The highest step comes first in the result.
    """
    top = min(1 / peak(sent / bench.peak), float(np.min(bench.average / each_rms(sent))))
    steps = sorted(bench.made(x, in_ramp=True), key=lambda made: -rms(made.drive))
    for step, share in enumerate(SHARES, 1):
        if not steps or rms(steps[0].drive) < 0.9 * share * top * rms(x):
            left = keep + len(SHARES) - step
            steps.insert(0, bench.measure(share * top * sent, x, "ramping up", left))
        ports = steps[0].ports
        curves = {transfer_curve(p.drive[p.known], p.output[p.known]): p.x for p in ports}
        if any(curve.turns_over for curve in curves):
            break
        if gain and all(c.peak_output > 1.05 * gain * peak(own) for c, own in curves.items()):
            break
    return steps
