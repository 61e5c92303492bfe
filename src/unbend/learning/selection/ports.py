"""Learning a model of several ports, one output at a time and so in linear time."""

from dataclasses import replace

import numpy as np

from unbend.errors import UnbendError
from unbend.learning.couplings import neighbours
from unbend.learning.records import Problem, Record
from unbend.learning.selection.pruning import Pruner
from unbend.learning.selection.search import MAX_BUDGET, TOLERANCE_DB
from unbend.learning.solvers.solution import Progress, Trained
from unbend.learning.solvers.training import drawn, enough, train
from unbend.learning.task import Task, Template
from unbend.measure.blocks import decibels, limited
from unbend.models.model import Model
from unbend.models.mpm import MPM
from unbend.models.network import Equation, suffix
from unbend.models.spline import Spline
from unbend.models.structure import FAMILIES, SearchSpace, Structure
from unbend.models.wiring import Branch, Wiring, prefix
from unbend.options import Options

_BUDGET_FOR_EACH = 150
_OWN = Spline(range(-1, 3), 5, 1, 2, linear_taps=range(-3, 26), knots=8, envelope_taps=(2, 3, 4))
"""What "auto" offers a port's own signal."""
_AHEAD, _PAST, _MIXING_STEPS = 3, 8, 8
_FAR = tuple(f")[{lag}].{part}" for lag in (-2, -1, 2, 3, 4) for part in ("re", "im"))
_MODULATOR = ("image", "leakage")


def train_ports(
    model: str | Structure | Model, task: Task, options: Options, progress: Progress
) -> Trained:
    """The model of all ports, with the errors of the one that does worst."""
    template, problem, wiring = task.template, task.problem, task.template.wiring
    assert isinstance(wiring, Wiring)
    kept = model.wiring.neighbours if isinstance(model, Model) else None
    wiring = replace(wiring, neighbours=kept or neighbours(problem.records[0], wiring.kind))
    count, levels = wiring.count, np.array(wiring.levels + (1,) * len(wiring.states), np.float32)
    size = (options.budget or _BUDGET_FOR_EACH * count) // count
    size, branches = min(size, MAX_BUDGET, task.independent_samples // 6), []
    values: dict[str, float] = {}
    for port, others in enumerate(wiring.neighbours):
        progress(f"Training port {port + 1}", port / count)
        rows = [port, *others, *range(count, len(levels))]
        records = (
            replace(
                r, source=r.source[rows] / levels[rows, None], target=r.target[port] / levels[port]
            )
            for r in problem.records
        )
        own = replace(template, wiring=wiring.branch(port)), replace(problem, records=(*records,))
        if isinstance(model, Model):
            equation = own[0].equation(model.structure)
            names = {name: _in_model(name, 1.0, port, 1.0)[0] for name in equation.starts()}
            start = {n: model.coefficients[m] for n, m in names.items() if m in model.coefficients}
            branches.append(train(equation, own[1], options.seed, options.solver, start))
        elif isinstance(model, Structure) and options.budget is None:
            branches.append(train(own[0].equation(model), own[1], options.seed, options.solver))
        else:
            branches.append(_pruned(*own, model, size, options.seed))
        learned = branches[-1].values.items()
        values |= dict(_in_model(*pair, port, wiring.levels[port]) for pair in learned)
    worst = max(branches, key=lambda trained: trained.validation_db)
    equation = replace(template, wiring=wiring).equation(worst.equation.structure)
    return replace(worst, equation=equation, values=values)


def _in_model(name: str, value: float, port: int, level: float) -> tuple[str, float]:
    """A port's coefficient in the whole model, which corrects the modulators after the levels."""
    kind, dot, part = name.partition(".")
    if kind not in _MODULATOR:
        return prefix(port) + name, value
    return f"{kind}{suffix(port)}{dot}{part}", value * (level if kind == "leakage" else 1)


def _pruned(
    template: Template, problem: Problem, model: str | Structure, size: int, seed: int
) -> Trained:
    """The most useful coefficients of one port."""
    branch, mix = template.wiring, {}
    assert isinstance(branch, Branch)
    if branch.kind == "array" and branch.others and size >= 8 * len(branch.others):
        mix = _mix(template.equation(MPM(range(-1, 3), 4, "all")), problem, seed)
        mixed = (_mixed(record, [*mix.values()]) for record in problem.records)
        problem = replace(problem, records=(*mixed,))
    template = replace(template, wiring=replace(branch, mixes=False))
    core, wide = (model, model) if isinstance(model, Structure) else _sized(model, size)
    pruner = Pruner(template.equation(wide), enough(problem, size), lambda *_: True)
    start = drawn(template.equation(core), np.random.default_rng(seed))
    found = [
        pruner.train(start, (size - len(mix)) // share, lambda _: None)
        for share in ((1, 2) if pruner.is_linear else (1,))
    ]
    best = min(filter(None, found), key=lambda t: t.validation_db + _cost_db(t, size))
    return replace(best, values=best.values | mix)


def _cost_db(trained: Trained, size: int) -> float:
    """The complexity penalty, by which half the size wins where it is about as good."""
    return TOLERANCE_DB * decibels(len(trained.values) / size) / decibels(2)


def _sized(name: str, size: int) -> tuple[Structure, Structure]:
    """A family's structure to start from, and the wider one whose best coefficients are kept."""
    if name.lower() in ("auto", "spline"):
        return _OWN, _OWN
    window = range(-_AHEAD, _PAST)

    def nearest(count: int) -> tuple[int, ...]:
        return tuple(sorted(sorted(window, key=lambda lag: abs(lag - 0.75))[:count]))

    space = SearchSpace(size, True, nearest, window, _AHEAD, phase_sensitive=False)
    if (core := next(FAMILIES[name.lower()].candidates(space), None)) is None:
        raise UnbendError(f"No {name} model fits within {size} parameters a port. Raise the limit.")
    return core, core.widened(space) or core


def _mix(equation: Equation, problem: Problem, seed: int) -> dict[str, float]:
    """The weights of an antenna's neighbours ahead of its model, as a small one shows them."""
    # The terms in which the own amplifier bends a neighbour would stand in for the mixing.
    names = [name for name in equation.starts() if not (name[0] == "(" and "|x|" in name)]
    start = {name: float(name == "x[0].re") for name in names if not name.endswith(_FAR)}
    values = train(equation, problem.thinned(1 << 13), seed, "lm", start, _MIXING_STEPS).values
    return {name: value for name, value in values.items() if name.startswith("mix")}


def _mixed(record: Record, mix: list[float]) -> Record:
    own, *others = record.source
    own = limited(own + np.array(mix, np.float32).view(np.complex64) @ others[: len(mix) // 2])
    return replace(record, source=np.array([own, *others]))
