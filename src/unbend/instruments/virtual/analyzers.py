"""Each make's rules for recording: units, order, overload, and when the memory is fresh."""

import math
from collections.abc import Callable

import numpy as np

from unbend.instruments.interfaces import Level
from unbend.instruments.virtual.scpi import (
    Device,
    Rejected,
    block,
    choice,
    command,
    number,
    quoted,
    setting,
    switch,
)
from unbend.measure.blocks import limited
from unbend.signals import Samples

Antenna = Callable[[float, float, int], Samples]
"""Gives what arrives at a frequency and a sample rate, for so many samples."""


class VirtualAnalyzer(Device):
    """The memory keeps the last recording until a new one has been started and waited for."""

    centre = setting("[SENSe]:FREQuency:CENTer", number(10, 26.5e9), 13.25e9)
    continuous = setting("INITiate:CONTinuous", switch, 1)
    form = setting("FORMat[:DATA]", choice("ASCii", "REAL,32"), "ASC")

    def __init__(self, antenna: Antenna) -> None:
        super().__init__()
        self._antenna, self._memory = antenna, np.zeros(0, complex)
        self._due: tuple[float, int, float] | None = None
        self.overloaded = self.latched = False

    def start(self, sample_rate: float, length: int, clipping_dbm: float) -> None:
        if self.continuous:
            raise Rejected(-213, "Init ignored")
        self._due = sample_rate, length, clipping_dbm

    @command("*OPC?")
    def complete(self, text: str) -> int:
        if self._due:
            (rate, length, clipping_dbm), self._due = self._due, None
            samples = self._antenna(self.centre, rate, length)
            self.overloaded = Level.of(samples).peak_dbm > clipping_dbm
            self.latched |= self.overloaded
            self._memory = limited(samples, 10 ** (clipping_dbm / 20))
        return 1

    @property
    def memory(self) -> Samples:
        if not len(self._memory):
            raise Rejected(-230, "Data corrupt or stale")
        return self._memory

    def numbers(self, values: Samples, order: str) -> bytes:
        if self.form == "ASC":
            return ",".join(f"{value:.8e}" for value in values).encode()
        return block(values.astype(f"{order}f4").tobytes())


class Fsw(VirtualAnalyzer):
    """Little-endian RMS volts, by default all I and then all Q."""

    identity = "Rohde&Schwarz,FSW-26,1331.5003K26/simulated,6.00"
    reference = setting("DISPlay[:WINDow<n>]:TRACe<t>:Y[:SCALe]:RLEVel", number(-130, 30), 0.0)
    rate = setting("TRACe:IQ:SRATe", number(100, 1.2e9), 32e6)
    length = setting("TRACe:IQ:RLENgth", number(1, 2**25), 1001)
    order = setting("TRACe:IQ:DATA:FORMat", choice("IQBLock", "IQPair"), "IQBL")

    def __init__(self, antenna: Antenna) -> None:
        super().__init__(antenna)
        self._channels, self._selected = {"Spectrum": "SANALYZER"}, "Spectrum"

    @command("INSTrument:LIST?")
    def _list(self, text: str) -> str:
        return ",".join(f"'{kind}','{name}'" for name, kind in self._channels.items())

    @command("INSTrument:CREate[:NEW]")
    def _create(self, text: str) -> None:
        kind, name = text.split(",")
        if quoted(name) in self._channels:
            raise Rejected(-200, "Execution error")
        self._channels[quoted(name)], self._selected = choice("IQ")(kind), quoted(name)

    @command("INSTrument[:SELect]")
    def _select(self, text: str) -> None:
        if quoted(text) not in self._channels:
            raise Rejected(-224, "Illegal parameter value")
        self._selected = quoted(text)

    @command("INITiate[:IMMediate]")
    def _initiate(self, text: str) -> None:
        if self._channels[self._selected] != "IQ":
            raise Rejected(-221, "Settings conflict")
        self.start(self.rate, int(self.length), self.reference + 3)

    @command("TRACe:IQ:DATA:MEMory?")
    def _data(self, text: str) -> bytes:
        volts = self.memory * math.sqrt(50 / 1000)
        pairs = volts.view(float).reshape(-1, 2)
        return self.numbers(pairs.ravel("C" if self.order == "IQP" else "F"), "<")

    @command("STATus:QUEStionable:POWer:CONDition?")
    def _condition(self, text: str) -> int:
        return 4 * self.overloaded

    @command("STATus:QUEStionable:POWer[:EVENt]?")
    def _event(self, text: str) -> int:
        latched, self.latched = self.latched, False
        return 4 * latched


class Mxa(VirtualAnalyzer):
    """Peak volts, by default big-endian."""

    identity = "Keysight Technologies,N9020B,simulated,A.33.03"
    no_error = '+0,"No error"'
    mode = setting("INSTrument:[SELect]", choice("SA", "BASIC"), "SA")
    attenuation = setting("[SENSe]:POWer:[RF]:ATTenuation", number(0, 70), 10.0)
    bandwidth = setting("[SENSe]:WAVeform:DIF:BANDwidth", number(10, 160e6), 1e5)
    seconds = setting("[SENSe]:WAVeform:SWEep:TIME", number(1e-6, 0.1), 2e-3)
    byte_order = setting("FORMat:BORDer", choice("NORMal", "SWAPped"), "NORM")

    @command("CONFigure:WAVeform:NDEFault")
    def _configure(self, text: str) -> None:
        if self.mode != "BASIC":
            raise Rejected(-113, "Undefined header")

    @command("INITiate:WAVeform")
    def _initiate(self, text: str) -> None:
        self._configure(text)
        rate = 1.25 * self.bandwidth
        self.start(rate, round(self.seconds * rate) + 1, self.attenuation - 7)

    @command("FETCh:WAVeform0?")
    def _samples(self, text: str) -> bytes:
        return self._numbers((self.memory * math.sqrt(100 / 1000)).view(float))

    @command("FETCh:WAVeform<n>?")
    def _figures(self, text: str) -> bytes:
        mean, peak = Level.of(self.memory)
        interval = 1 / (1.25 * self.bandwidth)
        return self._numbers(np.array([interval, mean, mean, len(self.memory), peak - mean, peak]))

    @command("STATus:QUEStionable:INTegrity:CONDition?")
    def _condition(self, text: str) -> int:
        return 16 * self.overloaded

    def _numbers(self, values: Samples) -> bytes:
        return self.numbers(values, "<" if self.byte_order == "SWAP" else ">")
