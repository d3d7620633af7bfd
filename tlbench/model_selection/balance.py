"""Statistics of the distribution of classes over the groups of a design.

If unequal numbers of each class are held out of a group that is balanced by design, the remaining labels reveal the
held-out ones. A method that constrains the group's mean, as DI-SVM and centring do, then scores above chance on noise,
and one that learns the group's majority class scores below. Folds must therefore know which groups are balanced.

Throughout, `y` holds the class codes of labelled rows only, and a column is continuous if its dtype is floating point.
"""

import numpy as np

from tlbench.solvers.groups import build_contingency_table, combine_codes, encode_one_hot, sum_by_group
from tlbench.utils.arrays import Array

NEVER_HELD_OUT = -1
"""The value in `held_out_units` of a row that is never scored."""

_MAX_MATCHED_IMBALANCE = 0.75  # as a fraction of the imbalance that is expected by chance
_MAX_POOLED_IMBALANCE = 0.25  # as a fraction of the imbalance of independent sources and target
_MIN_EXPLAINED_LABEL_VARIANCE = 0.65  # One mislabelled row among four subjects stays above this fraction.
_MODAL_CELL_TOLERANCE = 0.05  # the largest difference between a modal cell's class proportions and its experiment's


def is_continuous(column: Array) -> bool:
    return column.dtype.kind == "f"


def compute_class_residuals(y: Array, groups: Array | None = None) -> Array:
    """Return (n, classes) each row's class indicators minus the class proportions of its group, or of all rows.

    The sum over a set of rows is its surplus of each class.
    """
    indicators = encode_one_hot(y)
    codes = np.zeros(len(y), int) if groups is None else combine_codes(groups)
    proportions = sum_by_group(codes, indicators) / np.bincount(codes)[:, None]
    return indicators - proportions[codes]


def are_groups_balanced(groups: Array, y: Array, experiment: Array) -> bool:
    """Return whether each of `groups`, which are non-negative codes, has the class proportions of its experiment."""
    return np.allclose(sum_by_group(groups, compute_class_residuals(y, experiment)), 0)


def has_one_label_per_group(groups: Array, y: Array) -> bool:
    """Return whether the label is constant within `groups`, except for a few rows, as with patients and controls."""
    within_group_variance = (compute_class_residuals(y, groups) ** 2).sum()
    total_variance = (compute_class_residuals(y) ** 2).sum()
    return bool(within_group_variance <= (1 - _MIN_EXPLAINED_LABEL_VARIANCE) * total_variance)


def is_matched(column: Array, y: Array, unit: Array, parent_groups: Array) -> bool:
    """Return whether, within `parent_groups`, the classes are more alike in `column` than is expected by chance.

    If they are not, random folds are unbiased, and stratifying would pass a chance imbalance on to the test rows.
    `unit` holds the groups of rows that are sampled independently.
    """
    residuals = compute_class_residuals(y, parent_groups)
    parents = combine_codes(parent_groups)
    if is_continuous(column):
        centered = column - (np.bincount(parents, column) / np.bincount(parents))[parents]
        unit_imbalance = sum_by_group(combine_codes(unit), residuals * centered[:, None])
        return bool((unit_imbalance.sum(axis=0) ** 2).sum() < _MAX_MATCHED_IMBALANCE * (unit_imbalance**2).sum())
    groups = combine_codes(parents, column)
    residuals /= np.sqrt(np.bincount(groups))[groups, None]
    free_fraction = 1 - (parents.max() + 1) / (groups.max() + 1)
    expected_imbalance = (sum_by_group(combine_codes(groups, unit), residuals) ** 2).sum() * free_fraction
    observed_imbalance = (sum_by_group(groups, residuals) ** 2).sum()
    return bool(observed_imbalance < _MAX_MATCHED_IMBALANCE * expected_imbalance - 1e-12)


def is_matched_across_experiments(column: Array, y: Array, experiment: Array, is_target: Array) -> bool:
    """Return whether, in the groups of `column`, the surplus of a class in the sources cancels that in the target."""
    groups = combine_codes(column)
    residuals = compute_class_residuals(y, experiment) / np.sqrt(np.bincount(groups))[groups, None]
    target_surplus = sum_by_group(groups, residuals * is_target[:, None])
    source_surplus = sum_by_group(groups, residuals * ~is_target[:, None])
    expected_imbalance = (target_surplus**2).sum() + (source_surplus**2).sum()
    observed_imbalance = ((target_surplus + source_surplus) ** 2).sum()
    return bool(observed_imbalance < _MAX_POOLED_IMBALANCE * expected_imbalance - 1e-12)


def can_holdout_unbalance(column: Array, y: Array, experiment: Array, held_out_units: Array) -> bool:
    """Return whether holding out a unit changes the class balance in a column that it shares with other rows.

    `held_out_units` (n,) is each row's unit, or NEVER_HELD_OUT.
    """
    residuals = compute_class_residuals(y, experiment) * (held_out_units != NEVER_HELD_OUT)[:, None]
    if is_continuous(column):
        centered = column - column.mean()
        return not np.allclose(sum_by_group(combine_codes(held_out_units), residuals * centered[:, None]), 0)
    groups = combine_codes(column)
    group_units = combine_codes(column, held_out_units)
    is_group_split = np.bincount(group_units)[group_units] < np.bincount(groups)[groups]
    return not np.allclose(sum_by_group(group_units, residuals * is_group_split[:, None]), 0)


def find_uneven_rows(cell: Array, experiment: Array, y: Array) -> Array:
    """Return a mask of the rows whose cell has neither equal class counts nor its experiment's modal proportions."""
    is_uneven = np.zeros(len(y), bool)
    for experiment_code in np.unique(experiment):
        row_mask = experiment == experiment_code
        counts = build_contingency_table(cell[row_mask], y[row_mask])
        proportions = counts / counts.sum(axis=1, keepdims=True)
        distinct_proportions, frequencies = np.unique(proportions, axis=0, return_counts=True)
        modal_proportions = distinct_proportions[frequencies.argmax()]
        overall_proportions = counts.sum(axis=0) / counts.sum()
        is_even_cell = np.ptp(counts, axis=1) == 0
        if np.abs(modal_proportions - overall_proportions).max() <= _MODAL_CELL_TOLERANCE:
            is_even_cell |= (proportions == modal_proportions).all(axis=1)
        is_uneven[row_mask] = ~is_even_cell[combine_codes(cell[row_mask])]
    return is_uneven


def compute_identity_gain(
    subject: Array, y: Array, held_out_units: Array, context: Array | None = None, *, reverse: bool = False
) -> float:
    """Compute the accuracy gained by predicting the class that is overrepresented in a subject's other rows.

    Parameters
    ----------
    subject, y : (n,)
    held_out_units : (n,)
        Each row's unit, or NEVER_HELD_OUT.
    context : (n,), optional
        Only rows in the same group count, such as those of the same session.
    reverse : bool
        Predict the class that is most underrepresented instead.
    """
    if context is None:
        context = np.zeros(len(y), int)
    is_scored = held_out_units != NEVER_HELD_OUT
    groups = combine_codes(subject, context)
    group_units = combine_codes(subject, context, held_out_units)
    residuals = compute_class_residuals(y, combine_codes(is_scored, context))
    remaining_surplus = sum_by_group(groups, residuals)[groups] - sum_by_group(group_units, residuals)[group_units]
    evidence = -remaining_surplus[is_scored] if reverse else remaining_surplus[is_scored]
    gains = np.take_along_axis(residuals[is_scored], evidence.argmax(axis=1)[:, None], axis=1)[:, 0]
    is_informative = np.ptp(evidence, axis=1) > 1e-9
    return float(np.mean(gains * is_informative))
