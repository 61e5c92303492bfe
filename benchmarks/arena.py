"""Unbend on the DPD Arena's plant and metric. It needs `opendpd==2.4.2` beside Unbend.

    python benchmarks/arena.py [--seeds 3] [--only METHOD ...] [--most BUDGET] [--out FOLDER]

Prints the mean over the seeds for each budget, and writes the models, arena.json and arena.png.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
from arena_plant import CAPTURE, KNOWN, OPTIONS, RATE, entries, plant, score
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, ScalarFormatter

import unbend

METHODS = ("loop", "phase-blind", "capture")
RUNS = [("loop", "auto", budget) for budget in (30, 60, 125, 250, 500, 1000, 2000)]
RUNS += [("phase-blind", "auto", budget) for budget in (250, 500)]
RUNS += [("capture", "agmpnn", 250), *(("capture", "auto", b) for b in (60, 125, 250, 500, 1000))]


def run(method, family, budget, seed, folder, measurements):
    start = time.perf_counter()
    if method != "capture":
        options = OPTIONS | {"sample_rate": RATE, "phase_sensitive": method == "loop"}
        options["measurements"] = measurements
        result = unbend.linearize(plant, KNOWN, family, budget=budget, seed=seed, **options)
    else:
        result = unbend.fit(CAPTURE, family, budget=budget, seed=seed, **OPTIONS)
    model, seconds = result.model, time.perf_counter() - start
    model.save(folder / f"{method}-{family}-{budget}-{seed}.json")
    figures = score(model, model.cost)
    row = {
        "parameters": model.cost.parameters,
        "operations": model.cost.operations,
        "reach": max(model.program.latency, model.program.memory - model.program.latency),
        "aclr_db": max(figures["aclr_l_db"], figures["aclr_r_db"]),
        **{name: figures[name] for name in ("evm_db", "power_error_db", "q", "fom")},
        "seconds": seconds,
    }
    if method != "capture":
        row["measurements"] = len(result.rounds)
    else:
        said = result.metrics["signals"][-1]
        sides = said["aclr_lower_db"], said["aclr_upper_db"]
        row["predicted_aclr_db"] = np.nan if None in sides else max(sides)
    if (method, budget) == ("loop", 250):
        for bits, guard_bits in ((16, 2), (12, 2), (12, 0)):
            fixed = unbend.quantize(model, bits, guard_bits=guard_bits)
            row[f"loss_{bits}+{guard_bits}_bits"] = row["q"] - score(fixed, model.cost)["q"]
    return row


def plot(means, path):
    figure = Figure(figsize=(8, 4.2), layout="constrained")
    axes = figure.subplots()
    board = np.array([entry[2:] for entry in entries()])
    axes.plot(*board.T, "o", color="0.6", ms=4, label="OpenDPD's DPD Arena")
    for method, label in (("loop", "Unbend, closed loop"), ("capture", "Unbend, from one capture")):
        rows = [row for row in means if (row["method"], row["family"]) == (method, "auto")]
        axes.plot(*([row[key] for row in rows] for key in ("operations", "q")), "o-", label=label)
    axes.set(xscale="log", xlabel="Real multiplies and adds per sample", ylim=(10, 32))
    axes.set(ylabel="Improvement in EVM and ACLR, q (dB)", xticks=[125 << k for k in range(7)])
    axes.xaxis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())
    axes.grid(alpha=0.3)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--most", type=int, default=2000, help="the largest budget")
    parser.add_argument("--measurements", type=int, default=30, help="the most of a loop")
    parser.add_argument("--out", type=Path, default=Path("run/arena"))
    options, means = parser.parse_args(), []
    for method, family, budget in RUNS:
        if method in options.only and budget <= options.most:
            how = options.out, options.measurements
            rows = [run(method, family, budget, seed, *how) for seed in range(options.seeds)]
            mean = {key: round(float(np.mean([row[key] for row in rows])), 2) for key in rows[0]}
            mean["each_q"] = [round(row["q"], 2) for row in rows]
            means.append({"method": method, "family": family, "budget": budget} | mean)
            print(json.dumps(means[-1]), flush=True)
    (options.out / "arena.json").write_text(json.dumps(means, indent=1))
    plot(means, options.out / "arena.png")


if __name__ == "__main__":
    main()
