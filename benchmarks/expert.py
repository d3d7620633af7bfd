"""The expert baseline: SciPy and scikit-learn's SVC, with the Gram matrix and label-free results cached.

It shares tlbench's splits and grids, and none of its numerical code.
"""

import time
import warnings
from functools import wraps
from itertools import product

import numpy as np
import sklearn
from scipy import linalg
from sklearn.feature_selection import f_classif
from sklearn.svm import SVC

# Uncapped, LIBSVM takes up to minutes a fit at large C in few dimensions. The cap only helps the baseline.
MAX_ITERATIONS = 100_000
MAX_DIM = 100


def cache_label_free(function):
    """Cache a label-free method, and record its time separately, so that it is not extrapolated."""

    @wraps(function)
    def call_cached(self, *arguments):
        key = function.__name__, arguments
        if key not in self.label_free_cache:
            previous_seconds = self.label_free_seconds
            start = time.process_time()
            self.label_free_cache[key] = function(self, *arguments)
            self.label_free_seconds = previous_seconds + time.process_time() - start
        return self.label_free_cache[key]

    return call_cached


def compute_squared_distances(K):
    return np.maximum(np.diag(K)[:, None] + np.diag(K) - 2 * K, 0)


def compute_gram_matrix(X, rows):
    blocks = (X[rows, start : start + 8192].astype(float) for start in range(0, X.shape[1], 8192))
    K = sum(block @ block.T for block in blocks)
    return K / (np.trace(K) / len(K) - K.mean())


def compute_leading_eigenvectors(A, B, dim):
    n = len(A)
    values, vectors = linalg.eigh(A, B, subset_by_index=(max(n - dim, 0), n - 1), check_finite=False)
    vectors = vectors[:, values > min(1e-12 * abs(values).max(), values[-2])][:, ::-1]
    return vectors / np.linalg.norm(vectors, axis=0)


def build_neighbor_graph(D, k):
    adjacency = np.zeros(D.shape, bool)
    np.put_along_axis(adjacency, np.argpartition(D, k, axis=1)[:, : k + 1], True, axis=1)
    np.fill_diagonal(adjacency, False)
    return adjacency | adjacency.T


class ExpertBaseline:
    """An independent implementation of a sweep's method, on the Gram matrix `K`."""

    def __init__(self, sweep, K):
        design = sweep.design
        self.method_name = sweep.tuner.pipeline.method.name
        self.visible_mask = design.layout.is_target | (not sweep.tuner.pipeline.method.target_only)
        self.K = K[np.ix_(self.visible_mask, self.visible_mask)]
        self.y = design.y[self.visible_mask]
        self.A = design.layout.covariates[self.visible_mask]
        self.is_target = design.layout.is_target[self.visible_mask]
        self.row_count = len(self.K)
        self.feature_count = design.data.X.shape[1]
        self.class_count = self.y.max() + 1
        self.identity = np.eye(self.row_count)
        self.design = design
        self.label_free_cache = {}
        self.label_free_seconds = 0.0
        self.split_cache = {}
        # (parameters, training mask, test mask, predictions, confidence mask) of every converged fit
        self.prediction_records = []

    # Label-free work

    @cache_label_free
    def compute_disvm_kernel(self, lam, gamma):
        K = self.K if gamma is None else np.exp(-gamma * compute_squared_distances(self.K))
        B = self.A - self.A.mean(axis=0)
        KB = K @ B
        return K - KB @ np.linalg.solve(np.eye(B.shape[1]) / lam + B.T @ KB, KB.T)

    @cache_label_free
    def compute_centered_kernel(self):
        same_cell = self.design.layout.cell[:, None] == self.design.layout.cell
        H = self.identity - same_cell / same_cell.sum(axis=1)
        return H @ self.K @ H

    @cache_label_free
    def get_features(self):
        return self.design.data.X[self.design.row_indices]

    @cache_label_free
    def compute_kernel_products(self):
        K = self.K
        if self.method_name.endswith("mida"):
            K = K + (np.trace(K) / self.row_count - K.mean()) / self.feature_count * self.A @ self.A.T
        KH = K - K.mean(axis=1, keepdims=True)
        return K, KH, KH @ KH.T

    @cache_label_free
    def compute_laplacian_penalty(self):
        D = compute_squared_distances(self.K)
        mean_distance = np.sqrt(D).sum() / (self.row_count**2 - self.row_count)
        S = build_neighbor_graph(D, 5) * np.exp(-D / (2 * mean_distance**2))
        return self.K @ (np.diag(S.sum(axis=1)) - S) @ self.K / self.row_count**2

    @cache_label_free
    def compute_shared_embedding(self, mu):
        return self.compute_embedding(None, {"mu": mu, "dim": MAX_DIM})

    @cache_label_free
    def compute_shared_kernel(self, mu, dim, gamma):
        return self.compute_classifier_kernel(self.compute_shared_embedding(mu)[:, :dim], gamma)

    @cache_label_free
    def compute_domain_axes(self):
        values, vectors = linalg.eigh(self.K)
        X = (vectors * np.sqrt(values.clip(0)))[:, values > 1e-11 * values[-1]]
        return X, *(
            linalg.svd(X[domain_mask] - X[domain_mask].mean(axis=0), full_matrices=False)[2].T
            for domain_mask in (~self.is_target, self.is_target)
        )

    @cache_label_free
    def compute_manifold_features(self, dim, kernel):
        X, source, target = self.compute_domain_axes()
        U, cos, Vt = linalg.svd(source[:, :dim].T @ target[:, :dim])
        angle = np.arccos(cos.clip(0, 1 - 1e-12))
        a = source[:, :dim] @ U
        basis = np.hstack([a, (target[:, :dim] @ Vt.T - a * cos) / np.sin(angle)])
        even = np.sin(2 * angle) / (4 * angle)
        odd = np.diag(np.sin(angle) ** 2 / (2 * angle))
        values, vectors = linalg.eigh(np.block([[np.diag(0.5 + even), odd], [odd, np.diag(0.5 - even)]]))
        Z = X @ basis @ (vectors * np.sqrt(values.clip(0)))
        Z /= np.linalg.norm(Z, axis=1, keepdims=True)
        cosines = Z @ Z.T
        S = build_neighbor_graph(1 - cosines, 10) * cosines.clip(0)
        K = cosines if kernel == "linear" else np.exp(cosines - 1)
        laplacian = self.identity - S / np.sqrt(np.outer(S.sum(axis=1), S.sum(axis=1)))
        return Z, K, laplacian @ K, self.compute_a_distance(Z, self.is_target)

    # Work that depends on the split

    def build_domain_contrasts(self, masks):
        """Return one column per mask: the weights of its source mean minus its target mean."""
        contrasts = []
        for mask in masks:
            source = mask & ~self.is_target
            target = mask & self.is_target
            if source.any() and target.any():
                contrasts.append(source / source.sum() - target / target.sum())
        return np.array(contrasts).T

    def predict_pseudo_labels(self, Z, train):
        nearest = (2 * Z[~train] @ Z[train].T - (Z[train] ** 2).sum(axis=1)).argmax(axis=1)
        labels = self.y.copy()
        labels[~train] = np.where(self.is_target[~train], self.y[train][nearest], -1)
        return labels

    def compute_embedding(self, train, parameters):
        name = self.method_name
        mu = parameters.get("mu")
        all_rows = np.ones(self.row_count, bool)
        K, KH, KHK = self.compute_kernel_products()
        if name.startswith("pca"):
            centred = KH - KH.mean(axis=0)
            Z = centred @ compute_leading_eigenvectors(centred, None, MAX_DIM)
            return Z / np.sqrt(np.linalg.norm(Z, axis=0))
        mean_differences = KH @ self.build_domain_contrasts([all_rows])
        if train is not None and name != "jda":
            Y = self.y[:, None] == np.arange(self.class_count)
            V = KH @ ((2.0 * Y[:, 1:] - 1 if self.class_count == 2 else Y - 1 / self.class_count) * train[:, None])
        if name.endswith("mida"):
            KHA = KH @ self.A
            label_term = 0 if train is None else parameters["label_weight"] * V @ V.T
            return K @ compute_leading_eigenvectors(mu * KHK - KHA @ KHA.T + label_term, None, MAX_DIM)
        if name == "sstca":
            A = parameters["label_weight"] * V @ V.T + (1 - parameters["label_weight"]) * KHK
            laplacian_penalty = parameters["lam"] * self.compute_laplacian_penalty()
            B = mean_differences @ mean_differences.T + laplacian_penalty + mu * self.identity
            return K @ compute_leading_eigenvectors(A, B, MAX_DIM)
        if train is None:
            B = mean_differences @ mean_differences.T + mu * self.identity
            return K @ compute_leading_eigenvectors(KHK, B, MAX_DIM)
        labels = self.predict_pseudo_labels(self.compute_shared_embedding(mu)[:, : parameters["dim"]], train)
        for _ in range(9):
            class_masks = [labels == code for code in range(self.class_count)]
            mean_differences = KH @ self.build_domain_contrasts([all_rows, *class_masks])
            B = mean_differences @ mean_differences.T + mu * self.identity
            Z = K @ compute_leading_eigenvectors(KHK, B, parameters["dim"])
            previous_labels = labels
            labels = self.predict_pseudo_labels(Z, train)
            if (labels == previous_labels).all():
                break
        return Z

    def build_binary_targets(self, train):
        y = self.y[train]
        return [y] if self.class_count == 2 else [y == code for code in range(self.class_count)]

    def rank_features(self, train):
        if self.method_name == "anova-svm":
            return np.argsort(-np.nan_to_num(f_classif(self.get_features()[train], self.y[train])[0]))
        duals = np.zeros((len(self.build_binary_targets(train)), self.row_count), self.get_features().dtype)
        for dual, targets in zip(duals, self.build_binary_targets(train)):
            svc = SVC(kernel="precomputed", tol=1e-8).fit(self.K[train][:, train], targets)
            dual[np.flatnonzero(train)[svc.support_]] = svc.dual_coef_[0]
        return np.argsort(-((duals @ self.get_features()) ** 2).sum(axis=0))

    @staticmethod
    def compute_classifier_kernel(Z, gamma):
        Z = Z - Z.mean(axis=0)
        K = Z @ Z.T / Z.var(axis=0).sum()
        return K if gamma is None else np.exp(-gamma * compute_squared_distances(K))

    def get_or_compute(self, key, compute):
        if key not in self.split_cache:
            self.split_cache[key] = compute()
        return self.split_cache[key]

    def compute_kernel(self, train, parameters):
        if self.method_name.startswith("disvm"):
            return self.compute_disvm_kernel(parameters["lam"], parameters.get("gamma"))
        if self.method_name in ("svm", "svm-t", "centered-svm"):
            return self.compute_centered_kernel() if self.method_name == "centered-svm" else self.K
        if "k" in parameters:
            feature_indices = self.get_or_compute(train.tobytes(), lambda: self.rank_features(train))[: parameters["k"]]
            return self.get_or_compute(
                (train.tobytes(), parameters["k"]),
                lambda: self.compute_classifier_kernel(self.get_features()[:, feature_indices].astype(float), None),
            )
        dim = parameters["dim"]
        gamma = parameters["gamma"] if parameters["classifier"] == "rbf" else None
        if self.method_name in ("pca", "pca-t", "tca", "mida"):
            return self.compute_shared_kernel(parameters.get("mu"), dim, gamma)
        embedding_key = (
            train.tobytes(),
            parameters["mu"],
            parameters.get("lam"),
            parameters.get("label_weight"),
            dim if self.method_name == "jda" else None,
        )
        Z = self.get_or_compute(embedding_key, lambda: self.compute_embedding(train, parameters))
        if self.split_cache.get("latest", [None])[0] != (embedding_key, dim, gamma):
            self.split_cache["latest"] = (embedding_key, dim, gamma), self.compute_classifier_kernel(Z[:, :dim], gamma)
        return self.split_cache["latest"][1]

    @staticmethod
    def compute_a_distance(Z, is_target):
        signs = 2.0 * is_target - 1
        Z = Z - Z.mean(axis=0)
        w = linalg.solve(Z.T @ Z + np.eye(Z.shape[1]), Z.T @ signs, assume_a="pos", check_finite=False)
        return max(2 - 4 * np.mean((Z @ w + signs.mean()) * signs <= 0), 0)

    def predict_meda(self, train, parameters):
        Z, K, LK, marginal_distance = self.compute_manifold_features(parameters["dim"], parameters["kernel"])
        constant_term = train[:, None] * K + parameters["rho"] * LK + parameters["eta"] * self.identity
        Y = (self.y[:, None] == np.arange(self.class_count)) * train[:, None]
        labels = self.predict_pseudo_labels(Z, train)
        for _ in range(10):
            class_contrasts = self.build_domain_contrasts([labels == code for code in range(self.class_count)])
            conditional_distance = np.mean(
                [
                    self.compute_a_distance(Z[contrast != 0], self.is_target[contrast != 0])
                    for contrast in class_contrasts.T
                ]
            )
            total_distance = conditional_distance + marginal_distance
            mu = conditional_distance / total_distance if total_distance else 0.5
            marginal_contrast = self.build_domain_contrasts([np.ones(self.row_count, bool)])
            V = np.hstack([np.sqrt((1 - mu) * self.class_count) * marginal_contrast, np.sqrt(mu) * class_contrasts])
            system = constant_term + parameters["lam"] / np.linalg.norm(V.T @ V) * V @ (V.T @ K)
            predicted = (K @ np.linalg.solve(system, Y)).argmax(axis=1)
            previous_labels = labels
            labels = np.where(self.is_target & ~train, predicted, labels)
            if (labels == previous_labels).all():
                break
        return predicted

    def predict(self, train, test, parameters):
        converged = True
        is_confident = np.ones(test.sum(), bool)
        if self.method_name == "meda":
            predicted = self.predict_meda(train, parameters)[test]
        else:
            K = self.compute_kernel(train, parameters)
            K_train = K[train][:, train]
            K_test = K[test][:, train]
            binary_targets = self.build_binary_targets(train)
            classifiers = [
                SVC(kernel="precomputed", C=parameters["C"], max_iter=MAX_ITERATIONS).fit(K_train, targets)
                for targets in binary_targets
            ]
            values = np.array([svc.decision_function(K_test) for svc in classifiers])
            predicted = values[0] > 0 if self.class_count == 2 else values.argmax(axis=0)
            margin = abs(values[0]) if self.class_count == 2 else np.diff(np.sort(values, axis=0)[-2:], axis=0)[0]
            # LIBSVM stops within 1e-3 of its optimality conditions, so smaller margins are unreliable.
            is_confident = margin > 1e-2
            converged = not any(svc.fit_status_ for svc in classifiers)
        if converged:
            self.prediction_records.append((parameters, train, test, predicted, is_confident))
        return predicted

    def score(self, train, test, parameters):
        is_correct = self.predict(train, test, parameters) == self.y[test]
        y = self.y[test]
        return np.mean([is_correct[y == code].mean() for code in np.unique(y)])

    def search(self, fold, space, split_count):
        """Run the staged search of one outer fold on its first `split_count` inner splits."""
        splits = list(
            zip(fold.inner_train[:split_count, self.visible_mask], fold.inner_test[:split_count, self.visible_mask])
        )
        best_parameters = space.initial_parameters
        best_score = -1
        scores = {}
        self.split_cache = {}
        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True), warnings.catch_warnings():
            warnings.simplefilter("ignore", sklearn.exceptions.ConvergenceWarning)
            for stage in space.stages:
                candidates = [{**best_parameters, **dict(zip(stage, values))} for values in product(*stage.values())]
                new_candidates = sorted(
                    (parameters for parameters in candidates if repr(parameters) not in scores),
                    key=lambda parameters: parameters.get("gamma", 0),
                )
                mean_scores = np.mean(
                    [[self.score(*split, parameters) for parameters in new_candidates] for split in splits], axis=0
                )
                scores |= dict(zip(map(repr, new_candidates), mean_scores.round(12)))
                stage_best = max(candidates, key=lambda parameters: scores[repr(parameters)])
                if scores[repr(stage_best)] > best_score or best_parameters in candidates:
                    best_parameters = stage_best
                    best_score = scores[repr(stage_best)]
        return best_parameters
