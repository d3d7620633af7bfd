"""Ridge regression with unpenalised group means, for many penalties and training sets at once.

With Q an orthonormal basis of the contrasts within groups, G = Q(QᵀKQ + αI)⁻¹Qᵀ and c = GY, the residuals of a held-out
block B of rows are (G_BB)⁻¹c_B. One eigendecomposition is therefore reused for every α and every block.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, helmert, lapack

from tlbench.exceptions import FitError
from tlbench.solvers.groups import split_indices_by_group
from tlbench.solvers.linalg.kernels import compute_scatter_matrix
from tlbench.solvers.linalg.span import factorize_gram
from tlbench.utils.arrays import Array


def encode_class_signs(y: Array, class_count: int) -> Array:
    """Encode class codes as ±1 (n_samples, n_outputs): one-vs-rest, or only the column of class 1 for two classes."""
    signs = np.where(y[:, None] == np.arange(class_count), 1.0, -1.0)
    return signs[:, 1:] if class_count == 2 else signs


def build_contrast_basis(groups: Array) -> Array:
    """Build orthonormal columns (n_samples, n_samples - n_groups) that sum to 0 in one group and are 0 outside it."""
    group_indices = split_indices_by_group(groups)
    helmert_by_size = {size: helmert(size).T for size in set(map(len, group_indices))}
    Q = np.zeros((len(groups), len(groups) - len(group_indices)))
    start = 0
    for row_indices in group_indices:
        stop = start + len(row_indices) - 1
        Q[row_indices, start:stop] = helmert_by_size[len(row_indices)]
        start = stop
    return Q


class RidgeBatch(NamedTuple):
    """Fitted ridge models, indexed by penalty and training set."""

    weights: Array  # (n_alphas, n_sets, n_features, n_outputs)
    intercepts: Array  # (n_alphas, n_sets, n_outputs)

    def compute_decisions(self, X: Array) -> Array:
        """Compute decision values (n_alphas, n_sets, n_queries, n_outputs) for X (n_queries, n_features).

        They are rounded, so that exact ties do not depend on the solver.
        """
        alpha_count, set_count, feature_count, output_count = self.weights.shape
        flat_weights = self.weights.swapaxes(2, 3).reshape(-1, feature_count)
        decisions = (flat_weights @ X.T).reshape(alpha_count, set_count, output_count, -1)
        decisions += self.intercepts[..., None]
        return decisions.round(10, out=decisions).swapaxes(2, 3)


def solve_ridge(X: Array, Y: Array, train_masks: Array, alphas: Sequence[float]) -> RidgeBatch:
    """Minimise ‖Y - XW - b‖² + α‖W‖² for every α and training set.

    Parameters
    ----------
    X : (n_samples, n_features)
    Y : (n_samples, n_outputs)
        Only the training rows affect the result.
    train_masks : (n_sets, n_samples)
        One mask for each training set.
    alphas : (n_alphas,)

    Returns
    -------
    RidgeBatch
    """
    X = X.astype(float, copy=False)
    penalties = np.asarray(alphas, float)
    union_mask = train_masks.any(axis=0)
    averaging_weights = train_masks / train_masks.sum(axis=1, keepdims=True)
    set_means = averaging_weights @ X
    if X.shape[1] < union_mask.sum():
        weights = _solve_ridge_primal(X, Y, train_masks, set_means, penalties)
    else:
        weights = _solve_ridge_dual(X[union_mask] - set_means[0], Y[union_mask], train_masks[:, union_mask], penalties)
    intercepts = averaging_weights @ Y - np.einsum("md,amdk->amk", set_means, weights)
    return RidgeBatch(weights, intercepts)


def _solve_ridge_primal(X: Array, Y: Array, train_masks: Array, set_means: Array, alphas: Array) -> Array:
    """Compute the weights from each set's scatter matrix: that of the union, downdated by the few held-out rows."""
    union_mask = train_masks.max(axis=0)
    center = set_means[0]
    union_scatter = compute_scatter_matrix(X, center, union_mask)
    weights_by_set = []
    for train_mask, mean in zip(train_masks, set_means):
        mean_shift = mean - center
        held_out_scatter = compute_scatter_matrix(X, center, union_mask & ~train_mask)
        set_scatter = union_scatter - held_out_scatter - train_mask.sum() * np.outer(mean_shift, mean_shift)
        eigenvalues, eigenvectors = np.linalg.eigh(set_scatter)
        Y_centered = (Y - Y[train_mask].mean(axis=0)) * train_mask[:, None]
        moments = eigenvectors.T @ (X.T @ Y_centered - np.outer(mean, Y_centered.sum(axis=0)))
        weights_by_set.append(eigenvectors @ (moments / (eigenvalues.clip(0) + alphas[:, None])[:, :, None]))
    return np.stack(weights_by_set, axis=1)


def _solve_ridge_dual(X: Array, Y: Array, train_masks: Array, alphas: Array) -> Array:
    """Compute the weights from the Gram matrix, by the block formula in the module's docstring."""
    Q = build_contrast_basis(np.zeros(len(X), int))
    eigenvalues, eigenvectors = np.linalg.eigh(Q.T @ (X @ X.T) @ Q)
    V = Q @ eigenvectors
    dual_coefficients = np.empty((len(alphas), len(train_masks), *Y.shape))
    for alpha_index, alpha in enumerate(alphas):
        G = V / (eigenvalues.clip(0) + alpha) @ V.T
        c = G @ Y
        for set_index, train_mask in enumerate(train_masks):
            held_out = np.flatnonzero(~train_mask)
            residuals = np.linalg.solve(G[held_out[:, None], held_out], c[held_out])
            dual_coefficients[alpha_index, set_index] = c - G[:, held_out] @ residuals
    return np.einsum("nd,amnk->amdk", X, dual_coefficients, optimize=True)


def compute_held_out_residuals(X: Array, Y: Array, blocks: Sequence[Array], test_row_count: int, alpha: float) -> Array:
    """Compute the residuals of each block of rows under the ridge model that is fitted on all other rows.

    With the hat matrix H = UUᵀ, the residuals of block B are (I - H_BB)⁻¹(Y - HY)_B. A searchlight calls this function
    for every voxel, so it calls BLAS and LAPACK directly.

    Parameters
    ----------
    X : (n_samples, n_features)
    Y : (n_samples, n_outputs)
        Both are centred.
    blocks : sequence of index arrays
    test_row_count : int
        All indices in `blocks` are below this.
    alpha : float

    Returns
    -------
    (total size of the blocks, n_outputs)
    """
    if X.shape[1] > len(X):
        X, _ = factorize_gram(X @ X.T)
    row_count, feature_count = X.shape
    gram = blas.dsyrk(1.0, X, trans=1, lower=1)
    gram.ravel("K")[:: feature_count + 1] += alpha
    cholesky_factor, gram_status = lapack.dpotrf(gram, lower=1, clean=0, overwrite_a=1)

    # Whiten the test rows and YᵀX in one triangular solve.
    stacked = np.empty((test_row_count + Y.shape[1], feature_count), order="F")
    stacked[:test_row_count] = X[:test_row_count]
    stacked[test_row_count:] = Y.T @ X
    stacked = blas.dtrsm(1.0, cholesky_factor, stacked, side=1, lower=1, trans_a=1, overwrite_b=1)
    whitened_rows = stacked[:test_row_count]
    U = np.empty((test_row_count, feature_count + 1))
    U[:, :feature_count] = whitened_rows
    U[:, feature_count] = row_count**-0.5  # the intercept's column
    training_residuals = Y[:test_row_count] - whitened_rows @ stacked[test_row_count:].T

    residuals = []
    for block in blocks:
        residual_maker = blas.dsyrk(-1.0, U.take(block, 0).T, trans=1, lower=1)  # I - H_BB, after the next line
        residual_maker.ravel("K")[:: len(block) + 1] += 1
        _, block_residuals, block_status = lapack.dposv(
            residual_maker, training_residuals.take(block, 0), lower=1, overwrite_a=1
        )
        if gram_status or block_status:
            raise FitError(
                f"alpha={alpha:g} is too small for the scale of the features. Increase it, or use --preprocess scale."
            )
        residuals.append(block_residuals)
    return np.concatenate(residuals)
