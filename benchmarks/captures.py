"""Held-out post-inverse NMSE on measured captures, beside a wide GMP solved in NumPy.

    python benchmarks/captures.py amplifiers [FOLDER OF OPENDPD DATA SETS]
    python benchmarks/captures.py links
    python benchmarks/captures.py families

Each capture is aligned once. Models get its first 70 % and are scored on the rest. OpenDPD's sets
give at most 40,000 samples of their training split, and are scored on their test split.
"""

import sys
import time
from pathlib import Path

import numpy as np

import unbend
from unbend.measure import nmse_db

DATA = Path(__file__).parents[2] / "shared" / "data"
EDGE = 64


def reference_gmp(y, x, y_test):
    """The 512-parameter post-inverse, with unit-norm columns and a ridge of 1e-9."""

    def columns(v):
        v = v / np.abs(y).max()
        terms = [np.roll(v, lag) for lag in range(-8, 32)]
        terms += [np.roll(v * abs(v) ** k, lag) for k in range(1, 7) for lag in range(-4, 14)]
        terms += [
            np.roll(v * abs(np.roll(v, m)) ** k, lag)
            for k in (1, 2, 3)
            for m in (-2, -1, 1, 2)
            for lag in range(-2, 7)
        ]
        return np.array(terms, complex).T

    a = columns(y)[EDGE:-EDGE]
    norm = np.linalg.norm(a, axis=0)
    a /= norm
    gram = a.conj().T @ a + 1e-9 * np.eye(len(norm))
    return columns(y_test) @ (np.linalg.solve(gram, a.conj().T @ x[EDGE:-EDGE]) / norm)


def cut(*files):
    aligned = unbend.captures.align(unbend.read_capture(*(f"{DATA}/{name}" for name in files)))
    x, y, n = aligned.x, aligned.y / aligned.gain, int(0.7 * len(aligned.x))
    return x[:n], y[:n], x[n:], y[n:]


def amplifiers(folder=DATA / "opendpd"):
    for place in sorted(Path(folder).glob("?PA_*")):
        x, y, x_test, y_test = (
            unbend.read_signal(place / f"{part}_{side}.csv").samples[:40_000]
            for part in ("train", "test")
            for side in ("input", "output")
        )
        yield place.name, (x, y, x_test, y_test)
    yield "nosync", cut("brno/nosync.mat:Sig_Tx", "brno/nosync.mat:Sig_Rx")
    yield "NXP Doherty", cut("brno/Doherty_NXP_BLF8888B_120W_B1.txt")
    yield "666 MHz Doherty", cut("brno/AmpliDoherty_666MHz_BW8_acq6.txt")


def links():
    for power in (5, 10, 15):
        yield f"{power} dBm", cut(f"rof/TX_{power}_6MHz", f"rof/RX_{power}_6MHz")
    both = "rof/10km_16QAM_28_3.mat:dataToSave"
    yield "28 GHz", cut(f"{both}:2", f"{both}:1")


def score(estimate, x_test):
    return nmse_db(estimate[EDGE:-EDGE], x_test[EDGE:-EDGE])


def fitted(parts, model="auto", budget=500, role="equalizer"):
    x, y, x_test, y_test = parts
    start = time.perf_counter()
    model = unbend.fit(unbend.Capture(x, y), model, budget=budget, role=role, align=False).model
    seconds = time.perf_counter() - start
    error_db = score(model.limited(y_test / (model.gain or 1)), x_test)
    return f"{error_db:.1f} ({model.structure.family} {model.cost.parameters}, {seconds:.0f} s)"


def main(kind="amplifiers", *arguments):
    for name, parts in amplifiers(*arguments) if kind == "amplifiers" else links():
        x, y, x_test, y_test = parts
        row = {"gain": f"{score(y_test * np.vdot(y, x) / np.vdot(y, y), x_test):.1f}"}
        if kind == "families":
            row["linear"] = fitted(parts, unbend.MPM(range(-16, 17), 1))
            row |= {f: fitted(parts, f, 250) for f in unbend.models.structure.FAMILIES}
        else:
            row["reference GMP"] = f"{score(reference_gmp(y, x, y_test), x_test):.1f}"
            row["500"] = fitted(parts)
        if kind == "amplifiers":
            row["130"] = fitted(parts, budget=130)
            row["500 as a predistorter"] = fitted(parts, role="predistorter")
        print(name, *(f"{key}: {value}" for key, value in row.items()), sep=" | ", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
