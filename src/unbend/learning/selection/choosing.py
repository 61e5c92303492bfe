"""Which of the trained models to return, and why."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from unbend.captures import Finding
from unbend.learning.result import Candidate, Evidence, Result, Round
from unbend.learning.selection.search import TOLERANCE_DB, choose
from unbend.learning.solvers.solution import Errors, Trained, error_db
from unbend.learning.spec.compliance import Compliance
from unbend.learning.split import taken
from unbend.learning.task import Task
from unbend.measure.blocks import energy
from unbend.measure.matching import best_gain
from unbend.models.model import Model
from unbend.models.mpm import MPM
from unbend.models.wiring import Wiring, prefix
from unbend.options import Options


class Selection(NamedTuple):
    """The `model` to return, which is made of one of the models that were `found`.

    Args:
        reason: Why it was chosen, in words that follow its name.
    """

    task: Task
    found: list[Trained]
    trained: Trained
    model: Model
    reason: str
    compliance: Compliance | None = None

    def result(
        self,
        asked: object,
        options: Options,
        findings: Sequence[Finding],
        assess: Callable[[], Evidence],
        rounds: Sequence[Round] = (),
    ) -> Result:
        """`asked` is what the user gave as the model."""
        best, costs = self.trained, (self.task.model(one).cost for one in self.found)
        name = f"{best.equation.structure.family} with {len(best.values)} parameters"
        is_gain = best.equation.structure == MPM(1, 1) and best.predicted_db is not None
        trials = (
            Candidate(
                t.equation.structure.family, c.parameters, c.operations, t.validation_db, t.score_db
            )
            for t, c in zip(self.found, costs, strict=True)
        )
        return Result(
            self.model,
            best.history,
            best.validation_db,
            best.score_db,
            ("A plain gain" if is_gain else name) + self.reason,
            tuple(trials),
            tuple(findings),
            assess,
            tuple(rounds),
            options.phase_sensitive if isinstance(asked, str) else None,
            self.compliance,
            options,
        )


def chosen(task: Task, found: list[Trained]) -> Selection:
    """The smallest model that scores about as well as the best."""
    best = found[choose([len(t.values) for t in found], [t.score_db for t in found])]
    lowest = min(found, key=lambda trained: trained.score_db)
    by = "by the device's predicted output" if task.score else "on the validation part"
    if task.score and len(found) > 1 and _is_as_good_bare(found, task.floor_db):
        best, reason = found[-1], ": no model found beats the bare device at equal power."
    elif isinstance(wiring := best.equation.wiring, Wiring) and wiring.kind:
        reason = _couplings(best, wiring)
    elif len(found) == 1:
        reason = ", the only model trained."
    elif lowest is best:
        reason = f": of {len(found)} models, the best {by}."
    else:
        reason = (
            f": of {len(found)} models, the smallest within {TOLERANCE_DB} dB of the "
            f"best {by}, which has {len(lowest.values)}."
        )
    return Selection(task, found, best, task.model(best), reason)


def _couplings(trained: Trained, wiring: Wiring) -> str:
    def sees(port: int, other: int) -> bool:
        own = (name for name in trained.values if name.startswith(prefix(port)))
        return any(f"x{other + 1}{end}" in f"{name} " for name in own for end in " |)*[.")

    kept = sum(
        sees(port, other) for port, others in enumerate(wiring.neighbours) for other in others
    )
    ports, every = "bands" if wiring.kind == "bands" else "antennas", wiring.count**2 - wiring.count
    return f", for {wiring.count} {ports}. {kept} of their {every} couplings matter, and are kept."


def plain_gain(task: Task) -> Trained:
    """The bare device, at about the same output power."""
    template, record = task.template, task.problem.records[0]
    x, y = (np.atleast_2d(taken(s, record.training)) for s in (record.source, record.target))
    gains, values = np.array([*map(best_gain, y, x)]), dict[str, float]()
    for port, gain in enumerate(gains.tolist()):
        parts = {".re": gain.real, ".im": gain.imag} if template.is_complex else {"": gain}
        own = prefix(port) * (len(gains) > 1)
        values |= {f"{own}x[0]{name}": value for name, value in parts.items()}
    left_db = error_db(energy(y - gains[:, None] * x) / energy(y))
    return Trained(template.equation(MPM(1, 1)), values, left_db, (Errors(left_db, left_db),))


def _is_as_good_bare(found: list[Trained], floor_db: float) -> bool:
    """Whether the plain gain, which comes last, is as good as any model or as can be known.

    Noise gives a linear device's model a distortion as large as its uncertainty, 3 dB of score.
    """
    best_db = min(trained.score_db for trained in found)
    return found[-1].score_db < max(best_db + TOLERANCE_DB, floor_db + 3)
