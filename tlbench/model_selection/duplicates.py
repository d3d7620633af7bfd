"""Detection of rows that are duplicates of each other."""

from collections.abc import Iterator

import numpy as np

from tlbench.model_selection.components import find_components
from tlbench.solvers.groups import combine_codes, split_indices_by_group
from tlbench.solvers.linalg.kernels import compute_squared_norms, compute_total_variance
from tlbench.solvers.linalg.span import normalize_rows
from tlbench.utils.arrays import Array

IndexPair = tuple[int, int]

_SAMPLED_COLUMN_COUNT = 256
_MAX_EXPECTED_COINCIDENCES = 0.01  # Above this, equal rows do not count as duplicates.
_MIN_NEAR_DUPLICATE_FEATURES = 20  # With fewer features, distinct rows can have the same direction.
# As a fraction of the typical distance between rows. The raw images of one subject are further apart.
_NEAR_DUPLICATE_DISTANCE = 0.003
_HYPERPLANE_COUNT = 24
_HASH_TABLE_COUNT = 3  # One table misses 2% of the most distant duplicates.
_MAX_BUCKET_SIZE = 8  # A larger bucket is a cluster, not a set of duplicates.


def find_duplicate_groups(X: Array, row_indices: Array) -> Array:
    """Group the rows that are exact, rescaled or finely rounded duplicates of each other.

    With a few features of a few values each, rows coincide by chance, and none counts as a duplicate.

    Parameters
    ----------
    X : (rows, d)
    row_indices : (n,)
        The rows to compare.

    Returns
    -------
    (n,)
        Consecutive codes that are equal for duplicates.
    """
    row_count = len(row_indices)
    columns = np.arange(0, X.shape[1], X.shape[1] // _SAMPLED_COLUMN_COUNT + 1)
    with np.errstate(all="ignore"):
        sample = X[np.ix_(row_indices, columns)].astype(np.float32)
        pairs = [*_find_equal_pairs(X, row_indices, sample), *_find_near_pairs(X, row_indices, sample)]
    if not pairs:
        return np.arange(row_count)

    components = find_components(np.array(pairs), row_count)
    distinct_rows = row_indices[np.unique(components, return_index=True)[1]]
    if _estimate_coincidence_count(X, distinct_rows) > _MAX_EXPECTED_COINCIDENCES:
        return np.arange(row_count)
    return combine_codes(components)


def _find_equal_pairs(X: Array, row_indices: Array, sample: Array) -> Iterator[IndexPair]:
    """Yield pairs of rows that are equal in single precision, first in the columns of `sample` and then in all."""
    for candidates in split_indices_by_group(np.unique(sample, axis=0, return_inverse=True)[1].ravel()):
        if len(candidates) == 1:
            continue
        first_index_by_content: dict[bytes, int] = {}
        for index in candidates:
            content = X[row_indices[index]].astype(np.float32).tobytes()
            first_index = first_index_by_content.setdefault(content, index)
            if first_index != index:
                yield first_index, index


def _find_near_pairs(X: Array, row_indices: Array, sample: Array) -> Iterator[IndexPair]:
    """Yield pairs of rows that are nearly proportional, first in the columns of `sample` and then in all."""
    varying = sample[:, np.ptp(sample, axis=0) > 0]
    if varying.shape[1] < _MIN_NEAR_DUPLICATE_FEATURES:
        return
    # Standardise, so that a few columns in large units, such as volumes, do not dominate.
    varying /= varying.std(axis=0, dtype=float)
    directions = normalize_rows(varying)
    directions -= directions.mean(axis=0, dtype=float)
    unit_threshold = 2 * _NEAR_DUPLICATE_DISTANCE**2
    sample_threshold = unit_threshold * compute_total_variance(directions)
    candidates: set[IndexPair] = set()
    for first_indices, second_indices in _find_hash_collisions(directions):
        is_near = compute_squared_norms(directions[first_indices] - directions[second_indices]) < sample_threshold
        candidates.update(zip(first_indices[is_near].tolist(), second_indices[is_near].tolist()))
    for pair in candidates:
        first_row, second_row = normalize_rows(X[row_indices[list(pair)]].astype(float))
        difference = first_row - second_row
        if difference @ difference < unit_threshold:
            yield pair


def _find_hash_collisions(centered: Array) -> Iterator[tuple[Array, Array]]:
    """Yield batches of row pairs that lie on the same side of many random hyperplanes.

    This locality-sensitive hashing avoids comparing all pairs.
    """
    shape = (_HASH_TABLE_COUNT, centered.shape[1], _HYPERPLANE_COUNT)
    for hyperplanes in np.random.default_rng(0).standard_normal(shape, np.float32):
        buckets = combine_codes((centered @ hyperplanes > 0) @ 2 ** np.arange(_HYPERPLANE_COUNT))
        order = np.argsort(buckets, kind="stable")
        order = order[np.bincount(buckets)[buckets[order]] <= _MAX_BUCKET_SIZE]
        for offset in range(1, _MAX_BUCKET_SIZE):
            first_indices = order[:-offset]
            second_indices = order[offset:]
            is_collision = buckets[first_indices] == buckets[second_indices]
            yield first_indices[is_collision], second_indices[is_collision]


def _estimate_coincidence_count(X: Array, distinct_rows: Array) -> float:
    """Estimate how many pairs of `distinct_rows` would be equal if the features were independent."""
    pair_count = len(distinct_rows) * (len(distinct_rows) - 1) / 2
    if not pair_count:
        return 1.0
    expected_count = pair_count
    for column in range(X.shape[1]):
        value_counts = np.unique(X[distinct_rows, column], return_counts=True)[1]
        equal_pair_count = (value_counts * (value_counts - 1) / 2).sum()
        if len(value_counts) < 20:
            equal_pair_count += 1  # Additive smoothing, as a column with few values may be discrete.
        expected_count *= equal_pair_count / (pair_count + 1)
        if expected_count <= _MAX_EXPECTED_COINCIDENCES:
            break
    return expected_count
