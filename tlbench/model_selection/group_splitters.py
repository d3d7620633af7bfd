"""Splitters, which propose training and test rows such that the rows of a unit stay together.

A proposal is not yet safe to train on: `LeakageGuard` makes it so. In every signature, `unit` (n,) is the group of
each row, and `is_eligible` (n,) marks the labelled rows that may be tested.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tlbench.datasets.targets import Targets
from tlbench.model_selection.balance import compute_class_residuals
from tlbench.model_selection.fold_assignment import assign_folds, find_matched_sets
from tlbench.model_selection.random_streams import RandomStream
from tlbench.model_selection.strata import MatchedStrata
from tlbench.solvers.groups import build_contingency_table, combine_codes, compute_excess_counts
from tlbench.utils.arrays import Array

VALIDATION_FRACTION = 0.2


class Split(NamedTuple):
    """Training and test rows, as masks (n,) for one split or (splits, n) for several."""

    train: Array
    test: Array


def _build_split(targets: Targets, test: Array) -> Split:
    """Return the split that trains on every labelled row outside `test`."""
    return Split(targets.is_labelled & ~test, test)


@dataclass(frozen=True)
class UnitSampler:
    """Random orders and samples of units. If `stratify` is true, they are stratified by each unit's surplus class."""

    stratify: bool = True

    def shuffle_units(
        self, targets: Targets, unit: Array, is_eligible: Array, rng: np.random.Generator, order_count: int = 1
    ) -> Array:
        """Return (order_count, units) random orders of the eligible units, in which each stratum is contiguous."""
        units = np.unique(unit[is_eligible])
        sort_keys = rng.random((order_count, len(units)))
        if self.stratify and units.size:
            class_counts = build_contingency_table(unit[is_eligible], targets.strata[is_eligible])
            sort_keys += compute_excess_counts(class_counts).argmax(axis=1)
        return units[np.argsort(sort_keys, axis=1)]

    @staticmethod
    def sample_systematically(orders: Array, sample_size: int, rng: np.random.Generator) -> Array:
        """Return (orders, sample_size) evenly spaced units from each of `orders`, starting at a random offset."""
        order_count, unit_count = orders.shape
        positions = (np.arange(sample_size) + rng.random((order_count, 1))) * unit_count / sample_size
        return np.take_along_axis(orders, positions.astype(int), axis=1)


@dataclass(frozen=True, eq=False)
class UnitMatcher:
    """Grouping of units into matched sets, such as a site's patient and control, that are held out together."""

    strata: MatchedStrata
    experiment: Array

    def find_sets(self, targets: Targets, unit: Array, is_eligible: Array, rng: np.random.Generator) -> Array:
        """Return the number of each eligible row's matched set."""
        residuals = compute_class_residuals(targets.labelled_strata, self.experiment[targets.is_labelled])
        sets = find_matched_sets(
            unit[is_eligible],
            self.strata.codes[is_eligible],
            self.strata.order[is_eligible],
            residuals[is_eligible[targets.is_labelled]],
            rng,
        )
        # A single set cannot be split, so each unit then forms a set.
        return sets if sets.any() else combine_codes(unit[is_eligible])

    def partition_sets(
        self, targets: Targets, sets: Array, is_eligible: Array, fold_count: int, rng: np.random.Generator
    ) -> Array:
        """Return (fold_count, n) test masks that partition the eligible rows and keep each of `sets` together."""
        residuals = compute_class_residuals(targets.strata[is_eligible])
        imbalance = residuals[:, :, None] * self.strata.secondary_columns[is_eligible, None]
        fold_indices = assign_folds(sets, fold_count, imbalance.reshape(len(sets), -1), rng)
        test_masks = np.zeros((fold_count, len(targets)), bool)
        test_masks[fold_indices, np.flatnonzero(is_eligible)] = True
        return test_masks


class OuterSplitter(ABC):
    """A repeated partition of the eligible rows into test sets."""

    fold_count: int

    @abstractmethod
    def split(self, targets: Targets, unit: Array, is_eligible: Array, fold_index: int) -> Split:
        """Propose the fold at `fold_index`, which counts through the folds of each repeat in turn."""


class SingleFold(OuterSplitter):
    """One fold that tests every eligible row."""

    fold_count = 1

    def split(self, targets: Targets, unit: Array, is_eligible: Array, fold_index: int) -> Split:
        return _build_split(targets, is_eligible)


@dataclass(frozen=True)
class ShuffledGroupKFold(OuterSplitter):
    """Folds to which shuffled units are assigned in rotation."""

    sampler: UnitSampler
    fold_count: int
    seed: int

    def split(self, targets: Targets, unit: Array, is_eligible: Array, fold_index: int) -> Split:
        repeat, position = divmod(fold_index, self.fold_count)
        rng = RandomStream.OUTER_FOLDS.create_rng(self.seed, repeat)
        (order,) = self.sampler.shuffle_units(targets, unit, is_eligible, rng)
        return _build_split(targets, is_eligible & np.isin(unit, order[position :: self.fold_count]))


@dataclass(frozen=True)
class MatchedGroupKFold(OuterSplitter):
    """Folds to which matched sets of units are assigned."""

    matcher: UnitMatcher
    fold_count: int
    seed: int

    def split(self, targets: Targets, unit: Array, is_eligible: Array, fold_index: int) -> Split:
        repeat, position = divmod(fold_index, self.fold_count)
        rng = RandomStream.OUTER_FOLDS.create_rng(self.seed, repeat)
        sets = self.matcher.find_sets(targets, unit, is_eligible, rng)
        test_masks = self.matcher.partition_sets(targets, sets, is_eligible, self.fold_count, rng)
        return _build_split(targets, test_masks[position])


class InnerSplitter(ABC):
    """Random splits that each test about VALIDATION_FRACTION of the eligible units."""

    @abstractmethod
    def split(self, targets: Targets, unit: Array, is_eligible: Array, fold_index: int, split_count: int) -> Split:
        """Propose `split_count` splits for the outer fold at `fold_index`, as masks (split_count, n)."""


@dataclass(frozen=True)
class ShuffledGroupSplits(InnerSplitter):
    """Splits whose test sets are independent samples of units."""

    sampler: UnitSampler
    seed: int

    def split(self, targets: Targets, unit: Array, is_eligible: Array, fold_index: int, split_count: int) -> Split:
        order_rng = RandomStream.INNER_SPLITS.create_rng(self.seed, fold_index)
        offset_rng = RandomStream.INNER_SPLITS.create_rng(self.seed, fold_index, 1, 1)
        orders = self.sampler.shuffle_units(targets, unit, is_eligible, order_rng, split_count)
        unit_count = orders.shape[1]
        test_size = min(max(1, round(VALIDATION_FRACTION * unit_count)), unit_count)
        test_units = self.sampler.sample_systematically(orders, test_size, offset_rng)
        is_test_unit = np.zeros((split_count, unit.max() + 1), bool)
        is_test_unit[np.arange(split_count)[:, None], test_units] = True
        return _build_split(targets, is_eligible & is_test_unit[:, unit])


@dataclass(frozen=True)
class MatchedGroupSplits(InnerSplitter):
    """Splits whose test sets are the folds of as many matched partitions as are needed."""

    matcher: UnitMatcher
    seed: int

    def split(self, targets: Targets, unit: Array, is_eligible: Array, fold_index: int, split_count: int) -> Split:
        if not is_eligible.any():
            return _build_split(targets, np.zeros((split_count, len(targets)), bool))
        test_masks: list[Array] = []
        while len(test_masks) < split_count:
            rng = RandomStream.INNER_SPLITS.create_rng(self.seed, fold_index, len(test_masks))
            sets = self.matcher.find_sets(targets, unit, is_eligible, rng)
            fold_count = min(round(1 / VALIDATION_FRACTION), sets.max() + 1)
            test_masks.extend(self.matcher.partition_sets(targets, sets, is_eligible, fold_count, rng))
        return _build_split(targets, np.array(test_masks[:split_count]))


@dataclass(frozen=True)
class TrainingSubsampler:
    """Reduction of a training set to `unit_count` of the eligible units, for one point of a learning curve."""

    sampler: UnitSampler
    unit_count: int
    seed: int

    def subsample(self, targets: Targets, unit: Array, is_eligible: Array, fold_index: int, train: Array) -> Array:
        """Return the mask `train` (n,) without the eligible rows of the units that are not sampled."""
        order_rng = RandomStream.TRAINING_SUBSET.create_rng(self.seed, fold_index)
        offset_rng = RandomStream.TRAINING_SUBSET.create_rng(self.seed, fold_index, 0, 1)
        orders = self.sampler.shuffle_units(targets, unit, train & is_eligible, order_rng)
        sampled_units = self.sampler.sample_systematically(orders, self.unit_count, offset_rng)
        return train & (~is_eligible | np.isin(unit, sampled_units))
