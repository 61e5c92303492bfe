"""What an export cost in precision, in the terminal and on a page."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from unbend.deploy import Exported
from unbend.deploy.verilog.resources import Core
from unbend.report.table import Table

_FASTEST_FABRIC = 400e6


def figures(exported: Exported) -> dict[str, object]:
    """Everything that the tables show, by name."""
    fixed, core, rate = exported.fixed, exported.core, exported.fixed.model.sample_rate
    return {
        **dataclasses.asdict(exported.precision),
        "guard_bits": fixed.design.guard_bits,
        "input_lsb": fixed.input_lsb,
        "output_lsb": fixed.output_lsb,
        "look_ahead": fixed.latency,
        "latency_clocks": exported.latency_clocks,
        **(dataclasses.asdict(core) if core else {}),
        "clock_hz": core.clock(rate) if core and rate else None,
        "word_lengths": exported.word_lengths,
        "files": exported.files,
        "requires": exported.requires,
    }


def tables(exported: Exported, floor_db: float) -> list[Table]:
    fixed, model, chosen = exported.fixed, exported.fixed.model, exported.precision
    rows = [
        ("Model", f"{model.structure.family} {model.role}, {model.cost.parameters} parameters"),
        ("Word length", f"{fixed.bits} bits, and {fixed.design.guard_bits} guard bits inside"),
        ("One count in, out", f"{fixed.input_lsb:.6g}, {fixed.output_lsb:.6g}"),
        ("Look-ahead", f"{fixed.latency} samples"),
    ]
    if exported.core:
        rows += _core_rows(exported.core, model.sample_rate)
    lengths = [
        (
            str(row.bits),
            f"{row.nmse_db:.1f}",
            "-" if row.aclr_db is None else f"{row.aclr_db:.1f}",
            f"{row.loss_db:.2f}",
            "exported" if row.bits == chosen.bits else "" if row.fits else "does not fit",
        )
        for row in exported.word_lengths or [chosen]
    ]
    note = (
        "NMSE is against the floating-point model, and ACLR is the leakage of that error alone, "
        "both on the calibration signal. The loss is predicted for a system that reaches "
        f"{floor_db:g} dB in floating point (--floor-db)."
    )
    columns = ("Bits", "NMSE dB", "ACLR dBc", "Loss dB", "")
    return [
        Table("Design", (), rows, exported.requires),
        Table("Cost of fixed point", columns, lengths, note),
    ]


def _core_rows(core: Core, rate: float | None) -> Iterator[tuple[str, str]]:
    pace = "one sample a clock"
    if core.samples_per_clock > 1:
        pace = f"{core.samples_per_clock} samples a clock"
    elif core.clocks_per_sample > 1:
        pace = f"{core.clocks_per_sample} clocks a sample"
    if rate:
        pace = f"{core.clock(rate) / 1e6:.5g} MHz for {rate / 1e6:.5g} MS/s, at {pace}"
    if rate and core.clock(rate) > _FASTEST_FABRIC:
        pace += ". Few FPGAs reach that: raise --samples-per-clock"
    yield "Clock", pace
    yield "Latency", f"{core.latency_clocks} clocks"
    if core.memory_bits is not None:
        yield (
            "Multipliers",
            f"{core.multipliers}, with operands of up to {core.multiplier_bits} bits",
        )
        yield "Memory", f"{core.memory_bits / 1024:.1f} kbit"


def write_report(path: Path, exported: Exported, floor_db: float) -> None:
    """The tables, with a plot of the figures against the word length."""
    from unbend.report.figure import Plot
    from unbend.report.page import write_page

    rows, caption = (
        exported.word_lengths,
        "The error that fixed point adds, on the calibration signal.",
    )
    plot = Plot("Word length (bits)", "Error (dB)", caption, counted=True)
    bits = [row.bits for row in rows]
    plot.points(bits, [row.nmse_db for row in rows], "NMSE")
    if rows[0].aclr_db is not None:
        plot.points(bits, np.array([row.aclr_db for row in rows]), "ACLR")
    plot.level(floor_db, "Floating-point floor", "limit")
    plot.mark(exported.fixed.bits, "Exported")
    design, lengths = tables(exported, floor_db)
    write_page(path, "Word lengths", [design, plot, lengths])
