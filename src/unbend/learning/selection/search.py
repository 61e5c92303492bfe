"""Choosing a family's structure, or a family too, on the validation part."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from unbend.errors import UnbendError
from unbend.graph.cores import side_by_side
from unbend.learning.selection.lags import LagChooser
from unbend.learning.selection.pruning import Pruner
from unbend.learning.solvers.solution import Progress, Trained
from unbend.learning.solvers.training import drawn, enough, train
from unbend.learning.task import Task, Template, is_phase_sensitive
from unbend.models.mpm import MPM
from unbend.models.network import Equation
from unbend.models.polynomial import Polynomial
from unbend.models.structure import SearchSpace, Structure
from unbend.options import Options, Solver

DEFAULT_BUDGET = 500
MAX_BUDGET = 4096
TOLERANCE_DB = 0.1
"""A smaller model is preferred if it is within this of the best."""

_SMALLEST = 12
_TELLING_SIZE, _CATCHING_UP = 48, 1.2
"""From this size on, a family makes up little more in a doubling than it gained in the last."""
_SAMPLES_FOR_EACH = 12
_PAST, _AHEAD = 47, 24
_SCREENING_STEPS = 8


def search(
    families: Sequence[type[Structure]],
    task: Task,
    options: Options,
    progress: Progress,
) -> list[Trained]:
    """The best model of each family at sizes that double up to the budget, while that pays."""
    problem, template = task.problem, task.template
    supported = task.independent_samples * (1 + template.is_complex) // _SAMPLES_FOR_EACH
    budget = min(options.budget or DEFAULT_BUDGET, supported, MAX_BUDGET)
    if options.operations is not None:
        budget = min(budget, options.operations // 2)  # a multiply and an add for each, at least
    if options.multipliers is not None:
        budget = min(budget, options.multipliers)
    doublings = max(int(math.log2(max(budget, 1) / _SMALLEST)), 0)
    sizes = [budget >> k for k in range(doublings, -1, -1)]
    ahead = task.guard if options.lookahead is None else min(task.guard, options.lookahead)
    window = range(-min(_AHEAD, ahead), min(_PAST, task.guard) + 1)
    best_lags = LagChooser(enough(problem, 256), template.is_complex, window)
    phase_sensitive = is_phase_sensitive(template, options)
    space = SearchSpace(budget, template.is_complex, best_lags, window, ahead, phase_sensitive)

    def affordable(equation: Equation, names: Collection[str]) -> bool:
        if options.operations is None and options.multipliers is None:
            return True
        model = template.model(equation.structure, dict.fromkeys(names, 1.0))
        return model.cost.operations <= (options.operations or math.inf) and (
            options.multipliers is None or model.multipliers <= options.multipliers
        )

    patience = 2 if options.budget else 1
    ladders = [_Ladder(f, task, space, affordable, options.seed, options.solver) for f in families]
    climbing, turns = dict(enumerate(ladders)), len(sizes) + len(ladders) - 1

    def tick(turn: int, stage: str, part: float) -> None:
        # Each turn takes about as long as all before it together.
        progress(stage, (2**turn * (1 + part) - 1) / (2**turns - 1))

    # The families climb side by side, each one size behind the family before it.
    for turn in range(turns):
        due = {n: sizes[turn - n] for n in climbing if 0 <= turn - n < len(sizes)}
        due = {n: size for n, size in due.items() if ladders[n].can_win(size, ladders)}
        if not due:
            continue
        *others, last = due
        stage = f"Training {families[last].family} with up to {due[last]} parameters"
        tick(turn, stage, 0)
        climbs = [partial(ladders[n].climb, due[n], lambda part: None) for n in others]
        side_by_side([*climbs, partial(ladders[last].climb, due[last], partial(tick, turn, stage))])
        for n, size in due.items():
            # Small sizes are cheap, and may be too small for any gain to show.
            if size >= 100 and ladders[n].gain_db(patience) < task.worth_db:
                del climbing[n]
    found = [trained for ladder in ladders for trained in ladder.found]
    if not found:
        raise UnbendError(
            f"No {' or '.join(f.family for f in families)} model fits within {budget} parameters"
            + (f" and {options.operations} operations" if options.operations else "")
            + (f" and {options.multipliers} multipliers" if options.multipliers else "")
            + (". Record more samples." if budget == supported else ". Raise the limit.")
        )
    return found


def choose(sizes: Sequence[int], errors_db: Sequence[float]) -> int:
    """The index of the smallest model that is about as good as the best."""
    good = [i for i, error in enumerate(errors_db) if error <= min(errors_db) + TOLERANCE_DB]
    return min(good, key=lambda i: (sizes[i], errors_db[i]))


def _beside(template: Template) -> int:
    """The coefficients that states add to a family, with the attention of up to four experts."""
    terms = Equation(MPM(1, 1), True, wiring=template.wiring).starts()
    return len(terms) - 2 + 4 * len(template.wiring.states)


class _Ladder:
    """One family at rising sizes."""

    def __init__(
        self,
        family: type[Structure],
        task: Task,
        space: SearchSpace,
        affordable: Callable[[Equation, Collection[str]], bool],
        seed: int,
        solver: Solver,
    ) -> None:
        self.found: list[Trained] = []
        self._family, self._task, self._space = family, task, space
        self._affordable, self._seed, self._solver = affordable, seed, solver
        self._pruner: Pruner | None = None
        self._tried: set[Structure] = set()
        self._introduced: set[str] = set()
        self._rng = np.random.default_rng(seed)

    def climb(self, size: int, tick: Callable[[float], None]) -> None:
        """Train at `size`, if the family has anything new to offer there."""
        spare = size - self._task.template.corrects_iq * (4 if self._space.is_complex else 1)
        space = replace(self._space, budget=spare)
        structures = list(self._family.candidates(space)) if spare > 0 else []
        if structures and (wide := structures[0].widened(space)):
            trained = self._sparse(structures[0], wide, size, tick)
        else:
            spare -= _beside(self._task.template)
            trained = self._dense(replace(space, budget=spare), tick) if spare > 0 else None
        if trained is not None:
            self.found.append(self._task.scored(trained))

    def can_win(self, size: int, ladders: Sequence["_Ladder"]) -> bool:
        """Whether a model of `size` might yet be chosen over those that all families have found."""
        rivals = [t for ladder in ladders for t in ladder.found if len(t.values) <= size]
        best = min(rivals, key=lambda trained: trained.score_db, default=None)
        if best is None or self._task.score is None:
            return True
        if best.score_db < self._task.enough_db + TOLERANCE_DB:
            # What is left to gain may well not be there, so only the quick families go on.
            is_quick = issubclass(self._family, Polynomial)
            return is_quick and best.score_db > self._task.floor_db + TOLERANCE_DB
        if len(self.found) < 2 or len(self.found[-1].values) < _TELLING_SIZE:
            return True
        return self.found[-1].score_db - best.score_db <= _CATCHING_UP * self.gain_db(1)

    def gain_db(self, steps: int) -> float:
        """By how much the last `steps` sizes beat all before them."""
        errors = [trained.score_db for trained in self.found]
        return min(errors[:-steps], default=math.inf) - min(errors, default=0)

    def _sparse(
        self, core: Structure, wide: Structure, size: int, tick: Callable[[float], None]
    ) -> Trained | None:
        equation = self._task.template.equation(wide)
        if not (self._pruner and self._pruner.is_linear and self._pruner.equation == equation):
            self._pruner = Pruner(equation, enough(self._task.problem, size), self._affordable)
        # What the smaller model learned stays, and only the new parts start at random. A large
        # model that starts from nothing often settles 3 dB worse.
        start = drawn(self._task.template.equation(core), self._rng)
        fresh = {name: value for name, value in start.items() if name not in self._introduced}
        self._introduced |= set(start)
        start = fresh | self.found[-1].values if self.found else start
        return self._pruner.train(start, size, tick)

    def _dense(self, space: SearchSpace, tick: Callable[[float], None]) -> Trained | None:
        equations = [e for e in self._within_limits(space) if e.structure not in self._tried]
        self._tried.update(equation.structure for equation in equations)
        if not equations:
            return None
        problem = self._task.problem
        if len(equations) == 1:
            return train(equations[0], problem, self._seed, self._solver)
        excerpt, errors = enough(problem, space.budget), []
        for number, equation in enumerate(equations):
            tick(number / (len(equations) + 2))
            errors.append(
                train(equation, excerpt, self._seed, steps=_SCREENING_STEPS).validation_db
            )
        best = equations[choose([len(e.starts()) for e in equations], errors)]
        return train(best, problem, self._seed, self._solver)

    def _within_limits(self, space: SearchSpace) -> Iterator[Equation]:
        """The candidates of the largest budget at which any keeps to the limits on arithmetic."""
        for budget in range(space.budget, space.budget // 2, -1 - space.budget // 16):
            structures = dict.fromkeys(self._family.candidates(replace(space, budget=budget)))
            equations = map(self._task.template.equation, structures)
            if allowed := [e for e in equations if self._affordable(e, e.starts())]:
                yield from allowed
                return
