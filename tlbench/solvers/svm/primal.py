"""The linear SVM on tall data, without an (n_samples, n_samples) matrix.

Near a known solution, only the multipliers of rows close to the margin can change; all other multipliers stay at their
bounds. An interior-point method solves for this *working set*, and the result is checked on all rows. Rows that violate
the KKT conditions join the working set, so the result does not depend on the warm start.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from tlbench.exceptions import FitError
from tlbench.solvers.linalg.shapes import get_row_blocks
from tlbench.solvers.svm.qp import compute_optimal_intercept
from tlbench.utils.arrays import Array

_TARGET_RELATIVE_GAP = 1e-13  # The interior-point method stops at this duality gap over the objective.
_MAX_RELATIVE_GAP = 1e-7  # A larger gap counts as a failure to converge.
_MARGIN_TOLERANCE = 1e-7
_MAX_ITERATIONS = 150
_SUBSAMPLING_FACTOR = 6


class PrimalSolution(NamedTuple):
    """The solution of one binary SVM."""

    w: Array  # (n_features,)
    b: float
    alpha: Array  # (n_samples,) the multipliers
    margin_excess: Array  # (n_samples,) y(Xw + b) - 1


def _compute_step_length(*pairs: tuple[Array, Array]) -> float:
    """Return the largest step up to 1 for which values + step × changes ≥ 0 in every (values, changes) pair."""
    return 1 / max(1.0, -min((changes / values).min() for values, changes in pairs))


def _solve_interior_point(
    A: Array, upper_bounds: Array, linear_term: Array, penalty: Array
) -> tuple[Array, Array] | None:
    """Minimise ½ Σ penalty × v² - linear_term·v + Σ upper_bounds × max(0, 1 - Av) by Mehrotra's predictor-corrector.

    Parameters
    ----------
    A : (n_rows, n_variables)
    upper_bounds : (n_rows,)
    linear_term, penalty : (n_variables,)

    Returns
    -------
    (v, alpha) or None
        The minimiser (n_variables,) and the multipliers (n_rows,), or None if the method does not converge.
    """
    row_count, variable_count = A.shape
    # The constraints are Av + loss - surplus = 1 and alpha + beta = upper_bounds. The complementary pairs are
    # (alpha, surplus) and (beta, loss).
    v = np.zeros(variable_count)
    surplus = np.ones(row_count)
    loss = np.full(row_count, 2.0)
    alpha = upper_bounds / 2
    beta = upper_bounds / 2
    best_error = np.inf
    best_solution = None
    for _ in range(_MAX_ITERATIONS):
        dual_residual = linear_term + alpha @ A - penalty * v
        primal_residual = 1 + surplus - loss - A @ v
        gap = alpha @ surplus + beta @ loss
        objective_scale = penalty @ v**2 + alpha.sum()
        dual_error = np.abs(dual_residual) @ (np.abs(v) + 1 - penalty)
        error = (gap + dual_error) / objective_scale + np.abs(primal_residual).max()
        if error < best_error:
            best_error = error
            best_solution = (v, alpha)
        if error < _TARGET_RELATIVE_GAP or gap < 1e-2 * _TARGET_RELATIVE_GAP * objective_scale:
            break

        row_weights = 1 / (surplus / alpha + loss / beta)
        normal_matrix = np.diag(penalty)
        for rows in get_row_blocks(row_count, variable_count):
            weighted_block = A[rows] * np.sqrt(row_weights[rows, None])
            normal_matrix += weighted_block.T @ weighted_block
        cholesky_factor, lapack_status = lapack.dpotrf(normal_matrix.T, overwrite_a=1)
        if lapack_status:
            break

        # The changes of `surplus` and `loss` for constant multipliers
        surplus_shift = -surplus
        loss_shift = -loss
        for is_predictor in (True, False):
            weighted_residual = row_weights * (primal_residual + surplus_shift - loss_shift)
            d_v, _ = lapack.dpotrs(cholesky_factor, dual_residual + weighted_residual @ A)
            d_alpha = weighted_residual - row_weights * (A @ d_v)
            d_surplus = surplus_shift - surplus * d_alpha / alpha
            d_loss = loss_shift + loss * d_alpha / beta
            step = _compute_step_length((alpha, d_alpha), (beta, -d_alpha), (surplus, d_surplus), (loss, d_loss))
            if is_predictor:
                predicted_gap = (alpha + step * d_alpha) @ (surplus + step * d_surplus)
                predicted_gap += (beta - step * d_alpha) @ (loss + step * d_loss)
                centering_target = (predicted_gap / gap) ** 3 * gap / (2 * row_count)
                surplus_shift = (centering_target - d_alpha * d_surplus) / alpha - surplus
                loss_shift = (centering_target + d_alpha * d_loss) / beta - loss
        step *= 0.995
        # Do not update in place: best_solution may refer to v and alpha.
        v = v + step * d_v
        alpha = alpha + step * d_alpha
        beta = beta - step * d_alpha
        surplus = surplus + step * d_surplus
        loss = loss + step * d_loss
    return best_solution if best_error < _MAX_RELATIVE_GAP else None


class PrimalSolver:
    """A solver of SVMs on X (n_samples, n_features) with labels y of ±1, for any bounds on the multipliers."""

    def __init__(self, X: Array, y: Array, has_intercept: bool) -> None:
        self._X = X
        self._y = y
        self._has_intercept = has_intercept
        # The intercept absorbs the mean, which would otherwise cause a loss of precision.
        self._center = X.mean(axis=0) if has_intercept else np.zeros(X.shape[1])
        self._min_working_set_size = 3 * (X.shape[1] + 10)

    def solve(
        self, upper_bounds: Array, warm_start: PrimalSolution | None = None, working_set_size: int = 0
    ) -> tuple[PrimalSolution, int]:
        """Solve the SVM subject to 0 ≤ α ≤ upper_bounds.

        Parameters
        ----------
        upper_bounds : (n_samples,)
            0 for held-out rows.
        warm_start : PrimalSolution, optional
            The solution of a similar problem. The rows nearest to its margin are the initial working set.
        working_set_size : int
            The initial size of the working set.

        Returns
        -------
        solution : PrimalSolution
        working_set_size : int
            The size that was needed, as an estimate for the next similar problem.
        """
        row_count = len(upper_bounds)
        train_mask = upper_bounds > 0
        working_set_size = max(working_set_size, self._min_working_set_size)
        if warm_start is None and train_mask.sum() > 2 * _SUBSAMPLING_FACTOR * self._min_working_set_size:
            warm_start = self._solve_subsample(upper_bounds)
            working_set_size = row_count // _SUBSAMPLING_FACTOR
        if warm_start is None:
            margin_excess = np.zeros(row_count)
            working_mask = train_mask.copy()
        else:
            margin_excess = warm_start.margin_excess
            working_mask = np.zeros(row_count, bool)
        fixed_alpha = upper_bounds * (margin_excess < 0)
        margin_order = np.argsort(np.where(train_mask, np.abs(margin_excess), np.inf))

        while True:
            working_mask[margin_order[: min(working_set_size, train_mask.sum())]] = True
            solution = self._solve_working_set(working_mask, fixed_alpha, upper_bounds)
            if solution is not None:
                violations = np.where(fixed_alpha > 0, solution.margin_excess, -solution.margin_excess)
                violator_mask = train_mask & ~working_mask & (violations > _MARGIN_TOLERANCE)
                if not violator_mask.any():
                    return self._center_intercept(solution, upper_bounds), working_set_size
                if violator_mask.sum() < working_set_size:
                    working_mask |= violator_mask
                    working_set_size += working_set_size // 4
                    continue
            elif (working_mask == train_mask).all():
                raise FitError("The SVM solver did not converge. Rescale the features, or use a smaller C.")
            working_set_size *= 2

    def _solve_working_set(self, working_mask: Array, fixed_alpha: Array, upper_bounds: Array) -> PrimalSolution | None:
        """Solve for the rows in `working_mask`, with `fixed_alpha` on all other rows. Return None on failure."""
        X = self._X
        y = self._y
        feature_count = X.shape[1]
        variable_count = feature_count + 1 if self._has_intercept else feature_count
        working_indices = np.flatnonzero(working_mask)
        working_bounds = upper_bounds[working_indices]
        alpha = np.where(working_mask, 0, fixed_alpha)
        imbalance = alpha @ y
        if self._has_intercept and abs(imbalance) >= working_bounds[y[working_indices] * imbalance <= 0].sum():
            return None  # No multipliers of the working set satisfy Σyα = 0.

        A = np.ones((len(working_indices), variable_count))
        for rows in get_row_blocks(*A.shape):
            A[rows, :feature_count] = X[working_indices[rows]] - self._center
        A *= y[working_indices, None]
        linear_term = np.append((alpha * y) @ X - imbalance * self._center, imbalance)[:variable_count]
        penalty = (np.arange(variable_count) < feature_count).astype(float)
        result = _solve_interior_point(A, working_bounds, linear_term, penalty)
        if result is None:
            return None

        v, working_alpha = result
        alpha[working_indices] = working_alpha
        w = v[:feature_count]
        b = float(v[feature_count] - self._center @ w) if self._has_intercept else 0.0
        return PrimalSolution(w, b, alpha, y * (X @ w + b) - 1)

    def _solve_subsample(self, upper_bounds: Array) -> PrimalSolution | None:
        """Solve on a random subsample, which gives a warm start without solving for all rows at once."""
        row_count = len(upper_bounds)
        sample_mask = (upper_bounds > 0) & (np.random.default_rng(0).random(row_count) < 1 / _SUBSAMPLING_FACTOR)
        return self._solve_working_set(sample_mask, np.zeros(row_count), _SUBSAMPLING_FACTOR * upper_bounds)

    def _center_intercept(self, solution: PrimalSolution, upper_bounds: Array) -> PrimalSolution:
        """Move the intercept to the midpoint of its optimal interval, as LIBSVM does."""
        if not self._has_intercept:
            return solution
        y = self._y
        train_mask = upper_bounds > 0
        scores = y * (solution.margin_excess + 1) - solution.b
        b = compute_optimal_intercept(scores[train_mask], y[train_mask], upper_bounds[train_mask])
        return solution._replace(b=b, margin_excess=solution.margin_excess + y * (b - solution.b))
