"""Signals in text columns."""

import re
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars

from unbend.errors import UnbendError
from unbend.formats.columns import signals_of
from unbend.formats.limits import MAX_ENTRIES, require_at_most
from unbend.formats.rates import with_rates
from unbend.formats.rohde import analysers as rohde
from unbend.formats.source import Source, grouped
from unbend.formats.text.cells import pieces
from unbend.formats.text.table import load_table
from unbend.formats.writing import Waveform, Written
from unbend.signals import Samples

_SETTING = re.compile(
    r"([A-Za-z][\w \[\]()/]{0,40}?)[\s\"]*[:=,;\t ][\s\":=]*\+?(\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?)"
    r"(?![\d.,]*\d)[\s\",;]*((?i:[kmg]?(?:hz|sps|sa?/s)|[munp\u03bc]?s)\b)?"
)


def read(path: Path) -> list[Source]:
    # An R&S scope saves NAME.Wfm.csv, and its header in NAME.csv.
    described = path.with_name(re.sub(r"(?i)\.wfm(?=\.csv$)", "", path.name))
    has_header = described != path and described.is_file()
    table = load_table(path, next(pieces(described), "") + "\n" if has_header else "")
    columns, export = table.columns, table.export
    settings = {
        f"{name} {unit}".strip().replace("\u03bc", "u"): float(value.replace(",", "."))
        for line in table.header.split("\n")
        for name, value, unit in _SETTING.findall(line[:500])
    }
    if not table.names and (lone := _lone_number(columns)):
        columns = [column[1:] for column in columns]
        settings |= {} if lone == len(columns[0]) else {"fs": lone}
    if export.padded and len(whole := np.flatnonzero(~np.isnan(sum(columns)))):
        columns = [column[whole[0] : whole[-1] + 1] for column in columns]
    names = table.names or [str(number) for number in range(1, len(columns) + 1)]
    channels = re.findall(export.channel, table.header) if export.columns == "channels" else None
    require_at_most(len(table.records), MAX_ENTRIES, "records")
    records = {}
    for number, (start, stop) in enumerate(pairwise([0, *sorted(table.records), None]), 1):
        title = table.records.get(start or 0, "").split()  # It may be a header of its own.
        own = title[:1] == names[:1] and len(title) == len(names)
        named = zip(title if own else names, columns, strict=True)
        kept = [_column(n, c[start:stop]) for n, c in named if not re.fullmatch(export.ignore, n)]
        records[str(number)] = with_rates(signals_of(kept, "", channels), settings)
    signals = grouped(records) if table.records else records["1"]
    if "DataImportExport_" in table.header:
        texts = dict(re.findall(r"(?m)^(\w+)[\t;,]([^\t;,\n]*)", table.header))
        signals = with_rates(rohde.described(signals, texts, settings), settings)
    return signals


def _lone_number(columns: list[Samples]) -> float | None:
    """A number alone on the first line that counts the rows, or that as a rate dwarfs them."""
    first, *beside = (column[0] for column in columns)
    if not (np.isnan(beside).all() and first.real >= 100 and len(columns[0]) > 1):
        return None
    peak = np.abs(np.nan_to_num(columns[0][1:])).max()
    stands_out = first.real / (10 if beside else 100) > max(100, peak)
    return float(first.real) if stands_out or (beside and first == len(columns[0]) - 1) else None


def _column(name: str, values: Samples) -> Source:
    """A column up to its last number: the signals of one table may differ in length."""
    if (empty := np.isnan(values)).any():
        values = values[: 0 if empty.all() else len(values) - empty[::-1].argmin()]
        if empty[: len(values)].any():
            where = f"{name} has an empty cell (NaN) in row {empty.argmax() + 1} of the numbers"
            raise UnbendError(f"column {where}. Fill it in, or cut that stretch out.")
    return Source(name, len(values), values.dtype.kind == "c", lambda a, b: values[a:b])


def write(path: Path, waveform: Waveform) -> Written:
    separator = "," if path.suffix.lower() == ".csv" else "\t"
    with path.open("wb") as file:
        for index, x in enumerate(waveform):
            parts = {"I": x.real, "Q": x.imag} if x.dtype.kind == "c" else {"value": x}
            polars.DataFrame(parts).write_csv(file, include_header=index == 0, separator=separator)
    return Written(path, waveform.rate_note())
