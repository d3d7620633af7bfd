"""Encoding and aggregation by group or class codes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array, hstack, issparse

from tlbench.utils.arrays import Array

_MAX_DENSE_ENTRIES = 1_000_000


def build_contingency_table(row_values: Array, column_values: Array) -> Array:
    """Count each pair of values. The rows and columns of the table are the sorted unique values."""
    row_levels, row_codes = np.unique(row_values, return_inverse=True)
    column_levels, column_codes = np.unique(column_values, return_inverse=True)
    pair_codes = row_codes * len(column_levels) + column_codes
    counts = np.bincount(pair_codes, minlength=len(row_levels) * len(column_levels))
    return counts.reshape(len(row_levels), len(column_levels))


def compute_excess_counts(counts: Array) -> Array:
    """Return the observed minus the expected counts of a contingency table, times its total.

    An entry is positive where a class is over-represented in a group. All are 0 if the proportions are equal.
    """
    return counts * counts.sum() - np.outer(counts.sum(axis=1), counts.sum(axis=0))


def encode_one_hot(codes: Array) -> Array:
    """Return dense indicators (n_samples, n_levels), with a column for each sorted unique value."""
    levels, level_indices = np.unique(codes, return_inverse=True)
    return (level_indices[:, None] == np.arange(len(levels))).astype(float)


def encode_sparse_one_hot(codes: Array, level_count: int) -> csr_array:
    """Return sparse indicators (n_samples, level_count). A code of -1 gives a row of zeros."""
    row_indices = np.flatnonzero(codes >= 0)
    ones = np.ones(len(row_indices))
    return csr_array((ones, (row_indices, codes[row_indices])), shape=(len(codes), level_count))


def stack_columns(blocks: Sequence[Any]) -> Any:
    """Stack dense and sparse matrices horizontally. The result is sparse above `_MAX_DENSE_ENTRIES` entries."""
    column_count = sum(block.shape[1] for block in blocks)
    if blocks[0].shape[0] * column_count <= _MAX_DENSE_ENTRIES:
        return np.hstack([to_dense(block) for block in blocks])
    return hstack([csr_array(block) for block in blocks], "csr")


def to_dense(matrix: Any) -> Array:
    return matrix.toarray() if issparse(matrix) else matrix


def combine_codes(*columns: Array) -> Array:
    """Return consecutive codes from 0 for the unique combinations of `columns`, in lexicographic order."""
    codes = np.zeros(len(columns[0]), int)
    for column in columns:
        levels, level_indices = np.unique(column, return_inverse=True)
        _, codes = np.unique(codes * len(levels) + level_indices, return_inverse=True)
    return codes


def sum_by_group(codes: Array, values: Array) -> Array:
    """Return the sums (n_groups, n_columns) of `values` (n_samples, n_columns) for each code."""
    return np.column_stack([np.bincount(codes, column) for column in values.T])


def compute_group_means(codes: Array, values: Array) -> Array:
    """Return the means (n_groups, n_columns) of `values` (n_samples, n_columns) for each code 0, 1, ..."""
    group_sizes = np.bincount(codes)
    row_indices = np.arange(len(codes))
    averaging_matrix = csr_array((1 / group_sizes[codes], (codes, row_indices)), shape=(len(group_sizes), len(codes)))
    return averaging_matrix @ values


def center_within_groups(groups: Array, values: Array) -> Array:
    """Subtract from each row of `values` (n_samples, n_columns) the mean of its group."""
    codes = combine_codes(groups)
    return values - compute_group_means(codes, values)[codes]


def split_indices_by_group(groups: Array) -> list[Array]:
    """Return the row indices of each group, in sorted order of the groups."""
    order = np.argsort(groups, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)


def is_constant_within(groups: Array, values: Array) -> bool:
    """Return whether `values` has a single value within every group."""
    return len(set(zip(groups.tolist(), values.tolist()))) == len(set(groups.tolist()))
