"""A laser's light-current curve: measured and read from a table, or built in."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from unbend.errors import UnbendError
from unbend.files import PathLike
from unbend.signals import Samples, as_samples

_FEWEST_POINTS = 5
# Columns in the same units that are neither the drive current nor the light: slopes in W/A too.
_OTHER = r"monitor|photo|electric|dissipat|\b(i?pd|imon)\b|w ?/ ?[muμ]?a\b"
_PREFIXES = {"": 1.0, "m": 1e-3, "u": 1e-6, "μ": 1e-6, "n": 1e-9}


@dataclass(frozen=True, eq=False)
class LightCurrent:
    """Optical `power` in W against `current` in A, in any order. Repeated currents are averaged."""

    current: Samples
    power: Samples

    def __post_init__(self) -> None:
        current = as_samples(self.current, "The curve's current")
        power = as_samples(self.power, "The curve's power")
        if current.size != power.size or np.iscomplexobj(current) or np.iscomplexobj(power):
            raise UnbendError("The curve needs one real power for each real current.")
        current, group = np.unique(current, return_inverse=True)
        if current.size < _FEWEST_POINTS:
            raise UnbendError(
                f"The curve has too few points: {current.size} different currents. "
                f"Measure at least {_FEWEST_POINTS}, from the threshold upwards."
            )
        power = np.bincount(group, power) / np.bincount(group)
        if power.max() <= max(0, 1.1 * power[0]) or power.min() < -0.1 * power.max():
            raise UnbendError(
                "The curve's power is negative or does not rise with its current. "
                "Check its columns and their units."
            )
        object.__setattr__(self, "current", current)
        # A power meter's offset can read a little below zero.
        object.__setattr__(self, "power", np.maximum(power, 0))

    @cached_property
    def threshold(self) -> float:
        """Where the line through 10 % and 30 % of the rise meets zero power, in A."""
        top = int(self.power.argmax()) + 1
        rising = np.maximum.accumulate(self.power[:top])
        levels = rising[0] + np.array([0.1, 0.3]) * (rising[-1] - rising[0])
        # A coarse table's last dark point lies below the threshold, off the line.
        lit = rising > 0.02 * rising[-1]
        first = min(int(lit.argmax()), top - 2)
        if levels[0] < rising[first]:
            levels = rising[first] + np.array([0.0, 0.3]) * (rising[-1] - rising[first])
        low, high = np.interp(levels, rising[first:], self.current[first:top])
        return max(0.0, float(low - levels[0] * (high - low) / (levels[1] - levels[0])))

    @property
    def rollover(self) -> float:
        """The current of the highest power, in A."""
        return float(self.current[self.power.argmax()])

    @property
    def highest_current(self) -> float:
        """The last current measured, in A. Infinite if the laser has gone dark by then."""
        return float(self.current[-1]) if self.power[-1] > 0.02 * self.power.max() else np.inf

    def __call__(self, current: ArrayLike) -> Samples:
        """The power at `current`, by monotone cubic interpolation."""
        from scipy.interpolate import PchipInterpolator

        known, power = self.current, self.power
        highest = np.max(current)
        if highest > self.highest_current * (1 + 1e-6):
            raise UnbendError(
                f"The drive reaches {highest * 1e3:.4g} mA, but the curve ends at "
                f"{known[-1] * 1e3:.4g} mA. Lower the bias or the depth, or measure further."
            )
        if self.threshold < known[0]:
            known, power = np.append(self.threshold, known), np.append(0, power)
        return np.maximum(PchipInterpolator(known, power)(np.clip(current, known[0], known[-1])), 0)


def self_heating_curve() -> LightCurrent:
    """A small laser that its own heat bends: P = eta (1 - dT / 150 K) (I - I_th exp(dT / 120 K)).

    The junction warms by dT = 2500 K/W * I * (1.6 V + 80 ohm * I), which raises the threshold
    from I_th = 0.6 mA and lowers the slope from eta = 0.55 W/A. Spontaneous emission rounds the
    knee over 0.03 mA.
    """
    current = np.linspace(0, 20e-3, 1001)
    heating = 2500 * current * (1.6 + 80 * current)
    excess = current - 0.6e-3 * np.exp(heating / 120)
    slope = 0.55 * np.maximum(1 - heating / 150, 0)
    return LightCurrent(current, slope * (excess + np.hypot(excess, 0.03e-3)) / 2)


def read_light_current(path: PathLike) -> LightCurrent:
    """Read a measured curve from a text table, choosing columns and units by its header.

    Two columns with no header are current and power. Values with no unit are in mA and mW.
    `FILE:2,3` picks the current and the power by number or name, and `FILE:2=A,3=uW` their units.
    """
    from unbend.formats import locate, read_table

    file, selector = locate(path)
    names, table = read_table(file)
    try:
        if selector:
            names, table = _picked(selector, names or [""] * table.shape[1], table)
        elif names is None and table.shape[1] != 2:
            raise _UnclearError("Cannot tell current and power among unnamed columns.")
        names = names or ["current", "power"]
        current = _quantity(names, table, "current", "a", r"current|bias|^i(f|ld|op)?\b")
        power = _quantity(names, table, "power", "w", r"power|light|^(l|p|po|popt|pout)\b")
        measured = ~np.isnan(current + power)
        return LightCurrent(current[measured], power[measured])
    except _UnclearError as error:
        raise UnbendError(
            f"{file}: {error} Pick the current and the power by name or number, with their units, "
            f"as in {file}:COLUMN=mA,COLUMN=mW"
        ) from error
    except UnbendError as error:
        raise UnbendError(f"{file}: {error}") from error


class _UnclearError(UnbendError):
    """The header leaves a column or its unit open."""


def _picked(selector: str, names: Sequence[str], table: Samples) -> tuple[list[str], Samples]:
    """The two columns that `selector` names, under a header that states them as it does."""
    if len(picks := selector.split(",")) != 2:
        raise _UnclearError(f"{selector!r} does not name two columns.")
    header, columns = [], []
    for what, pick in zip(("current", "power"), picks, strict=True):
        name, _, unit = (part.strip() for part in pick.partition("="))
        spellings = [(str(k), n, re.split(r" *[(\[]", n)[0]) for k, n in enumerate(names, 1)]
        found = [
            k for k, known in enumerate(spellings) if name.casefold() in map(str.casefold, known)
        ]
        if len(found) != 1:
            raise _UnclearError(f"{name!r} is not one of the columns {list(names)}.")
        stated = re.search(r"[(\[].*|(?<=[\s_/])(?i:[muµμn]?[avw]|dbm)$", names[found[0]])
        unit = unit or (stated[0] if stated else "")
        header.append(f"{what} ({unit})" if unit else what)
        columns.append(found[0])
    return header, table[:, columns]


def _quantity(names: Sequence[str], table: Samples, what: str, unit: str, words: str) -> Samples:
    """The one column that holds `what`, in SI units."""
    labels = [name.casefold().replace("_", " ").strip() for name in names]
    decibels = "|dbm" if unit == "w" else ""
    units = [re.search(rf"\b(?:([muμn]?) ?{unit}{decibels})\W*$", label) for label in labels]
    scores = [
        0 if re.search(_OTHER, label) else 2 * bool(found) + bool(re.search(words, label))
        for label, found in zip(labels, units, strict=True)
    ]
    best = max(scores)
    if best == 0 or scores.count(best) > 1:
        raise _UnclearError(f"Cannot tell which of the columns {list(names)} is the {what}.")
    column = scores.index(best)
    values, found = table[:, column], units[column]
    if found is None:
        # No laser stays below 0.2 mA or 0.2 mW, so such values are more likely in A or W.
        if re.search(r"[(\[]", labels[column]) or not (values > 0.2).any():
            raise _UnclearError(f"Cannot tell the unit of the {what}.")
        return values * 1e-3
    return 1e-3 * 10 ** (values / 10) if found[1] is None else values * _PREFIXES[found[1]]
