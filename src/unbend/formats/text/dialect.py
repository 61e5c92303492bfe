"""How a text table is laid out: its separator, its decimal mark, and where its numbers begin."""

import cmath
import csv
import math
import re
import unicodedata
from dataclasses import dataclass, replace
from itertools import islice

from unbend.errors import UnbendError

_DIGITS = r"(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?"
_REAL = re.compile(rf"[-+]?(?:{_DIGITS}|nan|inf|infinity)")
_COMPLEX = re.compile(rf"(?:[-+]?{_DIGITS}(?=[-+]))?[-+]?(?:{_DIGITS})?j(?<!^j)")
_ERROR = r"#[\u00a1\u00bf]?[^\s,;|#!?]{2,12}[!?]|#n/?[avd]\b|#\u043d/\u0434|err:\d+"
_MISSING = re.compile(rf"n/?a|null|none|{_ERROR}")
_COMMENT = re.compile(
    rf"(?i)(?!(?:{_ERROR}|#+)[,;\t|]+[-+#.\d]|(?:{_ERROR})(?:\s+[-+#.\d]|$))#|%|//|!|```"
)
_FAULT = re.compile(r"(?i)#+|err(or)?|over(flow|load|range)?|ov(l|ld|f)|invalid|missing|\?+")
_SETTING = re.compile(
    r"(?i)[:=]|rate|freq|clock|sampl|points|length|count|size|delta|inc\b|interval|period|scale|"
    r"gain|level|power|offset|version|channel|temp|span|width|hz|^(fs|fc|sr|dt|n)(\b|_)"
)
_LABEL = re.compile(r"^[^-+.,\d]|^\d+[-/.:]\d+[-/.:]\d|^[-\d.]+ ?[^-+.,;|\d\seEij]+$|^[-?]+$")
_SAMPLED_LINES = 32
_SAMPLED_CELLS = 256
_NOTED_LINES = 512


@dataclass(frozen=True)
class Layout:
    """The form of a table's rows.

    Args:
        separator: Between cells. A space stands for any run of white space.
        width: Cells in a row.
        start: Index of the first line of numbers.
        labels: Indices of the columns that hold words or dates. They read as empty.
    """

    separator: str
    decimal: str
    width: int = 0
    start: int = 0
    labels: tuple[int, ...] = ()
    is_complex: bool = False

    @property
    def filled(self) -> int:
        """Cells in a row up to its last number."""
        return 1 + max((k for k in range(self.width) if k not in self.labels), default=0)

    def cells(self, line: str, most: int = -1) -> list[str]:
        """The cells of a line, or the first `most` of them."""
        if self.separator == " ":
            if "i" in line or "j" in line:  # MATLAB displays 1 + 2i.
                line = re.sub(r"(?<=[\d.]) ([-+]) +(?=[\d.,]+(?:[eE][-+]?\d+)?[ij])", r"\1", line)
            cells = line.replace('"', "").split(None, most)
        elif '"' in line and len(line) < csv.field_size_limit():
            cells = next(csv.reader([line], delimiter=self.separator, skipinitialspace=True))
        else:
            cells = line.split(self.separator, most)
        cells = cells if most < 0 else cells[:most]
        return ["" if k in self.labels else cell.strip() for k, cell in enumerate(cells)]

    def number(self, cell: str) -> float | complex | None:
        """The value of a cell, or None if it is text."""
        if len(cell) > 100:
            return None
        text = unicodedata.normalize("NFKC", cell) if re.search("[\uff0b-\uff45]", cell) else cell
        text = text.lower().replace("\u2212", "-")
        if self.decimal == ",":
            text = text.replace(".", "?").replace(",", ".")
        if _REAL.fullmatch(text):
            return float(text)
        if _MISSING.fullmatch(text):
            return math.nan
        if "i" not in text and "j" not in text:
            return None
        text = re.sub(r" *([-+]) *", r"\1", text.removeprefix("(").removesuffix(")"))
        text = text.replace("+-", "-").replace("*", "").replace("i", "j")
        return complex(text) if _COMPLEX.fullmatch(text) else None

    def is_numeric(self, cells: list[str]) -> bool:
        """Whether the cells hold a number, and no text."""
        return any(cells) and all(self.number(cell) is not None for cell in cells if cell)


def is_blank(line: str) -> bool:
    """Whether a line is empty, separators alone or a comment."""
    text = line.strip(' \t,;|"\x1a\ufeff\u00a0')
    return not text or bool(_COMMENT.match(text))


def find_layout(lines: list[str]) -> Layout:
    """The layout under which most of the last of `lines` are equally long rows of numbers."""
    sample = list(islice((line for line in reversed(lines) if not is_blank(line)), _SAMPLED_LINES))
    joined = ",. " + "".join(sample)
    plain = [Layout(s, d) for s in ",;\t| " for d in ".," if s in joined and d in joined[1:]]
    layout, rows = _best(plain, sample)
    if len(rows) < len(sample) or any("" in layout.cells(s, _SAMPLED_CELLS) for s in sample[:1]):
        # Notes in a few rows may lie anywhere, so the first lines are looked at as well.
        seen = sample + [line for line in lines[:_NOTED_LINES] if not is_blank(line)]
        labelled = _best([_with_labels(layout, sample, seen) for layout in plain], sample)
        # Text in a header can pass for a column of it, so another form must do far better.
        same = replace(labelled[0], labels=()) == layout
        if _numbers(labelled[1]) >= (1 if same else 2) * _numbers(rows):
            layout, rows = labelled
    if not rows:
        shown = f" A line reads {sample[0][:60]!r}." if sample else ""
        raise UnbendError(f"it holds no rows of numbers.{shown} Save one plain number in a cell.")
    layout = replace(layout, width=len(layout.cells(rows[0][0])))
    layout = replace(layout, start=_first_row(lines, layout, max(len(row) for _, row in rows)))
    cells = [cell for _, row in rows for cell in row]
    _refuse_thousands(cells, layout)
    _refuse_numbered_header(lines, layout)
    if _has_decimal_commas(layout, [line for line, _ in rows], lines[: layout.start]):
        layout = Layout(";", ",", 1)
        layout = replace(layout, start=_first_row(lines, layout, 1))
    return replace(layout, is_complex=any(cell.rstrip(")")[-1] in "ijIJ" for cell in cells))


_Rows = list[tuple[str, list[str]]]


def _best(candidates: list[Layout], sample: list[str]) -> tuple[Layout, _Rows]:
    """The first of the layouts that fit most lines, with those lines and their numbers."""
    best: tuple[Layout, _Rows] = (candidates[0], [])
    for layout in candidates:
        by_width: dict[int, _Rows] = {}
        for line in sample:
            if layout.is_numeric(cells := layout.cells(line, _SAMPLED_CELLS)):
                by_width.setdefault(len(cells), []).append((line, [c for c in cells if c]))
        widest_first = (by_width[width] for width in sorted(by_width, reverse=True))
        if len(rows := max(widest_first, key=len, default=[])) > len(best[1]):
            best = layout, rows
        if len(rows) == len(sample):
            break
    return best


def _numbers(rows: _Rows) -> int:
    return sum(len(cells) for _, cells in rows)


def _with_labels(layout: Layout, sample: list[str], seen: list[str]) -> Layout:
    """The layout with those columns marked that hold text beside numbers, and never a number."""
    last = [layout.cells(line, _SAMPLED_CELLS) for line in sample]
    numeric = {k for row in last for k, cell in enumerate(row) if _is_finite(layout, cell)}
    if not numeric or len(numeric) > 32:
        return layout
    rows = (layout.cells(line, 64) for line in seen)
    full = [r for r in rows if all(k < len(r) and _is_finite(layout, r[k]) for k in numeric)]
    # Text that is mostly digits is a damaged number, or numbers under another separator.
    labels = {
        k
        for row in full
        for k, cell in enumerate(row)
        if cell and layout.number(cell) is None and _LABEL.search(cell)
    }
    return replace(layout, labels=tuple(labels - numeric)) if len(full) > 1 else layout


def _is_finite(layout: Layout, cell: str) -> bool:
    return (value := layout.number(cell)) is not None and cmath.isfinite(value)


def _first_row(lines: list[str], layout: Layout, filled: int) -> int:
    """Where the numbers begin. Damaged rows count, so that they are refused and not skipped."""
    start, after_header, settings = None, False, 0
    for index, line in enumerate(lines):
        if is_blank(line):
            continue
        cells = [cell for cell in layout.cells(line, _SAMPLED_CELLS) if cell]
        numbers = [layout.number(cell) is not None for cell in cells]
        if line[0] == layout.separator != " " and cells[1:] and cells == _counted(len(cells)):
            continue  # The names that pandas gives columns, after its index.
        if all(numbers) and len(cells) >= filled:
            return index if start is None else start
        is_setting = not after_header and re.match(r"[^\W\d][^.]*$", "".join(cells[:1]))
        # One word beside numbers is a setting only if it reads like one, or is one of several.
        settings = settings + 1 if is_setting and any(numbers) else 0
        if settings == 1 and len(cells) == filled and not _SETTING.search(cells[0]):
            is_setting = None
        if _is_damaged(line, cells, layout):
            start = index if start is None else start
        elif not any(numbers) or is_setting or (len(cells) != filled and not all(numbers)):
            start, after_header = None, len(cells) == filled and not any(numbers)
        elif start is None:
            start = index
    return start or 0


def _is_damaged(line: str, cells: list[str], layout: Layout) -> bool:
    """Whether a line stands for a row of numbers, though it holds none that can be read."""
    if cells and all(map(_FAULT.fullmatch, cells)) and cells[0].lower() != "error":
        return True
    plain = unicodedata.normalize("NFKC", line[:10_000])
    return not line.isascii() and layout.is_numeric(layout.cells(plain, _SAMPLED_CELLS))


def _counted(count: int) -> list[str]:
    return [str(number) for number in range(count)]


def _has_decimal_commas(layout: Layout, rows: list[str], above: list[str]) -> bool:
    """Tell `-0,25` as one number from `-3,25` as two."""
    if layout.separator != "," or layout.width % 2 or layout.width > _SAMPLED_CELLS:
        return False
    if not all(re.fullmatch(r"[-+]?\d+,\d[-+\d,eE]*", row.strip()) for row in rows):
        return False
    cells = ",".join(row.strip() for row in rows).split(",")
    wholes, fractions = cells[::2], cells[1::2]
    header = next((line for line in reversed(above) if line.strip()), "")
    if not all(cell[:1].isdigit() for cell in fractions) or header.count(",") == layout.width - 1:
        return False
    padded = any(re.match(r"-?0\d", cell) for cell in wholes)
    certain = not padded and ("-0" in wholes or any(re.match(r"0\d", cell) for cell in fractions))
    if certain and layout.width == 2:
        return True
    if certain or sum(cell.startswith("-") for cell in wholes) >= 10:
        raise UnbendError(
            f"the commas in {rows[0]!r:.60} may be separators or decimal marks. "
            "Save it with decimal points, or name the columns in a header."
        )
    return False


def _refuse_thousands(cells: list[str], layout: Layout) -> None:
    """Refuse `1,234` among `987` and `12,005`: it may be a count with a thousands separator."""
    marked = [cell for cell in cells if layout.decimal in cell]
    grouped = all(re.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", cell) for cell in marked)
    if marked and grouped and any(re.fullmatch(r"[-+]?[1-9]\d\d", cell) for cell in cells):
        raise UnbendError(
            f"{marked[0]!r} may have a decimal mark or a thousands separator. "
            "Save the numbers without thousands separators."
        )


def _refuse_numbered_header(lines: list[str], layout: Layout) -> None:
    """pandas names columns 0, 1, ..., which looks like a sample."""
    if layout.start or not 1 < layout.width <= _SAMPLED_CELLS:
        return
    rest = [cell for line in lines[1:9] for cell in layout.cells(line) if cell]
    numbered = layout.cells(lines[0]) == _counted(layout.width)
    if numbered and rest and all(layout.decimal in cell for cell in rest):
        raise UnbendError(
            f"its first line, {lines[0]!r:.60}, may be a header or a sample. "
            "Name the columns, as in I,Q, or remove that line."
        )
