"""A comparison of models as tables, CSV files and a page."""

import csv
import io
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from unbend.files import write_text
from unbend.report.figure import Plot
from unbend.report.table import Table
from unbend.studies.comparison import Comparison, Crossing
from unbend.studies.trials import Variant

FILES = ("trials.csv", "crossed.csv", "report.html")
_MOST_LISTED = 20
_MEANINGS = {
    "predistorter": "NMSE is the post-inverse's on held-out samples. EVM and ACLR are predicted "
    "for the predistorted output, and may rank the models differently.",
    "equalizer": "NMSE, EVM and ACLR are those of the equalized signal on held-out samples.",
    "behavioral": "NMSE is the model's on held-out samples.",
}


def summary(comparison: Comparison) -> list[str | Table]:
    """The count of trials, the table of variants, and the failures."""
    trials, failures = comparison.trials, comparison.failures
    counts = (
        f"Trials: {len(trials)}, of which {sum(trial.resumed for trial in trials)} were kept from "
        f"an earlier run and {len(failures)} failed."
    )
    return [counts, _variants(comparison), *([_failures(comparison)] if failures else [])]


def figures(comparison: Comparison) -> dict[str, Any]:
    """Everything, as plain records."""
    return {
        "role": comparison.role,
        "summary": [asdict(s) | {"variant": str(s.variant)} for s in comparison.summaries],
        "front": {
            cost: [str(s.variant) for s in comparison.front(cost)]
            for cost in ("parameters", "operations")
        },
        "trials": comparison.rows(),
        "crossed": [c._asdict() | {"variant": str(c.variant)} for c in comparison.crossings],
    }


def write(folder: Path, comparison: Comparison) -> None:
    """Write `FILES`."""
    trials, crossed, report = (folder / name for name in FILES)
    records = figures(comparison)
    write_text(trials, _csv(list(records["trials"][0]), records["trials"]))
    write_text(crossed, _csv(Crossing._fields, records["crossed"]))
    comparison.report(report)


def plots(comparison: Comparison) -> dict[str, Callable[[], Plot | None]]:
    """The fronts, and the spread over seeds."""
    return {
        "parameters": partial(_front, comparison, "parameters"),
        "operations": partial(_front, comparison, "operations"),
        "spread": partial(_spread, comparison),
    }


def crossings(comparison: Comparison) -> list[Table | Plot]:
    """Each family from one capture to another."""
    return [_captures(comparison), *_crossed(comparison)] if comparison.crossings else []


def _csv(columns: Sequence[str], records: Sequence[Mapping[str, object]]) -> str:
    def cell(value: object) -> object:
        # A spreadsheet would run such a name as a formula.
        risky = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{value}" if risky else round(value, 4) if isinstance(value, float) else value

    text = io.StringIO()
    # Quoted, a name stays whole where the spreadsheet's separator is a semicolon.
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([columns, *(map(cell, record.values()) for record in records)])
    return text.getvalue()


def _labels(comparison: Comparison) -> dict[Variant, str]:
    """Short names, where they tell the variants apart."""
    short = {
        v: f"{v.family} <={v.budget}" if v.budget else f"{v.family} {v.taps or 1} taps"
        for v in dict.fromkeys(trial.variant for trial in comparison.trials)
    }
    counts = Counter(short.values())
    return {v: label if counts[label] == 1 else str(v) for v, label in short.items()}


def _variants(comparison: Comparison) -> Table:
    summaries, labels = comparison.summaries, _labels(comparison)
    captures = len(comparison.levels_db)
    fronts = {"P": comparison.front("parameters"), "O": comparison.front("operations")}

    def numbers(name: str, digits: int) -> list[str]:
        values = (getattr(s, name) for s in summaries)
        return ["" if value is None else f"{value:.{digits}f}" for value in values]

    columns = {
        "Model": [
            labels[s.variant] + (f" (on {s.captures} of {captures})" * (s.captures < captures))
            for s in summaries
        ],
        "Reals": numbers("parameters", 0),
        "Ops": numbers("operations", 0),
        "NMSE\ndB": numbers("nmse_db", 1),
        "Worst\ndB": numbers("worst_nmse_db", 1) if captures > 1 else [],
        "Spread\ndB": numbers("spread_db", 1),
        "EVM\n%": numbers("evm_percent", 2) if comparison.role != "behavioral" else [],
        "ACLR\ndBc": numbers("aclr_db", 1) if comparison.role != "behavioral" else [],
        "Front": ["".join(k for k, front in fronts.items() if s in front) for s in summaries],
    }
    columns = {name: cells for name, cells in columns.items() if any(cells)}
    note = (
        f"{_MEANINGS[comparison.role]} Figures are means over captures and seeds. Reals are the "
        "stored parameters, and Ops the multiplies and adds per sample. "
        + "Worst is the worst capture's NMSE. " * (captures > 1)
        + "Spread is from the best seed to the worst. " * ("Spread\ndB" in columns)
        + "P and O mark the front: nothing with as few parameters, or operations, has a lower NMSE."
    )
    rows = list(zip(*columns.values(), strict=True))
    return Table("What each model reaches", list(columns), rows, note)


def _failures(comparison: Comparison) -> Table:
    causes: dict[tuple[str, str], list[Variant]] = {}
    for trial in comparison.failures:
        causes.setdefault((trial.capture, trial.error or ""), []).append(trial.variant)
    labels = _labels(comparison)
    rows = [
        (capture, labels[failed[0]] if len(set(failed)) == 1 else f"{len(failed)} trials", error)
        for (capture, error), failed in causes.items()
    ]
    note = f"The rest are in {FILES[0]}." if rows[_MOST_LISTED:] else ""
    return Table("Failed", ("Capture", "Model", "Cause"), rows[:_MOST_LISTED], note)


def _captures(comparison: Comparison) -> Table:
    before = {t.capture: t.figures.nmse_before_db for t in comparison.trials if t.figures}
    rows = [
        (str(number), name, f"{level:.1f}", f"{before[name]:.1f}")
        for number, (name, level) in enumerate(comparison.levels_db.items(), 1)
    ]
    note = (
        "Below, each family's best model from one capture runs on the held-out part of the others, "
        "after one delay, gain and phase. Levels are those of the input files. Where they are "
        "equal, the figure is that of a model left as it is while the device or its power changes."
    )
    columns = ("Number", "Capture", "Input level (dB)", "NMSE of a plain gain (dB)")
    return Table("From one capture to another", columns, rows, note)


def _styles(comparison: Comparison) -> dict[str, int]:
    families = dict.fromkeys(s.variant.family for s in comparison.summaries)
    return {family: number for number, family in enumerate(families)}


def _front(comparison: Comparison, cost: Literal["parameters", "operations"]) -> Plot:
    caption = f"NMSE against {cost}, as means over captures and seeds."
    plot = Plot(cost.capitalize(), "Held-out NMSE (dB)", caption, log_x=True)
    front = comparison.front(cost)
    costs, errors = [getattr(s, cost) for s in front], [s.nmse_db for s in front]
    plot.line(costs, errors, "front", "guide", line={"shape": "hv"})
    for family, style in _styles(comparison).items():
        own = [s for s in comparison.summaries if s.variant.family == family]
        x, y = zip(*sorted((getattr(s, cost), s.nmse_db) for s in own), strict=True)
        plot.points(x, y, family, style)
    return plot


def _spread(comparison: Comparison) -> Plot | None:
    if all(s.spread_db is None for s in comparison.summaries):
        return None
    groups: dict[tuple[Variant, str], list[float]] = {}
    for trial in comparison.trials:
        if trial.figures:
            groups.setdefault((trial.variant, trial.capture), []).append(trial.figures.nmse_db)
    labels, styles = _labels(comparison), _styles(comparison)
    plot = Plot(
        "Held-out NMSE, less its mean over the seeds (dB)",
        "Model",
        "The spread over seeds. Least squares has none.",
        height=min(160 + 20 * len(labels), 3000),
    )
    for (variant, _), errors in groups.items():
        names = [labels[variant]] * len(errors)
        plot.points(np.subtract(errors, np.mean(errors)), names, style=styles[variant.family])
    return plot


def _crossed(comparison: Comparison) -> Iterator[Plot]:
    place = {name: number for number, name in enumerate(comparison.levels_db)}
    origins = sorted({place[c.fitted_on] for c in comparison.crossings})
    labels, grids = _labels(comparison), dict[Variant, Any]()
    for c in comparison.crossings:
        if c.nmse_db is not None:
            grid = grids.setdefault(c.variant, np.full((len(origins), len(place)), np.nan))
            grid[origins.index(place[c.fitted_on]), place[c.scored_on]] = c.nmse_db
    for variant, grid in grids.items():
        gaps = f" {FILES[1]} says why a cell is empty." * bool(np.isnan(grid).any())
        caption, height = f"{labels[variant]}.{gaps}", 180 + 30 * len(origins)
        plot = Plot("Scored on capture", "Fitted on capture", caption, counted=True, height=height)
        span = np.nanmin(list(grids.values())), np.nanmax(list(grids.values()))
        rows = [str(origin + 1) for origin in origins]
        plot.grid(np.arange(len(place)) + 1, rows, grid, "Held-out NMSE (dB)", span)
        yield plot
