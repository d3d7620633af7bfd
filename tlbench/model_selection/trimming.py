"""Removal of surplus labels, so that the class counts of a training set carry no information on held-out rows."""

import numpy as np

from tlbench.datasets.targets import Targets
from tlbench.model_selection.fold_assignment import rank_within_groups
from tlbench.solvers.groups import sum_by_group
from tlbench.utils.arrays import Array

_RARE_CLASS_PROPORTION = 0.1  # A rarer class may be absent from a group's training rows.


def compute_class_proportions(targets: Targets, groups: Array, row_mask: Array) -> Array:
    """Return (groups, classes) the class proportions among the labelled rows in `row_mask`; zeros if there are none."""
    indicators = targets.strata[:, None] == np.arange(targets.strata.max() + 1)
    counts = sum_by_group(groups, indicators & (row_mask & targets.is_labelled)[:, None])
    return counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)


def trim_training_masks(
    train: Array, hidden: Array, targets: Targets, groups: Array, proportions: Array, drop_priority: Array
) -> Array:
    """Remove the surplus labels of each group that has hidden rows.

    The remaining rows of such a group have the same class proportions whichever rows were hidden, and so reveal
    nothing about them.

    Parameters
    ----------
    train, hidden : (splits, n) boolean
    targets : Targets
    groups : (n,)
    proportions : (groups, classes)
        The class proportions to restore.
    drop_priority : (splits, n)
        Rows with higher values are removed first.

    Returns
    -------
    (splits, n) boolean
    """
    group_count, class_count = proportions.shape
    group_classes = groups * class_count + targets.strata
    trimmed = train.copy()
    for train_mask, hidden_mask, priority in zip(trimmed, hidden, drop_priority):
        counts = np.bincount(group_classes[train_mask], minlength=proportions.size).reshape(proportions.shape)
        is_limiting = (proportions > 0) & ((counts > 0) | (proportions >= _RARE_CLASS_PROPORTION))
        supported_sizes = np.where(is_limiting, counts / np.maximum(proportions, 1e-300), len(targets))
        group_sizes = supported_sizes.min(axis=1, keepdims=True)
        balanced_counts = np.maximum(np.rint(group_sizes * proportions), group_sizes > 0)
        has_hidden_rows = np.bincount(groups[hidden_mask], minlength=group_count) > 0
        max_counts = np.where(has_hidden_rows[:, None], balanced_counts, counts).ravel()
        rows = np.flatnonzero(train_mask)[np.lexsort((priority[train_mask], group_classes[train_mask]))]
        train_mask[rows] = rank_within_groups(group_classes[rows]) < max_counts[group_classes[rows]]
    return trimmed


def find_trainable_rows(targets: Targets, uneven_cell: Array, experiment: Array) -> Array:
    """Return a mask of the labelled rows, without those that make a few cells differ from their experiment's others.

    `uneven_cell` (n,) numbers those cells from 1, and is 0 on all other rows.
    """
    is_uneven = uneven_cell > 0
    if not is_uneven.any():
        return targets.is_labelled
    experiment_proportions = compute_class_proportions(targets, experiment, ~is_uneven)
    cell_proportions = np.zeros((uneven_cell.max() + 1, experiment_proportions.shape[1]))
    cell_proportions[uneven_cell] = experiment_proportions[experiment]
    row_order = np.arange(len(targets))
    return trim_training_masks(
        targets.is_labelled[None], is_uneven[None], targets, uneven_cell, cell_proportions, row_order[None]
    )[0]
