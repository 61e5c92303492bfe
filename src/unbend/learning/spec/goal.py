"""A spec, with all that it takes to hold a signal against it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from unbend.errors import UnbendError
from unbend.measure.loops import across_seam
from unbend.measure.matching import in_step
from unbend.measure.spec import Figures, Spec
from unbend.models.conditions import Conditions
from unbend.options import Options
from unbend.signals import Channel, Samples

_MOST_LAG = 8


@dataclass(frozen=True)
class Goal:
    """`dbm_offset` and `input_evm_percent` are the options of those names.

    `channels` has each port's. `reserve_db` is a further margin on each figure. `has_seam` says
    that a generator loops the signal although its ends do not join.
    """

    spec: Spec
    rate: float
    channels: Sequence[Channel]
    dbm_offset: float | None
    input_evm_percent: float
    reserve_db: Figures = field(default_factory=dict)
    has_seam: bool = False

    @classmethod
    def of(
        cls,
        spec: Spec | str,
        conditions: Conditions,
        channels: Sequence[Channel | None],
        options: Options,
    ) -> Self:
        spec = Spec.named(spec) if isinstance(spec, str) else spec
        if not isinstance(spec, Spec):
            raise UnbendError('A spec is an unbend.Spec, or a name such as "nr-bs".')
        if conditions.role != "predistorter":
            raise UnbendError(f"A spec is for a predistorter, and the role is {conditions.role}.")
        if options.gain is not None or options.back_off_db is not None:
            raise UnbendError("The search for a spec sets the gain. Give no gain or back-off.")
        known = [channel for channel in channels if channel]
        if len(known) < len(channels) or (spec.mask and conditions.sample_rate is None):
            raise UnbendError("A spec needs the channel. Give the bandwidth and the sample rate.")
        rate = conditions.sample_rate or 1.0
        return cls(spec, rate, known, options.dbm_offset, options.input_evm_percent or 0)

    @property
    def limits_leakage(self) -> bool:
        return self.spec.aclr_db is not None or self.spec.mask is not None

    def figures(self, output: Samples, x: Samples) -> Figures:
        """Each figure of the port that does worst in it. No analyser counts a delay as error."""
        units = self.dbm_offset, self.input_evm_percent
        output, x = map(across_seam, (output, x)) if self.has_seam else (output, x)
        each = [
            self.spec.figures(in_step(y, own, _MOST_LAG), own, self.rate, channel, *units)
            for y, own, channel in zip(*np.atleast_2d(output, x), self.channels, strict=True)
        ]
        return {name: max(figures[name] for figures in each) for name in each[0]}

    def excess_db(self, figures: Figures) -> float:
        """By how much the worst figure lies above its limit less the margin."""
        raised = {name: db + self.reserve_db.get(name, 0) for name, db in figures.items()}
        return self.spec.excess_db(raised) + self.spec.margin_db
