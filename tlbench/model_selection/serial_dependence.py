"""Detection of dependence between consecutive rows, and the contiguous blocks that are then held out."""

from typing import NamedTuple

import numpy as np

from tlbench.exceptions import InputError
from tlbench.model_selection.resemblance import compute_residuals, sample_features, scale_to_unit_norm
from tlbench.solvers.groups import combine_codes
from tlbench.utils.arrays import Array

BLOCK_UNIT = "contiguous block"

_MIN_BLOCK_COUNT = 10
_MAX_BLOCK_COUNT = 20
_MIN_ROW_COUNT = 20
_MIN_Z_SCORE = 4
_MIN_AUTOCORRELATION = 0.02
_MIN_SEGMENTS_PER_CLASS = 4  # With fewer segments of one label, blocks must divide them.


class ContiguousBlocks(NamedTuple):
    """The division of serially dependent rows into blocks."""

    codes: Array
    """(n,) the block of each row, numbered from 0 in row order."""
    gap: int
    """The number of rows on each side of a held-out block that are not trained on."""
    autocorrelation: float
    """The mean correlation of consecutive rows, within classes."""


def find_contiguous_blocks(X: Array, row_indices: Array, y: Array, strata: Array) -> ContiguousBlocks | None:
    """Divide labelled rows into blocks if consecutive rows are correlated within classes, or else return None.

    Parameters
    ----------
    X : (rows, d)
    row_indices : (n,)
        The rows of one experiment, in their order.
    y : (n,)
        Their class codes.
    strata : (n,)
        The groups, such as sites, whose means the design already accounts for.

    Raises
    ------
    InputError
        If the classes are too few long segments for any gap to separate test rows from training rows.
    """
    row_count = len(y)
    if row_count < _MIN_ROW_COUNT:
        return None
    directions = scale_to_unit_norm(compute_residuals(sample_features(X, row_indices), combine_codes(strata, y)))
    if not _is_autocorrelated(directions, 1):
        return None

    autocorrelation = float(_compute_lagged_products(directions, 1).mean())
    max_gap = row_count // (2 * _MIN_BLOCK_COUNT)
    gap = 1
    while gap < max_gap and _is_autocorrelated(directions, gap + 1):
        gap = min(max(gap + 1, gap * 5 // 4), max_gap)
    block_count = min(row_count // (2 * gap), _MAX_BLOCK_COUNT)
    block_starts = np.arange(block_count) * row_count // block_count

    segment_starts = np.flatnonzero(np.diff(y, prepend=-1))
    if np.median(np.unique(y[segment_starts], return_counts=True)[1]) >= _MIN_SEGMENTS_PER_CLASS:
        # Move each boundary to the nearest change of label, so that no segment is both trained on and tested.
        block_starts = np.unique(segment_starts[np.abs(segment_starts[:, None] - block_starts).argmin(axis=0)])
    elif _is_autocorrelated(directions, max_gap + 1):
        raise InputError(
            f"Consecutive rows resemble each other within a class (r = {autocorrelation:.2f}), as in a time series, "
            f"and the labels form only {len(segment_starts)} segments, so a drift cannot be told from an effect. "
            "Add a 'run' or 'subject' column that names the independent groups. "
            "If the rows are independent and only sorted, use --protocol sample."
        )
    elif np.median(np.unique(y, return_counts=True)[1]) < _MIN_SEGMENTS_PER_CLASS * row_count / block_count:
        return None  # In a table sorted into many classes, a block and its gaps would cover a whole class.
    codes = np.searchsorted(block_starts, np.arange(row_count), side="right") - 1
    return ContiguousBlocks(codes, gap, autocorrelation)


def _compute_lagged_products(directions: Array, lag: int) -> Array:
    return np.einsum("ij,ij->i", directions[:-lag], directions[lag:])


def _is_autocorrelated(directions: Array, lag: int) -> bool:
    """Return whether rows at a distance of `lag` are correlated both significantly and materially."""
    products = _compute_lagged_products(directions, lag)
    standard_error = np.sqrt(products @ products) / len(products)
    return bool(products.mean() > max(_MIN_Z_SCORE * standard_error, _MIN_AUTOCORRELATION))
