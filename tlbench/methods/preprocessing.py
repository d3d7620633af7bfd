"""The steps that tlbench inserts into a pipeline: z-scoring, scaling and compression."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tlbench.exceptions import InputError
from tlbench.methods.base import IDENTITY_FUNCTION, Linear, RowFunction, Step
from tlbench.methods.moments import Moments, find_centering_problem
from tlbench.methods.rows import Labels, Rows
from tlbench.solvers.linalg.coordinates import Coordinates
from tlbench.solvers.linalg.kernels import compute_total_variance
from tlbench.solvers.linalg.shapes import is_wide
from tlbench.utils.arrays import Array


class Zscore(Step):
    """Z-scoring of each feature within the groups of `column`. A saved model supplies its stored `moments`."""

    name = "zscore"
    keeps_units = True
    row_wise = True

    def __init__(self, column: str, moments: Moments | None = None) -> None:
        self.columns = (column,)
        self._moments = moments

    def refusal(self, rows: Rows, labels: Labels, **parameters: Any) -> str | None:
        (column,) = self.columns
        _, group_sizes = np.unique(rows.design[column], return_counts=True)
        if group_sizes.min() < 2:
            return f"a {column} has a single row, which z-scoring would turn into zeros"
        return find_centering_problem(rows, labels, column)

    def fit(self, rows: Rows, labels: None) -> RowFunction:
        moments = self._moments or Moments.from_rows(rows, self.columns[0])
        return moments.standardize_rows


def compute_total_deviation(X: Array) -> float:
    """Return the square root of the sum of the features' variances."""
    variance = compute_total_variance(X)
    if not np.isfinite(variance):
        raise InputError("The features hold NaN, infinite or astronomically large values.")
    if variance <= 0:
        raise InputError("Every feature is constant over the task's rows: there is nothing to decode.")
    return float(np.sqrt(variance))


class Scale(Step):
    """Scaling to unit total variance, so that the same grids suit all data. A saved model supplies its `divisor`."""

    name = "scale"
    inner_products = True
    keeps_units = True
    row_wise = True

    def __init__(self, divisor: float | None = None) -> None:
        self._divisor = divisor

    def fit(self, rows: Rows, labels: None) -> RowFunction:
        divisor = self._divisor or compute_total_deviation(rows.X)
        if abs(divisor - 1) < 1e-6:  # Avoid copying rows that are already scaled.
            return IDENTITY_FUNCTION
        return Linear(lambda new_rows: new_rows.X / divisor, lambda weights: weights / divisor)


@dataclass(frozen=True)
class CompressionFunction(Linear):
    """The fitted function of `Compress`."""

    noise: Array | None = None
    """The reference noise in the new coordinates."""


class Compress(Step):
    """Replacement of wide rows by coordinates in their span, for parts that depend only on inner products."""

    name = "compress"
    inner_products = True
    keeps_units = True
    row_wise = True

    def fit(self, rows: Rows, labels: None) -> RowFunction:
        noise_row_count = 0 if rows.noise is None else len(rows.noise)
        if not is_wide(len(rows) + noise_row_count, rows.X.shape[1]):
            return Linear(lambda new_rows: new_rows.X.astype(float, copy=False), lambda weights: weights)
        coordinates = Coordinates(rows.X, np.arange(len(rows)), rows.noise)

        def project_rows(new_rows: Rows) -> Array:
            return coordinates.row_coordinates if new_rows is rows else coordinates.transform_rows(new_rows.X)

        noise = None if rows.noise is None else coordinates.extra_coordinates
        return CompressionFunction(project_rows, coordinates.to_features, noise=noise)


def build_preprocessing_steps(preprocess: str, zscore_by: str) -> list[Step]:
    """Return the steps that implement the settings `preprocess` and `zscore_by`."""
    if preprocess == "zscore":
        return [Zscore(zscore_by), Scale()]
    return [Scale()] if preprocess == "scale" else []
