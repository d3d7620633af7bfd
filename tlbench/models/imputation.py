"""Detection and imputation of the missing values of new rows. The image readers pass NaN on as 0."""

import logging

import numpy as np

from tlbench.datasets.dataset import Dataset
from tlbench.exceptions import InputError, format_list
from tlbench.models.feature_profile import FeatureProfile
from tlbench.utils.arrays import Array

log = logging.getLogger(__name__)

_MAX_MISSING_FRACTION = 0.2
_MAX_MISSING_WEIGHT_FRACTION = 0.5
_MAX_DENSE_ZERO_FRACTION = 0.1  # Above it, as in counts and lesion masks, 0 is an ordinary value.
_MIN_OUTLIER_Z = 6
_MIN_DROPOUT_COUNT = 10
_MIN_DROPOUT_FRACTION = 0.02
_MIN_REGRESSION_FEATURES = 100


def describe_rows(data: Dataset, row_indices: Array) -> str:
    """Name rows of `data` for an error message, by file if it has a `path` column and otherwise by number."""
    if "path" in data.samples:
        return format_list(list(dict.fromkeys(data.samples["path"].iloc[row_indices].astype(str))))
    return f"{data.name}, sample {format_list(row_indices + 1)} (counting from 1)"


def impute_missing_values(
    data: Dataset, X: Array, is_target: Array, profile: FeatureProfile, weights: Array | None
) -> Array:
    """Replace the zeros that stand for missing values by their expected values, in each row independently.

    Parameters
    ----------
    data : Dataset
        The q new rows.
    X : (q, d)
        Their features, in the model's order. It is not modified.
    is_target : (q,)
    profile : FeatureProfile
    weights : (k, d) or None
        A linear model's weights on standardised features.

    Returns
    -------
    (q, d)

    Raises
    ------
    InputError
        If a row lacks too many features, or those that carry most of the weights.
    """
    element_name = data.space.elements if data.space else "features"
    is_outlier = np.abs(profile.means[0]) > _MIN_OUTLIER_Z * profile.deviations
    is_never_zero = ~profile.has_zero & (profile.deviations > 0)
    missing_by_row = {}
    for row_index in np.flatnonzero(~X.all(axis=1)).tolist():
        is_missing = (X[row_index] == 0) & is_never_zero
        # An isolated 0 in a table may be a measurement, unless it is far outside the training distribution.
        is_dropout = bool(data.space) or is_missing.sum() >= max(_MIN_DROPOUT_COUNT, _MIN_DROPOUT_FRACTION * X.shape[1])
        if not is_dropout or profile.zero_fraction > _MAX_DENSE_ZERO_FRACTION:
            is_missing &= is_outlier
        if is_missing.any():
            missing_by_row[row_index] = np.flatnonzero(is_missing)
    if not missing_by_row:
        return X

    _check_coverage(data, missing_by_row, np.ones(X.shape[1]), _MAX_MISSING_FRACTION, element_name)
    if weights is not None:
        _check_coverage(data, missing_by_row, (weights**2).sum(axis=0), _MAX_MISSING_WEIGHT_FRACTION, "squared weights")
    imputed = X.copy()
    for row_index, missing_indices in missing_by_row.items():
        means = profile.means[int(is_target[row_index])]
        imputed[row_index, missing_indices] = _predict_values(X[row_index], missing_indices, means, bool(data.space))
    log.warning(
        "%d of %d rows are 0 or NaN in up to %d of the model's %s. These values are imputed from the training mean.",
        len(missing_by_row),
        len(X),
        max(map(len, missing_by_row.values())),
        element_name,
    )
    return imputed


def _check_coverage(
    data: Dataset, missing_by_row: dict[int, Array], importances: Array, max_fraction: float, quantity_name: str
) -> None:
    total = importances.sum() or 1
    fractions = np.array([importances[indices].sum() / total for indices in missing_by_row.values()])
    if fractions.max() > max_fraction:
        row_indices = np.array(list(missing_by_row))[fractions > max_fraction]
        option = "a --mask that they cover" if data.space else "--features that they have"
        raise InputError(
            f"{describe_rows(data, row_indices)}: values that are 0 or NaN, unlike in training, account for up to "
            f"{fractions.max():.0%} of the model's {quantity_name}, and at most {max_fraction:.0%} can be imputed. "
            f"Remove these rows, or fit the model with {option}."
        )


def _predict_values(row: Array, missing_indices: Array, means: Array, is_image: bool) -> Array:
    """Return `means` at `missing_indices`. For an image, they are adjusted to its global offset and gain."""
    if not is_image or len(row) < _MIN_REGRESSION_FEATURES:
        return means[missing_indices]
    predictors = np.column_stack([np.ones(len(row)), means.astype(float) - means.mean()])
    residuals = np.delete(row - means, missing_indices)
    coefficients = np.linalg.lstsq(np.delete(predictors, missing_indices, axis=0), residuals)[0]
    return means[missing_indices] + predictors[missing_indices] @ coefficients
