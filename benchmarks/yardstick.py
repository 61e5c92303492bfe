"""The default predistorter from one capture, judged by the plant on a fresh signal.

    python benchmarks/yardstick.py [--first 1000] [--count 55] [--budget 120]

Seeds below 1000 served development. The figures in the docs come from those from 1000 on.
"""

import argparse
import time
from typing import NamedTuple

import numpy as np
from yardstick_cases import Case, textbook_drives

import unbend
from unbend.measure.blocks import rms

CLEAN_DB = -48
"""Backed off, an ACLR below this is good enough, even if the bare device's is lower."""


class Outcome(NamedTuple):
    """True ACLRs in dBc, and the report's.

    Args:
        backed_off_db: At -6 or -12 dB, the most by which it is above both CLEAN_DB and bare.
        captured_db: Of the capture's own waveform, which is what the report speaks of.
    """

    ours_db: float
    textbook_db: float
    bare_db: float
    backed_off_db: float
    captured_db: float
    reported_db: float | None
    model: str
    seconds: float


def run(case, budget=120):
    start = time.process_time()
    result = unbend.fit(case.capture, budget=budget)
    model, seconds, x = result.model, time.process_time() - start, case.signal(fresh=True)

    def beside_bare(wanted):
        y = case.plant(model.limited(wanted, periodic=True))
        return case.aclr_db(y), case.aclr_db(case.bare(wanted, rms(y)))

    (ours, bare), *quiet = (beside_bare(level * x) for level in (1, 0.5, 0.25))
    aligned = unbend.captures.align(case.capture)
    drives = textbook_drives(aligned.x, aligned.y, model.gain, model.peak, x)
    said = result.metrics["signals"][-1]
    return Outcome(
        ours,
        min(case.aclr_db(case.plant(drive)) for drive in drives),
        bare,
        max(with_dpd - max(without, CLEAN_DB - 1) for with_dpd, without in quiet),
        case.aclr_db(case.plant(model(case.capture.x, periodic=True))),
        said["aclr_lower_db"] and max(said["aclr_lower_db"], said["aclr_upper_db"]),
        f"{model.structure.family} {model.cost.parameters}",
        seconds,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("--first", 1000), ("--count", 55), ("--budget", 120)):
        parser.add_argument(name, type=int, default=default)
    options, rows = parser.parse_args(), []
    print(f"{'':59}   ours textbook   bare  backed off  reported - true")
    for seed in range(options.first, options.first + options.count):
        rows.append(o := run(Case(seed), options.budget))
        said = f"{o.reported_db - o.captured_db:+.1f}" if o.reported_db else "withheld"
        figures = f"{o.ours_db:6.1f} {o.textbook_db:8.1f} {o.bare_db:6.1f} {o.backed_off_db:+11.1f}"
        print(Case(seed), figures, f"{said:>16}  {o.model}, {o.seconds:.1f} s", flush=True)
    for name, leads in (
        ("the better textbook method", [o.textbook_db - o.ours_db for o in rows]),
        ("the bare device at equal power", [o.bare_db - o.ours_db for o in rows]),
    ):
        behind = sum(lead < -1 for lead in leads)
        print(
            f"Ahead of {name}: mean {np.mean(leads):.1f} dB, "
            f"worst {min(leads):.1f}, {behind} over 1 behind"
        )
    print(f"Backed off, behind the bare device: worst {max(o.backed_off_db for o in rows):.1f} dB")
    errors = np.array([o.reported_db - o.captured_db for o in rows if o.reported_db])
    print(
        f"Reported ACLR: given in {len(errors)} of {len(rows)}, from {errors.min():+.1f} to "
        f"{errors.max():+.1f} dB; {(errors < -2).sum()} over 2 too good, "
        f"{(errors > 6).sum()} over 6 too bad"
    )


if __name__ == "__main__":
    main()
