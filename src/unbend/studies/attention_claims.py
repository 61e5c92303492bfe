"""The attention paper's claims, judged by rules that are the same for every capture."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from unbend.options import Solver
from unbend.studies.attention import PUBLISHED_LEAD_DB, SOLVERS, TAPS, Level, Run

Verdict = Literal["holds", "holds in part", "does not hold"]

MARGIN_DB = 0.2
"""A smaller difference in NMSE is a tie."""
MUCH_DB = 1.0
"""What the paper's "much lower" is taken to mean."""


class Claim(NamedTuple):
    claim: str
    solver: Solver
    verdict: Verdict
    evidence: str


def claims(level: Level) -> list[Claim]:
    """Each claim, under the paper's Adam and under Levenberg-Marquardt."""
    judged = zip(*(_judged(level, solver) for solver in SOLVERS), strict=True)
    return [claim for both in judged for claim in both]


def _judged(level: Level, solver: Solver) -> Iterator[Claim]:
    by_budget, by_taps, by_noise = (
        curves[solver] | {"agmpnn": curves[solver][level.judged]}
        for curves in (level.by_budget, level.by_taps, level.by_noise)
    )

    def claim(text: str, fully: bool, partly: bool, evidence: str) -> Claim:
        verdict: Verdict = "holds" if fully else "holds in part" if partly else "does not hold"
        return Claim(text, solver, verdict, evidence)

    leads = _leads(by_budget, "rvftdnn")
    yield claim(
        "Much lower NMSE than RVFTDNN at equal size",
        min(leads) >= MUCH_DB,
        max(leads) >= MARGIN_DB,
        f"lead {_span(leads)} dB",
    )
    leads = _leads(by_taps, "rvftdnn")
    yield claim(
        f"Ahead at every tap count, by up to {PUBLISHED_LEAD_DB} dB",
        min(leads) >= MARGIN_DB and max(leads) >= PUBLISHED_LEAD_DB,
        max(leads) >= MARGIN_DB,
        f"lead {_span(leads)} dB",
    )
    leads = _leads(by_budget, "mpm")
    yield claim(
        "At least as good as an MPM",
        min(leads) > -MARGIN_DB,
        max(leads) > -MARGIN_DB,
        f"lead {_span(leads)} dB over the best MPM",
    )
    times = [
        by_budget["rvftdnn"][budget].seconds / max(run.seconds, 1e-3)
        for budget, run in by_budget["agmpnn"].items()
    ]
    yield claim(
        "Trains sooner than RVFTDNN at equal size",
        min(times) > 1,
        max(times) > 1,
        f"RVFTDNN takes {_span(times)} times as long",
    )
    noise_db = max(by_noise["agmpnn"])
    losses = {
        family: runs[noise_db].nmse_db - by_taps[family][TAPS].nmse_db
        for family, runs in by_noise.items()
    }
    leads = _leads(by_noise, "mpm")
    yield claim(
        "More robust to feedback noise than an MPM",
        min(leads) >= MARGIN_DB and losses["agmpnn"] <= losses["mpm"],
        max(leads) >= MARGIN_DB,
        f"lead {_span(leads)} dB; noise at {noise_db:g} dB costs it {losses['agmpnn']:.1f} dB, "
        f"and the MPM {losses['mpm']:.1f}",
    )


def _leads(families: Mapping[str, Mapping[float, Run]], rival: str) -> list[float]:
    """By how many dB the AGMPNN's NMSE lies below the rival's, at each point."""
    return [families[rival][at].nmse_db - run.nmse_db for at, run in families["agmpnn"].items()]


def _span(values: Sequence[float]) -> str:
    return " to ".join(dict.fromkeys(f"{value:z.1f}" for value in (min(values), max(values))))
