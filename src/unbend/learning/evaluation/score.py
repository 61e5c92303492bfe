"""Choosing between predistorters by what the amplifier would put out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft

from unbend.learning.amplifier.model import Amplifier
from unbend.learning.split import Part
from unbend.learning.targets import BACK_OFF, backed_off
from unbend.measure.blocks import rms
from unbend.measure.loops import FADE, faded, resized
from unbend.measure.welch import two_sided
from unbend.models.conditions import Conditions
from unbend.models.model import Model
from unbend.signals import Channel, Samples

_SIGNIFICANT_DB = 0.5
"""Nearer than this to the uncertainty, a model only follows the noise in the amplifier's model."""
_CLEAN = 10**-6.0
"""An error of -60 dB meets every standard, even where the bare amplifier's is lower."""


class _Scene(NamedTuple):
    """A wanted signal, and how an output for it is read.

    Args:
        window: Where the error counts.
        bands: For each port, its channel's lines and those of each adjacent channel.
    """

    x: Samples
    window: Samples
    bands: Samples

    @classmethod
    def of(
        cls, x: Samples, spans: Part | None, rate: float, channels: Sequence[Channel | None]
    ) -> "_Scene":
        length = x.shape[-1]
        edge, window = min(2 * FADE, length // 8), np.zeros(length, np.float32)
        for span in spans or [range(edge, length - edge)]:
            window[span.start : span.stop] = faded(np.ones(len(span)))
        bands = [_bands(row, rate, c) for row, c in zip(np.atleast_2d(x), channels, strict=True)]
        return cls(x if spans else faded(x), window, np.array(bands, np.float32))

    def errors(self, y: Samples) -> Samples:
        """For each port the error in each band, over the signal's power, after one gain."""
        sent, heard = (fft.fft(np.atleast_2d(s) * self.window) for s in (self.x, y))
        own = sent * self.bands[:, 0]
        power = np.vecdot(own, sent).real[:, None]
        error = heard * (power / np.vecdot(own, heard)[:, None]) - sent
        return np.matvec(self.bands, abs(error) ** 2) / power


def _bands(x: Samples, rate: float, channel: Channel | None) -> list[Samples]:
    frequency = fft.fftfreq(len(x), 1 / rate)
    if channel:
        inside, offset = channel.beyond(frequency) <= 0, frequency - channel.centre
        adjacent = ~inside & (abs(offset) < channel.bandwidth / 2 + channel.spacing)
        bands = [inside, adjacent & (offset < 0), adjacent & (offset > 0)]
    else:
        density = fft.ifftshift(two_sided(x - x.mean(), 1.0, min(256, len(x))).density)
        inside = resized(density, len(x)) > 1e-3 * density.max()
        bands = [inside, ~inside, ~inside]
    # Of real samples, the offset and the negative frequencies say nothing.
    return [band & (np.iscomplexobj(x) | (frequency > 4 * rate / len(x))) for band in bands]


class Score:
    """A weighted mean of the worst port's predicted EVM and ACLR, in dB.

    Where a model is worse than the bare amplifier at equal power, in either figure and at full
    level or backed off, it loses as many dB.

    Args:
        x: The wanted signal to score on.
        spans: Where its error counts. By default `x` is an excerpt, and all but its ends do.
        missed: What a measurement near the ideal drive showed the amplifier's model to miss.
        unknown: Outputs with the error that no model can foresee, and with that which is likely
            to come on top.
    """

    def __init__(
        self,
        amplifier: Amplifier,
        conditions: Conditions,
        channels: Sequence[Channel | None],
        adjacent_db: float,
        x: Samples,
        spans: Part | None = None,
        missed: Samples | float = 0.0,
        unknown: tuple[Samples, Samples] | tuple[float, float] = (0.0, 0.0),
    ) -> None:
        gain = conditions.gain
        assert gain is not None
        self._amplifier, self._missed = amplifier, missed
        layout, rate = amplifier.layout, conditions.sample_rate or 1.0
        quiet = (backed_off(x, level, layout.step) for level in BACK_OFF)
        self._scenes = [_Scene.of(x, spans, rate, channels)]
        self._scenes += [_Scene.of(one, None, rate, channels) for one in quiet]
        own = self._scenes[0]
        # The standards' limits on ACLR are some 15 dB below those on EVM, so it counts double.
        share = 1 - 1 / (1 + 2 * 10 ** (adjacent_db / 20) * own.bands[:, 1:].any())
        self._shares = np.array([1 - share, share])
        # Below -100 dB, single precision sets the figures.
        perfect = gain * own.x
        self._floor, further = (own.errors(perfect + error) + 1e-10 for error in unknown)
        self.floor_db = float(self._shares @ _figures_db(self._floor)) + _SIGNIFICANT_DB
        self.enough_db = max(float(self._shares @ _figures_db(further)), self.floor_db + 1)

        def bare_db(scene: _Scene) -> Samples:
            level = amplifier.level_for(scene.x, gain * rms(scene.x))
            return _figures_db(np.maximum(scene.errors(amplifier(level * scene.x)), _CLEAN))

        self._allowed_db = np.array([*map(bare_db, self._scenes)])

    def __call__(self, model: Model) -> float:
        periodic = self._amplifier.layout.memory.looped
        drives = (model.limited(scene.x, periodic=periodic) for scene in self._scenes)
        outputs = [*map(self._amplifier, drives)]
        outputs[0] = outputs[0] + self._missed
        errors = [scene.errors(y) for scene, y in zip(self._scenes, outputs, strict=True)]
        excess_db = (np.array([*map(_figures_db, errors)]) - self._allowed_db).max()
        # In the band, the filters' many taps hold as much noise as their uncertainty says.
        errors[0][:, 0] = np.maximum(errors[0][:, 0], self._floor[:, 0])
        score_db = max(self._shares @ _figures_db(errors[0] + self._floor), self.floor_db)
        return float(score_db + max(excess_db, 0))


def _figures_db(errors: Samples) -> Samples:
    """The worst port's error in the channel, and in the worse adjacent channel."""
    return 10 * np.log10(np.array([errors[:, 0].max(), errors[:, 1:].max()]) + 1e-14)
