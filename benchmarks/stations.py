"""The figures of docs/base-stations.md."""

import argparse
import time
import tracemalloc

import numpy as np

import unbend
from unbend import measure, plants
from unbend.measure.matching import in_step, matched
from unbend.studies.stations import CHANNEL, SAMPLE_RATE, signals
from unbend.waveforms import ofdm

FRESH = (20, 21, 22)


def captures(x, y):
    return [unbend.Capture(*pair, SAMPLE_RATE, CHANNEL) for pair in zip(x, y, strict=True)]


def worst(plant, model, scenes):
    """The worst NMSE and ACLR of any port in any scene."""
    errors, leaks = [], []
    for x in scenes:
        for wanted, y in zip(*map(np.atleast_2d, (x, plant(model(x)))), strict=True):
            errors.append(measure.nmse_db(matched(in_step(y, wanted), wanted), wanted))
            leaks.append(measure.aclr(y, SAMPLE_RATE, CHANNEL).worst_db)
    return f"NMSE {max(errors):.1f} dB, ACLR {max(leaks):.1f} dBc"


def quality():
    for station, budget in {
        "powers": 200,
        "gan": 150,
        "bands": 200,
        "array": 600,
        "beam": 100,
    }.items():
        name, ports = (
            station.replace("powers", "doherty"),
            station if station in ("bands", "array") else None,
        )
        plant, x = plants.by_name(name), signals(station, 0)
        fresh = [signals(station, seed) for seed in FRESH]
        scenes = fresh if ports else np.concatenate(fresh)
        clean = plants.by_name(name, noise_db=-200)
        recorded = captures(x, plant(x) if ports else map(plant, x))
        print(station, "bare:", worst(clean, lambda x: x, scenes))
        model = unbend.fit(recorded, ports=ports, budget=budget).model
        print(station, "fit:", worst(clean, model, scenes), model.cost, flush=True)
        if ports or station == "gan":
            loop = unbend.linearize(plant, [*x], ports=ports, budget=budget)
            print(station, "loop:", worst(clean, loop.model, scenes), len(loop.rounds), "rounds")
        if station == "gan":
            model = unbend.fit(recorded, budget=budget, states=False).model
            print(station, "fit without states:", worst(clean, model, scenes), flush=True)


def scaling():
    for count in (4, 4, 32):  # the first run also compiles the kernel
        x = np.array([ofdm(8192, SAMPLE_RATE, CHANNEL, seed=n).samples for n in range(count)])
        recorded = captures(x, plants.array()(x))
        tracemalloc.start()
        start = time.process_time()
        model = unbend.fit(recorded, ports="array").model
        seconds, memory = time.process_time() - start, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        figures = f"{seconds:.1f} s, {memory / 1e6:.0f} MB, {model.cost.operations} operations"
        print(count, "antennas:", figures, worst(plants.array(), model, [x[::-1]]), flush=True)


def steady():
    x = signals("beam", 0)
    (capture,) = captures(x, map(plants.amplifier(), x))
    for states in (True, False, True, False):
        start = time.process_time()
        unbend.fit(capture, "gmp", budget=60, states=states)
        print(f"states={states}: {time.process_time() - start:.2f} s")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (quality, scaling, steady)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    for part in parser.parse_args().parts:
        parts[part]()
