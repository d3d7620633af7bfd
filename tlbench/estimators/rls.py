"""Regularised least squares, plain and adaptive."""

from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_array

from tlbench import rules
from tlbench.estimators.base import BaseClassifier, flatten_binary_decisions
from tlbench.estimators.validation import (
    encode_domains_and_labels,
    encode_groups,
    encode_labels,
    prepare_fit,
    project_new_rows,
)
from tlbench.exceptions import InputError
from tlbench.solvers.groups import center_within_groups, combine_codes, is_constant_within
from tlbench.solvers.linalg.coordinates import Coordinates
from tlbench.solvers.linalg.shapes import is_wide
from tlbench.solvers.ridge.adaptive import solve_adaptive_ridge
from tlbench.solvers.ridge.noise import compute_noise_factor
from tlbench.solvers.ridge.solver import encode_class_signs, solve_ridge
from tlbench.solvers.ridge.spectra import RowGroups
from tlbench.solvers.svm.solver import predict_codes
from tlbench.utils.arrays import Array


class RLS(BaseClassifier):
    """Least squares on classes coded ±1, with an unpenalised intercept: scikit-learn's `RidgeClassifier`.

    Parameters
    ----------
    alpha : float
        Weight of the penalty ‖w‖².

    Attributes
    ----------
    classes_ : (n_classes,)
    coef_ : (k, n_features)
        k is 1 for two classes.
    intercept_ : (k,)

    Examples
    --------
    >>> tlbench.RLS(alpha=1.0).fit([[0.0], [1.0]], ["go", "stop"]).predict([[0.9]]).tolist()
    ['stop']
    """

    def __init__(self, alpha: float = 1.0) -> None:
        self.alpha = alpha

    def fit(self, X: Any, y: Any, labeled: Any = None) -> Self:
        """Fit on the labelled rows.

        Parameters
        ----------
        X : (n_samples, n_features)
        y : (n_samples,)
            Or the labels of the labelled rows only.
        labeled : boolean mask, optional
            The rows whose labels are used. By default, all.

        Returns
        -------
        self
        """
        with prepare_fit(self, {"alpha": rules.POSITIVE}, X, uses_kernel=False) as X:
            self.classes_, labeled_mask, codes = encode_labels(y, labeled, len(X))
            Y = encode_class_signs(codes, len(self.classes_))
            train_masks = np.ones((1, len(codes)), bool)
            if X.shape[1] > len(X):
                coordinates = Coordinates(X, np.flatnonzero(labeled_mask))
                ridge = solve_ridge(coordinates.row_coordinates, Y, train_masks, [self.alpha])
                self.coef_ = coordinates.to_features(ridge.weights[0, 0]).T
            else:
                ridge = solve_ridge(X[labeled_mask], Y, train_masks, [self.alpha])
                self.coef_ = ridge.weights[0, 0].T
            self.intercept_ = ridge.intercepts[0, 0]
        return self

    def _compute_decisions(self, X: Any) -> Array:
        return project_new_rows(self, X, "coef_") + self.intercept_


class AdaptiveRLS(BaseClassifier):
    """An average of least-squares models, weighted by how well each predicts held-out subjects of the target.

    It removes each experiment × subject cell's mean, whitens the noise, and estimates how much weight to give the
    sources. It has no parameter to tune.

    Attributes
    ----------
    classes_ : (n_classes,)
    coef_ : (k, n_features)
        For rows of the target; k is 1 for two classes.
    intercept_ : (k,)
        The intercept for a single row. It includes the subtraction of the target's mean.
    prior_ : (k,)
        The intercept for rows from which their own subject's mean is subtracted.

    Examples
    --------
    >>> data = tlbench.load_dataset("simulated")
    >>> label, experiment, subject = (data.samples[name].to_numpy() for name in ("label", "experiment", "subject"))
    >>> target = experiment == "C"
    >>> model = tlbench.AdaptiveRLS().fit(data.X, label, experiment=experiment, subject=subject, target=target)
    >>> predicted = model.predict(data.X[target], subject=subject[target])
    """

    def fit(
        self,
        X: Any,
        y: Any,
        experiment: Any = None,
        subject: Any = None,
        target: Any = None,
        labeled: Any = None,
        reference: Any = None,
    ) -> Self:
        """Fit on all rows.

        Parameters
        ----------
        X : (n_samples, n_features)
        y : (n_samples,)
        experiment, subject : (n_samples,), optional
            Names or codes. Without `experiment`, the rows outside the target are one source.
        target, labeled : boolean masks, optional
            Given `target` alone, only the sources' labels are used. Without it, all rows are the target.
        reference : (n_maps, n_features), optional
            The noise of other studies: their maps, minus each condition's and each subject's mean.

        Returns
        -------
        self
        """
        with prepare_fit(self, {}, X, uses_kernel=False) as X:
            is_target, self.classes_, labeled_mask, codes = encode_domains_and_labels(y, target, labeled, len(X))
            if not is_target.any():
                is_target = np.ones(len(X), bool)
            groups = _build_row_groups(experiment, subject, is_target, labeled_mask, codes)
            reference_noise = _compute_reference_noise(reference, X.shape[1])

            coordinates = None
            if is_wide(len(X) + len(reference_noise), X.shape[1]):
                coordinates = Coordinates(X, np.arange(len(X)), reference_noise)
                Z = coordinates.row_coordinates
                reference_noise = coordinates.extra_coordinates
            else:
                Z = X.astype(float, copy=False)
            weights, self.prior_ = solve_adaptive_ridge(Z, labeled_mask, codes, groups, reference_noise)
            self.intercept_ = self.prior_ - Z[is_target].mean(axis=0) @ weights
            self.coef_ = weights.T if coordinates is None else coordinates.to_features(weights).T
        return self

    def _compute_decisions(self, X: Any, subject: Any = None) -> Array:
        projections = project_new_rows(self, X, "coef_")
        decisions = projections + self.intercept_
        if subject is None:
            return decisions
        subject_codes = encode_groups("subject", subject, len(projections))
        has_several_rows = np.bincount(subject_codes)[subject_codes, None] > 1
        return np.where(has_several_rows, center_within_groups(subject_codes, projections) + self.prior_, decisions)

    def decision_function(self, X: Any, subject: Any = None) -> Array:
        """Score rows of the target.

        Parameters
        ----------
        X : (n_samples, n_features)
        subject : (n_samples,), optional
            If given, each subject's rows are centred on their own mean. That is more accurate, and assumes that
            they hold the classes in about the proportions of the training rows.

        Returns
        -------
        (n_samples,) or (n_samples, n_classes)
            For two classes, one value that is positive for `classes_[1]`.
        """
        return flatten_binary_decisions(self._compute_decisions(X, subject))

    def predict(self, X: Any, subject: Any = None) -> Array:
        """Classify rows of the target.

        Parameters
        ----------
        X : (n_samples, n_features)
        subject : (n_samples,), optional
            As in `decision_function`.

        Returns
        -------
        (n_samples,)
            The class of each row.
        """
        codes = predict_codes(self._compute_decisions(X, subject))
        return self.classes_[codes]


def _build_row_groups(experiment: Any, subject: Any, is_target: Array, labeled_mask: Array, codes: Array) -> RowGroups:
    """Encode the `experiment` and `subject` arguments of `AdaptiveRLS.fit`. The target counts as one experiment."""
    experiment_codes = encode_groups("experiment", experiment, len(is_target))
    subject_codes = encode_groups("subject", subject, len(is_target))
    experiment_codes = combine_codes(is_target, np.where(is_target, 0, experiment_codes))
    cell_codes = combine_codes(experiment_codes, subject_codes)
    if is_constant_within(cell_codes[labeled_mask], codes):
        # Centring cells of a single class would remove the labels, so centre each experiment instead.
        cell_codes = experiment_codes
    return RowGroups(experiment_codes, cell_codes, is_target, [subject_codes])


def _compute_reference_noise(reference: Any, feature_count: int) -> Array:
    """Validate `reference`, and return its noise factor (rank, feature_count). The rank is 0 if it is None."""
    if reference is None:
        return np.empty((0, feature_count))
    noise_factor = compute_noise_factor(check_array(reference))
    if noise_factor.shape[1] != feature_count:
        raise InputError(f"`reference` has {noise_factor.shape[1]} features, and X has {feature_count}.")
    return noise_factor
