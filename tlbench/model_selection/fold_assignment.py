"""Assignment of units to folds such that matched groups keep their class proportions."""

import numpy as np

from tlbench.solvers.groups import combine_codes, sum_by_group
from tlbench.utils.arrays import Array

# The fraction of a unit's rows that may be surplus. Above it, trimming would cost many labels, so the unit is paired.
_MAX_UNPAIRED_SURPLUS = 0.2
_CANDIDATE_ASSIGNMENT_COUNT = 500


def rank_within_groups(sorted_groups: Array) -> Array:
    """Return, for each entry of `sorted_groups`, the number of preceding entries in the same group."""
    return np.arange(len(sorted_groups)) - np.searchsorted(sorted_groups, sorted_groups)


def find_matched_sets(
    unit: Array, stratum: Array, pairing_order: Array, class_residuals: Array, rng: np.random.Generator
) -> Array:
    """Group the units whose class surpluses cancel, such as a patient and a control from one site.

    Parameters
    ----------
    unit, stratum : (n,)
    pairing_order : (n,)
        Units are paired in this order, and at random where it is tied.
    class_residuals : (n, classes)
        Each row's surplus of each class.
    rng : Generator

    Returns
    -------
    (n,)
        The number of each row's set. The sets of one stratum have consecutive numbers.
    """
    unit_strata = combine_codes(unit, stratum)
    unit = combine_codes(unit)
    # A unit that spans several strata is represented by its rows in the first of them.
    first_rows = np.lexsort((stratum, unit))[np.searchsorted(np.sort(unit), np.arange(unit.max() + 1))]
    primary_stratum = combine_codes(stratum[first_rows])
    surplus = sum_by_group(unit_strata, class_residuals)[unit_strata[first_rows]]
    row_counts = np.bincount(unit_strata)[unit_strata[first_rows]]
    needs_partner = surplus.max(axis=1) > _MAX_UNPAIRED_SURPLUS * row_counts
    surplus_class = np.where(needs_partner, surplus.argmax(axis=1), -1)

    # A block has one queue per surplus class, and the units of equal rank in its queues form a set.
    # The units of a stratum that need no partner are a separate block with a single queue.
    block = combine_codes(rng.permutation(primary_stratum.max() + 1)[primary_stratum], ~needs_partner)
    queue = combine_codes(block, surplus_class)
    queue_order = np.lexsort((rng.random(len(queue)), pairing_order[first_rows], queue))
    rank = np.empty(len(queue), int)
    rank[queue_order] = rank_within_groups(queue[queue_order])
    set_counts = np.zeros(block.max() + 1, int)
    np.maximum.at(set_counts, block, rank + 1)
    block_offsets = np.cumsum(set_counts) - set_counts
    return (block_offsets[block] + rank)[unit]


def assign_folds(sets: Array, fold_count: int, imbalance: Array, rng: np.random.Generator) -> Array:
    """Return (n,) the fold of each row, such that `sets` (n,) with neighbouring numbers are in different folds.

    Of many such assignments, it is the one in whose folds the rows' `imbalance` (n, r) cancels best.
    """
    if not imbalance.size:
        return sets % fold_count
    set_imbalance = sum_by_group(sets, imbalance)
    round_count = sets.max() // fold_count + 1
    rounds = rng.permuted(np.tile(np.arange(fold_count), (_CANDIDATE_ASSIGNMENT_COUNT, round_count, 1)), axis=2)
    candidates = rounds.reshape(_CANDIDATE_ASSIGNMENT_COUNT, -1)[:, : len(set_imbalance)]
    costs = np.zeros(_CANDIDATE_ASSIGNMENT_COUNT)
    for fold_index in range(fold_count):
        costs += (((candidates == fold_index) @ set_imbalance) ** 2).sum(axis=1)
    return candidates[np.argmin(costs)][sets]
