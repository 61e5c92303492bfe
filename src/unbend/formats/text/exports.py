"""The layouts of instruments' text exports, as `exports.toml` declares them."""

import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple


class Export(NamedTuple):
    """How an export differs from a plain table. Patterns see its header with tabs between cells."""

    name: str = "table"
    signature: str = ""  # Recognises the header, or the file's name, which is put below it.
    refuse: Sequence[str] = ()  # A pattern that shows that it is no waveform, and what to say.
    rewrite: Sequence[Sequence[str]] = ()  # Patterns and replacements that make the header plain.
    columns: Literal["named", "unnamed", "channels"] = "named"
    channel: str = "(?!)"  # Finds the names of "channels".
    ignore: str = "(?!)"  # The names of columns that are no signals.
    aside: str | None = None  # The cell that begins three columns of header beside the samples.
    radix: str | None = None  # Begins the row of number bases, below names that end in [high:low].
    divider: str = "(?!)"  # A line among the numbers that begins another record.
    counter: str = "(?!)"  # The name of a column that is zero where another record begins.
    segment: str = "(?!)"  # Finds the number of rows in each record.
    padded: bool = False  # Rows at either end may lack their samples.


_DECLARED = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))


def export_of(header: str) -> Export:
    """The first export whose signature is in `header`, or else a plain table."""
    exports = (Export(name, **fields) for name, fields in _DECLARED.items())
    return next((e for e in exports if re.search(e.signature, header, re.I | re.M)), Export())
