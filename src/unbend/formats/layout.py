"""How a text table is laid out: its separator, its decimal mark, and where its numbers begin."""

import csv
import math
import re
from collections import Counter
from dataclasses import dataclass, replace

from unbend.errors import UnbendError

COMMENT_MARKS = ("#", "%", "//", "!")
_DIGITS = r"(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_REAL = re.compile(rf"[-+]?(?:{_DIGITS}|nan|inf|infinity)", re.ASCII)
_COMPLEX = re.compile(rf"(?:[-+]?{_DIGITS}(?=[-+]))?[-+]?(?:{_DIGITS})?j(?<!^j)", re.ASCII)
_MISSING = ("na", "n/a", "#n/a", "null", "none")
_SAMPLED_LINES = 64
_SAMPLED_CHARACTERS = 2**18


@dataclass(frozen=True)
class Layout:
    """The form of a table's rows.

    Args:
        separator: Between cells. A space stands for any run of white space.
        width: Cells in a row.
        start: Index of the first line of numbers.
    """

    separator: str
    decimal: str
    width: int = 0
    start: int = 0
    is_complex: bool = False
    is_quoted: bool = False

    def cells(self, line: str) -> list[str]:
        if self.separator == " ":
            if "i" in line or "j" in line:  # MATLAB displays 1 + 2i.
                line = re.sub(r"(?<=[\d.]) ([-+]) +(?=[\d.,]+(?:[eE][-+]?\d+)?[ij])", r"\1", line)
            return [cell.strip('"') for cell in line.split()]
        cells = line.split(self.separator)
        if '"' in line and len(line) < csv.field_size_limit():
            cells = next(csv.reader([line], delimiter=self.separator, skipinitialspace=True))
        return [cell.strip() for cell in cells]

    def number(self, cell: str) -> float | complex | None:
        """The value of a cell, or None if it is text."""
        if len(cell) > 100:
            return None
        text = cell.lower().replace("\u2212", "-")
        if self.decimal == ",":
            text = text.replace(".", "?").replace(",", ".")
        if _REAL.fullmatch(text):
            return float(text)
        text = re.sub(r" *([-+]) *", r"\1", text.removeprefix("(").removesuffix(")"))
        text = text.replace("+-", "-").replace("*", "").replace("i", "j")
        if _COMPLEX.fullmatch(text):
            return complex(text)
        return math.nan if cell.lower() in _MISSING else None

    def is_numeric(self, cells: list[str]) -> bool:
        """Whether the cells hold a number, and no text."""
        return any(cells) and all(self.number(cell) is not None for cell in cells if cell)


_CANDIDATES = [Layout(separator, decimal) for separator in ",;\t| " for decimal in ".,"]


def is_blank(line: str) -> bool:
    """Whether a line is empty, separators alone or a comment."""
    text = line.strip(' \t,;|"\x1a\ufeff\u00a0')
    return not text or (text.startswith(COMMENT_MARKS) and not text.startswith("#N/A"))


def find_layout(lines: list[str]) -> Layout:
    """The layout under which most of the last of `lines` are equally long rows of numbers."""
    sample, size = [], 0
    for line in reversed(lines):
        if len(sample) == _SAMPLED_LINES or size > _SAMPLED_CHARACTERS:
            break
        if not is_blank(line):
            sample.append(line)
            size += len(line)
    joined = "".join(sample)
    best, most = _CANDIDATES[0], 0
    for candidate in _CANDIDATES:
        if candidate.separator not in f" ,{joined}" or candidate.decimal not in f".{joined}":
            continue
        rows = (candidate.cells(line) for line in sample)
        widths = Counter(len(row) for row in rows if candidate.is_numeric(row[:256]))
        for width, count in widths.items():
            if (count, width) > (
                most,
                best.width if best.separator == candidate.separator else math.inf,
            ):
                best, most = replace(candidate, width=width), count
        if most == len(sample):
            break
    if not most:
        shown = f" A line reads {sample[0][:60]!r}." if sample else ""
        raise UnbendError(f"it holds no rows of numbers.{shown} Save one sample on each line.")
    best = replace(best, start=_first_row(lines, best))
    best = _settle_commas(best, lines, sample)
    cells = [cell for line in sample for cell in best.cells(line)[:256]]
    _refuse_thousands(cells, best)
    is_complex = any(
        isinstance(best.number(c), complex) for c in cells if c.strip(")")[-1:] in "ijIJ"
    )
    return replace(best, is_complex=is_complex, is_quoted=any('"' in line for line in sample))


def _first_row(lines: list[str], layout: Layout) -> int:
    """Where the numbers begin. Damaged rows count, so that they are refused and not skipped."""
    start = None
    for index, line in enumerate(lines):
        if is_blank(line):
            continue
        cells = layout.cells(line)
        if layout.is_numeric(cells[:256]) and len(cells) == layout.width:
            if len(cells) > 2 and cells == ["", *map(str, range(len(cells) - 1))]:
                continue  # The names that pandas gives columns.
            return index if start is None else start
        first = next(filter(None, cells), "")
        if layout.number(first) is None or (
            len(cells) != layout.width and not layout.is_numeric(cells)
        ):
            start = None
        elif start is None:
            start = index
    return start or 0


def _settle_commas(layout: Layout, lines: list[str], sample: list[str]) -> Layout:
    """Tell `-0,25` as one number from `-3,25` as two."""
    rows = [line.strip().split(",") for line in sample if re.fullmatch(r"[-+\d,eE]+", line.strip())]
    pairs = [row for row in rows if len(row) == layout.width]
    if layout.separator != "," or layout.width % 2 or len(rows) < len(sample) - layout.start:
        return layout
    wholes = [cell for row in pairs for cell in row[::2]]
    fractions = [cell for row in pairs for cell in row[1::2]]
    if not pairs or not all(cell[:1].isdigit() for cell in fractions):
        return layout
    above = [line for line in lines[: layout.start] if line.strip()]
    if above and len([name for name in above[-1].split(",") if name.strip()]) == layout.width:
        return layout
    padded = any(re.match(r"-?0\d", cell) for cell in wholes)
    certain = not padded and ("-0" in wholes or any(re.match(r"0\d", cell) for cell in fractions))
    if certain and layout.width == 2:
        single = Layout(";", ",", 1)
        return replace(single, start=_first_row(lines, single))
    if certain or sum(cell.startswith("-") for cell in wholes) >= 16:
        raise UnbendError(
            f"the commas in {','.join(pairs[0])!r:.60} may be separators or decimal marks. "
            "Save it with decimal points, or name the columns in a header."
        )
    return layout


def _refuse_thousands(cells: list[str], layout: Layout) -> None:
    """Refuse `1,234` among `987` and `12,005`: it may be a count with a thousands separator."""
    marked = [cell for cell in cells if layout.decimal in cell]
    grouped = all(re.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", cell) for cell in marked)
    if marked and grouped and any(re.fullmatch(r"[-+]?[1-9]\d\d", cell) for cell in cells):
        raise UnbendError(
            f"{marked[0]!r} may have a decimal mark or a thousands separator. "
            "Save the numbers without thousands separators."
        )
