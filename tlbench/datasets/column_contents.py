"""Heuristics that tell metadata from measurements, by a column's name or by its values.

The thresholds keep measurements from matching by chance.
"""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from tlbench.utils.arrays import Array

_ATTRIBUTE_WORDS = (
    "age|sex|gender|handedness|site|scanner|visit|trial|onset|duration|time|date|year|rt|iq|notes?|comments?"
)
_GROUP_WORDS = "ids?|rid|eid|ptid|pid|groups?|subject|participant|patient|person|family|session|ses|block|run"
_BOOKKEEPING_WORDS = "idx|index|unnamed|row|nr|no|num|number|order|fold|split|class|condition|target|label"
_MIN_ROW_COUNT = 8
_SAMPLED_ROW_COUNT = 32


def _contains_word(name: str, word_patterns: Iterable[str]) -> bool:
    """Return whether `name`, split at punctuation and at camel case, has a word that matches one of the patterns."""
    words = re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).casefold()
    return bool(re.search(rf"\b({'|'.join(word_patterns)})\b", words))


def is_attribute_name(name: str) -> bool:
    """Return whether `name` suggests an attribute of a subject or a trial, such as age or onset."""
    return _contains_word(name, [_ATTRIBUTE_WORDS, "hand"]) and not is_group_name(name)


def is_group_name(name: str) -> bool:
    """Return whether `name` suggests the id of a subject or of another group of rows."""
    return _contains_word(name, [_GROUP_WORDS])


def is_metadata_name(name: str) -> bool:
    """Return whether `name` suggests any kind of metadata. "hand" does not, as it also names a motor region."""
    return _contains_word(name, [_ATTRIBUTE_WORDS, _GROUP_WORDS, _BOOKKEEPING_WORDS])


def sample_rows(X: Array) -> Array:
    """Return evenly spaced rows of `X`, enough to show that most columns are measurements."""
    return X[:: max(len(X) // _SAMPLED_ROW_COUNT, 1)]


def is_integer_valued(values: Array) -> bool:
    return bool((values == np.round(values)).all())


def is_row_index(values: Array) -> bool:
    """Return whether `values` are a row index, even after rows were removed or shuffled, or a counter that resets."""
    row_count = len(values)
    steps = np.diff(values)
    if row_count < _MIN_ROW_COUNT:
        return row_count > 3 and is_integer_valued(values) and bool((steps == 1).all())
    increase_count = np.count_nonzero(steps > 0)
    decrease_count = np.count_nonzero(steps < 0)
    if not is_integer_valued(values):
        return row_count >= 12 and max(increase_count, decrease_count) == len(steps)
    # Noise increases in half of its steps, with a variance of (row_count + 1) / 12.
    increase_threshold = min(len(steps), row_count / 2 + 5 * np.sqrt((row_count + 1) / 12))
    if decrease_count == len(steps) or increase_count >= increase_threshold:
        return True
    value_range = np.ptp(values) + 1
    expected_collisions = row_count * row_count / (2 * value_range)
    are_repeats_expected = value_range == row_count or expected_collisions > 12
    return bool(value_range >= row_count and are_repeats_expected and len(pd.unique(values)) == row_count)


def _is_constant_within(groups: Array, codes: Array) -> bool:
    """Return whether `codes` are constant within `groups`, which are non-negative, without leaving NumPy."""
    code_by_group = np.empty(groups.max() + 1, codes.dtype)
    code_by_group[groups] = codes
    return bool((code_by_group[groups] == codes).all())


def is_label_proxy(codes: Array, labels: Array) -> bool:
    """Return whether a column has a few values that follow from the label or nearly determine it, as subtypes do.

    Both arguments are codes 0, 1, ..., and `labels` is -1 on unlabelled rows.
    """
    is_labelled = labels >= 0
    codes = codes[is_labelled]
    labels = labels[is_labelled]
    row_count = len(labels)
    if row_count < _MIN_ROW_COUNT or codes.min() == codes.max() or labels.min() == labels.max():
        return False
    class_count = labels.max() + 1
    if row_count >= 2 * class_count and _is_constant_within(labels, codes):
        return True
    value_count = np.count_nonzero(np.bincount(codes))
    if value_count > min(row_count / 4, 3 * class_count + 4):
        return False
    pair_counts = np.bincount(codes * class_count + labels, minlength=(codes.max() + 1) * class_count)
    contingency = pair_counts.reshape(-1, class_count)
    error_count = row_count - contingency.max(axis=1).sum()
    baseline_error_count = row_count - contingency.sum(axis=0).max()
    return bool(baseline_error_count >= 4 and error_count <= baseline_error_count / 5)


def is_group_id(codes: Array, labels: Array) -> bool:
    """Return whether the values form contiguous blocks, occur equally often, or have one label each, as ids do."""
    row_count = len(codes)
    group_sizes = np.bincount(codes)
    group_count = len(group_sizes)
    repeat_count = row_count - group_count
    if group_count < 3 or repeat_count < 6 or group_sizes.max() > row_count / 2:
        return False
    is_contiguous = np.count_nonzero(np.diff(codes)) + 1 == group_count
    has_equal_sizes = group_count >= 6 and group_sizes.min() == group_sizes.max()
    has_dominant_label = np.bincount(labels + 1).max() >= 0.75 * row_count
    has_one_label_per_group = repeat_count >= 20 and not has_dominant_label and _is_constant_within(codes, labels)
    return bool(is_contiguous or has_equal_sizes or has_one_label_per_group)


def is_secondary_id(codes: Array, groups: Array) -> bool:
    """Return whether `codes` are a second id of `groups` that have several rows."""
    group_count = groups.max() + 1
    has_repeats = len(groups) - group_count >= 6
    return bool(has_repeats and codes.max() >= max(2, group_count / 2) and _is_constant_within(groups, codes))


def is_same_partition(first_codes: Array, second_codes: Array) -> bool:
    return _is_constant_within(first_codes, second_codes) and _is_constant_within(second_codes, first_codes)
