"""An amplifier with any ports and states: its output for a drive, and the drive for an output."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from unbend.learning.amplifier.layout import Layout
from unbend.learning.amplifier.path import Path, at_crosstalk_lags
from unbend.measure.blocks import around_peak, limited, rms
from unbend.measure.loops import faded, filtered, in_blocks
from unbend.signals import Samples

_STEPS, _RATE = 9, 0.8
"""A step leaves the memory out, so a whole one would overshoot on a narrow Doherty."""
_DAMPING, _LONGEST_STEP = 0.07, 0.3
"""Where the curve's slope is under a quarter of its gain, more drive buys little. A model that
followed the drive's steep rise there would ripple at all other amplitudes."""
_LEVEL_SAMPLES = 1 << 15
_COUPLING_PASSES = 10
"""Each leaves the sum of an antenna's couplings, a half at worst, of the crosstalk's error."""


@dataclass(frozen=True, eq=False)
class Amplifier:
    """Signals are loops in the captures' units, with a row for each port if there are several."""

    layout: Layout
    paths: Sequence[Path]

    def __call__(self, drive: Samples) -> Samples:
        """The whole output."""
        rows = self.layout.memory.with_levels(self.layout.inward(drive))
        y = own = in_blocks(self._uncoupled, rows)
        for _ in range(_COUPLING_PASSES * (self.layout.kind == "array")):
            y = own + self._crosstalk(y)
        return self.layout.outward(y, drive, self.layout.gain)

    def drive_for(
        self, wanted: Samples, peak: float | Samples, start: Samples | None = None
    ) -> Samples:
        """The drive, of at most `peak`, that gives the output `wanted`, by Newton's steps.

        From a `start`, one step is taken. Its caller has measured, and will measure again.
        """
        layout = self.layout
        goal, peak = layout.inward(wanted, layout.gain), np.asarray(peak / layout.unit, np.float32)
        goal = goal - self._crosstalk(goal) if layout.kind == "array" else goal
        # Starting low keeps to the lower branch of a curve that turns over.
        drive = 0 * goal if start is None else layout.inward(start)
        for _ in range(_STEPS if start is None else 1):
            drive = limited(
                drive + in_blocks(self._step, layout.memory.with_levels(drive), goal), peak
            )
        return layout.outward(drive, wanted)

    def level_for(self, x: Samples, output_rms: float, peak: float | Samples = np.inf) -> float:
        """The factor on `x` at which the bare amplifier gives `output_rms`, within a `peak`."""
        gain = output_rms / rms(x)
        if x.shape[-1] > _LEVEL_SAMPLES * self.layout.step and not self.layout.memory.states:
            x = faded(x[..., around_peak(x, _LEVEL_SAMPLES * self.layout.step)])
        level = gain / self.layout.gain
        for _ in range(5):
            level *= min(gain * rms(x) / rms(self(limited(level * x, peak))), 2)
        return level

    def _uncoupled(self, rows: Samples) -> Samples:
        def output(port: int, path: Path) -> Samples:
            around = self.layout.around(port, rows)
            z = path.bent(path.inner(rows[port], around), around)
            return filtered(z, path.output_response(len(z)))

        return np.array([output(*pair) for pair in enumerate(self.paths)])

    def _crosstalk(self, y: Samples) -> Samples:
        """What each antenna gets of its neighbours' outputs."""
        return np.array(
            [
                path.weighted([("crosstalk behind", at_crosstalk_lags(y[[*others]]))]) + 0 * y[0]
                for path, others in zip(self.paths, self.layout.neighbours, strict=True)
            ]
        )

    def _step(self, rows: Samples, goal: Samples) -> Samples:
        """For each port and sample, the change that the slopes between the filters ask for."""
        steps, size = [], goal.shape[-1]
        for port, path in enumerate(self.paths):
            around = self.layout.around(port, rows)
            u = path.inner(rows[port], around)
            error = filtered(goal[port], _inverse(path.output_response(size))) - path.bent(
                u, around
            )
            a, b = path.slopes(u, around)
            pull = a.conj() * error + b * error.conj()
            own, mirrored = abs(a) ** 2 + abs(b) ** 2 + _DAMPING, 2 * a.conj() * b
            step = (own * pull - mirrored * pull.conj()) / (own**2 - abs(mirrored) ** 2)
            steps.append(
                _RATE * filtered(limited(step, _LONGEST_STEP), _inverse(path.input_response(size)))
            )
        return np.array(steps)


def _inverse(response: Samples) -> Samples:
    """A notch is lifted by at most 13 dB, so that no power is wasted in it."""
    return response.conj() / np.maximum(abs(response) ** 2, 0.05)
