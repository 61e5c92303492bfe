"""Another guess at what a device makes of a drive outside the capture's band."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from unbend.learning.device.identification import Identified
from unbend.learning.device.model import filtered
from unbend.learning.device.stretches import at_lines
from unbend.learning.solvers.training import enough, train
from unbend.learning.split import Split
from unbend.learning.task import Template, pose
from unbend.models.conditions import Conditions
from unbend.models.gmp import GMP
from unbend.models.model import Model
from unbend.models.scaling import Scaling
from unbend.signals import Samples


@dataclass(frozen=True, eq=False)
class SecondOpinion:
    """The device's model within the band, and a short, smooth polynomial for what lies outside it.

    Where a device is unlike two filters and a curve, that model's answer outside the band is only
    one guess. A predistorter that does well under both guesses is the safer one.
    """

    found: Identified
    polynomial: Model

    @classmethod
    def of(cls, found: Identified, x: Samples, y: Samples, parts: Split) -> Self:
        # Taps much closer than a tenth of the signal's own spacing would extrapolate wildly.
        is_complex, step = np.iscomplexobj(y), max(round(found.oversampling / 10), 1)
        short = GMP(range(-step, 3 * step, step), 9, [-2 * step, 2 * step], signed=not is_complex)
        template = Template(is_complex, False, Conditions("behavioral"), Scaling())
        task = pose(template, x, y, parts, typical=x)
        trained = train(task.template.equation(short), enough(task.problem, 256), seed=0)
        return cls(found, task.template.model(short, trained.values))

    def __call__(self, drive: Samples) -> Samples:
        within = filtered(drive, at_lines(self.found.in_band, len(drive)))
        whole, part = (self.polynomial.limited(v, periodic=True) for v in (drive, within))
        return self.found.device(within) + whole - part
