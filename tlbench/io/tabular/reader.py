"""Reading of CSV, TSV, xlsx and Parquet files, with detection of the separator, worksheet and header row."""

import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
from pandas.api.types import is_scalar

from tlbench.datasets.samples import as_text
from tlbench.exceptions import InputError, format_list
from tlbench.io.tabular.delimited import SEPARATORS, Record, iter_records, parse_columns
from tlbench.io.tabular.sheet import Sheet
from tlbench.io.text import DECOMPRESSORS, read_lines
from tlbench.utils import limits
from tlbench.utils.arrays import Array

_TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
_COMPRESSED_SUFFIXES = tuple(suffix + compression for suffix in _TEXT_SUFFIXES for compression in DECOMPRESSORS)
TABLE_SUFFIXES = (*_TEXT_SUFFIXES, ".xlsx", ".parquet", *_COMPRESSED_SUFFIXES)

_HEADER_SEARCH_ROWS = 50
_BYTES_PER_CELL = 32  # For the memory check.
_NUMERIC_CHARACTERS = "+-.,eE0123456789 \t;"


class HeaderNotFoundError(InputError):
    """No row near the top of a table contains an expected column name."""


class _WorksheetRow(NamedTuple):
    """One row of a worksheet, up to its last non-empty cell. It is the counterpart of `Record`."""

    line_number: int
    content: Sequence[Any]

    def get_cells(self) -> list[str]:
        return [as_text(value) or "" for value in self.content]


class _HeaderCandidate(NamedTuple):
    match_count: int
    matches_next_row_width: bool
    line_number: int

    @property
    def score(self) -> tuple[int, bool]:
        return self.match_count, self.matches_next_row_width


def read_sheet(path: Path, is_expected_name: Callable[[str], bool], expected_description: str) -> Sheet:
    """Read a table whose header may be preceded by other rows.

    Parameters
    ----------
    path : Path
    is_expected_name : callable
        The header is the row near the top with the most cells for which this returns True.
    expected_description : str
        Describes those cells in the message of `HeaderNotFoundError`, as in "a 'label' column".

    Returns
    -------
    Sheet
    """
    no_header_message = f"{path} has no header row with {expected_description}."
    if path.suffix.lower() == ".parquet":
        sheet = _read_parquet(path)
        if not any(map(is_expected_name, sheet.header)):
            raise HeaderNotFoundError(f"{no_header_message} Its columns are: {format_list(sheet.header, 8)}.")
    else:
        sheet = _read_below_header(path, is_expected_name, no_header_message)
    if not sheet.row_count:
        raise InputError(f"{path} has no rows below its header.")
    names = pd.Index([name.casefold() for name in sheet.header if name])
    if names.has_duplicates:
        raise InputError(f"{path} has two columns named '{names[names.duplicated()][0]}'.")
    return sheet


def read_headerless_sheet(path: Path) -> Sheet:
    """Read every row as data, with empty column names, using the separator that maximises the shortest row."""
    if path.suffix.lower() == ".parquet":
        return _read_parquet(path)
    candidates = (list(iter_rows()) for iter_rows in _build_row_readers(path).values())
    rows = max(candidates, key=lambda rows: min(_count_cells(rows), default=0))
    column_count = max(_count_cells(rows), default=0)
    return _build_sheet(path, [""] * column_count, rows)


def _count_cells(rows: Iterable[Any]) -> list[int]:
    return [len(row.get_cells()) for row in rows]


def _read_below_header(path: Path, is_expected_name: Callable[[str], bool], no_header_message: str) -> Sheet:
    row_readers = _build_row_readers(path)
    candidates = {}
    for key, iter_rows in row_readers.items():
        candidate = _find_header(iter_rows(), is_expected_name)
        if candidate.match_count:
            candidates[key] = candidate
    if not candidates:
        raise HeaderNotFoundError(f"{no_header_message} {_describe_first_row(row_readers.values())}.")
    if path.suffix.lower() == ".xlsx" and len(candidates) > 1:
        raise InputError(
            f"{path} has samples on several sheets ({format_list(candidates)}). Save the one to read as its own file."
        )
    best_key = max(candidates, key=lambda key: candidates[key].score)
    header_line_number = candidates[best_key].line_number
    header_row, *rows = (row for row in row_readers[best_key]() if row.line_number >= header_line_number)
    header = [name.strip() for name in header_row.get_cells()]
    rows = [row for row in rows if row.content != header_row.content]  # Concatenated files repeat their header.
    if _has_row_names(rows, len(header)):
        header = ["", *header]
    return _build_sheet(path, header, rows)


def _describe_first_row(row_readers: Iterable[Callable[[], Iterable[Any]]]) -> str:
    for iter_rows in row_readers:
        for row in iter_rows():
            return f"Its first row is: {format_list(row.get_cells(), 8)[:200]}"
    return "It is empty"


def _build_row_readers(path: Path) -> dict[str, Callable[[], Iterable[Any]]]:
    """Return a function that iterates over the rows for each worksheet, or for each possible separator."""
    if path.suffix.lower() != ".xlsx":
        lines = read_lines(path)
        return {separator: partial(iter_records, lines, separator) for separator in SEPARATORS}
    try:
        worksheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False)
    except (OSError, ValueError, KeyError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is not a readable .xlsx file: {error}") from error
    return {name: partial(_iter_worksheet_rows, worksheet.to_numpy()) for name, worksheet in worksheets.items()}


def _iter_worksheet_rows(cells: Array) -> Iterator[_WorksheetRow]:
    """Yield the rows, without empty rows, comments and trailing empty cells."""
    for line_number, values in enumerate(cells.tolist(), 1):
        while values and not as_text(values[-1]):
            values.pop()
        is_comment = len(values) == 1 and str(values[0]).startswith("# ")
        if values and not is_comment:
            yield _WorksheetRow(line_number, values)


def _read_parquet(path: Path) -> Sheet:
    try:
        frame = pd.read_parquet(path)
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"{path} is not a readable .parquet file: {error}") from error
    if all(frame.index.names):
        frame = frame.reset_index()
    columns = []
    for _, column in frame.items():
        if column.dtype.kind in "fiu":
            columns.append(pa.chunked_array([pa.array(column)]))
        else:
            columns.append(_build_column(column.tolist()))
    header = [str(name).strip() for name in frame.columns]
    return Sheet(path, header, columns, line_numbers=list(range(2, len(frame) + 2)))


def _build_column(values: Sequence[Any]) -> pa.ChunkedArray:
    """Return a float column if all non-empty `values` are numbers, and a string column otherwise."""
    strings = [as_text(value) if is_scalar(value) else str(value) for value in values]
    if all(type(value) in (int, float) for value, string in zip(values, strings) if string):
        numbers = [float(value) if string else None for value, string in zip(values, strings)]
        return pa.chunked_array([numbers], pa.float64())
    return pa.chunked_array([strings], pa.string())


def _find_header(rows: Iterable[Any], is_expected_name: Callable[[str], bool]) -> _HeaderCandidate:
    """Find the row with the most expected names. Ties go to the first row that is as wide as the next one."""
    first_rows = list(islice(rows, _HEADER_SEARCH_ROWS))
    row_cells = [row.get_cells() for row in first_rows]
    candidates = []
    for index, cells in enumerate(row_cells):
        names = {cell.strip() for cell in cells if cell.strip(_NUMERIC_CHARACTERS)}
        is_last = index == len(row_cells) - 1
        candidates.append(
            _HeaderCandidate(
                match_count=sum(map(is_expected_name, names)),
                matches_next_row_width=is_last or len(row_cells[index + 1]) == len(cells),
                line_number=first_rows[index].line_number,
            )
        )
    return max(candidates, key=lambda candidate: candidate.score, default=_HeaderCandidate(0, False, 0))


def _has_row_names(rows: Sequence[Any], header_length: int) -> bool:
    """Detect R's row names: a first column of unique numbers or quoted strings that has no header cell."""
    if not rows or not all(isinstance(row, Record) and row.cell_count == header_length + 1 for row in rows):
        return False
    names = {row.content.partition(row.separator)[0] for row in rows}
    return len(names) == len(rows) and all(name.isdecimal() or name.startswith('"') for name in names)


def _pad_cells(cells: Sequence[Any], length: int) -> list[Any]:
    return list(cells) + [""] * (length - len(cells))


def _build_sheet(path: Path, header: list[str], rows: Sequence[Any]) -> Sheet:
    if not rows:
        raise InputError(f"{path} has no rows below its header.")
    limits.check_matrix(path.name, len(rows), len(header), _BYTES_PER_CELL)
    line_numbers = [row.line_number for row in rows]
    if isinstance(rows[0], Record):
        return Sheet(path, header, parse_columns(path, rows, len(header)), line_numbers, rows[0].separator)
    header = _pad_cells(header, max(len(row.content) for row in rows))
    padded_rows = [_pad_cells(row.content, len(header)) for row in rows]
    return Sheet(path, header, [_build_column(values) for values in zip(*padded_rows)], line_numbers)
