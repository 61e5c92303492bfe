"""The signals among the named arrays of a NumPy or MATLAB file."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from unbend.errors import UnbendError
from unbend.formats.binary import SampleType, Stretch, interleaved
from unbend.formats.columns import signals_of
from unbend.formats.limits import MAX_COLUMNS, MAX_ENTRIES, require_at_most
from unbend.formats.rates import with_rates
from unbend.formats.source import Source, role_of

_FEWEST_SAMPLES = 16


class Array(NamedTuple):
    """A numeric variable: its shape, and a function that gives the sources along its long axis."""

    shape: tuple[int, ...]
    columns: Callable[[], Sequence[Source]]

    @property
    def sides(self) -> list[int]:
        """The lengths of its axes that are not 1, shortest first."""
        return sorted(side for side in self.shape if side != 1)


def stored_array(data: Stretch, number: SampleType, shape: tuple[int, ...], fortran: bool) -> Array:
    """The array whose values fill `data`, row by row, or in `fortran` order column by column."""
    data = data.part(0, math.prod(shape) * number.size)
    sides = [side for side in shape if side != 1]
    count = min(sides) if len(sides) == 2 else 1
    if count < 2 or (sides[0] >= sides[1]) != fortran:
        return Array(shape, lambda: interleaved(data, number, count, scale=1))
    starts = range(0, data.size, size := data.size // count)
    return Array(shape, lambda: [interleaved(data.part(a, size), number, 1, 1)[0] for a in starts])


def signals_in(arrays: Mapping[str, Array]) -> list[Source]:
    """The signals among `arrays`, with the sample rates that their scalars state."""
    if not (signals := vectors_in(arrays)):
        shapes = ", ".join(f"{name} {array.shape}" for name, array in list(arrays.items())[:10])
        raise UnbendError(f"it holds no vector ({shapes or 'no numbers'}). Save the signal as one.")
    if max(signal.length for signal in signals) >= _FEWEST_SAMPLES**2:
        # Beside a real signal, a handful of numbers is a list of settings.
        signals = [signal for signal in signals if signal.length >= _FEWEST_SAMPLES]
    return with_rates(signals, scalars_in(arrays))


def scalars_in(arrays: Mapping[str, Array]) -> dict[str, float]:
    scalars = {name: array.columns()[0] for name, array in arrays.items() if not array.sides}
    with np.errstate(all="ignore"):
        return {name: float(scalar.fetch(0, 1)[0].real) for name, scalar in scalars.items()}


def vectors_in(arrays: Mapping[str, Array]) -> list[Source]:
    """The vectors, and the columns of narrow matrices, joined as their names and number suggest."""
    signals = []
    for name, array in arrays.items():
        if 0 in (sides := array.sides):
            continue
        if len(sides) == 1 or (not sides and len(arrays) == 1):
            signals.append(replace(array.columns()[0], name=name or "1"))
        elif len(sides) == 2 and sides[0] <= MAX_COLUMNS:
            columns = [
                replace(column, name=f"{name}:{number}".removeprefix(":"), role=role_of(name))
                for number, column in enumerate(array.columns(), 1)
            ]
            signals += signals_of(columns, name)
        require_at_most(len(signals), MAX_ENTRIES, "or more signals")
    return signals_of(signals)
