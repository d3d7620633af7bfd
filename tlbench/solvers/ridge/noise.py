"""A low-rank noise covariance S = RᵀR, stored as the orthogonal rows R, and whitening by it."""

import numpy as np

from tlbench.solvers.linalg.kernels import combine_rows, compute_inner_products, compute_squared_norms
from tlbench.utils.arrays import Array

_MIN_RELATIVE_EIGENVALUE = 1e-10


def compute_noise_factor(residuals: Array) -> Array:
    """Compute orthogonal rows R with RᵀR proportional to residualsᵀresiduals.

    Parameters
    ----------
    residuals : (n_samples, n_features)

    Returns
    -------
    (rank, n_features)
        Scaled to a mean squared norm of 1.
    """
    uses_row_gram = residuals.shape[1] > len(residuals)
    if uses_row_gram:
        gram = compute_inner_products(residuals, residuals)
    else:
        columns = residuals.T.astype(float, copy=False)
        gram = columns @ columns.T
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    keep_mask = eigenvalues > _MIN_RELATIVE_EIGENVALUE * eigenvalues.max(initial=0)
    if not keep_mask.any():
        return np.empty((0, residuals.shape[1]))
    eigenvalues = eigenvalues[keep_mask]
    eigenvectors = eigenvectors[:, keep_mask]
    if uses_row_gram:
        return combine_rows(eigenvectors.T / np.sqrt(eigenvalues.mean()), residuals)
    return (eigenvectors * np.sqrt(eigenvalues / eigenvalues.mean())).T


class Whitening:
    """Powers of S + shrinkage × I, for S = RᵀR and the orthogonal rows R = `noise_factor` (rank, n_features).

    No (n_features, n_features) matrix is formed.
    """

    def __init__(self, noise_factor: Array) -> None:
        self._noise_factor = noise_factor
        self._eigenvalues = compute_squared_norms(noise_factor)

    def project_rows(self, X: Array) -> Array:
        """Return the coordinates (n_samples, rank) of the rows of X on the eigenvectors of S."""
        return compute_inner_products(X, self._noise_factor) / np.sqrt(self._eigenvalues)

    def apply_power(self, X: Array, shrinkage: float, power: float) -> Array:
        """Return X(S + shrinkage × I)^power."""
        weights = self.project_rows(X) * self._compute_correction(shrinkage, power) / np.sqrt(self._eigenvalues)
        return shrinkage**power * X + combine_rows(weights, self._noise_factor)

    def compute_whitened_gram(self, gram: Array, projections: Array, shrinkage: float) -> Array:
        """Return X(S + shrinkage × I)⁻¹Xᵀ, from `gram` = XXᵀ and `projections` = project_rows(X)."""
        return gram / shrinkage + projections * self._compute_correction(shrinkage, -1) @ projections.T

    def _compute_correction(self, shrinkage: float, power: float) -> Array:
        """Return the eigenvalues of (S + shrinkage × I)^power - shrinkage^power × I on the range of S."""
        return (self._eigenvalues + shrinkage) ** power - shrinkage**power
