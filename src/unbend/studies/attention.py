"""The experiments of *Efficient Attention Guided 5G Power Amplifier Digital Predistortion*."""

from bisect import bisect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, product
from typing import NamedTuple

import numpy as np

from unbend.captures import align
from unbend.errors import UnbendError, whole_number
from unbend.graph.expression import Complex, Real
from unbend.learning.solvers.solution import Progress
from unbend.learning.split import split, taken
from unbend.measure import nmse_db
from unbend.measure.blocks import around_peak
from unbend.models.agmpnn import AGMPNN
from unbend.models.mpm import MPM
from unbend.models.network import Equation
from unbend.models.rvftdnn import RVFTDNN
from unbend.models.structure import Structure, Weights
from unbend.options import Solver
from unbend.plants import amplifier
from unbend.signals import Capture
from unbend.studies.trials import timed_fit
from unbend.studies.workers import Pool, open_pool
from unbend.waveforms import ofdm

SOLVERS: tuple[Solver, ...] = ("adam", "lm")
TAPS, MOST_PARAMETERS = 7, 600
DRIVES_DB = {"Low distortion": -6.0, "High distortion": 2.0}
PUBLISHED_LEAD_DB = 3.5
PUBLISHED_LAYERS = {
    "high": {
        4: (17, 15),
        5: (13, 13),
        6: (18, 17),
        7: (16, 16),
        8: (19, 12),
        9: (13, 17),
        10: (16, 11),
    },
    "low": {
        4: (17, 17),
        5: (18, 18),
        6: (15, 10),
        7: (16, 16),
        8: (15, 10),
        9: (16, 12),
        10: (15, 14),
    },
}
"""Table 1: RVFTDNN's best layer sizes, by distortion level and taps."""


@dataclass(frozen=True)
class Plan:
    """How much of the study to run.

    Args:
        samples: A longer capture is cut to the stretch of this length around its peak.
        taps: Those of figure 3 and table 1.
        budgets: Those of figure 4.
        orders: AGMPNN's K in figure 4. Each gets as many experts as a budget allows.
        first_layers: RVFTDNN's N1 in table 1. Each gets the largest N2 within 600 parameters.
        noises_db: White noise added to the feedback, relative to its power.
        widths: Table 1 also tries every pair of these as N1 and N2, within 600 parameters.
        adam: The solver that stands for Adam.
        random_start: Whether each AGMPNN is also trained from a random start.
    """

    samples: int
    taps: Sequence[int]
    budgets: Sequence[int]
    orders: Sequence[int]
    first_layers: Sequence[int]
    noises_db: Sequence[float]
    widths: Sequence[int] = ()
    adam: Solver = "adam"
    random_start: bool = False


QUICK = Plan(12_000, (4, 7, 10), (100, 300, 600), (3,), (12, 16), (-30.0,))
FULL = Plan(
    samples=16_384,
    taps=range(4, 11),
    budgets=range(100, 601, 100),
    orders=(2, 4),
    first_layers=range(10, 21),
    noises_db=(-30.0, -20.0),
    widths=range(10, 21),  # the paper names no range, and its best pairs all lie in this one
    adam="adam-long",
    random_start=True,
)
RANDOM_START = "agmpnn from random"
"""The name of `Unaided`'s curves, beside those of the families."""


@dataclass(frozen=True)
class Unaided(AGMPNN):
    """An AGMPNN with no more help than an RVFTDNN: no least squares, no MPM to fall back on."""

    def build(self, x: Complex, w: Weights) -> Complex:
        return super().build(x, _Scattered(w))

    def special_case(self) -> None:  # type: ignore[override]
        return None


class _Scattered(Weights):
    """Gives a random start to the coefficients that would start at zero."""

    def __init__(self, weights: Weights) -> None:
        self.is_complex, self._weights = weights.is_complex, weights

    def real(self, name: str, start: float = 0.0, spread: float = 0.0) -> Real:
        return self._weights.real(name, start, spread or 0.1)


class Job(NamedTuple):
    """One training run. An MPM is solved by least squares, whatever the solver."""

    structure: Structure
    solver: Solver = "lm"
    noise_db: float | None = None


@dataclass(frozen=True)
class Run:
    """What a job reached. `nmse_db` is equation 4 on the test part, without any added noise."""

    structure: Structure
    parameters: int
    nmse_db: float
    validation_nmse_db: float
    steps: int
    seconds: float


Curves = dict[Solver, dict[str, dict[float, Run]]]
"""By solver, family and abscissa, the run that did best on the validation part."""
_Grid = dict[tuple[Solver, str, float], list[Job]]


@dataclass(frozen=True)
class Level:
    """The study on one capture.

    Args:
        distortion_db: The held-out NMSE of a plain gain.
        lookahead: For each count of taps, how many of them look ahead, in every family alike.
        by_noise: The models of `by_taps` at 7 taps, trained again on noisier feedback.
    """

    name: str
    samples: int
    distortion_db: float
    lookahead: dict[int, int]
    by_budget: Curves
    by_taps: Curves
    by_noise: Curves

    @property
    def judged(self) -> str:
        """The AGMPNN that the claims are judged by: from a random start, where there is one."""
        return RANDOM_START if RANDOM_START in self.by_taps["lm"] else "agmpnn"


def built_in(samples: int, seed: int = 0) -> dict[str, Capture]:
    """20 MHz of OFDM through the built-in amplifier, at a low and a high drive."""
    signal = ofdm(samples, 100e6, 20e6, seed=seed)
    x = signal.samples
    return {
        name: Capture(x, amplifier(drive_db=drive, seed=seed)(x), signal.sample_rate)
        for name, drive in DRIVES_DB.items()
    }


def paper_parameters(taps: int, orders: int, experts: int) -> int:
    """The paper's count of an AGMPNN's parameters, 4LKM + LM + 4L + 2M + 2 for L taps."""
    return taps * (4 * orders * experts + experts + 4) + 2 * experts + 2


def reproduce(
    captures: Mapping[str, Capture] | None = None,
    plan: Plan = QUICK,
    *,
    seed: int = 0,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> list[Level]:
    """Run the study on each capture, or else on the built-in amplifier."""
    whole_number(seed, "The seed", 2**63, least=0)
    captures = captures or built_in(plan.samples, seed)
    levels = []
    with open_pool(workers, scheduler) as pool:
        for place, (name, capture) in enumerate(captures.items()):

            def tick(done: float, name: str = name, place: int = place) -> None:
                if progress:
                    progress(f"Training on {name}", (place + done) / len(captures))

            levels.append(_level(name, _excerpt(capture, plan.samples), plan, seed, pool, tick))
    return levels


def _level(
    name: str, capture: Capture, plan: Plan, seed: int, pool: Pool, tick: Callable[[float], None]
) -> Level:
    runs: dict[Job, Run] = {}

    def train(jobs: Iterable[Job], first: float, last: float) -> None:
        new = [job for job in dict.fromkeys(jobs) if job not in runs]
        outcomes = pool.run((job, partial(_run, capture, job, plan.adam, seed)) for job in new)
        for count, (job, outcome) in enumerate(outcomes, 1):
            if isinstance(outcome, str):
                raise UnbendError(f"{job.structure} could not be trained on {name}. {outcome}")
            runs[job] = outcome
            tick(first + (last - first) * count / len(new))

    def best(jobs: Iterable[Job]) -> Run:
        return min((runs[job] for job in jobs), key=lambda run: run.validation_nmse_db)

    def curves(grid: _Grid) -> Curves:
        found: Curves = {solver: {} for solver in SOLVERS}
        for (solver, family, at), jobs in grid.items():
            found[solver].setdefault(family, {})[at] = best(jobs)
        return found

    shifts = {
        taps: [Job(MPM(range(-ahead, taps - ahead))) for ahead in range(taps // 2 + 1)]
        for taps in sorted({TAPS, *plan.taps})
    }
    plain = Job(MPM(1, 1))
    train(chain([plain], *shifts.values()), 0, 0.05)
    lags = {taps: vars(best(jobs).structure)["taps"] for taps, jobs in shifts.items()}
    is_complex = np.iscomplexobj(capture.y)
    by_taps = _grid({taps: _figure_3(lags[taps], plan, is_complex) for taps in lags})
    by_budget = _grid({n: _figure_4(lags[TAPS], n, plan, is_complex) for n in plan.budgets})
    train(chain(*by_taps.values(), *by_budget.values()), 0.05, 0.9)
    by_noise: _Grid = {
        (solver, family, noise_db): [_job(best(jobs).structure, solver, noise_db)]
        for (solver, family, taps), jobs in by_taps.items()
        if taps == TAPS
        for noise_db in plan.noises_db
    }
    train(chain(*by_noise.values()), 0.9, 1)
    lookahead = {taps: -chosen[0] for taps, chosen in lags.items()}
    found = map(curves, (by_budget, by_taps, by_noise))
    return Level(name, len(capture.x), runs[plain].nmse_db, lookahead, *found)


def _job(structure: Structure, solver: Solver, noise_db: float | None = None) -> Job:
    return Job(structure, "lm" if isinstance(structure, MPM) else solver, noise_db)


def _grid(candidates: Mapping[int, Iterable[Structure]]) -> _Grid:
    grid: _Grid = {}
    for at, structures in candidates.items():
        for structure, solver in product(structures, SOLVERS):
            curve = RANDOM_START if isinstance(structure, Unaided) else structure.family
            grid.setdefault((solver, curve, at), []).append(_job(structure, solver))
    return grid


def _figure_3(lags: Sequence[int], plan: Plan, is_complex: bool) -> Iterator[Structure]:
    """The paper's AGMPNN of 43 L + 51, which has K = M = 3, and the networks of table 1."""
    yield from (mixture(lags, 3, 3) for mixture in _mixtures(plan))
    pairs = (RVFTDNN(lags, pair) for pair in product(plan.widths, repeat=2))
    yield from (pair for pair in pairs if _parameters(pair, is_complex) <= MOST_PARAMETERS)
    for first in plan.first_layers:
        growing = (RVFTDNN(lags, (first, second)) for second in range(1, 41))
        yield from _largest(growing, MOST_PARAMETERS, is_complex)
    yield from _polynomials(lags, MOST_PARAMETERS, is_complex)


def _figure_4(
    lags: Sequence[int], budget: int, plan: Plan, is_complex: bool
) -> Iterator[Structure]:
    for orders, mixture in product(plan.orders, _mixtures(plan)):
        growing = (mixture(lags, orders, experts) for experts in range(2, 33))
        yield from _largest(growing, budget, is_complex) or [mixture(lags, 2, 2)]
    yield from _largest((RVFTDNN(lags, (n, n)) for n in range(1, 41)), budget, is_complex)
    yield from _polynomials(lags, budget, is_complex)


def _mixtures(plan: Plan) -> Sequence[type[AGMPNN]]:
    return (AGMPNN, Unaided) if plan.random_start else (AGMPNN,)


def _polynomials(lags: Sequence[int], budget: int, is_complex: bool) -> Iterator[Structure]:
    structures = (MPM(lags, orders) for orders in (3, 5, 7, 9))
    return (mpm for mpm in structures if _parameters(mpm, is_complex) <= budget)


def _largest(growing: Iterable[Structure], budget: int, is_complex: bool) -> list[Structure]:
    structures = list(growing)
    within = bisect(structures, budget, key=lambda structure: _parameters(structure, is_complex))
    return structures[:within][-1:]


def _parameters(structure: Structure, is_complex: bool) -> int:
    return len(Equation(structure, is_complex).starts())


def _excerpt(capture: Capture, length: int) -> Capture:
    """The capture aligned once for all runs, and cut to `length` samples around its peak."""
    aligned = align(capture)
    stretch = around_peak(aligned.x, length)
    x, y = (samples[stretch].copy() for samples in (aligned.x, aligned.y))
    return Capture(x, y, capture.sample_rate)


def _run(capture: Capture, job: Job, adam: Solver, seed: int) -> Run:
    x, y = capture.x, capture.y
    if job.noise_db is not None:
        # The stream must differ from that of the built-in amplifier's own noise.
        noise = np.random.default_rng([seed, 1]).normal(size=(len(y), 2)) @ [1, 1j]
        noise = noise if np.iscomplexobj(y) else noise.real
        scale = 10 ** (job.noise_db / 20) * np.linalg.norm(y) / np.linalg.norm(noise)
        capture = Capture(x, y + scale * noise, capture.sample_rate)
    # An equalizer is the paper's post-inverse, with no limiter on its output.
    solver = adam if job.solver == "adam" else job.solver
    result, seconds = timed_fit(
        capture, job.structure, role="equalizer", align=False, solver=solver, seed=seed
    )
    parts = split(x)
    error_db = nmse_db(parts.tested(result.model.limited, y), taken(x, parts.test))
    parameters = result.model.cost.parameters
    return Run(
        job.structure, parameters, error_db, result.validation_nmse_db, result.steps, seconds
    )
