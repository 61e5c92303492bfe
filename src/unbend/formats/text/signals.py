"""Signals in text columns, the CSV exports of Rohde & Schwarz and Keysight among them."""

import re
from pathlib import Path

import numpy as np

from unbend.errors import UnbendError
from unbend.formats.arrays import MAX_COLUMNS
from unbend.formats.columns import by_position, in_order, signals_of
from unbend.formats.limits import require_at_most
from unbend.formats.rates import with_rates
from unbend.formats.rohde import channels as rohde
from unbend.formats.source import Source, in_memory
from unbend.formats.text.rows import MAX_ROW_VECTORS
from unbend.formats.text.table import load_table
from unbend.formats.waveform import Waveform, Written
from unbend.signals import Samples

SUFFIXES = (".csv", ".tsv", ".txt")
_SETTING = re.compile(
    r"([A-Za-z][\w \[\]()/]{0,40}?)[\s\"]*[:=,;\t ][\s\":=]*"
    r"(\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?)(?![\d.,]*\d)[\s\",;]*((?i:[kmg]?(?:hz|sps|sa?/s)|[mun]?s)\b)?"
)


def read(path: Path) -> list[Source]:
    table = load_table(path)
    values, names = table.values, table.names
    if len(values) <= MAX_ROW_VECTORS and values.shape[1] > 8 and names is None:
        values = values.T  # Row vectors, as MATLAB saves them.
    require_at_most(values.shape[1], MAX_COLUMNS, "columns")
    labels = names or [str(number) for number in range(1, values.shape[1] + 1)]
    columns = [_column(name, column) for name, column in zip(labels, values.T, strict=True)]
    signals = signals_of(columns, table=True) if names else by_position(columns, "")
    if not names and len(signals) == 2:
        signals = in_order(signals)
    settings = _settings(table.preamble)
    if any("DataImportExport_" in line for line in table.preamble):
        fields = ([*re.split("[;,\t|]", line), ""] for line in table.preamble)
        texts = {key.strip(' "'): value.strip(' "') for key, value, *_ in fields}
        signals = rohde.described(signals, texts, settings)
    return with_rates(signals, settings)


def _settings(lines: list[str]) -> dict[str, float]:
    """The numbers that lines such as `Sample rate: 983.04 MHz` state, by name and unit."""
    return {
        f"{name} {unit}".strip(): float(value.replace(",", "."))
        for line in lines
        for name, value, unit in _SETTING.findall(line[:500])
    }


def _column(name: str, values: Samples) -> Source:
    """A column up to its last number: the signals of one table may differ in length."""
    if (empty := np.isnan(values)).any():
        values = values[: len(values) - empty[::-1].argmin()]
        if empty[: len(values)].any():
            raise UnbendError(
                f"column {name} has an empty cell (NaN) in row {empty.argmax() + 1} of the "
                "numbers. Fill it in, or cut that stretch out."
            )
    is_real = values.dtype.kind == "c" and not values.imag.any()
    return in_memory(name, values.real if is_real else values)


def write(path: Path, waveform: Waveform) -> Written:
    import polars

    separator = "," if path.suffix.lower() == ".csv" else "\t"
    with path.open("wb") as file:
        for index, block in enumerate(waveform):
            parts = (
                {"I": block.real, "Q": block.imag} if block.dtype.kind == "c" else {"value": block}
            )
            polars.DataFrame(parts).write_csv(file, include_header=index == 0, separator=separator)
    return Written(path, waveform.rate_note())
