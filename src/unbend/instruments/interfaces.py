"""What a driver has to do. Levels are in dBm at the instrument's own connector."""

import importlib
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from types import ModuleType
from typing import NamedTuple

from unbend.errors import UnbendError
from unbend.measure.blocks import decibels, peak, rms
from unbend.options import BenchOptions
from unbend.signals import Samples, Signal

TIMEOUT = 30.0
"""Seconds for one answer, by default. It allows for a large upload and a power search."""


@dataclass(frozen=True)
class Setup:
    """What holds for a whole session.

    Args:
        frequency: The carrier, in Hz.
        sample_rate: The generator's, in Hz.
        max_peak_dbm: No drive will peak above this at the generator.
    """

    frequency: float
    sample_rate: float
    max_peak_dbm: float
    options: BenchOptions

    @property
    def timeout(self) -> float:
        return self.options.timeout or TIMEOUT

    @property
    def analyzer_rate(self) -> float:
        return self.options.analyzer_rate or self.sample_rate

    @property
    def reference_dbm(self) -> float | None:
        """The highest peak to expect at the analyser, if the user gave one."""
        level = self.options.reference_level
        return None if level is None else level - self.options.output_loss


class Level(NamedTuple):
    """The mean power and the peak envelope power."""

    rms_dbm: float
    peak_dbm: float

    @classmethod
    def of(cls, samples: Samples, unit_dbm: float = 0.0) -> "Level":
        """Of samples whose magnitude 1 stands for `unit_dbm`."""
        return cls(*(unit_dbm + 2 * decibels(size(samples)) for size in (rms, peak)))


class Instrument(ABC):
    name: str
    simulated = False

    @abstractmethod
    def close(self) -> None:
        """Let go of the connection."""


class Generator(Instrument):
    """Plays a waveform in a loop. One that is too short, or of a wrong length, is repeated."""

    shortest, granularity = 1, 1

    @abstractmethod
    def prepare_output(self) -> None:
        """Take the setup on, with RF off."""

    @abstractmethod
    def load(self, samples: Samples, rms_dbm: float) -> Level:
        """With RF off, take samples of peak 1 and a level. Return the level as it is read back."""

    @abstractmethod
    def on(self) -> None:
        """Return once the waveform is playing."""

    @abstractmethod
    def off(self) -> None:
        """Switch RF off and confirm it, whatever state an earlier failure has left."""

    def check(self) -> None:
        """Raise if something went wrong while RF was on."""


class Analyzer(Instrument):
    """Records I/Q samples at a fixed gain."""

    @abstractmethod
    def prepare_input(self) -> None:
        """Take the setup on."""

    @abstractmethod
    def record(self, seconds: float) -> Signal:
        """A fresh recording whose squared magnitude is in mW. An overload raises `Overload`."""


class Overload(UnbendError):
    def __init__(self, name: str) -> None:
        super().__init__(
            f"{name} is overloaded, and would add distortion of its own. Add attenuation before "
            "it, raise its reference level, or lower its gain."
        )


def required(module: str, extra: str) -> ModuleType:
    """A package that only some drivers need."""
    try:
        return importlib.import_module(module)
    except Exception as error:  # a wrapper whose C library is missing raises what it likes
        raise UnbendError(
            f"This instrument needs the package {module}, which did not load: {error}. Install "
            f"unbend[{extra}], and the library that docs/instruments.md names."
        ) from error


def require_close(name: str, what: str, found: float, due: float) -> None:
    """Refuse a frequency, rate or length that is not the one that was set."""
    if not math.isclose(found, due, rel_tol=1e-6):
        raise UnbendError(
            f"{name} has {what} of {found:.10g}, not the {due:.10g} that was set. Check its range "
            "and its options."
        )
