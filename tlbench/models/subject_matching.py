"""Verification that a new row which has a training subject's id is of that subject.

Studies reuse ids, and another person's mean is a worse offset than the mean of all. So an id counts only if the row's
features resemble that subject's more than different subjects resemble each other.
"""

import logging
import math

import numpy as np
import pandas as pd

from tlbench.datasets.dataset import Dataset
from tlbench.datasets.samples import compute_group_codes, resolve_scoped_columns, standardize_samples
from tlbench.exceptions import format_list
from tlbench.models.feature_profile import get_feature_sample
from tlbench.solvers.groups import combine_codes, compute_group_means, split_indices_by_group
from tlbench.solvers.linalg.shapes import get_row_blocks
from tlbench.utils.arrays import Array

log = logging.getLogger(__name__)

_FALSE_MATCH_RATE = 0.002
_MIN_SUBJECT_COUNT = 4
_MAX_COMPARED_SUBJECTS = 300
_COPY_TOLERANCE = 1e-5


def find_id_column(samples: pd.DataFrame) -> str | None:
    """Return the column whose ids are verified: the subject or, without one, the run."""
    return next((name for name in ("subject", "run") if name in samples), None)


def sample_training_rows(training: Dataset) -> Dataset:
    """Return `training` with only the features that `rename_unverified_subjects` compares."""
    return Dataset(training.X[:, get_feature_sample(training.X.shape[1])], training.samples)


def compute_subject_means(training: Dataset) -> Dataset | None:
    """Return the means of `sample_training_rows` in each experiment × subject cell, for a model without rows."""
    id_column = find_id_column(training.samples)
    if id_column is None:
        return None
    codes = compute_group_codes(training.samples, "experiment", id_column)
    first_rows = np.unique(codes, return_index=True)[1]
    samples = training.samples[resolve_scoped_columns(training.samples, "experiment", id_column)].iloc[first_rows]
    return Dataset(compute_group_means(codes, sample_training_rows(training).X), samples.assign(label=None))


def rename_unverified_subjects(samples: pd.DataFrame, X: Array, known: Dataset, together: bool) -> pd.DataFrame:
    """Give a new id to the rows that have a training subject's id, unless their features confirm it.

    Parameters
    ----------
    samples : DataFrame
        The design of the q new rows.
    X : (q, d)
    known : Dataset
        The result of `sample_training_rows` or `compute_subject_means`.
    together : bool
        Verify the rows of one id jointly, rather than each independently.

    Returns
    -------
    DataFrame
    """
    id_column = find_id_column(known.samples)
    if id_column is None or id_column not in samples:
        return samples
    columns = ["label", *resolve_scoped_columns(known.samples, "experiment", id_column)]
    combined = standardize_samples(pd.concat([known.samples[columns], samples[columns]]))
    known_count = len(known.X)
    known_codes, new_codes = np.split(compute_group_codes(combined, id_column), [known_count])
    subject_codes, known_subjects = np.unique(known_codes, return_inverse=True)
    row_indices = np.flatnonzero(np.isin(new_codes, subject_codes))
    if not row_indices.size:
        return samples

    claimed_subjects = np.searchsorted(subject_codes, new_codes[row_indices])
    new_features = X[np.ix_(row_indices, get_feature_sample(X.shape[1]))].astype(float)
    query_codes = combine_codes(claimed_subjects) if together else np.arange(len(row_indices))
    first_rows = np.unique(query_codes, return_index=True)[1]
    is_verified = _match_subjects(
        known, known_subjects, compute_group_means(query_codes, new_features), claimed_subjects[first_rows]
    )
    indices_by_subject = split_indices_by_group(known_subjects)
    for index in np.flatnonzero(~is_verified[query_codes]):
        differences = np.abs(known.X[indices_by_subject[claimed_subjects[index]]] - new_features[index])
        is_copy = (differences <= _COPY_TOLERANCE * np.abs(new_features[index])).all(axis=1)
        is_verified[query_codes[index]] |= is_copy.any()

    ids = combined[id_column].to_numpy(copy=True)[known_count:]
    unverified_indices = row_indices[~is_verified[query_codes]]
    if unverified_indices.size:
        log.warning(
            "%d rows have the id of a training %s (%s), but their features do not confirm it, so they count as new. "
            "If the ids are right, pass --trust-ids.",
            len(unverified_indices),
            id_column,
            format_list(list(dict.fromkeys(ids[unverified_indices]))),
        )
        ids[unverified_indices] += " (new)"
    return samples.assign(**{id_column: ids})


def _match_subjects(known: Dataset, known_subjects: Array, queries: Array, claimed_subjects: Array) -> Array:
    """Return whether each of `queries` (q, d) is nearest to its claimed subject's mean, and significantly similar."""
    subject_count = known_subjects.max() + 1
    if subject_count < _MIN_SUBJECT_COUNT:
        return np.zeros(len(queries), bool)
    mean = known.X.mean(axis=0, dtype=float)
    deviations = np.where(np.ptp(known.X, axis=0) > 0, known.X.std(axis=0, dtype=float), np.inf)
    z_scores = (known.X - mean) / deviations
    # Rows of one experiment resemble each other, so the directions between experiments are projected out.
    experiment_means = compute_group_means(compute_group_codes(known.samples, "experiment"), z_scores)
    _, singular_values, directions = np.linalg.svd(experiment_means, full_matrices=False)
    directions = directions[singular_values > 1e-6]

    def normalize_rows(values: Array) -> Array:
        residuals = values - values @ directions.T @ directions
        return residuals / np.linalg.norm(residuals, axis=1, keepdims=True).clip(1e-6)

    subject_means = compute_group_means(known_subjects, z_scores)
    templates = normalize_rows(subject_means)
    step = math.ceil(subject_count / _MAX_COMPARED_SUBJECTS)
    compared = templates[::step]
    # The projection inflates the null's variance if few subjects did an experiment, and so may its absence.
    min_cosine = min(_compute_critical_cosine(compared), _compute_critical_cosine(subject_means[::step]))

    is_match = np.empty(len(queries), bool)
    for rows in get_row_blocks(len(queries), max(compared.shape)):
        block = normalize_rows((queries[rows] - mean) / deviations)
        cosines = (block * templates[claimed_subjects[rows]]).sum(axis=1)
        is_match[rows] = (cosines > min_cosine) & (cosines >= (block @ compared.T).max(axis=1) - 1e-9)
    return is_match


def _compute_critical_cosine(subject_means: Array) -> float:
    """Return the cosine that two different subjects exceed at `_FALSE_MATCH_RATE`, from centred means (subjects, d)."""
    from scipy import stats

    subject_count, feature_count = subject_means.shape
    directions = subject_means / np.linalg.norm(subject_means, axis=1, keepdims=True).clip(1e-6)
    cosines = (directions @ directions.T)[np.triu_indices(subject_count, 1)]
    # Centring removes one degree of freedom for each subject.
    deviation = np.arctanh(cosines.clip(-0.999, 0.999)).std(ddof=subject_count)
    deviation = max(deviation, 1 / np.sqrt(max(feature_count - 3, 0.1)))
    return float(np.tanh(stats.t.isf(_FALSE_MATCH_RATE, len(cosines) - subject_count) * deviation))
