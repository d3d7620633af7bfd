"""Selection of feature columns: by `--features`, by their names, and by their values."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np
import pandas as pd

from tlbench.datasets import column_contents
from tlbench.datasets.ambiguity import AmbiguousInputError
from tlbench.datasets.samples import compute_group_codes, encode_names
from tlbench.exceptions import format_list, make_unknown_name_error
from tlbench.utils.arrays import Array

# The reasons why a column is not a feature, as messages show them.
NOT_CHOSEN = "not chosen by --features"
NUMBERS_ROWS = "numbers the rows"
GROUPS_ROWS = "groups the rows"
ENCODES_LABEL = "codes the label"

_MAX_EXAMINED_COLUMNS = 10_000  # at each end of a matrix, which is where metadata gets appended
_SERIES_NUMBER_PATTERN = re.compile(r"\d+(?!\d|(st|nd|rd|th)\b)")


class FeatureSelection(NamedTuple):
    """The value of `--features`, as column indices."""

    listed_indices: list[int] | None
    """The selected columns, or None if the patterns only adjust the automatic selection."""
    named_indices: set[int]
    """The columns selected by their full name or with `+`, which are features whatever their values."""
    dropped_indices: set[int]
    """The columns excluded with `!`."""


def parse_feature_selection(source: str, names: Mapping[int, str], patterns: Sequence[str]) -> FeatureSelection:
    """Match the `patterns` of `--features` against `names`, a mapping of column index → name."""
    index_by_name = {name.casefold(): index for index, name in names.items()}
    matches_by_prefix: dict[str, list[int]] = {"": [], "+": [], "!": []}
    named_indices = set()
    for pattern in patterns:
        has_prefix = pattern.startswith(("+", "!")) and pattern.casefold() not in index_by_name
        prefix = pattern[0] if has_prefix else ""
        glob = pattern.removeprefix(prefix).casefold()
        is_full_name = glob in index_by_name
        if is_full_name:
            matches = [index_by_name[glob]]
        else:
            matches = [index for name, index in index_by_name.items() if fnmatchcase(name, glob)]
        if not matches:
            raise make_unknown_name_error(f"feature column of {source}:", pattern.removeprefix(prefix), names.values())
        matches_by_prefix[prefix] += matches
        if is_full_name or prefix == "+":
            named_indices.update(matches)
    dropped_indices = set(matches_by_prefix["!"])
    listed_indices = None
    if matches_by_prefix[""]:
        included_indices = dict.fromkeys(matches_by_prefix[""] + matches_by_prefix["+"])
        listed_indices = [index for index in included_indices if index not in dropped_indices]
    return FeatureSelection(listed_indices, named_indices - dropped_indices, dropped_indices)


def find_numbered_columns(names: Mapping[int, str]) -> dict[int, str]:
    """Return the columns in a numbered series, such as v1 and v2, each with its template, such as `v#`.

    Ordinals, as in the 4th and 5th ventricles, do not form a series.
    """
    templates = {index: _SERIES_NUMBER_PATTERN.sub("#", name.casefold()) for index, name in names.items()}
    series_sizes = Counter(templates.values())
    return {index: template for index, template in templates.items() if "#" in template and series_sizes[template] > 1}


def find_unnumbered_columns(names: Mapping[int, str]) -> list[int]:
    """Return the few unnumbered columns beside numbered ones. An atlas mixes both kinds of name, and yields none."""
    templates = find_numbered_columns(names)
    if len(set(templates.values())) == 1:
        unnumbered = [index for index in names if index not in templates]
        return unnumbered if len(unnumbered) < len(templates) else []
    unnumbered = [index for index, name in names.items() if not re.search(r"\d", name)]
    return unnumbered if len(unnumbered) <= min(3, len(templates) / 4) else []


def detect_metadata_columns(X: Array, samples: pd.DataFrame, trusted_indices: Collection[int]) -> dict[int, str]:
    """Return the columns of `X` (n, d) that describe the samples instead of measuring them, each with the reason."""
    labels = encode_names(samples["label"])
    subjects = compute_group_codes(samples, "subject") if "subject" in samples else None
    reasons = {}
    for index in sorted(set(_find_suspect_columns(X)).difference(trusted_indices)):
        values = np.ascontiguousarray(X[:, index])
        codes = pd.factorize(values)[0]
        if column_contents.is_label_proxy(codes, labels):
            reasons[index] = ENCODES_LABEL
        elif column_contents.is_row_index(values):
            reasons[index] = NUMBERS_ROWS
        elif column_contents.is_integer_valued(values):
            is_subject_id = subjects is not None and column_contents.is_secondary_id(codes, subjects)
            if is_subject_id or column_contents.is_group_id(codes, labels):
                reasons[index] = GROUPS_ROWS
    return reasons


def _find_suspect_columns(X: Array) -> list[int]:
    """Return the columns that, unlike measurements, are integer, repetitive or monotonic in a sample of rows."""
    sample = column_contents.sample_rows(X)
    steps = np.diff(sample, axis=0)
    is_suspect = (sample == np.round(sample)).all(axis=0) | (steps > 0).all(axis=0) | (steps < 0).all(axis=0)
    if len(X) > 1:
        repeat_fractions = (np.diff(np.sort(sample, axis=0), axis=0) == 0).mean(axis=0)
        is_suspect |= repeat_fractions > 0.2
    is_suspect[_MAX_EXAMINED_COLUMNS:-_MAX_EXAMINED_COLUMNS] = False
    return np.flatnonzero(is_suspect).tolist()


def make_ambiguous_features_error(
    source: str, reasons: Mapping[int, str], get_name: Callable[[int], str], feature_count: int
) -> AmbiguousInputError:
    """Build the error for columns that may not be features. `reasons` maps their indices to the evidence."""
    names = [get_name(index) for index in reasons]
    evidence = format_list((f"{name} {reason}" for name, reason in zip(names, reasons.values())), 8)
    answers = {}
    if len(names) < feature_count:
        answers["To leave out"] = [("features", f"!{name}") for name in names]
    answers["To keep"] = [("features", f"+{name}") for name in names]
    return AmbiguousInputError(f"{source}: is {format_list(names, 8)} a feature? {evidence}.", answers)
