"""Verilog: the core, its coefficients and a self-checking test bench."""

import re
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from unbend.deploy.codegen import address_bits, golden_words, lane_bits, render, rows
from unbend.deploy.quantization.fixed_model import FixedModel
from unbend.errors import UnbendError
from unbend.graph.fixed.tables import Words
from unbend.signals import Samples


def verilog_files(fixed: FixedModel, x: Samples, built: Path | None) -> tuple[dict[str, str], int]:
    """The files, and the core's latency in clocks. A core in the folder `built` is kept."""
    core_file, lane = f"{fixed.design.name}_core.v", lane_bits(fixed)
    kept = built is not None and (built / core_file).is_file()
    if built and kept:
        source = (built / core_file).read_text(encoding="utf-8", errors="replace")
    elif find_spec("amaranth"):
        from unbend.deploy.verilog.core import core

        body, clocks = core(fixed)
        source = render("core.v", fixed, body=body, clocks=clocks, lane=lane)
    else:
        raise UnbendError(
            "Writing Verilog needs Amaranth, which is not installed. Install Unbend with its "
            "extra: pip install '.[verilog]' in its checkout."
        )
    stated = re.search(
        rf"^// Design {fixed.design.mark}, latency (\d+) clocks", source, re.MULTILINE
    )
    if stated is None:
        raise UnbendError(
            f"{core_file} in {built} does not belong to the design file beside it. "
            "Restore both from one export."
        )
    clocks = int(stated[1])
    stimulus, wanted = golden_words(fixed, x)
    return {
        core_file: source,
        "coefficients.hex": _hex(np.array(fixed.words)[:, None], fixed.coefficient_bits),
        "input.hex": _hex(stimulus, lane),
        "output.hex": _hex(wanted, lane),
        "bench.v": render(
            "bench.v",
            fixed,
            length=len(wanted),
            clocks=clocks,
            lane=lane,
            built_in=not kept,
            address_bits=address_bits(fixed),
        ),
        "Makefile": render("verilog.make", fixed),
    }, clocks


def _hex(words: Words, bits: int) -> str:
    """A line for each row, in two's complement, with the first column in the lowest bits."""
    packed = (words % (1 << bits)) @ (1 << bits * np.arange(words.shape[1], dtype=object))
    return rows(packed[:, None], f"%0{-(bits * words.shape[1] // -4)}x")
