"""The layouts of instruments' text exports, as `exports.toml` declares them."""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class Export:
    """How one export differs from a plain table. Patterns see the header with tabs between cells.

    Args:
        signature: Recognises it by its header, or by its file name, which comes last.
        refuse: A pattern that shows that it holds no waveform, and the cause and remedy.
        rewrite: Patterns and their replacements, which turn its header into a plain one.
        columns: Whether the header names them. If not, `channel` may find the channels' names.
        ignore: The names of columns that are no signals.
        aside: The cell that begins three columns of header beside the samples.
        radix: Begins the row that gives each column's number base, below its width in bits.
        divider: A line among the numbers that begins another record.
        segment: Finds the number of rows in each record.
        padded: Rows at either end may lack their samples.
    """

    name: str = "table"
    signature: str = ""
    refuse: Sequence[str] = ()
    rewrite: Sequence[Sequence[str]] = ()
    columns: Literal["named", "unnamed", "channels"] = "named"
    channel: str = "(?!)"
    ignore: str = "(?!)"
    aside: str | None = None
    radix: str | None = None
    divider: str = "(?!)"
    segment: str = "(?!)"
    padded: bool = False


@cache
def _declared() -> list[Export]:
    declarations = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
    return [Export(name, **fields) for name, fields in declarations.items()]


def export_of(header: str) -> Export:
    """The first export whose signature is in `header`, or else a plain table."""
    return next((e for e in _declared() if re.search(e.signature, header, re.I | re.M)), Export())
