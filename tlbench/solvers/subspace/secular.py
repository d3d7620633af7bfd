"""Eigenpairs of a diagonal matrix after a low-rank update, in O(n²) for each rank instead of O(n³).

Labels enter the subspace methods only through such an update, so one eigendecomposition is reused for every split.
The eigenvalues of diag(d) + zzᵀ are the roots of the secular equation 1 + Σ zᵢ²/(dᵢ - x) = 0, with one root above each
pole dᵢ. Each root is computed as an offset from its nearest pole, which keeps the eigenvectors orthogonal.
"""

import numpy as np

from tlbench.solvers.jit import compile_cached, compile_internal, compile_without_fastmath
from tlbench.solvers.linalg.eigen import compute_leading_eigenpairs
from tlbench.utils.arrays import Array

_MACHINE_EPSILON = 2.0**-52
_MAX_UPDATE_RANK = 4  # For a higher rank, LAPACK's dense solver is faster.
_MAX_ITERATIONS = 100


def compute_updated_eigenpairs(diagonal: Array, Z: Array, sign: int, count: int) -> tuple[Array, Array]:
    """Compute the `count` largest eigenvalues of diag(diagonal) + sign ZᵀZ, and their eigenvectors.

    Parameters
    ----------
    diagonal : (n,)
        In descending order.
    Z : (rank, n)
    sign : {1, -1}
    count : int

    Returns
    -------
    eigenvalues : (min(count, n),)
        In descending order.
    eigenvectors : (min(count, n), n)
        As rows.
    """
    count = min(count, len(diagonal))
    if len(Z) <= _MAX_UPDATE_RANK:
        eigenpairs = _apply_rank_one_updates(diagonal, Z, sign, count)
        if eigenpairs is not None:
            return eigenpairs
    return compute_leading_eigenpairs(np.diag(diagonal) + sign * Z.T @ Z, count)


def _apply_rank_one_updates(diagonal: Array, Z: Array, sign: int, count: int) -> tuple[Array, Array] | None:
    """Update the eigenpairs by one row of Z at a time. Return None if a root does not converge."""
    n = len(diagonal)
    rotations = []
    while len(Z):
        pair_count = count if len(Z) == 1 else n  # Only the last update can omit eigenpairs.
        eigenvalues = np.empty(pair_count)
        rotation = np.empty((pair_count, n))
        z = np.ascontiguousarray(Z[0])
        if not _solve_rank_one_update(np.ascontiguousarray(diagonal), z, sign, eigenvalues, rotation):
            return None
        diagonal = eigenvalues
        Z = Z[1:] @ rotation.T
        rotations.append(rotation)
    eigenvectors = rotations.pop() if rotations else np.eye(count, n)
    while rotations:
        eigenvectors = eigenvectors @ rotations.pop()
    return diagonal[:count], eigenvectors


@compile_without_fastmath
def _compute_pole_distance(pole: float, origin: float, offset: float) -> float:
    """Return pole - (origin + offset), in the order that avoids cancellation."""
    return (pole - origin) - offset


@compile_internal
def _sum_secular_terms(poles: Array, weights: Array, origin: float, offset: float) -> tuple[float, float]:
    """Return Σ weights / (poles - origin - offset), and its derivative with respect to `offset`."""
    total = 0.0
    derivative = 0.0
    for i in range(len(poles)):
        reciprocal = 1.0 / _compute_pole_distance(poles[i], origin, offset)
        term = weights[i] * reciprocal
        total += term
        derivative += term * reciprocal
    return total, derivative


@compile_internal
def _find_secular_root(poles: Array, weights: Array, k: int, gap: float) -> tuple[float, float]:
    """Find the root between poles[k] and poles[k] + gap, by safeguarded rational interpolation.

    Return the nearest pole and the root's offset from it. The offset is NaN if the iteration does not converge.
    """
    origin = poles[k]
    offset = gap / 2
    offset_sign = 1.0
    bracket_low = 0.0
    bracket_high = gap / 2
    previous_residual = np.inf
    uses_fixed_weight = True
    for iteration in range(_MAX_ITERATIONS):
        lower_sum, lower_derivative = _sum_secular_terms(poles[: k + 1], weights[: k + 1], origin, offset)
        upper_sum, upper_derivative = _sum_secular_terms(poles[k + 1 :], weights[k + 1 :], origin, offset)
        f = 1.0 + lower_sum + upper_sum
        if iteration == 0 and f < 0 and k + 1 < len(poles):  # The root is nearer to the upper pole.
            origin = poles[k + 1]
            offset = -offset
            offset_sign = -1.0

        # Reflect the problem so that the origin is on the left: t is the distance from it, and f increases with t.
        f = offset_sign * f
        t = abs(offset)
        derivative = lower_derivative + upper_derivative
        if abs(f) <= 8 * _MACHINE_EPSILON * (1.0 - lower_sum + upper_sum):
            return origin, offset
        if f < 0:
            bracket_low = t
        else:
            bracket_high = t

        # Fit c - near_weight / t + far_weight / (gap - t) to f and its derivative. Either near_weight is fixed at the
        # origin's weight, or it matches the derivative of all poles on that side. Switch when convergence is slow.
        if abs(f) > 0.1 * previous_residual:
            uses_fixed_weight = not uses_fixed_weight
        previous_residual = abs(f)
        if uses_fixed_weight:
            near_weight = weights[k + 1 if offset_sign < 0 else k]
        else:
            near_weight = t * t * (lower_derivative if offset_sign > 0 else upper_derivative)
        far_weight = max(derivative - near_weight / (t * t), 0.0) * (gap - t) ** 2
        c = f + near_weight / t - far_weight / (gap - t)
        b = c * gap + near_weight + far_weight
        sqrt_discriminant = np.sqrt(abs(b * b - 4 * c * near_weight * gap))
        next_t = 2 * near_weight * gap / (b + sqrt_discriminant) if b > 0 else (b - sqrt_discriminant) / (2 * c)
        if abs(next_t - t) <= 1e-9 * t:  # Convergence is quadratic, so a further step is below the rounding error.
            return origin, offset_sign * next_t
        if not bracket_low < next_t < bracket_high:
            next_t = np.sqrt(bracket_low * bracket_high) if bracket_low > 0 else bracket_high / 16
        offset = offset_sign * next_t
    return origin, np.nan


@compile_cached
def _solve_rank_one_update(diagonal: Array, z: Array, sign: int, eigenvalues: Array, eigenvectors: Array) -> bool:
    """Fill `eigenvalues` and the rows of `eigenvectors` with the leading eigenpairs of diag(diagonal) + sign zzᵀ.

    Return whether every root converged.
    """
    n = len(diagonal)
    squared_norm = 0.0
    for i in range(n):
        squared_norm += z[i] ** 2
    scale = max(abs(diagonal[0]), abs(diagonal[-1]), squared_norm, 1e-300)

    # Convert to ascending poles, a positive update and unit scale. Separating equal poles and raising zero weights is
    # a perturbation of the size of the rounding error, which makes deflation unnecessary.
    poles = np.empty(n)
    scaled_z = np.empty(n)
    weights = np.empty(n)
    for i in range(n):
        j = n - 1 - i if sign > 0 else i
        poles[i] = sign * diagonal[j] / scale
        if i:
            poles[i] = max(poles[i], poles[i - 1] + 4 * _MACHINE_EPSILON * max(abs(poles[i - 1]), _MACHINE_EPSILON))
        scaled_z[i] = z[j] / np.sqrt(scale) if z[j] ** 2 > _MACHINE_EPSILON**4 * scale else _MACHINE_EPSILON**2
        weights[i] = scaled_z[i] ** 2

    for pair_index in range(len(eigenvalues)):
        k = n - 1 - pair_index if sign > 0 else pair_index
        gap = poles[k + 1] - poles[k] if k + 1 < n else 4.0
        origin, offset = _find_secular_root(poles, weights, k, gap)
        if np.isnan(offset):
            return False
        eigenvalues[pair_index] = sign * scale * (origin + offset)
        vector = eigenvectors[pair_index]
        vector_squared_norm = 0.0
        for i in range(n):
            vector[i] = scaled_z[i] / _compute_pole_distance(poles[i], origin, offset)
            vector_squared_norm += vector[i] ** 2
        for i in range(n):
            vector[i] *= 1.0 / np.sqrt(vector_squared_norm)
        if sign > 0:  # Restore the descending order.
            for i in range(n // 2):
                vector[i], vector[n - 1 - i] = vector[n - 1 - i], vector[i]
    return True
