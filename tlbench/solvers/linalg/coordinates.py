"""Row-space coordinates of a wide matrix, computed in one double-precision pass over it."""

import numpy as np
from scipy.linalg import solve_triangular

from tlbench.solvers.linalg.kernels import (
    check_gram_finite,
    compute_blockwise_gram,
    compute_squared_norms,
    get_column_blocks,
    subtract_first_row,
)
from tlbench.solvers.linalg.span import factorize_gram
from tlbench.utils.arrays import Array


class Coordinates:
    """Coordinates that preserve all inner products among X[row_indices] and `extra_rows`.

    Parameters
    ----------
    X : (n_samples, n_features)
    row_indices : (n_rows,)
    extra_rows : (n_extra, n_features), optional

    Attributes
    ----------
    row_coordinates : (n_rows, rank + 1)
    extra_coordinates : (n_extra, rank + 1)
        The last column of both is zero. For a new row, it holds the distance from the span of the fitted rows.
    """

    def __init__(self, X: Array, row_indices: Array, extra_rows: Array | None = None) -> None:
        row_count = len(row_indices)
        self._X = X
        self._row_indices = row_indices
        self._extra_rows = np.empty((0, X.shape[1])) if extra_rows is None else extra_rows
        self._column_blocks = get_column_blocks(row_count, X.shape[1])
        gram = compute_blockwise_gram(self._read_block, self._column_blocks, row_count + len(self._extra_rows))
        check_gram_finite(gram)

        # The first row and the extra rows may have far larger norms than the differences. Rescale them, so that they
        # do not determine the numerical rank.
        differences = slice(1, row_count)
        scales = np.sqrt(gram.diagonal() * row_count / (gram[differences, differences].trace() or 1.0))
        scales[differences] = 1
        scales[scales == 0] = 1
        L, self._pivot_indices = factorize_gram(gram / np.outer(scales, scales))
        L *= scales[:, None]
        self._triangular_factor = L[self._pivot_indices]
        L[differences] += L[0]
        self.row_coordinates, self.extra_coordinates = np.split(np.pad(L, [(0, 0), (0, 1)]), [row_count])

    def _read_block(self, columns: slice) -> Array:
        """Return `columns` of the first row, of the later rows minus the first, and of the extra rows."""
        block = subtract_first_row(self._X[self._row_indices, columns], float)
        if len(self._extra_rows):
            return np.vstack([block, self._extra_rows[:, columns]])
        return block

    def transform_rows(self, X: Array) -> Array:
        """Return coordinates (len(X), rank + 1) that preserve each row's norm and its products with the fitted rows."""
        inner_products = np.zeros((len(self._pivot_indices), len(X)))
        difference_squared_norms = np.zeros(len(X))
        for columns in self._column_blocks:
            block = self._read_block(columns)
            differences = X[:, columns] - block[0]
            inner_products += block[self._pivot_indices] @ differences.T
            difference_squared_norms += compute_squared_norms(differences)
        projections = solve_triangular(self._triangular_factor, inner_products, lower=True).T
        residual_norms = np.sqrt(np.maximum(difference_squared_norms - compute_squared_norms(projections), 0))
        return np.column_stack([projections, residual_norms]) + self.row_coordinates[0]

    def to_features(self, weights: Array) -> Array:
        """Convert `weights` (rank + 1, n_outputs) on the coordinates to equivalent weights (n_features, n_outputs)."""
        row_weights = np.zeros((len(self._row_indices) + len(self._extra_rows), weights.shape[1]))
        row_weights[self._pivot_indices] = solve_triangular(self._triangular_factor.T, weights[:-1])
        return np.vstack([self._read_block(columns).T @ row_weights for columns in self._column_blocks])
