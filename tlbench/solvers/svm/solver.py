"""One-vs-rest support vector machines, dual or primal, for many values of C and many training sets at once.

In the shapes, n_outputs is the number of binary problems: 1 for two classes, and otherwise one for each class.
"""

import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from tlbench.exceptions import FitError
from tlbench.solvers.jit import is_cached
from tlbench.solvers.linalg.kernels import compute_total_variance
from tlbench.solvers.svm.active_set import OPTIMAL, UNBOUNDED
from tlbench.solvers.svm.path import solve_path
from tlbench.solvers.svm.primal import PrimalSolution, PrimalSolver
from tlbench.solvers.svm.qp import solve_qp
from tlbench.utils.arrays import Array

Intercept: TypeAlias = bool | Literal["auto"]
ClassWeight: TypeAlias = Mapping[int, float] | Literal["balanced"] | None

_ALL_COLUMNS = slice(None)
_NOT_SOLVED = -1  # A status that solve_path never returns
_HARD_MARGIN_C = 1e8  # Replaces an infinite C in the primal, at unit total variance.
_NOT_SEPARABLE_MESSAGE = "No hard margin exists for C=inf: the classes are not separable. Use a finite C."


class SvmBatch(NamedTuple):
    """Fitted SVMs, indexed by C, training set and binary problem.

    Their input is a kernel with a column for each training row or, in the primal, the features.
    """

    input_columns: Array | slice  # (n_columns,) the rows in any training set; in the primal, all features
    input_weights: Array  # (n_Cs, n_sets, n_outputs, n_columns) yα; in the primal, w
    intercepts: Array  # (n_Cs, n_sets, n_outputs)
    resolutions: Array  # (n_Cs,) smaller differences between decision values are the solver's rounding error

    def compute_decisions(self, inputs: Array) -> Array:
        """Compute decision values, rounded to `resolutions` so that exact ties do not depend on the warm start.

        Parameters
        ----------
        inputs : (n_queries, n_samples) or (n_queries, n_features)
            The kernel between the queries and all rows or, in the primal, the queries' features.

        Returns
        -------
        (n_Cs, n_sets, n_queries, n_outputs)
        """
        flat_weights = self.input_weights.reshape(-1, self.input_weights.shape[3])
        decisions = (flat_weights @ inputs[:, self.input_columns].T).reshape(*self.intercepts.shape, -1)
        resolutions = self.resolutions[:, None, None, None]
        decisions += self.intercepts[..., None]
        decisions /= resolutions
        np.rint(decisions, out=decisions)
        decisions *= resolutions
        return decisions.swapaxes(2, 3)

    def to_primal(self, X: Array) -> "SvmBatch":
        """Convert SVMs on the linear kernel XXᵀ to SVMs on the features of X."""
        flat_weights = self.input_weights.reshape(-1, self.input_weights.shape[3])
        feature_weights = (flat_weights @ X[self.input_columns]).reshape(*self.intercepts.shape, -1)
        return SvmBatch(_ALL_COLUMNS, feature_weights, self.intercepts, self.resolutions)


def solve_svm_dual(
    K: Array,
    y: Array,
    train_masks: Array,
    Cs: Sequence[float],
    *,
    intercept: Intercept = True,
    class_weight: ClassWeight = None,
    solver: str = "active-set",
) -> SvmBatch:
    """Fit one-vs-rest SVMs on a kernel, for every C and training set.

    Parameters
    ----------
    K : (n_samples, n_samples)
    y : (n_samples,)
        Class codes 0, 1, ... Only the entries of training rows are read.
    train_masks : (n_sets, n_samples)
        One mask for each training set. Each must contain every class.
    Cs : (n_Cs,)
        In any order.
    intercept : bool or "auto"
        "auto" fits an intercept for each binary problem with unequal numbers of positive and negative rows.
    class_weight : mapping from class code to float, "balanced" or None
        Multiplies C for the rows of each class.
    solver : {"active-set", "cvxopt"}

    Returns
    -------
    SvmBatch
    """
    union_mask = train_masks.any(axis=0)
    union_indices: Array | slice = _ALL_COLUMNS
    if not union_mask.all():
        union_indices = np.flatnonzero(union_mask)
        K = K.take(union_indices, axis=0).take(union_indices, axis=1)
        y = y[union_indices]
        train_masks = train_masks[:, union_indices]
    binary_labels, sample_weights = _build_binary_problems(y, train_masks, class_weight)
    sorted_Cs, C_indices = np.unique(np.asarray(Cs, dtype=float), return_inverse=True)

    u = np.empty((len(sorted_Cs), len(train_masks), len(binary_labels), len(K)))
    b = np.empty(u.shape[:3])
    kernel_means = K.mean(axis=0)
    K_centered = None
    for output, signs in enumerate(binary_labels):
        has_intercept = _resolve_intercept(train_masks, signs, intercept)
        if not has_intercept.all():
            set_mask = ~has_intercept
            multipliers, intercepts = _solve_binary_dual(K, signs, sample_weights[set_mask], sorted_Cs, False, solver)
            u[:, set_mask, output] = multipliers
            b[:, set_mask, output] = intercepts
        if has_intercept.any():
            # The intercept absorbs the kernel's means. Removing them preserves precision for an RBF with small gamma.
            if K_centered is None:
                K_centered = K - kernel_means
                K_centered -= (kernel_means - kernel_means.mean())[:, None]
            multipliers, intercepts = _solve_binary_dual(
                K_centered, signs, sample_weights[has_intercept], sorted_Cs, True, solver
            )
            u[:, has_intercept, output] = multipliers
            b[:, has_intercept, output] = intercepts - multipliers @ kernel_means
    resolutions = _compute_resolutions(sorted_Cs, np.trace(K) / len(K) - kernel_means.mean())
    return SvmBatch(union_indices, u[C_indices], b[C_indices], resolutions[C_indices])


def solve_svm_primal(
    X: Array,
    y: Array,
    train_masks: Array,
    Cs: Sequence[float],
    *,
    intercept: Intercept = True,
    class_weight: ClassWeight = None,
) -> SvmBatch:
    """Fit linear one-vs-rest SVMs on tall data, for every C and training set.

    Parameters
    ----------
    X : (n_samples, n_features)
    y, train_masks, Cs, intercept, class_weight
        As in `solve_svm_dual`.

    Returns
    -------
    SvmBatch
    """
    sorted_Cs, C_indices = np.unique(np.asarray(Cs, dtype=float), return_inverse=True)
    output_count = len(_build_binary_problems(y, train_masks[:1], None)[0])
    w = np.empty((len(sorted_Cs), len(train_masks), output_count, X.shape[1]))
    b = np.empty(w.shape[:3])
    for batch_index, solution in iterate_primal_solutions(X, y, train_masks, sorted_Cs, intercept, class_weight):
        w[batch_index] = solution.w
        b[batch_index] = solution.b
    resolutions = _compute_resolutions(sorted_Cs, compute_total_variance(X))
    return SvmBatch(_ALL_COLUMNS, w[C_indices], b[C_indices], resolutions[C_indices])


def iterate_primal_solutions(
    X: Array, y: Array, train_masks: Array, sorted_Cs: Array, intercept: Intercept, class_weight: ClassWeight
) -> Iterator[tuple[tuple[int, int, int], PrimalSolution]]:
    """Yield ((C index, set index, output index), solution) for each SVM of `solve_svm_primal`.

    Each training set is warm-started from the solution for the union of the sets.
    """
    binary_labels, sample_weights = _build_binary_problems(y, train_masks, class_weight)
    hard_margin_C = _HARD_MARGIN_C / compute_total_variance(X) if np.isinf(sorted_Cs[-1]) else np.inf
    for output, signs in enumerate(binary_labels):
        intercept_flags = _resolve_intercept(train_masks, signs, intercept)
        for has_intercept in np.unique(intercept_flags):
            set_indices = np.flatnonzero(intercept_flags == has_intercept)
            solver = PrimalSolver(X, signs, bool(has_intercept))
            union_weights = sample_weights[set_indices].max(axis=0)
            union_solution = None
            for C_index, C in enumerate(sorted_Cs):
                finite_C = hard_margin_C if np.isinf(C) else C
                union_solution, _ = solver.solve(finite_C * union_weights, union_solution, len(X) // 8)
                working_set_size = 0
                for set_index in set_indices.tolist():
                    solution = union_solution
                    if len(set_indices) > 1:
                        solution, working_set_size = solver.solve(
                            finite_C * sample_weights[set_index], union_solution, working_set_size * 9 // 10
                        )
                    if np.isinf(C) and solution.margin_excess[train_masks[set_index]].min() < -1e-6:
                        raise FitError(_NOT_SEPARABLE_MESSAGE)
                    yield (C_index, set_index, output), solution


def _build_binary_problems(y: Array, train_masks: Array, class_weight: ClassWeight) -> tuple[Array, Array]:
    """Return the ±1 labels (n_outputs, n_samples), and the multiples of C (n_sets, n_samples), 0 on held-out rows."""
    y = np.where(train_masks.any(axis=0), y, 0)
    class_masks = y == np.arange(y.max() + 1)[:, None]
    positive_masks = class_masks[1:] if len(class_masks) == 2 else class_masks
    sample_weights = train_masks * _compute_sample_weights(y, train_masks, class_masks, class_weight)
    return np.where(positive_masks, 1.0, -1.0), sample_weights


def _compute_sample_weights(y: Array, train_masks: Array, class_masks: Array, class_weight: ClassWeight) -> Array:
    """Return the weight of each row's class: (n_sets, n_samples) for "balanced", and otherwise (n_samples,)."""
    if class_weight is None:
        return np.ones(len(y))
    if class_weight == "balanced":
        class_counts = train_masks.astype(float) @ class_masks.T
        return (class_counts.mean(axis=1, keepdims=True) / class_counts)[:, y]
    return np.array([class_weight.get(code, 1.0) for code in range(len(class_masks))])[y]


def _resolve_intercept(train_masks: Array, signs: Array, intercept: Intercept) -> Array:
    """Return whether each training set gets an intercept, as a mask (n_sets,)."""
    if intercept == "auto":
        return train_masks @ signs != 0
    return np.full(len(train_masks), intercept, dtype=bool)


def _compute_resolutions(Cs: Array, variance: float) -> Array:
    """Return for each C the power of ten to which decision values are rounded."""
    return 10.0 ** np.ceil(np.log10(1e-8 * np.clip(Cs * max(variance, 1e-300), 1e-6, 1)))


def _solve_binary_dual(
    K: Array, y: Array, sample_weights: Array, sorted_Cs: Array, has_intercept: bool, solver: str
) -> tuple[Array, Array]:
    """Return the multipliers (n_Cs, n_sets, n_samples) and the intercepts (n_Cs, n_sets) for labels y of ±1.

    A problem that fails from a warm start is solved from a cold start, and then by cvxopt.
    """
    batch_shape = (len(sorted_Cs), len(sample_weights))
    u = np.zeros((*batch_shape, len(y)))
    union_weights = sample_weights.max(axis=0)
    if not union_weights.all():
        indices = np.flatnonzero(union_weights)
        u[..., indices], b = _solve_binary_dual(
            K[np.ix_(indices, indices)], y[indices], sample_weights[:, indices], sorted_Cs, has_intercept, solver
        )
        return u, b

    b = np.zeros(batch_shape)
    statuses = np.full(batch_shape, _NOT_SOLVED)
    if solver == "active-set":
        solve_path(
            np.ascontiguousarray(K),
            y,
            np.ascontiguousarray(sample_weights),
            union_weights,
            sorted_Cs,
            has_intercept,
            u,
            b,
            statuses,
        )
    for C_index, set_index in np.argwhere(statuses != OPTIMAL):
        if statuses.size > 1:
            cold_u, cold_b = _solve_binary_dual(
                K, y, sample_weights[[set_index]], sorted_Cs[[C_index]], has_intercept, solver
            )
            u[C_index, set_index] = cold_u[0, 0]
            b[C_index, set_index] = cold_b[0, 0]
        elif statuses[0, 0] == UNBOUNDED:
            raise FitError(_NOT_SEPARABLE_MESSAGE)
        else:
            u[0, 0], b[0, 0] = solve_qp(K, y, sorted_Cs[0] * union_weights, has_intercept)
    return u, b


def log_pending_compilation() -> None:
    """Log a notice if the first fit will have to compile the solver."""
    if not is_cached(solve_path):
        logging.getLogger(__name__).info("Compiling the solver, which takes some seconds and happens once.")


def predict_codes(decisions: Array) -> Array:
    """Convert decision values (..., n_outputs) to class codes (...). A tie gives the lowest code."""
    if decisions.shape[-1] == 1:
        return (decisions[..., 0] > 0).astype(int)
    return decisions.argmax(axis=-1)
