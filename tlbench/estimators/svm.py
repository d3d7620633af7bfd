"""The standard SVM and DI-SVM."""

from typing import Any, Self

import numpy as np

from tlbench import rules
from tlbench.estimators.base import BaseClassifier
from tlbench.estimators.covariates import CovariateEncoder
from tlbench.estimators.validation import encode_labels, prepare_fit, project_new_rows, validate_new_rows
from tlbench.exceptions import make_unknown_name_error
from tlbench.solvers.groups import to_dense
from tlbench.solvers.linalg.kernels import compute_kernel_matrix
from tlbench.solvers.linalg.products import RowProducts
from tlbench.solvers.linalg.shapes import is_tall
from tlbench.solvers.ridge.solver import encode_class_signs
from tlbench.solvers.subspace.mmd import expand_class_codes
from tlbench.solvers.svm.independence import DualPenalty, PrimalPenalty, compute_excess_offset
from tlbench.solvers.svm.solver import ClassWeight, Intercept, iterate_primal_solutions, solve_svm_dual
from tlbench.utils.arrays import Array

_SUPPORT_THRESHOLD = 1e-7  # relative to the largest multiplier
_WEIGHT_DICT_RULE = rules.Rule(
    "a dict of positive weights",
    lambda value: isinstance(value, dict) and all(map(rules.POSITIVE.accepts, value.values())),
)
_PARAMETER_RULES = {
    "C": rules.PENALTY,
    "lam": rules.NON_NEGATIVE,
    "kernel": rules.one_of("linear", "rbf"),
    "gamma": rules.either(rules.POSITIVE, rules.one_of("scale")),
    "fit_intercept": rules.one_of(True, False, "auto", None),
    "class_weight": rules.either(rules.one_of(None, "balanced"), _WEIGHT_DICT_RULE),
    "solver": rules.SOLVER,
}


class SVM(BaseClassifier):
    """Soft-margin SVM, ½‖w‖² + CΣξ with an unpenalised intercept; one-vs-rest for more than two classes.

    Parameters
    ----------
    C : float
        Cost of margin violations. `inf` is the hard margin.
    kernel : {"linear", "rbf"}
    gamma : float or "scale"
        The coefficient in exp(-gamma ‖x - x′‖²). "scale" is 1 / (n_features × X.var()), as in scikit-learn.
    fit_intercept : bool or "auto"
        "auto" fits one for each binary problem with unequal numbers of positive and negative rows.
    class_weight : dict, "balanced" or None
        Multiplies C for the rows of each class.
    solver : {"active-set", "cvxopt"}

    Attributes
    ----------
    classes_ : (n_classes,)
    dual_coef_ : (k, n_samples)
        Weights β of the training rows in the decision function; k is 1 for two classes.
    intercept_ : (k,)
    coef_ : (k, n_features)
        Only with the linear kernel.
    support_ : indices
        Of the rows whose margin constraint is active.

    Examples
    --------
    >>> tlbench.SVM(C=10.0).fit([[0.0], [1.0]], ["go", "stop"]).predict([[0.9]]).tolist()
    ['stop']
    """

    intercept_: Array
    _feature_weights: Array  # for the linear kernel
    _training_rows: Array  # for the RBF kernel

    def __init__(
        self,
        C: float = 1.0,
        kernel: str = "linear",
        gamma: float | str = "scale",
        fit_intercept: Intercept | None = True,
        class_weight: Any = None,
        solver: str = "active-set",
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.solver = solver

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
        with prepare_fit(self, _PARAMETER_RULES, X, uses_kernel=self._uses_kernel) as X:
            return self._fit(X, y, labeled, covariates=None, lam=0.0)

    @property
    def _uses_kernel(self) -> bool:
        return self.kernel != "linear" or self.solver == "cvxopt"

    def _fit(self, X: Array, y: Any, labeled: Any, covariates: Any, lam: float) -> Self:
        self.classes_, labeled_mask, codes = encode_labels(y, labeled, len(X))
        self.gamma_ = self._resolve_gamma(X)
        class_weight = self._encode_class_weight()
        A = None if covariates is None else CovariateEncoder(covariates).encode_table(covariates, len(X))
        intercept = (class_weight is not None) if self.fit_intercept is None else self.fit_intercept
        solve = self._solve_primal if is_tall(*X.shape) and not self._uses_kernel else self._solve_dual
        u = solve(X, expand_class_codes(labeled_mask, codes), labeled_mask, A, lam, intercept, class_weight)
        self.support_ = np.flatnonzero((np.abs(u) > _SUPPORT_THRESHOLD * np.abs(u).max()).any(axis=0))
        return self

    def _solve_dual(
        self,
        X: Array,
        y: Array,
        labeled_mask: Array,
        A: Any,
        lam: float,
        intercept: Intercept,
        class_weight: ClassWeight,
    ) -> Array:
        """Set the fitted coefficients, and return the multipliers u = yα (n_outputs, n_samples).

        y (n_samples,) holds class codes, and A is the matrix of covariates or None.
        """
        products = RowProducts(X) if self.kernel == "linear" else None
        if products is None:
            is_offset_removed = False
            K = compute_kernel_matrix(X, X, self.kernel, self.gamma_)
        else:
            is_offset_removed = products.remove_excess_offset()
            K = products.compute_gram()
        penalty = None if A is None else DualPenalty(K, to_dense(A))
        if penalty is not None:
            K = penalty.transform_kernel(K, lam)

        svms = solve_svm_dual(
            K, y, labeled_mask[None], [self.C], intercept=intercept, class_weight=class_weight, solver=self.solver
        )
        self.intercept_ = svms.intercepts[0, 0]
        u = np.zeros((len(self.intercept_), len(X)))
        u[:, labeled_mask] = svms.input_weights[0, 0]
        self.dual_coef_ = u if penalty is None else penalty.compute_dual_coefficients(u, lam)
        if products is None:
            self._training_rows = X.copy()
        else:
            self._feature_weights = products.combine_rows(self.dual_coef_)
        if is_offset_removed:  # The offset shifts all decision values equally, so measure the shift on the first row.
            self.intercept_ += u @ K[0] - self._feature_weights @ X[0].astype(float)
        return u

    def _solve_primal(
        self,
        X: Array,
        y: Array,
        labeled_mask: Array,
        A: Any,
        lam: float,
        intercept: Intercept,
        class_weight: ClassWeight,
    ) -> Array:
        """Solve the problem of `_solve_dual` without a kernel matrix, for the linear kernel on tall data."""
        offset = compute_excess_offset(X)
        X = X.astype(float, copy=False) if offset is None else X - offset
        W = None if A is None else PrimalPenalty(X, A).compute_feature_map(lam)
        indexed_solutions = iterate_primal_solutions(
            X if W is None else X @ W, y, labeled_mask[None], np.array([self.C]), intercept, class_weight
        )
        solutions = [solution for _, solution in indexed_solutions]
        w = np.array([solution.w for solution in solutions])
        alpha = np.array([solution.alpha for solution in solutions])
        u = alpha * encode_class_signs(y, len(self.classes_)).T

        self._feature_weights = w if W is None else w @ W.T
        self.intercept_ = np.array([solution.b for solution in solutions])
        if offset is not None:
            self.intercept_ -= self._feature_weights @ offset
        self.dual_coef_ = u
        if A is not None:  # β = u - λBBᵀXw, for the centred covariates B
            decisions = X @ self._feature_weights.T
            penalty_gradient = A @ (A.T @ (decisions - decisions.mean(axis=0)))
            self.dual_coef_ = u - lam * (penalty_gradient - penalty_gradient.mean(axis=0)).T
        return u

    def _resolve_gamma(self, X: Array) -> float:
        if self.kernel == "linear":
            return 0.0
        if self.gamma == "scale":
            return 1 / (X.shape[1] * X.var(dtype=float) or 1)
        return float(self.gamma)

    def _encode_class_weight(self) -> ClassWeight:
        """Return `class_weight`, with the keys of a dict converted from labels to class codes."""
        if not isinstance(self.class_weight, dict):
            return self.class_weight
        classes = self.classes_.tolist()
        unknown_labels = self.class_weight.keys() - classes
        if unknown_labels:
            raise make_unknown_name_error("class in class_weight", unknown_labels.pop(), map(str, classes))
        return {classes.index(label): weight for label, weight in self.class_weight.items()}

    @property
    def coef_(self) -> Array:
        """The feature weights (k, n_features), for the linear kernel."""
        if self.kernel != "linear":
            raise AttributeError(f"coef_ exists only for kernel='linear', not kernel={self.kernel!r}.")
        return self._feature_weights

    def _compute_decisions(self, X: Any) -> Array:
        if self.kernel == "linear":
            return project_new_rows(self, X, "coef_") + self.intercept_
        K = compute_kernel_matrix(validate_new_rows(self, X), self._training_rows, self.kernel, self.gamma_)
        return K @ self.dual_coef_.T + self.intercept_


class DISVM(SVM):
    """Domain-independent SVM (Zhou, Li, Cox and Lu, arXiv:1903.11020, Eq. 9).

    An SVM whose decision values are penalised for depending on covariates, such as experiment and
    subject. Unlabelled rows take part in that penalty. The attributes are those of `SVM`.

    Parameters
    ----------
    C, kernel, gamma, class_weight, solver
        As in `SVM`.
    lam : float
        Weight of the penalty. At 0 this is a standard SVM.
    fit_intercept : bool, "auto" or None
        None follows Eq. 9, which has no intercept, unless `class_weight` needs one to move the
        boundary. Use "auto" when classes are unequal in size.

    Examples
    --------
    >>> X, site = [[-1, -3], [1, -3], [-1, 3], [1, 3]], ["a", "a", "b", "b"]
    >>> model = tlbench.DISVM().fit(X, ["go", "stop"], covariates=site, labeled=[True, True, False, False])
    >>> model.predict(X[2:]).tolist()
    ['go', 'stop']
    """

    def __init__(
        self,
        C: float = 1.0,
        lam: float = 1.0,
        kernel: str = "linear",
        gamma: float | str = "scale",
        fit_intercept: Intercept | None = None,
        class_weight: Any = None,
        solver: str = "active-set",
    ) -> None:
        super().__init__(C, kernel, gamma, fit_intercept, class_weight, solver)
        self.lam = lam

    def fit(self, X: Any, y: Any, covariates: Any = None, labeled: Any = None) -> Self:  # type: ignore[override]
        """Fit on all rows, with the labels of the labelled ones.

        Parameters
        ----------
        X : (n_samples, n_features)
        y : (n_samples,)
            Or the labels of the labelled rows only.
        covariates : (n_samples, r), optional
            Numeric columns are used as given; text or categorical ones are one-hot encoded.
        labeled : boolean mask, optional
            The rows whose labels are used. By default, all.

        Returns
        -------
        self
        """
        with prepare_fit(self, _PARAMETER_RULES, X, uses_kernel=self._uses_kernel) as X:
            return self._fit(X, y, labeled, covariates, self.lam)
