"""Summary statistics of a model's training features, against which new rows are compared."""

from typing import NamedTuple

import numpy as np

from tlbench.solvers.linalg.shapes import get_row_blocks
from tlbench.utils.arrays import Array

_MAX_SAMPLED_FEATURES = 5000


def get_feature_sample(feature_count: int) -> Array:
    """Return the indices of evenly spaced features. They bound the cost of row statistics on whole-brain maps."""
    return np.linspace(0, feature_count - 1, min(feature_count, _MAX_SAMPLED_FEATURES)).round().astype(int)


class FeatureProfile(NamedTuple):
    """The distribution of the training features. It contains no training row."""

    means: Array
    """(2, features) over all rows, and over the target's rows."""
    deviations: Array
    """(features,) over all rows."""
    has_zero: Array
    """(features,) True where a training row is 0."""
    zero_fraction: float
    """The fraction of zeros among the values of the features that vary."""
    magnitude_range: Array
    """The minimum and maximum of `compute_magnitudes` over the training rows."""
    max_distance: float
    """The maximum of `compute_distances` over the training rows."""
    row_count: int

    @classmethod
    def from_features(cls, X: Array, is_target: Array) -> "FeatureProfile":
        """Summarise the training features `X` (n, d), whose target rows are `is_target` (n,)."""
        row_count, feature_count = X.shape
        target_mask = is_target if is_target.sum() > 1 else np.ones(row_count, bool)
        blocks = get_row_blocks(row_count, feature_count)
        means = np.zeros((2, feature_count))
        zero_counts = np.zeros(feature_count, int)
        for rows in blocks:
            means[0] += X[rows].sum(axis=0, dtype=float)
            means[1] += X[rows][target_mask[rows]].sum(axis=0, dtype=float)
            zero_counts += (X[rows] == 0).sum(axis=0)
        means /= [[row_count], [target_mask.sum()]]
        sums_of_squares = sum(((X[rows] - means[0]) ** 2).sum(axis=0) for rows in blocks)
        is_varying = np.ptp(X, axis=0) > 0
        profile = cls(
            means=means.astype(X.dtype),
            deviations=(np.sqrt(sums_of_squares / row_count) * is_varying).astype(X.dtype),
            has_zero=zero_counts > 0,
            zero_fraction=float(zero_counts[is_varying].sum() / max(row_count * is_varying.sum(), 1)),
            magnitude_range=np.empty(0),
            max_distance=0.0,
            row_count=row_count,
        )
        magnitudes = compute_magnitudes(X)
        return profile._replace(
            magnitude_range=np.array([magnitudes.min(), magnitudes.max()]),
            max_distance=float(profile.compute_distances(X).max()),
        )

    def get_varying_sample(self) -> Array:
        """Return the indices of a sample of the features that vary in training."""
        varying_indices = np.flatnonzero(self.deviations > 0)
        return varying_indices[get_feature_sample(len(varying_indices))]

    def compute_distances(self, X: Array, scale: float = 1.0) -> Array:
        """Return each row's median absolute z-score (n,), after multiplying `X` (n, d) by `scale`."""
        features = self.get_varying_sample()
        distances = np.zeros(len(X))
        if features.size:
            for rows in get_row_blocks(len(X), len(features)):
                z_scores = (scale * X[rows, features] - self.means[0, features]) / self.deviations[features]
                distances[rows] = np.median(np.abs(z_scores), axis=1)
        return distances


def compute_magnitudes(X: Array) -> Array:
    """Return each row's mean absolute value (n,)."""
    return np.concatenate([np.abs(X[rows]).mean(axis=1, dtype=float) for rows in get_row_blocks(*X.shape)])
