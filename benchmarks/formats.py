"""Reading text beside `pandas.read_csv`, and the memory that streaming a large raw file takes.

    python benchmarks/formats.py [--rows 1000000] [--gigabytes 4]

Needs pandas, and twice `--gigabytes` of free space in the temporary folder.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import unbend

# Name: columns, number format, separator, decimal mark.
TEXTS = {
    "I,Q, 17 digits": (2, "%.17g", ",", "."),
    "I,Q, 6 digits": (2, "%.6f", ",", "."),
    "four columns, 17 digits": (4, "%.17g", ",", "."),
    "semicolons, decimal commas": (2, "%.7E", ";", ","),
    "tabs, integers": (2, "%d", "\t", "."),
    "spaces, as numpy.savetxt": (2, "%.18e", " ", "."),
    "aligned integer columns": (4, "%8d", " ", "."),
}


def best_of(repeats, job):
    """The shortest wall time and CPU time, in seconds."""
    times = []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        job()
        times.append((time.perf_counter() - wall, time.process_time() - cpu))
    return np.min(times, axis=0)


def time_text(path, rows, columns, number, separator, decimal):
    import pandas

    values = np.random.default_rng(0).normal(size=(rows, columns))
    np.savetxt(path, values * (5000 if number[-1] == "d" else 0.2), number, separator)
    path.write_text(path.read_text().replace(".", decimal))
    read = unbend.read_signal if columns == 2 else unbend.read_capture
    options = {"sep": r"\s+" if separator == " " else separator, "decimal": decimal, "header": None}
    ours = best_of(5, lambda: read(path))
    theirs = best_of(5, lambda: pandas.read_csv(path, **options))
    return ours, theirs


def stream(folder, gigabytes):
    block = np.random.default_rng(0).normal(size=2**21).astype(np.float32) * 0.1
    source = folder / "large.cf32"
    with source.open("wb") as file:
        for _ in range(round(gigabytes * 1e9 / block.nbytes)):
            file.write(block.data)
    for suffix in (".cf32", ".npy", ".sigmf-meta", ".mat", ".wv"):
        with tempfile.TemporaryDirectory(dir=folder) as out:
            command = ["convert", source, Path(out, "copy" + suffix), "--sample-rate", "1e9"]
            start = time.perf_counter()
            child = subprocess.Popen(
                [sys.executable, "-m", "unbend", *command], stdout=subprocess.DEVNULL
            )
            _, status, usage = os.wait4(child.pid, 0)
            if status:
                raise SystemExit(f"Converting to {suffix} failed.")
            megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
            seconds = time.perf_counter() - start
            print(f"{gigabytes:g} GB to {suffix:12} {seconds:6.1f} s, peak {megabytes:4.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--gigabytes", type=float, default=4)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        # First, because a child's peak memory starts from its parent's.
        if arguments.gigabytes:
            stream(Path(folder), arguments.gigabytes)
        print(f"{arguments.rows:,} rows: wall / CPU seconds, best of five")
        for name, text in TEXTS.items():
            ours, theirs = time_text(Path(folder, "table.csv"), arguments.rows, *text)
            print(
                f"{name:28} Unbend {ours[0]:.3f} / {ours[1]:.3f}   "
                f"pandas {theirs[0]:.3f} / {theirs[1]:.3f}   "
                "{:.2f} / {:.2f} times as fast".format(*theirs / ours)
            )


if __name__ == "__main__":
    main()
