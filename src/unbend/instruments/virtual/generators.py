"""Each make's rules for what comes out of a generator."""

import re
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from unbend.instruments.virtual.scpi import (
    Device,
    Rejected,
    choice,
    command,
    number,
    quoted,
    setting,
    switch,
)
from unbend.measure.blocks import rms
from unbend.signals import Samples

_CARRIER = np.ones(1024, complex)


class Wave(NamedTuple):
    """One period of what a connector puts out. Its squared magnitude is in mW."""

    samples: Samples
    sample_rate: float
    frequency: float


class VirtualGenerator(Device, ABC):
    """A waveform plays as it was when it was selected, whatever has been uploaded since."""

    output: int

    def __init__(self) -> None:
        super().__init__()
        self.files: dict[str, bytes] = {}
        self.samples: Samples | None = None

    @abstractmethod
    def wave(self) -> Wave:
        """What comes out if RF is on."""

    @command("MMEMory:DATA")
    def upload(self, text: str, content: bytes) -> None:
        self.files[quoted(text)] = content

    def file(self, text: str) -> bytes:
        if quoted(text) not in self.files:
            raise Rejected(-256, "File name not found")
        return self.files[quoted(text)]


def _words(content: bytes, order: str) -> Samples:
    return (np.frombuffer(content, f"{order}i2") / 32767).view(complex)


class Smw(VirtualGenerator):
    """The level is that of the RMS value in the file's header, and the limit caps it unseen."""

    identity = "Rohde&Schwarz,SMW200A,1412.0000K02/simulated,5.30.047.00"
    output = setting("OUTPut<HW>:[STATe]", switch, 0)
    frequency = setting("[SOURce<HW>]:FREQuency:[CW]", number(1e5, 6e9), 1e9)
    frequency_offset = setting("[SOURce<HW>]:FREQuency:OFFSet", number(-67e9, 67e9), 0.0)
    level = setting("[SOURce<HW>]:POWer:POWer", number(-145, 18), -30.0)
    offset = setting("[SOURce<HW>]:POWer:[LEVel]:[IMMediate]:OFFSet", number(-100, 100), 0.0)
    limit = setting("[SOURce<HW>]:POWer:LIMit:[AMPLitude]", number(-145, 30), 30.0)
    alc = setting("[SOURce<HW>]:POWer:ALC:[STATe]", choice("AUTO", "OFFTable", "ON", "OFF"), "AUTO")
    iq = setting("[SOURce<HW>]:IQ:STATe", switch, 0)
    arb = setting("[SOURce<HW>]:BB:ARBitrary:STATe", switch, 0)
    clock = setting("[SOURce<HW>]:BB:ARBitrary:CLOCk", number(400, 2.4e9), 1e6)
    sequence = setting(
        "[SOURce<HW>]:BB:ARBitrary:[TRIGger]:SEQuence", choice("AUTO", "SINGle"), "SING"
    )
    rms_offset_db = peak_offset_db = 0.0

    @command("[SOURce<HW>]:BB:ARBitrary:WAVeform:SELect")
    def _select(self, text: str) -> None:
        content = self.file(text)
        data = re.search(rb"\{WAVEFORM-(\d+): ?#", content)
        if not (data and re.match(rb"\{TYPE: ?SMU-WV", content)):
            raise Rejected(-232, "Invalid format")
        tags = dict(re.findall(r"\{([A-Z ]+):([^}]*)\}", content[: data.start()].decode("latin-1")))
        samples = _words(content[data.end() : data.end() + int(data[1]) - 1], "<")
        if len(samples) < 512 or "CLOCK" not in tags:
            raise Rejected(-232, "Invalid format")
        self.samples, self.clock = samples, number(400, 2.4e9)(tags["CLOCK"])
        offsets = tags.get("LEVEL OFFS", "0,0").split(",")
        self.rms_offset_db, self.peak_offset_db = map(float, offsets)

    @command("[SOURce<HW>]:BB:ARBitrary:WAVeform:POINts?")
    def _points(self, text: str) -> int:
        return 0 if self.samples is None else len(self.samples)

    @command("[SOURce<HW>]:POWer:[LEVel]:[IMMediate]:[AMPLitude]")
    def _show(self, text: str) -> None:
        self.level = number(-145 + self.offset, 18 + self.offset)(text) - self.offset

    @command("[SOURce<HW>]:POWer:[LEVel]:[IMMediate]:[AMPLitude]?")
    def _shown(self, text: str) -> float:
        return self.level + self.offset

    @command("[SOURce<HW>]:POWer:PEP?")
    def _pep(self, text: str) -> float:
        crest_db = (self.rms_offset_db - self.peak_offset_db) * self.arb * self.iq
        return round(self.level + self.offset + crest_db, 2)

    def wave(self) -> Wave:
        samples = _CARRIER
        if self.iq and self.arb and self.samples is not None:
            samples = self.samples * 10 ** (self.rms_offset_db / 20) * (self.sequence == "AUTO")
        level = 10 ** (min(self.level, self.limit) / 20)
        return Wave(samples * level, self.clock, self.frequency - self.frequency_offset)


class Mxg(VirtualGenerator):
    """Big-endian. With levelling off, it plays louder by what its reference understates."""

    identity = "Agilent Technologies, N5182B, simulated, B.01.96"
    no_error = '+0,"No error"'
    output = setting("OUTPut:[STATe]", switch, 0)
    modulation = setting("OUTPut:MODulation:[STATe]", switch, 1)
    frequency = setting("[SOURce]:FREQuency:[CW]", number(9e3, 6e9), 6e9)
    oscillator = setting("[SOURce]:ROSCillator:SOURce", choice("INTernal", "EXTernal"), "INT")
    level = setting("[SOURce]:POWer:[LEVel]:[IMMediate]:[AMPLitude]", number(-144, 19, "dbm"), -144)
    offset = setting("[SOURce]:POWer:[LEVel]:[IMMediate]:OFFSet", number(-200, 200), 0.0)
    alc = setting("[SOURce]:POWer:ALC:[STATe]", switch, 1)
    search = setting("[SOURce]:POWer:ALC:SEARch", switch, 1)
    reference = setting("[SOURce]:POWer:ALC:SEARch:REFerence", choice("RMS", "FIXed"), "FIX")
    arb = setting("[SOURce]:RADio:ARB:[STATe]", switch, 0)
    clock = setting("[SOURce]:RADio:ARB:SCLock:RATE", number(1e3, 200e6), 200e6)
    scaling = setting("[SOURce]:RADio:ARB:RSCaling", number(1, 100), 70.0)

    def __init__(self) -> None:
        super().__init__()
        self.headers: dict[str, float] = {}
        self.declared = 0.5

    @command("MMEMory:DATA")
    def upload(self, text: str, content: bytes) -> None:
        if not quoted(text).upper().startswith("WFM1:") or len(content) < 240 or len(content) % 8:
            raise Rejected(-161, "Invalid block data")
        super().upload(text, content)

    @command("[SOURce]:RADio:ARB:HEADer:RMS")
    def _declare(self, text: str) -> None:
        name, value = text.rsplit(",", 1)
        self.file(name)
        self.headers[quoted(name)] = number(0, 1.414214)(value)

    @command("[SOURce]:RADio:ARB:HEADer:RMS?")
    def _declared(self, text: str) -> float:
        return self.headers.get(quoted(text)) or rms(_words(self.file(text), ">"))

    @command("[SOURce]:RADio:ARB:WAVeform")
    def _select(self, text: str) -> None:
        self.samples, self.declared = _words(self.file(text), ">"), self._declared(text)

    def wave(self) -> Wave:
        samples = _CARRIER
        if self.modulation and self.arb and self.samples is not None:
            assumed = self.declared if self.reference == "RMS" else 0.5
            samples = self.samples / ((rms(self.samples) or 1) if self.alc else assumed)
        return Wave(samples * 10 ** ((self.level - self.offset) / 20), self.clock, self.frequency)
