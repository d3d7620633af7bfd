"""Outer folds with their inner splits. They depend on the seed and the samples, and on nothing else."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from tlbench.datasets.targets import Targets, as_targets
from tlbench.model_selection.group_splitters import InnerSplitter, OuterSplitter, TrainingSubsampler
from tlbench.model_selection.leakage_guard import LeakageGuard
from tlbench.model_selection.protocols import Protocol
from tlbench.model_selection.strata import MatchedStrata
from tlbench.utils.arrays import Array


class Fold(NamedTuple):
    """An outer fold and its inner splits, as boolean masks over a task's rows."""

    train: Array
    """(n,) the rows whose labels a fit gets."""
    test: Array
    """(n,) the rows that are scored."""
    transductive_mask: Array
    """(n,) the rows whose features a transductive fit sees, which adapts to the test rows."""
    inductive_mask: Array
    """(n,) the rows whose features an inductive fit sees."""
    inner_train: Array
    """(splits, n)"""
    inner_test: Array
    """(splits, n)"""

    def count_classes(self, y: Array, row_mask: Array, *, inner: bool) -> Array:
        """Return (sets, classes) counts in `row_mask` of the training set and, if `inner`, of each inner one."""
        train_masks = np.vstack([self.train, self.inner_train]) if inner else self.train[None]
        return (train_masks & row_mask).astype(float) @ (y[:, None] == np.arange(y.max() + 1))

    def take(self, rows: Array) -> "Fold":
        """Return the fold over `rows` only, which are indices or a mask."""
        return Fold(*(mask[..., rows] for mask in self))


class ParentSplits(NamedTuple):
    """The folds of a task with more sources, which a smaller task reuses."""

    generator: "FoldGenerator"
    targets: Targets
    row_mask: Array
    """True on the parent's rows that the smaller task has."""

    def build_fold(self, fold_index: int) -> Fold:
        return self.generator.build_fold(self.targets, fold_index).take(self.row_mask)


@dataclass(frozen=True, eq=False)
class FoldGenerator:
    """The source of a task's folds: splitters propose them, and a guard makes them safe.

    Outer folds split the target's rows by unit. Inner splits divide the target's training rows or, if it has none,
    those of the sources. The methods take `y` as Targets, or as class codes that are -1 on unlabelled rows.
    """

    protocol: Protocol
    is_target: Array
    unit: Array
    """(n,) the group of each row. The rows of a group stay together."""
    trains_on_target: bool
    outer_splitter: OuterSplitter
    inner_splitter: InnerSplitter
    guard: LeakageGuard
    repeat_count: int
    inner_split_count: int
    subsampler: TrainingSubsampler | None = None
    parent: ParentSplits | None = None
    """If set, the folds are taken from it instead of being generated."""

    def __len__(self) -> int:
        return self.repeat_count * self.fold_count

    @property
    def fold_count(self) -> int:
        """The number of folds in one repeat."""
        return self.outer_splitter.fold_count

    @property
    def seed(self) -> int:
        return self.guard.seed

    @property
    def strata(self) -> MatchedStrata | None:
        """The strata that folds keep balanced. None if no fold can unbalance one, or under the literal protocol."""
        return self.guard.strata

    @property
    def duplicate_group(self) -> Array:
        """(n,) codes that are equal for duplicate rows."""
        return self.guard.duplicate_group

    def build_fold(self, y: Targets | Array, fold_index: int) -> Fold:
        """Build the fold at `fold_index`, which counts through the folds of each repeat in turn."""
        if self.parent:
            return self.parent.build_fold(fold_index)
        targets = as_targets(y)
        train, test = self.outer_splitter.split(targets, self.unit, self.is_target & targets.is_labelled, fold_index)
        if not self.trains_on_target:
            train = train & ~self.is_target
        subsample = None
        if self.subsampler:
            subsample = partial(self.subsampler.subsample, targets, self.unit, self.is_target, fold_index)
        split = self.guard.guard_split(targets, train, test, fold_index, subsample)
        return self.add_inner_splits(targets, split.train, split.test, split.hidden, fold_index)

    def add_inner_splits(self, y: Targets | Array, train: Array, test: Array, hidden: Array, fold_index: int) -> Fold:
        """Build a fold from the masks (n,) of a safe outer split, by adding its inner splits and its visible rows."""
        targets = as_targets(y)
        is_eligible = train & (self.is_target if self.trains_on_target else ~self.is_target)
        proposed_splits = self.inner_splitter.split(targets, self.unit, is_eligible, fold_index, self.inner_split_count)
        inner_train, inner_test = self.guard.guard_inner_splits(targets, proposed_splits, train, fold_index)
        if self.protocol.sees_other_target_rows:
            inductive_mask = ~hidden
            transductive_mask = np.ones_like(test)
        else:
            inductive_mask = ~hidden & ~self.is_target
            transductive_mask = inductive_mask | test
        return Fold(train, test, transductive_mask, inductive_mask, inner_train, inner_test)

    def drop_surplus_labels(self, y: Targets | Array) -> Array:
        """Return (n,) class codes that are also -1 on the surplus labels of uneven cells."""
        targets = as_targets(y)
        return targets.keep_labels(self.guard.find_trainable_rows(targets)).codes

    def count_training_units(self, y: Targets | Array) -> int:
        """Estimate the smallest number of target units that a fold trains on."""
        unit_count = len(np.unique(self.unit[self.is_target & as_targets(y).is_labelled]))
        return unit_count - math.ceil(unit_count / self.fold_count)

    def permute_units(self, source_indices: Array) -> Self:
        """Return a generator in which row i has the unit, and so the fold, of row `source_indices[i]`."""
        unit = self.unit[source_indices]
        return replace(self, unit=unit, guard=replace(self.guard, unit=unit))
