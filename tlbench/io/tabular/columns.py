"""Checks on a sheet's candidate feature columns: which are not features, and which cells are missing."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from tlbench.datasets import column_contents, feature_columns, missing_values
from tlbench.datasets.ambiguity import AmbiguousInputError
from tlbench.exceptions import format_list
from tlbench.io.number_parsing import is_numeric
from tlbench.io.tabular.sheet import Sheet
from tlbench.utils.arrays import Array

_MAX_NUMERIC_FRACTION = 0.25  # In a column that counts as text.
_MAX_SUGGESTED_COLUMNS = 99
_MAX_SUGGESTED_VALUES = 5


def find_non_feature_columns(
    sheet: Sheet, candidates: Mapping[int, str], unnamed_indices: Collection[int]
) -> dict[int, str]:
    """Return index → reason for each of `candidates` (index → name) that its name or value type excludes."""
    series_names = feature_columns.find_numbered_columns(candidates)
    base_names = {index: series_names.get(index, name) for index, name in candidates.items()}
    metadata_names = set(filter(column_contents.is_metadata_name, set(base_names.values())))
    reasons = {}
    for index, base_name in base_names.items():
        if sheet.numeric_columns[index] is None:
            cells = [cell for cell in sheet.get_strings(index) if cell.casefold() not in missing_values.SENTINEL_WORDS]
            # In a numbered series such as v1, v2, ..., a single number makes the column numeric.
            max_numeric_count = 0 if index in series_names else _MAX_NUMERIC_FRACTION * len(cells)
            if not cells:
                reasons[index] = "is empty"
            elif sum(map(is_numeric, cells)) <= max_numeric_count:
                reasons[index] = "holds text"
        if index in unnamed_indices:
            reasons.setdefault(index, "has no name")
        elif base_name in metadata_names:
            reasons.setdefault(index, "is named like an id or a covariate")
    return reasons


def select_complete_rows(
    sheet: Sheet, row_indices: Array, column_indices: Sequence[int], missing_codes: Sequence[str]
) -> Array:
    """Return `row_indices` without the rows that have one of `missing_codes` in any of the columns.

    Raise AmbiguousInputError if a remaining cell is not a number.
    """
    cells_by_column = {}
    keep_mask = np.ones(len(row_indices), bool)
    for index in column_indices:
        if sheet.numeric_columns[index] is None:
            cells_by_column[index] = np.array(sheet.get_strings(index), object)[row_indices]
            keep_mask &= ~missing_values.find_declared_sentinels(cells_by_column[index].tolist(), missing_codes)
    missing_values.log_dropped_rows(sheet.path.name, int(np.sum(~keep_mask)), "feature")

    invalid_masks = {}
    for index, cells in cells_by_column.items():
        invalid_mask = keep_mask & ~np.array([is_numeric(cell) for cell in cells], bool)
        if invalid_mask.any():
            invalid_masks[index] = invalid_mask
    if not invalid_masks:
        return row_indices[keep_mask]

    answers = {}
    if len(invalid_masks) < len(column_indices) and len(invalid_masks) <= _MAX_SUGGESTED_COLUMNS:
        names = [sheet.header[index] for index in invalid_masks]
        answers[f"To leave out {format_list(names)}"] = [("features", f"!{name}") for name in names]
    invalid_values = sorted({cell for index, mask in invalid_masks.items() for cell in cells_by_column[index][mask]})
    invalid_row_count = np.count_nonzero(np.any(list(invalid_masks.values()), axis=0))
    row_count = keep_mask.sum()
    if invalid_row_count < row_count and len(invalid_values) <= _MAX_SUGGESTED_VALUES:
        question = f"To leave out {invalid_row_count} of {row_count} rows"
        answers[question] = [("missing", value) for value in invalid_values]

    first_column = next(iter(invalid_masks))
    first_row = invalid_masks[first_column].argmax()
    location = sheet.format_cell_location(row_indices[first_row], first_column)
    raise AmbiguousInputError(
        f"{location}: '{cells_by_column[first_column][first_row]}' is not a finite number. Fill such cells in.", answers
    )
