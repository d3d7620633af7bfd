"""The base class of the classifiers."""

from abc import ABC, abstractmethod
from typing import Any

from sklearn.base import BaseEstimator, ClassifierMixin

from tlbench.solvers.svm.solver import predict_codes
from tlbench.utils.arrays import Array


def flatten_binary_decisions(decisions: Array) -> Array:
    """Return the single column of a binary problem as a vector, which is scikit-learn's convention."""
    return decisions[:, 0] if decisions.shape[1] == 1 else decisions


class BaseClassifier(ClassifierMixin, BaseEstimator, ABC):
    """A classifier whose `decision_function` and `predict` derive from `_compute_decisions`."""

    classes_: Array

    @abstractmethod
    def _compute_decisions(self, X: Any) -> Array:
        """Return decision values (n_samples, n_outputs), where n_outputs is 1 for two classes."""

    def decision_function(self, X: Any) -> Array:
        """Score new rows.

        Parameters
        ----------
        X : (n_samples, n_features)

        Returns
        -------
        (n_samples,) or (n_samples, n_classes)
            For two classes, one value that is positive for `classes_[1]`.
        """
        return flatten_binary_decisions(self._compute_decisions(X))

    def predict(self, X: Any) -> Array:
        """Classify new rows.

        Parameters
        ----------
        X : (n_samples, n_features)

        Returns
        -------
        (n_samples,)
            The class of each row.
        """
        codes = predict_codes(self._compute_decisions(X))
        return self.classes_[codes]
