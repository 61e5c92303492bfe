"""Choosing between predistorters by what the device would put out."""

from collections.abc import Callable, Sequence

import numpy as np

from unbend.learning.device.model import Device
from unbend.learning.device.stretches import FREQUENCY, faded
from unbend.learning.evaluation.prediction import level_for
from unbend.measure.blocks import around_peak, decibels, rms
from unbend.measure.matching import matched
from unbend.measure.welch import two_sided
from unbend.models.conditions import Conditions
from unbend.models.model import Model
from unbend.signals import Samples

BACK_OFF = (0.5, 0.25)
"""A predistorter is also used 6 and 12 dB below the level that it learned."""
_BACKED_OFF_SAMPLES, _SEGMENT = 4096, 256
_SIGNIFICANT_DB = 0.5
"""Nearer than this to the uncertainty, a model only follows the noise in the device's model."""
_CLEAN_DB = -52.0
"""Backed off, a predistorter need be no better than this or than the bare device."""


class Judge:
    """Scores a model by a weighted mean of its predicted EVM and ACLR, in dB.

    Args:
        x: The wanted signal to judge on.
        device: What the capture shows of the device.
        others: Further models of it. The worst verdict counts.
        unknown: The density of the error that no model can foresee, at each `FREQUENCY`.
    """

    def __init__(
        self,
        x: Samples,
        conditions: Conditions,
        device: Device,
        others: Sequence[Callable[[Samples], Samples]],
        unknown: Samples,
        adjacent_db: float,
    ) -> None:
        assert conditions.gain is not None
        self._x, self._device = faded(x), device
        self._devices: list[Callable[[Samples], Samples]] = [device, *others]
        sent = two_sided(self._x, 1.0, _SEGMENT)
        inside = sent.density > 1e-3 * sent.density.max()
        sides = [~inside]
        if channel := conditions.channel:
            frequency = sent.frequency * (conditions.sample_rate or 1.0)
            offset = (frequency if np.iscomplexobj(x) else abs(frequency)) - channel.centre
            inside = channel.beyond(frequency, np.iscomplexobj(x)) <= 0
            adjacent = ~inside & (abs(offset) < channel.bandwidth / 2 + channel.spacing)
            sides = [adjacent & (offset < 0), adjacent & (offset > 0)]
        self._bands = np.array([inside, *sides]) / _SEGMENT
        # The standards' limits on ACLR are some 15 dB below those on EVM, so it counts double.
        self._share = 1 - 1 / (1 + 2 * 10 ** (adjacent_db / 20) * np.any(sides))
        density = np.interp(sent.frequency, FREQUENCY, unknown, period=1)
        # Below -100 dB, single precision and the spectrum's window set the figures.
        self._floor = self._bands @ density / (conditions.gain * rms(self._x)) ** 2 + 1e-10
        self.floor_db = self._expected(0 * self._floor) + _SIGNIFICANT_DB
        self._quiet = [faded(level * x[around_peak(x, _BACKED_OFF_SAMPLES)]) for level in BACK_OFF]
        bare = (level_for(device, q, conditions.gain * rms(q)) * q for q in self._quiet)
        self._allowed_db = [
            max(self._score(self._errors(device(drive), q)), _CLEAN_DB)
            for drive, q in zip(bare, self._quiet, strict=True)
        ]

    def __call__(self, model: Model) -> float:
        drive = model.limited(self._x, periodic=True)
        errors = (self._errors(device(drive), self._x) for device in self._devices)
        outputs = ((self._device(model.limited(q, periodic=True)), q) for q in self._quiet)
        excess_db = np.subtract([self._score(self._errors(*o)) for o in outputs], self._allowed_db)
        score_db = max(self.floor_db, *(self._expected(each) for each in errors))
        return score_db + max(*excess_db.tolist(), 0)

    def _expected(self, errors: Samples) -> float:
        # In the band, the filters' many taps hold as much noise as their uncertainty says.
        errors[0] = max(errors[0], self._floor[0])
        return self._score(errors + self._floor)

    def _errors(self, y: Samples, x: Samples) -> Samples:
        """The error's power in the band and in each adjacent channel, over the signal's."""
        return self._bands @ two_sided(matched(y, x) - x, 1.0, _SEGMENT).density / rms(x) ** 2

    def _score(self, errors: Samples) -> float:
        return (1 - self._share) * decibels(errors[0]) + self._share * decibels(errors[1:].max())
