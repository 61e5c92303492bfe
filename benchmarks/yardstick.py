"""The default predistorter, judged by the plant's whole output on a fresh signal.

    python benchmarks/yardstick.py [--quick] [--only PART ...] [--first 4000] [--budget 120]

Seeds below 4000 serve development, and `--quick` takes a few of those. The figures in the docs
come from the seeds from 4000 on.
"""

import argparse
import time
from functools import partial
from typing import NamedTuple

import numpy as np
import textbook
from loky import get_reusable_executor
from yardstick_cases import Case, CircuitCase, HiddenCase
from yardstick_features import FEATURES, Radio
from yardstick_verdicts import count_verdicts, run_spec

import unbend
from unbend.graph.cores import core_count
from unbend.learning.evaluation.verdict import worst_aclr_db
from unbend.measure.blocks import rms

CLEAN_DB = -49
"""Backed off, an ACLR below this is good enough, even if the bare device's is lower."""
MIXES = [(name,) for name in (*FEATURES, "real")] + [("ports", "array")]
MIXES += [("circuit", name) for name in ("spec", "several", "states", "narrow", "iq")]
MIXES += [("circuit", "spec", "several", "states", "narrow")]


class Outcome(NamedTuple):
    """True ACLRs in dBc, and the report's.

    Args:
        backed_off_db: At -6 or -12 dB, the most by which it is above both CLEAN_DB and bare.
        span_db: The range of an unconfirmed verdict.
        captured_db: Of the waveform that was learned, which is what the report speaks of.
    """

    ours_db: float
    rival_db: float
    bare_db: float
    backed_off_db: float
    captured_db: float
    reported_db: float | None
    span_db: list[int] | None
    note: str

    def __str__(self):
        said = f"{self.reported_db - self.captured_db:+.1f}" if self.reported_db else "withheld"
        figures = "{:6.1f} {:8.1f} {:6.1f} {:+11.1f}".format(*self[:4])
        span = f", {self.captured_db:.1f} in {self.span_db}" * bool(self.span_db)
        return f"{figures} {said:>16}  {self.note}{span}"


def timed(learn, *arguments, **options):
    """The model, its ACLR and its range as reported, and a note on what it took."""
    start = time.process_time()
    result = learn(*arguments, **options)
    model, seconds = result.model, time.process_time() - start
    said = result.metrics["signals"][-1]
    note = f"{model.structure.family} {model.cost.parameters}, {seconds:.1f} s"
    note += f", {len(model.wiring.states)} states" * bool(model.wiring.states)
    note += f", {len(result.rounds)} rounds" * bool(result.rounds)
    note += ", narrow" * any(finding.kind == "narrow feedback" for finding in result.findings)
    return model, worst_aclr_db(said), said["aclr_range_db"], note


def judged(case, model, reported_db, span_db, note, rivals):
    def beside_bare(wanted):
        y = case.plant(model.limited(wanted, periodic=True))
        return case.aclr_db(y), case.aclr_db(case.bare(wanted, rms(y)))

    (ours, bare), *quiet = (beside_bare(level * case.signal(True)) for level in (1, 0.5, 0.25))
    return Outcome(
        ours,
        min(case.aclr_db(case.plant(drive)) for drive in rivals),
        bare,
        max(with_dpd - max(without, CLEAN_DB) for with_dpd, without in quiet),
        case.aclr_db(case.plant(model(case.capture.x, periodic=True))),
        reported_db,
        span_db,
        note,
    )


def run(case, budget=120):
    """From one capture, beside textbook indirect learning."""
    model, *said = timed(unbend.fit, case.capture, budget=budget)
    aligned, x = unbend.captures.align(case.capture), case.signal(fresh=True)
    rivals = textbook.indirect_drives(aligned.x, aligned.y, model.gain, model.peak, x)
    return judged(case, model, *said, rivals)


def run_again(case, budget=120):
    """With a second capture, beside the first alone. Half of them are of the predistorted drive."""
    first, x = unbend.fit(case.capture, budget=budget).model, case.capture.x
    sent = first(x, periodic=True) if case.seed % 2 else np.roll(x[::-1].conj(), len(x) // 3)
    model, *said = timed(unbend.fit, [case.capture, case.recorded(sent)], budget=budget)
    return judged(case, model, *said, [first.limited(case.signal(fresh=True), periodic=True)])


def run_probe(case, budget=120):
    """From one capture of the probe, beside the textbook's loop."""
    model, *said = timed(unbend.fit, case.recorded(unbend.probe(case.capture.x)), budget=budget)
    return judged(case, model, *said, [textbook_loop(case, model)])


def run_loop(case, budget=120, **options):
    """In closed loop, beside the textbook's."""
    options |= {"sample_rate": case.rate, "channel": case.channel, "budget": budget}
    model, *said = timed(unbend.linearize, case.bench(8), case.capture.x, **options)
    return judged(case, model, *said, [textbook_loop(case, model)])


def textbook_loop(case, model):
    x, fresh = case.capture.x, case.signal(fresh=True)
    return [*textbook.loop_drives(case.bench(9), x, model.gain, model.peak, fresh)][-1]


def run_radio(radio, method, budget=120):
    """With several features at once, of which a textbook has none."""
    model, *said, note = timed(getattr(radio, method), budget=budget)
    (ours, bare), *quiet = (radio.beside_bare(model, k * radio.signal(2)) for k in (1, 0.5, 0.25))
    backed_off = max(with_dpd[0] - max(without[0], CLEAN_DB) for with_dpd, without in quiet)
    own = radio.beside_bare(model, radio.signal(0))[0][0]
    note = f"{method}, EVM {ours[1]:.1f} dB from {bare[1]:.1f}, {note}"
    return Outcome(ours[0], np.nan, bare[0], backed_off, own, *said, note)


def jobs(part, first, quick):
    if part == "features":
        radios = [Radio(mix, first) for mix in MIXES[:: 4 if quick else 1]]
        return [(run_radio, radio, method) for radio in radios for method in ("fit", "linearize")]
    kind, work, whole, few = PARTS[part]
    return [(work, kind(seed)) for seed in range(first, first + (few if quick else whole))]


PARTS = {
    "circuits": (CircuitCase, run, 21, 7),
    "loop": (CircuitCase, run_loop, 21, 4),
    "probe": (CircuitCase, run_probe, 21, 4),
    "six": (CircuitCase, partial(run_loop, measurements=6), 21, 2),
    "again": (CircuitCase, run_again, 21, 2),
    "others": (Case, run, 55, 11),
    "verdicts": (HiddenCase, run_spec, 200, 4),
}


def attempt(job, budget):
    work, *arguments = job
    try:
        return work(*arguments, budget)
    except unbend.UnbendError as error:
        return f"refused: {error}"


def summarize(rows, rival):
    for name, leads in (
        (rival, [o.rival_db - o.ours_db for o in rows]),
        ("the bare device at equal power", [o.bare_db - o.ours_db for o in rows]),
    ):
        if np.isfinite(leads).all():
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
    cut = np.array([(o.reported_db, o.captured_db) for o in rows if o.reported_db]).clip(-60)
    errors = abs(cut[:, 0] - cut[:, 1])
    print(f"Both cut off at -60 dBc: mean {errors.mean():.1f} dB, worst {errors.max():.1f}")
    if ranged := [o for o in rows if o.span_db]:
        held = sum(o.span_db[0] <= o.captured_db <= o.span_db[1] for o in ranged)
        width = np.median([np.ptp(o.span_db) for o in ranged])
        print(f"Unconfirmed: {len(ranged)}, {held} within their range, whose median is {width} dB")
    print()


def main():
    parser, every = argparse.ArgumentParser(description=__doc__), [*PARTS, "features"]
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--only", nargs="+", choices=every, default=every)
    parser.add_argument("--first", type=int)
    parser.add_argument("--budget", type=int, default=120)
    options = parser.parse_args()
    first = 4000 * (not options.quick) if options.first is None else options.first
    workers = get_reusable_executor(core_count(), env={"OPENBLAS_NUM_THREADS": "1"})
    for part in options.only:
        print(f"{part:59}   ours    rival   bare  backed off  reported - true")
        todo, rows = jobs(part, first, options.quick), []
        done = workers.map(attempt, todo, [options.budget] * len(todo))
        for job, outcome in zip(todo, done, strict=True):
            print(job[1], outcome, flush=True)
            rows += [outcome] * (not isinstance(outcome, str))
        if part == "verdicts":
            count_verdicts(rows, len(todo))
        else:
            summarize(rows, "the first capture alone" if part == "again" else "the textbook")


if __name__ == "__main__":
    main()
