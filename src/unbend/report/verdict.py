"""What a reviewer reads first of a fitted model, and its leakage channel by channel."""

from collections.abc import Callable
from typing import Any, Literal

from unbend import measure
from unbend.learning.result import Result
from unbend.measure.blocks import decibels
from unbend.report.page import Verdict
from unbend.report.table import Table

Figures = dict[str, Any]
_SCATTER_DB = 0.5
"""Noise alone moves a figure by up to so much from one recording to the next."""


def worst_aclr_db(signal: Figures) -> float | None:
    """Of one of the `signals` in metrics.json."""
    sides = signal["aclr_lower_db"], signal["aclr_upper_db"], signal.get("aclr_gap_db")
    return max((db for db in sides if db is not None), default=None)


def verdict(result: Result) -> Verdict:
    figures = result.metrics
    warnings = [finding.message for finding in result.findings if finding.severity == "warning"]
    operations = figures["multiplies"] + figures["adds"]
    cost = "Cost", f"{figures['parameters']} coefficients", f"{operations} operations per sample"
    tiles = [] if figures["role"] == "behavioral" else _output(result)
    if figures["role"] != "predistorter":
        before = "{nmse_basis}, from {nmse_before_db:.1f} dB".format_map(figures)
        tiles.append(("NMSE", f"{figures['nmse_db']:.1f} dB", before))
    return Verdict(*_judgement(result), [*tiles, cost], warnings)


def _worst(figures: Figures, badness: Callable[[Figures, Figures], float]) -> list[Figures]:
    """The output without the model and with it, of the capture or port that fares worst."""
    pairs = (one["signals"][-2:] for one in figures.get("each", [figures]))
    return max(pairs, key=lambda pair: badness(*pair))


def _judgement(result: Result) -> tuple[Literal["pass", "fail"] | None, str]:
    figures = result.metrics
    if found := result.compliance:
        room = f"{found.goal.spec.describe()}, by {abs(found.margin_db):.1f} dB ({found.basis})."
        return ("pass", f"Within {room}") if found.margin_db >= 0 else ("fail", f"Beyond {room}")
    if figures["role"] == "predistorter":
        if worse := _worse_than_bare(figures):
            return "fail", worse
        bare, linearized = _worst(figures, lambda was, now: now["nmse_db"] - was["nmse_db"])
        gained, basis = bare["nmse_db"] - linearized["nmse_db"], linearized["basis"]
        other = "the device alone at equal power"
    else:
        gained, basis = figures["nmse_before_db"] - figures["nmse_db"], figures["nmse_basis"]
        other = "a plain gain"
    if gained <= 0:
        return "fail", f"The error is no lower than that of {other} ({basis})."
    return None, f"The error is {gained:.1f} dB lower than that of {other} ({basis})."


def _worse_than_bare(figures: Figures) -> str | None:
    """The figure that a predistorter has made worse, for any capture or port."""
    for one in figures.get("each", [figures]):
        bare, linearized = one["signals"][-2:]
        was, now = worst_aclr_db(bare), worst_aclr_db(linearized)
        losses = {
            "ACLR": 0 if was is None or now is None else now - was,
            "EVM": 2 * decibels(linearized["evm_percent"] / (bare["evm_percent"] or 1e-9)),
        }
        for name, db in losses.items():
            if db > _SCATTER_DB:
                return (
                    f"The {name} is {db:.1f} dB worse than that of the device alone at equal "
                    f"power ({linearized['basis']})."
                )
    return None


def _output(result: Result) -> list[tuple[str, str, str]]:
    figures = result.metrics
    basis, tiles = figures["signals"][-1]["basis"], []
    if (loss := figures.get("output_power_loss_db")) is not None:
        change, dbm = f"{-loss:+z.1f} dB", figures["power"]["output_dbm"]
        value, beside = (change, "") if dbm is None else (f"{dbm:.1f} dBm", f"{change} ")
        tiles.append(("Output power", value, f"{basis}, {beside}against the device alone"))
    if "each" in figures:
        basis = f"the worst of {len(figures['each'])}, {basis}"
    was, now = map(worst_aclr_db, _worst(figures, lambda _, now: worst_aclr_db(now) or 0))
    if now is None:
        tiles.append(("ACLR", "withheld", "The table below says why."))
    else:
        tiles.append(("ACLR", f"{now:.1f} dBc", basis + (f", from {was:.1f} dBc" if was else "")))
    before, after = _worst(figures, lambda _, now: now["evm_percent"])
    evm = f"{basis}, from {before['evm_percent']:.2f} %"
    return [*tiles, ("EVM", f"{after['evm_percent']:.2f} %", evm)]


def channels_table(result: Result) -> Table | None:
    """ACLR in the first and the second adjacent channels, if the sample rate covers a second."""
    channel = result.evidence.channel or result.model.channel
    rate, rows = result.model.sample_rate or 1.0, []
    for trace in result.evidence.traces:
        if channel is not None and trace.no_aclr is None:
            found = measure.aclr(trace.samples, rate, channel)
            sides = found.second_lower_db, found.lower_db, found.upper_db, found.second_upper_db
            if sides[0] is not None or sides[-1] is not None:
                cells = ("-" if db is None else f"{db:.1f}" for db in sides)
                rows.append((trace.name, trace.basis, *cells))
    columns = ("", "Basis", "Second lower", "Lower", "Upper", "Second upper")
    return Table("ACLR by channel, in dBc", columns, rows) if rows else None
