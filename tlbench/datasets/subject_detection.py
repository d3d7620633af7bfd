"""Detection of columns that identify subjects, in data whose rows would otherwise be split as if independent."""

import re
from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from tlbench.datasets import column_contents
from tlbench.datasets.ambiguity import AmbiguousInputError
from tlbench.datasets.samples import DESIGN_COLUMNS, as_text, encode_names, find_site_column, is_number_text
from tlbench.exceptions import format_list
from tlbench.utils.arrays import Array

# The subject in the name of a scan, such as sub-01_ses-2_bold.nii or OAS2_0001_MR1.
_SUBJECT_PATTERN = re.compile(r"(?<![a-z])sub-[a-z\d]+|^.*\d(?=[_-](mr|ses|visit|scan|tp|v|t)[_-]?\d+$)", re.IGNORECASE)
_INDEPENDENT_ROWS_ANSWER = {"If the rows are independent": [("column", "subject=none")]}


def find_id_columns(X: Array) -> list[int]:
    """Return the integer columns of `X` whose values repeat as ids do, provided that integer columns are rare."""
    row_count, column_count = X.shape
    sample = column_contents.sample_rows(X)
    integer_columns = np.flatnonzero((sample == np.round(sample)).all(axis=0)).tolist()
    if len(integer_columns) > min(3, column_count / 2):
        return []
    id_columns = []
    for index in integer_columns:
        group_sizes = np.unique(X[:, index], return_counts=True)[1]
        if 3 <= len(group_sizes) <= row_count - 4 and group_sizes.max() <= row_count / 2:
            id_columns.append(index)
    return id_columns


def check_rows_independent(
    source: str, samples: pd.DataFrame, suspect_features: Mapping[str, Array], assigned_columns: Collection[str]
) -> None:
    """Raise an AmbiguousInputError if a column of `samples`, or one of `suspect_features`, might identify subjects.

    `samples` have no subject column. The design columns, the site and `assigned_columns` are not examined.
    """
    ignored_names = {name.casefold() for name in (*DESIGN_COLUMNS, *assigned_columns, find_site_column(samples) or "")}
    columns = {name: samples[name] for name in samples if name.casefold() not in ignored_names} | dict(suspect_features)
    cells_by_column = {name: [as_text(cell) or "" for cell in column.tolist()] for name, column in columns.items()}
    _check_grouping_columns(source, samples, cells_by_column)
    _check_scan_names(source, cells_by_column)


def _check_grouping_columns(source: str, samples: pd.DataFrame, cells_by_column: Mapping[str, list[str]]) -> None:
    design_codes = [encode_names(samples[name]) + 1 for name in DESIGN_COLUMNS if name in samples]
    value_counts = {}
    for name, cells in cells_by_column.items():
        if name != "path" and _is_subject_candidate(name, cells, design_codes):
            value_counts[name] = len(set(cells))
    if not value_counts:
        return
    candidates = sorted(value_counts, key=lambda name: (not column_contents.is_group_name(name), -value_counts[name]))
    summary = format_list((f"{name} ({value_counts[name]} values)" for name in candidates), 3)
    answers = {f"If {name} names the person or group": [("column", f"subject={name}")] for name in candidates[:3]}
    raise AmbiguousInputError(
        f"{source} names no subject, but its {len(samples)} rows repeat in {summary}. "
        "One person's rows must stay in one fold.",
        answers | _INDEPENDENT_ROWS_ANSWER,
    )


def _is_subject_candidate(name: str, cells: list[str], design_codes: list[Array]) -> bool:
    codes, values = pd.factorize(np.array(cells, object))
    has_groups = 1 < len(values) < len(cells)
    is_mostly_empty = cells.count("") > len(cells) / 2
    if not has_groups or is_mostly_empty or column_contents.is_attribute_name(name):
        return False
    if any(column_contents.is_same_partition(codes, column_codes) for column_codes in design_codes):
        return False
    has_fractions = any(is_number_text(value) and not value.lstrip("-").isdecimal() for value in values)
    return column_contents.is_group_name(name) or (len(values) > 2 and not has_fractions)


def _check_scan_names(source: str, cells_by_column: Mapping[str, list[str]]) -> None:
    for name, cells in cells_by_column.items():
        matches = [_SUBJECT_PATTERN.search(cell) for cell in cells]
        subjects = {match[0] for match in matches if match}
        if all(matches) and 1 < len(subjects) < len(cells):
            raise AmbiguousInputError(
                f"{source} names no subject, but {name} seems to hold {len(subjects)} people, such as {min(subjects)}. "
                "Add a 'subject' column, so that one person's rows stay in one fold.",
                _INDEPENDENT_ROWS_ANSWER,
            )
