"""DI-SVM's penalty on the dependence between decision values and covariates (Zhou et al., Eq. 9).

With B the centred covariates, minimising ½βᵀKβ + CΣξ + (λ/2)βᵀKBBᵀKβ is a standard SVM on the kernel

    K̃ = K - KB (I/λ + BᵀKB)⁻¹ BᵀK,

which does not depend on the labels. One small eigendecomposition is reused for every λ.
"""

from typing import Any

import numpy as np

from tlbench.solvers.linalg.kernels import compute_total_variance
from tlbench.solvers.linalg.products import compute_excess_fraction
from tlbench.utils.arrays import Array


class DualPenalty:
    """The penalty for a kernel K (n_samples, n_samples) and `covariates` (n_samples, n_covariates)."""

    def __init__(self, K: Array, covariates: Array) -> None:
        B = covariates - covariates.mean(axis=0)
        KB = K @ B
        eigenvalues, eigenvectors = np.linalg.eigh(B.T @ KB)
        self._eigenvalues = np.maximum(eigenvalues, 0)
        self._B = B @ eigenvectors
        self._KB = KB @ eigenvectors

    def _compute_inverse_eigenvalues(self, lam: float) -> Array:
        """Return the eigenvalues of (I/λ + BᵀKB)⁻¹."""
        return lam / (1 + lam * self._eigenvalues)

    def transform_kernel(self, K_new: Array, lam: float) -> Array:
        """Convert the kernel `K_new` (n_queries, n_samples) between new rows and the training rows to K̃."""
        return K_new - (K_new @ self._B * self._compute_inverse_eigenvalues(lam)) @ self._KB.T

    def compute_dual_coefficients(self, u: Array, lam: float) -> Array:
        """Convert the multipliers u (n_outputs, n_samples) of the SVM on K̃ to the coefficients β on K."""
        return u - (u @ self._KB * self._compute_inverse_eigenvalues(lam)) @ self._B.T


class PrimalPenalty:
    """The same penalty on the weights w of X (n_samples, n_features): ½wᵀ(I + λXᵀBBᵀX)w.

    `covariates` (n_samples, n_covariates) may be sparse.
    """

    def __init__(self, X: Array, covariates: Any) -> None:
        cross_products = covariates.T @ X - np.outer(covariates.sum(axis=0), X.mean(axis=0))  # BᵀX
        eigenvalues, self._eigenvectors = np.linalg.eigh(cross_products.T @ cross_products)
        self._eigenvalues = np.where(eigenvalues > 1e-14 * eigenvalues[-1], eigenvalues, 0)

    def compute_feature_map(self, lam: float) -> Array:
        """Return W (n_features, n_features) such that DI-SVM on X is a standard SVM on XW."""
        return self._eigenvectors / np.sqrt(1 + lam * self._eigenvalues)


def compute_excess_offset(X: Array) -> Array | None:
    """Return the multiple of the mean row that `compute_excess_fraction` removes, or None if it is zero."""
    mean = X.mean(axis=0, dtype=float)
    excess_fraction = compute_excess_fraction(mean @ mean, compute_total_variance(X))
    return excess_fraction * mean if excess_fraction else None
