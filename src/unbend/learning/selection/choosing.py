"""Which of the trained models to return, and why."""

import numpy as np

from unbend.learning.selection.search import TOLERANCE_DB, choose
from unbend.learning.solvers.solution import Errors, Trained, error_db
from unbend.learning.split import taken
from unbend.learning.task import Task
from unbend.measure.blocks import energy
from unbend.measure.matching import best_gain
from unbend.models.mpm import MPM
from unbend.models.wiring import Wiring, prefix


def chosen(task: Task, found: list[Trained]) -> tuple[Trained, str]:
    """The smallest that scores about as well as the best, and the reason to follow its name."""
    if task.score and len(found) > 1 and _is_as_good_bare(found, task.floor_db):
        return found[-1], ": no model found beats the bare device at equal power."
    scores = [trained.score_db for trained in found]
    best = found[choose([len(trained.values) for trained in found], scores)]
    lowest = min(found, key=lambda trained: trained.score_db)
    by = "by the device's predicted output" if task.score else "on the validation part"
    if isinstance(wiring := best.equation.wiring, Wiring) and wiring.kind:
        return best, _couplings(best, wiring)
    if len(found) == 1:
        return best, ", the only model trained."
    if lowest is best:
        return best, f": of {len(found)} models, the best {by}."
    return best, (
        f": of {len(found)} models, the smallest within {TOLERANCE_DB} dB of the "
        f"best {by}, which has {len(lowest.values)}."
    )


def described(trained: Trained) -> str:
    if trained.equation.structure == MPM(1, 1) and trained.predicted_db is not None:
        return "A plain gain"
    return f"{trained.equation.structure.family} with {len(trained.values)} parameters"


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
