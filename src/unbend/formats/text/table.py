"""Numeric text tables, as people and instruments save them."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np

from unbend.errors import UnbendError
from unbend.files import PathLike
from unbend.formats.limits import MAX_TEXT_BYTES, naming, require_at_most
from unbend.formats.text.dialect import Layout, find_layout
from unbend.formats.text.rows import Rows, parse_regular
from unbend.signals import Samples

MAX_LINE = 2**25
_HEAD = 2**16
_CHUNK = 2**22
_MAX_HEAD_CHUNKS = 2
_UNIT = r"(?i)[(\[].*[)\]]|[mnpu\u00b5]?[svwa]|volts?|seconds?|db\w*|deg|rad|\u00b0|-|"
_HALF = r"(?i)(i|q|re|im|real|imag|mag\w*|phase)(\b|_)"
_FIRST_NAME = r"(?i)\s*(i|q|re|real|t|time|mag\w*|amp\w*|in|input|x|tx|index|n)(\b|_)"


@dataclass(frozen=True)
class Table:
    """The numbers of a text file, with NaN for empty cells, and the lines above them."""

    names: list[str] | None
    values: Samples
    preamble: list[str]


def read_table(path: PathLike) -> tuple[list[str] | None, Samples]:
    """The column names, if any, and the rows of a text table. Empty cells read as NaN."""
    if not Path(path).is_file():
        raise UnbendError(f"{path} does not exist or is no file. Check the name and the folder.")
    with naming(Path(path)):
        table = load_table(Path(path))
    return table.names, table.values


def open_text(path: Path) -> TextIO:
    with path.open("rb") as file:
        return path.open(encoding=json.detect_encoding(file.read(4)), errors="replace")


def load_table(path: Path) -> Table:
    require_at_most(path.stat().st_size, MAX_TEXT_BYTES, "bytes of text")
    with open_text(path) as file, path.open("rb") as binary:
        chunks = _chunks(file)
        lines = _head(chunks).split("\n")
        layout = find_layout(lines)
        above = [line for line in lines[: layout.start] if line.strip(' \t,;|"')]
        body = lines[layout.start :]
        plain = file.encoding.startswith("utf-8") and file.newlines in ("\n", "\r\n")
        values = parse_regular(binary, layout, layout.start) if plain else None
        if values is None:
            rows = Rows(layout, above, layout.start + 1)
            blocks = [rows.parse(text) for text in chain(["\n".join(body)], chunks)]
            values = np.concatenate([block.T for block in blocks], axis=1).T
        binary.seek(max(path.stat().st_size - 2, 0))
        ends_its_line = bool({*binary.read()} & {*b"\r\n"})
    if not len(values):
        raise UnbendError("it holds no rows of numbers. Save one sample on each line.")
    used = ~np.isnan(values[0])
    used[~used] = ~np.isnan(values[:, ~used]).all(axis=0)
    values = values if used.all() else values[:, used]
    if not ends_its_line and np.isnan(values[-2:, -1]).tolist() == [False, True]:
        raise UnbendError("it is truncated: its last row lacks a number. Copy it again.")
    return Table(_names(above, layout, used), values, above)


def _head(chunks: Iterator[str]) -> str:
    """Enough text to show the layout, which a long header or an idle start of zeros does not."""
    pieces = []
    for text in islice(chunks, _MAX_HEAD_CHUNKS):
        pieces.append(text)
        if re.search(r'\n[-+.,;\d\t "(]*[1-9]', text[-1024:]):
            break
    return "".join(pieces)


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
        require_at_most(len(rest), MAX_LINE, "or more characters on one line")
        yield text + rest
        size = _CHUNK


def _names(above: list[str], layout: Layout, used: Samples) -> list[str] | None:
    """The nearest line above the numbers that names each column, with a row of units joined on."""
    units = [""] * int(used.sum())
    for line in reversed(above[-5:]):
        names = _split_names(line[:10_000].lstrip("#%/!\ufeff"), layout, used)
        if not names or not any(map(str.isalnum, "".join(names))):
            continue
        if names[0] and any(layout.number(name) is not None for name in names):
            continue  # A setting and its value.
        if not any(units) and all(re.fullmatch(_UNIT, name) for name in names):
            units = names
            continue
        return [
            f"{name} {unit.strip('-')}".strip() for name, unit in zip(names, units, strict=True)
        ]
    return units if any(units) else None


def _split_names(line: str, layout: Layout, used: Samples) -> list[str] | None:
    splits = [] if layout.separator == " " else [layout.cells(line)]
    splits += [re.split(gap, line.strip()) for gap in (r"\t", ";", ",", r"\s{2,}")]
    if layout.separator == " " or re.match(_FIRST_NAME, line):  # Otherwise it is a title.
        splits.append(re.split(r"\s+(?![\s(\[])", line.strip()))
    for cells in splits:
        cells = [cell.strip(' "') for cell in cells]
        if len(cells) == len(used):
            for index, cell in enumerate(cells):
                if not used[index] and index not in layout.labels and re.match(_HALF, cell):
                    raise UnbendError(f"its column {cell!r:.60} is empty. Save it again.")
            return [cell for cell, wanted in zip(cells, used, strict=True) if wanted]
        if len(filled := [cell for cell in cells if cell]) == used.sum():
            return filled
    return None
