"""Every command and library call at 10,000, 1 M and 10 M samples, and streaming.

    python benchmarks/timings.py [commands] [library] [streaming] [large]

Run the parts in this order: a process's peak memory counts what its parent held when it started.

A command is a fresh process, so start-up and compilation count. A library call is timed in a fresh
process too: its first call (cold, with the imports that it triggers), then the best of the next.
"""

import os
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np

import unbend

SIZES, RATE = (10_000, 1_000_000, 10_000_000), 491.52e6
COMMANDS = [
    "generate tx.npz --length {n} --sample-rate 491.52e6 --bandwidth 100e6",
    "simulate tx.npz rx.npz",
    "convert rx.npz rx.sigmf-data",
    "measure rx.npz --reference tx.npz",
    "inspect tx.npz rx.npz",
    "fit tx.npz rx.npz --model gmp --budget 100 --out run",
    "fit tx.npz rx.npz --out run",
    "apply run/model.json tx.npz drive.wv",
    "loop tx.npz --plant default --model gmp --budget 100 --out loop",
    "compare tx.npz rx.npz --models mpm gmp --budgets 50 --seeds 1",
]
ONCE = [
    "--help",
    "demo",
    "demo rof",
    *(f"export run/model.json --to {to} --out {to}" for to in ("fixed", "c", "verilog", "csv")),
]
SETUP = """
import numpy as np, unbend
x, y = (np.load(name + ".npy") for name in "xy")
channel = unbend.Channel(100e6)
capture = unbend.Capture(x, y, 491.52e6, channel)
"""
CALLS = {
    "read_signal, .npy": ("", "unbend.read_signal('y.npy')"),
    "write_signal, .wv": ("", "unbend.write_signal('y.wv', unbend.Signal(y, 1e9))"),
    "waveforms.ofdm": ("", "unbend.waveforms.ofdm(len(x), 491.52e6, 100e6)"),
    "plants.amplifier": ("", "unbend.plants.amplifier()(x)"),
    "measure.aclr": ("", "unbend.measure.aclr(y, 491.52e6, channel)"),
    "captures.align": ("", "unbend.captures.align(capture)"),
    "fit, MPM(7, 3)": ("", "unbend.fit(capture, unbend.MPM(7, 3))"),
    "fit, AGMPNN(7, 3, 3)": ("", "unbend.fit(capture, unbend.AGMPNN(7, 3, 3))"),
    "linearize, MPM(7, 3)": ("", "unbend.linearize(unbend.plants.amplifier(), x, unbend.MPM())"),
    "model(x)": ("model = unbend.load('model.json')", "model(x)"),
    "Tracker.update": ("t = unbend.Tracker(unbend.load('model.json'))", "t.update(x, y)"),
    "fixed-point model(x)": ("fixed = unbend.quantize(unbend.load('model.json'))", "fixed(x)"),
}
TIMER = """
import timeit
times = [timeit.timeit(lambda: {0}, number=1)]
times += timeit.repeat(lambda: {0}, number=1, repeat=3 if times[0] < 1 else 1)
print(f"{{times[0]:.3f}} / {{min(times[1:]):.3f}}")
"""


def command(line, folder):
    """Seconds and peak memory."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "unbend", *line.split()], cwd=folder, stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    return "failed" if status else f"{seconds:.2f} s, {usage.ru_maxrss / 1e6:.2f} GB"


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def commands(folders):
    for line in COMMANDS:
        row(line, *(command(line.format(n=n), folder) for n, folder in folders.items()))
    for line in ONCE:
        row(line, command(line, folders[SIZES[0]]))


def signals(length):
    x = unbend.waveforms.ofdm(length, RATE, 100e6).samples.astype(np.complex64)
    return x, unbend.plants.amplifier()(x)


def agmpnn():
    return unbend.fit(unbend.Capture(*signals(20_000)), unbend.AGMPNN(7, 3, 3)).model


def library(folders):
    model = agmpnn()
    for length, folder in folders.items():
        model.save(folder / "model.json")
        for name, samples in zip("xy", signals(length), strict=True):
            np.save(folder / name, samples)
    for name, (setup, call) in CALLS.items():
        code = [sys.executable, "-c", SETUP + setup + TIMER.format(call)]
        row(
            name,
            *(subprocess.check_output(code, cwd=f, text=True).strip() for f in folders.values()),
        )


def streaming(_):
    stream, (x, _) = agmpnn().stream(), signals(1 << 20)
    for size in (256, 1024, 4096, 16384, 65536):
        blocks = x.reshape(-1, size)
        seconds = min(timeit.repeat(lambda b=blocks: [*map(stream.push, b)], number=1, repeat=5))
        row(f"blocks of {size}", f"{len(x) / seconds / 1e6:.1f} MS/s")


def large(folders):
    """A 4 GB file, of which the process holds one block at a time."""
    folder, (x, _) = folders[SIZES[0]], signals(1 << 20)
    agmpnn().save(folder / "model.json")
    with (folder / "large.cf32").open("wb") as file:
        for _ in range(480):
            x.tofile(file)
    row("apply, 4 GB", command("apply model.json large.cf32 out.cf32", folder))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (commands, library, streaming, large)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as root:
            parts[name]({n: Path(tempfile.mkdtemp(dir=root)) for n in SIZES})
