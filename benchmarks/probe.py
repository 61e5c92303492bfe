"""True ACLR against the number of measurements, on the built-in Doherty circuit.

python benchmarks/probe.py [--out docs/probe.png]
"""

import argparse

import numpy as np
import textbook
from matplotlib.figure import Figure
from yardstick_cases import CircuitCase

import unbend
from unbend.measure.blocks import rms

BUDGET, LOOPS = 120, (4, 5, 6, 8)


class Doherty(CircuitCase):
    circuit = unbend.plants.CIRCUITS["doherty-circuit"]
    signal_name, bench_name, oversampling, snr_db = "ofdm", "plain", 6.144, 50


def curves(case):
    """For each method, the ACLR of a fresh signal after each number of measurements."""
    x, fresh = case.capture.x, case.signal(fresh=True)
    options = {"sample_rate": case.rate, "channel": case.channel, "budget": BUDGET}
    model = unbend.fit(case.recorded(unbend.probe(x)), budget=BUDGET).model
    loops = [unbend.linearize(case.bench(8), x, measurements=n, **options).model for n in LOOPS]
    ours = [case.plant(one.limited(fresh, periodic=True)) for one in (model, *loops)]
    theirs = map(case.plant, textbook.loop_drives(case.bench(9), x, model.gain, model.peak, fresh))
    outputs = [case.bare(fresh, rms(ours[0])), *ours, *theirs]
    return [*map(case.aclr_db, outputs)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", default="probe.png")
    path = parser.parse_args().out
    bare, probe, *rest = np.mean([curves(Doherty(seed)) for seed in range(4000, 4003)], axis=0)
    loops, theirs = rest[: len(LOOPS)], rest[len(LOOPS) :]
    print(f"bare {bare:.1f}, probe {probe:.1f}, loops {np.round(loops, 1)}, {theirs[-1]:.1f}")
    figure = Figure(figsize=(8, 4.2), layout="constrained")
    axes = figure.subplots()
    axes.plot(range(15), [bare, *theirs], "o-", color="0.5", ms=4, label="Textbook loop")
    axes.plot([1], [probe], "D", color="#d55e00", ms=9, label="Unbend, one probe")
    axes.plot(LOOPS, loops, "o-", color="#0072b2", label="Unbend, closed loop")
    axes.annotate("No DPD, at equal power", (0, bare), (10, -4), textcoords="offset points")
    axes.set(xlabel="Measurements", ylabel="True ACLR (dBc)", xticks=range(15))
    axes.grid(alpha=0.3)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    main()
