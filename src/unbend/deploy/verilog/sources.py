"""Verilog: the core, its AXI4-Lite port, its coefficients and a self-checking test bench."""

import math
from functools import partial
from pathlib import Path

import numpy as np

from unbend.deploy.codegen import address_bits, golden_words, lane_bits, render, rows
from unbend.deploy.quantization.fixed_model import FixedModel
from unbend.deploy.verilog.resources import Core
from unbend.errors import UnbendError, require_extra
from unbend.graph.fixed.tables import Words
from unbend.graph.ports import excerpt
from unbend.options import ExportOptions
from unbend.signals import Samples

_REGISTERS = {"DESIGN": 0, "COUNT": 4, "COMMIT": 8, "COEFFICIENTS": 16}
_PORTS = (
    *("aclk", "aresetn", "coef_write", "coef_commit", "coef_address", "coef_data"),
    *(f"{side}_axis_{part}" for side in "sm" for part in ("tdata", "tvalid", "tready", "tlast")),
)
_FASTEST_MHZ = 150  # aiming far beyond what an ECP5 reaches only slows the router


def verilog_files(
    fixed: FixedModel, x: Samples, built: Path | None, options: ExportOptions
) -> tuple[dict[str, str], Core]:
    """The files, and the core's figures. A core in the folder `built` is kept."""
    name, lane, rate = fixed.design.name, lane_bits(fixed), fixed.model.sample_rate
    kept = _kept(fixed, built / f"{name}_core.v", options) if built else None
    source, core = kept or _generated(fixed, options)
    count = core.samples_per_clock
    x = excerpt(x, 0, -(x.shape[-1] // -count) * count)
    stimulus, wanted = (words.reshape(len(words) // count, -1) for words in golden_words(fixed, x))
    page = partial(
        render,
        fixed=fixed,
        core=core,
        beat_in=lane * stimulus.shape[1],
        beat_out=lane * wanted.shape[1],
        registers=_REGISTERS,
        address_bits=address_bits(fixed),
        bus_bits=(_REGISTERS["COEFFICIENTS"] + 4 * len(fixed.words)).bit_length(),
    )
    mhz = min(math.ceil(core.clock(rate) / 1e6), _FASTEST_MHZ) if rate else _FASTEST_MHZ
    return {
        f"{name}_core.v": source,
        f"{name}_axi_lite.v": page("axi_lite.v", ports=_PORTS),
        f"{name}_registers.h": page("registers.h"),
        "coefficients.hex": _hex(np.array(fixed.words)[:, None], fixed.coefficient_bits),
        "input.hex": _hex(stimulus, lane),
        "output.hex": _hex(wanted, lane),
        "bench.v": page("bench.v", length=len(wanted), built_in=not kept),
        "Makefile": page("verilog.make", mhz=mhz),
    }, core


def _generated(fixed: FixedModel, options: ExportOptions) -> tuple[str, Core]:
    require_extra("amaranth", "verilog", "Writing Verilog needs Amaranth")
    from unbend.deploy.verilog.core import core

    body, figures = core(fixed, options.samples_per_clock or 1, options.clocks_per_sample or 1)
    return render("core.v", fixed, body=body, core=figures, lane=lane_bits(fixed)), figures


def _kept(fixed: FixedModel, path: Path, options: ExportOptions) -> tuple[str, Core] | None:
    """The core at `path`, if there is one and no other rate is asked for."""
    if not path.is_file():
        return None
    source = path.read_text(encoding="utf-8", errors="replace")
    if (core := Core.stated(source, fixed.design.mark)) is None:
        raise UnbendError(
            f"{path.name} in {path.parent} does not belong to the design file beside it. "
            "Restore both from one export."
        )
    asked = options.samples_per_clock, options.clocks_per_sample
    is_same = [count or 1 for count in asked] == [core.samples_per_clock, core.clocks_per_sample]
    return (source, core) if is_same or not any(asked) else None


def _hex(words: Words, bits: int) -> str:
    """A line for each row, in two's complement, with the first column in the lowest bits."""
    packed = (words % (1 << bits)) @ (1 << bits * np.arange(words.shape[1], dtype=object))
    return rows(packed[:, None], f"%0{-(bits * words.shape[1] // -4)}x")
