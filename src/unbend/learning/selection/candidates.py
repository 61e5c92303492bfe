"""The models to choose from: those of a search, or the one that the user gave."""

from unbend.errors import UnbendError
from unbend.learning.selection.ports import train_ports
from unbend.learning.selection.search import MAX_BUDGET, search
from unbend.learning.solvers.solution import Progress, Trained
from unbend.learning.solvers.training import train
from unbend.learning.task import Task, Template
from unbend.models.model import Model
from unbend.models.polynomial import Polynomial
from unbend.models.structure import FAMILIES, Structure
from unbend.options import Options

Choice = str | Structure | Model
"""A family's name or "auto", to search; a structure, to train; or a model, to refit."""


def require_known(model: object) -> None:
    names = ["auto", *FAMILIES]
    if not (model.lower() in names if isinstance(model, str) else isinstance(model, Choice)):
        raise UnbendError(
            f"There is no model {model!r}. Choose from {', '.join(names)}, or pass a "
            "structure such as unbend.AGMPNN(taps=7)."
        )


def untrained(model: Choice, template: Template) -> Model | None:
    """The model that the user gave, within `template`. None where it is to be searched for."""
    require_known(model)
    if isinstance(model, Structure):
        return template.model(model, dict.fromkeys(template.equation(model).starts(), 0.0))
    return None if isinstance(model, str) else template.model(model.structure, model.coefficients)


def candidates(model: Choice, task: Task, options: Options, progress: Progress) -> list[Trained]:
    """The trained models to choose from."""
    if options.ports:
        return [task.scored(train_ports(model, task, options, progress))]
    if (given := untrained(model, task.template)) is None:
        name, tried = str(model).lower(), ("always", "past a turnover")[: 1 + task.turns_over]
        automatic = [family for family in FAMILIES.values() if family.automatic in tried]
        # The linear families are quick, and may leave the others nothing to gain.
        automatic.sort(key=lambda family: not issubclass(family, Polynomial))
        return search(automatic if name == "auto" else [FAMILIES[name]], task, options, progress)
    require_feasible(given, options, task.independent_samples)
    progress(f"Training {given.structure.family}", 0.0)
    start = dict(model.coefficients) if isinstance(model, Model) else None
    trained = train(given.network.equation, task.problem, options.seed, options.solver, start)
    return [task.scored(trained)]


def broken_limit(model: Model, options: Options) -> str | None:
    """What the model has too much of, if anything."""
    cost = model.cost
    for has, limit, what in (
        (cost.parameters, min(options.budget or MAX_BUDGET, MAX_BUDGET), "parameters"),
        (cost.operations, options.operations, "operations"),
        (model.multipliers if options.multipliers else 0, options.multipliers, "multipliers"),
        (model.program.latency, options.lookahead, "samples of look-ahead"),
    ):
        if limit is not None and has > limit:
            return f"{has} {what}, above the limit of {limit}"
    return None


def require_feasible(model: Model, options: Options, training_samples: int) -> None:
    """Refuse a given structure that breaks a limit, or that the samples cannot support."""
    cost = model.cost
    if broken := broken_limit(model, options):
        raise UnbendError(
            f"{model.structure} has {broken}. Make it smaller, or name only its family to have "
            "it sized."
        )
    if training_samples * (1 + model.is_complex) < 3 * cost.parameters:
        raise UnbendError(
            f"{training_samples} training samples are too few for {cost.parameters} "
            "parameters. Record more, or choose a smaller model."
        )
