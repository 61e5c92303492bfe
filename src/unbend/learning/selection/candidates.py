"""What the user asked to be learned, and the ways of meeting that on a task."""

from dataclasses import dataclass

from unbend.errors import UnbendError
from unbend.learning.result import Candidate
from unbend.learning.roles import Task
from unbend.learning.selection.search import MAX_BUDGET, TOLERANCE_DB, Limits, choose, search
from unbend.learning.solvers.solution import Progress, Trained
from unbend.learning.solvers.training import Solver, train
from unbend.models.model import Model
from unbend.models.structure import FAMILIES, Structure, size

Choice = str | Structure | Model
"""A family's name or "auto", to search; a structure, to train; or a model, to refit."""


@dataclass(frozen=True)
class Request:
    """A choice of model with its limits, checked before any work is done."""

    model: Choice
    limits: Limits
    seed: int
    solver: Solver = "lm"

    def __post_init__(self) -> None:
        names = ["auto", *FAMILIES]
        known = self.model.lower() in names if isinstance(self.model, str) else False
        if not (known or isinstance(self.model, Structure | Model)):
            raise UnbendError(
                f"There is no model {self.model!r}. Choose from {', '.join(names)}, or pass a "
                "structure such as unbend.AGMPNN(taps=7)."
            )
        if self.solver not in ("lm", "adam"):
            raise UnbendError(f'The solver must be "lm" or "adam", not {self.solver!r}.')
        size(self.seed, "The seed", 2**63, least=0)
        for limit, name, most, least in (
            (self.limits.budget, "The budget", 10**9, 1),
            (self.limits.operations, "The limit on operations", 10**9, 1),
            (self.limits.lookahead, "The look-ahead", 10**9, 0),
        ):
            if limit is not None:
                size(limit, name, most, least)

    @property
    def structure(self) -> Structure | None:
        """The structure, unless it is to be searched for."""
        if isinstance(self.model, str):
            return None
        return self.model.structure if isinstance(self.model, Model) else self.model

    def reach(self, frame: Model) -> int:
        """The samples of memory and look-ahead that a given structure needs."""
        return 0 if self.structure is None else self._untrained(frame).program.memory

    def _untrained(self, frame: Model) -> Model:
        assert self.structure is not None
        if isinstance(self.model, Model):
            if self.model.is_complex != frame.is_complex:
                raise UnbendError(
                    "A model of real signals cannot be refitted to complex ones, nor the reverse."
                )
            return frame.with_values(self.structure, self.model.coefficients)
        return frame.with_values(self.structure, None)

    def candidates(self, task: Task, progress: Progress) -> list[Trained]:
        """The trained models to choose from."""
        if isinstance(self.model, str):
            name = self.model.lower()
            tried = ("always", "past a turnover") if task.folded else ("always",)
            automatic = [family for family in FAMILIES.values() if family.automatic in tried]
            families = automatic if name == "auto" else [FAMILIES[name]]
            return search(families, task, self.limits, self.seed, self.solver, progress)
        untrained = self._untrained(task.frame)
        progress(f"Training {untrained.structure.family}", 0.0)
        start = dict(self.model.coefficients) if isinstance(self.model, Model) else None
        return [train(untrained.equation, task.problem, self.seed, self.solver, start)]

    def check(self, frame: Model, training_samples: int) -> None:
        """Refuse a given structure that breaks a limit, or that the samples cannot support."""
        if self.structure is None:
            return
        model = self._untrained(frame)
        cost, limits = model.cost, self.limits
        for has, limit, what in (
            (cost.parameters, min(limits.budget or MAX_BUDGET, MAX_BUDGET), "parameters"),
            (cost.operations, limits.operations, "operations"),
            (model.program.latency, limits.lookahead, "samples of look-ahead"),
        ):
            if limit is not None and has > limit:
                raise UnbendError(
                    f"{model.structure} has {has} {what}, above the limit of {limit}. Make it "
                    "smaller, or name only its family to have it sized."
                )
        if training_samples * (1 + model.is_complex) < 3 * cost.parameters:
            raise UnbendError(
                f"{training_samples} training samples are too few for {cost.parameters} "
                "parameters. Record more, or choose a smaller model."
            )


def decide(found: list[Trained], errors_db: list[float]) -> tuple[int, str]:
    """The index of the model to return, given each one's error, and the reason."""
    best = choose([len(trained.values) for trained in found], errors_db)
    chosen = f"{found[best].equation.structure.family} with {len(found[best].values)} parameters"
    if len(found) == 1:
        return best, f"{chosen}, the only model trained."
    lowest = min(range(len(found)), key=errors_db.__getitem__)
    if lowest == best:
        return best, f"{chosen}: of {len(found)} models, the best on the validation part."
    return best, (
        f"{chosen}: of {len(found)} models, the smallest within {TOLERANCE_DB} dB of the best on "
        f"the validation part, which has {len(found[lowest].values)}."
    )


def trials(task: Task, found: list[Trained]) -> tuple[Candidate, ...]:
    """What each model that was found costs and achieves."""
    costs = (task.model(t.equation.structure, t.values).cost for t in found)
    return tuple(
        Candidate(t.equation.structure.family, cost.parameters, cost.operations, t.validation_db)
        for t, cost in zip(found, costs, strict=True)
    )
