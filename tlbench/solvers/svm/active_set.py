"""The steps of a primal active-set method for the SVM dual.

With u = yα, the problem is to minimise ½uᵀKu - yᵀu subject to lower ≤ u ≤ upper, and to Σu = 0 if there is an
intercept. The intercept is an additional last variable, which is always free; at least one multiplier, the *anchor*,
is then free as well. A variable is freed only along a direction of positive curvature, so the block of free variables
stays invertible even if K is singular.

`bound_tolerance` is the distance by which a multiplier may exceed a bound, and `gradient_tolerance` the size up to
which a gradient counts as zero.
"""

from typing import NamedTuple

import numpy as np

from tlbench.solvers.jit import compile_cached, compile_internal, to_int64
from tlbench.solvers.svm.tableau import FLIPPED, FREE, Tableau, add_weighted_rows, compute_direction, flip_variable
from tlbench.utils.arrays import Array

# Solver statuses
OPTIMAL = 0
IN_PROGRESS = 1
NOT_CONVERGED = 2
UNBOUNDED = 3


class DualProblem(NamedTuple):
    """The objective over n variables: the multipliers, followed by the intercept if there is one."""

    H: Array  # (n, n) the kernel, bordered by the equality constraint if there is an intercept
    y: Array  # (n,) ±1, and 0 for the intercept
    has_intercept: bool
    scale: float  # the mean of the kernel's diagonal


class SolverState(NamedTuple):
    """The current iterate, its bounds and its work arrays. All are updated in place."""

    x: Array  # (n,) the multipliers u, followed by the intercept
    gradient: Array  # (n,) Hx - y
    lower: Array  # (n,)
    upper: Array  # (n,)
    dx: Array  # (2, n) the search direction, and a work array
    dg: Array  # (2, n) the corresponding changes of the gradient
    sparse_indices: Array  # (n,) work arrays for a sparse vector
    sparse_values: Array  # (n,)


@compile_cached
def allocate_state(n: int) -> SolverState:
    """Allocate an uninitialised state for n variables."""
    return SolverState(
        x=np.empty(n),
        gradient=np.empty(n),
        lower=np.empty(n),
        upper=np.empty(n),
        dx=np.empty((2, n)),
        dg=np.empty((2, n)),
        sparse_indices=np.empty(n, np.int64),
        sparse_values=np.empty(n),
    )


@compile_internal
def refresh_gradient(problem: DualProblem, state: SolverState) -> None:
    """Recompute the gradient from H, which discards the accumulated rounding error."""
    nonzero_count = 0
    for i in range(len(state.x)):
        state.gradient[i] = -problem.y[i]
        if state.x[i] != 0.0:
            state.sparse_indices[nonzero_count] = i
            state.sparse_values[nonzero_count] = state.x[i]
            nonzero_count += 1
    add_weighted_rows(state.gradient, problem.H, state.sparse_indices, state.sparse_values, nonzero_count)


@compile_internal
def _compute_coordinate_direction(tableau: Tableau, state: SolverState, j: int, change: float, out_row: int) -> None:
    """Fill dx[out_row] and dg[out_row] with the response to `change` in variable j."""
    state.sparse_indices[0] = j
    state.sparse_values[0] = change
    compute_direction(
        tableau, state.sparse_indices, state.sparse_values, to_int64(1), state.dx[out_row], state.dg[out_row]
    )


@compile_internal
def _apply_step(tableau: Tableau, state: SolverState, step: float, bound_tolerance: float) -> tuple[float, int]:
    """Move along dx[0] by `step`, or until a free variable reaches a bound.

    Return the actual step length, and the index of the blocking variable or -1.
    """
    x = state.x
    gradient = state.gradient
    lower = state.lower
    upper = state.upper
    dx = state.dx[0]
    dg = state.dg[0]
    blocking_index = -1
    violation_count = 0
    for i in range(len(x)):  # This loop vectorises, and usually makes the scalar ratio test unnecessary.
        new_value = x[i] + step * dx[i]
        violation_count += (new_value > upper[i] + bound_tolerance) | (new_value < lower[i] - bound_tolerance)
    if violation_count:
        for i in range(len(x)):
            new_value = x[i] + step * dx[i]
            if max(new_value - upper[i], lower[i] - new_value) > bound_tolerance and tableau.is_free[i]:
                bound = upper[i] if dx[i] > 0 else lower[i]
                step = max((bound - x[i]) / dx[i], 0.0)
                blocking_index = i
    if step < np.inf:
        for i in range(len(x)):
            x[i] += step * dx[i]
            gradient[i] += step * dg[i]
    if blocking_index >= 0:
        x[blocking_index] = upper[blocking_index] if dx[blocking_index] > 0 else lower[blocking_index]
    return step, blocking_index


@compile_internal
def _is_only_anchor_free(problem: DualProblem, tableau: Tableau) -> bool:
    """Return whether the intercept and the anchor are the only free variables."""
    return problem.has_intercept and tableau.counts[FREE] == 2


@compile_internal
def replace_anchor(tableau: Tableau, state: SolverState, old_anchor: int, new_anchor: int) -> None:
    """Make `new_anchor` the only free multiplier. `old_anchor` is -1 if there is none yet."""
    intercept_index = len(state.x) - 1
    if old_anchor >= 0:
        flip_variable(tableau, intercept_index)
        flip_variable(tableau, old_anchor)
    flip_variable(tableau, new_anchor)
    flip_variable(tableau, intercept_index)
    shift = state.gradient[new_anchor]
    state.x[intercept_index] -= shift
    for i in range(intercept_index):
        state.gradient[i] -= shift


@compile_internal
def _select_anchor(tableau: Tableau, state: SolverState, sign: float) -> int:
    """Return the fixed multiplier with the steepest descent in the direction of `sign`, or -1 if none can move."""
    best_index = -1
    best_slope = np.inf
    for i in range(len(state.x) - 1):
        distance_to_bound = state.upper[i] - state.x[i] if sign > 0 else state.x[i] - state.lower[i]
        can_move = distance_to_bound > 0 and state.lower[i] <= state.x[i] <= state.upper[i] and not tableau.is_free[i]
        if can_move and sign * state.gradient[i] < best_slope:
            best_index = i
            best_slope = sign * state.gradient[i]
    return best_index


@compile_internal
def restore_feasibility(
    problem: DualProblem, tableau: Tableau, state: SolverState, bound_tolerance: float, gradient_tolerance: float
) -> bool:
    """Move x inside changed bounds, and the gradients of the free variables to zero. Return whether that succeeded."""
    x = state.x
    lower = state.lower
    upper = state.upper
    n = len(x)
    # Fix the free variables that the new bounds exclude.
    for i in range(n):
        if tableau.is_free[i] and (
            lower[i] == upper[i] or not lower[i] - bound_tolerance <= x[i] <= upper[i] + bound_tolerance
        ):
            if _is_only_anchor_free(problem, tableau):
                new_anchor = max(_select_anchor(tableau, state, 1.0), _select_anchor(tableau, state, -1.0))
                if new_anchor < 0:
                    return False
                replace_anchor(tableau, state, i, new_anchor)
            else:
                flip_variable(tableau, i)

    for _ in range(4 * n):
        change_count = 0
        for i in range(n):
            change = -state.gradient[i] if tableau.is_free[i] else min(max(x[i], lower[i]), upper[i]) - x[i]
            threshold = 0.1 * gradient_tolerance if tableau.is_free[i] and problem.y[i] else 0.0
            if abs(change) > threshold:
                state.sparse_indices[change_count] = i
                state.sparse_values[change_count] = change
                change_count += 1
        compute_direction(tableau, state.sparse_indices, state.sparse_values, change_count, state.dx[0], state.dg[0])

        # Take the full step. Fix each blocking variable on the way, and remove it from the direction.
        remaining_step = 1.0
        while True:
            step, blocking_index = _apply_step(tableau, state, remaining_step, bound_tolerance)
            if blocking_index < 0:
                _round_to_bounds(tableau, state, bound_tolerance)
                return True
            if _is_only_anchor_free(problem, tableau):
                break
            remaining_step -= step
            flip_variable(tableau, blocking_index)
            _compute_coordinate_direction(tableau, state, blocking_index, -state.dx[0, blocking_index], to_int64(1))
            for i in range(n):
                state.dx[0, i] += state.dx[1, i]
                state.dg[0, i] += state.dg[1, i]
        new_anchor = _select_anchor(tableau, state, np.sign(state.dx[0, blocking_index]))
        if new_anchor < 0:
            return False
        replace_anchor(tableau, state, blocking_index, new_anchor)
    return False


@compile_internal
def _round_to_bounds(tableau: Tableau, state: SolverState, bound_tolerance: float) -> None:
    """Set each fixed variable within `bound_tolerance` of a bound to exactly that bound."""
    for i in range(len(state.x)):
        if not tableau.is_free[i]:
            if state.x[i] < state.lower[i] + bound_tolerance:
                state.x[i] = state.lower[i]
            elif state.x[i] > state.upper[i] - bound_tolerance:
                state.x[i] = state.upper[i]


@compile_internal
def _find_max_violator(tableau: Tableau, state: SolverState, gradient_tolerance: float) -> int:
    """Return the fixed variable with the largest KKT violation, or -1 if none exceeds `gradient_tolerance`."""
    x = state.x
    gradient = state.gradient
    lower = state.lower
    upper = state.upper
    is_free = tableau.is_free
    violations = state.dx[1]
    for i in range(len(x)):  # Branch-free, so that it vectorises.
        can_descend = ((gradient[i] < 0) & (x[i] < upper[i])) | ((gradient[i] > 0) & (x[i] > lower[i]))
        violations[i] = abs(gradient[i]) * (1.0 - is_free[i]) * can_descend
    # Non-negative floats have the same order as their bit patterns, and an integer maximum vectorises.
    violation_bits = violations.view(np.int64)
    max_bits = 0
    for i in range(len(x)):
        max_bits = max(max_bits, violation_bits[i])
    for i in range(len(x)):
        if violation_bits[i] == max_bits:
            return i if violations[i] > gradient_tolerance else -1
    return -1


@compile_internal
def _minimize_along_variable(
    problem: DualProblem, tableau: Tableau, state: SolverState, j: int, bound_tolerance: float
) -> bool:
    """Move fixed variable j to the minimum of the objective or to its bound. Return False if the step is unbounded."""
    sign = -np.sign(state.gradient[j])
    bound = state.upper[j] if sign > 0 else state.lower[j]
    multiplier_count = len(state.x) - problem.has_intercept
    while True:
        _compute_coordinate_direction(tableau, state, j, sign, to_int64(0))
        curvature = sign * state.dg[0, j]
        squared_norm = 0.0
        for i in range(multiplier_count):
            squared_norm += state.dx[0, i] ** 2
        has_curvature = curvature > 1e-13 * problem.scale * squared_norm
        step_to_bound = abs(bound - state.x[j])
        step_to_minimum = abs(state.gradient[j]) / curvature if has_curvature else np.inf
        step, blocking_index = _apply_step(tableau, state, min(step_to_bound, step_to_minimum), bound_tolerance)
        if blocking_index >= 0 and _is_only_anchor_free(problem, tableau):
            replace_anchor(tableau, state, blocking_index, j)
        elif blocking_index >= 0:
            flip_variable(tableau, blocking_index)
            continue
        elif step_to_minimum < step_to_bound:
            flip_variable(tableau, j)
        elif step < np.inf:
            state.x[j] = bound
        return step < np.inf


@compile_internal
def run_descent(
    problem: DualProblem,
    tableau: Tableau,
    state: SolverState,
    bound_tolerance: float,
    gradient_tolerance: float,
    max_flipped_count: int,
) -> int:
    """Minimise along the largest KKT violator until there is none, and return the status.

    The status is IN_PROGRESS once more than `max_flipped_count` variables are flipped, so that the caller can rebase.
    """
    for _ in range(50 * len(state.x) + 1000):
        j = _find_max_violator(tableau, state, gradient_tolerance)
        if j < 0:
            return OPTIMAL
        if not _minimize_along_variable(problem, tableau, state, j, bound_tolerance):
            return UNBOUNDED
        if tableau.counts[FLIPPED] > max_flipped_count:
            return IN_PROGRESS
    return NOT_CONVERGED
