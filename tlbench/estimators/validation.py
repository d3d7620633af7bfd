"""Validation of the estimators' parameters and input."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, check_is_fitted, column_or_1d, validate_data

from tlbench.exceptions import InputError
from tlbench.rules import Rule
from tlbench.solvers.linalg.kernels import compute_inner_products
from tlbench.solvers.linalg.shapes import is_tall
from tlbench.solvers.linalg.threads import limit_blas_threads
from tlbench.utils import limits
from tlbench.utils.arrays import Array

_FLOAT_DTYPES = (np.float64, np.float32)


@contextmanager
def prepare_fit(
    estimator: BaseEstimator, parameter_rules: Mapping[str, Rule], X: Any, *, uses_kernel: bool
) -> Iterator[Array]:
    """Validate the estimator's parameters and X, and yield X with BLAS threads limited for its size.

    `uses_kernel` is true if the fit forms (n_samples, n_samples) matrices even for a tall X.
    """
    for name, value in estimator.get_params().items():
        parameter_rules[name].check(name, value)
    X = validate_data(estimator, X, dtype=_FLOAT_DTYPES, ensure_all_finite=False)
    is_primal = not uses_kernel and is_tall(*X.shape)
    limits.check_count("rows", len(X), limits.MAX_ROWS if is_primal else limits.MAX_KERNEL_ROWS)
    if X.shape[1] <= len(X):  # For a wider X, the solver checks the Gram matrix instead.
        assert_all_finite(X, input_name="X")
    with limit_blas_threads(X, X.shape[1] if is_primal else len(X)), np.errstate(invalid="ignore"):
        yield X


def validate_new_rows(estimator: BaseEstimator, X: Any, *, check_finite: bool = True) -> Array:
    """Check that `estimator` is fitted, and return X as an array with the features that it was fitted on."""
    check_is_fitted(estimator)
    return validate_data(estimator, X, reset=False, dtype=_FLOAT_DTYPES, ensure_all_finite=check_finite)


def project_new_rows(estimator: BaseEstimator, X: Any, weights_attribute: str) -> Array:
    """Validate X and return XWᵀ in one pass over X, for the weights W (n_outputs, n_features) in an attribute."""
    X = validate_new_rows(estimator, X, check_finite=False)
    with limit_blas_threads(X, len(X)), np.errstate(invalid="ignore"):
        projections = compute_inner_products(X, getattr(estimator, weights_attribute))
        assert_all_finite(projections, input_name="X")
    return projections


def _validate_row_mask(name: str, mask: Any, row_count: int) -> Array:
    mask = np.asarray(mask)
    if mask.dtype != bool or mask.shape != (row_count,):
        raise InputError(
            f"`{name}` must be a boolean mask of shape ({row_count},); got dtype {mask.dtype} and shape {mask.shape}."
        )
    return mask


def validate_target_mask(target: Any, row_count: int) -> Array:
    """Return `target` as a mask (row_count,). If it is None, no row is in the target."""
    if target is None:
        return np.zeros(row_count, bool)
    return _validate_row_mask("target", target, row_count)


def encode_labels(y: Any, labeled: Any, row_count: int) -> tuple[Array, Array, Array]:
    """Validate and encode the labels.

    Parameters
    ----------
    y : (row_count,) or (n_labeled,)
        The entries of unlabelled rows are never read.
    labeled : (row_count,) or None
        The mask of labelled rows. None selects all rows.
    row_count : int

    Returns
    -------
    classes : (n_classes,)
    labeled_mask : (row_count,)
    codes : (n_labeled,)
        Indices into `classes`.
    """
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    labeled_mask = np.ones(row_count, bool) if labeled is None else _validate_row_mask("labeled", labeled, row_count)
    labeled_count = labeled_mask.sum()
    y = column_or_1d(y, warn=True)
    if len(y) not in (row_count, labeled_count):
        raise InputError(f"y has {len(y)} entries for {row_count} rows, of which {labeled_count} are labelled.")
    labels = y[labeled_mask] if len(y) == row_count else y
    if pd.isna(labels).any():
        raise InputError("y contains NaN or None on a labelled row. Mark unlabelled rows with `labeled`.")
    if labels.dtype == object and labeled is not None:
        labels = np.array(labels.tolist())  # Infer the dtype again: None on unlabelled rows forces dtype=object.
    check_classification_targets(labels)
    classes, codes = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise InputError(f"y has {len(classes)} class on the labelled rows; expected at least 2.")
    return classes, labeled_mask, codes


def encode_domains_and_labels(y: Any, target: Any, labeled: Any, row_count: int) -> tuple[Array, Array, Array, Array]:
    """Return the target mask, followed by the results of `encode_labels`. `labeled` defaults to the source's rows."""
    is_target = validate_target_mask(target, row_count)
    if labeled is None and target is not None:
        labeled = ~is_target
    classes, labeled_mask, codes = encode_labels(y, labeled, row_count)
    return is_target, classes, labeled_mask, codes


def encode_groups(name: str, groups: Any, row_count: int) -> Array:
    """Return integer codes (row_count,) for the argument `name`. If `groups` is None, all rows are one group."""
    if groups is None:
        return np.zeros(row_count, int)
    codes, _ = pd.factorize(np.asarray(groups, object).ravel())
    missing_count = np.count_nonzero(codes < 0)
    if len(codes) != row_count or missing_count:
        raise InputError(
            f"`{name}` must have a value for each of the {row_count} rows; "
            f"got {len(codes)} entries, of which {missing_count} are missing."
        )
    return codes
