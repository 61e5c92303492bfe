"""Numeric text tables, as people and instruments save them."""

import cmath
import io
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TextIO

import numpy as np

from unbend.errors import UnbendError
from unbend.files import PathLike
from unbend.formats.layout import Layout, find_layout, is_blank
from unbend.formats.limits import MAX_TEXT_BYTES, naming, require_within
from unbend.signals import Samples

MAX_LINE = 2**26
_HEAD = 2**18
_CHUNK = 2**22


@dataclass(frozen=True)
class Table:
    """The numbers of a text file, with NaN for empty cells, and the lines above them."""

    names: list[str] | None
    values: Samples
    preamble: list[str]


def read_table(path: PathLike) -> tuple[list[str] | None, Samples]:
    """The column names, if any, and the rows of a text table. Empty cells read as NaN."""
    with naming(Path(path)):
        table = load_table(Path(path))
    return table.names, table.values


def open_text(path: Path) -> TextIO:
    with path.open("rb") as file:
        return path.open(encoding=json.detect_encoding(file.read(4)), errors="replace")


def load_table(path: Path) -> Table:
    require_within(path.stat().st_size, MAX_TEXT_BYTES, "bytes of text")
    with open_text(path) as file:
        chunks = _chunks(file)
        lines = next(chunks, "").split("\n")
        layout = find_layout(lines)
        above = [line for line in lines[: layout.start] if line.strip(' \t,;|"')]
        _refuse_numbered_header(lines[layout.start : layout.start + 9], layout, above)
        rows = _Rows(layout, above, layout.start + 1)
        blocks = [rows.parse(text) for text in chain(["\n".join(lines[layout.start :])], chunks)]
    values = np.concatenate([block.T for block in blocks], axis=1).T
    if not len(values):
        raise UnbendError("it holds no rows of numbers. Save one sample on each line.")
    used = ~np.isnan(values[0])
    used[~used] = ~np.isnan(values[:, ~used]).all(axis=0)
    names = _names(above, layout, used)
    return Table(names, values if used.all() else values[:, used], above)


def _chunks(file: TextIO) -> Iterator[str]:
    """The text in pieces of whole lines."""
    size = _HEAD
    while text := file.read(size):
        if "\0" in text:
            raise UnbendError(
                "it is not text. If it holds raw samples, end its name in .bin and set "
                "--sample-type."
            )
        rest = "" if text.endswith("\n") else file.readline(MAX_LINE + 1)
        require_within(len(rest), MAX_LINE, "or more characters on one line")
        yield text + rest
        size = _CHUNK


@dataclass
class _Rows:
    """Parses chunk after chunk: at compiled speed, or line by line where a chunk is irregular."""

    layout: Layout
    above: list[str]
    line: int
    footer: UnbendError | None = None

    def parse(self, text: str) -> Samples:
        try:
            values = None if self.footer else _parse_regular(text, self.layout)
        except ValueError:
            values = None
        if values is None:
            rows = [row for k, line in enumerate(text.split("\n")) if (row := self._row(line, k))]
            values = np.array(rows).reshape(-1, self.layout.width)
        self.line += text.count("\n")
        return values

    def _row(self, line: str, offset: int) -> list[float | complex] | None:
        if is_blank(line) or line in self.above[-3:]:
            return None
        layout, where = self.layout, f"line {self.line + offset}"
        cells = layout.cells(re.split(r"\s[#%]", line, maxsplit=1)[0])
        row = []
        for cell in cells:
            number = layout.number(cell) if cell else np.nan
            if number is None:
                fault = UnbendError(
                    f"{where} holds {cell!r:.60}, which is no number. Correct or remove that line."
                )
                if layout.number(cells[0]) is not None or not cell[0].isalpha():
                    raise fault
                self.footer = self.footer or fault  # Words are harmless if no numbers follow.
                if layout.width > 1 and layout.is_numeric(cells[1:]) and len(cells) == layout.width:
                    raise fault
                return None
            if cell and not cmath.isfinite(number):
                raise UnbendError(
                    f"{where} holds a NaN or infinite value ({cell}). "
                    "Record it again, or cut that stretch out."
                )
            row.append(number)
        if self.footer:
            raise self.footer
        if len(row) < layout.width or any(cells[layout.width :]):
            raise UnbendError(
                f"{where} has {len(row)} columns where the others have {layout.width}. "
                "The file is truncated or damaged there: correct or remove that line."
            )
        return row[: layout.width]


def _parse_regular(text: str, layout: Layout) -> Samples | None:
    """The numbers of a chunk that has only full rows of finite numbers."""
    if layout.decimal == "," and layout.separator != "," and "." not in text:
        text, decimal = text.replace(",", "."), "."
    else:
        decimal = layout.decimal
    if layout.is_complex:
        if decimal == "," or not text.strip():
            return None
        values = np.loadtxt(
            io.StringIO(text.replace("i", "j")),
            complex,
            comments=None,
            delimiter=layout.separator.strip(" ") or None,
            ndmin=2,
        )
        return values if values.shape[1] == layout.width and np.isfinite(values).all() else None
    if layout.separator != " " and layout.width <= 256:
        values = _parse_cells(text.encode(), layout.separator, decimal, layout.width)
        return (
            None
            if values is None
            else values[~np.isnan(values).all(axis=1)]
            if np.isnan(values[:, 0]).any()
            else values
        )
    # Arrow has no runs of separators. So give it one cell a line, with a mark for each row's end.
    if layout.separator != " " and re.search(
        rf"(?m)(^|[{layout.separator}])\s*[{layout.separator}]", text
    ):
        return None
    breaks = bytes.maketrans(b" \t" + layout.separator.encode(), b"\n\n\n")
    if '"' in text:
        return None
    column = _parse_cells(
        (text + "\n").encode().replace(b"\n", b' "" ').translate(breaks), ";", decimal, 1
    )
    if column is None:
        return None
    ends = np.isnan(column[:, 0])
    counts = np.diff(np.flatnonzero(ends), prepend=-1) - 1
    if not ((counts == layout.width) | (counts == 0)).all():
        return None
    return column[~ends].reshape(-1, layout.width)


def _parse_cells(data: bytes, separator: str, decimal: str, width: int) -> Samples | None:
    import pyarrow
    from pyarrow import csv

    names = [str(index) for index in range(width)]
    table = csv.read_csv(
        pyarrow.BufferReader(data),
        csv.ReadOptions(column_names=names),
        csv.ParseOptions(delimiter=separator),
        csv.ConvertOptions(
            column_types=dict.fromkeys(names, pyarrow.float64()),
            null_values=[""],
            decimal_point=decimal,
        ),
    )
    values = np.empty((width, table.num_rows))
    for target, column in zip(values, table.columns, strict=True):
        start = 0
        for chunk in column.chunks:  # Arrow's own to_numpy would import pandas.
            piece = target[start : (start := start + len(chunk))]
            present, numbers = chunk.buffers()
            piece[:] = np.frombuffer(numbers, count=len(chunk))
            if not np.isfinite(piece).all():
                return None
            if chunk.null_count:
                bits = np.unpackbits(np.frombuffer(present, np.uint8), bitorder="little")
                piece[bits[: len(chunk)] == 0] = np.nan
    return values.T


def _names(above: list[str], layout: Layout, used: Samples) -> list[str] | None:
    """The nearest line above the numbers that names each column, with a row of units joined on."""
    units = [""] * int(used.sum())
    for line in reversed(above[-5:]):
        names = _split_names(line.lstrip("#%/!"), layout, used)
        if names is None or (
            any(layout.number(name) is not None for name in names[1:] if name not in "ijIJ")
            and names[0]
        ):
            continue
        if not any(map(str.isalnum, "".join(names).replace("\u00b0", "d"))):
            continue
        if all(re.fullmatch(_UNIT, name) for name in names) and not any(units):
            units = names
            continue
        return [f"{name} {unit}".strip() for name, unit in zip(names, units, strict=True)]
    return units if any(units) else None


_UNIT = r"(?i)[(\[].*[)\]]|[mnpu\u00b5]?[svwa]|db\w*|deg|rad|\u00b0|-|"


def _split_names(line: str, layout: Layout, used: Samples) -> list[str] | None:
    splits = [layout.cells(line)] if layout.separator != " " else []
    splits += [
        re.split(gap, line.strip()) for gap in (r"\t", ";", ",", r"\s{2,}", r"\s+(?![\s(\[])")
    ]
    for cells in splits:
        cells = [cell.strip(' "') for cell in cells]
        if len(cells) == len(used):
            return [cell for cell, wanted in zip(cells, used, strict=True) if wanted]
        if len(filled := [cell for cell in cells if cell]) == used.sum():
            return filled
    return None


def _refuse_numbered_header(lines: list[str], layout: Layout, above: list[str]) -> None:
    """pandas names columns 0, 1, ..., which looks like a sample."""
    numbered = layout.width > 1 and layout.cells(lines[0]) == [*map(str, range(layout.width))]
    rest = [cell for line in lines[1:] for cell in layout.cells(line) if cell]
    if numbered and not above and rest and all(layout.decimal in cell for cell in rest):
        raise UnbendError(
            f"its first line, {lines[0]!r:.60}, may be a header or a sample. "
            "Name the columns, as in I,Q, or remove that line."
        )
