"""Adapters that turn a scikit-learn classifier or transformer into a method or a step."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tlbench import rules
from tlbench.exceptions import make_unknown_name_error
from tlbench.methods.base import ClassifierMethod, EmbeddingMethod, Linear, Part, RowFunction, Step
from tlbench.methods.grids import Stage
from tlbench.methods.rows import Labels, Rows
from tlbench.utils.arrays import Array

_ANY_VALUE = rules.Rule("any value", lambda value: True)


class _EstimatorAdapter(Part):
    """A part whose parameters are those of a scikit-learn estimator."""

    row_wise = True  # scikit-learn requires this of its estimators.
    _reserved_names: tuple[str, ...] = ()

    def __init__(
        self,
        name: str,
        estimator: Any,
        *stages: Stage,
        summary: str = "",
        reference: str = "",
        inner_products: bool = False,
    ) -> None:
        self.name = name
        self.summary = summary or type(estimator).__name__
        self.reference = reference
        self.estimator = estimator
        self.inner_products = inner_products

        estimator_parameters = estimator.get_params()
        searched_names = {key for stage in stages for key in stage}
        unknown_names = searched_names - estimator_parameters.keys()
        if unknown_names:
            description = f"parameter of {type(estimator).__name__}:"
            raise make_unknown_name_error(description, min(unknown_names), estimator_parameters)
        self.stages = [{self._get_public_name(key): grid for key, grid in stage.items()} for stage in stages]

        self._estimator_names = {}
        defaults = {}
        for key, value in estimator_parameters.items():
            if key in searched_names or isinstance(value, str | int | float | None):
                public_name = self._get_public_name(key)
                self._estimator_names[public_name] = key
                # An unseeded estimator would give a different result on every run.
                is_unseeded = key.endswith("random_state") and value is None
                defaults[public_name] = 0 if is_unseeded else value
        self.defaults = defaults
        self.allowed = dict.fromkeys(defaults, _ANY_VALUE)  # The estimator validates its parameters.

    def _get_public_name(self, estimator_name: str) -> str:
        return f"own_{estimator_name}" if estimator_name in self._reserved_names else estimator_name

    def _fit_estimator(self, rows: Rows, labels: Labels | None, parameters: Mapping[str, Any]) -> Any:
        from sklearn.base import clone

        estimator = clone(self.estimator)
        estimator.set_params(**{self._estimator_names[name]: value for name, value in parameters.items()})
        if labels is None:
            return estimator.fit(rows.X.copy())
        return estimator.fit(rows.X[labels.mask], labels.y)


def _wrap_if_linear(function: RowFunction, estimator: Any) -> RowFunction:
    """Wrap `function` in a `Linear` if the estimator, or every estimator of a pipeline, exposes its weights."""
    components = [component for _, component in estimator.steps] if hasattr(estimator, "steps") else [estimator]
    adjoints = []
    for component in reversed(components):
        adjoint = _find_adjoint(component)
        if adjoint is None:
            return function
        adjoints.append(adjoint)

    def compute_input_weights(weights: Array) -> Array:
        for adjoint in adjoints:
            weights = adjoint(weights)
        return weights

    return Linear(function, compute_input_weights)


def _find_adjoint(estimator: Any) -> Callable[[Array], Array] | None:
    """Return the map from weights on a fitted estimator's output to weights on its input, or None if it is unknown."""
    class_name = type(estimator).__name__
    if hasattr(estimator, "get_support"):
        return lambda weights: estimator.inverse_transform(weights.T).T
    if class_name == "StandardScaler":
        return lambda weights: weights / estimator.scale_[:, None] if estimator.with_std else weights
    if class_name == "TruncatedSVD" or (class_name == "PCA" and not estimator.whiten):
        return lambda weights: estimator.components_.T @ weights
    if hasattr(estimator, "decision_function") and isinstance(getattr(estimator, "coef_", None), np.ndarray):
        coefficients = np.atleast_2d(estimator.coef_)
        is_one_versus_one = hasattr(estimator, "support_") and len(coefficients) > 1  # LIBSVM's votes are not linear.
        if not is_one_versus_one:
            return lambda weights: coefficients.T @ weights
    return None


class SklearnClassifier(_EstimatorAdapter, ClassifierMethod):
    """A scikit-learn classifier as a method, trained on the labelled rows.

    Parameters
    ----------
    name : str
    estimator : classifier or pipeline
    *stages : dict
        Parameter names → grids, listed from most to least regularised, or Optuna distributions.
    summary, reference : str
    inner_products : bool
        True if the result is invariant to rotations of the features, which makes wide data far faster.

    Examples
    --------
    >>> from sklearn.linear_model import RidgeClassifier
    >>> ridge = tlbench.SklearnClassifier("ridge", RidgeClassifier(), {"alpha": [10, 1]}, inner_products=True)
    """

    def fit(self, rows: Rows, labels: Labels, /, **parameters: Any) -> RowFunction:
        """Fit a clone of the estimator.

        Parameters
        ----------
        rows : Rows
        labels : Labels
        **parameters
            The estimator's parameters.

        Returns
        -------
        callable
            The fitted function of rows.
        """
        estimator = self._fit_estimator(rows, labels, parameters)
        is_one_versus_one = any(isinstance(value, str) and value == "ovo" for value in estimator.get_params().values())
        if hasattr(estimator, "decision_function") and not is_one_versus_one:
            return _wrap_if_linear(lambda new_rows: estimator.decision_function(new_rows.X.copy()), estimator)
        if hasattr(estimator, "predict_proba") and not is_one_versus_one:
            return lambda new_rows: estimator.predict_proba(new_rows.X.copy())
        return lambda new_rows: estimator.predict(new_rows.X.copy())


class _TransformerAdapter(_EstimatorAdapter):
    @property
    def uses_labels(self) -> bool:  # type: ignore[override]
        """Whether the transformer requires `y`."""
        from sklearn.utils import get_tags

        nested_estimators = [value for value in self.estimator.get_params().values() if hasattr(value, "fit")]
        # Univariate selectors such as SelectKBest do not declare that their `score_func` requires labels.
        return any(
            get_tags(estimator).target_tags.required or hasattr(estimator, "score_func")
            for estimator in (self.estimator, *nested_estimators)
        )

    def fit(self, rows: Rows, labels: Labels | None, /, **parameters: Any) -> RowFunction:
        """Fit a clone of the estimator.

        Parameters
        ----------
        rows : Rows
        labels : Labels
        **parameters
            The estimator's parameters.

        Returns
        -------
        callable
            The fitted function of rows.
        """
        estimator = self._fit_estimator(rows, labels, parameters)

        def transform_rows(new_rows: Rows) -> Array:
            Z = estimator.transform(new_rows.X.copy())
            return Z.toarray() if hasattr(Z, "toarray") else np.asarray(Z)

        final_estimator = estimator[-1] if hasattr(estimator, "steps") else estimator
        if hasattr(final_estimator, "decision_function") and not hasattr(final_estimator, "get_support"):
            return transform_rows  # Its `coef_` describes `decision_function`, not `transform`.
        return _wrap_if_linear(transform_rows, estimator)


class SklearnTransformer(_TransformerAdapter, EmbeddingMethod):
    """A scikit-learn transformer as a method, followed by tlbench's classifier search.

    It is fitted on all rows or, if it requires `y`, on the labelled ones. A parameter that shares its name with one of
    the classifier's, such as `gamma`, becomes `own_gamma`.

    Parameters
    ----------
    name, estimator, *stages, summary, reference, inner_products
        As for `SklearnClassifier`.
    """

    _reserved_names = ("classifier", "C", "gamma", "class_weight")


class SklearnStep(_TransformerAdapter, Step):
    """A scikit-learn transformer as a step.

    It is fitted on all rows or, if it requires `y`, on the labelled rows of each training set.

    Parameters
    ----------
    name, estimator, *stages, summary, reference, inner_products
        As for `SklearnClassifier`.

    Examples
    --------
    >>> from sklearn.feature_selection import SelectKBest
    >>> best = tlbench.SklearnStep("best", SelectKBest(), {"k": [100, 1000]})
    """
