"""A spec that was met, as a table and as plots."""

from unbend.learning.result import Result
from unbend.learning.spec.compliance import BARE, DPD, DPD_AND_CFR, Compliance
from unbend.measure.spec import ACLR, EVM, MASK
from unbend.report.figure import Plot
from unbend.report.table import Table

_LABELS = {ACLR: "Worst ACLR (dBc)", EVM: "EVM (%)", MASK: "Over the mask (dB)"}


def spec_table(found: Compliance, is_passed: bool) -> Table:
    """The limits, the figures beside them, and the power that was gained."""
    spec, basis = found.goal.spec, found.basis
    gains = []
    for over, words in ((BARE, "the device alone"), (DPD, "DPD without CFR")):
        if over == BARE or DPD_AND_CFR in found.sweeps:
            db = found.gained_db(over)
            gains.append(f"{words} never meets it" if db is None else f"{db:+.1f} dB over {words}")
    rows = [
        ("Limits", spec.describe()),
        ("Your signal", f"{spec.describe(found.own.figures)} ({basis})"),
        ("A hard, unseen one", f"{spec.describe(found.unseen.figures)} ({basis})"),
        ("Margin", f"{found.margin_db:.2f} dB or more"),
        ("Power gained", f"{'; '.join(gains)} (predicted)"),
    ]
    return Table(
        "Spec met" + ", by prediction" * (basis != "measured") if is_passed else "Spec",
        (),
        rows,
        "ACLR covers the second adjacent channels too, if the sample rate does."
        * spec.second_channels,
    )


def spec_plot(result: Result, name: str) -> Plot | None:
    """One figure against output power, with its limit and the point that was chosen."""
    from unbend.report.plots import power_unit

    if (found := result.compliance) is None or name not in found.unseen.figures:
        return None
    limits, offset = found.goal.spec.limits, found.goal.dbm_offset or 0.0

    def shown(db: float) -> float:
        return 100 * 10 ** (db / 20) if name == EVM else db

    caption = "Predicted against output power, for the hard, unseen signal."
    plot = Plot(f"Mean output power ({power_unit(found.goal.dbm_offset)})", _LABELS[name], caption)
    for label, sweep in found.sweeps.items():
        powers = [point.power_db + offset for point in sweep.points]
        plot.line(powers, [shown(point.figures[name]) for point in sweep.points], label)
    chosen = [found.unseen.power_db + offset], [shown(found.unseen.figures[name])]
    plot.points(*chosen, f"Chosen ({found.basis})", joined=False, marker={"size": 12})
    if name in limits:
        plot.level(shown(limits[name]), "Limit", "limit")
        plot.y_range = (
            (0, 2.5 * shown(limits[name]))
            if name == EVM
            else (limits[name] - 25, limits[name] + 20)
        )
    return plot
