"""Maximum mean discrepancy (MMD) between source and target, and the pseudo-labels for its class-conditional terms.

An MMD matrix M is a sum of a few outer products eeᵀ, so it is stored as the factor E with M = EᵀE.
"""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from tlbench.utils.arrays import Array

Model = TypeVar("Model")
UNLABELED = -1


def compute_group_contrasts(is_target: Array, group_masks: Array) -> Array:
    """Compute the vector e of each group: 1/nₛ on its nₛ source rows, and -1/nₜ on its nₜ target rows.

    Parameters
    ----------
    is_target : (n_samples,)
    group_masks : (n_groups, n_samples)

    Returns
    -------
    (n_contrasts, n_samples)
        Groups without source rows or without target rows are omitted.
    """
    domain_indicators = np.array([~is_target, is_target], float)
    group_indicators = group_masks.astype(float)
    counts = group_indicators @ domain_indicators.T
    has_both_domains = counts.all(axis=1)
    return group_indicators[has_both_domains] * ([1, -1] / counts[has_both_domains] @ domain_indicators)


def compute_marginal_contrast(is_target: Array) -> Array:
    """Compute e for all rows: (1, n_samples), or (0, n_samples) if the source or the target is empty."""
    return compute_group_contrasts(is_target, np.ones((1, len(is_target)), bool))


def normalize_frobenius(E: Array) -> Array:
    """Scale E so that M = EᵀE has unit Frobenius norm."""
    return E / (np.sqrt(np.linalg.norm(E @ E.T)) or 1.0)


def get_class_masks(codes: Array) -> Array:
    """Return a mask for each class (n_classes, n_samples). `UNLABELED` rows are in none."""
    return codes == np.arange(codes.max() + 1)[:, None]


def expand_class_codes(labeled_mask: Array, y: Array) -> Array:
    """Return codes (n_samples,) that are `y` (n_labeled,) on the labelled rows, and `UNLABELED` elsewhere."""
    codes = np.full(len(labeled_mask), UNLABELED)
    codes[labeled_mask] = y
    return codes


def refine_pseudo_labels(codes: Array, fit_and_relabel: Callable[[Array], tuple[Model, Array]], passes: int) -> Model:
    """Iterate `fit_and_relabel`, which maps codes to a model and new codes, `passes` times. Return the last model.

    The calls are memoised, so a fixed point or a cycle causes no further fits.
    """
    results: dict[bytes, tuple[Model, Array]] = {}
    for _ in range(passes):
        key = codes.tobytes()
        if key not in results:
            results[key] = fit_and_relabel(codes)
        model, codes = results[key]
    return model
