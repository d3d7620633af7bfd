"""Numbers written with either decimal mark, with thousands separators, or with the Unicode minus sign."""

import re
from collections.abc import Callable, Iterable

import numpy as np

from tlbench.datasets.samples import is_number_text
from tlbench.exceptions import InputError
from tlbench.utils.arrays import Array

STRING_DTYPE = np.dtypes.StringDType()

_UNICODE_MINUS = "−"
_AMBIGUOUS_COMMA = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")  # "1,500" is either 1.5 or 1500.
# Pattern of a number with grouped digits → the thousands separators that it allows.
_DIGIT_GROUPINGS = {
    re.compile(rf"[+-]?[1-9]\d{{0,2}}([{separators}]\d{{3}})+([{decimal_marks}]\d*)?"): separators
    for separators, decimal_marks in ((",", "."), (".", ","), (" \xa0\u202f'’", ".,"))
}


def is_numeric(cell: str) -> bool:
    """Return whether `cell` is a finite number in any supported notation."""
    cell = cell.replace(_UNICODE_MINUS, "-")
    return is_number_text(cell) or any(pattern.fullmatch(cell) for pattern in _DIGIT_GROUPINGS)


def has_decimal_comma(cells: Iterable[str], comma_is_decimal: bool) -> bool:
    """Return whether any number in `cells` has a comma that cannot be a thousands separator."""
    for cell in cells:
        if "," in cell and is_number_text(cell) and (comma_is_decimal or not _AMBIGUOUS_COMMA.fullmatch(cell)):
            return True
    return False


def _normalize_notation(cells: Array) -> Array:
    """Replace Unicode minus signs, and strip thousands separators from each column where they are unambiguous."""
    cells = np.strings.replace(cells, _UNICODE_MINUS, "-")
    for column in cells.T:
        unparsed_cells = [cell for cell in column.tolist() if not is_number_text(cell)]
        for pattern, separators in _DIGIT_GROUPINGS.items():
            if any(map(pattern.fullmatch, unparsed_cells)):
                deletions = str.maketrans("", "", separators)
                column[:] = [cell.translate(deletions) if pattern.fullmatch(cell) else cell for cell in column.tolist()]
    return cells


def parse_numbers(
    cells: Array,
    format_location: Callable[[int, int], str],
    *,
    comma_is_decimal: bool = False,
    file_has_decimal_points: bool = False,
) -> Array:
    """Parse a matrix of strings that use either decimal points or decimal commas.

    Parameters
    ----------
    cells : array of STRING_DTYPE, shape (n_rows, n_columns)
    format_location : callable
        Maps a row index and a column index to the cell's location in error messages.
    comma_is_decimal : bool
        Whether the file is known to use decimal commas, so that "1,500" is 1.5.
    file_has_decimal_points : bool
        Whether numbers outside `cells` use decimal points, which makes any comma an error.

    Returns
    -------
    array of float, shape (n_rows, n_columns)
        All values are finite.
    """
    cells = _normalize_notation(cells)

    def make_cell_error(error_mask: Array, problem: str) -> InputError:
        row, column = np.argwhere(error_mask)[0]
        return InputError(f"{format_location(row, column)}: '{cells[row, column]}' {problem}")

    point_cells = cells
    comma_mask = np.strings.find(cells, ",") >= 0
    if comma_mask.any():
        if file_has_decimal_points or (np.strings.find(cells, ".") >= 0).any():
            raise make_cell_error(
                comma_mask, "has a comma, but the numbers also use points. Use one decimal mark, and no digit grouping."
            )
        if not comma_is_decimal and all(map(_AMBIGUOUS_COMMA.fullmatch, cells[comma_mask])):
            raise make_cell_error(
                comma_mask, "may have a decimal comma or a thousands separator. Save the numbers with decimal points."
            )
        point_cells = np.strings.replace(cells, ",", ".")
    try:
        numbers = point_cells.astype(float)
        # The conversion accepts Python's underscores, as in "1_000".
        invalid_mask = ~np.isfinite(numbers) | (np.strings.find(point_cells, "_") >= 0)
    except ValueError:
        invalid_mask = ~np.vectorize(is_numeric)(point_cells.astype(object))
    if invalid_mask.any():
        raise make_cell_error(invalid_mask, "is not a finite number. Fill the cell in, or remove its row or column.")
    return numbers
