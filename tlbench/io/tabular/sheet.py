"""A table in memory: a header and Arrow columns, with the source line of each row."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tlbench.datasets.samples import as_text
from tlbench.io.number_parsing import STRING_DTYPE, has_decimal_comma, parse_numbers
from tlbench.utils.arrays import Array

_DECIMAL_COMMA_SEARCH_ROWS = 20
_COLUMN_BLOCK_SIZE = 32  # Transposing this many columns at a time stays within the CPU cache.


@dataclass
class Sheet:
    """The content of a CSV, TSV, xlsx or Parquet file."""

    path: Path
    header: list[str]
    columns: list[pa.ChunkedArray]
    """Strings, or numbers where the file stores numbers."""
    line_numbers: list[int]
    separator: str = ""
    """Empty unless the file is delimited text."""

    @property
    def row_count(self) -> int:
        return len(self.line_numbers)

    @cached_property
    def numeric_columns(self) -> list[Array | None]:
        """The values of each column, or None unless all its cells are finite numbers that Arrow can cast."""
        numeric_columns = []
        for index, column in enumerate(self.columns):
            if index in self._decimal_comma_columns:
                column = pc.replace_substring(column, ",", ".")
            numeric_columns.append(_cast_to_finite_floats(column))
        return numeric_columns

    @cached_property
    def _decimal_comma_columns(self) -> set[int]:
        """The indices of the columns whose first cells prove a decimal comma, which avoids testing every cell."""
        indices = set()
        for index, column in enumerate(self.columns):
            if column.type == pa.string():
                first_cells = filter(None, column[:_DECIMAL_COMMA_SEARCH_ROWS].to_pylist())
                if has_decimal_comma(first_cells, self.separator == ";"):
                    indices.add(index)
        return indices

    def format_location(self, row_index: int) -> str:
        return f"{self.path}, row {self.line_numbers[row_index]}"

    def format_cell_location(self, row_index: int, column_index: int) -> str:
        return f"{self.format_location(row_index)}, column '{self.header[column_index]}'"

    def get_strings(self, column_index: int) -> list[str]:
        """Return a column as strings, with "" for empty cells."""
        return [as_text(cell) or "" for cell in self.columns[column_index].to_pylist()]

    def select_rows(self, row_indices: Iterable[int]) -> "Sheet":
        row_indices = list(row_indices)
        arrow_indices = pa.array(row_indices, pa.int64())
        columns = [column.take(arrow_indices) for column in self.columns]
        return replace(self, columns=columns, line_numbers=[self.line_numbers[index] for index in row_indices])

    def parse_matrix(self, row_indices: Array, column_indices: Sequence[int]) -> Array:
        """Parse cells as finite floats, or raise an InputError that names the first invalid one.

        Parameters
        ----------
        row_indices : array of int, shape (n_rows,)
            In ascending order, without duplicates.
        column_indices : sequence of int, length n_columns

        Returns
        -------
        array of float, shape (n_rows, n_columns)
        """
        comma_columns = self._decimal_comma_columns.intersection(column_indices)
        may_mix_decimal_marks = bool(comma_columns) and any(map(self._has_decimal_points, column_indices))
        cast_columns: list[Array | None] = []
        for index in column_indices:
            if may_mix_decimal_marks and index in comma_columns:
                cast_columns.append(None)  # parse_numbers reports the conflict.
            else:
                cast_columns.append(self._cast_rows(row_indices, index))

        matrix = np.empty((len(row_indices), len(column_indices)))
        placeholder = np.zeros(len(row_indices))
        for start in range(0, len(cast_columns), _COLUMN_BLOCK_SIZE):
            block = slice(start, start + _COLUMN_BLOCK_SIZE)
            matrix[:, block] = np.array([placeholder if values is None else values for values in cast_columns[block]]).T

        uncast_positions = [position for position, values in enumerate(cast_columns) if values is None]
        if uncast_positions:
            uncast_indices = [column_indices[position] for position in uncast_positions]
            numeric_indices = [index for index in column_indices if self.numeric_columns[index] is not None]
            matrix[:, uncast_positions] = parse_numbers(
                np.array([self.get_strings(index) for index in uncast_indices], STRING_DTYPE).T[row_indices],
                lambda row, column: self.format_cell_location(row_indices[row], uncast_indices[column]),
                comma_is_decimal=self.separator == ";" or bool(comma_columns),
                file_has_decimal_points=any(map(self._has_decimal_points, numeric_indices)),
            )
        return matrix

    def parse_column(self, row_indices: Array, column_index: int) -> Array:
        """Parse one column as `parse_matrix` does, into an array of shape (n_rows,)."""
        return self.parse_matrix(row_indices, [column_index])[:, 0]

    def _cast_rows(self, row_indices: Array, column_index: int) -> Array | None:
        """Return the column's values in these rows, or None if they need `parse_numbers`."""
        values = self.numeric_columns[column_index]
        if values is not None:
            return values if len(row_indices) == len(values) else values[row_indices]
        column = self.columns[column_index]
        if column.type == pa.string():
            return None
        return _cast_to_finite_floats(column.take(row_indices))  # Its missing values may all be in other rows.

    def _has_decimal_points(self, column_index: int) -> bool:
        column = self.columns[column_index]
        if column.type != pa.string():
            return bool(self.separator)  # In a text file, only columns with decimal points are parsed as floats.
        return bool(pc.any(pc.match_substring(column, ".")).as_py())


def _cast_to_finite_floats(column: pa.ChunkedArray) -> Array | None:
    try:
        values = column.cast(pa.float64(), safe=False).to_numpy()
    except pa.ArrowInvalid:
        return None
    return values if np.isfinite(values).all() else None
