"""A generator and an analyser around an amplifier, within the user's limits."""

import math
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from unbend.errors import UnbendError, require_positive
from unbend.instruments.addresses import opened, require_address
from unbend.instruments.interfaces import Analyzer, Generator, Level, Setup
from unbend.interrupts import stopping_cleanly, uninterrupted
from unbend.measure.blocks import audible, peak
from unbend.options import BenchOptions
from unbend.signals import Samples, Signal

_RESOLUTION_DB = 0.01
"""Of a generator's level. A level is rounded down to it."""
_READ_BACK_DB = 0.05, 0.2
"""How far the mean and the peak that are read back may be from those that were set."""
_OVERLAP = 512
"""Samples recorded beyond whole passes, for the ends that interpolation spoils."""


class Limits:
    """What a drive stands for at the amplifier's input, and what may be sent there.

    Attributes:
        unit_dbm: The level of a magnitude of 1.
        highest: The highest mean and peak.
        max_rms: The highest RMS value of a drive.
    """

    def __init__(self, wanted: Samples, options: BenchOptions) -> None:
        if options.level is None or options.max_level is None:
            raise UnbendError(
                "Give level and max_level (--level=-20 --max-level=-15): the wanted signal's mean "
                "power at the amplifier's input in dBm, and the most that it may ever get."
            )
        own = Level.of(wanted)
        self.unit_dbm, peak_dbm = options.level - own.rms_dbm, options.max_peak
        if peak_dbm is None:
            peak_dbm = options.max_level + own.peak_dbm - own.rms_dbm
        self.highest = Level(options.max_level, peak_dbm)
        self.max_rms = 10 ** ((options.max_level - self.unit_dbm) / 20)
        self.require(Level.of(wanted, self.unit_dbm))

    def require(self, level: Level) -> None:
        """Refuse a level that is above the limits by more than single precision rounds."""
        for what, dbm, most in zip(("mean", "peak"), level, self.highest, strict=True):
            if not dbm <= most + 1e-4:
                raise UnbendError(
                    f"A {what} power of {dbm:.2f} dBm at the amplifier is above the maximum of "
                    f"{most:.2f} dBm, and was not sent. Lower the level."
                )


class Session:
    """A plant. RF is on only while a call records.

    A recording's squared magnitude is the power at the amplifier's output, in mW.
    """

    def __init__(
        self, generator: Generator, analyzer: Analyzer, setup: Setup, limits: Limits
    ) -> None:
        self.generator, self.analyzer, self.limits, self._setup = generator, analyzer, limits, setup
        self.max_rms, self.closed = limits.max_rms, False
        self.simulated = analyzer.simulated

    def __call__(self, drive: ArrayLike) -> Signal:
        """Play a drive, which is in the wanted signal's units, and record the output."""
        if self.closed:
            raise UnbendError("The instruments are closed. Measure inside the with block.")
        drive, options = audible(drive, "The drive").astype(complex), self._setup.options
        seconds = (options.passes * len(drive) + _OVERLAP) / self._setup.sample_rate
        short_db = self._load(drive)
        try:
            self.generator.on()
            time.sleep(options.settle)
            recording = self.analyzer.record(seconds)
            self.generator.check()
        finally:
            switch_off(self.generator)
        scale = 10 ** ((options.output_loss + short_db) / 20)
        return Signal(recording.samples * scale, recording.sample_rate)

    def _load(self, drive: Samples) -> float:
        """Return the dB that rounding took off the level, which a loop would take for an error."""
        generator, loss = self.generator, self._setup.options.input_loss
        due = Level.of(drive, self.limits.unit_dbm)
        self.limits.require(due)
        switch_off(generator)  # someone may have switched it on since the last round
        whole = generator.granularity // math.gcd(len(drive), generator.granularity)
        repeats = whole * math.ceil(generator.shortest / (whole * len(drive)))
        setting = math.floor((due.rms_dbm + loss) / _RESOLUTION_DB + 0.01) * _RESOLUTION_DB
        read = generator.load(np.tile(drive / peak(drive), repeats), setting)
        found = Level(read.rms_dbm - loss, read.peak_dbm - loss)
        if not np.all(np.abs(np.subtract(found, due)) <= _READ_BACK_DB):
            raise UnbendError(
                f"{generator.name} reads back {found.rms_dbm:.2f} dBm with peaks of "
                f"{found.peak_dbm:.2f} dBm at the amplifier, where {due.rms_dbm:.2f} and "
                f"{due.peak_dbm:.2f} were set. RF stayed off. Check its level range and limits."
            )
        return due.rms_dbm + loss - setting


def switch_off(generator: Generator) -> None:
    with uninterrupted():
        try:
            generator.off()
        except Exception as error:
            raise UnbendError(
                f"RF MAY STILL BE ON. SWITCH THE GENERATOR OFF BY HAND.\n{error}"
            ) from error


@contextmanager
def connect(wanted: Signal, *, frequency: float, **keywords: Any) -> Iterator[Session]:
    """Open a generator and an analyser, and yield them as a plant. RF goes off on every way out.

    Args:
        wanted: The signal that has the power `level`, with its sample rate.
        frequency: The carrier, in Hz.
        keywords: The fields of `unbend.options.BenchOptions`.
    """
    options = BenchOptions(**keywords)
    if not (rate := getattr(wanted, "sample_rate", None)) or not np.iscomplexobj(wanted.samples):
        raise UnbendError("A generator needs I/Q samples, and their sample rate. Give both.")
    require_address(options.generator, "generator")
    require_address(options.analyzer, "analyzer")
    require_positive(frequency, "The carrier frequency (--frequency)")
    assert options.generator and options.analyzer
    limits = Limits(audible(wanted.samples, "The wanted signal"), options)
    setup = Setup(float(frequency), rate, limits.highest.peak_dbm + options.input_loss, options)
    with stopping_cleanly(), ExitStack() as stack:
        generator = opened(options.generator, Generator, setup)  # type: ignore[type-abstract]
        stack.callback(generator.close)
        switch_off(generator)
        stack.callback(switch_off, generator)
        generator.prepare_output()
        if options.analyzer == options.generator and isinstance(generator, Analyzer):
            analyzer: Analyzer = generator
        else:
            analyzer = opened(options.analyzer, Analyzer, setup)  # type: ignore[type-abstract]
            stack.callback(analyzer.close)
        analyzer.prepare_input()
        session = Session(generator, analyzer, setup, limits)
        stack.callback(setattr, session, "closed", True)
        yield session
