"""Feature selection followed by a linear SVM. The features are selected separately in each training set."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tlbench import rules
from tlbench.methods.base import EmbeddingMethod, Linear, RowFunction
from tlbench.methods.grids import Stage, clip_grid
from tlbench.methods.rows import Labels, Rows
from tlbench.solvers.linalg.kernels import compute_inner_products
from tlbench.solvers.linalg.shapes import is_tall
from tlbench.solvers.selection import compute_f_scores, select_top_indices
from tlbench.solvers.subspace.mmd import expand_class_codes
from tlbench.solvers.svm.solver import solve_svm_dual, solve_svm_primal
from tlbench.utils.arrays import Array

K_GRID = (50, 200, 1000, 5000)


class AnovaSvm(EmbeddingMethod):
    name = "anova-svm"
    summary = "Linear SVM on the k features with the highest F-score"
    sizes = {"k": K_GRID}
    allowed = {"k": rules.COUNT}
    uses_labels = True
    row_wise = True
    nested_size = "k"

    def search_stages(self) -> Sequence[Stage]:
        return super().search_stages()[:1]

    def usable(self, rows: Rows, name: str, grid: Sequence[Any]) -> Sequence[Any]:
        return clip_grid(grid, rows.X.shape[1]) if name == "k" else grid

    def score_features(self, rows: Rows, labels: Labels) -> Array:
        """Return a score (d,) for each feature. The highest are selected."""
        return compute_f_scores(rows.X, labels.mask, labels.y)

    def fit(self, rows: Rows, labels: Labels, k: int) -> RowFunction:
        ranking_length = max(k, K_GRID[-1])
        ranking = rows.once(
            ("feature ranking", ranking_length, labels.key()),
            lambda: select_top_indices(self.score_features(rows, labels), ranking_length),
        )
        selected_features = ranking[:k]

        def expand_weights(weights: Array) -> Array:
            feature_weights = np.zeros((rows.X.shape[1], weights.shape[1]))
            feature_weights[selected_features] = weights
            return feature_weights

        return Linear(lambda new_rows: new_rows.X.take(selected_features, axis=1), expand_weights)


class WeightSvm(AnovaSvm):
    name = "weight-svm"
    summary = "Linear SVM on the k features that a first SVM, at C=1, weighs most"

    def score_features(self, rows: Rows, labels: Labels) -> Array:
        y = expand_class_codes(labels.mask, labels.y)
        if is_tall(*rows.X.shape):
            weights = solve_svm_primal(rows.X, y, labels.mask[None], [1.0]).input_weights[0, 0]
        else:
            K = rows.once("gram matrix", lambda: compute_inner_products(rows.X, rows.X))
            dual_coefficients = solve_svm_dual(K, y, labels.mask[None], [1.0]).input_weights[0, 0]
            row_coefficients = np.zeros((len(dual_coefficients), len(rows)), rows.X.dtype)
            row_coefficients[:, labels.mask] = dual_coefficients
            weights = row_coefficients @ rows.X
        return (weights**2).sum(axis=0)
