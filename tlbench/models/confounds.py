"""Adjustment of feature maps for the site, the experiment and the declared covariates.

Where these predict the label, a feature that depends only on them differs between the classes too. A map therefore
uses only the variation that remains after regressing them out.
"""

from typing import NamedTuple

import numpy as np

from tlbench.methods.rows import Rows
from tlbench.model_selection.balance import is_continuous
from tlbench.solvers.groups import encode_one_hot
from tlbench.utils.arrays import Array

_TOLERANCE = 1e-8


class Confounds(NamedTuple):
    """The confounds of a fit's n rows."""

    names: list[str]
    matrix: Array
    """(n, r) regressors, whose span includes the constant."""
    group_codes: Array
    """(n,) the codes of the sites, or zeros."""

    @classmethod
    def from_layout(cls, layout: Rows, y: Array) -> "Confounds | None":
        """Encode the confounds of `layout`. Return None if they are orthogonal to the labels `y`, as when matched."""
        names = [name for name in ("experiment", *layout.confounds) if len(np.unique(layout.design[name])) > 1]
        if not names:
            return None
        matrix = np.hstack([np.ones((len(y), 1)), *(_encode_column(layout.design[name]) for name in names)])
        indicators = encode_one_hot(y[y >= 0])
        covariances = matrix[y >= 0].T @ (indicators - indicators.mean(axis=0)) / len(indicators)
        if np.abs(covariances).max() < _TOLERANCE:
            return None
        sites = layout.design.get("site", np.zeros(len(y)))
        return cls(names, matrix, np.unique(sites, return_inverse=True)[1])

    def compute_residuals(self, values: Array, row_indices: Array, fit_mask: Array | None = None) -> Array:
        """Regress the confounds at `row_indices` (q,) out of `values` (q, k), fitting on `fit_mask` or on all rows."""
        matrix = self.matrix[row_indices]
        fit_matrix = matrix if fit_mask is None else matrix * fit_mask[:, None]
        coefficients = np.linalg.pinv(fit_matrix, rcond=_TOLERANCE).astype(values.dtype) @ values
        return values - matrix.astype(values.dtype) @ coefficients

    def determines_labels(self, y: Array) -> bool:
        """Return whether the confounds fully predict membership of a class in `y` (n,)."""
        residuals = self.compute_residuals(encode_one_hot(y[y >= 0]), np.flatnonzero(y >= 0))
        return bool(np.abs(residuals).max(axis=0).min() < 1e-6)


def _encode_column(values: Array) -> Array:
    """Return indicators of a categorical column, and the linear and quadratic terms of a continuous one."""
    if not is_continuous(values):
        return encode_one_hot(values)
    z_scores = (values - values.mean()) / values.std()
    return np.column_stack([z_scores, z_scores**2])
