"""The solvers of TCA, JDA, SSTCA, MIDA and SMIDA. Each constructor precomputes what does not depend on the labels.

In every signature, `labeled_mask` is (n_samples,) and `y` (n_labeled,) holds the class codes of the labelled rows.
"""

from typing import Any, NamedTuple

import numpy as np

from tlbench.solvers.linalg.kernels import compute_total_variance
from tlbench.solvers.linalg.span import normalize_rows
from tlbench.solvers.neighbours import assign_pseudo_labels
from tlbench.solvers.subspace import mmd
from tlbench.solvers.subspace.graphs import compute_gaussian_laplacian
from tlbench.solvers.subspace.pencil import KernelRange, Pencil
from tlbench.utils.arrays import Array

SSTCA_NEIGHBOR_COUNT = 5


class Projection(NamedTuple):
    """A linear map of the features and of any covariates, optionally followed by row normalisation."""

    directions: Array  # (n_features, dim)
    normalize: bool = False
    covariate_directions: Array | None = None  # (n_covariates, dim)

    def __call__(self, X: Array, covariates: Array | None = None) -> Array:
        """Return the embedding (n_samples, dim) of X (n_samples, n_features)."""
        return self.finalize_embedding(X @ self.directions, covariates)

    def finalize_embedding(self, Z: Array, covariates: Array | None) -> Array:
        """Return the embedding from Z = X @ directions, which may be overwritten."""
        if self.covariate_directions is not None and covariates is not None:
            Z += covariates @ self.covariate_directions
        return normalize_rows(Z) if self.normalize else Z


def _compute_label_factor(labeled_mask: Array, y: Array) -> Array:
    """Return Y with the label kernel K_y = YᵀY: ±1 for two classes, else centred one-hot; 0 on unlabelled rows."""
    class_masks = mmd.get_class_masks(mmd.expand_class_codes(labeled_mask, y))
    if len(class_masks) == 2:
        return (2.0 * class_masks[1:] - 1) * labeled_mask
    return (class_masks - 1 / len(class_masks)) * labeled_mask


class TcaSolver:
    """TCA and JDA: the leading eigenvectors of KHK w = θ(KMK + μI)w.

    Parameters
    ----------
    X : (n_samples, n_features)
    is_target : (n_samples,)
    normalize : bool
        Scale the rows of the input and of the embedding to unit norm, and M to unit Frobenius norm.
    pencil_class : subclass of Pencil
    """

    def __init__(self, X: Array, is_target: Array, normalize: bool, pencil_class: type[Pencil]) -> None:
        self._X = X
        self._is_target = is_target
        self._normalize = normalize
        kernel = KernelRange(normalize_rows(X) if normalize else X)
        self._pencil = pencil_class(kernel, kernel.scatter_matrix)
        self._marginal_contrast = mmd.compute_marginal_contrast(is_target)

    def compute_projection(self, dim: int, mu: float, codes: Array | None = None) -> Projection:
        """Solve for M = M₀, plus a conditional term M_c for each class if `codes` (n_samples,) is given."""
        E = self._marginal_contrast
        if codes is not None:
            class_masks = mmd.get_class_masks(codes)
            marginal_weight = len(class_masks) if self._normalize else 1
            E = np.vstack([E * np.sqrt(marginal_weight), mmd.compute_group_contrasts(self._is_target, class_masks)])
        if self._normalize:
            E = mmd.normalize_frobenius(E)
        return Projection(self._pencil.solve_with_penalty(E / np.sqrt(mu), dim), self._normalize)

    def compute_jda_projection(
        self, tca_projection: Projection, dim: int, mu: float, labeled_mask: Array, y: Array, passes: int
    ) -> Projection:
        """Solve JDA, with `tca_projection` as its first pass. Each pass gives unlabelled target rows 1-NN labels."""
        if passes <= 1:
            return tca_projection
        query_mask = self._is_target & ~labeled_mask

        def fit_and_relabel(codes: Array) -> tuple[Projection, Array]:
            projection = self.compute_projection(dim, mu, codes)
            return projection, assign_pseudo_labels(projection(self._X), labeled_mask, y, query_mask)

        initial_codes = assign_pseudo_labels(tca_projection(self._X), labeled_mask, y, query_mask)
        return mmd.refine_pseudo_labels(initial_codes, fit_and_relabel, passes - 1)


class SstcaSolver:
    """SSTCA: the leading eigenvectors of KH(γK_y + (1-γ)I)HK w = θ(K(M₀ + λL/n²)K + μI)w.

    Parameters
    ----------
    X : (n_samples, n_features)
    is_target : (n_samples,)
    """

    def __init__(self, X: Array, is_target: Array) -> None:
        self._kernel = KernelRange(X)
        mean_difference = self._kernel.multiply_centered(mmd.compute_marginal_contrast(is_target))
        self._mmd_term = mean_difference.T @ mean_difference
        LP = self._kernel.multiply_centered(compute_gaussian_laplacian(X, SSTCA_NEIGHBOR_COUNT))
        self._graph_term = self._kernel.multiply_centered(LP.T) / len(X) ** 2

    def build_pencil(self, mu: float, lam: float, pencil_class: type[Pencil]) -> Pencil:
        """Build the pencil without the label term."""
        B = self._mmd_term + lam * self._graph_term
        # On unscaled data, mu can be below the rounding error of B, and would then not make B positive definite.
        B[np.diag_indices_from(B)] += max(mu, 1e-14 * np.trace(B))
        return pencil_class(self._kernel, self._kernel.scatter_matrix, B)

    @staticmethod
    def compute_projection(pencil: Pencil, dim: int, label_weight: float, labeled_mask: Array, y: Array) -> Projection:
        """Solve a pencil from `build_pencil` for γ = `label_weight`."""
        Y = np.sqrt(label_weight) * _compute_label_factor(labeled_mask, y)
        return Projection(pencil.solve_with_reward(Y, dim, 1 - label_weight))


class MidaSolver:
    """MIDA and SMIDA: the eigenvectors of K(-HAAᵀH + μH + γHK_yH)K with the algebraically largest eigenvalues.

    Parameters
    ----------
    X : (n_samples, n_columns)
        The features, or their row-space coordinates.
    covariates : (n_samples, n_covariates)
        A, which may be sparse.
    augment : bool
        Append the covariates to X, multiplied by the root mean variance of the features.
    feature_count : int
        The number of original features.
    """

    def __init__(self, X: Array, covariates: Any, augment: bool, feature_count: int) -> None:
        self._row_count, self._column_count = X.shape
        self._covariate_scale = None
        if augment and covariates.shape[1]:
            self._covariate_scale = np.sqrt(compute_total_variance(X) / feature_count)
            self._kernel = KernelRange(X, self._covariate_scale * covariates)
        else:
            self._kernel = KernelRange(X)
        cross_products = self._kernel.multiply_centered(covariates.T)
        self._dependence_term = cross_products.T @ cross_products

    def build_pencil(self, mu: float, pencil_class: type[Pencil]) -> Pencil:
        """Build the pencil without the label term."""
        return pencil_class(self._kernel, mu * self._kernel.scatter_matrix - self._dependence_term)

    def compute_projection(
        self, pencil: Pencil, dim: int, label_weight: float = 0.0, labels: tuple[Array, Array] | None = None
    ) -> Projection:
        """Solve a pencil from `build_pencil` for γ = `label_weight`, with `labels` = (labeled_mask, y)."""
        if labels is not None and label_weight:
            Y = np.sqrt(label_weight) * _compute_label_factor(*labels)
        else:
            Y = np.empty((0, self._row_count))
        directions = pencil.solve_with_reward(Y, dim)
        covariate_directions = None
        if self._covariate_scale is not None:
            covariate_directions = self._covariate_scale * directions[self._column_count :]
        return Projection(directions[: self._column_count], covariate_directions=covariate_directions)
