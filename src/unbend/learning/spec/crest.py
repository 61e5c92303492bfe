"""Crest-factor reduction alone, as a model that holds no predistorter."""

from dataclasses import replace
from functools import cache

from numpy.typing import ArrayLike

from unbend.errors import UnbendError, require_positive
from unbend.learning.task import Template
from unbend.measure import evm_percent as evm_of
from unbend.measure import papr_db as papr_of
from unbend.measure.blocks import audible, limited, peak, rms
from unbend.models.cfr import Cfr, pulse_for
from unbend.models.model import Model
from unbend.models.mpm import MPM
from unbend.models.scaling import Scaling
from unbend.options import Options
from unbend.signals import Capture, Channel, Signal

_REJECTION_DB, _STAGES = 30.0, 3
"""With these, what is left for the limiter leaks at under -65 dBc, down to a PAPR of 6 dB."""
_BELOW_PEAK = 0.99
"""Each stage leaves a little of every peak, so it aims this far below the limiter."""
_LOWEST_PAPR_DB = 3.0
"""Below this, no signal that is confined to its band keeps its data."""


def cfr(
    x: ArrayLike | Signal,
    *,
    papr_db: float | None = None,
    evm_percent: float | None = None,
    sample_rate: float | None = None,
    channel: Channel | None = None,
) -> Model:
    """A model that reduces the crest factor of signals like `x`, within their carriers.

    Args:
        x: A signal at the level at which the model is to run.
        papr_db: The PAPR to reach.
        evm_percent: In place of that, the in-band EVM to spend.
        channel: The signal's band. By default it is read off the spectrum.
    """
    from scipy.optimize import brentq

    if isinstance(x, Signal):
        sample_rate, x = sample_rate or x.sample_rate, x.samples
    samples = audible(x)
    if (papr_db is None) == (evm_percent is None):
        raise UnbendError("Give one goal: the PAPR to reach, or the EVM to spend.")
    require_positive(goal := papr_db or evm_percent or 0, "The PAPR or the EVM")
    template = Template.of(Capture(samples, samples, sample_rate, channel), None, None, Options())
    channel, rate = template.conditions.channel, sample_rate or 1.0
    if channel is None:
        raise UnbendError("The signal shows no channel to keep the error in. Give its bandwidth.")
    pulse = pulse_for(channel, rate, template.is_complex, _REJECTION_DB)

    def reducer(top: float) -> Cfr:
        return Cfr.fitted(samples, _BELOW_PEAK * top, pulse, _STAGES)

    @cache
    def excess(top: float) -> float:
        """By how much a limit at `top` is too high."""
        y = limited(reducer(top)(samples), top)
        if papr_db is None:
            return goal - evm_of(y, samples, rate, channel)
        return papr_of(y) - goal

    top, lowest = peak(samples) / _BELOW_PEAK, rms(samples) * 10 ** ((_LOWEST_PAPR_DB - 1) / 20)
    if excess(top) > 0:
        if lowest >= top or excess(lowest) > 0:
            raise UnbendError(
                f"That would take a PAPR below {_LOWEST_PAPR_DB:g} dB, or below the signal's own "
                "least. Aim for a higher PAPR, or a lower EVM."
            )
        # Twice the tolerance puts the result on the safe side of the goal.
        top = brentq(excess, lowest, top, rtol=1e-4) * (1 + (2e-4 if papr_db is None else -2e-4))
    conditions = replace(template.conditions.with_input(samples), gain=1.0)
    template = replace(template, conditions=conditions, scaling=Scaling(top, top, top))
    through = MPM(1, 1)
    return replace(
        template.model(through, {next(iter(template.equation(through).starts())): 1.0}),
        cfr=reducer(top),
    )
