"""Conversion of a proposed split to one whose training labels reveal nothing about its test labels."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tlbench.datasets.targets import Targets
from tlbench.model_selection.group_splitters import Split
from tlbench.model_selection.random_streams import RandomStream
from tlbench.model_selection.strata import MatchedStrata
from tlbench.model_selection.trimming import compute_class_proportions, find_trainable_rows, trim_training_masks
from tlbench.solvers.groups import compute_group_means
from tlbench.utils.arrays import Array


class SafeSplit(NamedTuple):
    """Masks (n,) of a split that is safe to train on."""

    train: Array
    test: Array
    hidden: Array
    """The test rows, and the labelled rows that are linked to them. An inductive fit does not see their features."""


@dataclass(frozen=True, eq=False)
class LeakageGuard:
    """The rules that remove rows from a training set. They never change a test set.

    In order, the guard hides the duplicates of test rows and the source rows of masked subjects, drops the surplus
    labels of uneven cells, and trims each stratum that lost rows to the class proportions of its experiment.

    Attributes
    ----------
    unit, subject, experiment : (n,)
        Codes of each row's held-out unit, subject and experiment.
    duplicate_group : (n,)
        Codes that are equal for duplicate rows.
    is_masked_source : (n,) boolean
        True on the source rows whose labels are hidden while their subject or unit is held out.
    uneven_cell : (n,)
        Numbers from 1 the few cells whose class proportions differ from the rest; 0 elsewhere.
    strata : MatchedStrata or None
        None disables trimming.
    seed : int
    pooled_strata : (n,) or None
        Codes of the groups, such as sites, that are matched only over the sources and the target together.
    sequence : (m,) or None
        The indices of serially dependent rows, in their order.
    gap : int
        The number of rows of `sequence` on each side of a test row that are hidden.
    """

    unit: Array
    subject: Array
    experiment: Array
    duplicate_group: Array
    is_masked_source: Array
    uneven_cell: Array
    strata: MatchedStrata | None
    seed: int
    pooled_strata: Array | None = None
    sequence: Array | None = None
    gap: int = 0

    def find_trainable_rows(self, targets: Targets) -> Array:
        """Return a mask of the labelled rows without the surplus of uneven cells, so a missing map alters no fold."""
        return find_trainable_rows(targets, self.uneven_cell, self.experiment)

    def guard_split(
        self,
        targets: Targets,
        train: Array,
        test: Array,
        fold_index: int,
        subsample: Callable[[Array], Array] | None = None,
    ) -> SafeSplit:
        """Make a proposed outer split safe.

        Parameters
        ----------
        targets : Targets
        train, test : (n,) boolean, or row indices
        fold_index : int
            Selects the random stream for trimming.
        subsample : callable, optional
            Maps a training mask to a subset of it. It is applied after hiding and before trimming.

        Returns
        -------
        SafeSplit
        """
        test = _to_mask(test, len(targets))
        hidden = self._find_linked_rows(test[None])[0] & targets.is_labelled
        train = _to_mask(train, len(targets)) & self.find_trainable_rows(targets) & ~hidden
        if subsample:
            train = subsample(train)
        return SafeSplit(self._trim_strata(targets, train[None], hidden[None], fold_index)[0], test, hidden)

    def guard_inner_splits(self, targets: Targets, splits: Split, outer_train: Array, fold_index: int) -> Split:
        """Make proposed inner `splits`, with masks (splits, n), safe, and confine them to `outer_train` (n,)."""
        hidden = self._find_linked_rows(splits.test) & outer_train
        train = splits.train & outer_train & ~hidden
        return Split(self._trim_strata(targets, train, hidden, fold_index), splits.test)

    def _find_linked_rows(self, test: Array) -> Array:
        """Return (splits, n) masks of the test rows, their duplicates and neighbours, and masked source rows."""
        is_same_subject = _expand_to_groups(test, self.subject) | _expand_to_groups(test, self.unit)
        is_linked = _expand_to_groups(test, self.duplicate_group) | (self.is_masked_source & is_same_subject)
        if self.sequence is not None:
            is_linked[:, self.sequence] |= _dilate_masks(test[:, self.sequence], self.gap)
        return is_linked

    def _trim_strata(self, targets: Targets, train: Array, hidden: Array, fold_index: int) -> Array:
        if self.strata is None:
            return train
        stratum = self.strata.codes
        experiment_proportions = compute_class_proportions(targets, self.experiment, self.find_trainable_rows(targets))
        stratum_proportions = np.zeros((stratum.max() + 1, experiment_proportions.shape[1]))
        stratum_proportions[stratum] = experiment_proportions[self.experiment]
        # The rows of a unit share one priority, so that a patient with several rows is dropped entirely.
        unit_priority = RandomStream.TRIMMING.create_rng(self.seed, fold_index).random(self.unit.max() + 1)
        drop_priority = unit_priority[self.unit] - _expand_to_groups(hidden, stratum)
        train = trim_training_masks(train, hidden, targets, stratum, stratum_proportions, drop_priority)
        if self.pooled_strata is not None:
            # A source's surplus in such a group is the opposite of the target's, and so of the held-out rows'.
            pooled_proportions = compute_group_means(self.pooled_strata, experiment_proportions[self.experiment])
            pooled_proportions /= np.maximum(pooled_proportions.sum(axis=1, keepdims=True), 1e-300)
            source_first = drop_priority + 2 * ~_expand_to_groups(hidden, self.experiment)
            train = trim_training_masks(train, hidden, targets, self.pooled_strata, pooled_proportions, source_first)
            drop_priority = drop_priority - _expand_to_groups(hidden, self.pooled_strata)
        # The strata without hidden rows may leave their experiment unbalanced. Their rows are then dropped first.
        return trim_training_masks(train, hidden, targets, self.experiment, experiment_proportions, drop_priority)


def _to_mask(rows: Array, row_count: int) -> Array:
    mask = np.zeros(row_count, bool)
    mask[rows] = True
    return mask


def _dilate_masks(masks: Array, radius: int) -> Array:
    """Return (m, n) masks of the entries within `radius` positions of a true entry of each of `masks` (m, n)."""
    counts = np.pad(masks, [(0, 0), (radius + 1, radius)]).cumsum(axis=1)
    return counts[:, 2 * radius + 1 :] > counts[:, : masks.shape[1]]


def _expand_to_groups(masks: Array, groups: Array) -> Array:
    """Return (m, n) masks of the rows that share one of `groups` (n,) with a row of each of `masks` (m, n)."""
    contains_group = np.zeros((len(masks), groups.max() + 1), bool)
    mask_indices, row_indices = np.nonzero(masks)
    contains_group[mask_indices, groups[row_indices]] = True
    return contains_group[:, groups]
