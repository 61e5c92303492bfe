"""The stretches of a run on which estimates are made."""

from dataclasses import dataclass

import numpy as np

from unbend.captures.sync.recording import Recording
from unbend.captures.sync.regression import ECHOES, TERMS, Regression
from unbend.captures.sync.stimulus import Stimulus, thinned
from unbend.captures.sync.tracking import Run
from unbend.measure.blocks import BLOCK
from unbend.signals import Samples


@dataclass(frozen=True, eq=False)
class Excerpts:
    """Equally long stretches, and the regression on their input."""

    starts: Samples
    length: int
    regression: Regression

    @classmethod
    def of(cls, x: Stimulus, run: Run, samples: int = BLOCK) -> "Excerpts":
        """About so many samples of a run. The regression reaches far only if there are echoes."""
        # The device starts from rest, and the interpolator has nothing beyond the ends.
        margin = min(48, len(run) // 12)
        starts, length = x.spread(run.start + margin, run.stop - margin, samples)
        near = cls(starts, length, Regression.on(x, starts, length))
        rows = near.read(run.recording)
        if rows.size < 3 * len(TERMS + ECHOES) or not _has_echoes(x, near, rows):
            return near
        starts = thinned(starts, max(32, 16384 // length))
        return cls(starts, length, Regression.on(x, starts, length, TERMS + ECHOES))

    @property
    def index(self) -> Samples:
        """The input's index of every sample, in rows."""
        return self.starts[:, None] + np.arange(self.length)

    def read(self, recording: Recording) -> Samples:
        rows = recording.excerpts(self.starts, self.length)
        return rows.astype(np.result_type(rows, float))


def _has_echoes(x: Stimulus, near: Excerpts, rows: Samples) -> bool:
    """Whether distant lags explain much of what the near ones leave."""
    left = near.regression.residual(rows)
    if left.var() <= 1e-3 * rows.var():
        return False
    few = thinned(np.arange(len(rows)), max(4, 2048 // near.length))
    distant = Regression.on(x, near.starts[few], near.length, ECHOES)
    return distant.unexplained(left[few]) < 0.7
