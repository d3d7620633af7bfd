"""The SVM dual along a path of ascending C, for many training sets at once, with a KKT check of every solution.

The union of the training sets is solved first. Each set is warm-started from that solution, drops its held-out rows,
and is solved to its own KKT conditions, so the result does not depend on the warm start.
"""

import numpy as np

from tlbench.solvers.jit import compile_cached, compile_internal, to_boolean, to_int64
from tlbench.solvers.svm.active_set import (
    IN_PROGRESS,
    NOT_CONVERGED,
    OPTIMAL,
    UNBOUNDED,
    DualProblem,
    SolverState,
    allocate_state,
    refresh_gradient,
    replace_anchor,
    restore_feasibility,
    run_descent,
)
from tlbench.solvers.svm.tableau import (
    FLIPPED,
    FREE,
    Tableau,
    allocate_tableau,
    copy_free_set,
    rebase_tableau,
    reset_tableau,
)
from tlbench.utils.arrays import Array

KKT_TOLERANCE = 1e-9  # In units of the margin. LIBSVM stops at 1e-3.
_REBASE_THRESHOLD = 48  # Up to this number of variables, rebasing costs more than it saves.
_MAX_ATTEMPTS = 6
_REFACTORIZATION_ATTEMPT = 3


@compile_internal
def _compute_tolerances(problem: DualProblem, state: SolverState, C: float) -> tuple[float, float]:
    """Return `bound_tolerance` and `gradient_tolerance` for the magnitude of the current multipliers."""
    l1_norm = 0.0
    max_multiplier = min(C, 1.0 / problem.scale)
    for i in range(len(state.x) - problem.has_intercept):
        l1_norm += abs(state.x[i])
        max_multiplier = max(max_multiplier, abs(state.x[i]))
    rounding_error = 2e-16 * (32.0 + problem.scale * l1_norm)
    gradient_tolerance = min(max(KKT_TOLERANCE * min(1.0, C * problem.scale), rounding_error), 1e-4)
    return 1e-12 * max_multiplier, gradient_tolerance


@compile_internal
def _compute_kkt_violation(problem: DualProblem, state: SolverState, bound_tolerance: float) -> tuple[float, float]:
    """Return the largest KKT violation, and the intercept: the midpoint of its optimal interval, as in LIBSVM."""
    multiplier_count = len(state.x) - problem.has_intercept
    min_gradient = np.inf  # over the multipliers that can increase
    max_gradient = -np.inf  # over those that can decrease
    multiplier_sum = 0.0
    for i in range(multiplier_count):
        x = state.x[i]
        gradient = state.gradient[i]
        is_feasible = state.lower[i] - 4 * bound_tolerance <= x <= state.upper[i] + 4 * bound_tolerance
        if not (is_feasible and np.isfinite(gradient)):
            return np.inf, 0.0
        multiplier_sum += x
        min_gradient = min(min_gradient, gradient if x < state.upper[i] - 1e3 * bound_tolerance else np.inf)
        max_gradient = max(max_gradient, gradient if x > state.lower[i] + 1e3 * bound_tolerance else -np.inf)
    if not problem.has_intercept:
        return max(-min_gradient, max_gradient), 0.0
    if abs(multiplier_sum) > 1e3 * bound_tolerance:
        return np.inf, 0.0
    return (max_gradient - min_gradient) / 2, state.x[multiplier_count] - (max_gradient + min_gradient) / 2


@compile_internal
def _set_bounds(problem: DualProblem, state: SolverState, sample_weights: Array, C: float) -> None:
    """Bound u = yα by 0 ≤ α ≤ C × sample_weights."""
    for i in range(len(sample_weights)):
        max_alpha = C * sample_weights[i] if sample_weights[i] > 0 else 0.0
        state.lower[i] = 0.0 if problem.y[i] > 0 else -max_alpha
        state.upper[i] = max_alpha if problem.y[i] > 0 else 0.0
    if problem.has_intercept:
        state.lower[-1] = -np.inf
        state.upper[-1] = np.inf


@compile_internal
def _has_multiplier_at_C(state: SolverState) -> bool:
    """Return whether any multiplier is at its non-zero bound."""
    bounded_count = 0
    for i in range(len(state.x)):
        bounded_count += (state.x[i] != 0.0) & (abs(state.x[i]) >= (1 - 1e-8) * (state.upper[i] - state.lower[i]))
    return bounded_count > 0


@compile_internal
def _initialize_state(problem: DualProblem, tableau: Tableau, state: SolverState, C: float) -> None:
    """Cold-start from zero or, if C is small enough for them to be closer to the optimum, from the non-zero bounds."""
    multiplier_count = len(state.x) - problem.has_intercept
    positive_budget = 0.0
    negative_budget = 0.0
    for i in range(multiplier_count):
        positive_budget += state.upper[i]
        negative_budget -= state.lower[i]
    if problem.has_intercept:  # Equal budgets give Σu = 0.
        positive_budget = min(positive_budget, negative_budget)
        negative_budget = positive_budget
    state.x[-1] = 0.0
    for i in range(multiplier_count):
        if C * problem.scale < 1:
            state.x[i] = min(state.upper[i], positive_budget) + max(state.lower[i], -negative_budget)
        else:
            state.x[i] = 0.0
        positive_budget -= max(state.x[i], 0.0)
        negative_budget += min(state.x[i], 0.0)
    refresh_gradient(problem, state)
    _reset_factorization(problem, tableau, state)


@compile_internal
def _reset_factorization(problem: DualProblem, tableau: Tableau, state: SolverState) -> None:
    """Rebuild the tableau from H, with every multiplier fixed except an anchor."""
    reset_tableau(tableau, problem.H)
    if problem.has_intercept:
        replace_anchor(tableau, state, to_int64(-1), to_int64(0))


@compile_cached
def _solve_from_state(
    problem: DualProblem, tableau: Tableau, state: SolverState, C: float, can_rebase: bool
) -> tuple[int, float]:
    """Solve from the current iterate, and return the status and the intercept.

    Each further attempt starts from a recomputed gradient, which is iterative refinement. The training sets share the
    base of the tableau, so `can_rebase` is true only for their union.
    """
    n = len(state.x)
    for attempt in range(_MAX_ATTEMPTS):
        bound_tolerance, gradient_tolerance = _compute_tolerances(problem, state, C)
        if can_rebase and attempt == _REFACTORIZATION_ATTEMPT:
            _reset_factorization(problem, tableau, state)
        is_feasible = restore_feasibility(problem, tableau, state, bound_tolerance, gradient_tolerance)
        status = IN_PROGRESS if is_feasible else NOT_CONVERGED
        for _ in range(n):
            if status != IN_PROGRESS:
                break
            max_flipped_count = max(_REBASE_THRESHOLD, n // 8) if can_rebase else n
            if tableau.counts[FLIPPED] > max_flipped_count:
                rebase_tableau(tableau)
            status = run_descent(problem, tableau, state, bound_tolerance, gradient_tolerance, max_flipped_count)
        if status == UNBOUNDED:
            return UNBOUNDED, 0.0
        refresh_gradient(problem, state)
        bound_tolerance, gradient_tolerance = _compute_tolerances(problem, state, C)
        violation, intercept = _compute_kkt_violation(problem, state, bound_tolerance)
        if violation <= 10 * gradient_tolerance:
            return OPTIMAL, intercept
    return NOT_CONVERGED, 0.0


@compile_cached
def _build_dual_problem(K: Array, y: Array, has_intercept: bool) -> DualProblem:
    """Copy K and y into a problem, bordered by the constraint Σu = 0 if `has_intercept`."""
    n = len(y)
    scale = 0.0
    for i in range(n):
        scale += K[i, i] / n
    scale = scale if scale > 0 else 1.0
    variable_count = n + 1 if has_intercept else n
    H = np.empty((variable_count, variable_count))
    padded_y = np.empty(variable_count)
    # Under Σu = 0, adding a constant to K leaves the objective unchanged, and makes the anchor's pivot positive.
    constant = scale if has_intercept else 0.0
    for i in range(n):
        padded_y[i] = y[i]
        for j in range(n):
            H[i, j] = K[i, j] + constant
    if has_intercept:
        for i in range(n):
            H[i, n] = H[n, i] = 1.0
        H[n, n] = 0.0
        padded_y[n] = 0.0
    return DualProblem(H, padded_y, has_intercept, scale)


@compile_cached
def solve_path(
    K: Array,
    y: Array,
    sample_weights: Array,
    union_weights: Array,
    Cs: Array,
    has_intercept: bool,
    u: Array,
    b: Array,
    statuses: Array,
) -> None:
    """Solve a binary SVM for every C and training set, and write the results to `u`, `b` and `statuses`.

    Parameters
    ----------
    K : (n_samples, n_samples)
    y : (n_samples,)
        ±1.
    sample_weights : (n_sets, n_samples)
        The bound on α[i] in set s is C × sample_weights[s, i], so a weight of 0 holds the row out.
    union_weights : (n_samples,)
        The maximum of `sample_weights` over the sets.
    Cs : (n_Cs,)
        In ascending order.
    has_intercept : bool
    u : (n_Cs, n_sets, n_samples)
        Output: the multipliers yα.
    b : (n_Cs, n_sets)
        Output: the intercepts.
    statuses : (n_Cs, n_sets)
        Output: OPTIMAL, NOT_CONVERGED or UNBOUNDED.
    """
    problem = _build_dual_problem(K, y, has_intercept)
    n = len(problem.y)
    set_count = len(sample_weights)
    union_tableau = allocate_tableau(np.empty((n, n)), np.empty(n))
    union_state = allocate_state(n)
    tableau = allocate_tableau(union_tableau.T, union_tableau.base_signs) if set_count > 1 else union_tableau
    state = allocate_state(n) if set_count > 1 else union_state
    # For each set, the index of the C above which its solution is constant, or -1 until that C is reached.
    final_C_indices = np.empty(set_count, np.int64)
    for s in range(set_count):
        final_C_indices[s] = -1
    union_status = NOT_CONVERGED
    unfinished_count = set_count

    for c in range(len(Cs)):
        C = Cs[c]
        if unfinished_count:
            # Scaling the multipliers with C keeps the bounded ones at their bounds, which is close to the new optimum.
            should_rescale = union_status == OPTIMAL and np.inf > C and _has_multiplier_at_C(union_state)
            if should_rescale:
                for i in range(len(y)):
                    bound_fraction = abs(union_state.x[i]) / (Cs[c - 1] * union_weights[i])
                    union_state.x[i] = y[i] * bound_fraction * (C * union_weights[i])
            _set_bounds(problem, union_state, union_weights, C)
            if union_status != OPTIMAL:
                _initialize_state(problem, union_tableau, union_state, C)
            elif should_rescale:
                refresh_gradient(problem, union_state)
            union_status, union_intercept = _solve_from_state(problem, union_tableau, union_state, C, to_boolean(True))
            if set_count > 1 and union_tableau.counts[FLIPPED] > 4 and union_tableau.counts[FREE] > _REBASE_THRESHOLD:
                rebase_tableau(union_tableau)

        for s in range(set_count):
            if final_C_indices[s] >= 0:
                statuses[c, s] = OPTIMAL
                b[c, s] = b[final_C_indices[s], s]
                for i in range(len(y)):
                    u[c, s, i] = u[final_C_indices[s], s, i]
                continue
            statuses[c, s] = union_status
            b[c, s] = union_intercept
            if set_count > 1 and union_status == OPTIMAL:
                copy_free_set(union_tableau, tableau)
                for i in range(n):
                    state.x[i] = union_state.x[i]
                    state.gradient[i] = union_state.gradient[i]
                _set_bounds(problem, state, sample_weights[s], C)
                statuses[c, s], b[c, s] = _solve_from_state(problem, tableau, state, C, to_boolean(False))
            for i in range(len(y)):
                u[c, s, i] = min(max(state.x[i], state.lower[i]), state.upper[i])
            if statuses[c, s] == OPTIMAL and not _has_multiplier_at_C(state):
                final_C_indices[s] = c
                unfinished_count -= 1
