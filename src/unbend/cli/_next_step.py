"""The drive and the command that confirm an unconfirmed `unbend fit`."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

from unbend import formats
from unbend.cli._options import Names
from unbend.files import printable
from unbend.formats.writing import PLAYED
from unbend.learning.evaluation.verdict import NextStep
from unbend.learning.result import Result
from unbend.measure.blocks import decibels, rms
from unbend.report.origin import arguments


def with_next_step(result: Result, captures: Sequence[Names], out: Path, staging: Path) -> Result:
    """Write the drive to `staging`, from where it is to be moved to `out`."""
    if (drive := result.next_drive) is None or result.wanted is None:
        return result
    sent, received = (formats.locate(name or captures[0][0])[0] for name in captures[0])
    suffix = sent.suffix.lower() if sent.suffix.lower() in PLAYED and drive.ndim == 1 else ".npz"
    ending = ".iq.tar" if received.name.lower().endswith(".iq.tar") else received.suffix
    # An earlier drive may have been recorded, and that recording is worthless without it.
    number = next(n for n in count(len(captures) + 1) if not any(out.glob(f"*-{n}.*")))
    play = exact = f"drive-{number}{suffix}"
    rate = result.model.sample_rate
    if formats.write_channels(staging / play, drive, rate).scale != 1:
        formats.write_channels(staging / (exact := f"drive-{number}.npz"), drive, rate)
    record = out / f"recording-{number}{ending if captures[0][1] else suffix}"
    level_db = 2 * decibels(rms(drive) / rms(result.wanted))
    command = shlex.join(["unbend", *arguments(), str(out / exact), str(record)])
    names = (printable(str(name)) for name in (out / play, out / exact, record, command))
    return replace(result, next_step=NextStep(level_db, *names))
