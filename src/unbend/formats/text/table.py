"""Numeric text tables, as people and instruments save them."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from unbend.errors import UnbendError
from unbend.files import PathLike
from unbend.formats.limits import MAX_TEXT_BYTES, naming, require_at_most
from unbend.formats.text.cells import columns_of, no_number, pieces, split
from unbend.formats.text.exports import Export
from unbend.formats.text.layout import UNIT, Layout, find_layout
from unbend.signals import Samples

_HALF = r"(?i)(i|q|re|im|real|imag|mag\w*|phase)(\b|_)"
_FIRST_NAME = r"(?i)\s*(i|q|re|real|t|time|mag\w*|amp\w*|in|input|x|tx|index|n)(\b|_)"


class Table(NamedTuple):
    """Columns of numbers with NaN for empty cells, and the row and title of each further record."""

    names: list[str] | None
    columns: list[Samples]
    header: str
    export: Export
    records: dict[int, str]


def read_table(path: PathLike) -> tuple[list[str] | None, Samples]:
    """The column names, if any, and the rows of a text table. Empty cells read as NaN."""
    with naming(Path(path)):
        table = load_table(Path(path))
    return table.names, np.column_stack(table.columns)


def load_table(path: Path, beside: str = "") -> Table:
    """Read a table. `beside` is more of its header, from another file."""
    require_at_most(path.stat().st_size, MAX_TEXT_BYTES, "bytes of text")
    head = ""
    for text in pieces(path):  # A long header or an idle start of zeros does not show the layout.
        head += text
        if len(head) > 2**22 or re.search(r'\n[-+.,;\d\t "(]*[1-9]', text[-1024:]):
            break
    lines = head.split("\n")
    layout, export = find_layout(lines, beside + path.name)
    above = [layout.tabbed(line) for line in lines[: layout.start] if line.strip(' \t,;|"')]
    radix = {}
    if export.radix and len(above) > 1 and above[-1].startswith(export.radix):
        bases = above[-1].removeprefix(export.radix).upper().split("\t")
        spans = [re.findall(r"\[(\d+):(\d+)\]$", n) or [(0, 0)] for n in above[-2].split("\t")]
        bits = [abs(int(high) - int(low)) + 1 for (high, low), *_ in spans]
        radix = dict(enumerate(zip(bases, bits, strict=False)))
    cells, layout = split(path, layout, lines, not export.radix)
    # Words of more bits than a float has are several samples side by side, or none.
    unused = [str(k) for k, (_, bits) in radix.items() if bits > 53]
    if export.aside:
        side = [layout.cells(line) for line in lines[layout.start :][:32]]
        starts = [k for row in side for k, cell in enumerate(row) if cell == export.aside]
        above += ["\t".join(row[k : k + 3]) for k in starts for row in side]
        unused += [str(k + n) for k in starts for n in range(3)]
    cells = cells.drop(unused, strict=False) if unused else cells
    columns, words = columns_of(cells, layout, radix, above[-8:])
    if not (length := len(next(iter(columns.values()), ()))):
        raise UnbendError("it holds no rows of numbers. Save one sample on each line.")
    for row, line, text in words:
        if row < length and not re.fullmatch(export.divider, text):
            raise no_number(line, text)
    if np.isnan([*columns.values()][-1][-2:]).tolist() == [False, True]:
        with path.open("rb") as file:
            file.seek(-2, 2)
            if not {*file.read()} & {*b"\r\n"}:
                raise UnbendError("it is truncated: its last row lacks a number. Copy it again.")
    header = beside + "\n".join(above)
    for pattern, replacement in export.rewrite:
        header = re.sub(pattern, replacement, header, flags=re.I | re.M)
    records = {row: text for row, _, text in words if 0 < row < length}
    size = int(found[1]) if (found := re.search(export.segment, header, re.I | re.M)) else 0
    records |= dict.fromkeys(range(size, length, size) if size and length % size == 0 else (), "")
    names = _names(header, layout, [*columns]) if export.columns == "named" else None
    if names and export.radix and len({name.rpartition("/")[2] for name in names}) == len(names):
        names = [name.rpartition("/")[2] for name in names]  # A probe's path adds nothing then.
    for name, column in zip(names or (), columns.values(), strict=False):
        if re.fullmatch(export.counter, name):
            records = dict.fromkeys((np.flatnonzero(column[1:] == 0) + 1).tolist(), "")
    return Table(names, [*columns.values()], header, export, records)


def _names(header: str, layout: Layout, used: list[int]) -> list[str] | None:
    """The nearest line above the numbers that names each column, with a row of units joined on."""
    units = [""] * len(used)
    for line in reversed(header.strip("\n").split("\n")[-5:]):
        names = _split_names(line, layout, used)
        if not names or not any(map(str.isalnum, "".join(names))) or names[0].endswith(":"):
            continue
        if not any(units) and all(re.fullmatch(UNIT, name) for name in names):
            units = names
        elif names[0] and (layout.numbers(names) or re.search(r"\d[-/:]\d+[-/:]\d", line)):
            break  # A setting and its value.
        elif all(names[1:]):
            return [f"{n} {unit.strip('-')}".strip() for n, unit in zip(names, units, strict=True)]
    return units if any(units) else None


def _split_names(line: str, layout: Layout, used: list[int]) -> list[str] | None:
    gaps = [r"\t", ";", ",", r"\s{2,}"]
    if layout.separator == " " or re.match(_FIRST_NAME, line):  # Otherwise it is a title.
        gaps.append(r"\s+(?![\s(\[])")
    for gap in gaps:
        cells = [cell.strip(' "') for cell in re.split(gap, line.strip(" "))]
        if len(filled := [cell for cell in cells if cell]) == len(used):
            return filled
        if len(cells) > used[-1] and not any(cells[layout.width + 1 :]):
            if lost := [c for k, c in enumerate(cells) if k not in used and re.match(_HALF, c)]:
                raise UnbendError(f"its column {lost[0]!r:.60} is empty. Save it again.")
            return [cells[k] for k in used]
    return None
