"""What `compare` returns."""

from dataclasses import asdict, dataclass, fields
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any, Literal, NamedTuple

from unbend.display import Shown
from unbend.options import Role
from unbend.studies.trials import Figures, Variant


class Trial(NamedTuple):
    """One variant on one capture with one seed. It has either figures or an error."""

    capture: str
    variant: Variant
    seed: int
    figures: Figures | None = None
    error: str | None = None
    model_file: Path | None = None
    resumed: bool = False


class Crossing(NamedTuple):
    """A model from one capture on the held-out part of another, or why it cannot run there."""

    variant: Variant
    fitted_on: str
    scored_on: str
    nmse_db: float | None
    error: str | None


@dataclass(frozen=True)
class Summary:
    """A variant's figures, as means over the seeds and then over the captures.

    Args:
        captures: How many captures it could be fitted to.
        worst_nmse_db: Of the capture on which it does worst.
        spread_db: From the best seed's NMSE to the worst's. None with one seed.
        aclr_db: None unless every trial has one.
    """

    variant: Variant
    captures: int
    parameters: float
    operations: float
    nmse_db: float
    validation_nmse_db: float
    score_db: float
    worst_nmse_db: float
    spread_db: float | None
    evm_percent: float
    aclr_db: float | None
    seconds: float


@dataclass(frozen=True)
class Comparison(Shown):
    """Every trial, in the order of captures, variants and seeds, and what follows from them."""

    role: Role
    trials: tuple[Trial, ...]
    crossings: tuple[Crossing, ...] = ()

    def __repr__(self) -> str:
        return f"<Comparison: {len(self.trials)} {self.role} trials, {len(self.failures)} failed>"

    @property
    def failures(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.figures is None]

    @cached_property
    def levels_db(self) -> dict[str, float]:
        """The input's mean power in each capture that could be fitted, the lowest first."""
        levels = {t.capture: t.figures.input_level_db for t in self.trials if t.figures}
        return dict(sorted(levels.items(), key=lambda item: round(item[1], 1)))

    @cached_property
    def summaries(self) -> list[Summary]:
        """One for each variant that could be fitted at all."""
        groups: dict[Variant, dict[str, list[Figures]]] = {}
        for trial in self.trials:
            if trial.figures:
                seeds = groups.setdefault(trial.variant, {}).setdefault(trial.capture, [])
                seeds.append(trial.figures)
        return [_summary(variant, list(group.values())) for variant, group in groups.items()]

    def front(self, cost: Literal["parameters", "operations"] = "parameters") -> list[Summary]:
        """The variants that none as cheap beats in NMSE, the cheapest first.

        One that failed on some capture is left out: its mean would not be comparable.
        """
        front: list[Summary] = []
        for summary in sorted(self.summaries, key=lambda s: (getattr(s, cost), s.nmse_db)):
            complete = summary.captures == len(self.levels_db)
            if complete and (not front or summary.nmse_db < front[-1].nmse_db):
                front.append(summary)
        return front

    def representatives(self) -> list[Trial]:
        """For each capture, one trial of each family's best-scoring variant."""
        best: dict[str, Variant] = {}
        for summary in sorted(self.summaries, key=lambda s: (-s.captures, s.score_db)):
            best.setdefault(summary.variant.family, summary.variant)
        first: dict[tuple[str, Variant], Trial] = {}
        for trial in self.trials:
            if trial.figures and trial.variant in best.values():
                first.setdefault((trial.capture, trial.variant), trial)
        return list(first.values())

    def rows(self) -> list[dict[str, Any]]:
        """The trials as flat records, for a data frame."""
        blank = dict.fromkeys(field.name for field in fields(Figures))
        return [
            {
                "capture": trial.capture,
                "family": trial.variant.family,
                "budget": trial.variant.budget,
                "taps": trial.variant.taps,
                "seed": trial.seed,
                **(asdict(trial.figures) if trial.figures else blank),
                "model_file": trial.model_file and str(trial.model_file),
                "error": trial.error,
            }
            for trial in self.trials
        ]


def _summary(variant: Variant, captures: list[list[Figures]]) -> Summary:
    def mean(name: str) -> float:
        return fmean(fmean(getattr(one, name) for one in seeds) for seeds in captures)

    errors = [[one.nmse_db for one in seeds] for seeds in captures]
    spreads = [max(seeds) - min(seeds) for seeds in errors if len(seeds) > 1]
    has_aclr = all(one.aclr_db is not None for seeds in captures for one in seeds)
    means = ["parameters", "operations", "nmse_db", "validation_nmse_db", "score_db"]
    means += ["evm_percent", "seconds"]
    return Summary(
        variant,
        len(captures),
        worst_nmse_db=max(map(fmean, errors)),
        spread_db=fmean(spreads) if spreads else None,
        aclr_db=mean("aclr_db") if has_aclr else None,
        **{name: mean(name) for name in means},
    )
