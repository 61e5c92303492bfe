"""The signals on which ranges are found and generated code is tested."""

import numpy as np
from numpy.typing import ArrayLike

from unbend.deploy.quantization.fixed_model import in_double
from unbend.errors import UnbendError
from unbend.graph.ports import excerpt
from unbend.measure.blocks import around_peak, limited, rms
from unbend.models.model import Model
from unbend.signals import Samples, Signal

OVER_RANGE = 1.25
"""Input and output words reach this many times the model's full scale."""

_LENGTH, _SHORTEST = 1 << 14, 256
_QUIETEST, _LOUDEST = 0.1, 4.0


def calibration_signal(model: Model, given: ArrayLike | Signal | None) -> Samples:
    """The user's signal, checked, or else one like that which the model was learned for."""
    if given is None:
        return limited(model.typical_input(_LENGTH), model.full_scale)
    x = in_double(model, given)
    if x.shape[-1] < _SHORTEST:
        raise UnbendError(
            f"The calibration signal has {x.shape[-1]} samples. Give at least {_SHORTEST}."
        )
    level = rms(loudest(x))
    if not _QUIETEST < level / model.conditions.input_rms < _LOUDEST:
        raise UnbendError(
            f"The calibration signal's RMS value is {level:.4g}, but the model was learned for "
            f"{model.conditions.input_rms:.4g}. Scale it to the units of the capture."
        )
    return x


def loudest(x: Samples) -> Samples:
    """A stretch of `x` around its peak, long enough to measure on."""
    return x[..., around_peak(x, _LENGTH)]


def driven(model: Model, x: Samples, level: float) -> Samples:
    """`x` with its peaks at `level` times full scale, again through every phase, then silence.

    Above full scale, one sample in 200 is clipped at that level.
    """
    x, peak = loudest(x), level * model.full_scale
    x = limited(x * (peak / np.quantile(np.abs(x[x != 0]), 0.995 if level > 1 else 1)), peak)
    length = x.shape[-1]
    turned = x * np.exp(2j * np.pi * np.arange(length) / length) if model.is_complex else -x
    return excerpt(np.hstack((x, turned)), 0, 2 * length + model.program.memory + 1)


def golden_input(model: Model, x: Samples, length: int) -> Samples:
    """Half `x` as it is; then over-range, white noise of every size, a ramp and silence."""
    rng, eighth = np.random.default_rng(0), length // 8
    x = loudest(x).take(np.arange(length - 3 * eighth), axis=-1, mode="wrap")
    x[..., -eighth:] *= 3
    shape = (*x.shape[:-1], eighth)
    noise = rng.normal(size=(*shape, 2)) @ [1, 1j] * 10 ** rng.uniform(-2, 1, shape)
    ramp = np.linspace(0, 2, eighth) * np.exp(0.05j * np.arange(eighth))
    made = model.full_scale * np.hstack((noise, np.broadcast_to(ramp, shape), np.zeros(shape)))
    return np.hstack((x, made if model.is_complex else made.real))
