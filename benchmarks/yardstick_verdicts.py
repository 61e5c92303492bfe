"""Whether a PASS is true: a spec on amplifiers with filters ahead and traps."""

from typing import NamedTuple

import numpy as np
from yardstick_cases import filtered

import unbend
from unbend.measure.blocks import rms
from unbend.measure.matching import in_step, matched

WAYS = ("probe", "plain", "probe", "second capture", "probe", "loop", "second capture", "probe")
"""Their count is coprime with those of the plants, signals and benches."""


class Judged(NamedTuple):
    """`room_db` is how far the plant's true output lies within the nearer limit."""

    way: str
    state: str
    room_db: float

    def __str__(self):
        return f"{self.way:14} {self.state:11} true margin {self.room_db:+.2f} dB"


def run_spec(case, budget):
    """With half the `budget`, and a limit on ACLR from -50 to -40 dBc."""
    x, way = case.capture.x, WAYS[case.seed % len(WAYS)]
    spec = unbend.Spec(aclr_db=round(case.draw(10).uniform(-50, -40)), evm_percent=3.5)
    options = {"spec": spec, "budget": budget // 2, "channel": case.channel}
    if way == "loop":
        result = unbend.linearize(case.bench(8), x, sample_rate=case.rate, **options)
    else:
        first = case.recorded(unbend.probe(x)) if way == "probe" else case.capture
        result = unbend.fit(first, **options)
    if way == "second capture" and result.next_drive is not None:
        result = unbend.fit([first, case.recorded(result.next_drive)], **options)
    y = case.plant(result.model(x, periodic=True))
    heard, sent = (filtered(s, abs(case.offset) <= 0.5) for s in (y, x))
    evm = rms(matched(in_step(heard, sent, 8), sent) - sent) / rms(sent)
    room_db = min(spec.aclr_db - case.aclr_db(y), 20 * np.log10(spec.evm_percent / 100 / evm))
    return Judged(way, result.metrics["verdict"]["state"], room_db)


def count_verdicts(rows, cases):
    print(f"Refused: {cases - len(rows)} of {cases}")
    for way in dict.fromkeys(WAYS):
        for state in ("pass", "unconfirmed"):
            if rooms := [row.room_db for row in rows if (row.way, row.state) == (way, state)]:
                missed = f"{sum(room < 0 for room in rooms)} miss the spec"
                print(f"{way}, {state}: {len(rooms)}, {missed}, least margin {min(rooms):+.1f} dB")
    print()
