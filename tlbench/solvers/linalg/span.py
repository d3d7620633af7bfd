"""Exact low-dimensional representations of wide matrices, which avoid any (n_features, n_features) matrix."""

import numpy as np
from scipy.linalg import lapack, solve_triangular

from tlbench.solvers.linalg.kernels import compute_scatter_matrix
from tlbench.solvers.linalg.products import RowProducts
from tlbench.solvers.linalg.shapes import is_tall
from tlbench.utils.arrays import Array


def factorize_gram(gram: Array) -> tuple[Array, Array]:
    """Compute the pivoted Cholesky factorisation of a positive semi-definite `gram` (n, n).

    Returns
    -------
    L : (n, max(rank, 1))
        Coordinates with LLᵀ = gram.
    pivot_indices : (rank,)
        The rows that span all rows. L[pivot_indices] is lower triangular.
    """
    cholesky_factor, pivots, rank, _ = lapack.dpstrf(gram, lower=True)
    L = np.zeros((len(gram), max(rank, 1)))
    L[pivots - 1, :rank] = np.tril(cholesky_factor[:, :rank])
    return L, pivots[:rank] - 1


class RowSpan:
    """The row space of X (n_samples, n_features), for a single fit.

    Attributes
    ----------
    coordinates : (n_samples, n_coordinates)
        Rows with the same inner products as those of X, and with n_coordinates ≤ n_samples.
    """

    def __init__(self, X: Array) -> None:
        self._products = RowProducts(X) if X.shape[1] > len(X) else None
        if self._products is None:
            self.coordinates = X.astype(float, copy=False)
        else:
            self.coordinates, self._pivot_indices = factorize_gram(self._products.compute_gram())

    def to_features(self, directions: Array) -> Array:
        """Convert `directions` (n_coordinates, n_outputs) to equivalent weights (n_outputs, n_features) on X."""
        if self._products is None:
            return directions.T
        row_weights = np.zeros((directions.shape[1], len(self.coordinates)))
        if self._pivot_indices.size:
            triangular_factor = self.coordinates[self._pivot_indices]
            row_weights[:, self._pivot_indices] = solve_triangular(triangular_factor.T, directions).T
        return self._products.combine_rows(row_weights)


def compute_principal_axes(X: Array) -> tuple[Array, Array]:
    """Compute the singular value decomposition of X (n_samples, n_features) from its smaller Gram matrix.

    Returns
    -------
    singular_values : (rank,)
        Those above the rounding error, in descending order.
    axes : (n_features, rank)
        The right singular vectors. If X is zero, one zero vector with the singular value 1.
    """
    uses_row_gram = X.shape[1] > len(X)
    eigenvalues, eigenvectors = np.linalg.eigh(X @ X.T if uses_row_gram else X.T @ X)
    threshold = max(eigenvalues[-1], 0) * max(len(eigenvalues), 100) * np.finfo(float).eps
    keep_indices = np.flatnonzero(eigenvalues > threshold)[::-1]
    if not keep_indices.size:
        return np.ones(1), np.zeros((X.shape[1], 1))
    singular_values = np.sqrt(eigenvalues[keep_indices])
    if uses_row_gram:
        return singular_values, X.T @ eigenvectors[:, keep_indices] / singular_values
    return singular_values, eigenvectors[:, keep_indices]


def compute_principal_components(X: Array) -> Array:
    """Compute the principal axes (n_features, rank) of the centred rows, in descending order of variance."""
    if is_tall(*X.shape):
        # Any square root of the scatter matrix has the same axes as the centred rows.
        scatter_factor, _ = factorize_gram(compute_scatter_matrix(X, X.mean(axis=0)))
        _, axes = compute_principal_axes(scatter_factor.T)
    else:
        _, axes = compute_principal_axes(X - X.mean(axis=0))
    return axes


def normalize_rows(X: Array) -> Array:
    """Scale each row to unit Euclidean norm. A zero row stays zero."""
    norms = np.sqrt(np.einsum("ij,ij->i", X, X))[:, None]
    return X / np.where(norms > 0, norms, 1)
