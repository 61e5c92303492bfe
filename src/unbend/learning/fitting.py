"""Learning a model from one capture."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from unbend import captures
from unbend.errors import UnbendError
from unbend.graph.cores import single_threaded_blas
from unbend.learning.augmentation import augmented
from unbend.learning.equalization import equalizers
from unbend.learning.evaluation.held_out import assess
from unbend.learning.result import Result
from unbend.learning.selection.candidates import Choice, candidates, decide, trials, untrained
from unbend.learning.solvers.solution import Progress
from unbend.learning.split import split
from unbend.learning.task import Template, is_phase_sensitive, operating_point, pose
from unbend.measure import transfer_curve
from unbend.models.structure import Structure
from unbend.options import FitOptions
from unbend.signals import Capture, Channel


def fit(
    capture: Capture,
    model: Choice = "auto",
    *,
    channel: Channel | None = None,
    progress: Progress | None = None,
    **keywords: Any,
) -> Result:
    """Learn a predistorter, an equalizer or a behavioural model by indirect learning (ILA).

    Args:
        capture: A device's input and output.
        model: "auto" or a family's name, to search; a structure, to train; a model, to refit.
        channel: The signal's band. By default the capture's, or else read off the spectrum.
        progress: Called with a stage's name and the fraction done.
        keywords: `role`, `budget`, `gain` and the other fields of `unbend.options.FitOptions`.
    """
    if not isinstance(capture, Capture):
        raise UnbendError("fit takes a capture: use unbend.Capture(x, y) or unbend.read_capture.")
    options, progress = FitOptions(**keywords), progress or (lambda stage, done: None)
    capture = replace(capture, channel=channel) if channel else capture
    template = Template.of(capture, model, options.role, options)
    given, role = untrained(model, template), template.conditions.role
    with single_threaded_blas():
        progress("Aligning", 0.0)
        aligned = captures.align(
            capture,
            correct=options.align,
            receiver_faults=not template.corrects_iq,
            remove_spurs=role != "equalizer",  # which will meet them again in service
        )
        x, y, curve = aligned.x, aligned.y, None
        parts = split(x, given.program.memory if given else 0)
        posed = partial(pose, parts=parts, typical=x, adjacent_db=options.adjacent_db)
        if role == "behavioral":
            task = posed(template, x, y)
        elif role == "equalizer":
            template = replace(template, receiver=aligned.receiver)
            task = posed(template, y, x, source_gain=aligned.gain, typical=y)
        else:
            curve = transfer_curve(x, y)
            gain, peak = operating_point(curve, x, options.gain, options.peak)
            task = posed(template.at(gain, peak), y, x, source_gain=gain)
            augment = not isinstance(model, Structure)
            if curve.turns_over:
                # Past the turnover, two inputs give one output, and the lower is to be sent.
                counted = (np.abs(x) <= curve.input_at_peak).astype(np.float32)
                task = task.on(replace(task.problem.records[0], counted=counted))
                augment &= bool(counted.mean() > 0.99)  # which takes an inverse of the curve
            if augment if options.twins is None else options.twins:
                task = augmented(task, gain / aligned.gain)
        found = (equalizers if role == "equalizer" else candidates)(model, task, options, progress)
    best, reason = decide(found, [trained.validation_db for trained in found])
    trained = found[best]
    fitted = task.template.model(trained.equation.structure, trained.values)
    if role == "equalizer" and options.blind:
        fitted = fitted.with_blind_receiver(aligned)
    progress("Done", 1.0)
    return Result(
        fitted,
        trained.history,
        trained.validation_db,
        reason,
        trials(task, found),
        aligned.findings,
        partial(assess, fitted, aligned, parts, curve),
        phase_sensitive=None if given else is_phase_sensitive(template, options),
    )
