"""Learning a model from one capture."""

from dataclasses import replace
from functools import partial

import numpy as np

from unbend import captures
from unbend.errors import UnbendError
from unbend.graph.cores import single_threaded_blas
from unbend.learning.augmentation import with_twins
from unbend.learning.evaluation.held_out import assess
from unbend.learning.result import Result
from unbend.learning.roles import Faults, emphasis, frame_for, operating_point, pose
from unbend.learning.selection.candidates import Choice, Request, decide, trials
from unbend.learning.selection.search import Limits
from unbend.learning.solvers.solution import Progress
from unbend.learning.solvers.training import Solver
from unbend.learning.split import split
from unbend.measure import transfer_curve
from unbend.models.equation import Role
from unbend.models.structure import Structure
from unbend.signals import Capture, Channel


def fit(
    capture: Capture,
    model: Choice = "auto",
    *,
    role: Role | None = None,
    budget: int | None = None,
    operations: int | None = None,
    lookahead: int | None = None,
    gain: float | None = None,
    peak: float | None = None,
    align: bool = True,
    channel: Channel | None = None,
    adjacent_db: float = 0.0,
    faults: Faults | None = None,
    twins: bool | None = None,
    solver: Solver = "lm",
    seed: int = 0,
    progress: Progress | None = None,
) -> Result:
    """Learn a predistorter, an equalizer or a behavioural model by indirect learning.

    Args:
        capture: A device's input and output.
        model: "auto" or a family's name, to search; a structure, to train; a model, to refit.
        role: "predistorter" (the default), "equalizer" or "behavioral".
        budget: The most real coefficients. Without it, a search stops at 500.
        operations: The most real multiplies and adds per sample.
        lookahead: The most samples that the model may look ahead.
        gain: A predistorter's gain, in output units for each input unit. By default the highest
            that the device's peak output allows.
        peak: A predistorter's highest output magnitude. By default the input's peak, or the
            AM/AM maximum where the curve turns over.
        align: False takes the samples as they are, with no delay, frequency or phase removed.
        channel: The signal's band. By default the capture's, or else read off the spectrum.
        adjacent_db: How much more the error in the adjacent channels counts than the rest.
        faults: Whose DC offset and I/Q imbalance the capture shows. With "transmitter", a
            predistorter cancels them. The default is "receiver".
        twins: Whether a predistorter also trains on pairs that are clean outside the band. By
            default it does, except with a given structure, which gets the paper's plain method,
            or where more than 1 % of the samples lie past a turnover.
        solver: For a structure that is not linear in its coefficients, "lm" or "adam".
        seed: The same seed gives the same model.
        progress: Called with a stage's name and the fraction done.
    """
    if not isinstance(capture, Capture):
        raise UnbendError("fit takes a capture: use unbend.Capture(x, y) or unbend.read_capture.")
    request = Request(model, Limits(budget, operations, lookahead), seed, solver)
    frame = frame_for(capture, model, role, faults, gain, peak, channel)
    progress = progress or (lambda stage, done: None)
    with single_threaded_blas():
        progress("Aligning", 0.0)
        aligned = captures.align(
            capture, channel=channel, correct=align, receiver_faults=not frame.modulator
        )
        x, y = aligned.x, aligned.y
        parts = split(x, request.reach(frame))
        curve = None
        if frame.role == "behavioral":
            task = pose(frame, x, y, parts, typical=x, quadrature=True)
        elif frame.role == "equalizer":
            frame = replace(frame, receiver=aligned.receiver)
            task = pose(frame, y, x, parts, source_gain=aligned.gain, typical=y, quadrature=True)
            task = replace(
                task, folded=request.structure is None and transfer_curve(x, y).turns_over
            )
        else:
            curve = transfer_curve(x, y)
            gain, peak = operating_point(curve, x, gain, peak)
            frame = replace(frame, gain=gain, peak=peak)
            quadrature = frame.modulator or not align
            task = pose(frame, y, x, parts, source_gain=gain, typical=x, quadrature=quadrature)
            worth_twins = not isinstance(model, Structure)
            if curve.turns_over:
                # Past the turnover, two inputs give one output, and the lower is to be sent.
                counted = (np.abs(x) <= curve.input_at_peak).astype(np.float32)
                task = replace(task, problem=replace(task.problem, counted=counted))
                worth_twins &= bool(counted.mean() > 0.99)  # a twin is made by inverting the curve
            if worth_twins if twins is None else twins:
                task = with_twins(task, gain / aligned.gain)
        weight = emphasis(adjacent_db, frame.channel, frame.sample_rate)
        task = replace(task, problem=replace(task.problem, emphasis=weight))
        request.check(task.frame, task.independent_samples)
        found = request.candidates(task, progress)
    best, reason = decide(found, [trained.validation_db for trained in found])
    trained = found[best]
    fitted = task.model(trained.equation.structure, trained.values)
    progress("Done", 1.0)
    return Result(
        fitted,
        trained.history,
        trained.validation_db,
        reason,
        trials(task, found),
        aligned.findings,
        partial(assess, fitted, aligned, parts, curve),
    )
