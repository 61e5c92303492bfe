"""The summary of a fitted model, for the terminal and for its folder."""

import math
from pathlib import Path
from typing import Any

from unbend.captures.result import frequency_text
from unbend.files import write_text
from unbend.learning.evaluation.verdict import worst_aclr_db
from unbend.learning.result import Result
from unbend.measure.noise_floor import NOISE_SETS_ACLR
from unbend.models.model import Model
from unbend.report.power import power_rows
from unbend.report.spec import spec_table
from unbend.report.table import Table
from unbend.report.terminal import as_json

FILES = ("model.json", "metrics.json", "report.html")

_NMSE = {
    "predistorter": "Post-inverse NMSE",
    "equalizer": "NMSE against what was sent",
    "behavioral": "NMSE against the device",
}
_PREDICTED = "Predicted figures come from our own model of the device, and hold no receiver noise."


def summary(result: Result) -> list[Table]:
    """The model, its figures, and what was found in the recordings."""
    tables = [_model(result), _signals(result.metrics)]
    if result.compliance:
        tables.append(spec_table(result.compliance, result.metrics["verdict"]["state"] == "pass"))
    if "each" in result.metrics:
        tables.append(_each(result.metrics))
    if result.findings:
        rows = [(finding.severity, finding.message) for finding in result.findings]
        tables.append(Table("Recordings", (), rows))
    return tables


def write(folder: Path, result: Result, title: str) -> None:
    """Write the `FILES`."""
    model, metrics, report = (folder / name for name in FILES)
    figures = as_json(result.metrics)
    result.model.save(model)
    write_text(metrics, figures + "\n")
    result.report(report, title)


def _model(result: Result) -> Table:
    model, figures = result.model, result.metrics
    name = "NMSE of the output" if figures["nmse_basis"] == "measured" else _NMSE[model.role]
    nmse = "{nmse_db:.1f} dB, from {nmse_before_db:.1f} dB without it ({nmse_basis})"
    cost = "{parameters} real coefficients; {multiplies} multiplies and {adds} adds per sample"
    rows = [
        ("Choice", result.choice),
        ("Cost", cost.format_map(figures)),
        ("Look-ahead", f"{figures['lookahead']} samples"),
        (name, nmse.format_map(figures)),
    ]
    if result.phase_sensitive is not None and model.is_complex:
        rows.append(("Phase-sensitive terms", "searched" if result.phase_sensitive else "left out"))
    if model.channel is not None:
        carriers = model.channel.carriers
        width = frequency_text(
            model.channel.bandwidth / (model.sample_rate or 1), model.sample_rate
        )
        if centre := model.channel.centre / (model.sample_rate or 1):
            width += f" at {frequency_text(centre, model.sample_rate)}"
        rows.append(("Channel", width + f" in {carriers} carriers" * (carriers > 1)))
    if model.role == "predistorter":
        loss = figures["output_power_loss_db"]
        rows += [
            ("Gain", f"{model.gain:.5g} output units for each input unit"),
            (
                "Drive",
                f"at most {model.peak:.5g}, with a PAPR of {figures['drive_papr_db']:.1f} dB",
            ),
            (
                "Output power",
                f"{abs(loss):.1f} dB {'below' if loss >= 0 else 'above'} the device's alone",
            ),
            *power_rows(figures["power"]),
        ]
    if model.cfr:
        above_db = 20 * math.log10(model.cfr.threshold / model.conditions.input_rms)
        rows.append(
            ("CFR", f"{len(model.cfr.steps)} stages, from {above_db:.1f} dB above the mean")
        )
    if result.rounds:
        rows.append(("Measurements", str(len(result.rounds))))
    return Table(f"{model.role.capitalize()}{' model' * (model.role == 'behavioral')}", (), rows)


def _signals(figures: dict[str, Any]) -> Table:
    def leakage(value: float | None) -> str:
        return "-" if value is None else f"{value:.1f}"

    signals = figures["signals"]

    def products(signal: dict[str, Any], order: int) -> float | None:
        found = signal["intermodulation"] or {}
        sides = (found.get(f"im{order}_{side}_db") for side in ("lower", "upper"))
        return max((db for db in sides if db is not None), default=None)

    more = {
        "In gaps dBc": [s["aclr_gap_db"] for s in signals],
        "IM3 dBc": [products(s, 3) for s in signals],
        "IM5 dBc": [products(s, 5) for s in signals],
    }
    more = {name: values for name, values in more.items() if any(values)}
    rows = [
        (
            s["name"],
            s["basis"] if s["confirmed"] else "unconfirmed",
            leakage(s["aclr_lower_db"]),
            leakage(s["aclr_upper_db"]),
            *(leakage(values[row]) for values in more.values()),
            f"{s['evm_percent']:.2f}",
            f"{s['papr_db']:.1f}",
        )
        for row, s in enumerate(signals)
    ]
    notes = [*dict.fromkeys(f"ACLR: {s['aclr_note']}" for s in signals if s["aclr_note"])]
    notes += [NOISE_SETS_ACLR] * any(s["aclr_set_by_noise"] for s in signals)
    if earlier := figures.get("input_evm_percent"):
        notes.append(f"EVM includes the {earlier:.2f} % that the input has already.")
    is_predicted = any(s["basis"] == "predicted" for s in signals)
    notes += [_PREDICTED] * (figures["role"] == "predistorter" and is_predicted)
    return Table(
        f"{figures.get('name', 'Output')}, over {figures['samples']:,} samples",
        ("", "Basis", "Lower ACLR dBc", "Upper ACLR dBc", *more, "EVM %", "PAPR dB"),
        rows,
        " ".join(notes),
    )


def _each(figures: dict[str, Any]) -> Table:
    """A row for each capture, signal or port."""

    def leakage(signal: dict[str, Any]) -> str:
        return "-" if (worst := worst_aclr_db(signal)) is None else f"{worst:.1f}"

    rows = []
    for one in figures["each"]:
        *_, before, after = one["signals"]
        level, evm = f"{after['power_db']:.1f}", f"{after['evm_percent']:.2f}"
        nmse, basis = (
            f"{one['nmse_db']:.1f}",
            after["basis"] if after["confirmed"] else "unconfirmed",
        )
        rows.append((one["name"], basis, level, leakage(before), leakage(after), evm, nmse))
    columns = ("", "Basis", "Power dB", "ACLR without", "ACLR dBc", "EVM %", "NMSE dB")
    note = f"The NMSE is {figures['nmse_basis']}. All else here is of {figures['name'].lower()}."
    return Table("Each one, with the model", columns, rows, note)


def structure_table(model: Model) -> Table:
    kept, offered = len(model.coefficients), len(model.network.equation.starts())
    note = f"{kept} of its {offered} coefficients are kept. The others are zero." * (kept < offered)
    return Table("Structure", (), [(str(model.structure),)], note)
