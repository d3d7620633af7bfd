"""Feature means and standard deviations by group, for centring and z-scoring."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tlbench.datasets.samples import compute_natural_key
from tlbench.methods.rows import Labels, Rows
from tlbench.solvers.groups import compute_group_means, is_constant_within
from tlbench.solvers.linalg.shapes import get_row_blocks
from tlbench.utils.arrays import Array


class _Grouping(NamedTuple):
    """A partition of the rows, and the groups that are large enough to have moments."""

    names: Array  # (groups with moments,)
    first_rows: Array  # (groups,)
    codes: Array  # (n,)
    keep_mask: Array  # (groups,)

    @classmethod
    def from_values(cls, values: Array, min_size: int) -> "_Grouping":
        names, first_rows, codes, sizes = np.unique(values, return_index=True, return_inverse=True, return_counts=True)
        keep_mask = sizes >= min_size
        return cls(names[keep_mask].astype(str), first_rows, codes, keep_mask)

    def compute_moments(self, X: Array) -> Array:
        """Return the means and the standard deviations, stacked as (2, groups with moments, features)."""
        # Shift each group by its first row, so that a constant feature has a deviation of exactly 0.
        shifted = X - X[self.first_rows][self.codes]
        mean = compute_group_means(self.codes, shifted)
        variance = compute_group_means(self.codes, shifted**2) - mean**2
        return np.stack([mean + X[self.first_rows], np.sqrt(variance.clip(0))])[:, self.keep_mask]


class Moments(NamedTuple):
    """Each feature's mean and standard deviation in the groups of a column, in the experiments, and overall.

    A row uses the moments of its group. If that group is unknown or had a single training row, it falls back to those
    of its experiment, and then to the overall ones.
    """

    column: str
    groups: Array
    experiments: Array
    means: Array  # (groups + experiments + 1, features)
    deviations: Array  # (groups + experiments + 1, features)

    @classmethod
    def from_rows(cls, rows: Rows, column: str) -> "Moments":
        """Compute the moments of `rows`, grouped by the design column `column`."""
        by_group = _Grouping.from_values(rows.design[column], min_size=2)
        by_experiment = _Grouping.from_values(rows.design["experiment"], min_size=2)
        overall = _Grouping.from_values(np.zeros(len(rows), int), min_size=1)
        groupings = (by_group, by_experiment, overall)

        feature_count = rows.X.shape[1]
        moments = np.empty((2, sum(len(grouping.names) for grouping in groupings), feature_count))
        for features in get_row_blocks(feature_count, len(rows)):
            block = rows.X[:, features].astype(float)
            moments[..., features] = np.concatenate([grouping.compute_moments(block) for grouping in groupings], axis=1)
        means, deviations = moments
        return cls(column, by_group.names, by_experiment.names, means, deviations)

    def center_rows(self, rows: Rows) -> Array:
        """Return `rows.X` minus each row's means."""
        centered = np.empty_like(rows.X)
        moment_indices = self._find_moment_indices(rows)
        for block in get_row_blocks(*centered.shape):
            centered[block] = rows.X[block] - self.means[moment_indices[block]]
        return centered

    def standardize_rows(self, rows: Rows) -> Array:
        """Return the z-scores of `rows.X`. A feature that was constant in training becomes 0."""
        z_scores = self.center_rows(rows)
        divisors = np.where(self.deviations > 0, self.deviations, np.inf)
        moment_indices = self._find_moment_indices(rows)
        for block in get_row_blocks(*z_scores.shape):
            z_scores[block] /= divisors[moment_indices[block]]
        return z_scores

    def _find_moment_indices(self, rows: Rows) -> Array:
        """Return each row's index into `means`. The index -1 selects the overall moments."""
        group_indices = _find_name_indices(self.groups, rows.design[self.column], compute_natural_key)
        experiment_indices = _find_name_indices(self.experiments, rows.design["experiment"], str)
        fallback_indices = np.where(experiment_indices >= 0, len(self.groups) + experiment_indices, -1)
        return np.where(group_indices >= 0, group_indices, fallback_indices)


def _find_name_indices(names: Array, values: Array, key: Callable[[str], object]) -> Array:
    """Return the index in `names` of each of `values`, compared by `key`, or -1 if it is absent."""
    unique_values, codes = np.unique(values.astype(str), return_inverse=True)
    index_by_key = {key(name): index for index, name in enumerate(names)}
    return np.array([index_by_key.get(key(value), -1) for value in unique_values], int)[codes]


def find_centering_problem(rows: Rows, labels: Labels, column: str) -> str | None:
    """Return a refusal reason if centring the groups of `column` would remove the class difference."""
    if is_constant_within(rows.design[column][labels.mask], labels.y):
        return f"each {column} holds one class, so equalising their means removes the class difference"
    return None
