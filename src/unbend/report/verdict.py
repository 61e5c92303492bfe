"""What a reviewer reads first of a fitted model, and its leakage channel by channel."""

from unbend import measure
from unbend.learning.evaluation.verdict import worst_aclr_db, worst_pair
from unbend.learning.result import Result
from unbend.report.page import Verdict
from unbend.report.table import Table

_IN_PYTHON = (
    "Play result.next_drive, record the output, and give unbend.fit that capture with the others. "
    "One capture of unbend.probe(x) would do as well."
)
_WIDER = (
    "Check it on a spectrum analyser, or record with a wider receiver. If yours is wide, a filter "
    "in the device was taken for its edge: give the observation bandwidth."
)


def verdict(result: Result) -> Verdict:
    figures = result.metrics
    warnings = [finding.message for finding in result.findings if finding.severity == "warning"]
    operations = figures["multiplies"] + figures["adds"]
    cost = "Cost", f"{figures['parameters']} coefficients", f"{operations} operations per sample"
    tiles = [] if figures["role"] == "behavioral" else _output(result)
    if figures["role"] != "predistorter":
        before = "{nmse_basis}, from {nmse_before_db:.1f} dB".format_map(figures)
        tiles.append(("NMSE", f"{figures['nmse_db']:.1f} dB", before))
    state, reason = figures["verdict"]["state"], figures["verdict"]["reason"]
    return Verdict(state, reason, [*tiles, cost], warnings, _advice(result))


def _advice(result: Result) -> list[str]:
    """How to confirm the result."""
    if result.metrics["verdict"]["state"] != "unconfirmed":
        return []
    if any(finding.kind == "narrow feedback" for finding in result.findings):
        return [_WIDER]
    if (step := result.next_step) is None:
        return [_IN_PYTHON]
    return [
        f"To confirm it, play {step.play} with a mean power {abs(step.level_db):.2f} dB "
        f"{'above' if step.level_db > 0 else 'below'} your signal's. Record the output as "
        f"{step.record}, with the receiver set as before. Then run:",
        step.command,
    ]


def _output(result: Result) -> list[tuple[str, str, str]]:
    figures = result.metrics
    basis, tiles = figures["signals"][-1]["basis"] + ", simulated" * result.simulated, []
    if (loss := figures.get("output_power_loss_db")) is not None:
        change, dbm = f"{-loss:+z.1f} dB", figures["power"]["output_dbm"]
        value, beside = (change, "") if dbm is None else (f"{dbm:.1f} dBm", f"{change} ")
        tiles.append(("Output power", value, f"{basis}, {beside}against the device alone"))
    if "each" in figures:
        basis = f"the worst of {len(figures['each'])}, {basis}"
    signals = worst_pair(figures, lambda _, now: worst_aclr_db(now) or 0)
    was, now = map(worst_aclr_db, signals)
    beside = basis + (f", from {was:.1f} dBc" if was else "")
    if span := figures["verdict"]["aclr_range_db"]:
        tiles.append(("ACLR", "{:.0f} to {:.0f} dBc".format(*span), beside))
    elif now is None:
        tiles.append(("ACLR", "withheld", "The table below says why."))
    else:
        beside += ", set by the receiver's noise" * signals[-1]["aclr_set_by_noise"]
        tiles.append(("ACLR", f"{now:.1f} dBc", beside))
    before, after = worst_pair(figures, lambda _, now: now["evm_percent"])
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
