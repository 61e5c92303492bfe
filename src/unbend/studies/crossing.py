"""How models that were fitted to other captures do on one capture's held-out part."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from unbend.captures import Aligned, align
from unbend.errors import UnbendError
from unbend.learning.split import CONTEXT, split
from unbend.measure import nmse_db
from unbend.measure.matching import in_step, matched
from unbend.models.file import load
from unbend.models.model import Model
from unbend.signals import Capture, Channel, Samples


@dataclass(frozen=True)
class Scores:
    """For each model its NMSE, or why it cannot run on the capture."""

    nmse_db: list[float | str]


def score(
    capture: Capture, models: Sequence[str], correct: bool, channel: Channel | None
) -> Scores:
    """Score models, given as the text of their files."""
    aligned = align(capture, channel=channel, correct=correct)
    scores: list[float | str] = []
    with tempfile.TemporaryDirectory() as folder:
        for text in models:
            (path := Path(folder, "model.json")).write_text(text, "utf-8")
            try:
                scores.append(held_out_db(load(path), aligned))
            except UnbendError as error:
                scores.append(str(error))
    return Scores(scores)


def held_out_db(model: Model, aligned: Aligned) -> float:
    """The NMSE on the test part, after one delay, gain and phase.

    Those three belong to the receiver, which may have ranged or triggered anew for each capture.
    The input keeps its units, so a model meets the other capture at that capture's drive level.
    """
    from scipy.optimize import minimize_scalar

    model.conditions.check_rate(aligned.sample_rate)
    if model.is_complex != np.iscomplexobj(aligned.y):
        raise UnbendError("One of the two captures is real, and the other complex.")
    test, context = split(aligned.x, model.program.memory).test, model.memory + CONTEXT
    around = [
        np.arange(max(s.start - context, 0), min(s.stop + context, len(aligned.x))) for s in test
    ]
    index = np.unique(np.concatenate(around))
    x, y, inside = (
        aligned.x[index],
        aligned.y[index] / aligned.gain,
        np.isin(index, np.concatenate(test)),
    )
    if model.role == "behavioral":
        output = model.limited(x)
        target = in_step(y, output)[inside]
        return nmse_db(matched(output[inside], target), target)
    inverse = replace(model, receiver=None)

    def error_db(gain: float, target: Samples) -> float:
        output = inverse.limited(gain * y)[inside]
        turn = np.vdot(output, target[inside])
        return nmse_db(output * (turn / abs(turn) if turn else 1), target[inside])

    target = x
    for _ in range(2):  # The gain shows before the delay is known, and more exactly after.
        # It goes before the inverse, whose output must be the drive at its true level.
        best = minimize_scalar(error_db, bounds=(0.25, 2.5), args=(target,))
        target = in_step(x, inverse.limited(best.x * y))
    return float(best.fun)
