"""The 1-nearest-neighbour classifier."""

import numpy as np

from tlbench.solvers.linalg.kernels import compute_squared_norms
from tlbench.solvers.subspace.mmd import expand_class_codes
from tlbench.utils.arrays import Array


def compute_nearest_neighbor_scores(squared_distances: Array, y: Array) -> Array:
    """Score each class by the negative squared distance to its nearest training row.

    Parameters
    ----------
    squared_distances : (n_queries, n_train)
    y : (n_train,)
        Class codes.

    Returns
    -------
    (n_queries, n_outputs)
        For two classes, one column: the score of class 1 minus that of class 0.
    """
    class_distances = [squared_distances[:, y == code].min(axis=1) for code in range(y.max() + 1)]
    scores = -np.stack(class_distances, axis=1)
    if scores.shape[1] == 2:
        return scores[:, 1:] - scores[:, :1]
    return scores


def assign_pseudo_labels(Z: Array, labeled_mask: Array, y: Array, query_mask: Array) -> Array:
    """Give each row in `query_mask` the class of its nearest labelled row.

    Parameters
    ----------
    Z : (n_samples, n_features)
    labeled_mask, query_mask : (n_samples,)
    y : (n_labeled,)
        Class codes of the labelled rows.

    Returns
    -------
    (n_samples,)
        `y` on the labelled rows, pseudo-labels on the query rows, and `UNLABELED` elsewhere.
    """
    codes = expand_class_codes(labeled_mask, y)
    Z_labeled = Z[labeled_mask]
    similarities = Z[query_mask] @ Z_labeled.T - compute_squared_norms(Z_labeled) / 2
    codes[query_mask] = y[similarities.argmax(axis=1)]
    return codes
