"""Sentinels, the words and numbers that stand for a missing value, and `--missing`, which declares them."""

import logging
import re
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from tlbench.datasets.ambiguity import AmbiguousInputError
from tlbench.datasets.samples import as_text, is_number_text
from tlbench.exceptions import format_list
from tlbench.utils.arrays import Array

log = logging.getLogger(__name__)

NO_OTHER_SENTINELS = "none"
"""The value of `--missing` which states that no undeclared value is a sentinel."""
SENTINEL_WORDS = {"", "na", "n/a", "n.a.", "nan", "<na>", "none", "null", "#n/a", "?", "-", "."}
_PLAUSIBLE_CLASS_NAMES = {"NA", "na", "none", "-", "."}
_LARGE_SENTINELS = [
    sign * digit * repunit for sign in (-1, 1) for digit in (7, 8, 9) for repunit in (111, 1111, 11111, 111111)
]
_SMALL_SENTINELS = [-1, -4, -9, -99, 99]
_MAX_SUGGESTED_COLUMNS = 29


def _parse_value(text: str) -> str | float:
    """Parse `text` as a number if it is one, so that -9999 and -9999.0 compare equal."""
    text = text.replace("−", "-")
    return float(text.replace(",", ".")) if is_number_text(text) else text


def _is_common_sentinel(text: str) -> bool:
    return text.casefold() in SENTINEL_WORDS or _parse_value(text) in _LARGE_SENTINELS


def find_declared_sentinels(cells: Sequence[str | None], missing: Sequence[str]) -> Array:
    """Return a mask of the `cells` that hold one of the `missing` values."""
    sentinels = {_parse_value(value) for value in missing if value != NO_OTHER_SENTINELS}
    if not sentinels:
        return np.zeros(len(cells), bool)
    return np.array([_parse_value(cell or "") in sentinels for cell in cells], bool)


def log_dropped_rows(source: str, row_count: int, column: str) -> None:
    """Log a warning if any rows were dropped for a missing value in `column`."""
    if row_count:
        rows = f"{row_count} rows" if row_count > 1 else "1 row"
        log.warning("%s: left out %s for a missing %s.", source, rows, column)


def find_complete_rows(
    table: pd.DataFrame, columns: Sequence[str], missing: Sequence[str], format_location: Callable[[int], str]
) -> Array:
    """Return a mask of the rows that hold none of the `missing` values in `columns`.

    An empty cell or a common sentinel that is not declared raises an AmbiguousInputError: three subjects named `n/a`
    would otherwise be merged into one.
    """
    keep_mask = np.ones(len(table), bool)
    for column in columns:
        cells = [as_text(cell) or "" for cell in table[column].tolist()]
        keep_mask &= ~find_declared_sentinels(cells, missing)
        for cell in dict.fromkeys(np.array(cells, object)[keep_mask]):
            if not cell:
                problem = f"{format_location(cells.index(cell))} has no {column}."
                raise AmbiguousInputError(problem, {"To leave such rows out": [("missing", cell)]})
            is_plausible_id = cell.isdecimal() or cell == NO_OTHER_SENTINELS  # Subject 999 may simply follow 998.
            if NO_OTHER_SENTINELS not in missing and not is_plausible_id and _is_common_sentinel(cell):
                raise AmbiguousInputError(
                    f"{format_location(cells.index(cell))} has '{cell}' as its {column}, which looks missing.",
                    {
                        "To leave such rows out": [("missing", cell)],
                        f"If '{cell}' is meant as it is": [("missing", NO_OTHER_SENTINELS)],
                    },
                )
    return keep_mask


def check_label_sentinels(source: str, labels: pd.Series, missing: Sequence[str]) -> None:
    """Raise an AmbiguousInputError if one of the `labels` might mark unlabelled rows instead of a class."""
    if NO_OTHER_SENTINELS in missing:
        return
    classes = set(labels.dropna())
    for label in sorted(classes):
        if not _is_common_sentinel(label) and _parse_value(label) not in _SMALL_SENTINELS:
            continue
        if label in _PLAUSIBLE_CLASS_NAMES:
            log.warning("%s: '%s' is read as a class. An empty label marks an unlabelled row.", source, label)
            continue
        other_classes = sorted(classes - {label})
        # -1 marks unlabelled rows in scikit-learn and skada, but beside a single other class it is a class.
        are_other_classes_digits = all(re.fullmatch(r"\d", name) for name in other_classes)
        is_numeric_sentinel = len(other_classes) > 1 and (are_other_classes_digits or _is_common_sentinel(label))
        if label.casefold() in SENTINEL_WORDS or is_numeric_sentinel:
            raise AmbiguousInputError(
                f"{source}: is the label '{label}' a class, beside {format_list(other_classes) or 'no other'}?",
                {
                    "If it marks unlabelled rows": [("missing", label)],
                    "If it is a class": [("missing", NO_OTHER_SENTINELS)],
                },
            )


def find_rows_without_sentinels(source: str, X: Array, get_name: Callable[[int], str], missing: Sequence[str]) -> Array:
    """Return a mask of the rows of `X` (n, d) that hold none of the `missing` values.

    An undeclared sentinel that is an outlier in its column raises an AmbiguousInputError.
    """
    declared_sentinels = [value for value in map(_parse_value, missing) if isinstance(value, float)]
    keep_mask = np.ones(len(X), bool)
    if declared_sentinels:
        keep_mask &= ~np.isin(X, declared_sentinels).any(axis=1)
    log_dropped_rows(source, int(np.sum(~keep_mask)), "feature")
    if NO_OTHER_SENTINELS not in missing and keep_mask.any():
        _check_outlying_sentinels(source, X if keep_mask.all() else X[keep_mask], get_name)
    return keep_mask


def _check_outlying_sentinels(source: str, X: Array, get_name: Callable[[int], str]) -> None:
    names_by_sentinel: dict[float, list[str]] = {}
    for extremes in (X.min(axis=0), X.max(axis=0)):
        for index in np.flatnonzero(np.isin(extremes, _LARGE_SENTINELS + _SMALL_SENTINELS)).tolist():
            sentinel = extremes[index]
            other_values = pd.unique(X[X[:, index] != sentinel, index])
            min_value_count = 1 if sentinel in _LARGE_SENTINELS and sentinel < 0 else 10
            if len(other_values) >= min_value_count and np.abs(other_values - sentinel).min() > np.ptp(other_values):
                names_by_sentinel.setdefault(float(sentinel), []).append(get_name(index))
    if not names_by_sentinel:
        return
    sentinel, names = next(iter(names_by_sentinel.items()))
    answers = {"To leave such rows out": [("missing", f"{sentinel:g}")]}
    if len(names) < X.shape[1] and len(names) <= _MAX_SUGGESTED_COLUMNS:
        answers["To leave the columns out"] = [("features", f"!{name}") for name in names]
    answers["If it is a measurement"] = [("missing", NO_OTHER_SENTINELS)]
    raise AmbiguousInputError(
        f"{source}: {sentinel:g} in {format_list(names)} looks like a code for a missing value.", answers
    )
