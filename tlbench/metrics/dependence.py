"""How much decision values depend on groups, such as subjects or experiments."""

import numpy as np

from tlbench.solvers.groups import combine_codes, sum_by_group
from tlbench.utils.arrays import Array


def compute_hsic(decisions: Array, groups: Array) -> float:
    """Return the normalised HSIC, from 0 to 1, between decision values (n, k) and groups (n,), with linear kernels.

    The result is NaN for a single group, and 0 for constant decision values.
    """
    groups = combine_codes(groups)
    if not groups.any():
        return np.nan
    if not np.ptp(decisions, axis=0).any():
        return 0.0
    centered = decisions - decisions.mean(axis=0)
    sizes = np.bincount(groups).astype(float)
    n = len(groups)
    # The Frobenius norm of the centred group kernel depends on the group sizes alone.
    group_norm = np.sqrt((sizes**2).sum() - 2 * (sizes**3).sum() / n + ((sizes**2).sum() / n) ** 2)
    return float((sum_by_group(groups, centered) ** 2).sum() / (np.linalg.norm(centered.T @ centered) * group_norm))
