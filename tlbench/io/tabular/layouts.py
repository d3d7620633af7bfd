"""Tables that are not one row per sample under a header: with summary rows, in long format, or headerless."""

import logging
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from tlbench.datasets import column_contents
from tlbench.datasets.ambiguity import AmbiguousInputError
from tlbench.datasets.roles import NO_COLUMN
from tlbench.exceptions import InputError
from tlbench.io.tabular.sheet import Sheet

log = logging.getLogger(__name__)

_SUMMARY_KEYWORD = re.compile(
    r"(grand |group )?(mean|average|avg|median|totals?|sum|sd|std|stdev|sem|min|max|count)\W*", re.IGNORECASE
)
_MIN_ROWS_ABOVE_SUMMARY = 4
_SUMMARY_TOLERANCE = 0.01  # In standard deviations of the column.

_FEATURE_COLUMN_NAME = re.compile(r"roi|region|parcel|feature|variable|channel|structure", re.IGNORECASE)
_MAX_LONG_FORMAT_VALUE_COLUMNS = 4
_MIN_LONG_FORMAT_COVERAGE = 0.9  # Fraction of all (sample, feature) pairs.


def drop_summary_rows(sheet: Sheet, role_indices: Mapping[str, int]) -> Sheet:
    """Drop rows such as Mean or Total, detected by keyword or by containing the means or sums of the rows above."""
    labels = sheet.get_strings(role_indices["label"]) if "label" in role_indices else [""] * sheet.row_count
    summary_rows = _find_keyword_rows(sheet, role_indices, labels)
    if not summary_rows and not labels[-1] and any(labels) and _is_last_row_summary(sheet, role_indices):
        summary_rows.add(sheet.row_count - 1)
    if not summary_rows:
        return sheet
    for row in sorted(summary_rows):
        log.warning("%s is a summary of other rows, and is left out.", sheet.format_location(row))
    return sheet.select_rows(row for row in range(sheet.row_count) if row not in summary_rows)


def _find_keyword_rows(sheet: Sheet, role_indices: Mapping[str, int], labels: Sequence[str]) -> set[int]:
    """Find the summary rows that have a keyword in the first column or in a role column."""
    label_counts = Counter(labels)
    rows = set()
    for column_index in {0, *role_indices.values()}:
        cells = sheet.get_strings(column_index)
        keyword_counts = {cell: count for cell, count in Counter(cells).items() if _SUMMARY_KEYWORD.fullmatch(cell)}
        is_subject_column = column_index == role_indices.get("subject")
        footer_start = max(len(cells) - len(keyword_counts), _MIN_ROWS_ABOVE_SUMMARY)
        for row, (cell, label) in enumerate(zip(cells, labels)):
            if cell not in keyword_counts:
                continue
            # A keyword alone is not enough in a labelled row: `Max` may be a subject, and `count` a condition.
            is_aggregate_subject = is_subject_column and cell.casefold() in ("mean", "average", "total")
            is_unique_footer = row >= footer_start and keyword_counts[cell] == label_counts[label] == 1
            if not label or is_aggregate_subject or is_unique_footer:
                rows.add(row)
    return rows


def _is_last_row_summary(sheet: Sheet, role_indices: Mapping[str, int]) -> bool:
    """Return whether the last row equals the mean, or the sum, of the other rows in every numeric column."""
    columns = [
        values
        for index, values in enumerate(sheet.numeric_columns)
        if values is not None and index not in role_indices.values()
    ]
    if len(columns) < 2 or sheet.row_count <= _MIN_ROWS_ABOVE_SUMMARY:
        return False
    last_row = np.array([column[-1] for column in columns])
    tolerances = _SUMMARY_TOLERANCE * np.array([column[:-1].std() for column in columns])
    for aggregate in (np.mean, np.sum):
        summary = np.array([aggregate(column[:-1]) for column in columns])
        if (np.abs(last_row - summary) <= tolerances).all():
            return True
    return False


def check_not_long_format(
    sheet: Sheet, role_indices: Mapping[str, int], candidate_indices: Sequence[int], value_indices: Sequence[int]
) -> None:
    """Raise AmbiguousInputError if the table may be in long format.

    That is so if it has few value columns, and a candidate column lists the same feature names for every sample.
    """
    if len(value_indices) > _MAX_LONG_FORMAT_VALUE_COLUMNS:
        return
    role_columns = [sheet.get_strings(index) for index in role_indices.values()]
    sample_codes = pd.MultiIndex.from_arrays(role_columns).factorize()[0]
    sample_count = sample_codes.max() + 1
    for index in candidate_indices:
        name = sheet.header[index]
        if not _FEATURE_COLUMN_NAME.search(name) and (
            sheet.numeric_columns[index] is not None or column_contents.is_metadata_name(name)
        ):
            continue
        cells = sheet.get_strings(index)
        feature_count = len(set(cells))
        pair_count = len(set(zip(sample_codes, cells)))
        is_crossed = pair_count >= _MIN_LONG_FORMAT_COVERAGE * feature_count * sample_count
        if len(value_indices) < feature_count <= len(cells) / 2 and is_crossed:
            raise AmbiguousInputError(
                f"{sheet.path} seems to have a row for each {name} of a sample.",
                {
                    f"If {name} names the features": [("column", f"feature={name}")],
                    "If each row is a sample": [("column", f"feature={NO_COLUMN}")],
                },
            )


def pivot_to_wide(sheet: Sheet, feature_index: int, key_indices: Sequence[int], value_indices: Sequence[int]) -> Sheet:
    """Pivot a table from long to wide format.

    Parameters
    ----------
    sheet : Sheet
    feature_index : int
        The column of feature names.
    key_indices : sequence of int
        The columns that identify a sample. If a feature repeats under the same keys, it starts another sample.
    value_indices : sequence of int
        The columns of values. The result has a column for each of them and each feature name.

    Returns
    -------
    Sheet
    """
    table = pd.DataFrame({index: sheet.get_strings(index) for index in (*key_indices, feature_index)})
    table["repeat"] = table.groupby(list(table.columns)).cumcount()
    sample_codes = table.groupby([*key_indices, "repeat"], sort=False).ngroup().to_numpy()
    feature_codes, feature_names = pd.factorize(table[feature_index])
    source_rows = np.full((len(feature_names), sample_codes.max() + 1), -1)  # -1 where a sample lacks a feature.
    source_rows[feature_codes, sample_codes] = np.arange(len(table))
    first_rows = np.unique(sample_codes, return_index=True)[1]

    header = [sheet.header[index] for index in key_indices]
    columns = [sheet.columns[index].take(first_rows) for index in key_indices]
    for index in value_indices:
        for name, rows in zip(feature_names, source_rows):
            header.append(name if len(value_indices) == 1 else f"{name}_{sheet.header[index]}")
            columns.append(sheet.columns[index].take(pa.array(rows, mask=rows < 0)))
    line_numbers = [sheet.line_numbers[row] for row in first_rows]
    return replace(sheet, header=header, columns=columns, line_numbers=line_numbers)


def infer_label_header(sheet: Sheet, run_column: str | None) -> Sheet:
    """Name the columns of a headerless label file: PyMVPA's label and run, or a pandas Series' index and label.

    `run_column` is the value of `--column run=`, if any.
    """
    if len(sheet.header) > 1:
        first_column = sheet.numeric_columns[0]
        if first_column is not None and column_contents.is_row_index(first_column):
            sheet = replace(sheet, header=sheet.header[1:], columns=sheet.columns[1:])
    columns = [sheet.get_strings(index) for index in range(len(sheet.header))]
    has_runs = len(columns) == 2 and all(re.search(r"\d", cell) for cell in columns[1])
    if len(columns) == 1 or (run_column == NO_COLUMN and not has_runs):
        labels = [" ".join(cells).strip() for cells in zip(*columns)]
        return replace(sheet, header=["label"], columns=[pa.chunked_array([labels])])
    if run_column is None and not has_runs:
        answers = {"If each line is one label": [("column", f"run={NO_COLUMN}")]}
        if len(columns) == 2:
            answers["If the second word is the run"] = [("column", "run=run")]
        first_line = " ".join(column[0] for column in columns)
        raise AmbiguousInputError(f"{sheet.path} has no header, and lines such as '{first_line[:80]}'.", answers)
    if len(columns) > 2:
        raise InputError(f"{sheet.path} has {len(columns)} columns and no header. Add one, such as: label run subject.")
    return replace(sheet, header=["label", "run"])
