"""How a text table is laid out: its separator, its decimal mark, and where its numbers begin."""

import re
from dataclasses import dataclass, replace

import numpy as np

from unbend.errors import UnbendError
from unbend.formats.text.exports import Export, export_of

_PLAIN = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
NUMBER = (
    rf"^(?:[-+]?(?:{_PLAIN}|(?i:nan|inf|infinity)) ?[fpnu\u03bcmkKMG]?(?:s|sec|V)?"
    rf"|{_PLAIN} */ *[-+]?{_PLAIN}\u00b0?|[-+]?{_PLAIN}[ij]"
    rf"|\(?[-+]?{_PLAIN} *\+?[-+] *(?:[ijIJ]\*? ?{_PLAIN}|{_PLAIN}\*?[ijIJ])\)?)$"
)
"""A cell such as `1.5e-9`, `1.5n`, `0.2 / -45`, `1 + j2` or `(1+2i)`, for Python and Polars."""
_NUMBER = re.compile(NUMBER)
UNIT = r"(?i)[(\[].*[)\]]|[mnpu\u03bc]?([svwa]|sec(onds?)?)|volts?|sequence|db\w*|deg|rad|\u00b0|-|"
GAP = "\x1f"  # Takes the place of white space between cells.
# A cell such as #N/A is a spreadsheet's failed number, and no comment.
_COMMENT = re.compile(r"(?m)(?:^|[ \t])\"?(?:#(?![^\sa-z,;|]{2,}(?:[,;|\s]|$))|%|//|!|```).*")
_SETTING = (
    r"(?i)[:=]|rate|freq|clock|sampl|points|length|count|size|delta|inc\b|interval|period|scale|"
    r"gain|level|power|offset|version|channel|temp|span|width|hz|^(fs|fc|sr|dt|n)($|[ _(\[])"
)
_FIGURES = "0123456789+-.,;eE \t"
_LOOKED_AT = 4096  # Characters of a line, which may hold a whole signal.
_HEADER_LINES = 256


@dataclass(frozen=True)
class Layout:
    """The form of a table."""

    separator: str  # A space stands for any run of white space.
    decimal: str
    start: int = 0  # Index of the first line of numbers.
    width: int = 0  # Cells in a row.
    numeric: tuple[int, ...] = ()  # The columns that hold numbers in a typical row.

    def tidied(self, text: str) -> bytes:
        """`text` with no comments or quotation marks, and one character between cells."""
        if any(sign in text for sign in "#%/!`"):
            text = _COMMENT.sub("", text)
        if '"' in text and text.count(mark := self.separator) > (self.width - 1) * text.count("\n"):
            quoted = rf'"(?<![^{mark}\s]")[^"\n{mark}]*[{mark}][^"\n]*"'
            text = re.sub(quoted, lambda cell: cell[0].replace(mark, "."), text)
        text = text.replace('"', "")
        if self.separator != " ":
            return text.encode()
        if any(sign in text for sign in "ij/"):
            text = re.sub(r" ([-+/]) +", r"\1", text)
        data = np.frombuffer(bytearray(text, "utf-8"), np.uint8)
        ends = (data[:-1] > ord(" ")) & ((data[1:] == ord(" ")) | (data[1:] == ord("\t")))
        data[1:] += ends * (ord(GAP) - data[1:])
        return data.tobytes()

    def cells(self, line: str) -> list[str]:
        row = self.tidied(line[:_LOOKED_AT]).decode().split(self.separator.replace(" ", GAP))
        return [cell.strip() for cell in row]

    def tabbed(self, line: str) -> str:
        """A line of the header, commented out or not, with tabs between its cells."""
        line = line[:_LOOKED_AT].lstrip("#%! ").removeprefix("//")
        return line if self.separator == " " else "\t".join(self.cells(line.replace("#", "")))

    def is_number(self, cell: str) -> bool:
        cell = re.sub(r",(?=\d)", ".", cell.replace(".", "?")) if self.decimal == "," else cell
        return len(cell) < 100 and bool(_NUMBER.match(cell))

    def numbers(self, row: list[str]) -> tuple[int, ...]:
        return tuple(k for k, cell in enumerate(row) if self.is_number(cell))


def find_layout(lines: list[str], title: str = "") -> tuple[Layout, Export]:
    """The layout under which most of the last `lines` is numbers. `title` helps tell the export."""
    sample = [line for line in lines[-_HEADER_LINES:] if line.strip(' \t,;|"')][-32:]
    marks = ",.;" + "".join(line[:_LOOKED_AT] for line in sample)

    def covered(layout: Layout) -> int:
        cells = (cell for line in sample[:: -1 - len(sample) // 16] for cell in layout.cells(line))
        return sum(len(cell) + 1 for cell in cells if layout.is_number(cell))

    forms = [Layout(s, d) for s in ",;\t| " for d in ".," if s != d and {s, d} <= {*marks}]
    has_commas = _has_decimal_commas(sample, lines[:_HEADER_LINES])
    layout = Layout(";", ",") if has_commas else max(forms, key=covered)
    rows = [row for row in map(layout.cells, sample) if layout.numbers(row)]
    worded = (line for line in lines[:_HEADER_LINES] if line[:99].strip(_FIGURES))
    header = "\n".join([*map(layout.tabbed, worded), title])
    export = export_of(header)
    if export.refuse and re.search(export.refuse[0], header, re.I | re.M):
        raise UnbendError(f"it is a {export.name} {export.refuse[1]}")
    if not rows:
        shown = f" A line reads {sample[-1][:60]!r}." if sample else ""
        raise UnbendError(f"it holds no rows of numbers.{shown} Save one plain number in a cell.")
    _refuse_thousands([cell for row in rows for cell in row if layout.is_number(cell)])
    # Two of the last three rows outvote a damaged one.
    shapes = [layout.numbers(row) for row in rows[-3:]]
    numeric = max(shapes, key=lambda shape: (shapes.count(shape) * len(shape), len(shape)))
    width = len(rows[-3:][shapes.index(numeric)])
    numeric = numeric[:1] if export.radix else numeric
    numeric = tuple(k for k in numeric if k in (3, 4)) if export.aside else numeric
    first = next(k for k, s in enumerate(lines) if {*layout.numbers(layout.cells(s))} >= {*numeric})
    layout = replace(layout, width=max(width, len(layout.cells(lines[first]))), numeric=numeric)
    return replace(layout, start=_start(lines, first, layout)), export


def _start(lines: list[str], start: int, layout: Layout) -> int:
    """Go up from the first whole row over damaged ones, so that they are refused, not skipped."""
    counted = [str(k) for k in range(layout.width)]
    if not start and layout.cells(lines[0]) == counted and layout.width > 1:
        below = [cell for line in lines[1:9] for cell in layout.cells(line) if cell]
        if below and all(layout.decimal in cell for cell in below):
            doubt = f"its first line, {lines[0]!r:.60}, may be a header or a sample"
            raise UnbendError(f"{doubt}. Name the columns, as in I,Q, or remove that line.")
    for index in reversed(range(start)):
        if not (cells := [cell for cell in layout.cells(lines[index]) if cell]):
            continue
        numbers, whole = layout.numbers(cells), len(cells) == len(layout.numeric)
        if len(numbers) == len(cells):  # All but the names that pandas gives columns.
            damaged = layout.cells(lines[index]) != ["", *counted[:-1]]
        elif numbers:  # A word beside a number is a setting if it reads so, or is one of several.
            before = layout.cells(lines[index - 1]) if index else []
            is_setting = re.search(_SETTING, cells[0]) or 0 not in (layout.numbers(before) or [0])
            damaged = whole and (0 in numbers or not is_setting)
        else:  # Columns do not share a name.
            alike = len(set(cells)) == 1 and (len(cells) > 1 or cells[0][0] == "#")
            damaged = whole and alike and not re.fullmatch(UNIT, cells[0])
        if not damaged:
            break
        start = index
    return start


def _has_decimal_commas(sample: list[str], head: list[str]) -> bool:
    """Tell `-0,25` as one number from `-3,25` as two."""
    rows = [line.strip() for line in sample if re.match(r"\s*[-+]?\d", line)]
    if not rows or not all(re.fullmatch(r"([-+]?\d+,\d[-+\deE]*(,|$))+", row) for row in rows):
        return False
    cells, commas = ",".join(rows).split(","), rows[-1].count(",")
    if any(re.match(r"\W*[A-Za-z][^,]*,\W*[A-Za-z]", line) for line in head):
        return False  # A header parts its names by commas.
    padded = any(re.match(r"-?0\d", cell) for cell in cells[::2])
    certain = not padded and ("-0" in cells[::2] or any(re.match(r"0\d", c) for c in cells[1::2]))
    if (certain and commas > 1) or (not certain and sum(c[:1] == "-" for c in cells[::2]) >= 10):
        doubt = f"the commas in {rows[-1]!r:.60} may be separators or decimal marks"
        raise UnbendError(f"{doubt}. Save it with decimal points, or name the columns in a header.")
    return certain


def _refuse_thousands(cells: list[str]) -> None:
    """Refuse `1,234` among `987` and `12,005`: it may be a count with a thousands separator."""
    marked = [cell for cell in cells if re.search("[.,]", cell)]
    grouped = all(re.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", cell) for cell in marked)
    if marked and grouped and any(re.fullmatch(r"[-+]?[1-9]\d\d", cell) for cell in cells):
        raise UnbendError(f"{marked[0]!r} may hold a thousands separator. Save it without those.")
