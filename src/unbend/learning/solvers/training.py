"""Training one given structure with the solver that suits it."""

from dataclasses import replace

import numpy as np

from unbend.graph.derivatives import is_linear
from unbend.learning.records import Problem
from unbend.learning.solvers import least_squares
from unbend.learning.solvers.adam import adam, adam_until_done
from unbend.learning.solvers.levenberg_marquardt import levenberg_marquardt
from unbend.learning.solvers.objective import Objective, Values
from unbend.learning.solvers.solution import Errors, Trained, error_db
from unbend.models.network import Equation
from unbend.options import Solver

STEPS = 100
_LARGE_START = 3.0
"""Training never gets away from a start whose weights are large and cancel."""
_TRIAL_STEPS = 10
"""After this many steps, only the best of several starts goes on."""


def enough(problem: Problem, parameters: int) -> Problem:
    """As much of the problem as an iterative solver needs: more would gain under 0.05 dB."""
    return problem.thinned(max(128 * parameters, 1 << 15))


def drawn(equation: Equation, rng: np.random.Generator) -> Values:
    """Random first values."""
    return {
        name: mean + spread * rng.normal() for name, (mean, spread) in equation.starts().items()
    }


def train(
    equation: Equation,
    problem: Problem,
    seed: int,
    solver: Solver = "lm",
    start: Values | None = None,
    steps: int = STEPS,
) -> Trained:
    """Train all coefficients, or those of `start` from their values there.

    An equation that is linear in them is solved by least squares, whatever the solver. The result
    is never worse on the validation part than the structure's special case.
    """
    names = list(start or equation.starts())
    objective = Objective(equation, problem, names)
    if is_linear(objective.lanes, names):
        # A refit's ridge pulls towards the old values, for which hardware may have been built.
        old = np.array([*start.values()]) if start else np.zeros(len(names))
        training, validation = least_squares.normals(objective)
        step, errors = least_squares.solve(training.moved(old), validation.moved(old))
        return Trained(equation, objective.named(old + step), errors.validation_db, (errors,))
    rng = np.random.default_rng(seed)
    thinned = Objective(equation, enough(problem, len(names)), names)
    if solver != "lm":
        descend = adam if solver == "adam" else adam_until_done
        trained = descend(thinned, start or _solved(thinned, drawn(equation, rng), False), rng)
    elif start:
        trained, _ = levenberg_marquardt(thinned, start, steps)
    else:
        # Small models are the ones that a poor start traps, and restarts cost them little.
        count = 1 if steps <= _TRIAL_STEPS else int(np.clip(400 // len(names), 1, 4))
        starts = (_solved(thinned, drawn(equation, rng), True) for _ in range(count))
        trials = (levenberg_marquardt(thinned, s, min(steps, _TRIAL_STEPS)) for s in starts)
        early, damping = min(trials, key=lambda trial: trial[0].validation_db)
        late, _ = levenberg_marquardt(thinned, early.values, steps - _TRIAL_STEPS, damping)
        trained = replace(late, history=early.history + late.history[1:])
    return _no_worse_than_special_case(trained, objective, seed)


def _solved(objective: Objective, values: Values, always: bool) -> Values:
    """`values`, with those that start at zero set by least squares if they enter linearly.

    Unless `always`, that is done only for a structure that promises to match its special case.
    """
    equation, problem = objective.equation, objective.problem
    own = replace(equation, corrects_iq=False).starts()
    names = [name for name, start in own.items() if start == (0, 0)]
    if not (names and (always or equation.structure.special_case())):
        return values
    linear = Objective(equation, problem, names, held=values)
    if not is_linear(linear.lanes, names):
        return values
    training, validation = (
        linear.normal(values, part, True) for part in (problem.training, problem.validation)
    )
    return values | linear.named(least_squares.solve(training, validation, _LARGE_START)[0])


def _no_worse_than_special_case(trained: Trained, objective: Objective, seed: int) -> Trained:
    if (special := trained.equation.structure.special_case()) is None:
        return trained
    structure, places = special
    problem = objective.problem
    simple = train(replace(trained.equation, structure=structure), problem, seed)
    embedded = dict.fromkeys(trained.values, 0.0)
    for name, value in simple.values.items():
        embedded |= dict.fromkeys([name] if name in embedded else places(name), value)
    scores = [error_db(objective.error(v, problem.validation)) for v in (trained.values, embedded)]
    if scores[0] <= scores[1]:
        return replace(trained, validation_db=scores[0])
    last = Errors(simple.history[-1].training_db, scores[1])
    return Trained(trained.equation, embedded, scores[1], (*trained.history, last))
