"""Univariate feature ranking."""

import numpy as np

from tlbench.solvers.jit import compile_cached
from tlbench.utils.arrays import Array


@compile_cached
def _accumulate_moments(X: Array, row_indices: Array, y: Array, class_sums: Array, sums_of_squares: Array) -> None:
    """Add the moments of X[row_indices] to `class_sums` and `sums_of_squares`, in one pass and without a copy.

    The first row is subtracted from all rows, to avoid cancellation.
    """
    origin = X[row_indices[0]]
    for i in range(len(row_indices)):
        row = X[row_indices[i]]
        class_sum = class_sums[y[i]]
        for j in range(len(row)):
            value = np.float64(row[j]) - origin[j]
            class_sum[j] += value
            sums_of_squares[j] += value * value


def compute_f_scores(X: Array, labeled_mask: Array, y: Array) -> Array:
    """Compute the one-way ANOVA F statistic of each feature over the labelled rows.

    Parameters
    ----------
    X : (n_samples, n_features)
    labeled_mask : (n_samples,)
    y : (n_labeled,)
        Class codes of the labelled rows.

    Returns
    -------
    (n_features,)
        0 for a constant feature.
    """
    class_counts = np.bincount(y)
    class_count = len(class_counts)
    class_sums = np.zeros((class_count, X.shape[1]))
    sums_of_squares = np.zeros(X.shape[1])
    _accumulate_moments(X, np.flatnonzero(labeled_mask), y, class_sums, sums_of_squares)
    explained = (1 / class_counts) @ class_sums**2
    between_classes = explained - class_sums.sum(axis=0) ** 2 / len(y)
    within_classes = np.maximum(sums_of_squares - explained, 1e-14 * sums_of_squares + 1e-300)
    return between_classes / within_classes * (len(y) - class_count) / (class_count - 1)


def select_top_indices(scores: Array, count: int) -> Array:
    """Return the indices of the `count` highest scores, in descending order of score."""
    top_indices = np.argpartition(-scores, min(count, len(scores)) - 1)[:count]
    return top_indices[np.argsort(-scores[top_indices], kind="stable")]
