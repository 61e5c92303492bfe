"""Demonstrations on virtual base stations. Each is fitted, and then measured on fresh signals."""

from dataclasses import replace
from typing import Literal

import numpy as np

from unbend import plants
from unbend.learning.evaluation.evidence import together
from unbend.learning.fitting import fit
from unbend.learning.result import TRACES, Evidence, Result, Trace, held_out
from unbend.learning.solvers.solution import Progress
from unbend.measure.blocks import rms
from unbend.models.model import Model
from unbend.signals import Capture, Channel, Samples
from unbend.waveforms import ofdm, slotted

Station = Literal["powers", "gan", "bands", "array", "beam"]
TITLES: dict[Station, str] = {
    "powers": "a simulated Doherty at three powers",
    "gan": "a simulated GaN amplifier with traps and heat, under slotted traffic",
    "bands": "two bands in one simulated amplifier",
    "array": "four simulated antennas with crosstalk",
    "beam": "the beam of a simulated analog array",
}
LENGTH, SAMPLE_RATE, CHANNEL = 1 << 15, 122.88e6, Channel(20e6)
_BUDGETS = {"powers": 200, "gan": 150, "bands": 200, "array": 600, "beam": 100}
_SIGNALS = {"powers": 3, "bands": 2, "array": 4}
_SLOTS_DB = (0, 0, 0, -3, -6, -6, -12, -20)


def signals(station: Station, seed: int) -> Samples:
    """A row for each capture or port."""
    count = _SIGNALS.get(station, 1)
    made = (ofdm(LENGTH, SAMPLE_RATE, CHANNEL, seed=count * seed + n) for n in range(count))
    x = np.array([waveform.samples for waveform in made])
    if station == "gan":
        return slotted(x[0], np.random.default_rng(seed).permutation(_SLOTS_DB).tolist())[None]
    return x * 10 ** (-6 * np.arange(count)[:, None] / 20) if station == "powers" else x


def linearize_station(station: Station, seed: int, progress: Progress) -> Result:
    plant = plants.by_name("doherty" if station == "powers" else station, seed=seed)
    ports = station if station in ("bands", "array") else None
    known, fresh = (signals(station, 2 * seed + n) for n in (0, 1))
    outputs = plant(known) if ports else map(plant, known)
    captures = [Capture(x, y, SAMPLE_RATE, CHANNEL) for x, y in zip(known, outputs, strict=True)]
    result = fit(captures, ports=ports, budget=_BUDGETS[station], seed=seed, progress=progress)
    scenes = [fresh] if ports else fresh
    each = [on_plant(plant, result.model, x) for x in scenes]
    names = [f"Capture {number}" * (len(each) > 1) for number in range(1, len(each) + 1)]
    evidence = together(each, names, [[CHANNEL] * len(rows) for rows in each])
    return replace(result, assess=lambda: evidence, simulated=True)


def on_plant(
    plant: plants.Plant, model: Model, x: Samples, periodic: bool = False
) -> list[Evidence]:
    """At each port, what the plant puts out with the predistorter and without."""
    drive = model(x, periodic=periodic)
    linearized, level = plant(drive), 1.0
    for _ in range(6):
        level *= rms(linearized) / rms(plant(level * x))
    rows = map(np.atleast_2d, (x, drive, plant(x), plant(level * x), linearized))
    return [
        Evidence(
            own,
            tuple(Trace(name, "measured", one) for name, one in zip(TRACES, y, strict=True)),
            held_out(own, *y[1:]),
            sent,
        )
        for own, sent, *y in zip(*rows, strict=True)
    ]
