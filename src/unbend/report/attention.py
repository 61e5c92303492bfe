"""The attention paper's experiments as tables and plots, beside what the paper states."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from itertools import product
from pathlib import Path
from typing import Any

from unbend.files import write_text
from unbend.models.agmpnn import AGMPNN
from unbend.models.structure import Structure, lags
from unbend.options import Solver
from unbend.report.figure import Plot
from unbend.report.page import write_page
from unbend.report.table import Table
from unbend.report.terminal import as_json
from unbend.studies.attention import (
    PUBLISHED_LAYERS,
    RANDOM_START,
    SOLVERS,
    TAPS,
    Curves,
    Level,
    Run,
    paper_parameters,
)
from unbend.studies.attention_claims import MARGIN_DB, claims

FILES = ("metrics.json", "report.html")
_SOLVERS = {"adam": "Adam", "lm": "LM"}
_NAMES = {"agmpnn": "AGMPNN", RANDOM_START: "AGMPNN from random", "rvftdnn": "RVFTDNN"}
_FAVOURED = (
    "Here an AGMPNN starts from least squares and is never returned worse than its MPM on the "
    "validation part, while an RVFTDNN under Adam starts at random. That favours the AGMPNN in the "
    "claims on NMSE, and --full does not."
)
_UNAIDED = "The AGMPNN that is judged starts at random, and has no MPM to fall back on."
_SOURCE = (
    "After Efficient Attention Guided 5G Power Amplifier Digital Predistortion. The paper's "
    "captures are not public and its text gives no curve values, so only its stated numbers are "
    "compared. NMSE is the post-inverse's, in dB, on held-out samples. Every choice was made on "
    "the validation part, and every family has the same lags."
)


def summary(levels: Sequence[Level]) -> list[str | Table]:
    """The claims on each capture."""
    return [_SOURCE, *map(_claims, levels)]


def figures(levels: Sequence[Level]) -> list[dict[str, Any]]:
    """Everything, as plain records."""

    def records(curves: Curves, abscissa: str) -> list[dict[str, Any]]:
        return [
            {"solver": solver, "family": family, abscissa: at}
            | (asdict(run) | {"structure": str(run.structure)})
            for solver, families in curves.items()
            for family, runs in families.items()
            for at, run in runs.items()
        ]

    return [
        vars(level)
        | {
            "claims": [claim._asdict() for claim in claims(level)],
            "by_budget": records(level.by_budget, "budget"),
            "by_taps": records(level.by_taps, "taps"),
            "by_noise": records(level.by_noise, "noise_db"),
        }
        for level in levels
    ]


def write(folder: Path, levels: Sequence[Level]) -> None:
    """Write `FILES`."""
    metrics, report = (folder / name for name in FILES)
    write_text(metrics, as_json(figures(levels)))
    parts = [part for level in levels for part in (_claims(level), *_details(level))]
    write_page(report, "Attention-guided predistortion", [_SOURCE, *parts])


def _claims(level: Level) -> Table:
    rows = [(c.claim, _SOLVERS[c.solver], c.verdict, c.evidence) for c in claims(level)]
    note = (
        f"{level.samples:,} samples, on which a plain gain reaches {level.distortion_db:.1f} dB. "
        f"A lead counts from {MARGIN_DB} dB. "
        + (_UNAIDED if level.judged == RANDOM_START else _FAVOURED)
    )
    return Table(
        f"{level.name}: the paper's claims", ("Claim", "Solver", "Verdict", "Ours"), rows, note
    )


def _columns(curves: Curves) -> dict[str, tuple[Solver, str]]:
    """The solver and the family under each heading. An MPM is the same under both solvers."""
    trained = product(SOLVERS, (name for name in _NAMES if name in curves["lm"]))
    named: dict[str, tuple[Solver, str]] = {"MPM": ("lm", "mpm")}
    return named | {f"{_NAMES[f]}\n{_SOLVERS[s]}": (s, f) for s, f in trained}


def _details(level: Level) -> Iterable[Table | Plot]:
    def nmse(run: Run) -> str:
        return f"{run.nmse_db:.1f} ({run.parameters})"

    def training(run: Run) -> str:
        return f"{run.seconds:.2f} s" + f" ({run.steps})" * bool(run.steps)

    def table(title: str, first: str, curves: Curves, cell: Any, note: str) -> Table:
        lines = [curves[solver][family] for solver, family in _columns(curves).values()]
        rows = [(f"{at:g}", *(cell(line[at]) for line in lines)) for at in lines[0]]
        return Table(f"{level.name}: {title}", (first, *_columns(curves)), rows, note)

    yield _plot(level.by_budget, None, f"Figure 4: NMSE against parameters, at {TAPS} taps.")
    yield _plot(level.by_taps, "Taps", "Figure 3: NMSE against taps, within 600 parameters.")
    sized = "NMSE in dB, and real coefficients in brackets."
    yield table("figure 4", "Budget", level.by_budget, nmse, sized)
    yield table("figure 3", "Taps", level.by_taps, nmse, f"{sized} The AGMPNN has K = M = 3.")
    yield _layers(level)
    timed = "Processor time, and epochs or steps in brackets."
    yield table("training time", "Budget", level.by_budget, training, timed)
    noisy = f"Figure 3's models at {TAPS} taps, trained on noisy feedback and scored without it."
    yield table("noise in the feedback", "Noise (dB)", level.by_noise, nmse, noisy)


def _layers(level: Level) -> Table:
    def pair(layers: Iterable[int] | None) -> str:
        return ", ".join(map(str, layers or ()))

    def counted(mixture: Structure) -> str:
        assert isinstance(mixture, AGMPNN)
        return str(paper_parameters(len(lags(mixture.taps)), mixture.orders, mixture.experts))

    rows = [
        (
            str(taps),
            str(ahead),
            *(pair(vars(level.by_taps[s]["rvftdnn"][taps].structure)["hidden"]) for s in SOLVERS),
            *(pair(published.get(taps)) for published in PUBLISHED_LAYERS.values()),
            counted(level.by_taps["lm"]["agmpnn"][taps].structure),
        )
        for taps, ahead in level.lookahead.items()
    ]
    columns = (
        *("Taps", "Of them ahead", "N1, N2 by Adam", "N1, N2 by LM"),
        *(f"Published, {name} distortion" for name in PUBLISHED_LAYERS),
        "AGMPNN by the paper's count",
    )
    note = (
        "The quick search tries a few N1, each with the largest N2 within 600 parameters, and the "
        "full one every pair from 10 to 20 too. The paper's count, 43 L + 51 for L + 1 taps, is "
        "about twice the reals that its equations store."
    )
    return Table(f"{level.name}: table 1, RVFTDNN's layers", columns, rows, note)


def _plot(curves: Curves, abscissa: str | None, caption: str) -> Plot:
    plot = Plot(abscissa or "Real coefficients", "Held-out NMSE (dB)", caption)
    for label, (solver, family) in _columns(curves).items():
        runs = curves[solver][family].items()
        points = sorted((at if abscissa else run.parameters, run.nmse_db) for at, run in runs)
        # The MPM is drawn wide, because the AGMPNN often lies right on top of it.
        line = {
            "width": 5 if family == "mpm" else 1.5,
            "dash": "dash" if solver == "adam" else None,
        }
        x, y = zip(*points, strict=True)
        plot.points(x, y, label.replace("\n", ", "), line=line)
    return plot
