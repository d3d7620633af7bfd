"""Manifold embedded distribution alignment (Wang et al., 2018).

The solution is β = ((E + λM + ρL)K + ηI)⁻¹EY, where the diagonal E marks the labelled rows. The inverse for E = I and
M = 0 does not depend on the labels and is computed once; the unlabelled rows and M are low-rank corrections to it.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, solve

from tlbench.exceptions import FitError
from tlbench.solvers.linalg.kernels import compute_kernel_matrix
from tlbench.solvers.linalg.span import compute_principal_components, normalize_rows
from tlbench.solvers.subspace import mmd
from tlbench.solvers.subspace.graphs import compute_cosine_laplacian
from tlbench.utils.arrays import Array

NEIGHBOR_COUNT = 10
RBF_GAMMA = 0.5
_MAX_CACHED_DISTANCES = 2000
_SINGULAR_SYSTEM_MESSAGE = "MEDA's linear system is singular. Use a larger eta."


def compute_domain_axes(X: Array, is_target: Array) -> tuple[Array, Array]:
    """Compute the principal axes (n_features, rank) of the source and of the target, truncated to the lower rank.

    An empty domain gets the axes of all rows.
    """
    source_axes = compute_principal_components(X if is_target.all() else X[~is_target])
    target_axes = compute_principal_components(X[is_target] if is_target.any() else X)
    rank = min(source_axes.shape[1], target_axes.shape[1])
    return source_axes[:, :rank], target_axes[:, :rank]


def compute_geodesic_flow(source_axes: Array, target_axes: Array) -> Array:
    """Compute a square root of the geodesic flow kernel G = ∫ΦₜΦₜᵀ, for the geodesic Φ between two subspaces.

    For each pair of principal vectors at angle θ, their sum and their difference are eigenvectors of G, with the
    eigenvalues (1 ± sin θ / θ) / 2.

    Parameters
    ----------
    source_axes, target_axes : (n_features, dim)
        Orthonormal bases.

    Returns
    -------
    F : (n_features, 2 * dim)
        FFᵀ = G.
    """
    U, _, Vt = np.linalg.svd(source_axes.T @ target_axes)
    source_vectors = source_axes @ U
    target_vectors = target_axes @ Vt.T
    sums = source_vectors + target_vectors
    differences = source_vectors - target_vectors
    half_angles = np.arctan2(np.linalg.norm(differences, axis=0), np.linalg.norm(sums, axis=0)).clip(1e-4)
    sinc = np.sin(2 * half_angles) / (2 * half_angles)
    scaled_sums = sums * np.sqrt((1 + sinc) / 8) / np.cos(half_angles)
    scaled_differences = differences * np.sqrt((1 - sinc) / 8) / np.sin(half_angles)
    return np.hstack([scaled_sums, scaled_differences])


def _solve_shifted_system(A: Array, B: Array) -> Array:
    """Return (A + I)⁻¹B, and overwrite the symmetric A. The checks of scipy.linalg.solve cost more than this solve."""
    A.ravel()[:: len(A) + 1] += 1
    _, solution, lapack_status = lapack.dposv(A.T, B, lower=True, overwrite_a=True)
    if lapack_status:
        raise FitError(_SINGULAR_SYSTEM_MESSAGE)
    return solution


class ManifoldEmbedding:
    """The rows of X in the feature space of the geodesic flow kernel, and their neighbourhood graph.

    Parameters
    ----------
    X : (n_samples, n_features)
    is_target : (n_samples,)
    axes_by_domain : pair of (n_features, rank)
        From `compute_domain_axes`.
    dim : int
        The number of axes to use from each domain.

    Attributes
    ----------
    flow : (n_features, 2 * dim)
        From `compute_geodesic_flow`.
    Z : (n_samples, 2 * dim)
        X @ flow, with rows of unit norm.
    laplacian : (n_samples, n_samples)
    """

    def __init__(self, X: Array, is_target: Array, axes_by_domain: tuple[Array, Array], dim: int) -> None:
        source_axes, target_axes = axes_by_domain
        self.is_target = is_target
        self.flow = compute_geodesic_flow(source_axes[:, :dim], target_axes[:, :dim])
        self.Z = normalize_rows(X @ self.flow)
        self._cosines = self.Z @ self.Z.T
        self.laplacian = compute_cosine_laplacian(self._cosines, NEIGHBOR_COUNT)
        self._marginal_contrast = mmd.compute_marginal_contrast(is_target)
        self._distance_cache: dict[bytes, float] = {}
        self._marginal_distance = self._get_a_distance(np.arange(len(X)))

    def assign_pseudo_labels(self, labeled_mask: Array, y: Array, query_mask: Array) -> Array:
        """Return `neighbours.assign_pseudo_labels` for Z, computed from the stored cosines."""
        codes = mmd.expand_class_codes(labeled_mask, y)
        similarities = (self._cosines[query_mask] - self._cosines.diagonal() / 2)[:, labeled_mask]
        codes[query_mask] = y[similarities.argmax(axis=1)]
        return codes

    def compute_mmd_factor(self, codes: Array) -> Array:
        """Compute the factor (n_contrasts, n_samples) of M ∝ (1 - μ) n_classes M₀ + μΣM_c, for the class `codes`.

        μ is the mean class-conditional A-distance, as a fraction of its sum with the marginal A-distance.
        """
        class_masks = mmd.get_class_masks(codes)
        class_contrasts = mmd.compute_group_contrasts(self.is_target, class_masks)
        mu = 0.5
        if len(class_contrasts):
            class_distances = [self._get_a_distance(contrast.nonzero()[0]) for contrast in class_contrasts]
            conditional_distance = sum(class_distances) / len(class_distances)
            total_distance = conditional_distance + self._marginal_distance
            if total_distance:
                mu = conditional_distance / total_distance
        marginal_term = np.sqrt((1 - mu) * len(class_masks)) * self._marginal_contrast
        return mmd.normalize_frobenius(np.vstack([marginal_term, np.sqrt(mu) * class_contrasts]))

    def _get_a_distance(self, row_indices: Array) -> float:
        """Return `_compute_a_distance(row_indices)` from a bounded cache."""
        key = row_indices.tobytes()
        distance = self._distance_cache.get(key)
        if distance is None:
            distance = self._compute_a_distance(row_indices)
            if len(self._distance_cache) > _MAX_CACHED_DISTANCES:
                self._distance_cache.clear()
            self._distance_cache[key] = distance
        return distance

    def _compute_a_distance(self, row_indices: Array) -> float:
        """Compute the proxy A-distance 2(1 - 2 × error), for a ridge classifier of source versus target rows."""
        domain_signs = np.where(self.is_target[row_indices], 1.0, -1.0)
        if len(row_indices) < 1.5 * self.Z.shape[1]:
            # In the dual, the residuals are (K + I)⁻¹(domain_signs - b), for the intercept b that makes their sum zero.
            K = self._cosines.take(row_indices, axis=0).take(row_indices, axis=1)
            right_hand_sides = np.array([domain_signs, np.ones(len(row_indices))]).T
            signs_solution, ones_solution = _solve_shifted_system(K, right_hand_sides).T
            intercept = signs_solution.sum() / ones_solution.sum()
            predictions = domain_signs - signs_solution + ones_solution * intercept
        else:
            Z = self.Z[row_indices]
            Z -= Z.mean(axis=0)
            predictions = domain_signs.mean() + Z @ _solve_shifted_system(Z.T @ Z, domain_signs @ Z)
        error_count = np.count_nonzero(predictions * domain_signs <= 1e-10)
        return max(2 - 4 * error_count / len(row_indices), 0.0)


class MedaSolution(NamedTuple):
    """The fitted classifier."""

    scores: Array  # (n_samples, n_classes) Kβ
    beta: Array  # (n_samples, n_classes)


class MedaSolver:
    """The symmetric matrix G = K((I + ρL)K + ηI)⁻¹ of an embedding, which is reused for any labels and any λ."""

    def __init__(self, embedding: ManifoldEmbedding, kernel: str, eta: float, rho: float) -> None:
        self._eta = eta
        self._rho = rho
        K = compute_kernel_matrix(embedding.Z, embedding.Z, kernel, RBF_GAMMA)
        system_matrix = K + rho * K @ embedding.laplacian + eta * np.eye(len(K))
        self._G = solve(system_matrix, K, assume_a="gen", check_finite=False)

    def fit(self, embedding: ManifoldEmbedding, labeled_mask: Array, y: Array, lam: float, passes: int) -> MedaSolution:
        """Solve for β, and refine the pseudo-labels of the unlabelled target rows.

        Parameters
        ----------
        embedding : ManifoldEmbedding
            The one that the constructor received.
        labeled_mask : (n_samples,)
        y : (n_labeled,)
            Class codes of the labelled rows.
        lam : float
            Weight of the MMD term.
        passes : int
            Maximum number of pseudo-labelling iterations.
        """
        G = self._G
        query_mask = embedding.is_target & ~labeled_mask
        unlabeled_indices = np.flatnonzero(~labeled_mask)
        G_unlabeled = G[unlabeled_indices]
        capacitance = np.eye(len(unlabeled_indices)) - G_unlabeled[:, unlabeled_indices]
        cholesky_factor, lapack_status = lapack.dpotrf(capacitance)
        if lapack_status:
            raise FitError(_SINGULAR_SYSTEM_MESSAGE)

        def apply_smoother(R: Array) -> Array:
            """Return RK((E + ρL)K + ηI)⁻¹, by Woodbury's identity over the unlabelled rows."""
            RG = R @ G
            if not unlabeled_indices.size:
                return RG
            correction, _ = lapack.dpotrs(cholesky_factor, RG[:, unlabeled_indices].T)
            return RG + correction.T @ G_unlabeled

        # Y and the scores are transposed: (n_classes, n_samples).
        Y = mmd.get_class_masks(mmd.expand_class_codes(labeled_mask, y)).astype(float)
        unaligned_scores = apply_smoother(Y)

        def fit_and_relabel(codes: Array) -> tuple[tuple[Array, Array], Array]:
            mmd_factor = np.sqrt(lam) * embedding.compute_mmd_factor(codes)
            scores = unaligned_scores
            if len(mmd_factor):
                smoothed_factor = apply_smoother(mmd_factor)
                correction = _solve_shifted_system(smoothed_factor @ mmd_factor.T, mmd_factor @ unaligned_scores.T)
                scores = unaligned_scores - correction.T @ smoothed_factor
            return (scores, mmd_factor), np.where(query_mask, scores.argmax(axis=0), codes)

        initial_codes = embedding.assign_pseudo_labels(labeled_mask, y, query_mask)
        scores, mmd_factor = mmd.refine_pseudo_labels(initial_codes, fit_and_relabel, passes)
        mmd_term = (scores @ mmd_factor.T) @ mmd_factor
        graph_term = self._rho * scores @ embedding.laplacian
        beta = (Y - scores * labeled_mask - mmd_term - graph_term) / self._eta
        return MedaSolution(scores.T, beta.T)


def compute_meda_scores(projected_rows: Array, Z: Array, kernel: str, beta: Array) -> Array:
    """Compute the scores (n_queries, n_classes) of `projected_rows` = X @ flow, for the embedded training rows Z."""
    return compute_kernel_matrix(normalize_rows(projected_rows), Z, kernel, RBF_GAMMA) @ beta
