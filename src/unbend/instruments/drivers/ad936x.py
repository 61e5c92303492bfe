"""The ADALM-Pluto and other AD9361, AD9363 and AD9364 boards, through pyadi-iio."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from unbend.errors import UnbendError
from unbend.instruments import radio
from unbend.instruments.interfaces import Analyzer, Generator, Level, Setup, require_close, required
from unbend.signals import Samples, Signal

_DAC, _ADC = 2**15 - 1, 2**11
_LEAST_GAIN_DB, _GAIN_STEP_DB = -89.75, 0.25
_HEADROOM_DB = 1.0
"""The interpolation filters overshoot between samples."""
_WIDEST = 56e6


class Ad936x(Generator, Analyzer):
    """The first channel each way. The transmitter's gain is the same in every round, so that its
    carrier leakage is too, and the level lies in the samples."""

    shortest, granularity = 64, 4

    def __init__(self, uri: str, setup: Setup) -> None:
        self.name, self._uri, self._setup = f"The radio at {uri}", uri, setup
        self._adi, self._radio = required("adi", "pluto"), None
        self._words: Samples = np.zeros(0)
        with self._talking():
            pass

    def prepare_output(self) -> None:
        self._full_scale = radio.full_scale(self._setup, self.name)
        gain = self._setup.max_peak_dbm + _HEADROOM_DB - self._full_scale
        self._gain = min(max(math.ceil(gain / _GAIN_STEP_DB) * _GAIN_STEP_DB, _LEAST_GAIN_DB), 0.0)
        self._tune("tx", self._setup.sample_rate)

    def prepare_input(self) -> None:
        options = self._setup.options
        if options.analyzer == options.generator and options.analyzer_rate:
            raise UnbendError(f"{self.name} has one sample rate. Leave the analyzer's rate out.")
        self._tune("rx", self._setup.analyzer_rate)
        with self._talking() as sdr:
            sdr.gain_control_mode_chan0 = "manual"
            sdr.rx_hardwaregain_chan0 = options.analyzer_gain

    def load(self, samples: Samples, rms_dbm: float) -> Level:
        scaled = radio.at_level(samples, rms_dbm, self._full_scale + self._gain, self.name)
        self._words = np.rint(scaled * _DAC)
        # With no buffer and no tones, this sends nothing yet.
        with self._talking() as sdr:
            sdr.tx_hardwaregain_chan0 = self._gain
            return Level.of(self._words / _DAC, self._full_scale + sdr.tx_hardwaregain_chan0)

    def on(self) -> None:
        with self._talking() as sdr:
            sdr.tx_cyclic_buffer = True
            sdr.tx(self._words)

    def off(self) -> None:
        try:
            self._silence()
        except UnbendError:
            self.close()
            self._silence()

    def record(self, seconds: float) -> Signal:
        with self._talking() as sdr:
            sdr.rx_buffer_size = 4 * math.ceil(seconds * self._setup.analyzer_rate / 4)
            try:
                samples = sdr.rx()
            finally:
                sdr.rx_destroy_buffer()  # its queue would hold this drive's samples for the next
        return radio.calibrated(samples / _ADC, self._setup, self.name)

    def close(self) -> None:
        if self._radio is not None:
            with suppress(OSError):
                self._radio.tx_destroy_buffer()
            self._radio.close()
        self._radio = None

    def _tune(self, side: str, rate: float) -> None:
        with self._talking() as sdr:
            sdr.sample_rate = round(rate)
            setattr(sdr, f"{side}_lo", round(self._setup.frequency))
            setattr(sdr, f"{side}_rf_bandwidth", round(min(rate, _WIDEST)))
            found = sdr.sample_rate, getattr(sdr, f"{side}_lo")
        require_close(self.name, "a sample rate", found[0], rate)
        require_close(self.name, "a frequency", found[1], self._setup.frequency)

    def _silence(self) -> None:
        with self._talking() as sdr:
            sdr.tx_hardwaregain_chan0 = _LEAST_GAIN_DB
            # Without a buffer the DAC goes back to its tone generators, of which there are 4 or 8.
            sdr.dds_scales = [0] * 8
            sdr.tx_destroy_buffer()
            quiet = sdr.tx_hardwaregain_chan0 <= _LEAST_GAIN_DB + 1
            quiet &= not any(map(float, sdr.dds_scales))
        if not quiet:
            raise UnbendError(f"{self.name} says that its transmitter is still up.")

    @contextmanager
    def _talking(self) -> Iterator[Any]:
        try:
            if self._radio is None:
                self._radio = sdr = self._adi.ad9364(self._uri)
                sdr.ctx.set_timeout(round(1000 * self._setup.timeout))
            yield self._radio
        except Exception as error:  # pyadi-iio raises plain ones
            raise UnbendError(
                f"{self.name} failed: {error}. Check the address, and the ranges of its frequency, "
                "sample rate and gain."
            ) from error
