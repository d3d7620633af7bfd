"""Detection of rows that are smoothed versions of other rows.

Similarity alone cannot tell a smoothed duplicate from a subject's separate map: either may correlate with the original
at 0.3 or at 0.9. But smoothing multiplies every row by one symmetric matrix S, so the inner product of original i with
duplicate j, x_i S x_j, equals that of original j with duplicate i. Separate maps have their own noise, which breaks
this symmetry.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tlbench.datasets.design import StudyDesign
from tlbench.model_selection.components import find_components, merge_groups
from tlbench.model_selection.resemblance import compute_residuals, scale_to_unit_norm
from tlbench.solvers.groups import combine_codes, split_indices_by_group
from tlbench.utils.arrays import Array

_MIN_FEATURE_COUNT = 20
_MAX_MATCHED_COLUMNS = 2048
_MIN_MATCHED_COLUMNS = 64
_MAX_MATCHED_ENTRIES = 2_000_000
_PROBE_COUNT = 96
_PROBES_PER_CELL = 8
_MIN_MARGIN = 0.3  # of a best match over the next, in standard deviations of the row's similarities
_MIN_CONTRAST_COUNT = 4
_MIN_SYMMETRY = 0.9
_MIN_SYMMETRY_OF_FEW = 0.99  # for fewer than _FEW_CONTRAST_COUNT contrasts, which are more often symmetric by chance
_FEW_CONTRAST_COUNT = 6
_CHUNK_ENTRIES = 2_000_000


@dataclass(frozen=True, eq=False)
class RowSet:
    """Some rows of a matrix, with their design."""

    X: Array
    indices: Array
    """(n,) the rows of `X`."""
    cell: Array
    """(n,) codes of the experiment × subject cells."""
    y: Array
    """(n,) class codes."""

    @classmethod
    def from_design(cls, X: Array, indices: Array, design: StudyDesign, row_mask: Array) -> "RowSet":
        """Build the set of the rows in `row_mask` (n,), where `design` describes the rows `indices` (n,) of `X`."""
        return cls(X, indices[row_mask], design.cell_codes[row_mask], design.get_value_codes("label")[row_mask])

    @cached_property
    def directions(self) -> Array:
        """(n, columns) unit vectors of sampled columns, without the means of classes and of cells of several rows."""
        feature_count = self.X.shape[1]
        column_count = np.clip(_MAX_MATCHED_ENTRIES // len(self.y), _MIN_MATCHED_COLUMNS, _MAX_MATCHED_COLUMNS)
        # Every set takes a prefix of the same random order, so that any two sets share the columns of the narrower.
        columns = np.random.default_rng(0).permutation(feature_count)[:column_count]
        values = self.X[np.ix_(self.indices, columns)].astype(float)
        cell = combine_codes(self.cell)
        values = compute_residuals(values, np.where(np.bincount(cell)[cell] > 1, cell, -1), self.y)
        return scale_to_unit_norm(values).astype(np.float32)


def add_filtered_duplicates(groups: Array, X: Array, indices: Array, design: StudyDesign, is_target: Array) -> Array:
    """Merge the duplicate `groups` (n,) of target rows with those of their smoothed versions in each source."""
    experiment = design.get_group_codes("experiment")
    target_rows = RowSet.from_design(X, indices, design, is_target)
    for source in np.unique(experiment[~is_target]):
        is_source = experiment == source
        pairs = find_filtered_duplicates(target_rows, RowSet.from_design(X, indices, design, is_source))
        if len(pairs):
            row_pairs = np.column_stack(
                [np.flatnonzero(is_target)[pairs[:, 0]], np.flatnonzero(is_source)[pairs[:, 1]]]
            )
            groups = merge_groups(groups, find_components(row_pairs, len(groups)))
    return groups


def has_filtered_duplicates(row_sets: Iterable[RowSet], candidates: RowSet) -> bool:
    """Return whether `candidates` include smoothed versions, or the originals, of rows of any of `row_sets`."""
    return any(len(find_filtered_duplicates(rows, candidates)) for rows in row_sets)


def find_filtered_duplicates(first: RowSet, second: RowSet) -> Array:
    """Return (pairs, 2) positions in `first` and `second` of rows of which one is a smoothed version of the other."""
    no_pairs = np.empty((0, 2), int)
    if first.X.shape[1] < _MIN_FEATURE_COUNT or min(len(first.y), len(second.y)) < 2 * _MIN_CONTRAST_COUNT:
        return no_pairs
    # Comparing a few probes first keeps the cost linear in the number of rows, unless there are duplicates.
    probes = _select_probes(first.cell)
    matches, similarities, margins = _find_best_matches(first.directions[probes], second.directions)
    ranking = np.argsort(-similarities, kind="stable")
    ranking = ranking[((margins >= _MIN_MARGIN) & _is_best_claim(matches, similarities))[ranking]]
    # If only some rows are duplicates, they are the most similar ones.
    while len(ranking) >= 2 * _MIN_CONTRAST_COUNT:
        if _is_symmetric(first, second, probes[ranking], matches[ranking]):
            min_similarity = np.quantile(similarities[ranking], 0.1) / 2
            matches, similarities, _ = _find_best_matches(first.directions, second.directions)
            is_duplicate = (similarities >= min_similarity) & _is_best_claim(matches, similarities)
            return np.column_stack([np.flatnonzero(is_duplicate), matches[is_duplicate]])
        ranking = ranking[: len(ranking) * 2 // 3]
    return no_pairs


def _select_probes(cell: Array) -> Array:
    """Return the positions of about _PROBE_COUNT rows, in evenly spaced groups that share a cell."""
    order = np.argsort(cell, kind="stable")
    stride = -(-len(cell) // _PROBE_COUNT)
    return order[np.arange(len(cell)) // _PROBES_PER_CELL % stride == 0]


def _find_best_matches(queries: Array, candidates: Array) -> tuple[Array, Array, Array]:
    """Return each query's most similar candidate, their similarity, and its standardised margin over the next."""
    column_count = min(queries.shape[1], candidates.shape[1])
    queries = queries[:, :column_count]
    candidates = candidates[:, :column_count]
    results = []
    chunk_size = max(_CHUNK_ENTRIES // len(candidates), 1)
    for start in range(0, len(queries), chunk_size):
        similarities = queries[start : start + chunk_size] @ candidates.T
        runner_up, best = np.partition(similarities, -2, axis=1)[:, -2:].T
        margins = (best - runner_up) / np.maximum(similarities.std(axis=1), 1e-9)
        results.append((similarities.argmax(axis=1), best, margins))
    matches, best, margins = map(np.concatenate, zip(*results))
    return matches, best, margins


def _is_best_claim(matches: Array, similarities: Array) -> Array:
    """Return a mask of the queries that are the most similar of those with the same match."""
    best_by_match = np.full(matches.max() + 1, -np.inf)
    np.maximum.at(best_by_match, matches, similarities)
    return similarities >= best_by_match[matches]


def _is_symmetric(first: RowSet, second: RowSet, first_positions: Array, second_positions: Array) -> bool:
    """Return whether the inner products of matched rows are symmetric, beyond what subjects and classes explain."""
    has_repeated_cells = len(np.unique(first.cell)) < len(first.cell)
    cell = first.cell[first_positions] if has_repeated_cells else np.zeros(len(first_positions), int)
    contrasts = np.array([*_iter_contrasts(cell, first.y[first_positions])])
    if len(contrasts) < _MIN_CONTRAST_COUNT:
        return False
    first_rows = first.indices[first_positions]
    second_rows = second.indices[second_positions]
    products = np.zeros((len(contrasts), len(contrasts)))
    chunk_size = _CHUNK_ENTRIES // len(first_rows)
    for start in range(0, first.X.shape[1], chunk_size):
        columns = slice(start, start + chunk_size)
        products += (contrasts @ first.X[first_rows, columns]) @ (contrasts @ second.X[second_rows, columns]).T
    scales = np.sqrt(np.abs(products.diagonal()))
    if not (scales > 0).all():
        return False
    products /= np.outer(scales, scales)
    np.fill_diagonal(products, 0)
    min_symmetry = _MIN_SYMMETRY if len(contrasts) >= _FEW_CONTRAST_COUNT else _MIN_SYMMETRY_OF_FEW
    return bool((products * products.T).sum() > min_symmetry * (products**2).sum())


def _iter_contrasts(cell: Array, y: Array) -> Iterator[Array]:
    """Yield weights (n,) on disjoint sets of rows, in which the means of the cells and of the classes cancel."""
    identity = np.eye(len(y))
    pending_by_classes: dict[tuple[int, int], Array] = {}
    for members in split_indices_by_group(cell):
        members = members[np.argsort(y[members], kind="stable")]
        for first, second in zip(members[::2], members[1::2]):
            difference = identity[first] - identity[second]
            classes = (y[first], y[second])
            if y[first] == y[second]:
                yield difference
            elif classes in pending_by_classes:
                yield difference - pending_by_classes.pop(classes)
            else:
                pending_by_classes[classes] = difference
