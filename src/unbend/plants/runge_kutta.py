"""A driven differential equation, integrated in one compiled loop."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from unbend.signals import Samples

Rates = Callable[[Any, Any, Any], tuple[Any, ...]]


def integrate(rates: Rates, constants: Any, start: Any, drives: Samples, step: float) -> Samples:
    """Solve d state / dt = rates(state, drive, constants) by classical Runge-Kutta, in float64.

    Each row of `drives` is a run of its own, and a cubic between samples that lie `step`
    apart. The state is `start` at the second sample, and is returned from there to the last sample
    but two, indexed by variable, run and sample.
    """
    with jax.enable_x64(True), jax.default_device(jax.devices("cpu")[0]):
        state = np.repeat(np.array(start)[:, None], len(drives), axis=1)
        states = _scan(rates, constants, state, drives.T, step)
        return np.asarray(states).transpose(1, 2, 0)


@partial(jax.jit, static_argnums=0)
def _scan(rates: Rates, constants: Any, start: Any, drives: Any, step: float) -> Any:
    def advance(state: Any, index: Any) -> tuple[Any, Any]:
        before, now, then, after = jax.lax.dynamic_slice_in_dim(drives, index, 4)
        midway = (9 * (now + then) - before - after) / 16
        k1 = jnp.stack(rates(state, now, constants))
        k2 = jnp.stack(rates(state + step / 2 * k1, midway, constants))
        k3 = jnp.stack(rates(state + step / 2 * k2, midway, constants))
        k4 = jnp.stack(rates(state + step * k3, then, constants))
        return state + step / 6 * (k1 + 2 * (k2 + k3) + k4), state

    return jax.lax.scan(advance, start, jnp.arange(len(drives) - 3))[1]
