"""Reading and writing signal files. `reading` and `writing` pick the module for a format."""

from unbend.formats.reading import (
    list_signals,
    open_signal,
    read_capture,
    read_signal,
    source_files,
)
from unbend.formats.source import Source
from unbend.formats.text.table import read_table
from unbend.formats.waveform import Written
from unbend.formats.writing import target_files, write_blocks, write_signal

__all__ = [
    "Source",
    "Written",
    "list_signals",
    "open_signal",
    "read_capture",
    "read_signal",
    "read_table",
    "source_files",
    "target_files",
    "write_blocks",
    "write_signal",
]
