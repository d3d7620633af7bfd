"""Checks that new rows have the unit and the distribution of a model's training rows.

The limits admit the offset of a new subject or site, which is up to a few standard deviations in each feature.
"""

from collections.abc import Sequence

import numpy as np

from tlbench.datasets.dataset import Dataset
from tlbench.exceptions import InputError, format_list
from tlbench.models.feature_profile import FeatureProfile, compute_magnitudes
from tlbench.models.imputation import describe_rows
from tlbench.utils.arrays import Array

_MIN_FEATURE_COUNT = 20  # With fewer, a row's magnitude and distance vary too much for the narrow limits.
_MIN_BATCH_SIZE = 5
_MAX_MAGNITUDE_RATIO = 5
_MIN_RELATIVE_MAGNITUDE_RATIO = 2
_MAX_FEATURE_RATIO = 10
_MAX_DISTANCE = 5
_MAX_DISTANCE_OF_FEW_FEATURES = 15
_MAX_DISTANCE_RATIO = 2
_MAX_GAIN = 3
_MAX_GAIN_WITH_BASELINE = 1.5
_MIN_TRAINING_ROWS = 20
_MIN_BASELINE_Z = 4
_MAX_COLUMN_RATIO = 100
_MAX_COLUMN_RATIO_WITH_BASELINE = 8


def check_constant_rows(data: Dataset, X: Array, profile: FeatureProfile) -> None:
    """Raise an InputError for the rows of `X` (q, d) that have one value throughout, such as empty maps."""
    if X.shape[1] < _MIN_FEATURE_COUNT or profile.magnitude_range[0] == 0:
        return
    row_indices = np.flatnonzero(np.ptp(X, axis=1) == 0)
    if row_indices.size:
        raise InputError(
            f"{describe_rows(data, row_indices)}: every feature is {X[row_indices[0], 0]:g}, so there is nothing to "
            "predict from. Remove these rows, or compute them again."
        )


def check_distribution(data: Dataset, X: Array, profile: FeatureProfile, scale: float, removes_offsets: bool) -> None:
    """Raise an InputError if rows have another unit than the training rows, or lie far outside their distribution.

    Parameters
    ----------
    data : Dataset
        The q new rows.
    X : (q, d)
        Their features in the model's order, multiplied by `scale`.
    profile : FeatureProfile
    scale : float
    removes_offsets : bool
        Whether the prediction centres the new rows, so that a common offset of any size is valid.
    """
    if removes_offsets and 1 / _MAX_GAIN_WITH_BASELINE < _compute_spread_ratio(X, profile) < _MAX_GAIN_WITH_BASELINE:
        return
    is_outlier = _find_outliers(X, profile, 1.0)
    if not is_outlier.any():
        return
    row_names = describe_rows(data, np.flatnonzero(is_outlier))
    magnitude = float(np.median(compute_magnitudes(X)))
    low, high = profile.magnitude_range
    correction = _find_scale_correction(X, profile, magnitude)
    if correction:
        raise InputError(
            f"{row_names}: the values seem to have another unit than in training. Their mean absolute value is "
            f"{magnitude:.3g}; expected {low:.3g} to {high:.3g}. If they are the same measure, convert them with "
            f"--scale {scale * correction:.6g}. Otherwise fit a model on this measure."
        )
    outliers = X[is_outlier]
    raise InputError(
        f"{row_names}: the values are outside the training distribution. Their mean absolute value is "
        f"{np.median(compute_magnitudes(outliers)):.3g} (training: {low:.3g} to {high:.3g}), and their median absolute "
        f"z-score is {np.median(profile.compute_distances(outliers)):.3g} (training: at most "
        f"{profile.max_distance:.3g}). Give them the unit and preprocessing of the training rows, or remove them."
    )


def _find_outliers(X: Array, profile: FeatureProfile, scale: float) -> Array:
    """Return the mask (q,) of the rows of `scale * X` that the training distribution does not account for."""
    has_many_features = X.shape[1] >= _MIN_FEATURE_COUNT
    max_distance = _MAX_DISTANCE if has_many_features else _MAX_DISTANCE_OF_FEW_FEATURES
    is_outlier = profile.compute_distances(X, scale) > max(max_distance, _MAX_DISTANCE_RATIO * profile.max_distance)
    magnitudes = scale * compute_magnitudes(X)
    low, high = profile.magnitude_range
    if has_many_features:
        # Sparse rows, such as lesion masks, differ in magnitude by their number of non-zero values.
        max_ratio = _MAX_MAGNITUDE_RATIO / (1 - profile.zero_fraction) ** 2
        # One column in large units can dominate the magnitude, so the other columns must confirm it.
        relative_magnitudes = _compute_relative_magnitudes(X, profile, scale)
        is_outlier |= (magnitudes < low / max_ratio) & (relative_magnitudes < 1 / _MIN_RELATIVE_MAGNITUDE_RATIO)
        is_outlier |= (magnitudes > high * max_ratio) & (relative_magnitudes > _MIN_RELATIVE_MAGNITUDE_RATIO)
    if len(X) >= _MIN_BATCH_SIZE:
        # A unit multiplies both the magnitude and the spread between rows, whereas an offset changes only the first.
        has_baseline = np.mean(np.abs(profile.means[0]) > profile.deviations) > 0.5
        max_gain = _MAX_GAIN_WITH_BASELINE if has_baseline and has_many_features else _MAX_GAIN
        spread_ratio = scale * _compute_spread_ratio(X, profile)
        magnitude = np.median(magnitudes)
        is_outlier |= magnitude > high * max_gain and spread_ratio > max_gain
        is_outlier |= magnitude < low / max_gain and spread_ratio < 1 / max_gain
    return is_outlier


def _compute_relative_magnitudes(X: Array, profile: FeatureProfile, scale: float) -> Array:
    """Return each row's mean clipped ratio (q,) of `scale * X` to the features' root mean squares in training."""
    features = profile.get_varying_sample()
    ratios = scale * np.abs(X[:, features]) / np.hypot(profile.means[0, features], profile.deviations[features])
    return ratios.clip(max=_MAX_FEATURE_RATIO).mean(axis=1)


def _compute_spread_ratio(X: Array, profile: FeatureProfile) -> float:
    """Return the median over features of the standard deviation in `X`, relative to that in training."""
    features = profile.get_varying_sample()
    if len(X) < 2 or not features.size:
        return 0.0
    return float(np.median(X[:, features].std(axis=0, ddof=1, dtype=float) / profile.deviations[features]))


def _find_scale_correction(X: Array, profile: FeatureProfile, magnitude: float) -> float | None:
    """Return a factor with which all rows pass, preferably a power of 10, or None."""
    low, high = profile.magnitude_range
    if magnitude == 0 or high == 0:
        return None
    estimate = (np.sqrt(low * high) or high / 2) / magnitude
    power_of_ten = 10 ** np.round(np.log10(estimate))
    candidates = [power_of_ten] if low <= magnitude * power_of_ten <= high else []
    for candidate in (*candidates, float(f"{estimate:.4g}")):
        # An offset is no unit: dividing it out would also remove the differences between the rows.
        retains_spread = len(X) < _MIN_BATCH_SIZE or candidate * _compute_spread_ratio(X, profile) > 1 / _MAX_GAIN**2
        if retains_spread and not _find_outliers(X, profile, candidate).any():
            return float(candidate)
    return None


def check_column_units(data: Dataset, X: Array, profile: FeatureProfile, feature_names: Sequence[str]) -> None:
    """Raise an InputError if single columns of a table `X` (q, d) have another unit, such as cm³ for mm³."""
    is_batch = len(X) >= _MIN_BATCH_SIZE
    if data.space or profile.row_count < _MIN_TRAINING_ROWS or not (is_batch or feature_names):
        return
    baselines = np.abs(profile.means[0])
    expected = np.hypot(baselines, profile.deviations)
    has_baseline = baselines > _MIN_BASELINE_Z * profile.deviations
    max_ratios = np.where(has_baseline, _MAX_COLUMN_RATIO_WITH_BASELINE, _MAX_COLUMN_RATIO)
    magnitudes = np.abs(X)
    medians = np.median(magnitudes, axis=0)
    is_too_large = medians > expected * max_ratios
    is_too_small = (magnitudes.max(axis=0) < expected / max_ratios) & (has_baseline | is_batch)
    indices = np.flatnonzero((is_too_large | is_too_small) & ~profile.has_zero & (profile.deviations > 0))
    if indices.size:
        names = [feature_names[index] if feature_names else f"X[:,{index}]" for index in indices.tolist()]
        raise InputError(
            f"{data.name}: {format_list(names)} seem to have another unit than in training. The median absolute value "
            f"of {names[0]} is {medians[indices[0]]:.3g}; expected about {expected[indices[0]]:.3g}. Convert these "
            "columns to the training unit."
        )
