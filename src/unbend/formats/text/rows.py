"""The rows of a text table: at compiled speed where they are regular, else line by line."""

import cmath
import io
import re
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from unbend.errors import UnbendError
from unbend.formats.limits import require_at_most
from unbend.formats.text.dialect import Layout, is_blank
from unbend.signals import Samples

MAX_ROW_VECTORS = 4
"""A table of so few rows may be of any width."""
_MAX_REGULAR_WIDTH = 256


def parse_regular(data: BinaryIO | bytes, layout: Layout, skip: int = 0) -> Samples | None:
    """The rows after `skip` lines, with NaN for empty cells, if all cells are finite reals."""
    if layout.is_complex or layout.width > _MAX_REGULAR_WIDTH:
        return None
    import polars

    labels = [str(index) for index in layout.labels if index < layout.width]
    schema = dict.fromkeys(map(str, range(layout.width)), polars.Float64)
    try:
        frame = polars.read_csv(
            data,
            has_header=False,
            separator=layout.separator,
            decimal_comma=layout.decimal == ",",
            quote_char=None,  # Polars panics on a cell that is one quotation mark.
            skip_lines=skip,
            schema=schema | dict.fromkeys(labels, polars.String),
        )
    except (polars.exceptions.PolarsError, OSError):
        return None
    if labels:
        frame = frame.with_columns(polars.lit(None, polars.Float64).alias(name) for name in labels)
    values = frame.to_numpy()
    if (finite := np.isfinite(values)).all():
        return values
    if finite.size - np.count_nonzero(finite) != sum(frame.null_count().row(0)):
        return None
    values = values[finite.any(axis=1)]
    # Between runs of spaces there are no empty cells.
    return None if layout.separator == " " and np.isnan(values).any() else values


@dataclass
class Rows:
    """Parses a table's text one chunk of whole lines after another, and names a faulty line.

    Args:
        above: The lines before the numbers. Files that were joined repeat them.
        line: The number of the next line.
        footer: The refusal of a line of words, which stands only if more numbers follow it.
    """

    layout: Layout
    above: list[str]
    line: int
    footer: UnbendError | None = None
    wide_rows: int = 0

    def parse(self, text: str) -> Samples:
        data = np.frombuffer(text.encode(), np.uint8)
        if self.layout.width > _MAX_REGULAR_WIDTH:
            self.wide_rows += sum(not is_blank(line) for line in text.split("\n"))
            if self.wide_rows > MAX_ROW_VECTORS:
                require_at_most(self.layout.width, _MAX_REGULAR_WIDTH, "columns")
        values = None if self.footer else self._at_once(text, data)
        if values is None:
            rows = (self._row(line, self.line + k) for k, line in enumerate(text.split("\n")))
            values = np.array([row for row in rows if row]).reshape(-1, self.layout.width)
        self.line += int(np.count_nonzero(data == ord("\n")))
        return values

    def _at_once(self, text: str, data: Samples) -> Samples | None:
        layout = self.layout
        if layout.is_complex:
            return _parse_complex(text, layout)
        if layout.separator == " " and layout.labels:
            return None
        if layout.separator != " ":
            unquoted = text if layout.separator == layout.decimal else text.replace('"', "")
            return parse_regular(unquoted.encode(), layout)
        # Turn the first space after each number into a separator. Polars skips the other ones.
        marked = data.copy()
        ends = (data[:-1] > ord(" ")) & ((data[1:] == ord(" ")) | (data[1:] == ord("\t")))
        marked[1:] += ends * (ord("|") - data[1:])
        cells = (
            marked.tobytes().replace(b"|\n", b"\n") if " \n" in text[:9999] else marked.tobytes()
        )
        values = parse_regular(cells, Layout("|", layout.decimal, layout.width))
        return None if values is None or "|" in text or np.isnan(values).any() else values

    def _row(self, line: str, number: int) -> list[float | complex] | None:
        if is_blank(line) or line in self.above[-3:]:
            return None
        layout = self.layout
        cells = layout.cells(re.split(r"\s[#%]", line, maxsplit=1)[0])
        row: list[float | complex] = []
        for cell in cells:
            if (value := layout.number(cell) if cell else np.nan) is None:
                fault = UnbendError(
                    f"line {number} holds {cell!r:.60}, which is no number. "
                    "Correct or remove that line."
                )
                if row or not cell[0].isalpha() or layout.is_numeric(cells[1:]):
                    raise fault
                self.footer = self.footer or fault
                return None
            if cell and not cmath.isfinite(value):
                raise UnbendError(
                    f"line {number} holds a NaN or infinite value ({cell}). "
                    "Record it again, or cut that stretch out."
                )
            row.append(value)
        if self.footer:
            raise self.footer
        if any(cells[layout.width :]) or (layout.separator == " " and len(row) < layout.filled):
            raise UnbendError(
                f"line {number} has {len(row)} columns where the others have {layout.width}. "
                "The file is truncated or damaged there: correct or remove that line."
            )
        return (row + [np.nan] * layout.width)[: layout.width]


def _parse_complex(text: str, layout: Layout) -> Samples | None:
    if layout.decimal == "," or layout.labels or not text.strip():
        return None
    lines, separator = io.StringIO(text.replace("i", "j")), layout.separator.strip(" ") or None
    try:
        values = np.loadtxt(lines, complex, comments=None, delimiter=separator, ndmin=2)
    except ValueError:
        return None
    return values if values.shape[1] == layout.width and np.isfinite(values).all() else None
