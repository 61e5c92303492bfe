"""The numbers in a table's cells. Polars splits and converts them, and a faulty line is named."""

import json
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

import numpy as np
import polars as pl

from unbend.captures.checks.scrambling import as_signed, is_torn
from unbend.errors import UnbendError
from unbend.formats.limits import MAX_COLUMNS, MAX_LINE, require_at_most
from unbend.formats.source import as_complex
from unbend.formats.text.layout import GAP, NUMBER, Layout
from unbend.signals import Samples

_MAX_ROW_VECTORS = 4
_PREFIXES = {"f": 1e-15, "p": 1e-12, "n": 1e-9, "u": 1e-6, "\u03bc": 1e-6, "m": 1e-3}
_PREFIXES |= {"k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9}
_SPACE = " \t\x0c\x1a"  # With the ends of a page and of a DOS file.
_BASES = {"HEX": 16, "OCTAL": 8, "BINARY": 2}
# Other text that starts like a number is a damaged one, or numbers in a form that is not read.
_NOTE = r"^\(?[^-+.,\d(]|^\d+[-/.:]\d+[-/.:]\d|^\d+:\d|^\d+[^\d.]+$|^-+$"


def pieces(path: Path, skip: int = 0) -> Iterator[str]:
    """The text after `skip` lines, in pieces of whole lines. The first is short."""
    with path.open("rb") as binary:
        encoding, size = json.detect_encoding(binary.read(4)), 2**16
    with path.open(encoding=encoding, errors="replace") as file:
        for _ in range(skip):
            file.readline(MAX_LINE)
        while text := file.read(size):
            if "\0" in text:
                raise UnbendError("it is not text. If it holds raw samples, end its name in .bin.")
            rest, size = file.readline(MAX_LINE + 1), 2**19
            require_at_most(len(rest), MAX_LINE, "or more characters on one line")
            yield unicodedata.normalize("NFKC", text + rest).replace("\u2212", "-")


def split(path: Path, layout: Layout, lines: list[str], plain: bool) -> tuple[pl.DataFrame, Layout]:
    """The cells of each line below the header: floats if all are `plain` decimals, else text."""
    mark, first = layout.separator.replace(" ", GAP).encode(), lines[layout.start]
    data, tidied = None, map(layout.tidied, pieces(path, layout.start))
    few = sum(map(bool, lines[:99])) <= _MAX_ROW_VECTORS and not layout.start
    if layout.width > (8 if few else MAX_COLUMNS):  # A few long rows become columns.
        rows = [r.split(mark) for r in b"".join(tidied).split(b"\n", 99) if r.strip(mark + b" ")]
        require_at_most(len(rows), _MAX_ROW_VECTORS, f"or more rows of over {MAX_COLUMNS} columns")
        data = b"\n".join(map(mark.join, zip_longest(*rows, fillvalue=b"")))
        layout = replace(layout, start=0, width=len(rows), numeric=tuple(range(len(rows))))
    elif '"' in first or (layout.separator == " " and first.split(" ") != first.split()):
        data = b"".join(tidied)

    def read(data: bytes | None, skip: int, width: int, floats: Sequence[int]) -> pl.DataFrame:
        return pl.read_csv(
            data or path,
            has_header=False,
            skip_lines=skip,
            separator=mark.decode() if data else layout.separator,
            decimal_comma=layout.decimal == ",",
            quote_char=None,
            schema={str(k): pl.Float64 if k in floats else pl.String for k in range(width)},
            truncate_ragged_lines=not floats,
            glob=False,
        )

    # Plain numbers convert in half the time if they never become text.
    if plain and 0 in layout.numeric and not re.search(r"\d[ij]\b|[-+/] ", first):
        with suppress(pl.exceptions.PolarsError, OSError):
            if len(cells := read(data, 0 if data else layout.start, layout.width, layout.numeric)):
                return cells, layout
    data = mark * layout.width + b"\n" + (data or b"".join(tidied))
    return read(data, 0, layout.width + 1, ())[1:], layout  # One more column shows a long row.


def columns_of(
    cells: pl.DataFrame, layout: Layout, radix: Mapping[int, tuple[str, int]], header: list[str]
) -> tuple[dict[int, Samples], list[tuple[int, int, str]]]:
    """The columns of numbers by their place, with NaN for empty cells, and the lines of words.

    Those come as rows before, line number and text, and leave out repeats of the `header`.
    """
    if pl.String not in cells.dtypes and np.isfinite(matrix := cells.to_numpy()).all():
        return dict(enumerate(matrix.T)), []
    cells = cells.with_columns(pl.col(pl.String).str.strip_chars(_SPACE).replace("", None))
    filled = {int(column.name): column for column in cells if column.null_count() < len(column)}
    values = {k: _numbers(c, layout.decimal, *radix.get(k, ("", 0))) for k, c in filled.items()}
    finite = {k: np.isfinite(column) for k, column in values.items()}
    if all(column.all() for column in finite.values()):
        return values, []
    is_row = np.any([*finite.values()], axis=0)
    unread = {k: ~finite[k] & cells[str(k)].is_not_null().to_numpy() for k in values}
    has_text = np.any([*unread.values()], axis=0)
    words: list[tuple[int, int, str]] = []
    repeated = {"".join(line.split()) for line in header}
    for index in np.flatnonzero(has_text & ~is_row).tolist():
        text = " ".join(str(cell) for cell in cells.row(index) if cell is not None)
        if text.replace(" ", "") not in repeated and text.strip("-=_ "):
            if not text[0].isalpha() or layout.is_number(text.split()[0]) or len(words) > 10_000:
                break
            words.append((int(np.count_nonzero(is_row[:index])), layout.start + index + 1, text))
        has_text[index] = False
    for k in [k for k in values if not finite[k].any()]:
        notes = cells[str(k)].filter(is_row).cast(pl.String)
        if (notes.str.contains(_NOTE) & ~notes.str.contains(NUMBER)).all():
            unread[k] &= ~is_row
            del values[k]
    if (faults := has_text & np.any([*unread.values()], axis=0)).any():
        index = int(faults.argmax())
        cell = next(str(cells[index, str(k)]) for k in unread if unread[k][index])
        raise no_number(layout.start + index + 1, cell)
    count = sum((finite[k] for k in values), np.zeros(len(cells), int))
    odd = finite.get(layout.width, np.False_) & is_row
    if layout.separator == " ":  # It hides which cell is missing. The first row may be a rate.
        odd[1:] |= is_row[1:] & (count[1:] < len(layout.numeric))
    if odd.any():
        line = f"line {layout.start + odd.argmax() + 1} has {count[odd.argmax()]} columns"
        raise UnbendError(f"{line} where the others have {len(layout.numeric)}. Correct it.")
    return {k: column[is_row] for k, column in values.items()}, words


def no_number(line: int, cell: str) -> UnbendError:
    what = "a NaN or an infinity" if re.match(NUMBER, cell) else f"{cell!r:.60}, which is no number"
    return UnbendError(f"line {line} holds {what}. Correct or remove that line.")


@np.errstate(all="ignore")
def _numbers(cells: pl.Series, decimal: str, radix: str, bits: int) -> Samples:
    """The value of each cell, or NaN."""
    if radix in _BASES:  # A bit pattern is two's complement, unless that tears the waveform.
        counts = cells.str.to_integer(base=_BASES[radix], strict=False).cast(float).to_numpy()
        signed = as_signed(counts, bits) if bits > 1 else counts
        return counts if is_torn(signed, counts) else signed
    if cells.dtype == pl.String and decimal == ",":
        cells = cells.str.replace_many([".", ","], ["?", "."])
    plain = cells.cast(float, strict=False)
    if plain.null_count() == cells.null_count():
        return plain.to_numpy()
    if not (valid := cells.str.contains(NUMBER).fill_null(False) & plain.is_null()).any():
        return plain.to_numpy()
    if not (cells := cells.set(~valid, None)).str.contains("[ijIJ/]").any():
        cells = cells.str.strip_chars_end("secV")
        factor = cells.str.tail(1).replace_strict(_PREFIXES, default=1.0)
        digits = cells.str.strip_chars_end("".join(_PREFIXES) + " ").cast(float, strict=False)
        return plain.fill_null(digits * factor).to_numpy()
    cut = cells.str.find(r"[0-9.] *[-+/]").fill_null(-1).cast(int) + 1
    first = cells.str.head(cut).str.strip_chars_start("(").cast(float, strict=False)
    second = cells.str.slice(cut).str.replace_many(dict.fromkeys("ijIJ*)/\u00b0 +", ""))
    a, b = plain.fill_null(first).to_numpy(), second.cast(float, strict=False).to_numpy()
    values = as_complex(np.where(valid & (cut == 0), 0, a), np.where(valid, b, 0))
    polar = cells.str.contains("/", literal=True).fill_null(False).to_numpy()
    values[polar] = values[polar].real * np.exp(1j * np.deg2rad(b[polar]))
    return values
