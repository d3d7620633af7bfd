"""Delimited text: splitting lines into records for a given separator, and parsing their columns with pyarrow."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.csv

from tlbench.exceptions import InputError

SEPARATORS = "\t;,| "  # The space stands for any run of whitespace.

_BLOCK_BYTES = 1 << 26  # Each block allocates an array for every column, so wide tables need large blocks.
_WIDE_COLUMN_COUNT = 500
_MAX_LINE_BREAKS = 100  # In one record.
_DECIMAL_NUMBER = re.compile(r"-?\d+\.\d{3,}(e[+-]?\d+)?")
_WHITESPACE_DELIMITED_CELL = re.compile(r'(?:"[^"]*")+|\S+')


class Record(NamedTuple):
    """One row of a delimited text file."""

    line_number: int
    content: str
    separator: str
    cell_count: int
    """The number of cells up to the last non-empty one, or 0 if a quote is not closed."""

    def get_cells(self) -> list[str]:
        if '"' not in self.content or not self.cell_count:
            return self.content.split(self.separator)
        try:
            return next(csv.reader([self.content], delimiter=self.separator))
        except csv.Error:  # A cell exceeds the field size limit when the separator is the wrong one.
            return [self.content]


def iter_records(lines: Sequence[str], separator: str) -> Iterator[Record]:
    """Yield the records, without empty rows, comments and trailing empty cells. A quoted cell may span lines."""
    is_whitespace_delimited = separator == " "
    if is_whitespace_delimited:
        separator = "\t"
    # Group 1 is the closing quote, and is empty if the cell is not closed.
    quoted_cell = re.compile(rf'"(?<![^{separator}]")(?:[^"]|"")*+("?)')
    numbered_lines = enumerate(lines, 1)
    for line_number, text in numbered_lines:
        if text.startswith("# ") and (is_whitespace_delimited or separator not in text.rstrip(separator)):
            continue
        if is_whitespace_delimited:
            cells = _WHITESPACE_DELIMITED_CELL.findall(text) if '"' in text else text.split()
            text = separator.join(cells)
        quoted_separator_count = 0
        is_closed = True
        if '"' in text:
            text = text.replace(f'{separator} "', f'{separator}"')
            text, is_closed = _join_continuation_lines(text, numbered_lines, quoted_cell)
            quoted_cells = [match[0] for match in quoted_cell.finditer(text)]
            quoted_separator_count = sum(cell.count(separator) for cell in quoted_cells)
            # A multi-line cell with as many separators as its record contains entire rows: a quote is missing.
            row_separator_count = max(text.count(separator) - quoted_separator_count, 1)
            if any("\n" in cell and cell.count(separator) >= row_separator_count for cell in quoted_cells):
                is_closed = False
        text = _strip_trailing_empty_cells(text, separator)
        if text:
            cell_count = text.count(separator) - quoted_separator_count + 1 if is_closed else 0
            yield Record(line_number, text, separator, cell_count)


def _join_continuation_lines(
    text: str, numbered_lines: Iterator[tuple[int, str]], quoted_cell: re.Pattern[str]
) -> tuple[str, bool]:
    """Append lines to `text` until its quoted cells are closed. Return the text, and whether they are."""
    while not all(quoted_cell.findall(text)):
        next_line = next(numbered_lines, None)
        if next_line is None:
            return text, False
        text += "\n" + next_line[1]
        if text.count("\n") > _MAX_LINE_BREAKS:
            return text, False
    return text, True


def _strip_trailing_empty_cells(text: str, separator: str) -> str:
    padding = f"{separator} \t\xa0"
    text = text.rstrip(padding)
    while text.endswith(f'{separator}""'):
        text = text.removesuffix('""').rstrip(padding)
    return "" if text == '""' else text


def parse_columns(path: Path, records: Sequence[Record], column_count: int) -> list[pa.ChunkedArray]:
    """Parse the records below the header as string columns, so that an id such as `007` keeps its zeros."""
    content = bytearray()
    for record in records:
        if not record.cell_count:
            raise InputError(f"{path}, row {record.line_number} has a quote that is not closed.")
        if record.cell_count > column_count:
            raise InputError(
                f"{path}, row {record.line_number} has more cells than the header's {column_count}. "
                "Check its separators and quotes."
            )
        padding = record.separator * (column_count - record.cell_count)
        content += record.content.replace("\n", " ").encode()
        content += f"{padding}\n".encode()
    separator = records[0].separator
    if column_count > _WIDE_COLUMN_COUNT:
        # Parsing decimal columns directly as floats avoids a string copy. If any fails, all are read as strings.
        types = [pa.string()] * column_count
        for index, cell in enumerate(records[0].get_cells()[:column_count]):
            if _DECIMAL_NUMBER.fullmatch(cell):
                types[index] = pa.float64()
        with suppress(pa.ArrowInvalid):
            return _parse_csv(content, separator, types)
    try:
        return _parse_csv(content, separator, [pa.string()] * column_count)
    except pa.ArrowInvalid as error:
        raise InputError(f"{path} is not a readable table: {str(error)[:200]}") from error


def _parse_csv(content: bytearray, separator: str, types: Sequence[pa.DataType]) -> list[pa.ChunkedArray]:
    names = [str(index) for index in range(len(types))]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(pa.py_buffer(content)),
        pyarrow.csv.ReadOptions(column_names=names, block_size=_BLOCK_BYTES),
        pyarrow.csv.ParseOptions(delimiter=separator),
        pyarrow.csv.ConvertOptions(column_types=dict(zip(names, types)), null_values=[], check_utf8=False),
    )
    return table.columns
