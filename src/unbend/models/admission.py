"""Whether a signal has the level and the band that a model learned."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from unbend.errors import UnbendError
from unbend.measure.blocks import decibels
from unbend.models.model import Model
from unbend.signals import Samples

# A far longer waveform of the learned kind peaks up to 3 dB past the learned range, by chance.
_FAR_PAST = 1.5
# More samples limited than this hold the ACLR near -45 dBc. But a predistorter with a high gain
# limits its own signal as much, so that counts only against one that is 1 dB louder.
_MOST_LIMITED, _LOUDER_DB = 1e-3, 1.0
_LOUDER_FOR_CFR_DB = 0.5  # which adds half to its EVM
_OTHER_UNITS = 0.01  # below any back-off in use, and above the ratio of 1 to an 8-bit full scale
# One tone within the learned band is at most 18 dB denser than it, in a spectrum of 128 bins. The
# skirts of unwindowed OFDM hold up to 2 % of its power.
_DENSER, _MOST_UNSEEN = 100, 0.05
_CHOICE = "Add --level learned to scale it to that, or --level as-is to take it as it is."


@dataclass(frozen=True, eq=False)
class Level:
    """A signal as a model gets it, once it is multiplied by `scale`.

    Args:
        db: Its RMS value against the learned one, each in its loudest stretch.
        peak: Its highest magnitude, where 1 is the end of the learned range.
        limited: The share of its samples beyond that.
        original_rms: Its RMS value throughout, before any back-off to spare its peaks.
        density: Its spectrum, in the bins of the learned one.
    """

    scale: float
    db: float
    peak: float
    limited: float
    original_rms: float
    density: Samples

    def __str__(self) -> str:
        change = round(2 * decibels(self.scale), 2)
        scaled = f"scaled by {change:+.2f} dB, and is " * bool(change)
        level = f"{round(self.db, 1) + 0:+.1f} dB from the learned level" if self.peak else "silent"
        return (
            f"The input {'was' if scaled else 'is'} {scaled}{level}. "
            f"{100 * self.limited:.2g} % of its samples lie past the learned range and are limited."
        )


def admit(
    model: Model,
    blocks: Callable[[], Iterable[Samples]],
    choice: Literal["learned", "as-is"] | None,
) -> Level:
    """The level at which to run a signal. With no `choice`, one that is far off is refused."""
    level = _as_learned(model, blocks) if choice == "learned" else _survey(model, blocks())
    _require_band(model, level.density)
    louder = level.db > _LOUDER_DB and level.limited > _MOST_LIMITED
    where = f"is {abs(level.db):.1f} dB {'above' if level.db > 0 else 'below'} the level that"
    if choice is None and (louder or level.peak > _FAR_PAST):
        raise UnbendError(
            f"The signal peaks {2 * decibels(level.peak):.1f} dB past the learned range, so that "
            f"{100 * level.limited:.2g} % of its samples would be limited. It {where} the model "
            f"learned. {_CHOICE}"
        )
    if choice is None and model.cfr and level.db > _LOUDER_FOR_CFR_DB:
        raise UnbendError(
            f"The signal {where} the model learned, so its crest-factor reduction would add far "
            f"more EVM than it was set to. {_CHOICE}"
        )
    if choice is None and 0 < level.peak < _OTHER_UNITS:
        raise UnbendError(
            f"The signal seems to be in other units than the capture: it {where} the model "
            f"learned. {_CHOICE}"
        )
    return level


def equalized_level(model: Model, received: Samples) -> Level:
    """The level of what an equalizer gets once the receiver's state is undone, in a known band."""
    unit = abs(model.receiver.gain) if model.receiver else 1.0
    conditions = replace(model.conditions, input_rms=model.conditions.input_rms / unit)
    level = _survey(replace(model, conditions=conditions, receiver=None), [received])
    _require_band(model, level.density)
    return level


def _as_learned(model: Model, blocks: Callable[[], Iterable[Samples]]) -> Level:
    """At the learned RMS value, or as far below it as the peaks demand."""
    # An equalizer's learned level leaves out the DC offset that its recordings hold.
    learned = math.hypot(
        model.conditions.input_rms, abs(model.receiver.dc if model.receiver else 0)
    )
    own = max((model.conditions.with_input(block).input_rms for block in blocks()), default=0)
    level = _survey(model, blocks(), learned / own if own else 1.0)
    if level.peak <= _FAR_PAST:
        return level
    lowered = _survey(model, blocks(), level.scale / level.peak * (1 - 1e-6))
    return replace(lowered, original_rms=level.original_rms)


def _survey(model: Model, blocks: Iterable[Samples], scale: float = 1.0) -> Level:
    """One pass over the signal, in the memory of one block."""
    receiver, learned = model.receiver, model.conditions
    unit = abs(receiver.gain) if receiver else 1.0
    top = model.cfr.full_scale if model.cfr else model.scaling.input_limit
    density = np.zeros(len(learned.input_spectrum_db))
    count, limited, peak, energy, loudest = 0, 0, 0.0, 0.0, 0.0
    for block in blocks:
        if model.is_complex:
            block = block.astype(np.result_type(block, np.complex64), copy=False)
        elif np.iscomplexobj(block):
            model.limited(block[:1])  # which refuses it, and names the cause
        block = block if scale == 1 else scale * block
        block = unit * receiver.undo(block) if receiver else block
        envelope = np.abs(block).astype(float, copy=False) / (unit * top)
        count, limited = count + len(block), limited + int(np.count_nonzero(envelope > 1))
        peak, energy = max(peak, envelope.max()), energy + np.einsum("i,i", envelope, envelope)
        seen = learned.with_input(block)
        loudest = max(loudest, seen.input_rms / learned.input_rms)
        if len(seen.input_spectrum_db) == len(density):
            density += _shares(seen.input_spectrum_db) * seen.input_rms**2 * len(block)
    count = max(count, 1)
    rms = math.sqrt(energy / count) * unit * top
    return Level(scale, 2 * decibels(loudest), float(peak), limited / count, rms, density)


def _shares(spectrum_db: tuple[float, ...]) -> Samples:
    density = 10 ** (np.array(spectrum_db) / 10)
    return density / density.sum()


def _require_band(model: Model, density: Samples) -> None:
    shares = density / (density.sum() or 1)
    if model.role == "equalizer":
        # A recording may be noisier than the learned one without being wider.
        shares = np.maximum(shares - 2 * np.quantile(shares, 0.25), 0)
    unseen = shares[shares > _DENSER * _shares(model.conditions.input_spectrum_db)].sum()
    if unseen > _MOST_UNSEEN:
        raise UnbendError(
            f"The signal has {unseen:.0%} of its power in a band where the model saw none, so the "
            "model knows nothing of the device there. Fit one on a signal that is as wide."
        )
