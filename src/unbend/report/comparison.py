"""A comparison of models as tables, CSV files and a page."""

import csv
import io
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter, ScalarFormatter

from unbend.files import write_text
from unbend.report.page import Plot, new_figure, write_page
from unbend.report.table import Table
from unbend.studies.comparison import Comparison, Crossing
from unbend.studies.trials import Variant

FILES = ("trials.csv", "crossed.csv", "report.html")
_MOST_LISTED, _MOST_NUMBERED = 20, 10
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
    parts = [
        *summary(comparison),
        _front(comparison, "parameters"),
        _front(comparison, "operations"),
    ]
    if any(s.spread_db is not None for s in comparison.summaries):
        parts.append(_spread(comparison))
    if comparison.crossings:
        parts += [_captures(comparison), *_crossed(comparison)]
    write_page(report, "Models compared", parts)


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


def _colours(comparison: Comparison) -> dict[str, str]:
    families = dict.fromkeys(s.variant.family for s in comparison.summaries)
    return {family: f"C{number}" for number, family in enumerate(families)}


def _axes(width: float = 5.4, height: float = 4.0) -> Axes:
    return new_figure(width, height).add_subplot()


def _front(comparison: Comparison, cost: Literal["parameters", "operations"]) -> Plot:
    axes = _axes()
    for family, colour in _colours(comparison).items():
        own = [s for s in comparison.summaries if s.variant.family == family]
        points = sorted((getattr(s, cost), s.nmse_db) for s in own)
        axes.plot(*zip(*points, strict=True), "o-", color=colour, linewidth=0.8, label=family)
    front = comparison.front(cost)
    costs, errors = [getattr(s, cost) for s in front], [s.nmse_db for s in front]
    axes.step(costs, errors, where="post", color="0.82", linewidth=6, zorder=0, label="front")
    axes.set(xscale="log", xlabel=cost.capitalize(), ylabel="Held-out NMSE (dB)")
    axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter=ScalarFormatter())
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.grid(alpha=0.3)
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4, frameon=False, fontsize=9)
    return _plot(axes, f"NMSE against {cost}, as means over captures and seeds.")


def _spread(comparison: Comparison) -> Plot:
    groups: dict[tuple[Variant, str], list[float]] = {}
    for trial in comparison.trials:
        if trial.figures:
            groups.setdefault((trial.variant, trial.capture), []).append(trial.figures.nmse_db)
    labels, colours = _labels(comparison), _colours(comparison)
    axes = _axes(height=min(1.2 + 0.2 * len(labels), 30))
    for (variant, _), errors in groups.items():
        names = [labels[variant]] * len(errors)
        axes.plot(
            np.subtract(errors, np.mean(errors)),
            names,
            "o-",
            color=colours[variant.family],
            alpha=0.6,
        )
    axes.set_xlabel("Held-out NMSE, less its mean over the seeds (dB)")
    axes.locator_params("x", nbins=5)
    axes.invert_yaxis()
    axes.grid(alpha=0.3)
    return _plot(axes, "The spread over seeds. Least squares has none.")


def _crossed(comparison: Comparison) -> Iterator[Plot]:
    place = {name: number for number, name in enumerate(comparison.levels_db)}
    origins = sorted({place[c.fitted_on] for c in comparison.crossings})
    labels, grids = _labels(comparison), dict[Variant, Any]()
    for c in comparison.crossings:
        if c.nmse_db is not None:
            grid = grids.setdefault(c.variant, np.full((len(origins), len(place)), np.nan))
            grid[origins.index(place[c.fitted_on]), place[c.scored_on]] = c.nmse_db
    for variant, grid in grids.items():
        axes = _axes(height=1.6 + 0.3 * len(origins))
        low, high = np.nanmin(list(grids.values())), np.nanmax(list(grids.values()))
        extent = (0.5, len(place) + 0.5, len(origins) - 0.5, -0.5)
        image = axes.imshow(grid, "viridis_r", vmin=low, vmax=high, aspect="auto", extent=extent)
        if len(place) <= _MOST_NUMBERED:
            axes.set_xticks(range(1, len(place) + 1))
            for (row, column), value in np.ndenumerate(grid):
                colour = "white" if value > (low + high) / 2 else "black"
                text = "" if np.isnan(value) else f"{value:.1f}"
                axes.text(column + 1, row, text, ha="center", va="center", color=colour, size=8)
        axes.set_yticks(range(len(origins)), [str(origin + 1) for origin in origins])
        axes.set(xlabel="Scored on capture", ylabel="Fitted on capture")
        axes.figure.colorbar(image, label="Held-out NMSE (dB)")
        gaps = f" {FILES[1]} says why a cell is empty." * bool(np.isnan(grid).any())
        yield _plot(axes, f"{labels[variant]}.{gaps}")


def _plot(axes: Axes, caption: str) -> Plot:
    figure = axes.get_figure(root=True)
    assert figure is not None
    return Plot(figure, caption)
