"""Closing the loop through a receiver that is narrower than the distortion.

A drive that is corrected sample by sample is right only in the band that the receiver passes. So
here the drive is a sum of a few terms, each of which reaches into that band and beyond it. They
are set by Gauss-Newton steps on the error that the receiver shows, which sets the rest too.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import orth

from unbend.learning.device.model import curve_shapes
from unbend.learning.device.observation import bent_statically, is_narrow, observed_band
from unbend.learning.device.response import Response, through
from unbend.learning.loop.bench import Bench
from unbend.learning.loop.forward import ForwardModel
from unbend.learning.loop.ilc import Guide
from unbend.learning.loop.measurement import Measurement, shared
from unbend.measure import occupied_bandwidth
from unbend.measure.blocks import energy, peak
from unbend.measure.matching import best_gain
from unbend.models.conditions import Conditions
from unbend.signals import Samples

_SAMPLES, _LINES = 1 << 15, 1024
_MOST_ROUNDS = 12
_DAMPING = 1e-4
"""A change of the drive that shows 40 dB weaker than it is, is made only in part."""
_SETTLED = 10.0
"""A step that explains under so many times what white noise would, is the last."""


@dataclass(frozen=True, eq=False)
class NarrowFeedback:
    """A model of the device, and the response behind it.

    Args:
        unseen: What that response lacks of 1, outside the signal's band.
        band: Its edges, in cycles per sample.
    """

    device: ForwardModel
    response: Samples
    unseen: Samples
    band: tuple[float, float]

    @classmethod
    def found(
        cls,
        bare: Measurement,
        stated: tuple[float, float] | None,
        conditions: Conditions,
    ) -> "NarrowFeedback | None":
        """From the bare device in compression. None if the adjacent channels are seen."""
        at = shared(bare, most=_SAMPLES)
        drive, output = (s[at].astype(np.result_type(s, float)) for s in (bare.drive, bare.output))
        band = stated or observed_band(drive, output)
        if band is None or not is_narrow(band, 1 / occupied_bandwidth(drive, 1.0), conditions):
            return None
        static = bent_statically(drive, output)
        seen = Response.between(drive if static is None else static, output, _LINES)
        sent = Response.between(drive, drive, _LINES).excitation
        # The curve was seen through the receiver too, so the two are found in turn.
        for _ in range(3):
            device = ForwardModel.fitted(drive, output, seen.toward(0))
            seen = Response.between(device(drive), output, _LINES)
        response = seen.toward(0)
        return cls(device, response, (1 - response) * (sent < 0.01 * sent.max()), band)

    def completed(self, measurement: Measurement) -> Measurement:
        """With what the model says that the receiver took away."""
        whole, known = self.device(measurement.drive), measurement.known
        # Alignment has set this round's phase afresh.
        gain = best_gain(measurement.output[known], through(whole, self.response)[known])
        return replace(measurement, output=measurement.output + gain * through(whole, self.unseen))

    def ideal_drive(
        self, bench: Bench, x: Samples, gain: float, guide: Guide, keep: int
    ) -> Samples:
        """The drive for the output `gain * x`, with at least `keep` measurements left over."""
        (static, memory), modulator = _terms(x), guide.modulator
        plain, moves = (orth(terms.T, 1e-5).T for terms in (static, np.vstack([static, memory])))
        drive = plain.conj() @ modulator(guide(gain * x)) @ plain
        if np.iscomplexobj(x):
            moves = np.vstack([moves, 1j * moves])
        at, small = shared(guide.bare, most=_SAMPLES), 1e-4 * np.linalg.norm(drive)
        still = self.device(drive[at])
        changes = (self.device(drive[at] + small * move[at]) - still for move in moves)
        slopes = np.array([through(change / small, self.response) for change in changes])
        gram = (slopes.conj() @ slopes.T).real
        gram += _DAMPING * gram.diagonal().max() * np.eye(len(gram))
        least, best = np.inf, drive
        for _ in range(_MOST_ROUNDS):
            if bench.left <= keep:
                break
            made = bench.measure(modulator.undo(drive), x, "learning the drive", keep)
            error = np.zeros_like(drive)
            error[made.known] = (gain * x - made.output)[made.known]
            if (size := energy(error[at])) > 2 * least:
                drive = best
                break
            least, best = (size, drive) if size < least else (least, best)
            pull = (slopes.conj() @ error[at]).real
            step = np.linalg.solve(gram, pull)
            drive = drive + step @ moves
            if step @ pull < _SETTLED * size * len(step) / (2 * len(still)):
                break
        return bench.permitted(modulator.undo(drive))


def _terms(x: Samples) -> tuple[Samples, Samples]:
    """A short filter with a static curve, and the memory of the third order."""
    is_complex, x = np.iscomplexobj(x), x / peak(x)
    power, shapes = abs(x) ** 2, curve_shapes(abs(x) if is_complex else x, is_complex)
    static = [*(np.roll(x, lag) for lag in range(-3, 7)), *x * shapes[1:3], *x * shapes[5::3]]
    memory = [x * np.roll(power, lag) for lag in (-1, 1, 2, 4)]
    memory += [np.roll(x * power, lag) for lag in (-1, 1, 2)]
    return np.array(static), np.array([*memory, np.roll(x, 1) * power])
