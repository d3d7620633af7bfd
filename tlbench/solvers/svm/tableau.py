"""The linear algebra of the active-set solver: the response of the optimum to a change in one variable.

The system is g = Hx - p with H symmetric. A *free* variable is solved for, so that its gradient stays constant; every
other variable is *fixed*. T is the principal pivot transform of H on the variables that are free at a *base* point.
Variables whose status differs from the base are *flipped*, and only the inverse of T on those is updated. A step then
costs O(n × flipped count) for any number of free variables, which makes an inner split cheap once its outer fold is
solved.

Indices a and b run over the flipped variables, and i and j over all variables.
"""

from typing import NamedTuple

import numpy as np

from tlbench.solvers.jit import compile_cached, compile_internal
from tlbench.utils.arrays import Array

# Indices into Tableau.counts
FLIPPED = 0
FREE = 1


class Tableau(NamedTuple):
    """The factorisation for the current set of free variables. Its arrays are updated in place."""

    T: Array  # (n, n)
    base_signs: Array  # (n,) -1 where the variable is free at the base, else +1
    is_free: Array  # (n,) 1.0 where the variable is currently free, else 0.0
    flipped_indices: Array  # (n,) the first counts[FLIPPED] entries are the flipped variables
    flipped_positions: Array  # (n,) each variable's index in flipped_indices, or -1
    inverse: Array  # (n, n) the leading block is the inverse of T on the flipped variables
    counts: Array  # (2,) the numbers of flipped and of free variables
    workspace: Array  # (2, n) a right-hand side and its solution, indexed like flipped_indices


@compile_cached
def allocate_tableau(T: Array, base_signs: Array) -> Tableau:
    """Allocate an uninitialised tableau on the base T (n, n) and `base_signs` (n,), which are not copied."""
    n = len(T)
    return Tableau(
        T=T,
        base_signs=base_signs,
        is_free=np.empty(n),
        flipped_indices=np.empty(n, np.int64),
        flipped_positions=np.empty(n, np.int64),
        inverse=np.empty((n, n)),
        counts=np.empty(2, np.int64),
        workspace=np.empty((2, n)),
    )


@compile_internal
def reset_tableau(tableau: Tableau, H: Array) -> None:
    """Set the base to H, with every variable fixed."""
    for i in range(len(H)):
        for j in range(len(H)):
            tableau.T[i, j] = H[i, j]
        tableau.base_signs[i] = 1.0
        tableau.is_free[i] = 0.0
        tableau.flipped_positions[i] = -1
    tableau.counts[FLIPPED] = 0
    tableau.counts[FREE] = 0


@compile_internal
def copy_free_set(source: Tableau, destination: Tableau) -> None:
    """Give `destination` the free variables of `source`. Both must have the same base."""
    for i in range(len(source.is_free)):
        destination.is_free[i] = source.is_free[i]
        destination.flipped_positions[i] = source.flipped_positions[i]
        destination.flipped_indices[i] = source.flipped_indices[i]
    destination.counts[FLIPPED] = source.counts[FLIPPED]
    destination.counts[FREE] = source.counts[FREE]
    for a in range(source.counts[FLIPPED]):
        for b in range(source.counts[FLIPPED]):
            destination.inverse[a, b] = source.inverse[a, b]


@compile_internal
def _apply_inverse(tableau: Tableau) -> None:
    """Set workspace[1] = inverse @ workspace[0]."""
    flipped_count = tableau.counts[FLIPPED]
    for a in range(flipped_count):
        total = 0.0
        for b in range(flipped_count):
            total += tableau.inverse[a, b] * tableau.workspace[0, b]
        tableau.workspace[1, a] = total


@compile_internal
def _add_outer_product(tableau: Tableau, coefficient: float) -> None:
    """Add coefficient × zzᵀ to the inverse, for z = workspace[1]."""
    flipped_count = tableau.counts[FLIPPED]
    inverse = tableau.inverse
    z = tableau.workspace[1]
    for a in range(flipped_count):
        row_coefficient = coefficient * z[a]
        for b in range(flipped_count):
            inverse[a, b] += row_coefficient * z[b]


@compile_internal
def flip_variable(tableau: Tableau, i: int) -> None:
    """Free variable i if it is fixed, and fix it if it is free."""
    flipped_count = tableau.counts[FLIPPED]
    position = tableau.flipped_positions[i]
    inverse = tableau.inverse
    if position < 0:
        # Border the inverse with a new last row and column.
        for a in range(flipped_count):
            tableau.workspace[0, a] = tableau.T[i, tableau.flipped_indices[a]]
        _apply_inverse(tableau)
        pivot = tableau.T[i, i]
        for a in range(flipped_count):
            pivot -= tableau.workspace[0, a] * tableau.workspace[1, a]
        _add_outer_product(tableau, 1.0 / pivot)
        for a in range(flipped_count):
            inverse[a, flipped_count] = inverse[flipped_count, a] = -tableau.workspace[1, a] / pivot
        inverse[flipped_count, flipped_count] = 1.0 / pivot
        tableau.flipped_indices[flipped_count] = i
        tableau.flipped_positions[i] = flipped_count
        tableau.counts[FLIPPED] += 1
    else:
        # Eliminate the variable from the inverse, and move the last row and column to its position.
        last = flipped_count - 1
        for a in range(flipped_count):
            tableau.workspace[1, a] = inverse[position, a]
        _add_outer_product(tableau, -1.0 / inverse[position, position])
        for a in range(last):
            inverse[position, a] = inverse[a, position] = inverse[last, a]
        inverse[position, position] = inverse[last, last]
        tableau.flipped_indices[position] = tableau.flipped_indices[last]
        tableau.flipped_positions[tableau.flipped_indices[position]] = position
        tableau.flipped_positions[i] = -1
        tableau.counts[FLIPPED] -= 1
    tableau.is_free[i] = 1.0 - tableau.is_free[i]
    tableau.counts[FREE] += 1 if tableau.is_free[i] else -1


@compile_internal
def add_weighted_rows(out: Array, matrix: Array, row_indices: Array, weights: Array, count: int) -> None:
    """Add weights[:count] @ matrix[row_indices[:count]] to `out`, with four rows in each pass over `out`."""
    for k in range(0, count - 3, 4):
        row0 = matrix[row_indices[k]]
        row1 = matrix[row_indices[k + 1]]
        row2 = matrix[row_indices[k + 2]]
        row3 = matrix[row_indices[k + 3]]
        weight0 = weights[k]
        weight1 = weights[k + 1]
        weight2 = weights[k + 2]
        weight3 = weights[k + 3]
        for i in range(len(out)):
            out[i] += weight0 * row0[i] + weight1 * row1[i] + weight2 * row2[i] + weight3 * row3[i]
    for k in range(count - count % 4, count):
        row0 = matrix[row_indices[k]]
        weight0 = weights[k]
        for i in range(len(out)):
            out[i] += weight0 * row0[i]


@compile_internal
def compute_direction(tableau: Tableau, indices: Array, changes: Array, count: int, dx: Array, dg: Array) -> None:
    """Fill dx and dg with the response of x and g to changes[:count] in the variables indices[:count].

    A change applies to x for a fixed variable, and to g for a free one.
    """
    flipped_count = tableau.counts[FLIPPED]
    for i in range(len(dg)):
        dg[i] = 0.0
    for a in range(flipped_count):
        tableau.workspace[0, a] = 0.0
    for k in range(count):
        j = indices[k]
        change = changes[k]
        if tableau.flipped_positions[j] >= 0:
            tableau.workspace[0, tableau.flipped_positions[j]] += tableau.base_signs[j] * change
        else:
            row = tableau.T[j]
            for i in range(len(dg)):
                dg[i] += change * row[i]

    for a in range(flipped_count):
        tableau.workspace[0, a] -= dg[tableau.flipped_indices[a]]
    _apply_inverse(tableau)
    add_weighted_rows(dg, tableau.T, tableau.flipped_indices, tableau.workspace[1], flipped_count)
    for a in range(flipped_count):
        i = tableau.flipped_indices[a]
        dg[i] = -tableau.base_signs[i] * tableau.workspace[1, a]

    # For the free variables, dg holds -dx up to here.
    is_free = tableau.is_free
    for i in range(len(dg)):
        dx[i] = -dg[i] * is_free[i]
        dg[i] += dx[i]
    for k in range(count):
        if is_free[indices[k]]:
            dg[indices[k]] = changes[k]
        else:
            dx[indices[k]] = changes[k]


@compile_cached
def rebase_tableau(tableau: Tableau) -> None:
    """Make the current set of free variables the base, with two matrix products."""
    flipped_count = tableau.counts[FLIPPED]
    T = tableau.T
    n = len(T)
    flipped_rows = np.empty((flipped_count, n))
    inverse = np.empty((flipped_count, flipped_count))
    for a in range(flipped_count):
        row = T[tableau.flipped_indices[a]]
        for j in range(n):
            flipped_rows[a, j] = row[j]
        for b in range(flipped_count):
            inverse[a, b] = tableau.inverse[a, b]

    pivoted_rows = np.dot(inverse, flipped_rows)
    update = tableau.inverse  # Reuse this (n, n) buffer, whose contents were copied above.
    np.dot(flipped_rows.T, pivoted_rows, update)
    for i in range(n):
        for j in range(n):
            T[i, j] -= update[i, j]

    for a in range(flipped_count):
        for b in range(flipped_count):
            j = tableau.flipped_indices[b]
            pivoted_rows[a, j] = -tableau.base_signs[j] * inverse[a, b]
    for a in range(flipped_count):
        i = tableau.flipped_indices[a]
        for j in range(n):
            T[i, j] = T[j, i] = tableau.base_signs[i] * pivoted_rows[a, j]
    for a in range(flipped_count):
        i = tableau.flipped_indices[a]
        tableau.base_signs[i] = -tableau.base_signs[i]
        tableau.flipped_positions[i] = -1
    tableau.counts[FLIPPED] = 0
