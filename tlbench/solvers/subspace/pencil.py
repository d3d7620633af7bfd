"""The generalised eigenproblems A a = θ B a of the subspace methods, with labels as low-rank terms in A or B.

An embedding is Z = KW for unit-norm columns W. Only W = Ua affects it, for an orthonormal basis U of the range of K.
Every problem is therefore posed on P = KU, with the rank of K as its order, where A is symmetric and B is positive
definite. H is the centring matrix.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy.linalg import blas, cholesky, eigh, lapack

from tlbench.solvers.groups import to_dense
from tlbench.solvers.linalg.eigen import compute_leading_eigenpairs
from tlbench.solvers.linalg.kernels import compute_scatter_matrix
from tlbench.solvers.linalg.shapes import is_tall
from tlbench.solvers.linalg.span import factorize_gram
from tlbench.solvers.subspace.secular import compute_updated_eigenpairs
from tlbench.utils.arrays import Array


class KernelRange:
    """The linear kernel K = XXᵀ restricted to its range: K @ W = P @ a = X @ input_basis @ a.

    Parameters
    ----------
    X : (n_samples, n_features)
    extra_columns : (n_samples, n_extra), optional
        Further columns of X, which may be sparse.

    Attributes
    ----------
    input_basis : (n_features + n_extra, rank)
        XᵀU. U itself is never formed.
    scatter_matrix : (rank, rank)
        PᵀHP, which represents KHK.
    """

    def __init__(self, X: Array, extra_columns: Any = None) -> None:
        row_count = len(X)
        if extra_columns is not None and not is_tall(row_count, X.shape[1] + extra_columns.shape[1]):
            X = np.hstack([X, to_dense(extra_columns)])
            extra_columns = None
        self._column_blocks = [X] if extra_columns is None else [X, extra_columns]
        self._mean = np.concatenate([block.mean(axis=0) for block in self._column_blocks])
        self._HP = None  # Not stored for tall data, where it would be as large as X.

        if is_tall(*X.shape):
            input_scatter = compute_scatter_matrix(X, X.mean(axis=0))
            if extra_columns is not None:
                extra_scatter = self._multiply_centered_input(extra_columns.T)
                upper_block = np.hstack([input_scatter, extra_scatter[:, : X.shape[1]].T])
                input_scatter = np.vstack([upper_block, extra_scatter])
            self.input_basis, _ = factorize_gram(input_scatter + row_count * np.outer(self._mean, self._mean))
            self.scatter_matrix = self.input_basis.T @ input_scatter @ self.input_basis
        else:
            self.input_basis = X.T if X.shape[1] >= row_count else factorize_gram(X.T @ X)[0]  # X.T is for U = I.
            self._HP = (X - self._mean) @ self.input_basis
            self.scatter_matrix = self._HP.T @ self._HP

    def _multiply_centered_input(self, Y: Any) -> Array:
        """Return YHX, without centring X."""
        products = np.hstack([to_dense(Y @ block) for block in self._column_blocks])
        return products - np.outer(Y.sum(axis=1), self._mean)

    def multiply_centered(self, Y: Any) -> Array:
        """Return YHP (n_rows, rank), for Y (n_rows, n_samples), which may be sparse."""
        if self._HP is None:
            return self._multiply_centered_input(Y) @ self.input_basis
        return Y @ self._HP


class Pencil(ABC):
    """The matrix pencil (A, B) on the range of a kernel. B defaults to the identity.

    Both solve methods return the leading directions (n_features, ≤ dim) in the input space. They drop directions whose
    eigenvalue is not positive, but always return at least one.
    """

    @abstractmethod
    def __init__(self, kernel: KernelRange, A: Array, B: Array | None = None) -> None: ...

    @abstractmethod
    def solve_with_reward(self, Y: Array, dim: int, weight: float = 1.0) -> Array:
        """Solve with A replaced by weight × A + KHYᵀYHK, for Y (n_rows, n_samples)."""

    @abstractmethod
    def solve_with_penalty(self, E: Array, dim: int) -> Array:
        """Solve with B replaced by B + KEᵀEK, for E (n_rows, n_samples) with zero row sums. A must be semi-definite."""


class DirectPencil(Pencil):
    """A pencil for one or two solves. Each is a partial eigendecomposition, for the leading directions only."""

    def __init__(self, kernel: KernelRange, A: Array, B: Array | None = None) -> None:
        self._kernel = kernel
        self._A = A
        self._whitener = None
        if B is not None:
            # Reduce to a standard eigenproblem with the inverse Cholesky factor of B.
            self._whitener, _ = lapack.dtrtri(cholesky(B.T, check_finite=False))
            self._A = blas.dtrmm(1, self._whitener, blas.dtrmm(1, self._whitener, A.T, side=1), trans_a=1).T

    def solve_with_reward(self, Y: Array, dim: int, weight: float = 1.0) -> Array:
        V = self._whiten_factor(Y)
        eigenvalues, eigenvectors = compute_leading_eigenpairs(_add_product_in_place(weight * self._A, V, V), dim)
        return self._to_directions(eigenvalues, eigenvectors)

    def solve_with_penalty(self, E: Array, dim: int) -> Array:
        # With (I + VᵀV)^-½ = I - SᵀS, the problem is the symmetric (I - SᵀS) A (I - SᵀS) = A + SᵀT + TᵀS.
        singular_values, Vt = _compute_truncated_svd(self._whiten_factor(E))
        S = np.sqrt(1 - 1 / np.hypot(singular_values, 1))[:, None] * Vt
        SA = S @ self._A
        T = SA @ S.T @ S / 2 - SA
        updated_A = _add_product_in_place(self._A.copy(), np.vstack([S, T]), np.vstack([T, S]))
        eigenvalues, eigenvectors = compute_leading_eigenpairs(updated_A, dim)
        return self._to_directions(eigenvalues, eigenvectors - (eigenvectors @ S.T) @ S)

    def _whiten_factor(self, Y: Array) -> Array:
        """Return V = YHP in the basis in which B is the identity."""
        V = self._kernel.multiply_centered(Y)
        return V if self._whitener is None else V @ self._whitener

    def _to_directions(self, eigenvalues: Array, eigenvectors: Array) -> Array:
        vectors = _select_positive_eigenvectors(eigenvalues, eigenvectors, float(np.linalg.norm(self._A)))
        if self._whitener is not None:
            vectors = self._whitener @ vectors
        return self._kernel.input_basis @ (vectors / _compute_column_norms(vectors))


class DiagonalPencil(Pencil):
    """A pencil for many solves. It is diagonalised once, and each solve is a low-rank update of the diagonal Θ."""

    def __init__(self, kernel: KernelRange, A: Array, B: Array | None = None) -> None:
        eigenvalues, eigenvectors = eigh(A, B, driver="evd" if B is None else "gvd", check_finite=False)
        self._kernel = kernel
        self._eigenvalues = eigenvalues[::-1].copy()
        self._eigenbasis = eigenvectors[:, ::-1].copy()
        self._is_orthonormal = B is None
        self._input_basis = kernel.input_basis @ self._eigenbasis

    def solve_with_reward(self, Y: Array, dim: int, weight: float = 1.0) -> Array:
        V = self._kernel.multiply_centered(Y) @ self._eigenbasis
        eigenvalues, eigenvectors = compute_updated_eigenpairs(weight * self._eigenvalues, V, 1, dim)
        return self._to_directions(eigenvalues, eigenvectors)

    def solve_with_penalty(self, E: Array, dim: int) -> Array:
        # With (I + VᵀV)⁻¹ = I - SᵀS, the problem is the symmetric Θ - Θ^½ SᵀS Θ^½.
        singular_values, Vt = _compute_truncated_svd(self._kernel.multiply_centered(E) @ self._eigenbasis)
        S = (singular_values / np.hypot(singular_values, 1))[:, None] * Vt
        sqrt_eigenvalues = np.sqrt(np.maximum(self._eigenvalues, 0))
        eigenvalues, eigenvectors = compute_updated_eigenpairs(sqrt_eigenvalues**2, S * sqrt_eigenvalues, -1, dim)
        eigenvectors = eigenvectors * sqrt_eigenvalues
        return self._to_directions(eigenvalues, eigenvectors - (eigenvectors @ S.T) @ S)

    def _to_directions(self, eigenvalues: Array, eigenvectors: Array) -> Array:
        vectors = _select_positive_eigenvectors(eigenvalues, eigenvectors, float(np.linalg.norm(self._eigenvalues)))
        # An orthonormal basis preserves norms, which saves a matrix product.
        norms = _compute_column_norms(vectors if self._is_orthonormal else self._eigenbasis @ vectors)
        return self._input_basis @ (vectors / norms)


def _compute_truncated_svd(V: Array) -> tuple[Array, Array]:
    """Return the singular values above the rounding error, and their right singular vectors as rows."""
    _, singular_values, Vt = np.linalg.svd(V, full_matrices=False)
    keep_mask = singular_values > 1e-12 * singular_values[:1]
    return singular_values[keep_mask], Vt[keep_mask]


def _add_product_in_place(A: Array, left: Array, right: Array) -> Array:
    """Return A + leftᵀ right, and overwrite A."""
    if not len(left):
        return A
    return blas.dgemm(1, right.T, left.T, 1, A.T, trans_b=1, overwrite_c=True).T


def _select_positive_eigenvectors(eigenvalues: Array, eigenvectors: Array, matrix_norm: float) -> Array:
    """Return as columns the eigenvectors whose eigenvalue exceeds the rounding error, and at least the first."""
    positive_count = np.count_nonzero(eigenvalues > 1e-13 * max(eigenvalues[0], matrix_norm))
    return eigenvectors[: max(positive_count, 1)].T


def _compute_column_norms(vectors: Array) -> Array:
    """Return the norm of each column, or 1 for a zero column."""
    norms = np.linalg.norm(vectors, axis=0)
    return np.where(norms > 0, norms, 1)
