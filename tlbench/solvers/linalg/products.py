"""Mixed-precision products of the rows of a matrix, for a single fit."""

from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import lapack

from tlbench.solvers.linalg.kernels import (
    check_gram_finite,
    compute_blockwise_gram,
    compute_squared_norms,
    get_column_blocks,
    multiply_blockwise,
    subtract_first_row,
)
from tlbench.utils.arrays import Array

_FLOAT32_COLUMN_THRESHOLD = 2048  # Up to this column count, checking float32 results costs more than it saves.
_MIN_FLOAT32_EIGENVALUE = 0.01  # For unit-norm rows. Down to this eigenvalue, float32 is accurate to about 1e-5.
_NULL_EIGENVALUE = 1e-10  # An eigenvalue up to this is the rounding error of float32 rows.
_OFFSET_DISTANCE_RATIO = 0.2  # A lower squared distance of two rows over their squared norm implies a common offset.
_MAX_OFFSET_RATIO = 1e3  # The squared norm of the mean row over the total variance


def compute_excess_fraction(mean_squared_norm: float, total_variance: float) -> float:
    """Return the fraction of the mean row to subtract from all rows, to bound it by `_MAX_OFFSET_RATIO`.

    In a model without an intercept, a large mean acts as one. The bounded mean still does, and causes no loss of
    precision.
    """
    max_squared_norm = _MAX_OFFSET_RATIO * total_variance
    if mean_squared_norm > max_squared_norm:
        return 1 - float(np.sqrt(max_squared_norm / mean_squared_norm))
    return 0.0


class RowProducts:
    """The Gram matrix XXᵀ, and linear combinations of the rows of X (n_samples, n_features).

    A float32 X is multiplied in float32, which is twice as fast, if each eigenvalue of its Gram matrix is either far
    above the rounding error or null, as after centring. Any other X is multiplied in float64.

    Products are computed from a basis B. It is X, unless a common offset would cause cancellation: B then holds the
    first row, and the later rows minus the first. In both cases, X[i] = row_weights[i] * B[i] + offset_weights @ B.
    """

    def __init__(self, X: Array) -> None:
        self._X = X
        squared_norm, squared_distance = compute_squared_norms(subtract_first_row(X[[0, -1]], float))
        self._has_offset = squared_distance < _OFFSET_DISTANCE_RATIO * squared_norm
        self._offset_weights = 1 - self._row_weights

        float32_result = None
        if X.dtype == np.float32 and X.shape[1] > _FLOAT32_COLUMN_THRESHOLD:
            float32_result = self._try_float32_gram()
        self._range_projector: Array | None = None
        if float32_result is None:
            self._basis_gram = check_gram_finite(self._compute_basis_gram(float))
        else:
            self._basis_gram, self._range_projector = float32_result

    @property
    def _row_weights(self) -> Array:
        """(n_samples,) ones, but 0 for the first row if that row is the common offset."""
        row_weights = np.ones(len(self._X))
        if self._has_offset:
            row_weights[0] = 0
        return row_weights

    def compute_gram(self) -> Array:
        """Return XXᵀ (n_samples, n_samples)."""
        if not self._offset_weights.any():
            return self._basis_gram
        row_weights = self._row_weights
        offset_products = self._basis_gram @ self._offset_weights
        cross_terms = row_weights * offset_products + self._offset_weights @ offset_products / 2
        return np.outer(row_weights, row_weights) * self._basis_gram + np.add.outer(cross_terms, cross_terms)

    def combine_rows(self, weights: Array) -> Array:
        """Return weights @ X, for `weights` (n_outputs, n_samples)."""
        basis_weights = weights * self._row_weights + np.outer(weights.sum(axis=1), self._offset_weights)
        if self._range_projector is not None:
            basis_weights = (basis_weights @ self._range_projector).astype(np.float32)
        return self._combine_basis_rows(basis_weights)

    def remove_excess_offset(self) -> bool:
        """Subtract `compute_excess_offset(X)` from X in all later products. Return whether there is an excess."""
        gram = self._basis_gram
        averaging_weights = self._row_weights / len(self._X)
        mean_weights = averaging_weights + self._offset_weights
        total_variance = float(averaging_weights @ gram.diagonal() - averaging_weights @ gram @ averaging_weights)
        excess_fraction = compute_excess_fraction(float(mean_weights @ gram @ mean_weights), max(total_variance, 0.0))
        self._offset_weights -= excess_fraction * mean_weights
        return excess_fraction > 0

    def _read_basis_block(self, dtype: Any, columns: slice) -> Array:
        block = self._X[:, columns]
        return subtract_first_row(block, dtype) if self._has_offset else block.astype(dtype, copy=False)

    def _compute_basis_gram(self, dtype: Any) -> Array:
        """Compute BBᵀ from blocks of type `dtype`."""
        read_block = partial(self._read_basis_block, dtype)
        return compute_blockwise_gram(read_block, get_column_blocks(*self._X.shape), len(self._X))

    def _combine_basis_rows(self, weights: Array) -> Array:
        """Compute weights @ B in the precision of `weights`."""
        if weights.dtype == self._X.dtype and not self._has_offset:
            return weights @ self._X
        read_block = partial(self._read_basis_block, weights.dtype)
        return multiply_blockwise(weights, read_block, self._X.shape, weights.dtype)

    def _try_float32_gram(self) -> tuple[Array, Array] | None:
        """Compute BBᵀ in float32, or return None if that is not accurate enough.

        Returns
        -------
        gram : (n_samples, n_samples)
            BBᵀ without the rounding error in its null space.
        range_projector : (n_samples, n_samples)
            The matrix that removes the null space from weights on B.
        """
        row_count, column_count = self._X.shape
        gram = self._compute_basis_gram(np.float32)
        norms = np.sqrt(gram.diagonal())
        if not (norms.min() > 1e-10 and norms.max() < 1e10):
            return None
        cosines = gram / np.outer(norms, norms)
        identity = np.eye(row_count)
        _, has_small_eigenvalues = lapack.dpotrf(cosines - _MIN_FLOAT32_EIGENVALUE * identity, overwrite_a=1)
        if not has_small_eigenvalues:
            return gram, identity
        if column_count < 20 * row_count:  # The float64 product then costs less than the eigendecomposition.
            return None

        eigenvalues, eigenvectors = np.linalg.eigh(cosines)
        is_large = eigenvalues > _MIN_FLOAT32_EIGENVALUE
        # Rounding error hides the small eigenvalues in the Gram matrix, so measure them on the rows themselves.
        residual = self._combine_basis_rows((eigenvectors[:, ~is_large].sum(axis=1) / norms).astype(np.float32))
        if residual @ residual > np.count_nonzero(~is_large) * _NULL_EIGENVALUE:
            return None
        range_vectors = eigenvectors[:, is_large]
        scaled_vectors = norms[:, None] * range_vectors
        gram_factor = scaled_vectors * np.sqrt(eigenvalues[is_large])
        return gram_factor @ gram_factor.T, scaled_vectors @ (range_vectors.T / norms)
