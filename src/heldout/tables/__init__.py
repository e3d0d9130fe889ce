"""The one table reader, for every format, and the writers of files that other tools open."""

from heldout.tables.columns import Column
from heldout.tables.judgments import read_qrels
from heldout.tables.options import TableFile
from heldout.tables.reading import Source, read_table
from heldout.tables.records import read_json
from heldout.tables.table import Table
from heldout.tables.writing import csv_text, write_csv

__all__ = [
    "Column",
    "Source",
    "Table",
    "TableFile",
    "csv_text",
    "read_json",
    "read_qrels",
    "read_table",
    "write_csv",
]
