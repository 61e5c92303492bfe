"""This checkout beside another, by processor time on one core.

    python benchmarks/speedups.py OTHER/src [run] [stream] [track] [fixed] [fit]

The two take turns, in fresh processes, on the same capture and on models that the other one fitted.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np

import unbend

RATE = 368.64e6


def seconds(job, repeats):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return min(times)


def capture(length=65_536):
    return unbend.Capture(*(np.load(f"{name}.npy")[:length] for name in "xy"), RATE)


def prepare():
    x = unbend.waveforms.ofdm(1 << 19, RATE, 80e6, seed=17).samples.astype(np.complex64)
    np.save("x.npy", x)
    np.save("y.npy", unbend.plants.amplifier(drive_db=1, seed=17)(x))
    unbend.fit(capture(), "filters", budget=250).model.save("filters.json")
    unbend.fit(capture(20_000), unbend.AGMPNN(7, 3, 3)).model.save("agmpnn.json")
    return {}


def rates(make, length, repeats):
    """MS/s of the job that `make` gives for each model."""
    models = {name: unbend.load(f"{name}.json") for name in ("filters", "agmpnn")}
    return {name: length / seconds(make(model), repeats) / 1e6 for name, model in models.items()}


def run():
    x = np.tile(np.load("x.npy"), 8)
    return rates(lambda model: partial(model, x), len(x), 9)


def stream():
    blocks = [*np.load("x.npy").reshape(-1, 256)]

    def make(model):
        push = model.stream().push
        return lambda: [push(block) for block in blocks]

    return rates(make, 1 << 19, 15)


def track():
    found = {}
    for length, repeats in ((10_000, 9), (1 << 18, 2)):

        def make(model, length=length):
            drive, tracker = model(np.load("x.npy")), unbend.Tracker(model)
            output = unbend.plants.amplifier(drive_db=1.2)(drive)
            blocks = ((drive[n:][:length], output[n:][:length]) for n in count(0, length))
            return lambda: tracker.update(*next(blocks))

        found |= {f"{name}, {length}": rate for name, rate in rates(make, length, repeats).items()}
    return found


def fixed():
    x = np.load("x.npy")
    return rates(lambda model: partial(unbend.quantize(model), x), len(x), 3)


def fit():
    """Fits a minute, and the NMSE in dB that the plant then gives on other samples."""
    results, x = [], np.load("x.npy")[-100_000:]
    took = seconds(lambda: results.append(unbend.fit(capture())), 1)
    y = unbend.plants.amplifier(drive_db=1, noise_db=None)(results[0].model(x))
    aligned = unbend.captures.align(unbend.Capture(x, y))
    error_db = unbend.measure.nmse_db(aligned.y / aligned.gain, aligned.x)
    return {"fits a minute": 60 / took, "NMSE": error_db}


def in_checkout(source, job, folder):
    command = [sys.executable, Path(__file__).resolve(), "--job", job]
    environment = os.environ | {"PYTHONPATH": str(Path(source).resolve())}
    return json.loads(subprocess.check_output(command, cwd=folder, env=environment))


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (prepare, run, stream, track, fixed, fit)}
    if sys.argv[1] == "--job":
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
        print(json.dumps(jobs[sys.argv[2]]()))
        sys.exit()
    with tempfile.TemporaryDirectory() as folder:
        in_checkout(sys.argv[1], "prepare", folder)
        for job in sys.argv[2:] or [*jobs][1:]:
            sources = sys.argv[1], Path(__file__).parents[1] / "src"
            other, this = (in_checkout(source, job, folder) for source in sources)
            for name, figure in this.items():
                ratio = figure / other[name]
                print(
                    f"| {job}, {name} | {other[name]:.3g} | {figure:.3g} | {ratio:.1f} |",
                    flush=True,
                )
