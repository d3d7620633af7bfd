"""Classifier heads, which turn a method's output into decision values for many candidates and training sets at once."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tlbench import rules
from tlbench.exceptions import FitError
from tlbench.methods.grids import Parameters, group_candidates
from tlbench.solvers.linalg.kernels import compute_rbf_kernel, compute_squared_distances
from tlbench.solvers.linalg.shapes import is_tall
from tlbench.solvers.neighbours import compute_nearest_neighbor_scores
from tlbench.solvers.ridge.solver import encode_class_signs, solve_ridge
from tlbench.solvers.svm.solver import SvmBatch, solve_svm_dual, solve_svm_primal
from tlbench.utils.arrays import Array

Candidates: TypeAlias = Sequence[Parameters]
Shape: TypeAlias = tuple[int | str, ...]  # A string names an axis of any size.

EMBEDDING_WIDTH = "embedding width"  # An internal parameter: the number of leading columns of an embedding to use.
_SVM_PATH_PARAMETERS = ("class_weight", "solver", "fit_intercept")  # Constant along a regularisation path in C.
_SVM_DEFAULTS = {"C": 1.0, "class_weight": None, "solver": "active-set"}
_SVM_RULES = {"C": rules.PENALTY, "class_weight": rules.one_of(None, "balanced"), "solver": rules.SOLVER}


class FittedClassifier(NamedTuple):
    """A head that is fitted for each candidate and each training set."""

    decision_function: Callable[[Array], Array]
    """Maps the method's output (q, outputs) to decision values (candidates, sets, q, k). k is 1 for two classes."""
    weights: Array | None
    """The weights (outputs, k) of the first candidate and training set, or None if that fit is not linear."""


class ClassifierHead:
    """The base class of the classifiers that are fitted on a method's output."""

    defaults: Mapping[str, Any] = {}
    allowed: Mapping[str, rules.Rule] = {}

    def list_input_shapes(self, row_count: int, training_row_count: int) -> list[Shape]:
        """Return the valid shapes of the method's output for `row_count` rows."""
        return [(row_count, "dimensions")]

    def list_inactive_parameters(self, parameters: Parameters) -> Sequence[str]:
        """Return the names of the head's parameters that have no effect at `parameters`."""
        return ()

    def needs_kernel(self, grids: Mapping[str, Sequence[Any]]) -> bool:
        """Return whether any candidate in `grids` forms rows × rows matrices, even for tall data."""
        return False

    def fit(self, output: Array, y: Array, train_masks: Array, candidates: Candidates) -> FittedClassifier:
        """Fit every candidate on every training set.

        Parameters
        ----------
        output : (n, outputs)
            The method's output on its training rows.
        y : (n,)
            Class codes. Only those inside `train_masks` are read.
        train_masks : (sets, n) boolean
            The labelled rows of each training set.
        candidates : sequence of dict
            Values of the head's parameters.

        Returns
        -------
        FittedClassifier
        """
        raise NotImplementedError


class PassthroughHead(ClassifierHead):
    """The head of a method that is a classifier itself. It converts class codes or scores to decision values."""

    def list_input_shapes(self, row_count: int, training_row_count: int) -> list[Shape]:
        return [(row_count,), (row_count, "classes")]

    def fit(self, output: Array, y: Array, train_masks: Array, candidates: Candidates) -> FittedClassifier:
        class_count = y[train_masks[0]].max() + 1
        returns_codes = output.ndim == 1 and output.dtype.kind != "f"
        column_count = class_count if returns_codes else output[0].size
        is_binary_decision = column_count == 1 and class_count == 2
        if column_count != class_count and not is_binary_decision:
            raise FitError(
                f"The method returned scores of shape {output.shape}; expected ({len(output)}, {class_count})."
            )
        weights = np.array([[-1.0], [1.0]]) if column_count == 2 else np.eye(column_count)

        def compute_decisions(scores: Array) -> Array:
            if returns_codes:
                if not np.isin(scores, range(class_count)).all():
                    raise FitError(f"The method predicted class codes outside 0 to {class_count - 1}.")
                scores = np.eye(class_count)[scores.astype(int)]
            decisions = scores.reshape(len(scores), -1) @ weights
            return np.broadcast_to(decisions, (len(candidates), len(train_masks), *decisions.shape))

        return FittedClassifier(compute_decisions, weights)


class KernelSvmHead(ClassifierHead):
    """An SVM on a precomputed kernel."""

    defaults = {**_SVM_DEFAULTS, "fit_intercept": True}
    allowed = {**_SVM_RULES, "fit_intercept": rules.one_of(True, False, "auto")}

    def list_input_shapes(self, row_count: int, training_row_count: int) -> list[Shape]:
        return [(row_count, training_row_count)]

    def needs_kernel(self, grids: Mapping[str, Sequence[Any]]) -> bool:
        return True

    def fit(self, output: Array, y: Array, train_masks: Array, candidates: Candidates) -> FittedClassifier:
        fit_path = partial(_fit_kernel_svms, output.astype(float, copy=False), y, train_masks)
        return _fit_in_groups(candidates, _SVM_PATH_PARAMETERS, fit_path)


class LinearSvmHead(KernelSvmHead):
    """An SVM for methods with a linear kernel. For tall data, they return the kernel's features instead."""

    def list_input_shapes(self, row_count: int, training_row_count: int) -> list[Shape]:
        return [(row_count, "rows or features")]

    def needs_kernel(self, grids: Mapping[str, Sequence[Any]]) -> bool:
        return "cvxopt" in grids.get("solver", ())

    def fit(self, output: Array, y: Array, train_masks: Array, candidates: Candidates) -> FittedClassifier:
        if not is_tall(*output.shape):
            return super().fit(output, y, train_masks, candidates)
        fit_path = partial(_fit_linear_svms, output, y, train_masks, is_primal=True)
        return _fit_in_groups(candidates, _SVM_PATH_PARAMETERS, fit_path)


class LeastSquaresHead(ClassifierHead):
    """Ridge regression on ±1 class targets."""

    defaults = {"alpha": 1.0}
    allowed = {"alpha": rules.POSITIVE}

    def fit(self, output: Array, y: Array, train_masks: Array, candidates: Candidates) -> FittedClassifier:
        Y = encode_class_signs(y, y[train_masks.any(axis=0)].max() + 1)
        ridge = solve_ridge(output, Y, train_masks, [candidate["alpha"] for candidate in candidates])
        return FittedClassifier(ridge.compute_decisions, ridge.weights[0, 0])


class EmbeddingHead(ClassifierHead):
    """A linear SVM, an RBF SVM or 1-NN on an embedding, as the parameter `classifier` selects."""

    defaults = {"classifier": "linear", "gamma": 1.0, **_SVM_DEFAULTS}
    allowed = {**_SVM_RULES, "classifier": rules.one_of("linear", "rbf", "knn"), "gamma": rules.POSITIVE}

    def list_inactive_parameters(self, parameters: Parameters) -> Sequence[str]:
        return {"linear": ("gamma",), "rbf": (), "knn": ("gamma", *_SVM_DEFAULTS)}[parameters["classifier"]]

    def needs_kernel(self, grids: Mapping[str, Sequence[Any]]) -> bool:
        return set(grids["classifier"]) != {"linear"} or "cvxopt" in grids.get("solver", ())

    def fit(self, output: Array, y: Array, train_masks: Array, candidates: Candidates) -> FittedClassifier:
        fit_group = partial(_fit_on_embedding, output, y, train_masks)
        return _fit_in_groups(candidates, (EMBEDDING_WIDTH, "classifier"), fit_group)


def _fit_in_groups(
    candidates: Candidates, names: Sequence[str], fit_group: Callable[[Candidates], FittedClassifier]
) -> FittedClassifier:
    """Call `fit_group` once for each group of candidates that agree on the parameters in `names`."""
    groups = [indices for _, indices in group_candidates(candidates, names)]
    classifiers = [fit_group([candidates[index] for index in indices]) for indices in groups]
    if len(classifiers) == 1:
        return classifiers[0]
    candidate_order = np.argsort(np.concatenate(groups))

    def compute_decisions(output: Array) -> Array:
        return np.concatenate([classifier.decision_function(output) for classifier in classifiers])[candidate_order]

    return FittedClassifier(compute_decisions, classifiers[0].weights)


def _fit_on_embedding(embedding: Array, y: Array, train_masks: Array, candidates: Candidates) -> FittedClassifier:
    """Centre `embedding`, scale it to unit total variance, and fit. The candidates share a width and a classifier."""
    width = candidates[0].get(EMBEDDING_WIDTH)
    classifier_name = candidates[0]["classifier"]
    embedding = embedding[:, :width]
    is_labeled = train_masks.any(axis=0)
    y = y[is_labeled]
    train_masks = train_masks[:, is_labeled]

    mean = embedding.mean(axis=0, dtype=float)
    Z = embedding[is_labeled].astype(float, copy=False)
    Z -= mean
    Z_unlabeled = embedding[~is_labeled] - mean
    scale = np.sqrt((np.vdot(Z, Z) + np.vdot(Z_unlabeled, Z_unlabeled)) / len(embedding)) or 1.0
    Z /= scale

    def standardize_embedding(output: Array) -> Array:
        return (output[:, :width] - mean) / scale

    if classifier_name == "linear":
        fit_path = partial(_fit_linear_svms, Z, y, train_masks, is_primal=is_tall(*embedding.shape))
        svms = _fit_in_groups(candidates, _SVM_PATH_PARAMETERS, fit_path)
        assert svms.weights is not None
        return FittedClassifier(
            lambda output: svms.decision_function(standardize_embedding(output)), svms.weights / scale
        )

    if classifier_name == "rbf":
        fit_path = partial(_fit_rbf_svms, compute_squared_distances(Z, Z), y, train_masks)
        distance_classifier = _fit_in_groups(candidates, ("gamma", *_SVM_PATH_PARAMETERS), fit_path)
    else:
        distance_classifier = _fit_nearest_neighbors(y, train_masks, len(candidates))

    def compute_decisions(output: Array) -> Array:
        return distance_classifier.decision_function(compute_squared_distances(standardize_embedding(output), Z))

    return FittedClassifier(compute_decisions, None)


def _fit_nearest_neighbors(y: Array, train_masks: Array, candidate_count: int) -> FittedClassifier:
    def compute_decisions(distances: Array) -> Array:
        scores = [compute_nearest_neighbor_scores(distances[:, mask], y[mask]) for mask in train_masks]
        return np.array([scores] * candidate_count)

    return FittedClassifier(compute_decisions, None)


def _fit_rbf_svms(distances: Array, y: Array, train_masks: Array, candidates: Candidates) -> FittedClassifier:
    gamma = candidates[0]["gamma"]
    svms = _solve_dual_path(compute_rbf_kernel(distances, gamma), y, train_masks, candidates)
    return FittedClassifier(
        lambda new_distances: svms.compute_decisions(compute_rbf_kernel(new_distances, gamma)), None
    )


def _fit_kernel_svms(K: Array, y: Array, train_masks: Array, candidates: Candidates) -> FittedClassifier:
    svms = _solve_dual_path(K, y, train_masks, candidates)
    weights = np.zeros((len(K), svms.input_weights.shape[2]))
    weights[svms.input_columns] = svms.input_weights[0, 0].T
    return FittedClassifier(svms.compute_decisions, weights)


def _fit_linear_svms(
    X: Array, y: Array, train_masks: Array, candidates: Candidates, *, is_primal: bool
) -> FittedClassifier:
    shared_parameters = candidates[0]
    X = X.astype(float, copy=False)
    if is_primal and shared_parameters["solver"] != "cvxopt":
        svms = solve_svm_primal(
            X,
            y,
            train_masks,
            [candidate["C"] for candidate in candidates],
            intercept=shared_parameters.get("fit_intercept", True),
            class_weight=shared_parameters["class_weight"],
        )
    else:
        svms = _solve_dual_path(X @ X.T, y, train_masks, candidates).to_primal(X)
    return FittedClassifier(svms.compute_decisions, svms.input_weights[0, 0].T)


def _solve_dual_path(K: Array, y: Array, train_masks: Array, candidates: Candidates) -> SvmBatch:
    """Solve one regularisation path for all `candidates`, which differ only in C."""
    shared_parameters = candidates[0]
    return solve_svm_dual(
        K,
        y,
        train_masks,
        [candidate["C"] for candidate in candidates],
        intercept=shared_parameters.get("fit_intercept", True),
        class_weight=shared_parameters["class_weight"],
        solver=shared_parameters["solver"],
    )
