"""Regularised least squares, with and without adaptation."""

from dataclasses import replace

import numpy as np

from tlbench.methods.base import IDENTITY_FUNCTION, ClassifierMethod, Linear, Method, RowFunction
from tlbench.methods.classifiers import LeastSquaresHead
from tlbench.methods.grids import make_log_grid
from tlbench.methods.moments import Moments, find_centering_problem
from tlbench.methods.rows import Labels, Rows
from tlbench.solvers.groups import combine_codes
from tlbench.solvers.ridge.adaptive import solve_adaptive_ridge
from tlbench.solvers.ridge.spectra import RowGroups
from tlbench.utils.arrays import Array


class Rls(Method):
    name = "rls"
    summary = "Regularised least squares on all labelled rows, without adaptation: scikit-learn's RidgeClassifier"
    stages = ({"alpha": make_log_grid(3, -4)},)
    classifier_head = LeastSquaresHead()
    inner_products = True
    feature_wise = True
    row_wise = True

    def fit(self, rows: Rows, labels: None) -> RowFunction:
        return IDENTITY_FUNCTION


class AdaptiveRls(ClassifierMethod):
    name = "adaptive-rls"
    summary = "Least squares on centred, whitened cells, weighing the sources by how much they help"
    inner_products = True
    row_wise = True
    uses_reference = True

    def refusal(self, rows: Rows, labels: Labels) -> str | None:
        return find_centering_problem(rows, labels, "cell")

    def fit(self, rows: Rows, labels: Labels) -> RowFunction:
        validation_units = [rows.subject]
        if "run" in rows.design:
            validation_units.append(combine_codes(rows.design["run"]))
        groups = RowGroups(rows.experiment, rows.cell, rows.is_target, validation_units)
        weights, intercept = solve_adaptive_ridge(
            rows.X.astype(float, copy=False), labels.mask, labels.y, groups, rows.noise
        )
        score_moments = Moments.from_rows(replace(rows, X=rows.X @ weights), "cell")

        def compute_decisions(new_rows: Rows) -> Array:
            centered_scores = score_moments.center_rows(replace(new_rows, X=new_rows.X @ weights))
            return np.round(centered_scores + intercept, 10)

        return Linear(compute_decisions, lambda output_weights: weights @ output_weights, offset_varies=True)
