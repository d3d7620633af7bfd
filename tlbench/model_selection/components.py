"""Connected components of rows that are linked in pairs or by shared groups."""

import numpy as np
from scipy.sparse import coo_array

from tlbench.utils.arrays import Array


def find_components(pairs: Array, row_count: int) -> Array:
    """Return (row_count,) consecutive codes that are equal for rows that a chain of `pairs` (m, 2) links."""
    from scipy.sparse.csgraph import connected_components  # Slow to import, and seldom needed.

    adjacency = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(row_count, row_count))
    return connected_components(adjacency, directed=False)[1].astype(int)


def merge_groups(*groupings: Array) -> Array:
    """Return (n,) codes of the smallest groups that divide no group of any of `groupings` (n,)."""
    row_count = len(groupings[0])
    pairs = []
    for groups in groupings:
        _, first_indices, codes = np.unique(groups, return_index=True, return_inverse=True)
        pairs.append(np.column_stack([np.arange(row_count), first_indices[codes]]))
    return find_components(np.vstack(pairs), row_count)
