"""The SVM dual by cvxopt's interior-point method: a slower, independent solver and the fallback."""

import numpy as np

from tlbench.exceptions import FitError
from tlbench.utils.arrays import Array

_MAX_RELATIVE_GAP = 1e-6
_CVXOPT_OPTIONS = {"show_progress": False, "abstol": 1e-12, "reltol": 1e-12, "feastol": 1e-10}


def solve_qp(K: Array, y: Array, upper_bounds: Array, has_intercept: bool) -> tuple[Array, float]:
    """Solve the dual of a binary SVM subject to 0 ≤ α ≤ upper_bounds.

    Parameters
    ----------
    K : (n_samples, n_samples)
    y : (n_samples,)
        ±1.
    upper_bounds : (n_samples,)
        May be infinite.
    has_intercept : bool

    Returns
    -------
    u : (n_samples,)
        The multipliers yα.
    b : float
        The intercept.
    """
    from cvxopt import matrix, solvers, spmatrix

    n = len(y)
    bounded_indices = np.flatnonzero(np.isfinite(upper_bounds))
    alpha_scale = min(upper_bounds.min(), n / max(np.trace(K), 1e-300))  # Keeps the variables near 1.
    constraint_signs = [-1.0] * n + [1.0] * len(bounded_indices)
    try:
        result = solvers.qp(
            P=matrix(alpha_scale * K * np.outer(y, y)),
            q=matrix(-np.ones(n)),
            G=spmatrix(constraint_signs, range(len(constraint_signs)), [*range(n), *bounded_indices.tolist()]),
            h=matrix(np.concatenate([np.zeros(n), upper_bounds[bounded_indices] / alpha_scale])),
            A=matrix(y[None]) if has_intercept else None,
            b=matrix(0.0) if has_intercept else None,
            options=_CVXOPT_OPTIONS,
        )
    except (ValueError, ArithmeticError) as error:
        raise FitError(f"The SVM solver did not converge (cvxopt: {error}).") from error

    alpha = np.clip(alpha_scale * np.ravel(result["x"]), 0, upper_bounds)
    scores = K @ (y * alpha)
    b = compute_optimal_intercept(scores, y, upper_bounds) if has_intercept else 0.0
    margin_excess = y * (scores + b) - 1
    # Complementary slackness makes each of these products zero at the optimum. Their sum is the duality gap.
    distances_to_bound = np.where(np.isfinite(upper_bounds), upper_bounds - alpha, alpha.max())
    duality_gap = np.where(margin_excess > 0, alpha * margin_excess, -distances_to_bound * margin_excess).sum()
    tolerance = _MAX_RELATIVE_GAP * alpha.sum()
    if not duality_gap <= tolerance or (has_intercept and abs(y @ alpha) > tolerance):
        raise FitError("The SVM solver did not converge. Rescale the features, or use a smaller, finite C.")
    return y * alpha, b


def compute_optimal_intercept(scores: Array, y: Array, upper_bounds: Array) -> float:
    """Return the midpoint of the interval of b that minimises Σ upper_bounds × max(0, 1 - y(scores + b))."""
    if np.isinf(upper_bounds).any():
        return -float(scores[y > 0].min() + scores[y < 0].max()) / 2
    order = np.argsort(y - scores)
    breakpoints = (y - scores)[order]
    slopes = (np.cumsum(upper_bounds[order]) - upper_bounds[y > 0].sum()) / upper_bounds.sum()
    return float(breakpoints[np.searchsorted(slopes, -1e-12)] + breakpoints[np.searchsorted(slopes, 1e-12)]) / 2
