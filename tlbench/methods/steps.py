"""The built-in steps."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tlbench import rules
from tlbench.methods.base import Linear, RowFunction, Step
from tlbench.methods.moments import Moments, find_centering_problem
from tlbench.methods.rows import Labels, Rows
from tlbench.solvers.combat import PooledModel, estimate_site_effects
from tlbench.solvers.groups import encode_one_hot
from tlbench.solvers.ridge.noise import Whitening
from tlbench.utils.arrays import Array


class Center(Step):
    name = "center"
    summary = "Subtract the mean of each experiment × subject cell, or of each group of another column"
    defaults = {"by": "cell"}
    inner_products = True
    feature_wise = True
    keeps_units = True
    row_wise = True

    def refusal(self, rows: Rows, labels: Labels, **parameters: Any) -> str | None:
        return find_centering_problem(rows, labels, parameters["by"])

    def fit(self, rows: Rows, labels: None, by: str) -> RowFunction:
        return Linear(Moments.from_rows(rows, by).center_rows, lambda weights: weights, offset_varies=True)


def _build_design_matrix(rows: Rows, training_rows: Rows, column_names: Sequence[str]) -> Array:
    """Encode design columns of `rows`, centred on `training_rows`. A group unseen in training is encoded as zeros."""
    blocks = [np.empty((len(rows), 0))]
    for name in column_names:
        training_values = training_rows.design[name]
        values = rows.design[name]
        if training_values.dtype.kind == "f":
            z_scores = (values - training_values.mean()) / (training_values.std() or 1)
            blocks.append(z_scores[:, None])
        else:
            groups, group_sizes = np.unique(training_values, return_counts=True)
            centered_one_hot = (values[:, None] == groups) - group_sizes / len(training_values)
            blocks.append(centered_one_hot * np.isin(values, groups)[:, None])
    return np.hstack(blocks)


class Residualize(Step):
    name = "residualize"
    summary = "Regress the site and the covariates out of each feature, by the training rows"
    inner_products = True
    keeps_units = True
    row_wise = True
    uses_labels = True  # It reads only `labels.mask`.

    def refusal(self, rows: Rows, labels: Labels, **parameters: Any) -> str | None:
        return None if rows.confounds else "it needs a site column or covariates; name one with --covariate"

    def fit(self, rows: Rows, labels: Labels) -> RowFunction:
        training_rows = rows.take(labels.mask)
        training_design = _build_design_matrix(training_rows, training_rows, rows.confounds)
        coefficients = (np.linalg.pinv(training_design, rcond=1e-10) @ training_rows.X).astype(rows.X.dtype)

        def compute_residuals(new_rows: Rows) -> Array:
            design_matrix = _build_design_matrix(new_rows, training_rows, training_rows.confounds)
            return new_rows.X - design_matrix.astype(coefficients.dtype) @ coefficients

        return Linear(compute_residuals, lambda weights: weights, offset_varies=True)


class Combat(Step):
    name = "combat"
    summary = "ComBat: even out each site's location and scale, keeping the other covariates' effects"
    reference = "Johnson, Li and Rabinovic (2007), Biostatistics"
    defaults = {"by": None}
    keeps_units = True
    row_wise = True
    uses_labels = True  # It reads only `labels.mask`.

    @staticmethod
    def _get_site_column(rows: Rows, by: str | None) -> str:
        return by or ("site" if "site" in rows.design else "experiment")

    def refusal(self, rows: Rows, labels: Labels, **parameters: Any) -> str | None:
        return find_centering_problem(rows, labels, self._get_site_column(rows, parameters["by"]))

    def fit(self, rows: Rows, labels: Labels, by: str | None) -> RowFunction:
        site_column = self._get_site_column(rows, by)
        training_rows = rows.take(labels.mask)
        preserved_columns = [name for name in rows.confounds if name != site_column]

        def encode_covariates(selected_rows: Rows) -> Array:
            return _build_design_matrix(selected_rows, training_rows, preserved_columns)

        pooled_model = PooledModel.from_samples(
            training_rows.X.astype(float),
            encode_one_hot(training_rows.design[site_column]),
            encode_covariates(training_rows),
        )
        effects_by_site = {}
        for site in np.unique(rows.design[site_column]):
            site_mask = rows.design[site_column] == site
            # A site that is held out entirely has no training rows, and is estimated from its unlabelled rows.
            if (site_mask & labels.mask).any():
                site_mask &= labels.mask
            site_rows = rows.take(site_mask)
            if len(site_rows) > 1:
                residuals = site_rows.X - pooled_model.predict_features(encode_covariates(site_rows))
                effects_by_site[site] = estimate_site_effects(residuals, pooled_model.pooled_std)

        def remove_site_effects(new_rows: Rows) -> Array:
            adjusted = new_rows.X.copy()
            for site in effects_by_site.keys() & set(new_rows.design[site_column]):
                site_mask = new_rows.design[site_column] == site
                location, scale = effects_by_site[site]
                expected = pooled_model.predict_features(encode_covariates(new_rows)[site_mask])
                adjusted[site_mask] = expected + (new_rows.X[site_mask] - expected - location) / scale
            return adjusted

        return remove_site_effects


class Whiten(Step):
    name = "whiten"
    summary = "Damp the directions in which the maps of the --reference studies are noisy"
    stages = ({"shrinkage": (3.0, 0.3, 0.03)},)
    allowed = {"shrinkage": rules.POSITIVE}
    inner_products = True
    row_wise = True
    uses_reference = True
    needs_reference = True

    def fit(self, rows: Rows, labels: None, shrinkage: float) -> RowFunction:
        assert rows.noise is not None
        whitening = Whitening(rows.noise)
        return Linear(
            lambda new_rows: whitening.apply_power(new_rows.X, shrinkage, -0.5).astype(new_rows.X.dtype, copy=False),
            lambda weights: whitening.apply_power(weights.T, shrinkage, -0.5).T,
        )
