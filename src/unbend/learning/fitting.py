"""Learning a model from one capture."""

from dataclasses import replace
from functools import partial
from typing import Any

from unbend import captures
from unbend.errors import UnbendError
from unbend.graph.cores import single_threaded_blas
from unbend.learning.equalization import equalizers
from unbend.learning.evaluation.held_out import assess
from unbend.learning.passband import predistortion_of
from unbend.learning.predistortion import is_as_good_bare
from unbend.learning.result import Result
from unbend.learning.selection.candidates import Choice, candidates, decide, trials, untrained
from unbend.learning.solvers.solution import Progress
from unbend.learning.spec.plan import plan_for
from unbend.learning.split import split
from unbend.learning.task import Template, is_phase_sensitive, pose
from unbend.measure import Spec
from unbend.measure.blocks import around_peak
from unbend.options import FitOptions
from unbend.signals import Capture, Channel

_LONGEST_TUNED = 1 << 17
"""A spec is tuned on signals of up to this length, which vary more than longer ones do."""


def fit(
    capture: Capture,
    model: Choice = "auto",
    *,
    channel: Channel | None = None,
    spec: Spec | str | None = None,
    progress: Progress | None = None,
    **keywords: Any,
) -> Result:
    """Learn a predistorter, an equalizer or a behavioural model from one capture.

    Args:
        capture: A device's input and output.
        model: "auto" or a family's name, to search; a structure, to train; a model, to refit.
        channel: The signal's band. By default the capture's, or else read off the spectrum.
        spec: Limits, or a standard's by name. The most output power within them is sought.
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
        x, y = aligned.x, aligned.y
        parts = split(x, given.program.memory if given else 0)
        posed = partial(pose, parts=parts, typical=x, adjacent_db=options.adjacent_db)
        predistortion = None
        plan = plan_for(
            spec, model, x[around_peak(x, _LONGEST_TUNED)], template.conditions, options
        )
        if role == "predistorter":
            predistortion = predistortion_of(
                model, aligned, parts, template, plan.left_of(options) if plan else options, plan
            )
            task, found = predistortion.candidates(model, progress)
        elif role == "equalizer":
            template = replace(template, receiver=aligned.receiver)
            task = posed(template, y, x, source_gain=aligned.gain, typical=y)
            found = equalizers(model, task, options, progress)
        else:
            task = posed(template, x, y)
            found = candidates(model, task, options, progress)
        met = predistortion.met(task, found) if predistortion and plan else None
    by = "by the device's predicted output" if task.judge else "on the validation part"
    best, reason = decide(found, [trained.validation_db for trained in found], by)
    if task.judge and given is None and is_as_good_bare(found, task.floor_db):
        best, reason = -1, "A plain gain: no model found beats the bare device at equal power."
    trained = found[best]
    fitted = task.template.model(trained.equation.structure, trained.values)
    if met:
        trained, fitted, reason = met.trained, met.model, met.reason
    if role == "equalizer" and options.blind:
        fitted = fitted.with_blind_receiver(aligned)
    progress("Done", 1.0)
    return Result(
        fitted,
        trained.history,
        trained.validation_db,
        reason,
        trials(task, found),
        (*aligned.findings, *(predistortion.findings() if predistortion else ())),
        partial(assess, fitted, aligned, parts, predistortion.outputs if predistortion else None),
        phase_sensitive=None if given else is_phase_sensitive(template, options),
        compliance=met.compliance if met else None,
        options=options,
    )
