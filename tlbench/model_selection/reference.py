"""The noise covariance of other studies, estimated regardless of their labels, as auxiliary data."""

from functools import cached_property

import numpy as np
import pandas as pd

from tlbench.datasets.dataset import Dataset
from tlbench.datasets.design import StudyDesign
from tlbench.datasets.samples import DEFAULT_EXPERIMENT, compute_cell_codes, compute_group_codes, encode_names
from tlbench.exceptions import InputError, format_list
from tlbench.model_selection.auxiliary import AuxiliaryData
from tlbench.model_selection.duplicates import find_duplicate_groups
from tlbench.model_selection.filtered_duplicates import RowSet, has_filtered_duplicates
from tlbench.solvers.groups import center_within_groups, combine_codes
from tlbench.solvers.linalg.threads import limit_blas_threads
from tlbench.solvers.ridge.noise import compute_noise_factor
from tlbench.utils import limits
from tlbench.utils.arrays import Array

_MIN_VOXEL_COVERAGE = 0.8  # the fraction of the data's voxels that a reference must have
_COMPARED_FEATURE_COUNT = 64  # Maps that agree on this many features, spread over the brain, are duplicates.


class Reference(AuxiliaryData):
    """The rows of other studies, aligned to the features of a dataset. Its parts are the studies.

    Parameters
    ----------
    rows : Dataset
        The other studies.
    data : Dataset
        The dataset that is evaluated.
    standardise : bool
        Whether to standardise each study's residuals, for data that will be z-scored.
    """

    kind = "reference"

    def __init__(self, rows: Dataset, data: Dataset, *, standardize: bool = False) -> None:
        self.name = rows.name
        self._rows = rows
        self._design = StudyDesign(rows.samples)
        self._data = data
        self._standardize = standardize
        self._X = _align_features(rows, data)
        self._study_names = _get_study_names(rows.samples)
        limits.check_count("rows or features in the reference", min(self._X.shape), limits.MAX_REFERENCE_RANK)
        self.sources = list(rows.source_options["dataset"])
        self._studies_by_task_rows: dict[bytes, tuple[str, ...]] = {}
        self._last_noise: tuple[tuple[str, ...], Array] | None = None

    @cached_property
    def fingerprint(self) -> str:
        return self._rows.fingerprint()

    def select_parts(self, row_indices: Array) -> tuple[str, ...]:
        """Return the studies that share neither their name nor a map with the task's rows."""
        cache_key = row_indices.tobytes()
        if cache_key not in self._studies_by_task_rows:
            self._studies_by_task_rows[cache_key] = self._find_independent_studies(row_indices)
        return self._studies_by_task_rows[cache_key]

    def compute_array(self, parts: tuple[str, ...]) -> Array:
        """Return (rank, features) orthogonal rows that have the covariance of the residuals of the studies `parts`."""
        # The matrix can be as large as the reference, so only the last one is cached.
        if self._last_noise is None or self._last_noise[0] != parts:
            self._last_noise = (parts, self._estimate_noise(parts))
        return self._last_noise[1]

    def _find_independent_studies(self, row_indices: Array) -> tuple[str, ...]:
        task_studies = {name.casefold() for name in _get_study_names(self._data.samples.iloc[row_indices])}
        task_studies.discard(DEFAULT_EXPERIMENT.casefold())
        task_studies.update(name.casefold() for name in self._study_names[self._find_duplicate_rows(row_indices)])
        all_studies = np.unique(self._study_names)
        other_studies = [name for name in all_studies if name.casefold() not in task_studies]
        independent_studies = tuple(self._drop_filtered_duplicates(other_studies, row_indices))
        if not independent_studies:
            raise InputError(
                f"The reference {self.name} has only the task's own studies ({format_list(all_studies)}), "
                "which are never used as its reference. If these are other studies, give them other names."
            )
        return independent_studies

    def _find_duplicate_rows(self, row_indices: Array) -> Array:
        """Return a mask of the reference's rows that duplicate one of the dataset's rows `row_indices`."""
        varying_columns = np.flatnonzero(self._X[0] != self._X[-1])
        columns = varying_columns[:: max(len(varying_columns) // _COMPARED_FEATURE_COUNT, 1)]
        stacked = np.vstack([self._data.X[np.ix_(row_indices, columns)], self._X[:, columns]])
        duplicate_groups = find_duplicate_groups(stacked, np.arange(len(stacked)))
        task_groups, reference_groups = np.split(duplicate_groups, [len(row_indices)])
        return np.isin(reference_groups, task_groups)

    def _drop_filtered_duplicates(self, studies: list[str], row_indices: Array) -> list[str]:
        """Return those of `studies` that have no smoothed versions of the dataset's rows `row_indices`."""
        task_design = StudyDesign(self._data.samples.iloc[row_indices])
        experiment = task_design.get_group_codes("experiment")
        task_sets = [
            RowSet.from_design(self._data.X, row_indices, task_design, experiment == code)
            for code in np.unique(experiment)
        ]
        independent_studies = []
        for study in studies:
            study_rows = RowSet.from_design(self._X, np.arange(len(self._X)), self._design, self._study_names == study)
            if not has_filtered_duplicates(task_sets, study_rows):
                independent_studies.append(study)
        return independent_studies

    def _estimate_noise(self, studies: tuple[str, ...]) -> Array:
        residuals = []
        with limit_blas_threads(self._X, min(self._X.shape)):
            for study in studies:
                row_mask = self._study_names == study
                residuals.append(_compute_residuals(self._X[row_mask], self._rows.samples[row_mask], self._standardize))
            noise = compute_noise_factor(np.concatenate(residuals, dtype=self._X.dtype))
        if not len(noise):
            raise InputError(f"The reference {self.name} shows no noise: it needs several maps of a condition.")
        return noise


def _get_study_names(samples: pd.DataFrame) -> Array:
    """Return each row's study. Without a `study` column, each experiment counts as one."""
    return samples["study" if "study" in samples else "experiment"].astype(str).to_numpy()


def _align_features(reference: Dataset, data: Dataset) -> Array:
    """Return the rows of `reference` over the features of `data`, matched by voxel, by name or else by position."""
    if reference.space and data.space:
        return _align_voxels(reference, data)
    if reference.feature_names and data.feature_names:
        reference_names = pd.Index(reference.feature_names).str.casefold()
        columns = reference_names.get_indexer(pd.Index(data.feature_names).str.casefold())
        missing_names = [name for name, column in zip(data.feature_names, columns) if column < 0]
        if missing_names:
            raise InputError(f"The reference {reference.name} lacks the features {format_list(missing_names)}.")
        return reference.X[:, columns]
    if reference.X.shape[1] != data.X.shape[1]:
        raise InputError(
            f"The reference {reference.name} has {reference.X.shape[1]} features, "
            f"and {data.name} has {data.X.shape[1]}."
        )
    return reference.X


def _align_voxels(reference: Dataset, data: Dataset) -> Array:
    """Return the rows of `reference` over the voxels of `data`. A voxel that it lacks is 0, and so has no noise."""
    assert reference.space and data.space
    difference = data.space.describe_difference(reference.space)
    if difference:
        raise InputError(f"The reference {reference.name} is in another space than {data.name}: {difference}.")
    is_covered = reference.space.mask[data.space.mask]
    if is_covered.mean() < _MIN_VOXEL_COVERAGE:
        raise InputError(f"The reference {reference.name} has only {is_covered.mean():.0%} of {data.name}'s voxels.")
    X = reference.within(data.space.mask).X
    if is_covered.all():
        return X
    padded = np.zeros((len(X), len(is_covered)), X.dtype)
    padded[:, is_covered] = X
    return padded


def _compute_residuals(X: Array, samples: pd.DataFrame, standardize: bool) -> Array:
    """Return one study's rows minus their subject and condition means, scaled to a mean squared norm of 1.

    The result has no rows if the residuals vanish.
    """
    X = X.astype(float)
    cell = compute_cell_codes(samples)
    condition = combine_codes(compute_group_codes(samples, "experiment"), encode_names(samples["label"]))
    original_norm = np.linalg.norm(X)
    # With one map or one condition per subject, as with patients, the differences between subjects are the noise.
    has_several_conditions_per_cell = len(np.unique(combine_codes(cell, condition))) > len(np.unique(cell))
    if has_several_conditions_per_cell:
        X = center_within_groups(cell, X)
    X = center_within_groups(condition, X)
    if np.linalg.norm(X) <= 1e-9 * original_norm:
        return X[:0]
    if standardize:
        deviations = X.std(axis=0)
        X /= np.where(deviations > 1e-9 * deviations.max(), deviations, np.inf)
    return X * (np.sqrt(len(X)) / np.linalg.norm(X))
