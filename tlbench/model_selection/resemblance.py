"""Tests of whether the rows of a group are more alike than the known design explains."""

import numpy as np
from scipy.sparse import csr_array

from tlbench.solvers.groups import center_within_groups, combine_codes
from tlbench.utils.arrays import Array

_MAX_SAMPLED_COLUMNS = 2048
_MAX_SAMPLED_ENTRIES = 2_000_000
_MIN_SAMPLED_COLUMNS = 64
_PERMUTATION_COUNT = 399
_FIRST_BATCH_SIZE = 16
_MAX_EXCEEDANCES = 3  # Stop once more permutations reach the statistic, as the p-value is then above 0.01.
_MAX_OUTLIER_DEVIATIONS = 5


def sample_features(X: Array, row_indices: Array) -> Array:
    """Return evenly spaced columns of the rows `row_indices`, fewer of them if the rows are many."""
    affordable_count = _MAX_SAMPLED_ENTRIES // len(row_indices)
    column_count = min(np.clip(affordable_count, _MIN_SAMPLED_COLUMNS, _MAX_SAMPLED_COLUMNS), X.shape[1])
    columns = np.linspace(0, X.shape[1] - 1, column_count).round().astype(int)
    return X[np.ix_(row_indices, columns)].astype(float)


def compute_residuals(features: Array, *groupings: Array) -> Array:
    """Centre `features` (n, d) within each of `groupings` (n,) in turn, and standardise and clip the columns."""
    magnitudes = np.abs(features).max(axis=0)
    residuals = features / np.where(magnitudes > 0, magnitudes, 1)
    for groups in groupings:
        residuals = center_within_groups(groups, residuals)
    deviations = residuals.std(axis=0)
    residuals /= np.where(deviations > 1e-10, deviations, np.inf)
    return np.clip(residuals, -_MAX_OUTLIER_DEVIATIONS, _MAX_OUTLIER_DEVIATIONS, out=residuals)


def scale_to_unit_norm(vectors: Array) -> Array:
    """Divide each row by its norm. Rows that are zero up to rounding become zero."""
    norms = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / np.where(norms > 1e-8, norms, np.inf)


def compute_grouping_p_value(vectors: Array, groups: Array, blocks: Array, *, sign: int = 1) -> float:
    """Test the between-group sum of squares of `vectors` (m, d) by permuting `groups` (m,) within `blocks` (m,).

    A `sign` of 1 tests whether the vectors of a group are alike, and -1 whether they cancel. The result does not
    depend on a seed. Above 0.01 it is a coarse estimate.
    """
    order = np.argsort(blocks, kind="stable")
    vectors = vectors[order]
    blocks = combine_codes(blocks[order])
    groups = combine_codes(groups[order])
    observed = sign * _compute_sums_of_squares(vectors, groups[None])[0]
    threshold = observed - 1e-9 * (1 + abs(observed))
    max_batch_size = max(_MAX_SAMPLED_ENTRIES // vectors.size, 1)
    rng = np.random.default_rng(0)
    exceedance_count = 0
    permutation_count = 0
    while permutation_count < _PERMUTATION_COUNT and exceedance_count <= _MAX_EXCEEDANCES:
        batch_size = min(max(permutation_count, _FIRST_BATCH_SIZE), _PERMUTATION_COUNT - permutation_count)
        batch_size = min(batch_size, max_batch_size)
        permutations = np.argsort(blocks + rng.random((batch_size, len(blocks))), axis=1)
        statistics = sign * _compute_sums_of_squares(vectors, groups[permutations])
        exceedance_count += int(np.count_nonzero(statistics >= threshold))
        permutation_count += batch_size
    return (exceedance_count + 1) / (permutation_count + 1)


def _compute_sums_of_squares(vectors: Array, groupings: Array) -> Array:
    """Return the between-group sum of squares of `vectors` (m, d) under each of `groupings` (b, m) of equal sizes."""
    group_sizes = np.bincount(groupings[0])
    codes = groupings + len(group_sizes) * np.arange(len(groupings))[:, None]
    row_indices = np.tile(np.arange(len(vectors)), len(groupings))
    sums = csr_array((np.ones(codes.size), (codes.ravel(), row_indices))) @ vectors
    return np.einsum("ij,ij->i", sums, sums).reshape(len(groupings), -1) @ (1 / group_sizes)
