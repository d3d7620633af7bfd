"""Reference implementations: each method's defining equation, solved directly with dense matrices.

`y`, `target` and `labeled` have an entry for every row.
"""

from itertools import product

import cvxopt
import numpy as np
import pandas as pd
from scipy import linalg
from scipy.spatial.distance import cdist, pdist
from sklearn import preprocessing
from sklearn.decomposition import PCA
from sklearn.linear_model import RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier, kneighbors_graph

from tlbench.solvers.ridge import adaptive


def build_centering_matrix(n):
    return np.eye(n) - 1 / n


def build_mmd_matrix(target, row_mask=True):
    """Return eeᵀ for the rows in `row_mask`, or zeros if they are all in one domain."""
    source_mask = row_mask & ~target
    target_mask = row_mask & target
    if not (source_mask.any() and target_mask.any()):
        return np.zeros((len(target), len(target)))
    e = source_mask / source_mask.sum() - target_mask / target_mask.sum()
    return np.outer(e, e)


def build_label_kernel(y, labeled):
    one_hot = y[:, None] == np.unique(y[labeled])
    class_count = one_hot.shape[1]
    Y = 2.0 * one_hot[:, :1] - 1 if class_count == 2 else one_hot - 1 / class_count
    Y *= labeled[:, None]
    return Y @ Y.T


def build_neighbor_graph(X, neighbor_count):
    adjacency = kneighbors_graph(X, neighbor_count).toarray()
    return np.maximum(adjacency, adjacency.T)


def compute_embedding(K, A, B, dim):
    """Return KW, for the `dim` leading unit-norm eigenvectors W of A w = θ B w."""
    _, eigenvectors = linalg.eigh(A, B)
    W = eigenvectors[:, ::-1][:, :dim]
    return K @ (W / np.linalg.norm(W, axis=0))


def assign_nearest_labels(Z, y, labeled):
    """Return `y` on the labelled rows, and the 1-NN label on all other rows."""
    return np.where(labeled, y, KNeighborsClassifier(1).fit(Z[labeled], y[labeled]).predict(Z))


def solve_disvm(K, y, covariates, labeled, C, lam):
    """Return the decision values of Eq. 9, solved as a quadratic program over (w, ξ) with K = ΦΦᵀ."""
    eigenvalues, eigenvectors = np.linalg.eigh(K)
    is_positive = eigenvalues > 1e-13
    Phi = eigenvectors[:, is_positive] * np.sqrt(eigenvalues[is_positive])
    rank = Phi.shape[1]
    labeled_count = labeled.sum()
    dependence = (covariates - covariates.mean(axis=0)).T @ Phi
    signed_rows = np.where(y, 1.0, -1.0)[labeled, None] * Phi[labeled]
    identity = np.eye(labeled_count)

    P = linalg.block_diag(np.eye(rank) + lam * dependence.T @ dependence, np.zeros_like(identity)) / C
    q = np.r_[np.zeros(rank), np.ones(labeled_count)]
    G = -np.block([[signed_rows, identity], [np.zeros_like(signed_rows), identity]])
    h = np.r_[-np.ones(labeled_count), np.zeros(labeled_count)]
    options = {"show_progress": False, "abstol": 1e-14, "reltol": 1e-14, "feastol": 1e-12, "maxiters": 60}
    result = cvxopt.solvers.qp(*map(cvxopt.matrix, (P, q, G, h)), kktsolver="ldl", options=options)
    return Phi @ np.ravel(result["x"])[:rank]


def solve_jda(X, y, target, labeled, dim, mu, normalize=False, passes=10):
    """Return the JDA embedding. With passes=1, it is the TCA embedding."""
    if normalize:
        X = preprocessing.normalize(X)
    n = len(X)
    classes = np.unique(y[labeled])
    K = X @ X.T
    marginal_weight = len(classes) if normalize else 1
    conditional_mmd = 0
    for _ in range(passes):
        M = marginal_weight * build_mmd_matrix(target) + conditional_mmd
        if normalize:
            M /= np.linalg.norm(M)
        Z = compute_embedding(K, K @ build_centering_matrix(n) @ K, K @ M @ K + mu * np.eye(n), dim)
        if normalize:
            Z = preprocessing.normalize(Z)
        pseudo_labels = assign_nearest_labels(Z, y, labeled)
        conditional_mmd = sum(build_mmd_matrix(target, (labeled | target) & (pseudo_labels == c)) for c in classes)
    return Z


def solve_sstca(X, y, target, labeled, dim, mu, lam, label_weight):
    """Return the SSTCA embedding."""
    n = len(X)
    K = X @ X.T
    H = build_centering_matrix(n)
    S = build_neighbor_graph(X, 5) * np.exp(-cdist(X, X, "sqeuclidean") / (2 * pdist(X).mean() ** 2))
    L = np.diag(S.sum(axis=1)) - S
    K_y = label_weight * build_label_kernel(y, labeled) + (1 - label_weight) * np.eye(n)
    B = K @ (build_mmd_matrix(target) + lam * L / n**2) @ K + mu * np.eye(n)
    return compute_embedding(K, K @ H @ K_y @ H @ K, B, dim)


def solve_smida(X, y, A, labeled, dim, mu, label_weight, augment):
    """Return the SMIDA embedding for the covariates A. With label_weight=0, it is the MIDA embedding."""
    if augment:
        X = np.hstack([X, A * np.sqrt(X.var(axis=0).mean())])
    K = X @ X.T
    H = build_centering_matrix(len(X))
    objective = K @ (-H @ A @ A.T @ H + mu * H + label_weight * H @ build_label_kernel(y, labeled) @ H) @ K
    eigenvalues = np.linalg.eigvalsh(objective)
    positive_count = (eigenvalues > 1e-11 * abs(eigenvalues).max()).sum()
    return compute_embedding(K, objective, None, min(dim, max(positive_count, 1)))


def integrate_geodesic_flow(source_axes, target_axes):
    """Return ∫ΦₜΦₜᵀ by quadrature along the Grassmann geodesic, which the logarithm map gives."""
    cosines = source_axes.T @ target_axes
    tangent_matrix = (target_axes - source_axes @ cosines) @ np.linalg.inv(cosines)
    U, tangents, Vt = np.linalg.svd(tangent_matrix, full_matrices=False)
    G = 0
    for node, weight in zip(*np.polynomial.legendre.leggauss(20)):
        angles = np.arctan(tangents) * (node + 1) / 2
        Phi = source_axes @ Vt.T * np.cos(angles) + U * np.sin(angles)
        G = G + weight / 2 * Phi @ Phi.T
    return G


def compute_a_distance(Z, target):
    error_rate = 1 - RidgeClassifier().fit(Z, target).score(Z, target)
    return max(2 * (1 - 2 * error_rate), 0)


def solve_meda(X, y, target, labeled, dim, lam, eta, rho, kernel):
    """Return the MEDA scores (n_samples, n_classes)."""
    n = len(X)
    classes = np.unique(y[labeled])
    source_axes = PCA(dim, svd_solver="full").fit(X[~target]).components_.T
    target_axes = PCA(dim, svd_solver="full").fit(X[target]).components_.T
    eigenvalues, eigenvectors = np.linalg.eigh(integrate_geodesic_flow(source_axes, target_axes))
    Z = preprocessing.normalize(X @ eigenvectors * np.sqrt(eigenvalues.clip(0)))
    K = Z @ Z.T if kernel == "linear" else np.exp(-cdist(Z, Z, "sqeuclidean") / 2)
    S = build_neighbor_graph(Z, 10) * (Z @ Z.T).clip(0)
    L = np.eye(n) - S / np.sqrt(np.outer(S.sum(axis=1), S.sum(axis=1)))
    E = np.diag(labeled.astype(float))
    Y = y[:, None] == classes

    marginal_distance = compute_a_distance(Z, target)
    pseudo_labels = assign_nearest_labels(Z, y, labeled)
    for _ in range(10):
        class_masks = [(labeled | target) & (pseudo_labels == c) for c in classes]
        class_masks = [mask for mask in class_masks if 0 < target[mask].mean() < 1]
        conditional_distance = np.mean([compute_a_distance(Z[mask], target[mask]) for mask in class_masks])
        mu = conditional_distance / (conditional_distance + marginal_distance)
        conditional_mmd = sum(build_mmd_matrix(target, mask) for mask in class_masks)
        M = (1 - mu) * len(classes) * build_mmd_matrix(target) + mu * conditional_mmd
        scores = K @ np.linalg.solve((E + lam * M / np.linalg.norm(M) + rho * L) @ K + eta * np.eye(n), E @ Y)
        pseudo_labels = np.where(labeled, y, classes[scores.argmax(axis=1)])
    return scores


def compute_normalized_covariance(residuals):
    """Return residualsᵀresiduals, scaled so that its non-zero eigenvalues have a mean of 1."""
    S = residuals.T @ residuals
    return S * np.linalg.matrix_rank(S) / S.trace()


def solve_ridge_weights(X, y, penalty):
    return np.linalg.solve(X.T @ X + penalty * np.eye(X.shape[1]), X.T @ y)


def validate_by_cell(X, y, cell, train_mask, validation_mask, penalty):
    """Refit without each cell in `validation_mask`. Return the z-score and the norm of the held-out predictions."""
    predictions = np.zeros(len(y))
    validation_cells = np.unique(cell[validation_mask])
    for code in validation_cells:
        fit_mask = train_mask & (cell != code)
        predictions[cell == code] = X[cell == code] @ solve_ridge_weights(X[fit_mask], y[fit_mask], penalty)
    predictions = predictions[validation_mask]
    targets = y[validation_mask]
    bounded_predictions = np.tanh(adaptive.TANH_GAIN * predictions / np.sqrt(np.mean(predictions**2)))
    correlation = bounded_predictions @ targets / np.linalg.norm(bounded_predictions) / np.linalg.norm(targets)
    return np.sqrt(len(validation_cells)) * np.arctanh(correlation), np.linalg.norm(predictions)


def solve_adaptive_rls(X, y, experiment, subject, labeled, reference):
    """Return the ensemble's weights up to scale, for two classes, cells of three rows, and experiment 0 as target."""
    cell_means = pd.DataFrame(X).groupby([experiment, subject]).mean()
    offsets = (cell_means - cell_means.groupby(level=0).transform("mean")).to_numpy()
    S = compute_normalized_covariance(preprocessing.normalize(offsets)) + compute_normalized_covariance(reference)

    experiment = experiment[labeled]
    cell = 100 * experiment + subject[labeled]
    signs = 2.0 * y[labeled] - 1
    X_centered = X[labeled] - pd.DataFrame(X[labeled]).groupby(cell).transform("mean").to_numpy()
    y_centered = signs - pd.Series(signs).groupby(cell).transform("mean").to_numpy()
    is_target = experiment == 0
    all_rows_mask = np.ones_like(is_target)

    ensemble_weights = np.zeros(X.shape[1])
    for shrinkage, penalty in product(adaptive.SHRINKAGES, adaptive.PENALTIES):
        eigenvalues, eigenvectors = np.linalg.eigh(S + shrinkage * np.eye(len(S)))
        W = eigenvectors / np.sqrt(eigenvalues)
        squared_norms = pd.Series(((X_centered @ W) ** 2).sum(axis=1))
        # A cell of three rows has two contrasts.
        scales = 1 / np.sqrt(squared_norms.groupby(experiment).transform("mean").to_numpy() * 3 / 2)
        Z = X_centered @ W * scales[:, None]
        source_z_score, _ = validate_by_cell(Z, y_centered, cell, all_rows_mask, ~is_target, penalty)
        for train_mask in (all_rows_mask, is_target):
            target_z_score, prediction_norm = validate_by_cell(Z, y_centered, cell, train_mask, is_target, penalty)
            model_weight = np.exp(adaptive.INVERSE_TEMPERATURE * (target_z_score + source_z_score)) / prediction_norm
            weights = W @ solve_ridge_weights(Z[train_mask], y_centered[train_mask], penalty) * scales[0]
            ensemble_weights += model_weight * weights
    return ensemble_weights
