"""Learning a model from captures."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from unbend import captures
from unbend.errors import UnbendError
from unbend.graph.cores import single_threaded_blas
from unbend.learning.equalization import equalizers
from unbend.learning.joint.agreement import common_template, under_spec
from unbend.learning.joint.fitting import assess_pool, fit_ports
from unbend.learning.joint.pool import Pool
from unbend.learning.passband import predistortion_of
from unbend.learning.predistortion import is_as_good_bare
from unbend.learning.result import Result
from unbend.learning.selection.candidates import Choice, candidates, decide, trials, untrained
from unbend.learning.selection.states import memory_findings
from unbend.learning.solvers.solution import Progress
from unbend.learning.spec.plan import plan_for
from unbend.learning.task import is_phase_sensitive, pose
from unbend.measure import Spec
from unbend.measure.blocks import around_peak
from unbend.options import FitOptions
from unbend.signals import Capture, Channel

_LONGEST_TUNED = 1 << 17
"""A spec is tuned on signals of up to this length, which vary more than longer ones do."""


def fit(
    capture: Capture | Sequence[Capture],
    model: Choice = "auto",
    *,
    channel: Channel | None = None,
    spec: Spec | str | None = None,
    progress: Progress | None = None,
    **keywords: Any,
) -> Result:
    """Learn a predistorter, an equalizer or a behavioural model.

    Args:
        capture: A device's input and output. Several are one device's at other powers or with
            other signals or, with `ports`, one for each band or antenna.
        model: "auto" or a family's name, to search; a structure, to train; a model, to refit.
        channel: The signal's band. By default the capture's, or else read off the spectrum.
        spec: Limits, or a standard's by name. The most output power within them is sought.
        progress: Called with a stage's name and the fraction done.
        keywords: `role`, `budget`, `gain` and the other fields of `unbend.options.FitOptions`.
    """
    every: list[Any] = [*capture] if isinstance(capture, list | tuple) else [capture]
    if not (every and all(isinstance(one, Capture) for one in every)):
        raise UnbendError("fit takes a capture: use unbend.Capture(x, y) or unbend.read_capture.")
    options, progress = FitOptions(**keywords), progress or (lambda stage, done: None)
    every = [replace(one, channel=channel) if channel else one for one in every]
    template, channels = common_template(every, model, options.role, options)
    role, options = template.conditions.role, under_spec(options, spec, len(every), template)
    align = partial(
        captures.align,
        correct=options.align,
        receiver_faults=not template.corrects_iq,
        remove_spurs=role != "equalizer",  # which will meet them again in service
    )
    with single_threaded_blas():
        progress("Aligning", 0.0)
        if options.ports:
            return fit_ports(every, channels, model, template, options, progress)
        given = untrained(model, template)
        pool = Pool.of(every, align, given.program.memory if given else 0, model, template, options)
        aligned, parts = pool.aligned, pool.parts
        x, y = aligned.x, aligned.y
        posed = partial(pose, parts=parts, typical=x, adjacent_db=options.adjacent_db)
        predistortion = None
        plan = plan_for(
            spec, model, x[around_peak(x, _LONGEST_TUNED)], template.conditions, options
        )
        if role == "predistorter":
            predistortion = predistortion_of(
                model, pool, template, plan.left_of(options) if plan else options, plan
            )
            task, found = predistortion.candidates(model, progress)
        elif role == "equalizer":
            template = replace(template, receiver=aligned.receiver)
            task = posed(template, y, x, source_gain=aligned.gain, typical=y)
            found = equalizers(model, task, options, progress)
        else:
            task = pool.memory.added_to(pool.apart(posed(template, x, y)))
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
        (
            *pool.findings,
            *memory_findings(task),
            *(predistortion.findings() if predistortion else ()),
        ),
        partial(
            assess_pool, fitted, pool, channels, predistortion.outputs if predistortion else None
        ),
        phase_sensitive=None if given else is_phase_sensitive(template, options),
        compliance=met.compliance if met else None,
        options=options,
    )
